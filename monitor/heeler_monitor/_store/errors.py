"""What can go wrong with a database, in words that say what to do."""

import sqlite3

from sqlalchemy.exc import (
    DBAPIError,
    OperationalError,
    SQLAlchemyError,
    TimeoutError as PoolTimeoutError,
)

from heeler import HeelerError
from heeler_toolkit.internals import NoSuchTraceError, StoreBusyError, describe

__all__ = ["BusyError", "NoSuchTraceError", "StoreError", "explained", "why_of"]


class StoreError(HeelerError):
    """The database cannot be used. What it holds is as it was."""


class BusyError(StoreError, StoreBusyError):
    """The same call may work later."""


_LOCKED = BusyError, "is locked by another program; try again when that has finished"
_FULL = BusyError, "is full; free some disk space, or remove old runs with `heeler prune`"
_AWAY = BusyError, "cannot be reached"
_CORRUPT = StoreError, "is corrupt; it was left as it is, so restore a copy or name another"
_FORBIDDEN = StoreError, "cannot be written by this user"
# By the start of SQLite's name for an error, or of PostgreSQL's SQLSTATE.
_MEANINGS: dict[str, tuple[type[StoreError], str]] = {
    "SQLITE_BUSY": _LOCKED,
    "SQLITE_LOCKED": _LOCKED,
    "SQLITE_FULL": _FULL,
    "SQLITE_IOERR": (BusyError, "cannot be read or written; the disk may be full or failing"),
    "SQLITE_CORRUPT": _CORRUPT,
    "SQLITE_NOTADB": (StoreError, "is corrupt, or no SQLite file; it was left as it is"),
    "SQLITE_READONLY": _FORBIDDEN,
    "SQLITE_CANTOPEN": (StoreError, "cannot be opened"),
    "55P03": _LOCKED,
    "40": _LOCKED,
    "53100": _FULL,
    "53300": _AWAY,
    "08": _AWAY,
    "57P": _AWAY,
    "XX00": _CORRUPT,
    "42501": _FORBIDDEN,
    "25006": _FORBIDDEN,
}


def explained(error: SQLAlchemyError, store: str) -> StoreError:
    """SQLAlchemy's own message is left out, since it quotes the statement's values."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
    meaning = next((found for key, found in _MEANINGS.items() if code.startswith(key)), None)
    if isinstance(error, PoolTimeoutError):
        meaning = BusyError, "is busy"
    elif not code and type(cause) in (sqlite3.DatabaseError, sqlite3.OperationalError):
        meaning = _CORRUPT  # the driver could not decode what it read
    elif not code and isinstance(error, OperationalError):
        meaning = _AWAY  # no server answered, so there is no code
    kind, words = meaning or (StoreError, "cannot be used")
    return kind(f"the store {store} {words} ({str(cause).strip().partition(chr(10))[0]})")


def why_of(error: Exception) -> str:
    return str(error) if isinstance(error, HeelerError) else describe(error)
