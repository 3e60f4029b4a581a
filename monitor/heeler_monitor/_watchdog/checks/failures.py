"""WRITE THIS DOCSTRING."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import groupby, pairwise, takewhile

from heeler_monitor._watchdog.checks.alarm import Alarm, ending_by_flags
from heeler_monitor._watchdog.checks.chance import surprise, worst_stretch
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.series import Call, Evidence, Series
from heeler_monitor._watchdog.thresholds import Thresholds
from heeler_monitor._watchdog.wording import latest_error, spoken
from heeler_toolkit.internals import counted

# FORMER MODULE error_rate: Too many calls failing.

_SURPRISING = 9.5
_FEWEST_IN_A_STRETCH = 6
_BRIEF, _MOST_IN_A_HICCUP, _RETRIES = timedelta(minutes=1), 20, 2


class ErrorRate:
    kind, case_name = "error_rate", None

    def find(self, evidence: Evidence, limits: Thresholds) -> Alarm | None:
        recent, limit = _concluded(evidence.recent), limits.error_rate
        history, flags = _flags(_concluded(evidence.history)), _flags(recent)
        if limit is None or not any(flags):
            return None
        fewest = max(limits.min_calls, _FEWEST_IN_A_STRETCH)
        if len(flags) < limits.min_calls:
            return _never_works(_concluded(evidence.history) + recent, fewest)
        half = 0 if len(history) >= len(flags) else len(flags) // 2  # it adds to a short history
        before = _excused(history + flags[:half], limit)
        stretch = worst_stretch(flags[half:], *before, share=limit, fewest_bad=fewest)
        if stretch and surprise(*_independent(recent[-stretch.calls :]), *before) >= _SURPRISING:
            first = len(recent) - stretch.calls
            while first and flags[first - 1]:  # it may have begun in the half that stood in
                first -= 1
            recent = recent[first:]
        elif sum(flags) <= limit * len(flags) or _is_luck(recent, history, limit):
            return None
        return _alarm(recent, history, fewest)

    def ending(self, series: Series, incident: Incident, limits: Thresholds) -> Incident | None:
        if limits.error_rate is None:
            return None
        calls = _concluded(series.since(incident.began_at))
        return ending_by_flags(incident, zip(calls, _flags(calls), strict=True), limits.error_rate)


def _never_works(calls: list[Call], fewest: int) -> Alarm | None:
    """A rare action never has enough calls in one window. Failures in a burst count as one."""
    streak = list(takewhile(lambda call: call.failed, reversed(calls)))[::-1]
    if 1 + sum(b.time - a.time >= _BRIEF for a, b in pairwise(streak)) < fewest:
        return None
    return _alarm(streak, _flags(calls[: -len(streak)]), fewest)


def _alarm(calls: list[Call], history: list[bool], fewest: int) -> Alarm:
    failed = [call for call in calls if call.failed]
    usually = f", against {sum(history) / len(history):.0%} before" if history else ""
    message = (
        f"{len(failed):,} of the last {counted(len(calls), 'call')} failed "
        f"({len(failed) / len(calls):.0%}{usually}){latest_error(failed[-1].error)}"
    )
    return Alarm(message, failed[-1].trace_id, failed[0].time, len(failed) >= fewest)


def _concluded(calls: list[Call]) -> list[Call]:
    return [call for call in calls if call.failed is not None]


def _flags(calls: Iterable[Call]) -> list[bool]:
    return [bool(call.failed) for call in calls]


def _is_luck(calls: list[Call], history: list[bool], limit: float) -> bool:
    """An action that fails now and then will at times fail twice in six calls."""
    if not 0 < sum(history) <= limit * len(history):
        return False
    return surprise(*_independent(calls), *_excused(history, limit)) < _SURPRISING


def _independent(calls: list[Call]) -> tuple[int, int]:
    """Count failures and calls, less the failures that only echo another.

    Those are a call's first retries, and most of the worst outage if it was brief and is over.
    """
    echoes: set[int] = set()
    tries: dict[str | None, list[datetime]] = {}
    for at, call in enumerate(calls):
        earlier = tries.pop(call.input_hash, [])
        if call.failed and call.input_hash is not None:
            earlier = earlier if earlier and call.time - earlier[-1] < _BRIEF / 2 else []
            tries[call.input_hash] = [*earlier[-_RETRIES - 1 :], call.time]
            echoes.update([at] if 0 < len(earlier) <= _RETRIES else [])
    alike = [list(group) for _, group in groupby(range(len(calls)), lambda at: calls[at].failed)]
    outages = (group for group in alike[:-1] if calls[group[0]].failed)
    brief = (group for group in outages if calls[group[-1]].time - calls[group[0]].time < _BRIEF)
    echoes.update(max(brief, key=len, default=[])[1:_MOST_IN_A_HICCUP])
    return sum(_flags(calls)) - len(echoes), len(calls) - len(echoes)


def _excused(history: list[bool], limit: float) -> tuple[float, int]:
    """However often an action has failed, that excuses only so much."""
    return min(sum(history), limit / 2 * len(history)), len(history)


# FORMER MODULE repeated_failure: One call failing again and again.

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
