"""Connecting to SQLite and to PostgreSQL."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_data_path
from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from heeler_monitor._store.errors import StoreError
from heeler_toolkit.internals import scheme_of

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
