"""Reading series, and when agents ran, from the store."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import (
    Boolean,
    ColumnElement,
    CompoundSelect,
    Connection,
    Select,
    Table,
    bindparam,
    case,
    func,
    null,
    select,
    type_coerce,
    union_all,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import NullType

from heeler_monitor._store.tables import Pending, UtcTime, calls, in_utc, runs, traces
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.series import (
    CALLS_A_DAY,
    DAYS_SAMPLED,
    LONG_MS,
    MEMORY,
    STILL_RUNNING,
    Action,
    Call,
    Series,
    Span,
)

QUIET = timedelta(seconds=15)  # exporters send a batch every five seconds
_CLOCK_SKEW = timedelta(minutes=5)
_TIME = attrgetter("time")


def settled(before: datetime) -> ColumnElement[bool]:
    """Nothing in OTLP says that a run's last span has come, so only a pause can."""
    came_whole = select(traces.c.trace_id).where(traces.c.trace_id == runs.c.id).exists()
    return (runs.c.changed_at <= before) | came_whole


def series_in(
    connection: Connection, start: datetime, now: datetime, also: Iterable[Action]
) -> Iterator[Series]:
    """Yield each action that has a call since ``start``, and those ``also`` wanted."""
    recent: dict[tuple[str, str, bool], list[Call]] = defaultdict(list, {key: [] for key in also})
    # A tool call is whole when it arrives. The run of an agent in a loop never goes quiet.
    is_runaway = (runs.c.revision >= STILL_RUNNING // QUIET) & (runs.c.time <= now - STILL_RUNNING)
    for table, only in ((runs, [settled(now - QUIET) | is_runaway]), (calls, [])):
        query = _judged(table).add_columns(table.c.agent, table.c.action)
        began_inside = query.where(table.c.time.between(start, now + _CLOCK_SKEW), *only)
        ended_inside = query.where(_straddles(table, start), *only)
        rows = connection.execute(union_all(began_inside, ended_inside)).all()
        for row, call in zip(rows, _calls(rows), strict=True):
            recent[row[-2], row[-1], table is calls].append(call)
    days = {f"day_{n}": start - timedelta(days=n) for n in range(DAYS_SAMPLED + 1)}
    for key, own in sorted(recent.items()):
        action = Action(*key)
        which = {"agent": action.agent, "action": action.name, **days}
        own += _calls(connection.execute(_sample(_table(action)), which).all())
        own.sort(key=_TIME)
        yield Series(action, own, start, now, _Archive(connection, action))


def last_runs(connection: Connection, now: datetime) -> dict[str, datetime]:
    """Return when each agent last started a run, whatever became of it."""
    known = runs.c.agent.is_not(None), runs.c.time <= now + _CLOCK_SKEW
    latest = select(runs.c.agent, func.max(runs.c.time)).where(*known).group_by(runs.c.agent)
    return dict(connection.execute(latest).all())


def starts(connection: Connection, agent: str, last: datetime) -> Sequence[datetime]:
    """A name that only unended runs have may be no agent's, so it has no rhythm to break."""
    own = runs.c.agent == agent, runs.c.time.between(last - MEMORY, last)
    has_figures = runs.c.duration_ms.is_not(None) | runs.c.output_length.is_not(None)
    ended = select(runs.c.id).where(*own, has_figures | ~_status_in(runs, "incomplete"))
    if not connection.scalar(select(ended.exists())):
        return [last]
    return connection.scalars(select(runs.c.time).where(*own).order_by(runs.c.time)).all()


def example_has_moved(connection: Connection, incident: Incident) -> bool:
    elsewhere = (runs.c.agent != incident.agent) | (runs.c.action != incident.action)
    return bool(connection.scalar(select(elsewhere).where(runs.c.id == incident.trace_id)))


def _table(action: Action) -> Table:
    return calls if action.is_tool else runs


def _trace_id(table: Table) -> ColumnElement[str]:
    return table.c.id if table is runs else table.c.trace_id


class _Later(FunctionElement[datetime]):
    """A time plus some milliseconds, which each database spells in its own way."""

    type = UtcTime()
    inherit_cache = True


@compiles(_Later)
def _later_in_postgresql(element: _Later, compiler: SQLCompiler, **options: Any) -> str:
    time, ms = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({time} + {ms} * interval '1 millisecond')"


@compiles(_Later, "sqlite")
def _later_in_sqlite(element: _Later, compiler: SQLCompiler, **options: Any) -> str:
    """Times are compared as text, so this has six decimals as the column does."""
    time, ms = (compiler.process(clause, **options) for clause in element.clauses)
    return f"strftime('%Y-%m-%d %H:%M:%f000', {time}, ({ms} / 1000.0) || ' seconds')"


def _placed(table: Table) -> ColumnElement[datetime]:
    """Return a call's time in its series. No index has it, so narrow by the start as well."""
    start, duration = table.c.time, table.c.duration_ms
    return case((duration.between(*LONG_MS), _Later(start, duration)), else_=start)


def _straddles(table: Table, time: datetime) -> ColumnElement[bool]:
    """Select the long calls that began before a time and ended since. Their runs have changed."""
    run = runs.alias().c
    changed = select(run.id).where(
        run.pending.in_(Pending),  # this leads to the index on the time of the change
        run.changed_at >= time - _CLOCK_SKEW,
        run.duration_ms.is_(None) | (run.duration_ms >= LONG_MS[0]),
    )
    began = func.coalesce(table.c.time, time)  # or SQLite would go through all earlier calls
    return _trace_id(table).in_(changed) & (began < time) & (_placed(table) >= time)


def _judged(table: Table) -> Select[Any]:
    column = table.c
    figures = [column.get(name, null().label(name)) for name in Call._fields[3:]]
    time = type_coerce(_placed(table), NullType()).label("time")
    failed = type_coerce(case({"error": True, "ok": False}, value=column.status), Boolean)
    query = select(time, _trace_id(table), failed.label("failed"), *figures)
    return query.where(_status_in(table, "ok", "error", "incomplete"))


def _status_in(table: Table, *statuses: str) -> ColumnElement[bool]:
    """The bare column would draw SQLite to the index on status, which narrows nothing."""
    return func.coalesce(table.c.status, "").in_(statuses)


def _was_cut_short(table: Table) -> ColumnElement[bool]:
    """A model that spends its tokens on thinking leaves an empty answer, and no error."""
    return _status_in(table, "incomplete") & table.c.output_length.is_not(None)


def _calls(rows: Sequence[Any]) -> Iterator[Call]:
    """The column's own reading of times would take a third of a pass."""
    if not rows:
        return iter(())
    times, *figures = list(zip(*rows, strict=True))[: len(Call._fields)]
    if isinstance(times[0], str):
        return map(Call, (datetime.fromisoformat(f"{time}Z") for time in times), *figures)
    return map(Call, map(in_utc, times), *figures)


@cache
def _sample(table: Table) -> CompoundSelect[Any]:
    """The last calls of each day before the window, and of all the time before those days."""
    time = table.c.time
    own = _judged(table).where(
        table.c.agent == bindparam("agent"),
        table.c.action == bindparam("action"),
        _placed(table) < bindparam("day_0"),
    )
    slices = []
    for day in range(DAYS_SAMPLED + 1):
        within = own.where(time < bindparam(f"day_{day}"))
        if day < DAYS_SAMPLED:
            within = within.where(time >= bindparam(f"day_{day + 1}"))
        slices.append(select(within.order_by(time.desc()).limit(CALLS_A_DAY).subquery()))
    return union_all(*slices)


class _Archive(NamedTuple):
    connection: Connection
    action: Action

    def extremes(self, figure: str, before: datetime, ignored: Sequence[Span]) -> list[float]:
        ends = self.connection.execute(self._ends(figure, before, ignored)).one()
        return [value for value in ends if value is not None]

    def sizes_by_input(self, before: datetime, ignored: Sequence[Span]) -> list[tuple[int, int]]:
        ends, given = self._ends("output_length", before, ignored), _table(self.action).c.input_hash
        least, most = ends.selected_columns
        query = ends.where(given.is_not(None)).group_by(given).having(least < most)
        return [(low, high) for low, high in self.connection.execute(query)]

    def active_since(self, time: datetime) -> set[str]:
        return set(self.connection.scalars(select(calls.c.trace_id).where(calls.c.time >= time)))

    def _ends(self, figure: str, before: datetime, ignored: Sequence[Span]) -> "Select[Any, Any]":
        column = (table := _table(self.action)).c
        return select(func.min(column[figure]), func.max(column[figure])).where(
            column.agent == self.action.agent,
            column.action == self.action.name,
            _status_in(table, "ok") | _was_cut_short(table),
            column.time >= before - MEMORY,
            column.time < before,
            _placed(table) < before,
            *(~_placed(table).between(*span) for span in ignored),
        )
