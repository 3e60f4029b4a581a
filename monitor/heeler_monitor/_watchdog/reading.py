"""The watchdog's queries: each action's series of calls, and when each agent ran.

They read the figures in ``runs`` and ``calls``, and never a trace. A pass must stay quick on a
large store, so several queries are shaped to lead SQLite to the right index.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from operator import attrgetter
from typing import Any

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
from heeler_monitor._watchdog.incidents import LOOKBACK, Incident
from heeler_monitor._watchdog.series import (
    CALLS_A_DAY,
    DAYS_SAMPLED,
    LONG_CALL_MS,
    LONGEST_CALL_MS,
    STILL_RUNNING,
    Action,
    Call,
    Series,
    TimeRange,
)

QUIET = timedelta(seconds=15)
"""A run unchanged for this long is taken to have all its spans. Exporters send every 5 seconds."""
_CLOCK_SKEW = timedelta(minutes=5)


def read_series(
    connection: Connection, start: datetime, now: datetime, also: Iterable[Action]
) -> Iterator[Series]:
    """Yield the series of each action with a call since ``start``, and those ``also`` wanted."""
    # Plain tuples are the keys here, since there is one for each row.
    in_window: dict[tuple[str, str, bool], list[Call]] = defaultdict(list, {a: [] for a in also})
    for table in (runs, calls):
        rows: Sequence[Any] = connection.execute(_window_query(table, start, now)).all()
        for row, call in zip(rows, _to_calls(rows), strict=True):
            agent, name = row[-2:]
            in_window[agent, name, table is calls].append(call)

    days = {f"day_{n}": start - timedelta(days=n) for n in range(DAYS_SAMPLED + 1)}
    for key, own in sorted(in_window.items()):
        action = Action(*key)
        parameters = {"agent": action.agent, "action": action.name, **days}
        own += _to_calls(connection.execute(_sample_query(_table_of(action)), parameters).all())
        own.sort(key=attrgetter("time"))
        yield Series(action, own, start, now, _StoredArchive(connection, action))


def has_all_arrived(by: datetime) -> ColumnElement[bool]:
    """Match the runs that came whole, or have not changed since ``by``.

    Nothing in OTLP says that a run's last span has come, so a pause is the only sign.
    """
    came_whole = select(traces.c.trace_id).where(traces.c.trace_id == runs.c.id).exists()
    return (runs.c.changed_at <= by) | came_whole


def last_runs(connection: Connection, now: datetime) -> dict[str, datetime]:
    """Return when each agent last started a run, whatever became of it."""
    query = (
        select(runs.c.agent, func.max(runs.c.time))
        .where(runs.c.agent.is_not(None), runs.c.time <= now + _CLOCK_SKEW)
        .group_by(runs.c.agent)
    )
    return dict(connection.execute(query).all())


def run_starts(connection: Connection, agent: str, last: datetime) -> Sequence[datetime]:
    """Return the start of each of an agent's recent runs, oldest first.

    If none of them has ended, the name may be only a guess. Then just the last start is returned,
    which is too little to raise an alarm of silence.
    """
    own = [runs.c.agent == agent, runs.c.time.between(last - LOOKBACK, last)]
    has_figures = runs.c.duration_ms.is_not(None) | runs.c.output_length.is_not(None)
    ended = select(runs.c.id).where(*own, has_figures | ~_status_in(runs, "incomplete"))
    if not connection.scalar(select(ended.exists())):
        return [last]
    return connection.scalars(select(runs.c.time).where(*own).order_by(runs.c.time)).all()


def example_has_moved(connection: Connection, incident: Incident) -> bool:
    """Say whether an incident's example is now filed under another agent or action."""
    elsewhere = (runs.c.agent != incident.agent) | (runs.c.action != incident.action)
    return bool(connection.scalar(select(elsewhere).where(runs.c.id == incident.trace_id)))


def _window_query(table: Table, start: datetime, now: datetime) -> CompoundSelect[Any]:
    """Select the calls that began in the window or ended in it, with their agents and actions."""
    query = _select_calls(table).add_columns(table.c.agent, table.c.action)
    if table is runs:  # a tool call is whole when it arrives
        # The run of an agent in a loop never goes quiet, and must be judged all the same.
        has_many_batches = runs.c.revision >= STILL_RUNNING // QUIET
        is_runaway = has_many_batches & (runs.c.time <= now - STILL_RUNNING)
        query = query.where(has_all_arrived(now - QUIET) | is_runaway)
    began_inside = query.where(table.c.time.between(start, now + _CLOCK_SKEW))
    ended_inside = query.where(_straddles(table, start))
    return union_all(began_inside, ended_inside)


@cache
def _sample_query(table: Table) -> CompoundSelect[Any]:
    """Select the last calls of each day before the window, and of all the time before those."""
    time = table.c.time
    own = _select_calls(table).where(
        table.c.agent == bindparam("agent"),
        table.c.action == bindparam("action"),
        _time_in_series(table) < bindparam("day_0"),
    )
    days = []
    for day in range(DAYS_SAMPLED + 1):
        within = own.where(time < bindparam(f"day_{day}"))
        if day < DAYS_SAMPLED:
            within = within.where(time >= bindparam(f"day_{day + 1}"))
        days.append(select(within.order_by(time.desc()).limit(CALLS_A_DAY).subquery()))
    return union_all(*days)


@cache
def _select_calls(table: Table) -> Select[Any]:
    """Select the fields of a Call, in their order. The time is left for ``_to_calls`` to read."""
    time = type_coerce(_time_in_series(table), NullType()).label("time")
    failed = type_coerce(case({"error": True, "ok": False}, value=table.c.status), Boolean)
    # The other fields are named as their columns are. A tool call has no tokens or cost.
    others = [table.c.get(name, null().label(name)) for name in Call._fields[3:]]
    query = select(time, _trace_id(table), failed.label("failed"), *others)
    return query.where(_status_in(table, "ok", "error", "incomplete"))


def _to_calls(rows: Sequence[Any]) -> Iterator[Call]:
    """Make calls a column at a time. SQLAlchemy's reading of times would take a third of a pass."""
    if not rows:
        return iter(())
    times, *others = list(zip(*rows, strict=True))[: len(Call._fields)]
    if isinstance(times[0], str):  # SQLite's are text, in UTC
        return map(Call, (datetime.fromisoformat(f"{time}Z") for time in times), *others)
    return map(Call, map(in_utc, times), *others)


def _straddles(table: Table, time: datetime) -> ColumnElement[bool]:
    """Match the long calls that began before a time and ended after it.

    Only runs that changed since that time can have one, which lets an index narrow the search.
    """
    run = runs.alias().c
    changed = select(run.id).where(
        run.pending.in_(Pending),  # always true, but lets the index runs_by_pending be used
        run.changed_at >= time - _CLOCK_SKEW,
        run.duration_ms.is_(None) | (run.duration_ms >= LONG_CALL_MS),
    )
    began = func.coalesce(table.c.time, time)  # or SQLite would go through all earlier calls
    return _trace_id(table).in_(changed) & (began < time) & (_time_in_series(table) >= time)


def _time_in_series(table: Table) -> ColumnElement[datetime]:
    """Return a call's start, or its end if it was long.

    No index covers this expression, so a query should filter on the start too.
    """
    is_long = table.c.duration_ms.between(LONG_CALL_MS, LONGEST_CALL_MS)
    return case((is_long, _AddMilliseconds(table.c.time, table.c.duration_ms)), else_=table.c.time)


def _status_in(table: Table, *statuses: str) -> ColumnElement[bool]:
    """Match some statuses. The coalesce keeps SQLite off the status index, which is slow here."""
    return func.coalesce(table.c.status, "").in_(statuses)


def _table_of(action: Action) -> Table:
    return calls if action.is_tool else runs


def _trace_id(table: Table) -> ColumnElement[str]:
    return table.c.id if table is runs else table.c.trace_id


class _AddMilliseconds(FunctionElement[datetime]):
    """A time plus some milliseconds, which each database spells in its own way."""

    type = UtcTime()
    inherit_cache = True


@compiles(_AddMilliseconds)
def _add_in_postgresql(element: _AddMilliseconds, compiler: SQLCompiler, **options: Any) -> str:
    time, ms = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({time} + {ms} * interval '1 millisecond')"


@compiles(_AddMilliseconds, "sqlite")
def _add_in_sqlite(element: _AddMilliseconds, compiler: SQLCompiler, **options: Any) -> str:
    """Times are compared as text, so this has six decimals as the column does."""
    time, ms = (compiler.process(clause, **options) for clause in element.clauses)
    return f"strftime('%Y-%m-%d %H:%M:%f000', {time}, ({ms} / 1000.0) || ' seconds')"


class _StoredArchive:
    """An action's Archive, answered from the store."""

    def __init__(self, connection: Connection, action: Action) -> None:
        self._connection = connection
        self._action = action
        self._table = _table_of(action)

    def extremes(self, figure: str, before: datetime, ignored: Sequence[TimeRange]) -> list[float]:
        found = self._connection.execute(self._select_extremes(figure, before, ignored)).one()
        return [value for value in found if value is not None]

    def sizes_by_input(
        self, before: datetime, ignored: Sequence[TimeRange]
    ) -> list[tuple[int, int]]:
        extremes = self._select_extremes("output_length", before, ignored)
        least, most = extremes.selected_columns
        input_hash = self._table.c.input_hash
        query = extremes.where(input_hash.is_not(None)).group_by(input_hash).having(least < most)
        return [(low, high) for low, high in self._connection.execute(query)]

    def active_since(self, time: datetime) -> set[str]:
        return set(self._connection.scalars(select(calls.c.trace_id).where(calls.c.time >= time)))

    def _select_extremes(
        self, figure: str, before: datetime, ignored: Sequence[TimeRange]
    ) -> "Select[Any, Any]":
        table = self._table
        time = _time_in_series(table)
        # A model that spends its tokens on thinking leaves an empty answer, and no error.
        was_cut_short = _status_in(table, "incomplete") & table.c.output_length.is_not(None)
        return select(func.min(table.c[figure]), func.max(table.c[figure])).where(
            table.c.agent == self._action.agent,
            table.c.action == self._action.name,
            _status_in(table, "ok") | was_cut_short,
            table.c.time >= before - LOOKBACK,
            table.c.time < before,
            time < before,
            *(~time.between(start, end) for start, end in ignored),
        )
