"""Runs that no longer answer, or no longer finish.

The other checks miss these runs, which have no error and no output size. Some actions never record
an answer or an end, so the evidence is a change from the action's own past. Runs with no end at all
can raise an alarm even without such a change.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter

from heeler_monitor._watchdog.checks.alarm import Alarm, recovery_by_flags
from heeler_monitor._watchdog.checks.chance import (
    FEWEST_SUSTAINED,
    MAJORITY,
    Stretch,
    needed_surprise,
    surprise,
)
from heeler_monitor._watchdog.incidents import LOOKBACK, Incident
from heeler_monitor._watchdog.series import STILL_RUNNING, Call, Observations, Series
from heeler_monitor._watchdog.thresholds import Thresholds

_FEWEST_JUDGED = 10
_UNANSWERED_SHARE = 0.3
_ENOUGH_TO_COMPARE = 30


@dataclass(frozen=True, kw_only=True)
class Lapse:
    """The check that more runs are bad in one way than used to be."""

    kind: str
    case_name: str
    judged: Callable[[Sequence[Call], datetime], list[Call]]
    """Given the runs and the time now, returns the runs that can be judged."""
    is_bad: Callable[[Call], bool]
    share: Callable[[Thresholds], float | None]
    """Of the runs that would have been good before, more than this must be bad."""
    fewest: Callable[[Thresholds], int]
    description: str
    """What the bad runs did, as in "3 of 9 recent runs <description>"."""

    def find(self, seen: Observations, limits: Thresholds) -> Alarm | None:
        share = self.share(limits)
        if share is None or not any(map(self.is_bad, seen.calls)):
            return None
        calls = self.judged(seen.calls, seen.now)
        flags = [self.is_bad(call) for call in calls]
        found = _worst_change(flags, _count_latest(calls, seen), share, self.fewest(limits))
        if found is None:
            return None
        usual = (sum(flags) - found.bad) / (len(flags) - found.calls)
        bad = [call for call in calls[-found.calls :] if self.is_bad(call)]
        message = (
            f"{found.bad:,} of {found.calls:,} recent runs {self.description} "
            f"({found.bad / found.calls:.0%}, against {usual:.0%} before)"
        )
        return Alarm(message, bad[-1].trace_id, bad[0].time, sustained=True, usual=usual)

    def recovery(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        share = self.share(limits)
        if share is None:
            return None
        calls = self.judged(series.calls, series.now)
        flagged = [(call, self.is_bad(call)) for call in calls if call.time >= incident.began_at]
        return recovery_by_flags(incident, flagged, _alarming_share(incident.usual or 0, share))


class _Unfinished(Lapse):
    """Also finds runs that hang in an action that has had too few good runs to compare with."""

    def find(self, seen: Observations, limits: Thresholds) -> Alarm | None:
        return super().find(seen, limits) or self._find_never_ending(seen, limits)

    def _find_never_ending(self, seen: Observations, limits: Thresholds) -> Alarm | None:
        """Judge by the threshold alone. A run that is still calling tools has not hung."""
        share = self.share(limits)
        if share is None or seen.was_accepted or not any(map(_has_no_end, seen.calls)):
            return None
        calls = self.judged(seen.calls, seen.now)
        count = _count_latest(calls, seen)
        before = calls[:-count]
        latest = calls[-count:]
        most_ended_before = sum(map(_has_no_end, before)) <= share * len(before)
        if len(before) >= _ENOUGH_TO_COMPARE and most_ended_before:
            return None
        hung = [call for call in latest if _has_no_end(call)]
        if hung:
            active = seen.still_active()
            hung = [call for call in hung if call.trace_id not in active]
        if len(hung) < self.fewest(limits) or len(hung) <= share * len(latest):
            return None
        message = (
            f"{len(hung):,} of {len(latest):,} recent runs have not ended "
            f"({len(hung) / len(latest):.0%}); they hang, or their root spans are not exported"
        )
        return Alarm(message, hung[-1].trace_id, hung[0].time, sustained=True)


def _has_no_end(call: Call) -> bool:
    return call.failed is None and call.duration_ms is None and call.output_length is None


def _count_latest(calls: list[Call], seen: Observations) -> int:
    """Return how many of the latest runs to judge: the window's, or more for a rare action."""
    return max(_FEWEST_JUDGED, sum(call.time >= seen.recent[0].time for call in calls))


def _worst_change(flags: list[bool], longest: int, share: float, fewest: int) -> Stretch | None:
    """Find the latest runs that are least like all those before them, which were mostly good."""
    stretches = []
    all_bad = sum(flags)
    bad = 0
    latest = flags[1:][-longest:]  # at least one run must be left to compare with
    for calls, is_bad in enumerate(reversed(latest), 1):
        bad += is_bad
        if is_bad and bad >= fewest:
            before = len(flags) - calls
            usual = (all_bad - bad) / before
            if usual < MAJORITY and bad > _alarming_share(usual, share) * calls:
                stretches.append(Stretch(surprise(bad, calls, all_bad - bad, before), calls, bad))
    worst = max(stretches, default=None)
    return worst if worst and worst.surprise >= needed_surprise(len(flags) - worst.calls) else None


def _alarming_share(usual: float, share: float) -> float:
    """Return the share of runs that are bad, if ``share`` of the usually good ones are too."""
    return usual + share * (1 - usual)


def _successes(calls: Sequence[Call], _now: datetime) -> list[Call]:
    return [call for call in calls if call.failed is False]


def _due_to_have_ended(calls: Sequence[Call], now: datetime) -> list[Call]:
    """Return the runs that started long enough ago to have ended, in order of their starts.

    Newer runs are left out even if they have ended, or they would dilute the share that hang.
    """
    longest_ms = max((call.duration_ms or 0 for call in calls if call.failed is False), default=0)
    seconds_allowed = max(STILL_RUNNING.total_seconds(), 2 * longest_ms / 1000)
    latest_start = now - timedelta(seconds=min(seconds_allowed, LOOKBACK.total_seconds()))
    by_start = sorted(map(Call.placed_by_start, calls), key=attrgetter("time"))
    return [call for call in by_start if call.time <= latest_start]


NO_ANSWER = Lapse(
    kind="output_size",
    case_name="no answer",
    judged=_successes,
    is_bad=lambda call: call.failed is False and call.output_length is None,
    share=lambda limits: _UNANSWERED_SHARE if limits.output_shrink else None,
    fewest=lambda _: FEWEST_SUSTAINED,
    description="ended with no answer recorded",
)
UNFINISHED = _Unfinished(
    kind="error_rate",
    case_name="unfinished",
    judged=_due_to_have_ended,
    # An answer that was cut short to nothing is left to the check on output size.
    is_bad=lambda call: call.failed is None and call.output_length != 0,
    share=lambda limits: limits.error_rate,
    fewest=lambda limits: limits.min_calls,  # any restart leaves a few runs unfinished
    description="stopped short or have not ended",
)
