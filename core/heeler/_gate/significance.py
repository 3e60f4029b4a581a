"""Telling a drop in pass rates from noise, by exact tests, since runs are few.

If the agent has not changed, each run of a case is as likely to have fallen in the baseline as in
the present. The number of passes in the present is then hypergeometric.
"""

from collections.abc import Sequence
from math import exp, lgamma
from typing import NamedTuple

from heeler._reports.gate import Figures

Pair = tuple[Figures, Figures]
"""A case before, and now."""
_NEGLIGIBLE = 1e-15


class Tests(NamedTuple):
    """One-sided p-values: of each case alone (Fisher's test), and of their sum (Birch's)."""

    each: list[float]
    together: float
    least_each: list[float]
    """The smallest p-value that each case could have had, given its total of passes."""

    def significant(self, alpha: float) -> tuple[list[bool], bool]:
        """Say which drops are, with a chance of at most ``alpha`` that any is so by accident.

        Half of alpha goes to the sum, which sees many cases slip a little. The rest is shared by
        the cases that could reach their share of it (Tarone's correction), to see one collapse.
        """
        if len(self.each) == 1:
            return [self.each[0] <= alpha], False
        half = alpha / 2
        sharing = 1
        while sum(least <= half / sharing for least in self.least_each) > sharing:
            sharing += 1
        return [p <= half / sharing for p in self.each], self.together <= half


def run_tests(pairs: Sequence[Pair]) -> Tests:
    each, least, total, observed = [], [], {0: 1.0}, 0
    for before, now in pairs:
        chances = _passes_now(before, now)
        each.append(_at_most(now.passing_runs, chances))
        least.append(chances[min(chances)])
        total, observed = _sum_of(total, chances), observed + now.passing_runs
    return Tests(each, _at_most(observed, total), least)


def _passes_now(before: Figures, now: Figures) -> dict[int, float]:
    passing, runs = before.passing_runs + now.passing_runs, before.runs + now.runs
    ways = _log_comb(runs, passing)
    chances = (
        (count, exp(_log_comb(now.runs, count) + _log_comb(before.runs, passing - count) - ways))
        for count in range(max(0, passing - before.runs), min(passing, now.runs) + 1)
    )
    return {count: chance for count, chance in chances if chance > _NEGLIGIBLE}


def _sum_of(first: dict[int, float], second: dict[int, float]) -> dict[int, float]:
    total: dict[int, float] = {}
    for one, chance in first.items():
        for other, also in second.items():
            total[one + other] = total.get(one + other, 0.0) + chance * also
    return {count: chance for count, chance in total.items() if chance > _NEGLIGIBLE}


def _at_most(count: int, chances: dict[int, float]) -> float:
    return min(1.0, round(sum(chance for known, chance in chances.items() if known <= count), 12))


def _log_comb(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
