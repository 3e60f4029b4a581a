"""Filing runs that have not ended with the agent that they belong to.

A run's root span is the last to be sent, so a run that hangs has none. In most vocabularies the
root alone names the agent and its action. So such a run is filed with the finished runs of the same
service that took the most similar steps. A run that changes is filed by its own name again.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection, func, select, update

from heeler import AgentTrace
from heeler.plugin import Span
from heeler_monitor._store.database import Database, in_batches
from heeler_monitor._store.errors import StoreError
from heeler_monitor._store.fetching import Arrived, arrived
from heeler_monitor._store.figures import has_ended
from heeler_monitor._store.tables import Pending, calls, runs

_MOST_FILED, _EXAMPLES = 5000, 5
_LONGEST_LABEL = 200


class _Place(NamedTuple):
    agent: str
    action: str


@dataclass
class _Habits:
    """What some runs have shown of their agent."""

    services: set[str] = field(default_factory=set)
    steps: set[str] = field(default_factory=set)
    tools: set[str] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)
    """The runs' names, their system prompts, and the short values of their attributes."""
    is_named_early: bool = True
    """The first span that each run sends already holds the agent's name."""

    def add(self, trace: AgentTrace) -> "_Habits":
        inner = [span for span in trace.spans if span.parent_id]
        self.services.add(str(trace.metadata.get("service.name")))
        self.steps.update(span.name for span in inner)
        self.tools.update(trace.tools_offered or ())
        self.is_named_early &= _first_span_holds(trace, trace.name)
        self.labels.update(label for span in inner for label in _labels(span))
        self.labels.update(m.content or "" for m in trace.messages if m.role == "system")
        self.labels.update(call.name for call in trace.tool_calls)
        self.labels.add(trace.name or "")
        return self

    def likeness(self, run: "_Habits", name: str | None) -> int:
        """Count what they have in common. It is 0 if the run shows that it is another agent's."""
        has_other_name = name and name not in self.labels and name not in self.steps
        has_other_tools = run.tools and self.tools and run.tools.isdisjoint(self.tools)
        if has_other_name or has_other_tools or run.services.isdisjoint(self.services):
            return 0
        steps = len(run.steps & self.steps)
        return steps and steps + len(run.tools & self.tools) + len(run.labels & self.labels)


def file_unended(database: Database, since: datetime) -> None:
    """File the runs that have their figures, and have changed since then."""
    column = runs.c
    unended = select(column.id, column.agent, column.action).where(
        column.pending.in_([Pending.NOTHING, Pending.FINDINGS]),
        column.changed_at >= since,
        func.coalesce(column.status, "ok") != "ok",
        column.duration_ms.is_(None),
    )
    with database.reading() as connection:
        rows = connection.execute(unended.order_by(column.changed_at.desc()).limit(_MOST_FILED))
        places = {id_: _Place(agent, action) for id_, agent, action in rows}
    known = None
    for batch in in_batches(sorted(places), 50):
        moves = []
        for run, trace in _read(database, batch):
            if has_ended(trace):
                continue
            if any(not span.parent_id for span in trace.spans):
                moves.append((run, places[run.id]))  # its root is open, but names it all the same
            else:
                known = _habits(database) if known is None else known
                if place := _likeliest(known, trace, places[run.id]):
                    moves.append((run, place))
        if moves:
            with database.writing() as connection:
                for run, place in moves:
                    _move(connection, run, place)


def _habits(database: Database) -> dict[_Place, _Habits]:
    """Read the latest finished runs of each action. The action that ran last comes first."""
    column = runs.c
    finished = func.coalesce(column.status, "") == "ok"  # or SQLite would use the wrong index
    actions = select(column.agent, column.action).where(column.agent.is_not(None))
    actions = actions.group_by(column.agent, column.action).order_by(func.max(column.time).desc())
    latest = select(column.id).where(finished).order_by(column.time.desc()).limit(_EXAMPLES)
    with database.reading() as connection:
        examples = {
            _Place(*row): connection.scalars(latest.filter_by(**row._asdict())).all()
            for row in connection.execute(actions).all()
        }
    known = {place: _Habits() for place in examples}
    for place, ids in examples.items():
        for _, trace in _read(database, ids):
            known[place].add(trace)
    return known


def _likeliest(known: dict[_Place, _Habits], trace: AgentTrace, place: _Place) -> _Place | None:
    """Names count first: steps that carry none are not those of an agent whose steps do."""
    own = _Habits().add(trace)
    ranks = {}
    for other, habits in known.items():
        if likeness := habits.likeness(own, trace.name):
            is_named_alike = not habits.is_named_early or _first_span_holds(trace, other.agent)
            ranks[other] = other.agent == trace.name, is_named_alike, likeness, other == place
    return max(ranks, key=ranks.__getitem__, default=None)


def _move(connection: Connection, run: Arrived, place: _Place) -> None:
    """Since the runs of this action do end, what this one has said so far is not its answer."""
    unchanged = update(runs).filter_by(id=run.id, revision=run.revision)
    if connection.execute(unchanged.values(**place._asdict(), output_length=None)).rowcount:
        connection.execute(update(calls).filter_by(trace_id=run.id).values(agent=place.agent))


def _read(database: Database, ids: Sequence[str]) -> Iterator[tuple[Arrived, AgentTrace]]:
    """A run that is damaged is left out, since indexing has reported it."""
    with database.reading() as connection:
        found = arrived(connection, ids)
    for run in filter(None, map(found.get, ids)):
        with suppress(StoreError):
            yield run, run.trace()


def _first_span_holds(trace: AgentTrace, name: str | None) -> bool:
    """Look in the span that ended first, for an attribute that is the name or quotes it."""
    ended = [span for span in trace.spans if span.ended_at]
    first = min(ended, key=attrgetter("ended_at"), default=None)
    texts = [v for v in first.attributes.values() if isinstance(v, str)] if first else []
    return any(text == name or f'"{name}"' in text for text in texts)


def _labels(span: Span) -> Iterable[str]:
    values = span.attributes.values()
    return (v for v in values if isinstance(v, str) and len(v) <= _LONGEST_LABEL)
