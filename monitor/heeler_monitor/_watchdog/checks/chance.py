"""WRITE THIS DOCSTRING."""

from collections.abc import Callable, Iterable, Sequence
from math import inf, log
from statistics import median
from typing import NamedTuple

from heeler_toolkit.internals import log_binomial

# FORMER MODULE chance: Telling a change from bad luck. Each call is a flag: whether it was bad.
#
# Surprise is the negative natural logarithm of a chance.

_FEWEST_GOOD = 3


class Stretch(NamedTuple):
    """The last ``calls`` calls."""

    surprise: float
    calls: int
    bad: int


def surprise(bad: int, calls: int, bad_before: float, calls_before: int) -> float:
    """Of so many bad calls falling in the later group, were both alike (as in Fisher's test)."""
    if bad * calls_before <= bad_before * calls:
        return 0
    apart = log_binomial(calls, bad) + log_binomial(calls_before, bad_before)
    return log_binomial(calls + calls_before, bad + bad_before) - apart


def worst_stretch(
    flags: Sequence[bool], bad_before: float, calls_before: int, *, share: float, fewest_bad: int
) -> Stretch | None:
    """Find the latest calls, more than ``share`` of them bad, that chance explains least well.

    Every length is tried, so a fault that has just begun is not diluted by the rest of the window.
    """
    found, bad = [], 0
    for calls, flag in enumerate(reversed(flags), 1):
        bad += flag
        if flag and bad >= fewest_bad and bad > share * calls:
            found.append(Stretch(surprise(bad, calls, bad_before, calls_before), calls, bad))
    worst = max(found, default=None)
    return worst if worst and worst.surprise >= needed_surprise(calls_before) else None


def needed_surprise(calls_before: int) -> float:
    """A busy action gives chance a try at every pass, and a rare one only at each of its calls."""
    return log(1000 * min(max(calls_before, 20), 700))


def is_over(during: Sequence[bool], since: Sequence[bool], share: float) -> bool:
    """Say whether the calls ``since`` an alert end too well for the fault to be going on."""
    if len(since) < _FEWEST_GOOD or any(since[-_FEWEST_GOOD:]):
        return False
    all_calls, all_bad, bad = len(during) + len(since), sum(during) + sum(since), 0
    for calls, flag in enumerate(reversed(since), 1):
        bad += flag
        if bad <= share / 2 * calls:
            rate = min(max((all_bad - bad + 1) / (all_calls - calls + 2), share), 0.9)
            # Among all the possible stretches, a lucky one is easier to find.
            needed = 4 if calls == len(since) else 10
            if calls * _divergence(bad / calls, rate) >= needed:
                return True
    return False


def _divergence(seen: float, expected: float) -> float:
    pairs = (seen, expected), (1 - seen, 1 - expected)
    return sum(ours * log(ours / theirs) for ours, theirs in pairs if ours)


# FORMER MODULE outliers: Which of some values are too far from the usual, given how they varied before.
#
# Positions are counted back from the end of the values, as negative indexes.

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
