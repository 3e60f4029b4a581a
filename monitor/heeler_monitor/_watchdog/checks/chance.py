"""Telling a change from bad luck.

The first half works on flags, which say of each call whether it was bad, oldest first. Surprise is
the negative natural logarithm of a chance, so a surprise of 7 is about one in a thousand.

The second half finds which values of a figure are too far from the usual, given how the figure
varied before. It returns their positions as negative indexes, counted back from the latest value.
"""

from collections.abc import Callable, Iterable, Sequence
from math import inf, log
from statistics import median
from typing import NamedTuple

from heeler_toolkit.internals import log_binomial

MAJORITY = 0.5
FEWEST_SUSTAINED = 3
"""Fewer bad calls than this are outliers, which stay in the history."""
SHORTEST_HISTORY = 3
"""With fewer earlier values than this, nothing is usual."""
AMPLE_HISTORY = 20
"""With fewer earlier values than this, more evidence is asked for."""

_FEWEST_GOOD_TO_RECOVER = 3
_SURPRISE_TO_RECOVER = 4
_SURPRISE_TO_RECOVER_ON_A_PART = 10  # higher, since one of many stretches may be good by luck
_SHORT_STRETCH = 6
_STEADY_SPREAD = log(1.25)  # a figure is steady if half of its values are within this of the usual


class Stretch(NamedTuple):
    """The last ``calls`` calls, of which ``bad`` were bad."""

    surprise: float
    calls: int
    bad: int


def surprise(bad: int, calls: int, bad_before: float, calls_before: int) -> float:
    """How surprising is it that so many of all the bad calls are recent? This is Fisher's test."""
    if bad * calls_before <= bad_before * calls:
        return 0
    ways_to_split_so = log_binomial(calls, bad) + log_binomial(calls_before, bad_before)
    return log_binomial(calls + calls_before, bad + bad_before) - ways_to_split_so


def needed_surprise(calls_before: int) -> float:
    """Return the surprise that an alarm needs: from 1 in 20,000 up to 1 in 700,000.

    A busy action needs more, since it is tested more often and so has more chances to be unlucky.
    """
    return log(1000 * min(max(calls_before, 20), 700))


def worst_stretch(
    flags: Sequence[bool], bad_before: float, calls_before: int, *, share: float, fewest_bad: int
) -> Stretch | None:
    """Find the latest calls, more than ``share`` of them bad, that chance explains least well.

    Every length is tried, so a fault that has just begun is not diluted by the rest of the window.
    """
    stretches = []
    bad = 0
    for calls, is_bad in enumerate(reversed(flags), 1):
        bad += is_bad
        if is_bad and bad >= fewest_bad and bad > share * calls:
            stretches.append(Stretch(surprise(bad, calls, bad_before, calls_before), calls, bad))
    worst = max(stretches, default=None)
    return worst if worst and worst.surprise >= needed_surprise(calls_before) else None


def is_over(until_alert: Sequence[bool], since_alert: Sequence[bool], share: float) -> bool:
    """Say whether the calls since an alert end too well for the fault to be going on.

    The last few must be good. Some stretch of the latest must also have at most half the ``share``
    of bad calls, and be unlikely at the rate at which calls were bad before it.
    """
    last_few = since_alert[-_FEWEST_GOOD_TO_RECOVER:]
    if len(last_few) < _FEWEST_GOOD_TO_RECOVER or any(last_few):
        return False
    all_calls = len(until_alert) + len(since_alert)
    all_bad = sum(until_alert) + sum(since_alert)
    bad = 0
    for calls, is_bad in enumerate(reversed(since_alert), 1):
        bad += is_bad
        if bad > share / 2 * calls:
            continue
        rate_before = (all_bad - bad + 1) / (all_calls - calls + 2)  # Laplace's estimate
        fault_rate = min(max(rate_before, share), 0.9)
        is_a_part = calls < len(since_alert)
        needed = _SURPRISE_TO_RECOVER_ON_A_PART if is_a_part else _SURPRISE_TO_RECOVER
        if calls * _divergence(bad / calls, fault_rate) >= needed:
            return True
    return False


def _divergence(seen: float, expected: float) -> float:
    """Return the Kullback-Leibler divergence of one rate of bad calls from another."""
    pairs = [(seen, expected), (1 - seen, 1 - expected)]
    return sum(ours * log(ours / theirs) for ours, theirs in pairs if ours)


class Bounds(NamedTuple):
    """A limit at ``factor`` times the usual value. A factor below 1 makes a lower limit."""

    usual: float
    factor: float
    floor: float = 0
    """For an upper limit, a usual value below this counts as this."""
    one_is_enough: bool = True
    """Whether a single outlier can raise an alarm."""

    @property
    def is_upper(self) -> bool:
        return self.factor > 1

    def excess(self, value: float) -> float:
        """Return the logarithm of how far a value is from the usual, towards this bound."""
        if value > 0 and self.usual > 0:
            growth = log(value / self.usual)
        elif value == self.usual:
            return 0
        else:
            growth = inf if value > 0 else -inf
        return growth if self.is_upper else -growth

    def flags(self, values: Sequence[float]) -> list[bool]:
        """Say of each value whether it has reached the limit."""
        if self.is_upper:
            least = max(self.usual, self.floor) * self.factor
            return [value >= least > 0 for value in values]
        most = self.usual * self.factor
        return [value <= most < self.usual for value in values]


def lasting_change(values: Sequence[float], before: Sequence[float], bounds: Bounds) -> list[int]:
    """Return the positions of the values out of bounds, if most of the latest values are."""
    # A rare action has few values in a window, so its change may have begun before it.
    if len(values) < _SHORT_STRETCH and len(before) >= AMPLE_HISTORY:
        borrowed = _SHORT_STRETCH - len(values)
        values = [*before[-borrowed:], *values]
        before = before[:-borrowed]
    flags = bounds.flags(values)
    bad_before = sum(bounds.flags(before))
    found = worst_stretch(
        flags, bad_before, len(before), share=MAJORITY, fewest_bad=FEWEST_SUSTAINED
    )
    count = found.calls if found else _count_far_out(values, flags, before, bounds)
    return [at for at in range(-count, 0) if flags[at]]


def _count_far_out(
    values: Sequence[float], flags: list[bool], before: Sequence[float], bounds: Bounds
) -> int:
    """Count the last few values, if even the mildest of them is too far out to be luck."""
    for count in range(min(len(values), _SHORT_STRETCH), 1, -1):
        if sum(flags[-count:]) > MAJORITY * count:
            mildest = min(values[-count:], key=bounds.excess)
            as_far = sum(v >= mildest if bounds.is_upper else v <= mildest for v in before)
            if surprise(count, count, as_far, len(before)) >= needed_surprise(len(before)):
                return count
    return 0


def outliers(
    values: Sequence[float],
    before: Sequence[float],
    bounds: Bounds,
    read_extremes: Callable[[], list[float]] = list,
) -> list[int]:
    """Return the positions of one or two values that are far beyond all earlier ones.

    Either the last two values are both beyond any before, or one value is twice as far from the
    usual, on a log scale. Even under a power law, that happens about once in n squared, after n
    values. ``before`` is only a sample, so an outlier must also pass ``read_extremes()``, the least
    and greatest of all stored values.
    """
    flags = bounds.flags(values)
    if not any(flags):
        return []
    known = [*before, *values[: flags.index(True)]] or [bounds.usual]
    ends = [bounds.excess(min(known)), bounds.excess(max(known))]
    # With little history, the spread in either direction counts, and the margin is wider.
    farthest = max(map(abs, ends)) if len(known) < AMPLE_HISTORY else max(ends)
    margin = AMPLE_HISTORY / max(len(known), SHORTEST_HISTORY)
    flagged = [at for at in range(-len(values), 0) if flags[at]]

    def beyond(least: float, positions: Iterable[int]) -> list[int]:
        return [at for at in positions if bounds.excess(values[at]) > least]

    def farthest_ever() -> float:
        return max(map(bounds.excess, read_extremes()), default=0)

    last_two = [-2, -1]
    far = beyond((1 + margin) * farthest, flagged)
    if far[-2:] == last_two:
        far = beyond(farthest_ever(), far)
        if far[-2:] == last_two:
            return far
    very_far = beyond((2 + margin) * farthest, flagged) if bounds.one_is_enough else []
    if very_far and _stands_out(values[very_far[-1]], known, bounds):
        return beyond(2 * farthest_ever(), very_far)
    return []


def _stands_out(value: float, known: list[float], bounds: Bounds) -> bool:
    """Say whether a lone outlier counts: it is zero, or the figure is normally steady."""
    return value == 0 or median(abs(bounds.excess(other)) for other in known) <= _STEADY_SPREAD
