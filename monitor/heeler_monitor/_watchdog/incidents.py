"""Incidents: each is one thing wrong with one agent, from its alert to its recovery."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select

from heeler_monitor._store.database import Database
from heeler_monitor._store.figures import storable
from heeler_monitor._store.tables import incidents


class Topic(NamedTuple):
    """At most one incident is open on a topic."""

    agent: str
    action: str | None
    is_tool: bool
    kind: str
    case_name: str | None = None


@dataclass(frozen=True, kw_only=True)
class Incident:
    """Its names and its message hold trace text."""

    id: int | None = None
    agent: str
    """Empty for a case that takes no run."""
    action: str | None
    """The tool's name if ``is_tool``, and None for the whole agent."""
    is_tool: bool
    kind: str
    case_name: str | None = None
    """A suite's case, or which of a kind's further checks found it."""
    message: str
    trace_id: str | None
    """An example, which may have been pruned."""
    opened_at: datetime
    recovered_at: datetime | None = None
    accepted: bool = False
    """It did not recover: someone said that this is how things now are."""
    began_at: datetime
    judged_until: datetime
    """Only later evidence can end it or, once it has ended, open another."""
    sustained: bool = False
    """Its calls are kept out of the history from which "usual" is taken."""
    usual: float | None = None
    """As it was at the alert, so that a long fault cannot become the norm."""

    @property
    def topic(self) -> Topic:
        return Topic(self.agent, self.action, self.is_tool, self.kind, self.case_name)


def incidents_of(
    database: Database, agent: str | None = None, limit: int | None = 50
) -> list[Incident]:
    """Return the open incidents and then the others, each newest first."""
    column = incidents.c
    order = column.recovered_at.is_not(None), column.opened_at.desc(), column.id.desc()
    query = select(incidents).order_by(*order).limit(limit)
    if agent is not None:
        query = query.where(column.agent == storable(agent))
    with database.reading() as connection:
        return [Incident(**row._asdict()) for row in connection.execute(query)]
