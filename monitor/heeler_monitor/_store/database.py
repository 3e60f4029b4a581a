"""Opening a SQLite file or a PostgreSQL database, and running transactions on it.

Opening makes the tables, or migrates them. A database that is not Heeler's, is corrupt or is newer
than this code is left as it is. No name or message from here holds the password of a URL.
"""

import os
import sqlite3
import threading
import time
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

from heeler_monitor._store.errors import BusyError, StoreError, to_store_error
from heeler_monitor._store.versions import REVISIONS, migrate, stored_revision
from heeler_toolkit.internals import Location, fork_lock, in_each_child, resolve_location, scheme_of

_Item = TypeVar("_Item")
_SMALLEST_SQLITE_PAGE = 512
_MIGRATION_LOCK_ID = int.from_bytes(b"heeler")
_alembic_lock = threading.Lock()  # Alembic keeps its connection in a global
_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


class Database:
    """An open store, which threads may share. Whatever goes wrong with it is a StoreError.

    A transaction waits ``timeout`` seconds for a lock or a free connection, and then raises
    BusyError.
    """

    def __init__(self, location: Location | None, *, create: bool, timeout: float) -> None:
        self.engine, self.name = engine_for(
            resolve_location(location), create=create, timeout=timeout
        )
        self.timeout = timeout
        self.is_sqlite = self.engine.name == "sqlite"
        _engines.add(self.engine)
        weakref.finalize(self, self.engine.dispose)
        self._bring_up_to_date(create=create)

    def reading(self) -> AbstractContextManager[Connection]:
        """Begin a transaction that sees the store as it is at one moment."""
        if self.is_sqlite:
            return self._transaction("BEGIN")
        snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        return self._transaction(f"{snapshot}; {self._postgresql_settings()}")

    def writing(self) -> AbstractContextManager[Connection]:
        """Begin a transaction that writes.

        On SQLite it takes the write lock at once. Asking for it later would fail instead of wait.
        """
        if self.is_sqlite:
            return self._transaction("BEGIN IMMEDIATE")
        return self._transaction(self._postgresql_settings())

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        """Begin a write that may take very long, and for which other migrations wait."""
        with self.writing() as connection:
            if self.is_sqlite:
                yield connection
                return
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK_ID)))
            driver: Any = connection.connection.driver_connection
            driver.may_fill_the_pool = True
            try:
                yield connection
            finally:
                driver.may_fill_the_pool = False

    def outside_transactions(self) -> AbstractContextManager[Connection]:
        """Take a connection without beginning a transaction, as some of SQLite's pragmas need."""
        return self._transaction(None)

    def files(self) -> list[Path]:
        """Return the files that hold the store, so that no command writes its output over one."""
        if not self.is_sqlite:
            return []
        paths = [Path(f"{self.engine.url.database}{suffix}") for suffix in ("", "-wal", "-shm")]
        return [path for path in paths if path.exists()]

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _transaction(self, begin: str | None) -> Iterator[Connection]:
        try:
            with fork_lock, self.engine.begin() as connection:
                if begin:
                    connection.exec_driver_sql(begin)
                yield connection
        except SQLAlchemyError as error:
            raise to_store_error(error, self.name) from None

    def _postgresql_settings(self) -> str:
        """Return the SQL that sets up one transaction. Outside UTC, year 1 or 9999 may overflow."""
        return f"SET LOCAL lock_timeout = {round(self.timeout * 1000)}; SET LOCAL TIME ZONE 'UTC'"

    def _bring_up_to_date(self, *, create: bool) -> None:
        with self.reading() as connection:
            revision = stored_revision(connection, self.name)
        if revision == REVISIONS[-1]:
            return
        if revision is None and not create:
            raise StoreError(f"there is no store at {self.name}; `heeler import` makes one")
        if revision is None and self.is_sqlite:
            self._switch_to_wal()
        with _alembic_lock, self.migrating() as connection:
            # Another process may have migrated it while this one waited for the lock.
            if stored_revision(connection, self.name) != REVISIONS[-1]:
                migrate(connection, "head")

    def _switch_to_wal(self) -> None:
        """Put a new SQLite file in WAL mode, retrying since this pragma ignores the timeout."""
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                with self.outside_transactions() as connection:
                    connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
            except BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.02)
            else:
                return


def upsert(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    """Return an insert that can be told what to do on a conflict."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def in_batches(items: Iterable[_Item], size: int = 200) -> Iterator[list[_Item]]:
    """Split items up, to keep statements within their limit of values, and transactions short."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def engine_for(location: str | None, *, create: bool, timeout: float) -> tuple[Engine, str]:
    """Return the engine for a file or a URL, and a name for messages that has no password."""
    scheme = scheme_of(location)
    if location and scheme in ("postgresql", "postgres"):
        from heeler_monitor._store.postgresql import engine_at  # psycopg is slow to import

        with _hiding_the_url():
            url = make_url(location)
            return engine_at(url, timeout), url.set(query={}).render_as_string(hide_password=True)
    if scheme != "sqlite":
        raise StoreError(f"this needs a SQLite file or a postgresql:// URL, not {scheme}://")
    path = _sqlite_path(location)
    try:
        _prepare_file(path, create=create)
    except OSError as error:
        raise StoreError(f"the store {path} cannot be opened: {error.strerror}") from None
    return _sqlite_engine(path.absolute(), timeout), str(path)


@contextmanager
def _hiding_the_url() -> Iterator[None]:
    """Replace the error for a bad URL, since it may quote a password."""
    try:
        yield
    except (ArgumentError, ValueError):
        raise StoreError("the store's URL is not valid") from None


def _sqlite_path(location: str | None) -> Path:
    if location and "://" in location:
        with _hiding_the_url():
            location = make_url(location).database or ":memory:"
    if location == ":memory:":
        raise StoreError("a store in memory would be lost; name a file")
    named = location or user_data_path("heeler", appauthor=False) / "traces.db"
    return Path(os.path.expanduser(named))  # noqa: PTH111 - Path's own raises for an unknown user


def _prepare_file(path: Path, *, create: bool) -> None:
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
    size = path.stat().st_size
    if size == 0:
        path.chmod(0o600)
    elif size < _SMALLEST_SQLITE_PAGE:  # SQLite would take a file of one byte for an empty one
        raise StoreError(f"the store {path} is corrupt, or no SQLite file; it was left as it is")


def _sqlite_engine(path: Path, timeout: float) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": timeout, "isolation_level": None},  # transactions begin by hand
        pool_timeout=timeout,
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


def _close_sqlite_files() -> None:
    """Close SQLite's connections before a fork, which they cannot safely cross."""
    for engine in list(_engines):
        if engine.name == "sqlite":
            engine.dispose()


def _forget_connections() -> None:
    """In a forked child, drop the parent's connections without closing their sockets."""
    for engine in list(_engines):
        engine.dispose(close=False)


fork_lock.before_each_fork.append(_close_sqlite_files)
in_each_child(_forget_connections)
