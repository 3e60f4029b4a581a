"""What every write to a run begins and ends with."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from functools import cache

from sqlalchemy import Connection, Executable, select, update

from heeler_monitor._store.database import upsert, upsert_in
from heeler_monitor._store.tables import Pending, runs


def claim(connection: Connection, ids: Collection[str]) -> set[str]:
    """Lock each run's row, making it if need be. Return the ids that were there already."""
    now = datetime.now(UTC)
    insert = upsert(connection, runs)
    new = {"revision": 0, "pending": Pending.FIGURES, "changed_at": now}
    # Runs that have no time of their own keep the order in which they came.
    arrivals = {id_: now + timedelta(microseconds=place) for place, id_ in enumerate(ids)}
    connection.execute(
        insert.on_conflict_do_update(index_elements=["id"], set_={"revision": runs.c.revision}),
        # In one order, or two writers could deadlock.
        [{"id": id_, "time": time, **new} for id_, time in sorted(arrivals.items())],
    )
    return set(connection.scalars(select(runs.c.id).where(runs.c.id.in_(ids), runs.c.revision > 0)))


def open_new(connection: Connection, ids: Collection[str]) -> set[str]:
    """Make the rows of the runs that have none, as already changed once. Return their ids."""
    now = datetime.now(UTC)
    new = {"revision": 1, "pending": Pending.FIGURES, "changed_at": now, "time": now}
    rows = [{"id": id_, **new} for id_ in sorted(ids)]
    return set(connection.scalars(_insert_if_absent(connection.dialect.name), rows))


@cache
def _insert_if_absent(dialect: str) -> Executable:
    """Building a statement costs several times as much as running it."""
    return upsert_in(dialect, runs).on_conflict_do_nothing().returning(runs.c.id)


def mark_changed(connection: Connection, ids: Collection[str]) -> None:
    now, revision = datetime.now(UTC), runs.c.revision + 1
    changed = update(runs).where(runs.c.id.in_(ids))
    connection.execute(changed.values(revision=revision, pending=Pending.FIGURES, changed_at=now))
