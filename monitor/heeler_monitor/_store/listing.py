"""Finding runs by their figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, get_args

from sqlalchemy import ColumnElement, Select, literal, select, tuple_

from heeler import AgentTrace, HeelerError
from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import NoSuchTraceError
from heeler_monitor._store.fetching import traces_of
from heeler_monitor._store.figures import storable
from heeler_monitor._store.indexing import diagnose, index
from heeler_monitor._store.tables import findings, runs, words
from heeler_toolkit.internals import RunStatus, entry_points, listing, unknown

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
