"""From what the checks find to incidents that open and recover. Nothing here touches the store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from heeler_monitor._watchdog.checks.alarm import Alarm, Check
from heeler_monitor._watchdog.checks.drift import COST, LATENCY, OUTPUT_SIZE, TOKENS, tokens_explain
from heeler_monitor._watchdog.checks.failures import ErrorRate, RepeatedFailure
from heeler_monitor._watchdog.checks.lapses import NO_ANSWER, UNFINISHED
from heeler_monitor._watchdog.checks.same_input import SameInput
from heeler_monitor._watchdog.checks.silence import silence
from heeler_monitor._watchdog.checks.verdicts import Verdict, failing, shows_recovery
from heeler_monitor._watchdog.incidents import Incident, Topic
from heeler_monitor._watchdog.series import MEMORY, Evidence, Series
from heeler_monitor._watchdog.thresholds import Limits

_OF_TOOLS: list[Check] = [ErrorRate(), RepeatedFailure(), OUTPUT_SIZE, LATENCY]
# A tool is meant to answer differently as the world changes, and it uses no tokens.
_OF_RUNS: list[Check] = [*_OF_TOOLS, NO_ANSWER, UNFINISHED, SameInput(), TOKENS, COST]


def topic_of_idle(case: str) -> Topic:
    return Topic("", None, False, "suite", case)


class Judge:
    """Its methods yield incidents that are new, which have no id, or that have changed."""

    def __init__(self, known: Iterable[Incident], limits: Limits, now: datetime) -> None:
        """``known`` is oldest first."""
        self.now, self._limits = now, limits
        self._known: dict[Topic, list[Incident]] = {}
        for incident in known:
            self._known.setdefault(incident.topic, []).append(incident)

    def past(self, topic: Topic) -> list[Incident]:
        return self._known.get(topic, [])

    def open_on(self, topic: Topic) -> Incident | None:
        return next((i for i in self.past(topic)[-1:] if not i.recovered_at), None)

    def opened(self, topic: Topic, alarm: Alarm, judged_until: datetime) -> Incident:
        known = topic._asdict() | alarm._asdict()
        return Incident(**known, opened_at=self.now, judged_until=judged_until)

    def series(self, series: Series) -> Iterator[Incident]:
        if not series.calls:
            return
        limits, until = self._limits.of(series.action.agent), series.calls[-1].time
        troubled: set[str] = set()
        for check in _OF_TOOLS if series.action.is_tool else _OF_RUNS:
            topic = Topic(*series.action, check.kind, check.case_name)
            if incident := self.open_on(topic):
                troubled.add(check.kind)
                if ended := check.ending(series, incident, limits):
                    yield replace(ended, recovered_at=self.now, judged_until=until)
            elif alarm := self._news(check, topic, series, troubled):
                troubled.add(check.kind)
                yield self.opened(topic, alarm, until)

    def _news(self, check: Check, topic: Topic, series: Series, troubled: set[str]) -> Alarm | None:
        """Keep quiet about what would only repeat an alert of the ``troubled`` kinds."""
        limits, past = self._limits.of(topic.agent), self.past(topic)
        is_same_input = isinstance(check, SameInput)
        if (OUTPUT_SIZE.kind if is_same_input else check.kind) in troubled:
            return None
        if is_same_input:
            past = past + self.past(topic._replace(kind=OUTPUT_SIZE.kind))
        elif check is COST:
            tokens = self.past(topic._replace(kind=TOKENS.kind))
            past = past + [incident for incident in tokens if incident.recovered_at]
        evidence = Evidence(series, past)
        alarm = check.find(evidence, limits) if evidence.recent else None
        if alarm and check is COST and TOKENS.kind in troubled:
            return None if tokens_explain(alarm, evidence, limits) else alarm
        return alarm

    def agent(
        self, agent: str, last_run: datetime, starts: Callable[[], Sequence[datetime]]
    ) -> Iterator[Incident]:
        topic, shortest = Topic(agent, None, False, "silence"), self._limits.of(agent).silence
        if incident := self.open_on(topic):
            if last_run > incident.judged_until:
                yield replace(incident, recovered_at=self.now)
            return
        if shortest is None or not shortest <= self.now - last_run <= max(MEMORY, 2 * shortest):
            return
        is_new = all(last_run > incident.judged_until for incident in self.past(topic))
        if is_new and (why := silence(starts(), self.now)):
            yield self.opened(topic, Alarm(why, None, last_run), last_run)

    def was_told(self, case: str, why: str) -> bool:
        """Say whether there is an alert, open or accepted, that the case takes no run."""
        latest = self.past(topic_of_idle(case))[-1:]
        return any(i.message == why and (i.accepted or not i.recovered_at) for i in latest)

    def idle_case(self, case: str, why: str | None) -> Iterator[Incident]:
        """``why`` is None if the case takes some run."""
        incident = self.open_on(topic := topic_of_idle(case))
        if why is None:
            if incident:
                yield replace(incident, recovered_at=self.now)
        elif not self.was_told(case, why):
            new = self.opened(topic, Alarm(why, None, self.now), self.now)
            yield replace(incident, message=why) if incident else new

    def case(self, topic: Topic, verdicts: list[Verdict], threshold: float) -> Iterator[Incident]:
        for latest in self.past(topic)[-1:]:
            verdicts = [verdict for verdict in verdicts if verdict.scored_at > latest.judged_until]
        if not verdicts:
            return
        alarm, until = failing(verdicts, topic.case_name or "", threshold), verdicts[-1].scored_at
        if not (incident := self.open_on(topic)):
            if alarm:
                yield self.opened(topic, alarm, until)
        elif alarm:  # the count of passing runs starts again
            yield replace(incident, judged_until=until, trace_id=alarm.trace_id)
        elif shows_recovery(verdicts, incident.trace_id):
            yield replace(incident, judged_until=until, recovered_at=self.now)
