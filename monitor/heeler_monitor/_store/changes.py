"""What every write to a run begins and ends with."""

from collections.abc import Collection
from datetime import UTC, datetime

from sqlalchemy import Connection, select, update

from heeler_monitor._store.database import upsert
from heeler_monitor._store.tables import Pending, runs


def claim(connection: Connection, ids: Collection[str]) -> set[str]:
    """Lock each run's row, making it if need be. Return the ids that were there already."""
    now = datetime.now(UTC)
    insert = upsert(connection, runs)
    new = {"revision": 0, "pending": Pending.FIGURES, "changed_at": now, "time": now}
    connection.execute(
        insert.on_conflict_do_update(index_elements=["id"], set_={"revision": runs.c.revision}),
        [{"id": id_, **new} for id_ in sorted(ids)],  # in one order, or two writers could deadlock
    )
    return set(connection.scalars(select(runs.c.id).where(runs.c.id.in_(ids), runs.c.revision > 0)))


def mark_changed(connection: Connection, ids: Collection[str]) -> None:
    now, revision = datetime.now(UTC), runs.c.revision + 1
    changed = update(runs).where(runs.c.id.in_(ids))
    connection.execute(changed.values(revision=revision, pending=Pending.FIGURES, changed_at=now))
