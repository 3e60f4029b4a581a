"""Which of some values are too far from the usual, given how they varied before.

Positions are counted back from the end of the values, as negative indexes.
"""

from collections.abc import Callable, Iterable, Sequence
from math import inf, log
from statistics import median
from typing import NamedTuple

from heeler_monitor._watchdog.checks.chance import needed_surprise, surprise, worst_stretch

MOST = 0.5
FEWEST_KNOWN, ENOUGH_KNOWN = 3, 20
SUSTAINED = 3  # fewer odd values are outliers, which history should remember
_A_FEW = 6
_STEADY = log(1.25)  # half of the values are within this of the usual


class Bounds(NamedTuple):
    """A value is odd from ``factor`` times the usual, which is a fraction for a fall."""

    usual: float
    factor: float
    floor: float = 0
    """Growth from less than this is taken as growth from this."""
    singly: bool = True
    """Whether an outlier can be enough."""

    def excess(self, value: float) -> float:
        """Return the logarithm of how far out the value is, in this direction."""
        if value <= 0 or self.usual <= 0:
            return 0 if value == self.usual else inf if (value > 0) == (self.factor > 1) else -inf
        return log(value / self.usual) * (1 if self.factor > 1 else -1)

    def flags(self, values: Sequence[float]) -> list[bool]:
        if self.factor > 1:
            least = max(self.usual, self.floor) * self.factor
            return [value >= least > 0 for value in values]
        most = self.usual * self.factor
        return [value <= most < self.usual for value in values]


def lasting(values: Sequence[float], before: Sequence[float], bounds: Bounds) -> list[int]:
    """Find a change that holds for most of the latest values."""
    # A rare action has few values in a window, so its change may have begun before it.
    if len(values) < _A_FEW and len(before) >= ENOUGH_KNOWN:
        lent = _A_FEW - len(values)
        values, before = [*before[-lent:], *values], before[:-lent]
    flags, bad_before = bounds.flags(values), sum(bounds.flags(before))
    found = worst_stretch(flags, bad_before, len(before), share=MOST, fewest_bad=SUSTAINED)
    count = found.calls if found else _last_few(values, flags, before, bounds)
    return [at for at in range(-count, 0) if flags[at]]


def _last_few(
    values: Sequence[float], flags: list[bool], before: Sequence[float], bounds: Bounds
) -> int:
    """A few values can make the case by how far out even the mildest of them is."""
    for count in range(min(len(values), _A_FEW), 1, -1):
        if sum(flags[-count:]) > MOST * count:
            mildest = min(values[-count:], key=bounds.excess)
            as_far = sum(v >= mildest if bounds.factor > 1 else v <= mildest for v in before)
            if surprise(count, count, as_far, len(before)) >= needed_surprise(len(before)):
                return count
    return 0


def unheard_of(
    values: Sequence[float],
    before: Sequence[float],
    bounds: Bounds,
    extremes: Callable[[], list[float]] = list,
) -> list[int]:
    """Find the last two values beyond any before, or one that is twice as far, on a log scale.

    Even under a power law, either happens about once in n squared, after n values.
    """
    flags = bounds.flags(values)
    if not any(flags):
        return []
    seen = [*before, *values[: flags.index(True)]] or [bounds.usual]
    ends = bounds.excess(min(seen)), bounds.excess(max(seen))
    # A few values show too little of one side, so both count, and by a wider margin.
    farthest = max(map(abs, ends)) if len(seen) < ENOUGH_KNOWN else max(ends)
    margin = ENOUGH_KNOWN / max(len(seen), FEWEST_KNOWN)
    odd = {at: bounds.excess(values[at]) for at in range(-len(values), 0) if flags[at]}

    def beyond(least: float, among: Iterable[int]) -> list[int]:
        return [at for at in among if odd[at] > least]

    pair = beyond((1 + margin) * farthest, odd)
    if pair[-2:] == [-2, -1]:
        pair = beyond(max(map(bounds.excess, extremes()), default=0), pair)
        if pair[-2:] == [-2, -1]:
            return pair
    lone = beyond((2 + margin) * farthest, odd) if bounds.singly else []
    if lone and _stands_out(values[lone[-1]], seen, bounds):
        return beyond(2 * max(map(bounds.excess, extremes()), default=0), lone)
    return []


def _stands_out(value: float, seen: list[float], bounds: Bounds) -> bool:
    """What always varies widely will have an outlier some day. Nothing at all is another matter."""
    return value == 0 or median(abs(bounds.excess(other)) for other in seen) <= _STEADY
