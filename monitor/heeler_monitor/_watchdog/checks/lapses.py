"""Runs that no longer answer, or no longer finish.

They have neither failed nor a size, and some actions never record either. So the evidence is a
change from the action's own past. Runs that have no end at all are a fault even without that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter

from heeler_monitor._watchdog.checks.alarm import Alarm, ending_by_flags
from heeler_monitor._watchdog.checks.chance import (
    MOST,
    SUSTAINED,
    Stretch,
    needed_surprise,
    surprise,
)
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.series import MEMORY, STILL_RUNNING, Call, Evidence, Series
from heeler_monitor._watchdog.thresholds import Thresholds

_Flagged = list[tuple[Call, bool]]
_REACH = 10  # a rare action has few runs in a window, so its change may have begun before it
_UNANSWERED = 0.3
_ENOUGH_TO_COMPARE = 30


@dataclass(frozen=True)
class Lapse:
    kind: str
    case_name: str
    flagged: Callable[[Sequence[Call], datetime], _Flagged]
    share: Callable[[Thresholds], float | None]
    """Of the runs that would have been good before, more than this must be bad."""
    fewest: Callable[[Thresholds], int]
    words: str

    def find(self, evidence: Evidence, limits: Thresholds) -> Alarm | None:
        if (share := self.share(limits)) is None:
            return None
        flagged = self.flagged(evidence.history + evidence.recent, evidence.now)
        if not any(flags := [bad for _, bad in flagged]):
            return None
        reach = max(_REACH, sum(call.time >= evidence.recent[0].time for call, _ in flagged))
        if not (found := _change(flags, reach, share, self.fewest(limits))):
            return None
        usual = (sum(flags) - found.bad) / (len(flags) - found.calls)
        bad = [call for call, flag in flagged[-found.calls :] if flag]
        message = (
            f"{found.bad:,} of {found.calls:,} recent runs {self.words} "
            f"({found.bad / found.calls:.0%}, against {usual:.0%} before)"
        )
        return Alarm(message, bad[-1].trace_id, bad[0].time, True, usual)

    def ending(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        if (share := self.share(limits)) is None:
            return None
        flagged = self.flagged(series.calls, series.now)
        since = (pair for pair in flagged if pair[0].time >= incident.began_at)
        return ending_by_flags(incident, since, _above(incident.usual or 0, share))


class Unfinished(Lapse):
    def find(self, evidence: Evidence, limits: Thresholds) -> Alarm | None:
        return super().find(evidence, limits) or self._never_ending(evidence, limits)

    def _never_ending(self, evidence: Evidence, limits: Thresholds) -> Alarm | None:
        """Judge an action that has no sound past to compare with, by the threshold alone.

        How long its runs take may not be known, so one that still calls tools is left out.
        """
        if (share := self.share(limits)) is None or evidence.was_accepted:
            return None
        due = [call for call, _ in self.flagged(evidence.history + evidence.recent, evidence.now)]
        in_window = sum(call.time >= evidence.recent[0].time for call in due)
        reach = max(_REACH, in_window)
        before, latest = due[:-reach], due[-reach:]
        if len(before) >= _ENOUGH_TO_COMPARE and sum(map(_has_no_end, before)) <= share * len(
            before
        ):
            return None
        if hung := list(filter(_has_no_end, latest)):
            active = evidence.still_active()
            hung = [call for call in hung if call.trace_id not in active]
        if len(hung) < self.fewest(limits) or len(hung) <= share * len(latest):
            return None
        message = (
            f"{len(hung):,} of {len(latest):,} recent runs have not ended "
            f"({len(hung) / len(latest):.0%}); they hang, or their root spans are not exported"
        )
        return Alarm(message, hung[-1].trace_id, hung[0].time, True)


def _has_no_end(call: Call) -> bool:
    return call.failed is None and call.duration_ms is None and call.output_length is None


def _change(flags: list[bool], reach: int, share: float, fewest: int) -> Stretch | None:
    """Find the latest runs that are least like all those before them, which were mostly good."""
    found, bad, all_bad = [], 0, sum(flags)
    for calls, flag in enumerate(reversed(flags[1:][-reach:]), 1):
        bad += flag
        if flag and bad >= fewest:
            before = len(flags) - calls
            usual = (all_bad - bad) / before
            if usual < MOST and bad > _above(usual, share) * calls:
                found.append(Stretch(surprise(bad, calls, all_bad - bad, before), calls, bad))
    worst = max(found, default=None)
    return worst if worst and worst.surprise >= needed_surprise(len(flags) - worst.calls) else None


def _above(usual: float, share: float) -> float:
    return usual + share * (1 - usual)


def _unanswered(calls: Sequence[Call], _: datetime) -> _Flagged:
    return [(call, call.output_length is None) for call in calls if call.failed is False]


def _unfinished(calls: Sequence[Call], now: datetime) -> _Flagged:
    """Good runs are left out for as long as bad ones could be running, or they would hide them.

    All are placed by their starts, which is all that a hung one has.
    An answer that was cut short to nothing is the business of the check on sizes.
    """
    longest = max((call.duration_ms or 0 for call in calls if call.failed is False), default=0)
    patience = max(STILL_RUNNING.total_seconds(), 2 * longest / 1000)
    due = now - timedelta(seconds=min(patience, MEMORY.total_seconds()))
    started = sorted(map(Call.by_its_start, calls), key=attrgetter("time"))
    return [(c, c.failed is None and c.output_length != 0) for c in started if c.time <= due]


NO_ANSWER = Lapse(
    "output_size",
    "no answer",
    _unanswered,
    lambda limits: limits.output_shrink and _UNANSWERED,
    lambda _: SUSTAINED,
    "ended with no answer recorded",
)
UNFINISHED = Unfinished(
    "error_rate",
    "unfinished",
    _unfinished,
    lambda limits: limits.error_rate,
    lambda limits: limits.min_calls,  # a restart leaves a few
    "stopped short or have not ended",
)
