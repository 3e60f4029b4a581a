"""An agent that has stopped running, as opposed to one that is resting as it always does.

Nights, weekends and schedules are learnt from the agent's own runs. Until it has been through a
night or a weekend, it gets the benefit of the doubt for its first.
"""

from bisect import bisect_right
from calendar import FRIDAY, SATURDAY
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

from heeler_monitor._watchdog.wording import show_duration
from heeler_toolkit.internals import counted

_DAY = timedelta(days=1)
_NIGHT = timedelta(hours=8)
_FEWEST_RUNS = 6
_SHORTEST_HISTORY = timedelta(hours=1)
_FEWEST_MISSED = 25
# An agent is punctual, or at least on a schedule, if its longest gap is within this many medians.
_PUNCTUAL = 1.2
_SCHEDULED = 3


def silence(starts: Sequence[datetime], now: datetime) -> str | None:
    """Say why the time since the last of ``starts`` is too long, if it is."""
    history = starts[-1] - starts[0]
    if len(starts) < _FEWEST_RUNS or history < _SHORTEST_HISTORY:
        return None  # a one-off has no rhythm to break
    quiet = now - starts[-1]
    gaps = [later - earlier for earlier, later in pairwise(starts)]
    longest_gap = max(gaps)
    unevenness = longest_gap / max(median_low(gaps), timedelta.resolution)
    if history < _DAY and unevenness > _SCHEDULED and quiet < _DAY:
        return None  # this may be its first night
    if history < 7 * _DAY and longest_gap > _NIGHT and _is_weekend(starts[-1], now):
        return None  # or its first weekend

    fact = f"no run for {show_duration(quiet)}"
    missed = _count_missed(starts, now)
    if missed >= _FEWEST_MISSED:
        return f"{fact}; at these hours it usually has {counted(missed, 'run')}"
    # Allow a multiple of the longest gap: little if the agent is punctual, more if gaps are few.
    gaps_allowed = 1.5 if unevenness <= _PUNCTUAL else 3 + 20 / len(gaps)
    if quiet > gaps_allowed * longest_gap:
        return f"{fact}; its longest pause before was {show_duration(longest_gap)}"
    return None


def _is_weekend(last: datetime, now: datetime) -> bool:
    """Say whether a silence from ``last`` until ``now`` could be a weekend."""
    stopped_for_it = last.weekday() in (FRIDAY, SATURDAY) and now.weekday() != FRIDAY
    return stopped_for_it and now - last < 3 * _DAY


def _count_missed(starts: Sequence[datetime], now: datetime) -> int:
    """Estimate how many runs the silence has missed, from the same hours of earlier days.

    The same weekday of earlier weeks is used instead if it gives fewer.
    """
    last = starts[-1]
    daily = []
    weekly = []
    for days in range(1, (last - starts[0]).days + 1):
        shift = days * _DAY
        if now - shift > last:
            continue  # those hours reach into this silence
        count = bisect_right(starts, now - shift) - bisect_right(starts, last - shift)
        daily.append(count)
        if days % 7 == 0:
            weekly.append(count)
    return min((median_low(counts) for counts in (daily, weekly) if counts), default=0)
