"""An agent's figures over a stretch of time. Each is of the runs that recorded it, or else None."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from heeler._reports.figures import spread_of
from heeler_monitor._store.tables import calls, runs
from heeler_monitor._ui.periods import Period


class Figure(NamedTuple):
    value: float | None
    known: int
    """How many runs it is of."""

    @property
    def total(self) -> float | None:
        """Of a figure that is a mean."""
        return None if self.value is None else self.value * self.known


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
    figures = _mean(failed), Figure(median, timed), Figure(p95, timed), _mean(tokens), _mean(costs)
    return Tally(start, end, len(rows), statuses.count("incomplete"), *figures, any(estimates))


def _mean(values: Sequence[float | None]) -> Figure:
    known = [value for value in values if value is not None]
    return Figure(sum(known) / len(known) if known else None, len(known))
