"""Filing runs that have not ended under the agent and action that they belong to.

A run's root span is the last to be sent, so a run that hangs has none. In most vocabularies only
the root names the agent and its action. So such a run is *filed*: its row in ``runs`` gets the
agent and action of the finished runs of the same service that took the most similar steps.

Until some run has finished, an unended run goes by the agent that its spans name, or else by its
first step or its service. It goes back to that name whenever more of its spans arrive.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection, func, select, update

from heeler import AgentTrace
from heeler_monitor._store.database import Database, in_batches
from heeler_monitor._store.errors import StoreError
from heeler_monitor._store.fetching import RawRun, each_raw_run
from heeler_monitor._store.figures import has_ended
from heeler_monitor._store.tables import Pending, calls, runs

_MOST_FILED = 5000
_EXAMPLES_PER_ACTION = 5
_LONGEST_LABEL = 200


class _AgentAction(NamedTuple):
    agent: str
    action: str


class _Profile:
    """What some traces show of their agent, by which another run of it can be recognised."""

    def __init__(self, traces: Iterable[AgentTrace]) -> None:
        self.services: set[str] = set()
        self.steps: set[str] = set()
        self.tools: set[str] = set()
        self.labels: set[str] = set()
        """The runs' names, their system prompts, and the short values of their attributes."""
        self.is_named_early = True
        """The first span that each run sends already holds the agent's name."""
        for trace in traces:
            self._add(trace)

    def similarity(self, run: "_Profile", name: str | None) -> int:
        """Count the steps, tools and labels shared with a run, or 0 if it is another agent's."""
        has_other_name = name and name not in self.labels and name not in self.steps
        has_other_tools = run.tools and self.tools and run.tools.isdisjoint(self.tools)
        if has_other_name or has_other_tools:
            return 0
        if run.services.isdisjoint(self.services) or run.steps.isdisjoint(self.steps):
            return 0
        shared = [run.steps & self.steps, run.tools & self.tools, run.labels & self.labels]
        return sum(map(len, shared))

    def _add(self, trace: AgentTrace) -> None:
        self.services.add(str(trace.metadata.get("service.name")))
        self.tools.update(trace.tools_offered or ())
        self.is_named_early &= _first_span_holds(trace, trace.name)
        self.labels.add(trace.name or "")
        self.labels.update(m.content or "" for m in trace.messages if m.role == "system")
        self.labels.update(call.name for call in trace.tool_calls)
        for span in trace.spans:
            if span.parent_id:
                self.steps.add(span.name)
                texts = (value for value in span.attributes.values() if isinstance(value, str))
                self.labels.update(text for text in texts if len(text) <= _LONGEST_LABEL)


def file_unended(database: Database, since: datetime) -> None:
    """File the unended runs that have their figures, and have changed since a time."""
    filed_under = _candidates(database, since)
    profiles = cache(partial(_read_profiles, database))  # most calls never need them
    for batch in in_batches(sorted(filed_under), 50):
        moves = []
        for run, trace in _readable_runs(database, batch):
            if has_ended(trace):
                continue
            current = filed_under[run.id]
            if any(not span.parent_id for span in trace.spans):
                moves.append((run, current))  # its root is open, but already names the agent
            elif likeliest := _most_similar(profiles(), trace, current):
                moves.append((run, likeliest))
        if moves:
            with database.writing() as connection:
                for run, target in moves:
                    _move(connection, run, target)


def _candidates(database: Database, since: datetime) -> dict[str, _AgentAction]:
    """Return where each run is filed now, of those whose figures say that it may not have ended."""
    run = runs.c
    query = select(run.id, run.agent, run.action).where(
        run.pending.in_([Pending.NOTHING, Pending.FINDINGS]),
        run.changed_at >= since,
        func.coalesce(run.status, "ok") != "ok",
        run.duration_ms.is_(None),
    )
    with database.reading() as connection:
        rows = connection.execute(query.order_by(run.changed_at.desc()).limit(_MOST_FILED))
        return {id_: _AgentAction(agent, action) for id_, agent, action in rows}


def _read_profiles(database: Database) -> dict[_AgentAction, _Profile]:
    """Read the latest finished runs of each action. The action that ran last comes first."""
    run = runs.c
    actions = (
        select(run.agent, run.action)
        .where(run.agent.is_not(None))
        .group_by(run.agent, run.action)
        .order_by(func.max(run.time).desc())
    )
    is_finished = func.coalesce(run.status, "") == "ok"  # or SQLite would use the wrong index
    latest = select(run.id).where(is_finished).order_by(run.time.desc()).limit(_EXAMPLES_PER_ACTION)
    examples = {}
    with database.reading() as connection:
        for agent, action in connection.execute(actions).all():
            ids = connection.scalars(latest.filter_by(agent=agent, action=action)).all()
            examples[_AgentAction(agent, action)] = ids
    return {
        key: _Profile(trace for _, trace in _readable_runs(database, ids))
        for key, ids in examples.items()
    }


def _most_similar(
    profiles: dict[_AgentAction, _Profile], trace: AgentTrace, current: _AgentAction
) -> _AgentAction | None:
    """Return the agent and action that an unended run most likely belongs to, if any.

    A matching name counts first. Next, an agent whose first span always holds its name is less
    likely if this run's first span does not. Then comes similarity, and ``current`` breaks a tie.
    """
    own = _Profile([trace])
    ranks = {}
    for key, profile in profiles.items():
        if similarity := profile.similarity(own, trace.name):
            is_named_alike = not profile.is_named_early or _first_span_holds(trace, key.agent)
            ranks[key] = (key.agent == trace.name, is_named_alike, similarity, key == current)
    return max(ranks, key=lambda key: ranks[key], default=None)


def _move(connection: Connection, run: RawRun, target: _AgentAction) -> None:
    """File a run under ``target``, unless the run has changed since it was read.

    Its output length is cleared, since what an unended run has said so far is not its answer.
    """
    if_unchanged = update(runs).filter_by(id=run.id, revision=run.revision)
    if connection.execute(if_unchanged.values(**target._asdict(), output_length=None)).rowcount:
        connection.execute(update(calls).filter_by(trace_id=run.id).values(agent=target.agent))


def _readable_runs(database: Database, ids: Sequence[str]) -> Iterator[tuple[RawRun, AgentTrace]]:
    """Yield each run with its trace. Skip a damaged run, which indexing has already reported."""
    for run in each_raw_run(database, ids):
        with suppress(StoreError):
            yield run, run.trace()


def _first_span_holds(trace: AgentTrace, name: str | None) -> bool:
    """Say whether the span that ended first has an attribute that is the name, or quotes it."""
    ended = [span for span in trace.spans if span.ended_at]
    if not ended:
        return False
    first = min(ended, key=attrgetter("ended_at"))
    texts = [value for value in first.attributes.values() if isinstance(value, str)]
    return any(text == name or f'"{name}"' in text for text in texts)
