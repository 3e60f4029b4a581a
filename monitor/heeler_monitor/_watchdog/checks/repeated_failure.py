"""One call failing again and again."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import pairwise

from heeler_monitor._watchdog.checks.alarm import Alarm
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.series import Call, Evidence, Series
from heeler_monitor._watchdog.thresholds import Thresholds
from heeler_monitor._watchdog.wording import latest_error, spoken

_SHORTEST_PAUSE, _GAPS_IN_A_PAUSE = timedelta(minutes=10), 3


class RepeatedFailure:
    kind, case_name = "repeated_failure", None

    def find(self, evidence: Evidence, limits: Thresholds) -> Alarm | None:
        if (limit := limits.repeated_failure) is None:
            return None
        calls = evidence.recent
        if len(calls) < limit:  # a rare action never has that many in one window
            calls = (evidence.history + calls)[-limit:]
        streak = max((streak for streak, _ in _streaks(calls)), key=len, default=[])
        if len(streak) < limit:
            return None
        message = (
            f"the same call failed {len(streak):,} times in a row, "
            f"in {spoken(streak[-1].time - streak[0].time)}{latest_error(streak[-1].error)}"
        )
        return Alarm(message, streak[-1].trace_id, streak[0].time, sustained=True)

    def ending(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        """Each such call has worked since, or has been given up while others worked."""
        calls = series.since(incident.began_at)
        worked = max((call.time for call in calls if call.failed is False), default=None)
        if limits.repeated_failure is None or not worked or worked <= incident.judged_until:
            return None
        for streak, ended in _streaks(calls):
            if len(streak) >= limits.repeated_failure and not ended:
                gap = max(b.time - a.time for a, b in pairwise(streak[-10:]))
                if worked - streak[-1].time < max(_SHORTEST_PAUSE, _GAPS_IN_A_PAUSE * gap):
                    return None
        return incident


def _streaks(calls: Iterable[Call]) -> Iterator[tuple[list[Call], bool]]:
    """Yield each input's failures in a row, and whether a success ended them."""
    going: dict[str, list[Call]] = {}
    for call in calls:
        if call.failed and call.input_hash is not None:
            going.setdefault(call.input_hash, []).append(call)
        elif call.failed is False and call.input_hash in going:
            yield going.pop(call.input_hash), True
    yield from ((streak, False) for streak in going.values())
