"""A figure far from its usual: the output's size, latency, tokens or cost.

The usual is the median of the history. A figure alerts if it has changed for most of the latest
calls, or if one or two calls are far beyond any before them. Calls that failed are left out, except
for what they spent.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf
from operator import attrgetter
from statistics import median

from heeler_monitor._watchdog.checks.alarm import Alarm, recovery_by_flags
from heeler_monitor._watchdog.checks.chance import (
    AMPLE_HISTORY,
    FEWEST_SUSTAINED,
    MAJORITY,
    SHORTEST_HISTORY,
    Bounds,
    lasting_change,
    outliers,
)
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.series import Call, Observations, Series
from heeler_monitor._watchdog.thresholds import Thresholds
from heeler_monitor._watchdog.wording import show_characters
from heeler_toolkit.internals import counted, show_figure


@dataclass(frozen=True, kw_only=True)
class Drift:
    """The check of one figure. Its message reads "a call <verb> <value>; the usual is <value>"."""

    kind: str
    figure: str
    """A field of Call."""
    factors: Callable[[Thresholds], list[float | None]]
    """How many times the usual is too much, or too little. None turns that side off."""
    verb: str
    show: Callable[[float], str]
    floor: float = 0
    is_spent: bool = False
    """It is paid for whether or not the call works."""
    case_name: None = None

    def find(self, seen: Observations, limits: Thresholds) -> Alarm | None:
        if not any(self.factors(limits)):
            return None
        usual_spending = self._usual_spending(seen)
        recent = self._measured(seen.recent, usual_spending)
        if not recent:
            return None
        history = self._measured(seen.history, usual_spending)
        calls = history + recent
        values = self._values(calls)
        for positions, usual in self._candidates(seen, values, len(history), limits):
            if positions:
                return self._alarm(calls, values, positions, usual)
        return None

    def recovery(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        usual = incident.usual or 0
        all_bounds = self._bounds(usual, limits)
        if not all_bounds:
            return None
        calls = self._measured(series.since(incident.began_at), usual if self.is_spent else inf)
        flags_by_side = [bounds.flags(self._values(calls)) for bounds in all_bounds]
        flags = map(any, zip(*flags_by_side, strict=True))
        return recovery_by_flags(incident, zip(calls, flags, strict=True), MAJORITY)

    def _candidates(
        self, seen: Observations, values: list[float], history_size: int, limits: Thresholds
    ) -> Iterator[tuple[list[int], float]]:
        """Try each test against each usual. Yield the positions that it finds, with that usual.

        The first ``history_size`` values are of the history, and the rest are recent.
        """
        recent = values[history_size:]

        def crossed_bounds(usual: float) -> Iterator[Bounds]:
            for bounds in self._bounds(usual, limits):
                if any(bounds.flags(recent)):
                    # Now and then a tool finds nothing, so one short result is no alarm.
                    yield bounds._replace(one_is_enough=bounds.is_upper or not seen.is_tool)

        for split, usual in _baselines(values, history_size):
            before = values[:split]
            after = values[split:]
            for bounds in crossed_bounds(usual):
                yield lasting_change(after, before, bounds), usual
                yield outliers(after, before, bounds, partial(seen.extremes, self.figure)), usual

        # With little history, the outlier may be the very first call. Compare it with all the rest.
        if history_size < AMPLE_HISTORY and (usual := median(values)):
            for bounds in crossed_bounds(usual):
                flags = bounds.flags(values)
                others = [
                    value for at, value in enumerate(values) if at < history_size or not flags[at]
                ]
                if len(others) >= SHORTEST_HISTORY:
                    yield outliers(recent, others, bounds), usual

    def _measured(self, calls: Iterable[Call], usual_spending: float = inf) -> list[Call]:
        """Return the calls whose figure counts.

        One that failed, or stopped with no answer, counts only if it spent more than usual.
        """
        figure_of = attrgetter(self.figure)
        return [
            call
            for call in calls
            if (value := figure_of(call)) is not None
            and (call.failed is False or value > usual_spending or _was_cut_short(call))
        ]

    def _usual_spending(self, seen: Observations) -> float:
        """Return the median of what good calls spent, or infinity for a figure not spent.

        A failed call that spent more still counts, since a run that loops spends most and then
        fails.
        """
        good = self._measured(seen.calls) if self.is_spent else []
        return median(self._values(good)) if good else inf

    def _values(self, calls: Iterable[Call]) -> list[float]:
        return list(map(attrgetter(self.figure), calls))

    def _bounds(self, usual: float, limits: Thresholds) -> list[Bounds]:
        return [Bounds(usual, factor, self.floor) for factor in self.factors(limits) if factor]

    def _alarm(
        self, calls: list[Call], values: list[float], positions: list[int], usual: float
    ) -> Alarm:
        count = len(positions)
        typical = self.show(median(values[at] for at in positions))
        if count == 1:
            what = f"a call {self.verb} {typical}"
        else:
            which = f"{count:,} of the last {-positions[0]:,} calls"
            what = f"{which} {self.verb} a median of {typical}"
        return Alarm(
            f"{what}; the usual is {self.show(usual)}",
            trace_id=calls[positions[-1]].trace_id,
            began_at=calls[positions[0]].time,
            sustained=count >= FEWEST_SUSTAINED,
            usual=usual,
        )


def _was_cut_short(call: Call) -> bool:
    return call.failed is None and call.output_length is not None


def _baselines(values: list[float], history_size: int) -> Iterator[tuple[int, float]]:
    """Yield how many values stand for the past, and their median.

    If the history is short, the oldest third of all the values is tried too.
    """
    if history_size >= SHORTEST_HISTORY:
        yield history_size, median(values[:history_size])
    split = max(SHORTEST_HISTORY, len(values) // 3)
    if history_size < min(split, AMPLE_HISTORY) and split < len(values) and median(values[:split]):
        yield split, median(values[:split])


def _size_factors(limits: Thresholds) -> list[float | None]:
    return [1 / limits.output_shrink if limits.output_shrink else None, limits.output_growth]


OUTPUT_SIZE = Drift(
    kind="output_size",
    figure="output_length",
    factors=_size_factors,
    verb="returned",
    show=show_characters,
    floor=20,
)
LATENCY = Drift(
    kind="latency",
    figure="duration_ms",
    factors=lambda limits: [limits.latency],
    verb="took",
    show=partial(show_figure, "latency_ms"),
    floor=10,
)
TOKENS = Drift(
    kind="tokens",
    figure="tokens",
    factors=lambda limits: [limits.tokens],
    verb="used",
    show=lambda tokens: counted(round(tokens), "token"),
    is_spent=True,
)
COST = Drift(
    kind="cost",
    figure="cost_usd",
    factors=lambda limits: [limits.cost],
    verb="cost",
    show=partial(show_figure, "cost_usd"),
    is_spent=True,
)


def tokens_explain(alarm: Alarm, seen: Observations, limits: Thresholds) -> bool:
    """Say whether a jump in cost is only a jump in tokens.

    It is, unless the cost of each token has passed the threshold too.
    """
    factor = limits.cost or inf
    costly_rates = []
    other_rates = []
    for call in seen.calls:
        if not call.cost_usd:
            continue
        if call.time >= alarm.began_at and call.cost_usd >= factor * (alarm.usual or 0):
            costly_rates.append(call.cost_usd / call.tokens if call.tokens else inf)
        elif call.tokens:
            other_rates.append(call.cost_usd / call.tokens)
    if not (costly_rates and other_rates):
        return False
    return median(costly_rates) < factor * median(other_rates)
