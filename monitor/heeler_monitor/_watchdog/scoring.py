"""WRITE THIS DOCSTRING."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from threading import Event
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, Select, func, select

from heeler import AgentTrace, EvalRun, HeelerError, NoSensitiveDataLeaked, TestCase
from heeler_monitor._store.database import Database, in_batches, upsert
from heeler_monitor._store.errors import StoreError
from heeler_monitor._store.fetching import Arrived, arrived
from heeler_monitor._store.figures import storable
from heeler_monitor._store.tables import Pending, runs, verdicts
from heeler_monitor._watchdog.checks.verdicts import Failure, Verdict
from heeler_monitor._watchdog.incidents import Topic
from heeler_monitor._watchdog.leases import Lease
from heeler_monitor._watchdog.reading import QUIET, settled
from heeler_monitor._watchdog.series import MEMORY, STILL_RUNNING
from heeler_monitor._watchdog.wording import excerpt
from heeler_toolkit.internals import (
    CaseMatcher,
    Checker,
    Entry,
    PatternTimeoutError,
    checks_with_secrets,
    shorten,
    suite_hash,
    why_unmatched,
)

# FORMER MODULE scoring: Scoring a suite on each new or changed run, once.

_MOST_SEARCHED = 1000  # runs of an action, for those that a case took
_Outcomes = dict[str, Failure | None]


class Scored(NamedTuple):
    runs: int = 0
    unmatched: int = 0


class Suite:
    def __init__(self, items: Sequence[TestCase | EvalRun]) -> None:
        cases = list(map(_watchable, items))
        secretive = [*checks_with_secrets(cases), NoSensitiveDataLeaked()]
        self.cases = {storable(case.name): case for case in cases}
        self._checkers = {name: Checker(case, secretive) for name, case in self.cases.items()}
        self._id, self._gives = suite_hash(cases), CaseMatcher(cases).gives

    def since(self, connection: Connection, start: datetime) -> datetime:
        """Reach back past the window, to what came while nobody was watching."""
        return min(start, self._last_scored(connection) or start)

    def score(self, database: Database, since: datetime, now: datetime, stop: Event) -> Scored:
        scored: list[bool] = []
        with Lease(database, f"suite {self._id}") as lease:
            if not lease.take(stop):  # if another watcher is at it, its verdicts will serve
                return Scored()
            with database.reading() as connection:
                ids = connection.scalars(self._due(since, now)).all()
            for batch in in_batches(ids, 50):
                with database.reading() as connection:
                    found = arrived(connection, batch).values()
                going = (run for run in found if not stop.is_set() and lease.holds())
                if not (done := [(run, self._outcomes(run)) for run in going]) and found:
                    break
                self._keep(database, done, now)
                scored += [bool(outcomes) for _, outcomes in done]
        return Scored(len(scored), scored.count(False))

    def verdicts(
        self, connection: Connection, since: datetime, of: Topic | None = None
    ) -> dict[Topic, list[Verdict]]:
        """Return each topic's verdicts in the order of their scoring, or the latest ``of`` one."""
        query = select(verdicts, runs.c.agent, runs.c.action).join(runs)
        query = query.where(verdicts.c.suite == self._id, verdicts.c.scored_at >= since)
        if of:
            query = query.where(runs.c.agent == of.agent, runs.c.action == of.action)
            query = query.limit(_MOST_SEARCHED)
        query = query.order_by(verdicts.c.scored_at.desc(), runs.c.time.desc())
        found: dict[Topic, list[Verdict]] = {}
        for row in reversed(connection.execute(query).all()):
            for name, failure in msgspec.json.decode(row.cases, type=_Outcomes).items():
                topic = Topic(row.agent, row.action, False, "suite", name)
                found.setdefault(topic, []).append(Verdict(row.scored_at, row.trace_id, failure))
        return found

    def takes(self, name: str, trace: AgentTrace) -> bool:
        return self._gives(self.cases[name], trace)

    def busy(self, connection: Connection, since: datetime) -> set[str]:
        """Return the cases that have taken a run."""
        own = verdicts.c.suite == self._id, verdicts.c.scored_at >= since
        return {
            name
            for cases in connection.scalars(select(verdicts.c.cases).where(*own).distinct())
            for name, failure in msgspec.json.decode(cases, type=_Outcomes).items()
            if not (failure and failure.unread)
        }

    def _last_scored(self, connection: Connection) -> datetime | None:
        latest = select(func.max(verdicts.c.scored_at)).filter_by(suite=self._id)
        time: datetime | None = connection.scalar(latest)
        return time

    def _due(self, since: datetime, now: datetime) -> Select[str]:
        done = select(verdicts.c.trace_id).filter_by(
            trace_id=runs.c.id, suite=self._id, revision=runs.c.revision
        )
        ended = (runs.c.status != "incomplete") & settled(now - QUIET)
        ready = runs.c.pending.in_([Pending.NOTHING, Pending.FINDINGS])
        # A run that was still arriving at the last scoring is older than that.
        query = select(runs.c.id).where(ready, runs.c.changed_at >= since - STILL_RUNNING)
        query = query.where(ended | settled(now - STILL_RUNNING), ~done.exists())
        return query.order_by(runs.c.time)

    def _outcomes(self, run: Arrived) -> _Outcomes:
        try:
            return dict(self._check(run.trace()))
        except (StoreError, PatternTimeoutError) as error:  # no telling which cases it is for
            return dict.fromkeys(self.cases, Failure(excerpt(str(error)), False, unread=True))

    def _check(self, trace: AgentTrace) -> Iterator[tuple[str, Failure | None]]:
        for name, checker in self._checkers.items():
            if self.takes(name, trace):
                yield name, _failure(checker.check(trace, [trace]).entry)

    def _keep(
        self, database: Database, done: list[tuple[Arrived, _Outcomes]], now: datetime
    ) -> None:
        with database.writing() as connection:
            ids = select(runs.c.id).where(runs.c.id.in_([run.id for run, _ in done]))
            unpruned = set(connection.scalars(ids))
            # Another watcher's clock may be ahead, and a verdict must follow those it has judged.
            if last := self._last_scored(connection):
                now = max(now, last + timedelta.resolution)
            insert = upsert(connection, verdicts).values(suite=self._id, scored_at=now)
            newer = {name: insert.excluded[name] for name in ("revision", "scored_at", "cases")}
            rows = [
                {"trace_id": run.id, "revision": run.revision, "cases": msgspec.json.encode(cases)}
                for run, cases in done
                if run.id in unpruned
            ]
            if rows:
                keys = ["trace_id", "suite"]
                connection.execute(
                    insert.on_conflict_do_update(index_elements=keys, set_=newer), rows
                )


def latest_outcomes(connection: Connection, run: Arrived) -> _Outcomes:
    """Return what each case last made of the run as it now is. None is a pass."""
    own = select(verdicts.c.cases).filter_by(trace_id=run.id, revision=run.revision)
    found: _Outcomes = {}
    for cases in connection.scalars(own.order_by(verdicts.c.scored_at)):
        found |= msgspec.json.decode(cases, type=_Outcomes)
    return found


def _watchable(item: TestCase | EvalRun) -> TestCase:
    if isinstance(item, EvalRun):
        raise HeelerError(f"the case {item.case.name!r} has its own trace, so it cannot be watched")
    if item.scope == "session":
        why = "checks whole conversations, and the watchdog cannot know when one has ended"
        raise HeelerError(f"the case {item.name!r} {why}; give it a suite without that case")
    return item


def _failure(entry: Entry) -> Failure | None:
    if entry.verdict.status == "pass":
        return None
    run = msgspec.json.decode(entry.line)
    unmet = [check for check in run["checks"] if not check["passed"]]
    unmet.sort(key=lambda c: (c["optional"], not c["critical"], c["status"] == "inconclusive"))
    why = run["problem"] or "{kind}: {status}: {reason}".format(**unmet[0])
    return Failure(storable(shorten(why, 300), 301), entry.verdict.critical_status != "pass")


# FORMER MODULE unmatched: Cases that take no run, and so check nothing.

_MOST_SEARCHED_FOR_A_MATCH = 2000


def why_idle(name: str, case: TestCase) -> str:
    why = excerpt(why_unmatched(case), 300)
    return storable(f'the case "{name}" has checked nothing: {why}', 1000)


def unmatched(
    connection: Connection, suite: Suite, told: Collection[str], now: datetime
) -> set[str]:
    """Return the cases that have scored no run lately, and take none that is stored.

    The search is slow, so it is not made again for a case of which the user has been ``told``.
    """
    idle = suite.cases.keys() - suite.busy(connection, now - MEMORY)
    if not (sought := idle.difference(told)):
        return idle
    for ids in in_batches(connection.scalars(_latest_of_each_action()).all(), 50):
        for run in filter(None, arrived(connection, ids).values()):
            with suppress(StoreError, PatternTimeoutError):
                trace = run.trace()
                sought -= {name for name in sought if suite.takes(name, trace)}
            if not sought:
                return idle.intersection(told)
    return sought | idle.intersection(told)


def _latest_of_each_action() -> Select[str]:
    """Actions take turns, so that a busy one cannot hide one that is quiet."""
    own = runs.c.agent, runs.c.action
    turn = func.row_number().over(partition_by=own, order_by=runs.c.time.desc())
    return select(runs.c.id).order_by(turn, runs.c.id).limit(_MOST_SEARCHED_FOR_A_MATCH)
