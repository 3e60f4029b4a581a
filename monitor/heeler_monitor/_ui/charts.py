"""Where the marks of a chart go, in percent of its width and height.

A slot with no runs is blank, and one whose runs did not record the figure is shaded. Neither has a
point, and no line crosses them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from math import floor, isfinite, log10
from typing import NamedTuple

from heeler_monitor._ui.tallies import Figure, Tally
from heeler_toolkit.internals import percent, show_figure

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
