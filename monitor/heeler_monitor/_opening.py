"""Opening a store, without importing its libraries until then.

They are slow to import, and belong to the ``monitor`` extra, which may not be installed. An agent
that records to a server, and ``heeler --help``, must work without them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from heeler import HeelerError
from heeler_toolkit.internals import Location, how_to_install

if TYPE_CHECKING:
    from heeler_monitor._store.database import Database
    from heeler_monitor._store.store import Store


def open_store(location: Location | None = None, *, create: bool = True) -> "Store":
    """Open a SQLite file or a ``postgresql://`` URL, and bring it up to this version.

    The default is HEELER_DB, or else a file in the user's data directory.
    """
    with monitor_extra():
        from heeler_monitor._store.store import Store

    return Store(open_database(location, create=create))


def open_database(location: Location | None, *, create: bool, timeout: float = 30) -> "Database":
    """Open a store for the monitor's own code, which runs its own statements on it."""
    with monitor_extra():
        from heeler_monitor._store.database import Database

        return Database(location, create=create, timeout=timeout)


@contextmanager
def monitor_extra() -> Iterator[None]:
    """Put this around imports of the monitor's libraries, to say how to install a missing one."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise HeelerError(f"the monitor needs {error.name}; {how_to_install('monitor')}") from None
