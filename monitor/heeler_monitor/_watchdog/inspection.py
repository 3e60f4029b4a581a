"""One look at the store, after which its incidents are up to date."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from threading import Event

from sqlalchemy import Connection

from heeler_monitor._store.database import Database
from heeler_monitor._store.indexing import index
from heeler_monitor._store.unended import file_unended
from heeler_monitor._watchdog import ledger, reading
from heeler_monitor._watchdog.checks.lapses import UNFINISHED
from heeler_monitor._watchdog.checks.verdicts import FEWEST_FOR_A_SHARE
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.judging import Judge
from heeler_monitor._watchdog.scoring import Scored, Suite, unmatched, why_idle
from heeler_monitor._watchdog.series import MEMORY, Action
from heeler_monitor._watchdog.thresholds import Limits


@dataclass
class Seen:
    agents: list[str] = field(default_factory=list)
    runs: int = 0
    tool_calls: int = 0
    scored: Scored | None = None


@dataclass(frozen=True)
class Inspector:
    database: Database
    window: timedelta = timedelta(hours=2)
    limits: Limits = field(default_factory=Limits)
    suite: Suite | None = None
    stop: Event = field(default_factory=Event)

    def inspect(self, now: datetime) -> Seen:
        index(self.database)
        seen, start = Seen(), now - self.window
        scored_since = start
        if self.suite:
            with self.database.reading() as connection:
                scored_since = self.suite.since(connection, start)
            seen.scored = self.suite.score(self.database, scored_since, now, self.stop)
        self._file_unended(start, now)
        with self.database.reading() as connection:
            known = ledger.remembered(connection, now)
            judge = Judge(known, self.limits, now)
            still_open = [incident for incident in known if not incident.recovered_at]
            changes = [
                *self._actions(connection, judge, still_open, seen),
                *self._agents(connection, judge, seen),
                *self._cases(connection, judge, still_open, scored_since),
                *self._idle_cases(connection, judge, seen),
            ]
        ledger.record(self.database, changes, known, now)
        return seen

    def _file_unended(self, start: datetime, now: datetime) -> None:
        """Until a run of some agent finishes, its hung ones raise an alert under another name.

        No good run will ever come under that name, so the incident ends when they are filed anew.
        """
        with self.database.reading() as connection:
            known = ledger.remembered(connection, now)
        topic = UNFINISHED.kind, UNFINISHED.case_name
        hanging = [i for i in known if (i.kind, i.case_name) == topic and not i.recovered_at]
        file_unended(self.database, min([start, *(incident.began_at for incident in hanging)]))
        with self.database.reading() as connection:
            moved = [i for i in hanging if reading.example_has_moved(connection, i)]
        ledger.record(self.database, [replace(i, recovered_at=now) for i in moved], known, now)

    def _actions(
        self, connection: Connection, judge: Judge, still_open: list[Incident], seen: Seen
    ) -> Iterator[Incident]:
        troubled = [Action(i.agent, i.action, i.is_tool) for i in still_open if i.action]
        for series in reading.series_in(connection, judge.now - self.window, judge.now, troubled):
            count = len(series.since(series.start))
            seen.tool_calls += count * series.action.is_tool
            seen.runs += count * (not series.action.is_tool)
            yield from judge.series(series)

    def _agents(self, connection: Connection, judge: Judge, seen: Seen) -> Iterator[Incident]:
        for agent, last in sorted(reading.last_runs(connection, judge.now).items()):
            seen.agents.append(agent)
            yield from judge.agent(agent, last, partial(reading.starts, connection, agent, last))

    def _cases(
        self, connection: Connection, judge: Judge, still_open: list[Incident], since: datetime
    ) -> Iterator[Incident]:
        if not self.suite:
            return
        # The runs of a rare agent, passing or not, add up over more than a window.
        failing = (i for i in still_open if i.kind == "suite" and i.action is not None)
        waiting = {i.topic: i.judged_until for i in failing if i.case_name in self.suite.cases}
        found = self.suite.verdicts(connection, min([since, *waiting.values()]))
        for topic, verdicts in found.items():
            threshold = self.suite.cases[topic.case_name or ""].pass_threshold
            if topic not in waiting:
                verdicts = [verdict for verdict in verdicts if verdict.scored_at >= since]
                too_few = threshold < 1 and len(verdicts) < FEWEST_FOR_A_SHARE
                if too_few and any(verdict.failure for verdict in verdicts):
                    latest = self.suite.verdicts(connection, judge.now - MEMORY, topic)
                    verdicts = latest.get(topic, verdicts)[-FEWEST_FOR_A_SHARE:]
            yield from judge.case(topic, verdicts, threshold)

    def _idle_cases(self, connection: Connection, judge: Judge, seen: Seen) -> Iterator[Incident]:
        if not (self.suite and seen.agents):  # an empty store is an error of its own
            return
        whys = {name: why_idle(name, case) for name, case in self.suite.cases.items()}
        told = {name for name, why in whys.items() if judge.was_told(name, why)}
        idle = unmatched(connection, self.suite, told, judge.now)
        for name, why in whys.items():
            yield from judge.idle_case(name, why if name in idle else None)
