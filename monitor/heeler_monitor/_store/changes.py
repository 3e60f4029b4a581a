"""What every write to a run begins and ends with.

A writer first locks the run's row in ``runs``, and afterwards raises its ``revision``. The revision
tells the indexer and the watchdog that what they derived from the run is out of date. Rows are
always locked in the order of their ids, or two writers could deadlock.
"""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from functools import cache

from sqlalchemy import Connection, Executable, select, update

from heeler_monitor._store.database import upsert
from heeler_monitor._store.tables import Pending, runs


def lock_runs(connection: Connection, ids: Collection[str]) -> set[str]:
    """Lock each run's row, making it if need be. Return the ids that were there already."""
    now = datetime.now(UTC)
    new = {"revision": 0, "pending": Pending.FIGURES, "changed_at": now}
    # Runs that have no time of their own keep the order in which they came.
    arrivals = {id_: now + timedelta(microseconds=number) for number, id_ in enumerate(ids)}
    rows = [{"id": id_, "time": time, **new} for id_, time in sorted(arrivals.items())]
    connection.execute(_insert_or_lock(connection.dialect.name), rows)
    return set(connection.scalars(select(runs.c.id).where(runs.c.id.in_(ids), runs.c.revision > 0)))


def mark_changed(connection: Connection, ids: Collection[str]) -> None:
    """Raise each run's revision, and note that all must be derived from it again."""
    changes = {
        "revision": runs.c.revision + 1,
        "pending": Pending.FIGURES,
        "changed_at": datetime.now(UTC),
    }
    connection.execute(update(runs).where(runs.c.id.in_(ids)).values(changes))


def insert_new_runs(connection: Connection, ids: Collection[str]) -> set[str]:
    """Make the rows of the runs that have none, and return their ids.

    For those runs, this one statement does the work of ``lock_runs`` and ``mark_changed``.
    """
    now = datetime.now(UTC)
    new = {"revision": 1, "pending": Pending.FIGURES, "changed_at": now, "time": now}
    rows = [{"id": id_, **new} for id_ in sorted(ids)]
    return set(connection.scalars(_insert_if_absent(connection.dialect.name), rows))


# These are cached, since building a statement costs several times as much as running it.
@cache
def _insert_or_lock(dialect: str) -> Executable:
    """Insert a run's row, or lock the existing row by an update that changes nothing."""
    unchanged = {"revision": runs.c.revision}
    return upsert(dialect, runs).on_conflict_do_update(index_elements=["id"], set_=unchanged)


@cache
def _insert_if_absent(dialect: str) -> Executable:
    return upsert(dialect, runs).on_conflict_do_nothing().returning(runs.c.id)
