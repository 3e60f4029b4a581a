"""Finding runs by their figures or their id, and summarising each agent's runs.

Runs are listed newest first: by time, and then by id. A run is in no list until it has its figures,
so an answer that must be complete begins with ``derive_for``.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, get_args

from sqlalchemy import ColumnElement, Row, Select, func, literal, select, tuple_

from heeler import AgentTrace, HeelerError
from heeler_monitor._store.database import Database
from heeler_monitor._store.fetching import traces_of
from heeler_monitor._store.indexing import diagnose, index
from heeler_monitor._store.tables import UtcTime, calls, findings, runs, storable, words
from heeler_toolkit.internals import (
    NoSuchTraceError,
    RunStatus,
    entry_points,
    listing,
    moment,
    spread_of,
    unknown,
)

SORT_KEY = tuple_(runs.c.time, runs.c.id)
_MOST_SEARCH_TERMS = 10
_LISTED_COLUMNS = (
    "id", "time", "agent", "action", "status", "error", "duration_ms", "tokens", "tool_calls",
    "input",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Query:
    """The filters of a list of runs.

    A misspelt status or rule is an error, since finding nothing would look like good news.
    """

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
        """Select from the runs that have their figures and meet the filters, newest first."""
        query = select(*columns).where(*self.conditions())
        return query.order_by(runs.c.time.desc(), runs.c.id.desc()).limit(self.limit)

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        if self.status:
            yield runs.c.status == self.status
        else:
            yield runs.c.status.is_not(None)
        if self.name is not None:
            yield runs.c.agent == storable(str(self.name))
        if self.action is not None:
            yield runs.c.action == storable(str(self.action))
        if self.since:
            yield runs.c.time >= self.since
        if self.until:
            yield runs.c.time < self.until
        if self.before is not None:
            other = runs.alias("other")
            id_ = storable(self.before, limit=None)
            time = select(other.c.time).where(other.c.id == id_).scalar_subquery()
            yield tuple_(time, literal(id_)) > SORT_KEY
        if self.finding:
            yield runs.c.id.in_(select(findings.c.trace_id).filter_by(rule_id=self.finding))
        if terms := storable(self.search or "").casefold().split()[:_MOST_SEARCH_TERMS]:
            has_terms = [words.c.text.contains(term, autoescape=True) for term in terms]
            yield select(words.c.trace_id).where(words.c.trace_id == runs.c.id, *has_terms).exists()


class Cursor(NamedTuple):
    """A run's position in the order of runs. As text, it goes in the link to another page."""

    time: datetime
    id: str

    def __str__(self) -> str:
        return f"{self.time.isoformat()}_{self.id}"

    @classmethod
    def parse(cls, text: str | None) -> "Cursor | None":
        if not text:
            return None
        time, _, id_ = text.partition("_")
        return cls(moment(time), storable(id_, limit=None))

    @property
    def key(self) -> ColumnElement[Any]:
        """What to compare with ``SORT_KEY``."""
        return tuple_(literal(self.time, UtcTime), literal(self.id))


def derive_for(database: Database, query: Query) -> None:
    """Derive whatever figures and findings the query's answer depends on."""
    index(database)
    if query.before is not None and whole_id(database, str(query.before)) != query.before:
        raise HeelerError(f"before must be the whole id of a run, not {query.before!r}")
    if query.finding:
        diagnose(database, *replace(query, finding=None).conditions())


def list_runs(database: Database, query: Query) -> Sequence[Row[Any]]:
    """Return the figures that a list shows of each run that meets the query."""
    derive_for(database, query)
    with database.reading() as connection:
        return connection.execute(query.select(*runs.c[_LISTED_COLUMNS])).all()


def whole_id(database: Database, start: str) -> str:
    """Return the id that is ``start``, or else the only one that begins with it."""
    wanted = storable(start, limit=None)
    with database.reading() as connection:
        if connection.scalar(select(runs.c.id).where(runs.c.id == wanted)):
            return wanted
        similar = select(runs.c.id).where(runs.c.id.startswith(wanted, autoescape=True))
        found: Sequence[str] = connection.scalars(similar.limit(50)).all()
    ids = sorted(id_ for id_ in found if wanted and id_.startswith(wanted))  # LIKE may ignore case
    if not ids:
        raise NoSuchTraceError(f"no trace in the store {database.name} has the id {start!r}")
    if len(ids) > 1:
        raise NoSuchTraceError(f"several stored ids start with {start!r}: {listing(ids[:5])}")
    return ids[0]


def fetch(database: Database, trace_id: str) -> AgentTrace:
    """Return the trace with exactly this id."""
    for trace in traces_of(database, [storable(trace_id, limit=None)]):
        return trace
    raise NoSuchTraceError(f"no trace in the store {database.name} has the id {trace_id!r}")


class AgentSummary(NamedTuple):
    """An agent's recent runs. A total is of the runs that recorded it, and is None if none did."""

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


def summarise_agents(database: Database, since: datetime) -> list[AgentSummary]:
    """Summarise each agent's runs since a time. One that has had none is listed too."""
    run = runs.c
    last_runs = select(run.agent, func.max(run.time)).where(run.agent.is_not(None))
    recent = select(
        run.agent, run.status, run.duration_ms, run.tokens, run.cost_usd, run.cost_is_estimate
    ).where(run.time >= since, run.status.is_not(None))
    failed_calls = (
        select(run.agent, func.count())
        .join(calls)
        .where(calls.c.status == "error", run.time >= since)
    )
    by_agent: defaultdict[str, list[Any]] = defaultdict(list)
    with database.reading() as connection:
        agents = connection.execute(last_runs.group_by(run.agent)).all()
        for row in connection.execute(recent):
            by_agent[row.agent].append(row)
        tool_errors = dict(connection.execute(failed_calls.group_by(run.agent)).all())
    return [
        _summary(agent, last_run, by_agent[agent], tool_errors.get(agent, 0))
        for agent, last_run in sorted(agents)
    ]


def _summary(agent: str, last_run: datetime, rows: list[Any], tool_errors: int) -> AgentSummary:
    latency = spread_of([row.duration_ms for row in rows if row.duration_ms is not None])
    tokens = [row.tokens for row in rows if row.tokens is not None]
    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    return AgentSummary(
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
