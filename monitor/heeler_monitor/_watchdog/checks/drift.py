"""WRITE THIS DOCSTRING."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf
from operator import attrgetter
from statistics import median
from typing import Any

from heeler_monitor._watchdog.checks.alarm import Alarm, ending_by_flags
from heeler_monitor._watchdog.checks.chance import (
    ENOUGH_KNOWN,
    FEWEST_KNOWN,
    MOST,
    SUSTAINED,
    Bounds,
    lasting,
    unheard_of,
)
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.series import Call, Evidence, Series
from heeler_monitor._watchdog.thresholds import Thresholds
from heeler_toolkit.internals import counted, show_figure

# FORMER MODULE drift: A figure far from its usual: the output's size, latency, tokens or cost.


@dataclass(frozen=True)
class Drift:
    kind: str
    figure: str
    factors: Callable[[Thresholds], list[float | None]]
    verb: str
    show: Callable[[float], str]
    floor: float = 0
    is_spent: bool = False
    """It is paid for whether or not the call works."""
    case_name: None = None

    def find(self, evidence: Evidence, limits: Thresholds) -> Alarm | None:
        dear = self._dear(evidence)
        recent = self._measured(evidence.recent, dear)
        if not (recent and any(self.factors(limits))):
            return None
        calls = self._measured(evidence.history, dear) + recent
        values: list[float] = list(map(attrgetter(self.figure), calls))
        found = self._odd(evidence, values, len(calls) - len(recent), limits)
        return next((self._alarm(calls, values, odd, usual) for odd, usual in found if odd), None)

    def ending(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        dear = (incident.usual or 0) if self.is_spent else inf
        calls = self._measured(series.since(incident.began_at), dear)
        values = list(map(attrgetter(self.figure), calls))
        sides = [bounds.flags(values) for bounds in self._bounds(incident.usual or 0, limits)]
        flags = map(any, zip(*sides, strict=True))
        return ending_by_flags(incident, zip(calls, flags, strict=True), MOST) if sides else None

    def _odd(
        self, evidence: Evidence, values: list[float], history: int, limits: Thresholds
    ) -> Iterator[tuple[list[int], float]]:
        """Yield the positions of the odd values, if any, by each usual that there is to go by."""
        extremes = partial(evidence.extremes, self.figure)

        def sides(usual: float) -> Iterator[Bounds]:
            for bounds in self._bounds(usual, limits):
                if any(bounds.flags(values[history:])):
                    # Now and then a tool finds nothing.
                    yield bounds._replace(singly=bounds.factor > 1 or not evidence.is_tool)

        for split, usual in _norms(values, history):
            before, after = values[:split], values[split:]
            for bounds in sides(usual):
                yield lasting(after, before, bounds), usual
                yield unheard_of(after, before, bounds, extremes), usual
        # With little history, the outlier may be the very first call.
        if history < ENOUGH_KNOWN and (usual := median(values)):
            for bounds in sides(usual):
                flags = bounds.flags(values)
                others = [v for at, v in enumerate(values) if at < history or not flags[at]]
                if len(others) >= FEWEST_KNOWN:
                    yield unheard_of(values[history:], others, bounds), usual

    def _measured(self, calls: Iterable[Call], dear: float = inf) -> list[Call]:
        """A call that failed, or stopped with no answer, counts only if it is above ``dear``."""
        at = Call._fields.index(self.figure)
        figures: Iterable[tuple[Call, Any]] = ((call, call[at]) for call in calls)
        return [
            call
            for call, n in figures
            if n is not None and (call.failed is False or n > dear or _was_cut_short(call))
        ]

    def _dear(self, evidence: Evidence) -> float:
        """A run that loops until it is stopped spends the most, and fails."""
        good = self._measured(evidence.history + evidence.recent) if self.is_spent else []
        return median(map(attrgetter(self.figure), good)) if good else inf

    def _bounds(self, usual: float, limits: Thresholds) -> list[Bounds]:
        return [Bounds(usual, factor, self.floor) for factor in self.factors(limits) if factor]

    def _alarm(self, calls: list[Call], values: list[float], odd: list[int], usual: float) -> Alarm:
        first, last, count = odd[0], odd[-1], len(odd)
        which = f"{count:,} of the last {-first:,} calls" if count > 1 else "a call"
        typical = "a median of " * (count > 1) + self.show(median(values[at] for at in odd))
        message = f"{which} {self.verb} {typical}; the usual is {self.show(usual)}"
        return Alarm(message, calls[last].trace_id, calls[first].time, count >= SUSTAINED, usual)


def _was_cut_short(call: Call) -> bool:
    return call.failed is None and call.output_length is not None


def _norms(values: list[float], history: int) -> Iterator[tuple[int, float]]:
    """Yield how many values stand for the past, and their median.

    The oldest third of the window adds to a history that is short.
    """
    if history >= FEWEST_KNOWN:
        yield history, median(values[:history])
    split = max(FEWEST_KNOWN, len(values) // 3)
    if history < min(split, ENOUGH_KNOWN) and split < len(values) and median(values[:split]):
        yield split, median(values[:split])


def characters(count: float) -> str:
    return counted(round(count), "character")


OUTPUT_SIZE = Drift(
    "output_size",
    "output_length",
    lambda limits: [limits.output_shrink and 1 / limits.output_shrink, limits.output_growth],
    "returned",
    characters,
    floor=20,
)
LATENCY = Drift(
    "latency",
    "duration_ms",
    lambda limits: [limits.latency],
    "took",
    partial(show_figure, "latency_ms"),
    floor=10,
)
TOKENS = Drift(
    "tokens",
    "tokens",
    lambda limits: [limits.tokens],
    "used",
    lambda n: counted(round(n), "token"),
    is_spent=True,
)
COST = Drift(
    "cost",
    "cost_usd",
    lambda limits: [limits.cost],
    "cost",
    partial(show_figure, "cost_usd"),
    is_spent=True,
)


# FORMER MODULE cost: A jump in cost that is only a jump in tokens.


def tokens_explain(alarm: Alarm, evidence: Evidence, limits: Thresholds) -> bool:
    """They do unless the cost of each token has passed the threshold too."""
    factor = limits.cost or inf
    dear, others = [], []
    for call in evidence.history + evidence.recent:
        if not call.cost_usd:
            continue
        if call.time >= alarm.began_at and call.cost_usd >= factor * (alarm.usual or 0):
            dear.append(call.cost_usd / call.tokens if call.tokens else inf)
        elif call.tokens:
            others.append(call.cost_usd / call.tokens)
    return bool(dear and others) and median(dear) < factor * median(others)
