"""One look at the store, after which its incidents are up to date.

All that is judged is read in one transaction, so it is of one moment. No alert is sent from here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from threading import Event

from sqlalchemy import Connection

from heeler_monitor._store.database import Database
from heeler_monitor._store.indexing import index
from heeler_monitor._store.unended import file_unended
from heeler_monitor._watchdog.checks.lapses import UNFINISHED
from heeler_monitor._watchdog.checks.verdicts import FEWEST_FOR_A_SHARE
from heeler_monitor._watchdog.incidents import LOOKBACK, Incident, recent_incidents, record_changes
from heeler_monitor._watchdog.judging import Judge
from heeler_monitor._watchdog.reading import example_has_moved, last_runs, read_series, run_starts
from heeler_monitor._watchdog.scoring import Scored, Suite, idle_message
from heeler_monitor._watchdog.series import Action
from heeler_monitor._watchdog.thresholds import Settings


@dataclass
class PassTotals:
    """What a pass looked at, for its summary."""

    agents: list[str] = field(default_factory=list)
    runs: int = 0
    tool_calls: int = 0
    scored: Scored | None = None


@dataclass(frozen=True)
class Inspector:
    """What stays the same from one pass to the next. ``stop`` cuts a slow pass short."""

    database: Database
    window: timedelta = timedelta(hours=2)
    settings: Settings = field(default_factory=Settings)
    suite: Suite | None = None
    stop: Event = field(default_factory=Event)

    def inspect(self, now: datetime) -> PassTotals:
        index(self.database)
        totals = PassTotals()
        window_start = now - self.window
        scored_since = window_start
        if self.suite:
            with self.database.reading() as connection:
                scored_since = self.suite.start_of_scoring(connection, window_start)
            totals.scored = self.suite.score(self.database, scored_since, now, self.stop)
        self._file_unended(window_start, now)

        with self.database.reading() as connection:
            known = recent_incidents(connection, now)
            judge = Judge(known, self.settings, now)
            still_open = [incident for incident in known if not incident.recovered_at]
            changes = [
                *self._judge_actions(connection, judge, still_open, totals),
                *_judge_silences(connection, judge, totals),
            ]
            if self.suite:
                changes += _judge_cases(connection, judge, self.suite, still_open, scored_since)
                if totals.agents:  # an empty store is an error of its own
                    changes += _judge_idle_cases(connection, judge, self.suite)
        record_changes(self.database, changes, known, now)
        return totals

    def _file_unended(self, window_start: datetime, now: datetime) -> None:
        """File the unended runs, and close the incidents whose hung runs moved to another name.

        Until one of an agent's runs finishes, its hung runs raise an alert under a guessed name. No
        good run will ever come under that name, so nothing else would close the incident.
        """
        with self.database.reading() as connection:
            known = recent_incidents(connection, now)
        hanging = [
            incident
            for incident in known
            if incident.kind == UNFINISHED.kind
            and incident.case_name == UNFINISHED.case_name
            and not incident.recovered_at
        ]
        file_unended(self.database, min([window_start, *(hung.began_at for hung in hanging)]))
        if hanging:
            with self.database.reading() as connection:
                moved = [hung for hung in hanging if example_has_moved(connection, hung)]
            ended = [replace(incident, recovered_at=now) for incident in moved]
            record_changes(self.database, ended, known, now)

    def _judge_actions(
        self, connection: Connection, judge: Judge, still_open: list[Incident], totals: PassTotals
    ) -> Iterator[Incident]:
        with_incidents = [Action(i.agent, i.action, i.is_tool) for i in still_open if i.action]
        for series in read_series(connection, judge.now - self.window, judge.now, with_incidents):
            count = len(series.since(series.start))
            if series.action.is_tool:
                totals.tool_calls += count
            else:
                totals.runs += count
            yield from judge.on_series(series)


def _judge_silences(connection: Connection, judge: Judge, totals: PassTotals) -> Iterator[Incident]:
    for agent, last in sorted(last_runs(connection, judge.now).items()):
        totals.agents.append(agent)
        yield from judge.on_silence(agent, last, partial(run_starts, connection, agent, last))


def _judge_cases(
    connection: Connection, judge: Judge, suite: Suite, still_open: list[Incident], since: datetime
) -> Iterator[Incident]:
    """Judge each case's verdicts. For a rare agent, those from before the window count too."""
    open_since = {
        incident.topic: incident.judged_until
        for incident in still_open
        if incident.kind == "suite"
        and incident.action is not None
        and incident.case_name in suite.cases
    }
    for topic, verdicts in suite.verdicts(connection, min([since, *open_since.values()])).items():
        threshold = suite.cases[topic.case_name or ""].pass_threshold
        if topic not in open_since:
            verdicts = [verdict for verdict in verdicts if verdict.scored_at >= since]
            are_too_few = threshold < 1 and len(verdicts) < FEWEST_FOR_A_SHARE
            if are_too_few and any(verdict.failure for verdict in verdicts):
                with_earlier = suite.verdicts(connection, judge.now - LOOKBACK, topic)
                verdicts = with_earlier.get(topic, verdicts)[-FEWEST_FOR_A_SHARE:]
        yield from judge.on_verdicts(topic, verdicts, threshold)


def _judge_idle_cases(connection: Connection, judge: Judge, suite: Suite) -> Iterator[Incident]:
    messages = {name: idle_message(name, case) for name, case in suite.cases.items()}
    reported = {name for name in messages if judge.has_reported_idle(name, messages[name])}
    idle = suite.idle_cases(connection, reported, judge.now)
    for name, message in messages.items():
        yield from judge.on_idle_case(name, message if name in idle else None)
