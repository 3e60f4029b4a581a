"""An open database, and its transactions."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, Table, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from heeler_monitor._store.engines import engine_for
from heeler_monitor._store.errors import explained
from heeler_monitor._store.versions import bring_up_to_date
from heeler_toolkit.internals import Location, chosen, gate, in_each_child

_Item = TypeVar("_Item")
_MIGRATION_LOCK = int.from_bytes(b"heeler")
_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


class Database:
    """Safe to share between threads. Its faults are StoreErrors."""

    def __init__(self, location: Location | None, *, create: bool, patience: float) -> None:
        self.engine, self.name = engine_for(chosen(location), create=create, patience=patience)
        self.patience = patience
        self.is_sqlite = self.engine.name == "sqlite"
        _engines.add(self.engine)
        weakref.finalize(self, self.engine.dispose)
        bring_up_to_date(self, create=create)

    def reading(self) -> AbstractContextManager[Connection]:
        """All that is read in one transaction is of one moment."""
        snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        return self._transaction("BEGIN" if self.is_sqlite else f"{snapshot}; {self._settings()}")

    def writing(self) -> AbstractContextManager[Connection]:
        """SQLite waits for its write lock only if that is asked for at the start."""
        return self._transaction("BEGIN IMMEDIATE" if self.is_sqlite else self._settings())

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        """A write that may take very long, and for which other migrations wait."""
        with self.writing() as connection:
            if self.is_sqlite:
                yield connection
                return
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            driver: Any = connection.connection.driver_connection
            driver.may_fill_the_pool = True
            try:
                yield connection
            finally:
                driver.may_fill_the_pool = False

    def outside_transactions(self) -> AbstractContextManager[Connection]:
        """For SQLite's pragmas."""
        return self._transaction(None)

    def files(self) -> list[Path]:
        """Return what nothing else may be written to."""
        ends = ("", "-wal", "-shm") if self.is_sqlite else ()
        return [path for end in ends if (path := Path(f"{self.engine.url.database}{end}")).exists()]

    def close(self) -> None:
        self.engine.dispose()

    def _settings(self) -> str:
        """PostgreSQL's, for one transaction. In another zone, year 1 or 9999 may not read back."""
        return f"SET LOCAL lock_timeout = {round(self.patience * 1000)}; SET LOCAL TIME ZONE 'UTC'"

    @contextmanager
    def _transaction(self, begin: str | None) -> Iterator[Connection]:
        try:
            with gate, self.engine.begin() as connection:
                if begin:
                    connection.exec_driver_sql(begin)
                yield connection
        except SQLAlchemyError as error:
            raise explained(error, self.name) from None


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """Return an insert that can be told what to do on a conflict."""
    return upsert_in(connection.dialect.name, table)


def upsert_in(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def in_batches(items: Iterable[_Item], size: int = 200) -> Iterator[list[_Item]]:
    """Keep statements within their limit of values, and transactions short."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def _close_files() -> None:
    for engine in list(_engines):
        if engine.name == "sqlite":
            engine.dispose()


def _forget_connections() -> None:
    for engine in list(_engines):
        engine.dispose(close=False)  # a socket is still the parent's


gate.before_each_fork.append(_close_files)
in_each_child(_forget_connections)
