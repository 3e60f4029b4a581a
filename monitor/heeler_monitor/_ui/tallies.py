"""An agent's figures over a stretch of time. Each is of the runs that recorded it, or else None."""

from collections.abc import Sequence
from datetime import datetime
from itertools import compress
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from heeler_monitor._store.tables import calls, runs
from heeler_monitor._ui.periods import Period
from heeler_toolkit.internals import spread_of


class Figure(NamedTuple):
    value: float | None
    known: int
    """How many runs it is of."""
    total: float | None = None


class Tally(NamedTuple):
    """A run that is incomplete may yet fail, so it is no part of the error rate."""

    start: datetime
    end: datetime
    runs: int
    incomplete: int
    error_rate: Figure
    median_ms: Figure
    p95_ms: Figure
    tokens: Figure
    cost_usd: Figure
    cost_is_estimate: bool


def tallies(connection: Connection, agent: str, period: Period) -> tuple[Tally, list[Tally]]:
    """Return the whole period's, and each slot's. Tokens and cost are means per run."""
    c = runs.c
    figures = select(c.time, c.status, c.duration_ms, c.tokens, c.cost_usd, c.cost_is_estimate)
    within = c.agent == agent, c.time >= period.start, c.time < period.end
    rows = connection.execute(figures.where(*within)).all()
    slots: list[list[Any]] = [[] for _ in range(period.slots)]
    for row in rows:
        slots[(row[0] - period.start) // period.slot].append(row)
    each = [_tally(at, at + period.slot, own) for at, own in zip(period.starts, slots, strict=True)]
    return _tally(period.start, period.end, rows), each


def tool_errors(connection: Connection, agent: str, period: Period) -> int:
    own = runs.c.agent == agent, runs.c.time >= period.start, runs.c.time < period.end
    failed = select(func.count()).select_from(runs).join(calls).where(calls.c.status == "error")
    return connection.scalar(failed.where(*own)) or 0


def _tally(start: datetime, end: datetime, rows: Sequence[Any]) -> Tally:
    _, statuses, durations, tokens, costs, estimates = zip(*rows, strict=True) if rows else [()] * 6
    failed = [status == "error" for status in statuses if status not in ("incomplete", None)]
    latency = spread_of([duration for duration in durations if duration is not None])
    median, p95 = (latency.median, latency.p95) if latency else (None, None)
    timed = latency.runs if latency else 0
    ended = [row.status != "incomplete" or row.duration_ms is not None for row in rows]
    spent = _spent(tokens, ended), _spent(costs, ended)
    figures = _mean(failed), Figure(median, timed), Figure(p95, timed), *spent
    return Tally(start, end, len(rows), statuses.count("incomplete"), *figures, any(estimates))


def _spent(values: Sequence[float | None], ended: Sequence[bool]) -> Figure:
    """What a run has spent so far is part of the total, but would lower the mean."""
    known = [value for value in values if value is not None]
    mean = _mean(list(compress(values, ended))).value
    return Figure(mean, len(known), sum(known) if known else None)


def _mean(values: Sequence[float | None]) -> Figure:
    known = [value for value in values if value is not None]
    return Figure(sum(known) / len(known) if known else None, len(known))
