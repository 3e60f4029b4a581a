"""Opening and closing incidents, from what the checks find.

An open incident raises no second alert, and closes only on evidence that the fault is over: silence
is no recovery. Nothing here touches the store, so weeks of traffic can be simulated in memory.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from heeler_monitor._watchdog.checks.alarm import Alarm, Check
from heeler_monitor._watchdog.checks.drift import COST, LATENCY, OUTPUT_SIZE, TOKENS, tokens_explain
from heeler_monitor._watchdog.checks.failures import ErrorRate, RepeatedFailure
from heeler_monitor._watchdog.checks.lapses import NO_ANSWER, UNFINISHED
from heeler_monitor._watchdog.checks.same_input import SameInput
from heeler_monitor._watchdog.checks.silence import silence
from heeler_monitor._watchdog.checks.verdicts import Verdict, case_alarm, shows_recovery
from heeler_monitor._watchdog.incidents import LOOKBACK, Incident, Topic
from heeler_monitor._watchdog.series import Observations, Series
from heeler_monitor._watchdog.thresholds import Settings

_TOOL_CHECKS: list[Check] = [ErrorRate(), RepeatedFailure(), OUTPUT_SIZE, LATENCY]
# A tool is meant to answer differently as the world changes, and it uses no tokens.
_RUN_CHECKS: list[Check] = [*_TOOL_CHECKS, NO_ANSWER, UNFINISHED, SameInput(), TOKENS, COST]


class Judge:
    """Decides one pass. Each ``on_`` method yields the incidents that are new or have changed.

    A new incident has no id. The ``known`` incidents are given oldest first.
    """

    def __init__(self, known: Iterable[Incident], settings: Settings, now: datetime) -> None:
        self.now = now
        self._settings = settings
        self._known: dict[Topic, list[Incident]] = {}
        for incident in known:
            self._known.setdefault(incident.topic, []).append(incident)

    def on_series(self, series: Series) -> Iterator[Incident]:
        """Run every check on the calls of one action."""
        if not series.calls:
            return
        thresholds = self._settings.of(series.action.agent)
        until = series.calls[-1].time
        open_kinds: set[str] = set()
        for check in _TOOL_CHECKS if series.action.is_tool else _RUN_CHECKS:
            topic = Topic(*series.action, check.kind, check.case_name)
            if incident := self._open_on(topic):
                open_kinds.add(check.kind)
                if recovered := check.recovery(series, incident, thresholds):
                    yield replace(recovered, recovered_at=self.now, judged_until=until)
            elif alarm := self._new_alarm(check, topic, series, open_kinds):
                open_kinds.add(check.kind)
                yield self._new_incident(topic, alarm, until)

    def on_silence(
        self, agent: str, last_run: datetime, read_starts: Callable[[], Sequence[datetime]]
    ) -> Iterator[Incident]:
        """Judge the time since an agent last ran. Its runs' starts are read only if need be."""
        topic = Topic(agent, None, False, "silence")
        if incident := self._open_on(topic):
            if last_run > incident.judged_until:
                yield replace(incident, recovered_at=self.now)
            return
        shortest = self._settings.of(agent).silence
        if shortest is None or not shortest <= self.now - last_run <= max(LOOKBACK, 2 * shortest):
            return
        if any(last_run <= incident.judged_until for incident in self._past(topic)):
            return  # this silence has been reported, and accepted
        if message := silence(read_starts(), self.now):
            yield self._new_incident(topic, Alarm(message, None, last_run), last_run)

    def on_verdicts(
        self, topic: Topic, verdicts: list[Verdict], pass_threshold: float
    ) -> Iterator[Incident]:
        """Judge what one case of a suite made of one action's runs."""
        if latest := self._latest(topic):
            verdicts = [verdict for verdict in verdicts if verdict.scored_at > latest.judged_until]
        if not verdicts:
            return
        alarm = case_alarm(verdicts, topic.case_name or "", pass_threshold)
        until = verdicts[-1].scored_at
        incident = self._open_on(topic)
        if incident is None:
            if alarm:
                yield self._new_incident(topic, alarm, until)
        elif alarm:  # the count of passing runs starts again
            yield replace(incident, judged_until=until, trace_id=alarm.trace_id)
        elif shows_recovery(verdicts, incident.trace_id):
            yield replace(incident, judged_until=until, recovered_at=self.now)

    def on_idle_case(self, case: str, message: str | None) -> Iterator[Incident]:
        """Open an incident for a case that matches no run, or close it if ``message`` is None."""
        topic = _idle_topic(case)
        incident = self._open_on(topic)
        if message is None:
            if incident:
                yield replace(incident, recovered_at=self.now)
        elif not self.has_reported_idle(case, message):
            if incident:
                yield replace(incident, message=message)
            else:
                yield self._new_incident(topic, Alarm(message, None, self.now), self.now)

    def has_reported_idle(self, case: str, message: str) -> bool:
        """Say whether there is an alert, open or accepted, that the case matches no run."""
        latest = self._latest(_idle_topic(case))
        if latest is None or latest.message != message:
            return False
        return latest.accepted or not latest.recovered_at

    def _new_alarm(
        self, check: Check, topic: Topic, series: Series, open_kinds: set[str]
    ) -> Alarm | None:
        """Run a check, but keep quiet about what would only repeat another incident.

        A change in the size of all answers also changes it for each repeated input, and more tokens
        also cost more.
        """
        past = self._past(topic)
        if isinstance(check, SameInput):
            if OUTPUT_SIZE.kind in open_kinds:
                return None
            past = past + self._past(topic._replace(kind=OUTPUT_SIZE.kind))
        elif check.kind in open_kinds:
            return None
        elif check is COST:
            of_tokens = self._past(topic._replace(kind=TOKENS.kind))
            past = past + [incident for incident in of_tokens if incident.recovered_at]

        seen = Observations(series, past)
        thresholds = self._settings.of(topic.agent)
        alarm = check.find(seen, thresholds) if seen.recent else None
        if alarm and check is COST and TOKENS.kind in open_kinds:
            return None if tokens_explain(alarm, seen, thresholds) else alarm
        return alarm

    def _new_incident(self, topic: Topic, alarm: Alarm, judged_until: datetime) -> Incident:
        fields = topic._asdict() | alarm._asdict()
        return Incident(**fields, opened_at=self.now, judged_until=judged_until)

    def _past(self, topic: Topic) -> list[Incident]:
        return self._known.get(topic, [])

    def _latest(self, topic: Topic) -> Incident | None:
        past = self._past(topic)
        return past[-1] if past else None

    def _open_on(self, topic: Topic) -> Incident | None:
        latest = self._latest(topic)
        return latest if latest and not latest.recovered_at else None


def _idle_topic(case: str) -> Topic:
    return Topic("", None, False, "suite", case)
