"""Telling a drop in a rate from noise, by exact tests, since runs are few.

If the agent has not changed, each run of a case is as likely to have fallen in the baseline as in
the present. The number of good runs in the present is then hypergeometric.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import exp, lgamma
from typing import NamedTuple

_NEGLIGIBLE = 1e-15


class Rate(NamedTuple):
    good: int
    runs: int

    @property
    def share(self) -> float:
        return self.good / self.runs


class Drop(NamedTuple):
    """A rate in the baseline and now. Its ``size`` is negative if it rose."""

    before: Rate
    now: Rate

    @property
    def size(self) -> float:
        return self.before.share - self.now.share

    @property
    def varies(self) -> bool:
        """Some runs are good and some are not. Otherwise there is nothing to test."""
        return 0 < self.before.good + self.now.good < self.before.runs + self.now.runs


class Test(NamedTuple):
    p: float
    """The one-sided p-value."""
    least_p: float
    """The smallest p-value that was possible, given the total of good runs."""


def exact_test(drops: Sequence[Drop]) -> Test:
    """Test one rate (Fisher's test), or the sum of those of several cases (Birch's)."""
    chances = {0: 1.0}  # of each total of good runs in the present
    observed = 0
    for drop in drops:
        if drop.varies:
            chances = _convolve(chances, _hypergeometric(drop))
            observed += drop.now.good
    at_most = sum(chance for count, chance in chances.items() if count <= observed)
    return Test(p=min(1.0, round(at_most, 12)), least_p=chances[min(chances)])


class Levels(NamedTuple):
    """The largest significant p-value: for ``each`` single test, and for the cases' ``sum``."""

    each: float
    sum: float


def significance_levels(tests: Sequence[Test], alpha: float, *, with_sum: bool) -> Levels:
    """Share out ``alpha``, so that it bounds the chance that any test is significant by accident.

    Half goes to the test of the sum, if there is one, which detects many cases slipping a little.
    The rest goes to the ``tests``, each of which detects one rate collapsing. It is divided only
    among those whose ``least_p`` is small enough to reach their share (Tarone's correction).
    """
    budget = alpha / 2 if with_sum else alpha
    least = sorted(test.least_p for test in tests)
    sharing = 1
    while sharing < len(least) and least[sharing] <= budget / sharing:
        sharing += 1
    return Levels(each=budget / sharing, sum=alpha - budget)


def log_binomial(of: float, chosen: float) -> float:
    """Return the natural logarithm of the number of ways to choose, without overflowing."""
    return lgamma(of + 1) - lgamma(chosen + 1) - lgamma(of - chosen + 1)


@lru_cache(maxsize=1024)
def _hypergeometric(drop: Drop) -> dict[int, float]:
    """Return the chance of each count of good runs in the present."""
    before, now = drop
    good = before.good + now.good
    all_ways = log_binomial(before.runs + now.runs, good)
    chances = {}
    for count in range(max(0, good - before.runs), min(good, now.runs) + 1):
        ways = log_binomial(now.runs, count) + log_binomial(before.runs, good - count)
        if (chance := exp(ways - all_ways)) > _NEGLIGIBLE:
            chances[count] = chance
    return chances


def _convolve(first: dict[int, float], second: dict[int, float]) -> dict[int, float]:
    """Return the chance of each sum of two independent counts."""
    sums: dict[int, float] = defaultdict(float)
    for count, chance in first.items():
        for other_count, other_chance in second.items():
            sums[count + other_count] += chance * other_chance
    return {count: chance for count, chance in sums.items() if chance > _NEGLIGIBLE}
