"""WRITE THIS DOCSTRING."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import compress, pairwise
from math import floor, isfinite, log10
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from heeler import HeelerError
from heeler_monitor._store.tables import calls, runs
from heeler_toolkit.internals import moment, percent, period, show_figure, spread_of, unknown

# FORMER MODULE periods: The period that the agents' pages look back over, in slots of equal length.

PERIODS = {
    "2h": ("5m", "30m"),
    "24h": ("30m", "6h"),
    "7d": ("4h", "2d"),
    "30d": ("1d", "7d"),
    "90d": ("3d", "21d"),
}
"""The periods to choose from, each with the length of its slots and the time between its ticks."""
_DEFAULT = "24h"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Period:
    """Its slots begin on round times, so the last one may still be going on."""

    def __init__(self, asked: Mapping[str, str]) -> None:
        self.name, self.until = asked.get("period") or _DEFAULT, asked.get("until") or None
        if self.name not in PERIODS:
            raise HeelerError(unknown("period", self.name, PERIODS))
        self.slot_name = PERIODS[self.name][0]
        self.slot, self._tick = map(period, PERIODS[self.name])
        self.slots = period(self.name) // self.slot
        last = moment(self.until) if self.until else datetime.now(UTC)
        try:
            self.end = last - (last - _EPOCH) % self.slot + self.slot
            self.start = self.end - self.slots * self.slot
        except OverflowError:
            raise HeelerError(f"{self.until!r} is too near the end of the calendar") from None

    @property
    def starts(self) -> list[datetime]:
        return [self.start + number * self.slot for number in range(self.slots)]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Return the place and the label of each."""
        form = "%b %d" if self._tick >= timedelta(days=1) else "%H:%M"
        times = [time for time in self.starts if not (time - _EPOCH) % self._tick]
        return [(self.share(time), time.strftime(form)) for time in times]

    def share(self, time: datetime) -> float:
        """Return how far through the period a time is, from 0 to 100."""
        return round(100 * max(0, min((time - self.start) / (self.end - self.start), 1)), 2)


# FORMER MODULE tallies: An agent's figures over a stretch of time. Each is of the runs that recorded it, or else None.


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


# FORMER MODULE charts: Where the marks of a chart go, in percent of its width and height.
#
# A slot with no runs is blank, and one whose runs did not record the figure is shaded. Neither has a
# point, and no line crosses them.

_ROUND = (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)


class Point(NamedTuple):
    x: float
    y: float
    partial: bool
    """Only some of the slot's runs recorded the figure."""


class Series(NamedTuple):
    points: list[Point]
    lines: list[tuple[Point, Point]]


class Chart:
    """``figures`` maps the name of each line to its field in a Tally."""

    def __init__(
        self,
        title: str,
        slots: Sequence[Tally],
        figures: dict[str, str],
        show: Callable[[float], str],
        least_top: float = 0,
    ) -> None:
        self.title, self.figures, self.show = title, figures, show
        self.slot_width = 100 / len(slots)
        columns = [[getattr(slot, field) for slot in slots] for field in figures.values()]
        known = [figure.value for column in columns for figure in column if _drawable(figure)]
        self.is_empty = not known
        self.top = _round_up(max([least_top, *known]))
        self.series = [self._series(column, slots) for column in columns]
        self.unknown = [
            n for n, one in enumerate(columns[0]) if slots[n].runs and not _drawable(one)
        ]
        self.has_partial = any(point.partial for point in self.series[0].points)

    def _series(self, figures: list[Figure], slots: Sequence[Tally]) -> Series:
        points = [
            Point(
                round((number + 0.5) * self.slot_width, 2),
                round(100 - 100 * ((figure.value or 0) / self.top), 2),
                partial=figure.known < slot.runs,
            )
            if _drawable(figure)
            else None
            for number, (figure, slot) in enumerate(zip(figures, slots, strict=True))
        ]
        lines = [(one, following) for one, following in pairwise(points) if one and following]
        return Series([point for point in points if point], lines)


def charts_of(slots: Sequence[Tally]) -> list[Chart]:
    latency, tokens, cost = (partial(show_figure, n) for n in ("latency_ms", "tokens", "cost_usd"))
    return [
        Chart("Error rate", slots, {"": "error_rate"}, percent, least_top=0.1),
        Chart("Latency", slots, {"median": "median_ms", "p95": "p95_ms"}, latency, least_top=10),
        Chart("Tokens per run", slots, {"": "tokens"}, tokens, least_top=10),
        Chart("Cost per run", slots, {"": "cost_usd"}, cost, least_top=0.0002),
    ]


def _drawable(figure: Figure) -> bool:
    return figure.value is not None and isfinite(2 * figure.value)


def _round_up(highest: float) -> float:
    """Return a top for the axis that is round, and whose half is."""
    unit = 10.0 ** floor(log10(highest))
    return next(step * unit for step in _ROUND if step * unit >= highest * (1 - 1e-9))
