"""Incidents: each is one thing wrong with one agent, from its alert to its recovery.

Several watchers may look at one store at once. A change is recorded only if its topic is as the
watcher found it, so of two that see the same thing, one records it.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, insert, select, update

from heeler_monitor._store.database import Database
from heeler_monitor._store.tables import incidents, storable
from heeler_monitor._watchdog.leases import lock

LOOKBACK = timedelta(days=28)
"""How far back the watchdog looks, at calls and at incidents that are over."""
LONGEST_MESSAGE = 1000


class Topic(NamedTuple):
    """What an incident is about. At most one incident is open on a topic."""

    agent: str
    action: str | None
    is_tool: bool
    kind: str
    case_name: str | None = None


@dataclass(frozen=True, kw_only=True)
class Incident:
    """A row of the table ``incidents``. Its names and its message hold trace text."""

    id: int | None = None
    agent: str
    """Empty for a suite's case that matches no run."""
    action: str | None
    """The tool's name if ``is_tool``, and None for the whole agent."""
    is_tool: bool
    kind: str
    case_name: str | None = None
    """A suite's case, or the name of a check that shares its kind with another."""
    message: str
    trace_id: str | None
    """An example, which may have been pruned."""
    opened_at: datetime
    recovered_at: datetime | None = None
    accepted: bool = False
    """It did not recover: someone said that this is how things now are."""
    began_at: datetime
    """The time of the first bad call."""
    judged_until: datetime
    """Only later evidence can end it or, once it has ended, open another."""
    sustained: bool = False
    """Its calls are kept out of the history from which "usual" is taken."""
    usual: float | None = None
    """The figure's usual value at the alert, kept so that a long fault cannot become the norm."""

    @property
    def topic(self) -> Topic:
        return Topic(self.agent, self.action, self.is_tool, self.kind, self.case_name)


def incidents_of(
    database: Database, agent: str | None = None, limit: int | None = 50
) -> list[Incident]:
    """Return the open incidents and then the others, each newest first."""
    column = incidents.c
    order = [column.recovered_at.is_not(None), column.opened_at.desc(), column.id.desc()]
    query = select(incidents).order_by(*order).limit(limit)
    if agent is not None:
        query = query.where(column.agent == storable(agent))
    with database.reading() as connection:
        return [Incident(**row._asdict()) for row in connection.execute(query)]


def recent_incidents(connection: Connection, now: datetime) -> list[Incident]:
    """Return the incidents that are open or ended within LOOKBACK, oldest first."""
    ended = incidents.c.recovered_at
    query = select(incidents).where(ended.is_(None) | (ended >= now - LOOKBACK))
    return [Incident(**row._asdict()) for row in connection.execute(query.order_by("id"))]


def record_changes(
    database: Database, changes: Sequence[Incident], known: Sequence[Incident], now: datetime
) -> None:
    """Store new and changed incidents, unless a topic has changed since ``known`` was read."""
    if not changes:
        return
    with database.writing() as connection:
        lock(connection, "incidents")
        latest_known = {incident.topic: incident for incident in known}
        latest_stored = {incident.topic: incident for incident in recent_incidents(connection, now)}
        for change in changes:
            if latest_known.get(change.topic) != latest_stored.get(change.topic):
                continue
            row = asdict(change) | {"message": storable(change.message, LONGEST_MESSAGE)}
            del row["id"]
            if change.id is None:
                connection.execute(insert(incidents), row)
            else:
                connection.execute(update(incidents).filter_by(id=change.id).values(row))


def accept(database: Database, incident_id: int, now: datetime) -> bool:
    """Close an incident, and take what it found for the new normal. Return whether it was open."""
    still_open = update(incidents).filter_by(id=incident_id, recovered_at=None)
    closed = still_open.values(recovered_at=now, judged_until=now, accepted=True, sustained=True)
    with database.writing() as connection:
        lock(connection, "incidents")
        return connection.execute(closed).rowcount > 0
