"""WRITE THIS DOCSTRING."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, get_args

from sqlalchemy import ColumnElement, Select, func, literal, select, tuple_

from heeler import AgentTrace, HeelerError
from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import NoSuchTraceError
from heeler_monitor._store.fetching import traces_of
from heeler_monitor._store.figures import storable
from heeler_monitor._store.indexing import diagnose, index
from heeler_monitor._store.tables import UtcTime, calls, findings, runs, words
from heeler_toolkit.internals import RunStatus, entry_points, listing, moment, spread_of, unknown

# FORMER MODULE listing: Finding runs by their figures.

_MOST_SEARCHED = 10
_SUMMARY = (
    "id", "time", "agent", "action", "status", "error", "duration_ms", "tokens", "tool_calls",
    "input",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Query:
    """A misspelt status or rule is an error, since finding nothing would look like good news."""

    name: str | None = None
    action: str | None = None
    status: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    before: str | None = None
    finding: str | None = None
    search: str | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        if self.status not in (None, *get_args(RunStatus)):
            raise HeelerError(unknown("status", self.status, get_args(RunStatus)))
        if self.finding not in (None, *entry_points("rules")):
            raise HeelerError(unknown("finding", self.finding, entry_points("rules")))
        for time in (self.since, self.until):
            if not isinstance(time, datetime | None):
                raise HeelerError(f"since and until must be datetimes, not {time!r}")
        if self.limit is not None and not (isinstance(self.limit, int) and 0 <= self.limit < 2**63):
            raise HeelerError(f"limit must be a whole number, 0 or more, not {self.limit!r}")

    def select(self, *columns: Any) -> Select[Any]:
        """Select from the runs that have their figures, newest first."""
        newest_first = runs.c.time.desc(), runs.c.id.desc()
        return select(*columns).where(*self.conditions()).order_by(*newest_first).limit(self.limit)

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        yield runs.c.status == self.status if self.status else runs.c.status.is_not(None)
        for column, wanted in ((runs.c.agent, self.name), (runs.c.action, self.action)):
            if wanted is not None:
                yield column == storable(str(wanted))
        if self.since:
            yield runs.c.time >= self.since
        if self.until:
            yield runs.c.time < self.until
        if self.before is not None:
            other = runs.alias("other")
            id_ = storable(self.before, len(self.before))
            time = select(other.c.time).where(other.c.id == id_).scalar_subquery()
            yield tuple_(runs.c.time, runs.c.id) < tuple_(time, literal(id_))
        if self.finding:
            yield runs.c.id.in_(select(findings.c.trace_id).filter_by(rule_id=self.finding))
        if terms := storable(self.search or "").casefold().split()[:_MOST_SEARCHED]:
            held = [words.c.text.contains(term, autoescape=True) for term in terms]
            yield select(words.c.trace_id).where(words.c.trace_id == runs.c.id, *held).exists()


def settle(database: Database, query: Query) -> None:
    """Derive whatever the query's answer depends on."""
    index(database)
    if query.before is not None and whole_id(database, str(query.before)) != query.before:
        raise HeelerError(f"before must be the whole id of a run, not {query.before!r}")
    if query.finding:
        diagnose(database, *replace(query, finding=None).conditions())


def whole_id(database: Database, start: str) -> str:
    """Return the id that is ``start``, or else the only one that begins with it."""
    wanted = storable(start, len(start))
    begins = runs.c.id.startswith(wanted, autoescape=True)
    with database.reading() as connection:
        if connection.scalar(select(runs.c.id).where(runs.c.id == wanted)):
            return wanted
        found: Sequence[str] = connection.scalars(select(runs.c.id).where(begins).limit(50)).all()
    ids = sorted(id_ for id_ in found if wanted and id_.startswith(wanted))  # LIKE may ignore case
    if not ids:
        raise NoSuchTraceError(f"no trace in the store {database.name} has the id {start!r}")
    if len(ids) > 1:
        raise NoSuchTraceError(f"several stored ids start with {start!r}: {listing(ids[:5])}")
    return ids[0]


def summaries(database: Database, query: Query) -> Sequence[Any]:
    settle(database, query)
    with database.reading() as connection:
        return connection.execute(query.select(*runs.c[_SUMMARY])).all()


def fetch(database: Database, trace_id: str) -> AgentTrace:
    """Return the trace with exactly this id."""
    for trace in traces_of(database, [storable(trace_id, len(trace_id))]):
        return trace
    raise NoSuchTraceError(f"no trace in the store {database.name} has the id {trace_id!r}")


# FORMER MODULE summaries: What each agent has done since some time.

_FIGURES = ("agent", "status", "duration_ms", "tokens", "cost_usd", "cost_is_estimate")


class Summary(NamedTuple):
    """A total is of the runs that recorded the figure, and is None if none did."""

    agent: str
    last_run: datetime
    runs: int
    errors: int
    incomplete: int
    tool_errors: int
    median_ms: float | None
    p95_ms: float | None
    runs_with_latency: int
    tokens: int | None
    runs_with_tokens: int
    cost_usd: float | None
    runs_with_cost: int
    cost_is_estimate: bool


def summarise(database: Database, since: datetime) -> list[Summary]:
    """An agent that has been silent since is listed too, with no runs."""
    agents = select(runs.c.agent, func.max(runs.c.time)).where(runs.c.agent.is_not(None))
    figures = [runs.c[name] for name in _FIGURES]
    recent = select(*figures).where(runs.c.time >= since, runs.c.status.is_not(None))
    failed = select(runs.c.agent, func.count()).join(calls).where(calls.c.status == "error")
    with database.reading() as connection:
        last_runs = connection.execute(agents.group_by(runs.c.agent)).all()
        rows = sorted(connection.execute(recent), key=attrgetter("agent"))
        counts = connection.execute(failed.where(runs.c.time >= since).group_by(runs.c.agent))
        tool_errors = dict(counts.all())
    by_agent = {agent: list(own) for agent, own in groupby(rows, attrgetter("agent"))}
    return [
        _summary(agent, last_run, by_agent.get(agent, []), tool_errors.get(agent, 0))
        for agent, last_run in sorted(last_runs)
    ]


def _summary(agent: str, last_run: datetime, rows: Sequence[Any], tool_errors: int) -> Summary:
    latency = spread_of([row.duration_ms for row in rows if row.duration_ms is not None])
    tokens = [row.tokens for row in rows if row.tokens is not None]
    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    return Summary(
        agent,
        last_run,
        runs=len(rows),
        errors=sum(row.status == "error" for row in rows),
        incomplete=sum(row.status == "incomplete" for row in rows),
        tool_errors=tool_errors,
        median_ms=latency.median if latency else None,
        p95_ms=latency.p95 if latency else None,
        runs_with_latency=latency.runs if latency else 0,
        tokens=sum(tokens) if tokens else None,
        runs_with_tokens=len(tokens),
        cost_usd=round(sum(costs), 12) if costs else None,
        runs_with_cost=len(costs),
        cost_is_estimate=any(row.cost_is_estimate for row in rows),
    )


# FORMER MODULE places: The order of runs: by time, and then by id.

KEY = tuple_(runs.c.time, runs.c.id)


class Place(NamedTuple):
    """A run's place in that order."""

    time: datetime
    id: str

    def __str__(self) -> str:
        return f"{self.time.isoformat()}_{self.id}"

    @classmethod
    def read(cls, text: str | None) -> "Place | None":
        time, _, id = (text or "").partition("_")
        return cls(moment(time), storable(id, len(id))) if text else None

    @property
    def key(self) -> ColumnElement[Any]:
        return tuple_(literal(self.time, UtcTime), literal(self.id))
