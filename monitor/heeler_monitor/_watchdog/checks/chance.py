"""Telling a change from bad luck. Each call is a flag: whether it was bad.

Surprise is the negative natural logarithm of a chance.
"""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

from heeler_toolkit.internals import log_binomial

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
