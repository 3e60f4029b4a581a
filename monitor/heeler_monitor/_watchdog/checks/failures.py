"""Calls that fail: too many of an action's, or the same one again and again.

Failures are not independent. A failed call is retried, and a provider's brief outage fails every
call in it. Those count in the rate that an alert reports, but not as evidence against bad luck.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from heeler_monitor._watchdog.checks.alarm import Alarm, recovery_by_flags
from heeler_monitor._watchdog.checks.chance import surprise, worst_stretch
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.series import Call, Observations, Series
from heeler_monitor._watchdog.thresholds import Thresholds
from heeler_monitor._watchdog.wording import latest_error, show_duration
from heeler_toolkit.internals import counted

_NEEDED_SURPRISE = 9.5
_FEWEST_IN_A_STRETCH = 6
_BRIEF_OUTAGE = timedelta(minutes=1)
_MOST_IN_A_BRIEF_OUTAGE = 20
_RETRIED_WITHIN = timedelta(seconds=30)
_USUAL_RETRIES = 2
# A failing call counts as abandoned after a pause this long, and this many times its retries' gap.
_SHORTEST_PAUSE = timedelta(minutes=10)
_GAPS_IN_A_PAUSE = 3


class ErrorRate:
    """Too large a share of calls failing, in the whole window or in its latest stretch.

    A rate past the threshold alerts if the action has never failed, if it always fails that often,
    or if the rate is too high to be luck.
    """

    kind = "error_rate"
    case_name = None

    def find(self, seen: Observations, limits: Thresholds) -> Alarm | None:
        limit = limits.error_rate
        recent = _concluded(seen.recent)
        flags = _flags(recent)
        if limit is None or not any(flags):
            return None
        fewest = max(limits.min_calls, _FEWEST_IN_A_STRETCH)
        if len(flags) < limits.min_calls:
            return _keeps_failing(_concluded(seen.calls), fewest)

        history = _flags(_concluded(seen.history))
        # If the history is short, the first half of the window is added to it.
        split = 0 if len(history) >= len(flags) else len(flags) // 2
        failed_before, calls_before = _capped_counts(history + flags[:split], limit)
        stretch = worst_stretch(
            flags[split:], failed_before, calls_before, share=limit, fewest_bad=fewest
        )
        if stretch and _is_surprising(recent[-stretch.calls :], failed_before, calls_before):
            first = len(recent) - stretch.calls
            while first and flags[first - 1]:  # it may have begun in that first half
                first -= 1
            return _rate_alarm(recent[first:], history, fewest)
        if sum(flags) <= limit * len(flags) or _is_luck(recent, history, limit):
            return None
        return _rate_alarm(recent, history, fewest)

    def recovery(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        if limits.error_rate is None:
            return None
        calls = _concluded(series.since(incident.began_at))
        flagged = zip(calls, _flags(calls), strict=True)
        return recovery_by_flags(incident, flagged, limits.error_rate)


def _keeps_failing(calls: list[Call], fewest: int) -> Alarm | None:
    """Judge a rare action, which never has enough calls in one window, by its latest failures.

    Failures in a burst count as one.
    """
    streak = list(takewhile(lambda call: call.failed, reversed(calls)))[::-1]
    bursts = 1 + sum(b.time - a.time >= _BRIEF_OUTAGE for a, b in pairwise(streak))
    if bursts < fewest:
        return None
    return _rate_alarm(streak, _flags(calls[: -len(streak)]), fewest)


def _rate_alarm(calls: list[Call], history: list[bool], fewest: int) -> Alarm:
    failed = [call for call in calls if call.failed]
    usually = f", against {sum(history) / len(history):.0%} before" if history else ""
    message = (
        f"{len(failed):,} of the last {counted(len(calls), 'call')} failed "
        f"({len(failed) / len(calls):.0%}{usually}){latest_error(failed[-1].error)}"
    )
    return Alarm(message, failed[-1].trace_id, failed[0].time, sustained=len(failed) >= fewest)


def _concluded(calls: list[Call]) -> list[Call]:
    return [call for call in calls if call.failed is not None]


def _flags(calls: Iterable[Call]) -> list[bool]:
    return [bool(call.failed) for call in calls]


def _capped_counts(history: list[bool], limit: float) -> tuple[float, int]:
    """Count past failures and calls. The failure rate is capped at half the ``limit``."""
    return min(sum(history), limit / 2 * len(history)), len(history)


def _is_luck(calls: list[Call], history: list[bool], limit: float) -> bool:
    """Say whether the action has always failed now and then, and chance explains these calls."""
    fails_now_and_then = 0 < sum(history) <= limit * len(history)
    return fails_now_and_then and not _is_surprising(calls, *_capped_counts(history, limit))


def _is_surprising(calls: list[Call], failed_before: float, calls_before: int) -> bool:
    """Test the failures against the past, leaving out those that only follow from another."""
    dependent = len({*_first_retries(calls), *_rest_of_brief_outage(calls)})
    failed = sum(_flags(calls)) - dependent
    return surprise(failed, len(calls) - dependent, failed_before, calls_before) >= _NEEDED_SURPRISE


def _first_retries(calls: list[Call]) -> Iterator[int]:
    """Yield the positions of the failures that are the first prompt retries of a failed call."""
    failures: dict[str | None, list[datetime]] = {}  # the times of each input's current streak
    for position, call in enumerate(calls):
        earlier = failures.pop(call.input_hash, [])
        if not call.failed or call.input_hash is None:
            continue
        if earlier and call.time - earlier[-1] >= _RETRIED_WITHIN:
            earlier = []
        if 0 < len(earlier) <= _USUAL_RETRIES:
            yield position
        earlier.append(call.time)
        failures[call.input_hash] = earlier


def _rest_of_brief_outage(calls: list[Call]) -> list[int]:
    """Of the brief outages that are over, take the largest. Return its positions but the first."""
    groups = [list(group) for _, group in groupby(range(len(calls)), lambda at: calls[at].failed)]
    outages = [group for group in groups[:-1] if calls[group[0]].failed]
    brief = [
        outage
        for outage in outages
        if calls[outage[-1]].time - calls[outage[0]].time < _BRIEF_OUTAGE
    ]
    return max(brief, key=len, default=[])[1:_MOST_IN_A_BRIEF_OUTAGE]


class RepeatedFailure:
    """One input failing many times in a row, however many other calls work."""

    kind = "repeated_failure"
    case_name = None

    def find(self, seen: Observations, limits: Thresholds) -> Alarm | None:
        limit = limits.repeated_failure
        if limit is None:
            return None
        # A rare action never has that many calls in one window.
        calls = seen.recent if len(seen.recent) >= limit else seen.calls[-limit:]
        longest = max((streak.calls for streak in _streaks(calls)), key=len, default=[])
        if len(longest) < limit:
            return None
        message = (
            f"the same call failed {len(longest):,} times in a row, "
            f"in {show_duration(longest[-1].time - longest[0].time)}"
            f"{latest_error(longest[-1].error)}"
        )
        return Alarm(message, longest[-1].trace_id, longest[0].time, sustained=True)

    def recovery(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        """It is over if each such call has worked since, or was given up while others worked."""
        limit = limits.repeated_failure
        calls = series.since(incident.began_at)
        last_success = max((call.time for call in calls if call.failed is False), default=None)
        if limit is None or last_success is None or last_success <= incident.judged_until:
            return None
        for streak in _streaks(calls):
            if len(streak.calls) >= limit and not streak.ended_in_success:
                gap = max(b.time - a.time for a, b in pairwise(streak.calls[-10:]))
                pause = last_success - streak.calls[-1].time
                if pause < max(_SHORTEST_PAUSE, _GAPS_IN_A_PAUSE * gap):
                    return None
        return incident


class _Streak(NamedTuple):
    """One input's failures in a row."""

    calls: list[Call]
    ended_in_success: bool


def _streaks(calls: Iterable[Call]) -> Iterator[_Streak]:
    failing: dict[str, list[Call]] = {}
    for call in calls:
        if call.failed and call.input_hash is not None:
            failing.setdefault(call.input_hash, []).append(call)
        elif call.failed is False and call.input_hash in failing:
            yield _Streak(failing.pop(call.input_hash), ended_in_success=True)
    for failures in failing.values():
        yield _Streak(failures, ended_in_success=False)
