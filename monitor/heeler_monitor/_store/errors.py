"""What can go wrong with a database, in words that say what to do.

The one distinction that callers act on is whether the same call may work later. A sender that
meets a BusyError keeps its runs and tries again.
"""

import sqlite3
from typing import NamedTuple

from sqlalchemy.exc import (
    DBAPIError,
    OperationalError,
    SQLAlchemyError,
    TimeoutError as PoolTimeoutError,
)

from heeler import HeelerError
from heeler_toolkit.internals import StoreBusyError, describe


class StoreError(HeelerError):
    """The database cannot be used. What it holds is as it was."""


class BusyError(StoreError, StoreBusyError):
    """The same call may work later."""


class _Fault(NamedTuple):
    kind: type[StoreError]
    description: str


_LOCKED = _Fault(BusyError, "is locked by another program; try again when that has finished")
_FULL = _Fault(BusyError, "is full; free some disk space, or remove old runs with `heeler prune`")
_UNREACHABLE = _Fault(BusyError, "cannot be reached")
_CORRUPT = _Fault(StoreError, "is corrupt; it was left as it is, so restore a copy or name another")
_READ_ONLY = _Fault(StoreError, "cannot be written by this user")
# By the start of SQLite's name for an error, or of PostgreSQL's SQLSTATE.
_FAULTS = {
    "SQLITE_BUSY": _LOCKED,
    "SQLITE_LOCKED": _LOCKED,
    "SQLITE_FULL": _FULL,
    "SQLITE_IOERR": _Fault(BusyError, "cannot be read or written; the disk may be full or failing"),
    "SQLITE_CORRUPT": _CORRUPT,
    "SQLITE_NOTADB": _Fault(StoreError, "is corrupt, or no SQLite file; it was left as it is"),
    "SQLITE_READONLY": _READ_ONLY,
    "SQLITE_CANTOPEN": _Fault(StoreError, "cannot be opened"),
    "55P03": _LOCKED,  # lock_not_available
    "40": _LOCKED,  # a transaction was rolled back, as after a deadlock
    "53100": _FULL,  # disk_full
    "53300": _UNREACHABLE,  # too_many_connections
    "08": _UNREACHABLE,  # a connection failed
    "57P": _UNREACHABLE,  # the server is shutting down or starting
    "XX00": _CORRUPT,
    "42501": _READ_ONLY,  # insufficient_privilege
    "25006": _READ_ONLY,  # read_only_sql_transaction
}


def to_store_error(error: SQLAlchemyError, store: str) -> StoreError:
    """Explain an error. SQLAlchemy's message is left out, as it quotes the statement's values."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    fault = _fault_of(error, cause)
    first_line = str(cause).strip().partition("\n")[0]
    return fault.kind(f"the store {store} {fault.description} ({first_line})")


def reason_of(error: Exception) -> str:
    """Return the message of one of Heeler's errors, or the type and message of any other."""
    return str(error) if isinstance(error, HeelerError) else describe(error)


def _fault_of(error: SQLAlchemyError, cause: BaseException | None) -> _Fault:
    if isinstance(error, PoolTimeoutError):
        return _Fault(BusyError, "is busy")
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
    if code:
        for prefix, fault in _FAULTS.items():
            if code.startswith(prefix):
                return fault
    elif type(cause) in (sqlite3.DatabaseError, sqlite3.OperationalError):
        return _CORRUPT  # the driver could not decode what it read
    elif isinstance(error, OperationalError):
        return _UNREACHABLE  # no server answered, so there is no code
    return _Fault(StoreError, "cannot be used")
