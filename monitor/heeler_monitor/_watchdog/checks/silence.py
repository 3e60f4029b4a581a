"""An agent that has stopped running, as opposed to one that is resting as it always does."""

from bisect import bisect_right
from calendar import FRIDAY, SATURDAY
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

from heeler_monitor._watchdog.wording import spoken
from heeler_toolkit.internals import counted

_DAY, _NIGHT = timedelta(days=1), timedelta(hours=8)
_FEWEST_RUNS, _SHORTEST_HISTORY = 6, timedelta(hours=1)
_FEWEST_MISSED = 25
_PUNCTUAL, _SCHEDULED = 1.2, 3  # the longest gap, against the median


def silence(starts: Sequence[datetime], now: datetime) -> str | None:
    """Say why the time since the last of ``starts`` is too long, if it is."""
    first, last = starts[0], starts[-1]
    if len(starts) < _FEWEST_RUNS or last - first < _SHORTEST_HISTORY:
        return None  # a one-off has no rhythm to break
    quiet, gaps = now - last, sorted(later - earlier for earlier, later in pairwise(starts))
    unevenness = gaps[-1] / max(median_low(gaps), timedelta.resolution)
    if last - first < _DAY and unevenness > _SCHEDULED and quiet < _DAY:
        return None  # this may be its first night
    if last - first < 7 * _DAY and gaps[-1] > _NIGHT and _is_weekend(last, now):
        return None  # or its first weekend
    said = f"no run for {spoken(quiet)}"
    if (missed := _missed(starts, now)) >= _FEWEST_MISSED:
        return f"{said}; at these hours it usually has {counted(missed, 'run')}"
    # The longest of a few gaps says little of the next, unless they are all alike.
    if quiet > (1.5 if unevenness <= _PUNCTUAL else 3 + 20 / len(gaps)) * gaps[-1]:
        return f"{said}; its longest pause before was {spoken(gaps[-1])}"
    return None


def _is_weekend(last: datetime, now: datetime) -> bool:
    rests = last.weekday() in (FRIDAY, SATURDAY) and now.weekday() != FRIDAY
    return rests and now - last < 3 * _DAY


def _missed(starts: Sequence[datetime], now: datetime) -> int:
    """Count the runs in the same hours of earlier days, and of earlier weeks if that is fewer."""
    first, last = starts[0], starts[-1]
    counts = {
        days: bisect_right(starts, now - days * _DAY) - bisect_right(starts, last - days * _DAY)
        for days in range(1, (last - first).days + 1)
        if now - days * _DAY <= last
    }
    weekly = [count for days, count in counts.items() if days % 7 == 0]
    return min((median_low(some) for some in (list(counts.values()), weekly) if some), default=0)
