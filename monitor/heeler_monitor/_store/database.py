"""WRITE THIS DOCSTRING."""

import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_data_path
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from heeler_monitor._store.errors import StoreError, explained
from heeler_monitor._store.versions import bring_up_to_date
from heeler_toolkit.internals import Location, fork_lock, in_each_child, resolve_location, scheme_of

# FORMER MODULE engines: Connecting to SQLite and to PostgreSQL.

_SMALLEST_PAGE = 512


def engine_for(location: str | None, *, create: bool, patience: float) -> tuple[Engine, str]:
    """Return an engine that waits ``patience`` seconds for a turn, and a name with no password."""
    scheme = scheme_of(location)
    if location and scheme in ("postgresql", "postgres"):
        with _valid_url():
            return _postgresql(make_url(location), patience)
    if scheme != "sqlite":
        raise StoreError(f"this needs a SQLite file or a postgresql:// URL, not {scheme}://")
    if location and "://" in location:
        with _valid_url():
            location = make_url(location).database or ":memory:"
    if location == ":memory:":
        raise StoreError("a store in memory would be lost; name a file")
    named = location or user_data_path("heeler", appauthor=False) / "traces.db"
    path = Path(os.path.expanduser(named))  # noqa: PTH111 - Path's own raises for an unknown user
    try:
        _prepare(path, create=create)
    except OSError as error:
        raise StoreError(f"the store {path} cannot be opened: {error.strerror}") from None
    return _sqlite(path.absolute(), patience), str(path)


@contextmanager
def _valid_url() -> Iterator[None]:
    try:
        yield
    except (ArgumentError, ValueError):
        raise StoreError("the store's URL is not valid") from None  # it may hold a password


def _prepare(path: Path, *, create: bool) -> None:
    """Make the file for its owner alone. SQLite gives its other files the same permissions."""
    if not path.exists():
        if not create:
            raise StoreError(f"there is no store at {path}; `heeler import` or `serve` makes one")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            # Closing a file that SQLite has open would drop its locks, so only a new one is opened.
            os.close(os.open(path.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except FileExistsError:
            return
    if not path.is_file():
        raise StoreError(f"the store {path} is not a file")
    if (size := path.stat().st_size) == 0:
        path.chmod(0o600)
    elif size < _SMALLEST_PAGE:  # SQLite would take a file of one byte for an empty one
        raise StoreError(f"the store {path} is corrupt, or no SQLite file; it was left as it is")


def _sqlite(path: Path, patience: float) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": patience, "isolation_level": None},  # transactions begin by hand
        pool_timeout=patience,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        try:
            for pragma in ("foreign_keys = ON", "synchronous = FULL", "secure_delete = ON"):
                connection.execute(f"PRAGMA {pragma}")
        except UnicodeDecodeError:  # SQLite's message quotes the damage
            connection.close()
            raise sqlite3.DatabaseError("malformed database schema") from None

    return engine


def _postgresql(url: URL, patience: float) -> tuple[Engine, str]:
    from heeler_monitor._store.postgresql import engine_at  # psycopg is slow to import

    return engine_at(url, patience), url.set(query={}).render_as_string(hide_password=True)


# FORMER MODULE database: An open database, and its transactions.

_Item = TypeVar("_Item")
_MIGRATION_LOCK = int.from_bytes(b"heeler")
_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


class Database:
    """Safe to share between threads. Its faults are StoreErrors."""

    def __init__(self, location: Location | None, *, create: bool, patience: float) -> None:
        self.engine, self.name = engine_for(
            resolve_location(location), create=create, patience=patience
        )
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
            with fork_lock, self.engine.begin() as connection:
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


fork_lock.before_each_fork.append(_close_files)
in_each_child(_forget_connections)
