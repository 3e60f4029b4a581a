"""Scoring a suite on each new or changed run, once, and finding the cases that match no run.

A verdict is stored with the suite's hash and the run's revision. So a run is scored again when more
of it arrives or the suite is edited, and several watchers share the work. A run that cannot be read
fails every case, since there is no telling which it is for.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from threading import Event
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Select, func, select

from heeler import AgentTrace, EvalRun, HeelerError, NoSensitiveDataLeaked, TestCase
from heeler_monitor._store.database import Database, in_batches, upsert
from heeler_monitor._store.errors import StoreError
from heeler_monitor._store.fetching import RawRun, read_raw_runs
from heeler_monitor._store.tables import Pending, runs, storable, verdicts
from heeler_monitor._watchdog.checks.verdicts import Failure, Verdict
from heeler_monitor._watchdog.incidents import LONGEST_MESSAGE, LOOKBACK, Topic
from heeler_monitor._watchdog.leases import Lease
from heeler_monitor._watchdog.reading import QUIET, has_all_arrived
from heeler_monitor._watchdog.series import STILL_RUNNING
from heeler_monitor._watchdog.wording import excerpt
from heeler_toolkit.internals import (
    CaseMatcher,
    Checker,
    PatternTimeoutError,
    checks_with_secrets,
    shorten,
    suite_hash,
    why_unmatched,
)

_MOST_VERDICTS_OF_AN_ACTION = 1000
_MOST_RUNS_TRIED_FOR_A_MATCH = 2000
_LONGEST_REASON = 300

_Outcomes = dict[str, Failure | None]
"""What each case that matched a run made of it. None is a pass."""


class Scored(NamedTuple):
    runs: int = 0
    unmatched: int = 0
    """How many of them no case matched."""


class Suite:
    """The cases that a watcher scores, and their stored verdicts."""

    def __init__(self, items: Sequence[TestCase | EvalRun]) -> None:
        cases = [_watchable(item) for item in items]
        masked_by = [*checks_with_secrets(cases), NoSensitiveDataLeaked()]
        self.cases = {storable(case.name): case for case in cases}
        self._checkers = {name: Checker(case, masked_by) for name, case in self.cases.items()}
        self._matcher = CaseMatcher(cases)
        self._id = suite_hash(cases)

    def start_of_scoring(self, connection: Connection, window_start: datetime) -> datetime:
        """Return the window's start, or the last scoring if earlier, so that no run is missed."""
        return min(window_start, self._last_scored(connection) or window_start)

    def score(self, database: Database, since: datetime, now: datetime, stop: Event) -> Scored:
        """Score the runs that are due. If another watcher is at it, wait for its verdicts."""
        scored = 0
        unmatched = 0
        with Lease(database, f"suite {self._id}") as lease:
            if not lease.take(stop):
                return Scored()
            with database.reading() as connection:
                ids = connection.scalars(self._select_due(since, now)).all()
            for batch in in_batches(ids, 50):
                with database.reading() as connection:
                    found = read_raw_runs(connection, batch)
                done = []
                for run in found.values():
                    if stop.is_set() or not lease.holds():
                        break
                    done.append((run, self._outcomes(run)))
                if done:
                    self._store_verdicts(database, done, now)
                scored += len(done)
                unmatched += sum(not outcomes for _, outcomes in done)
                if len(done) < len(found):
                    break
        return Scored(scored, unmatched)

    def verdicts(
        self, connection: Connection, since: datetime, of: Topic | None = None
    ) -> dict[Topic, list[Verdict]]:
        """Return each topic's verdicts, oldest first. ``of`` limits them to one action's latest."""
        query = (
            select(verdicts, runs.c.agent, runs.c.action)
            .join(runs)
            .where(verdicts.c.suite == self._id, verdicts.c.scored_at >= since)
            .order_by(verdicts.c.scored_at.desc(), runs.c.time.desc())
        )
        if of:
            query = query.where(runs.c.agent == of.agent, runs.c.action == of.action)
            query = query.limit(_MOST_VERDICTS_OF_AN_ACTION)
        found: dict[Topic, list[Verdict]] = {}
        for row in reversed(connection.execute(query).all()):
            for name, failure in _decode(row.cases).items():
                topic = Topic(row.agent, row.action, False, "suite", name)
                found.setdefault(topic, []).append(Verdict(row.scored_at, row.trace_id, failure))
        return found

    def idle_cases(
        self, connection: Connection, reported: Collection[str], now: datetime
    ) -> set[str]:
        """Return the cases that have scored no run lately, and match none that is stored.

        The search is slow, so it is not made again for a case that has been ``reported``.
        """
        idle = self.cases.keys() - self._cases_that_scored(connection, now - LOOKBACK)
        sought = idle.difference(reported)
        return idle.intersection(reported) | self._without_a_stored_run(connection, sought)

    def _select_due(self, since: datetime, now: datetime) -> Select[str]:
        """Select the runs to score. One that has not ended is scored after a long silence."""
        is_scored = select(verdicts.c.trace_id).filter_by(
            trace_id=runs.c.id, suite=self._id, revision=runs.c.revision
        )
        has_ended = (runs.c.status != "incomplete") & has_all_arrived(now - QUIET)
        query = select(runs.c.id).where(
            runs.c.pending.in_([Pending.NOTHING, Pending.FINDINGS]),
            # Look further back, for runs that were passed over as still running last time.
            runs.c.changed_at >= since - STILL_RUNNING,
            has_ended | has_all_arrived(now - STILL_RUNNING),
            ~is_scored.exists(),
        )
        return query.order_by(runs.c.time)

    def _outcomes(self, run: RawRun) -> _Outcomes:
        try:
            trace = run.trace()
            return {
                name: _failure(checker, trace)
                for name, checker in self._checkers.items()
                if self._matches(name, trace)
            }
        except (StoreError, PatternTimeoutError) as error:
            failure = Failure(excerpt(str(error)), critical=False, unread=True)
            return dict.fromkeys(self.cases, failure)

    def _matches(self, name: str, trace: AgentTrace) -> bool:
        return self._matcher.matches(self.cases[name], trace)

    def _store_verdicts(
        self, database: Database, done: list[tuple[RawRun, _Outcomes]], now: datetime
    ) -> None:
        with database.writing() as connection:
            ids = select(runs.c.id).where(runs.c.id.in_([run.id for run, _ in done]))
            unpruned = set(connection.scalars(ids))
            rows = [
                {"trace_id": run.id, "revision": run.revision, "cases": msgspec.json.encode(cases)}
                for run, cases in done
                if run.id in unpruned
            ]
            if not rows:
                return
            # Another watcher's clock may be ahead, and a verdict must follow those it has judged.
            if last := self._last_scored(connection):
                now = max(now, last + timedelta.resolution)
            insert = upsert(connection.dialect.name, verdicts).values(suite=self._id, scored_at=now)
            newer = {name: insert.excluded[name] for name in ("revision", "scored_at", "cases")}
            keys = ["trace_id", "suite"]
            connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=newer), rows)

    def _last_scored(self, connection: Connection) -> datetime | None:
        latest = select(func.max(verdicts.c.scored_at)).filter_by(suite=self._id)
        time: datetime | None = connection.scalar(latest)
        return time

    def _cases_that_scored(self, connection: Connection, since: datetime) -> set[str]:
        query = select(verdicts.c.cases).where(
            verdicts.c.suite == self._id, verdicts.c.scored_at >= since
        )
        return {
            name
            for cases in connection.scalars(query.distinct())
            for name, failure in _decode(cases).items()
            if not (failure and failure.unread)
        }

    def _without_a_stored_run(self, connection: Connection, names: set[str]) -> set[str]:
        """Return those of some cases that match none of the latest stored runs."""
        if not names:
            return names
        # Each action's latest run comes first, so that a busy action cannot hide a quiet one.
        recency = func.row_number().over(
            partition_by=(runs.c.agent, runs.c.action), order_by=runs.c.time.desc()
        )
        latest = select(runs.c.id).order_by(recency, runs.c.id).limit(_MOST_RUNS_TRIED_FOR_A_MATCH)
        for ids in in_batches(connection.scalars(latest).all(), 50):
            for run in read_raw_runs(connection, ids).values():
                if run.is_empty:
                    continue
                with suppress(StoreError, PatternTimeoutError):
                    trace = run.trace()
                    names = {name for name in names if not self._matches(name, trace)}
                if not names:
                    return names
        return names


def latest_outcomes(connection: Connection, run: RawRun) -> _Outcomes:
    """Return what each case of any suite last made of the run as it now is."""
    query = select(verdicts.c.cases).filter_by(trace_id=run.id, revision=run.revision)
    found: _Outcomes = {}
    for cases in connection.scalars(query.order_by(verdicts.c.scored_at)):
        found |= _decode(cases)
    return found


def idle_message(name: str, case: TestCase) -> str:
    why = excerpt(why_unmatched(case), _LONGEST_REASON)
    return storable(f'the case "{name}" has checked nothing: {why}', LONGEST_MESSAGE)


def _watchable(item: TestCase | EvalRun) -> TestCase:
    if isinstance(item, EvalRun):
        raise HeelerError(f"the case {item.case.name!r} has its own trace, so it cannot be watched")
    if item.scope == "session":
        why = "checks whole conversations, and the watchdog cannot know when one has ended"
        raise HeelerError(f"the case {item.name!r} {why}; give it a suite without that case")
    return item


def _failure(checker: Checker, trace: AgentTrace) -> Failure | None:
    """Check a run. The reason is taken from its line in a report, where secrets are masked."""
    entry = checker.check(trace, [trace]).entry
    if entry.verdict.status == "pass":
        return None
    reported = msgspec.json.decode(entry.line)
    why = reported["problem"]
    if not why:
        gravest = min((c for c in reported["checks"] if not c["passed"]), key=_gravest_first)
        why = f"{gravest['kind']}: {gravest['status']}: {gravest['reason']}"
    why = storable(shorten(why, _LONGEST_REASON), _LONGEST_REASON + 1)
    return Failure(why, critical=entry.verdict.critical_status != "pass")


def _gravest_first(check: dict[str, Any]) -> tuple[bool, bool, bool]:
    return check["optional"], not check["critical"], check["status"] == "inconclusive"


def _decode(cases: bytes) -> _Outcomes:
    return msgspec.json.decode(cases, type=_Outcomes)
