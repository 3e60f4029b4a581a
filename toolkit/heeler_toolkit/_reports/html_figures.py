"""The numbers behind the page's charts, and behind its table of then and now."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from heeler_toolkit._reports.figures import FIGURES, Spread, show_figure
from heeler_toolkit._reports.gate import Gate
from heeler_toolkit._reports.standings import FIGURE_TITLES

if TYPE_CHECKING:
    from heeler_toolkit._reports.report import Report

_BINS = 24


class Histogram(NamedTuple):
    """``heights`` are shares of the fullest bin. There are none if the figure does not vary."""

    name: str
    spread: Spread | None
    heights: list[float]


class Shift(NamedTuple):
    """A mean over the ``cases`` that have the figure both in the baseline and now."""

    title: str
    before: str
    now: str
    change: str
    cases: int


def histograms(report: "Report") -> Iterator[Histogram]:
    for name, spread in report.spread.items():
        heights = []
        if spread and 0 < (width := (spread.max - spread.min) / _BINS) < float("inf"):
            values = (value for case in report.cases for value in case.results.figures[name])
            bins = Counter(min(_BINS - 1, int((value - spread.min) / width)) for value in values)
            heights = [bins[index] / max(bins.values()) for index in range(_BINS)]
        yield Histogram(name, spread, heights)


def shifts(gate: Gate) -> Iterator[Shift]:
    compared = [(case.before, case.now) for case in gate.cases if case.before and case.now]
    for name in ("pass_rate", *FIGURES):
        pairs = [(getattr(before, name), getattr(now, name)) for before, now in compared]
        if not (known := [pair for pair in pairs if None not in pair]):
            continue
        old, new = map(fmean, zip(*known, strict=True))
        if name == "pass_rate":
            points = _signed(f"{100 * (new - old):+.1f} points")
            yield Shift("Pass rate", f"{old:.1%}", f"{new:.1%}", points, len(known))
            continue
        then, growth = show_figure(name, old), _signed(f"{new / old - 1:+.0%}") if old else ""
        if (
            name == "latency_ms"
        ):  # which a baseline rounds up so far that a percentage would mislead
            then, growth = f"≤ {then}", ""
        title = f"{FIGURE_TITLES[name]} per run"
        yield Shift(title, then, show_figure(name, new), growth, len(known))


def _signed(change: str) -> str:
    return change.replace("-", "\N{MINUS SIGN}") if set(change) & set("123456789") else "none"
