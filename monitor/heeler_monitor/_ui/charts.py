"""An agent's figures over a period, and the charts that show them.

The period is cut into slots of equal length. Each figure is of the runs that recorded it, and is
None if none did. On a chart, a slot with no runs is blank, and one whose runs did not record the
figure is shaded. Neither has a point, and no line crosses them. Positions on a chart are in percent
of its width and height.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise
from math import floor, isfinite, log10
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from heeler import HeelerError
from heeler_monitor._store.tables import calls, runs
from heeler_toolkit.internals import moment, percent, period, show_figure, spread_of, unknown


class _Scale(NamedTuple):
    slot: str
    between_ticks: str


PERIODS = {
    "2h": _Scale(slot="5m", between_ticks="30m"),
    "24h": _Scale(slot="30m", between_ticks="6h"),
    "7d": _Scale(slot="4h", between_ticks="2d"),
    "30d": _Scale(slot="1d", between_ticks="7d"),
    "90d": _Scale(slot="3d", between_ticks="21d"),
}
_DEFAULT_PERIOD = "24h"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ROUND_NUMBERS = (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)
_COLUMNS = ("time", "status", "duration_ms", "tokens", "cost_usd", "cost_is_estimate")


class Period:
    """The period that a page asks for. Slots begin on round times, so the last may not be over."""

    def __init__(self, asked: Mapping[str, str]) -> None:
        self.name = asked.get("period") or _DEFAULT_PERIOD
        self.until = asked.get("until") or None
        if self.name not in PERIODS:
            raise HeelerError(unknown("period", self.name, PERIODS))
        self.slot_name = PERIODS[self.name].slot
        self.slot = period(self.slot_name)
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
        """Return the position and the label of each tick on the time axis."""
        between = period(PERIODS[self.name].between_ticks)
        form = "%b %d" if between >= timedelta(days=1) else "%H:%M"
        times = [time for time in self.starts if not (time - _EPOCH) % between]
        return [(self.position_of(time), time.strftime(form)) for time in times]

    def position_of(self, time: datetime) -> float:
        """Return how far through the period a time is, from 0 to 100."""
        return round(100 * max(0, min((time - self.start) / (self.end - self.start), 1)), 2)


class Figure(NamedTuple):
    value: float | None
    known: int
    """How many runs recorded it."""
    total: float | None = None


class Stats(NamedTuple):
    """The figures of a slot, or of a whole period. Tokens and cost are means per run."""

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


def read_stats(connection: Connection, agent: str, period: Period) -> tuple[Stats, list[Stats]]:
    """Return the figures of the whole period, and of each of its slots."""
    rows = connection.execute(select(*runs.c[_COLUMNS]).where(_runs_of(agent, period))).all()
    by_slot: list[list[Any]] = [[] for _ in range(period.slots)]
    for row in rows:
        by_slot[(row.time - period.start) // period.slot].append(row)
    slots = [
        _stats(start, start + period.slot, own)
        for start, own in zip(period.starts, by_slot, strict=True)
    ]
    return _stats(period.start, period.end, rows), slots


def count_tool_errors(connection: Connection, agent: str, period: Period) -> int:
    failed = select(func.count()).select_from(runs).join(calls).where(calls.c.status == "error")
    return connection.scalar(failed.where(_runs_of(agent, period))) or 0


def _runs_of(agent: str, period: Period) -> ColumnElement[bool]:
    return (runs.c.agent == agent) & (runs.c.time >= period.start) & (runs.c.time < period.end)


def _stats(start: datetime, end: datetime, rows: Sequence[Any]) -> Stats:
    # A period may have very many runs, and whole columns are far quicker than each row's fields.
    columns = zip(*rows, strict=True) if rows else [()] * len(_COLUMNS)
    _, statuses, durations, tokens, costs, estimates = columns
    # A run that is incomplete may yet fail, so it is no part of the error rate.
    failed = [status == "error" for status in statuses if status not in ("incomplete", None)]
    latency = spread_of([duration for duration in durations if duration is not None])
    has_ended = [
        status != "incomplete" or duration is not None
        for status, duration in zip(statuses, durations, strict=True)
    ]
    return Stats(
        start,
        end,
        runs=len(rows),
        incomplete=statuses.count("incomplete"),
        error_rate=Figure(_mean(failed), len(failed)),
        median_ms=Figure(latency.median, latency.runs) if latency else Figure(None, 0),
        p95_ms=Figure(latency.p95, latency.runs) if latency else Figure(None, 0),
        tokens=_spending(tokens, has_ended),
        cost_usd=_spending(costs, has_ended),
        cost_is_estimate=any(estimates),
    )


def _spending(values: Sequence[float | None], has_ended: Sequence[bool]) -> Figure:
    """Return the tokens or the cost. Unended runs count in the total, but not in the mean."""
    known = [value for value in values if value is not None]
    mean = _mean(value for value, ended in zip(values, has_ended, strict=True) if ended)
    return Figure(mean, len(known), sum(known) if known else None)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def charts_of(slots: Sequence[Stats]) -> list["Chart"]:
    latency = partial(show_figure, "latency_ms")
    tokens = partial(show_figure, "tokens")
    cost = partial(show_figure, "cost_usd")
    return [
        Chart("Error rate", slots, {"": "error_rate"}, percent, least_top=0.1),
        Chart("Latency", slots, {"median": "median_ms", "p95": "p95_ms"}, latency, least_top=10),
        Chart("Tokens per run", slots, {"": "tokens"}, tokens, least_top=10),
        Chart("Cost per run", slots, {"": "cost_usd"}, cost, least_top=0.0002),
    ]


class Point(NamedTuple):
    x: float
    y: float
    partial: bool
    """Only some of the slot's runs recorded the figure."""


class Series(NamedTuple):
    points: list[Point]
    lines: list[tuple[Point, Point]]


class Chart:
    """One chart. ``figures`` maps the name of each of its lines to a field of Stats."""

    def __init__(
        self,
        title: str,
        slots: Sequence[Stats],
        figures: dict[str, str],
        show: Callable[[float], str],
        least_top: float,
    ) -> None:
        self.title = title
        self.figures = figures
        self.show = show
        self.slot_width = 100 / len(slots)
        lines = [[getattr(slot, field) for slot in slots] for field in figures.values()]
        values = [figure.value for line in lines for figure in line if _is_drawable(figure)]
        self.is_empty = not values
        self.top = _round_up(max([least_top, *values]))
        self.series = [self._series(line, slots) for line in lines]
        self.unknown = [
            number
            for number, figure in enumerate(lines[0])
            if slots[number].runs and not _is_drawable(figure)
        ]
        self.has_partial = any(point.partial for point in self.series[0].points)

    def _series(self, figures: list[Figure], slots: Sequence[Stats]) -> Series:
        points = [self._point(n, figure, slots[n]) for n, figure in enumerate(figures)]
        lines = [(one, following) for one, following in pairwise(points) if one and following]
        return Series([point for point in points if point], lines)

    def _point(self, number: int, figure: Figure, slot: Stats) -> Point | None:
        if figure.value is None or not _is_drawable(figure):
            return None
        x = (number + 0.5) * self.slot_width
        y = 100 - 100 * (figure.value / self.top)
        return Point(round(x, 2), round(y, 2), partial=figure.known < slot.runs)


def _is_drawable(figure: Figure) -> bool:
    """Say whether it has a value, and whether an axis up to twice as high would be finite."""
    return figure.value is not None and isfinite(2 * figure.value)


def _round_up(highest: float) -> float:
    """Return the top of the axis: the next round number whose half is round too."""
    unit = 10.0 ** floor(log10(highest))
    return next(step * unit for step in _ROUND_NUMBERS if step * unit >= highest * (1 - 1e-9))
