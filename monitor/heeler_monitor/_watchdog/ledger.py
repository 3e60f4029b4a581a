"""Keeping incidents, so that of two watchers who see the same thing, one records it."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

from sqlalchemy import Connection, insert, select, update

from heeler_monitor._store.database import Database
from heeler_monitor._store.figures import storable
from heeler_monitor._store.tables import incidents
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.leases import lock
from heeler_monitor._watchdog.series import MEMORY


def remembered(connection: Connection, now: datetime) -> list[Incident]:
    """Return the incidents that bear on a pass, oldest first."""
    ended = incidents.c.recovered_at
    query = select(incidents).where(ended.is_(None) | (ended >= now - MEMORY))
    return [Incident(**row._asdict()) for row in connection.execute(query.order_by("id"))]


def record(
    database: Database, changes: Sequence[Incident], known: Sequence[Incident], now: datetime
) -> None:
    """Keep each change, unless its topic has changed since the incidents were ``known``."""
    if not changes:
        return
    with database.writing() as connection:
        lock(connection, "incidents")
        then, today = ({i.topic: i for i in some} for some in (known, remembered(connection, now)))
        for change in changes:
            if then.get(change.topic) != today.get(change.topic):
                continue
            row = asdict(change) | {"message": storable(change.message, 1000)}
            if (id_ := row.pop("id")) is None:
                connection.execute(insert(incidents), row)
            else:
                connection.execute(update(incidents).filter_by(id=id_).values(row))


def accept(database: Database, incident_id: int, now: datetime) -> bool:
    """Close an open incident, and take what it found for the new normal."""
    still_open = update(incidents).filter_by(id=incident_id, recovered_at=None)
    closed = still_open.values(recovered_at=now, judged_until=now, accepted=True, sustained=True)
    with database.writing() as connection:
        lock(connection, "incidents")
        return connection.execute(closed).rowcount > 0
