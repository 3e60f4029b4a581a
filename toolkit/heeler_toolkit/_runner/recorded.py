"""Checking recorded runs: giving each trace of a file or a store to the cases that take it.

A source is read once for all the cases that use it, one trace at a time, and perhaps in other
processes. A case whose scope is a session must wait until its source has been read, since the runs
of one session may be anywhere in it. Those runs are kept on disk meanwhile.
"""

import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from msgspec import Struct

from heeler._assembly.join import in_start_order, join
from heeler._errors import HeelerError
from heeler._reading.losses import BadRecord, raise_for_bad_records
from heeler._reading.paths import StrPath
from heeler._results.result import Status
from heeler._schema.trace import AgentTrace
from heeler._spill_buffer import SpillBuffer
from heeler_toolkit._inputs.reader import Reader, ReadOptions
from heeler_toolkit._runner.checking import CheckedRun, Checker
from heeler_toolkit._runner.origin import CaseMatcher
from heeler_toolkit._runner.settings import Traces
from heeler_toolkit._suites.case import EvalRun, TestCase, selects

_TraceKey = tuple[str | None, int]
"""A trace's id, and how many traces with that id its source has had so far."""
_CheckerOf = Callable[[TestCase], Checker]
_BEST_FIRST: tuple[Status, ...] = ("pass", "inconclusive", "fail", "error")


class _CheckedTrace(Struct):
    """What came of one trace. It is cheap to send back from a worker."""

    trace_id: str | None
    session_id: str | None
    runs: list[CheckedRun]
    pickled_trace: bytes | None
    """The trace itself, if some case checks whole sessions."""


class _CasesOfSource:
    """The cases that share a source. A worker is given this, and calls it with each trace."""

    def __init__(self, cases: list[TestCase], checker_of: _CheckerOf) -> None:
        self.per_run = [checker_of(case) for case in cases if case.scope == "run"]
        self.per_session = [checker_of(case) for case in cases if case.scope == "session"]
        self.matcher = CaseMatcher(cases)
        self.all_have_trace_ids = all(case.trace_id for case in cases)

    def __call__(self, trace: AgentTrace) -> _CheckedTrace:
        pickled = pickle.dumps(trace) if self.per_session else None
        runs = [
            checker.check(trace, [trace])
            for checker in self.per_run
            if self.matcher.matches(checker.case, trace)
        ]
        return _CheckedTrace(trace.id, trace.session_id, runs, pickled)


class _Source(NamedTuple):
    """Some cases, and their traces, which are read and checked as they are asked for."""

    cases: _CasesOfSource
    checked: Iterator[_CheckedTrace]


class RecordedRuns:
    """Checks a suite's recorded runs. Traces that are ``given`` replace those that cases name."""

    def __init__(
        self,
        items: list[TestCase | EvalRun],
        given: Traces | None,
        options: ReadOptions,
        checker_of: _CheckerOf,
    ) -> None:
        self._eval_runs = [item for item in items if isinstance(item, EvalRun)]
        self._options = options
        self._checker_of = checker_of
        self._readers: list[Reader] = []
        self._was_checked: dict[_TraceKey, bool] = {}
        cases = [item for item in items if isinstance(item, TestCase)]
        if given is not None:
            self._sources = [self._given_source(cases, given)]
        elif options.stored:
            self._sources = [self._store_source(cases)]
        else:
            self._sources = self._own_sources(cases)

    def check_all(self) -> Generator[CheckedRun, None, None]:
        """Yield each run's result. Replays come last, and only the worst of each recording."""
        replays: dict[tuple[str, str | None, str], CheckedRun] = {}
        for run in self._check_each():
            if run.recording is None:
                yield run
            else:
                key = run.case, run.group, run.recording
                replays[key] = _worse(replays.get(key, run), run)
        yield from replays.values()

    def _check_each(self) -> Iterator[CheckedRun]:
        yield from self._check_eval_runs()
        for source in self._sources:
            yield from self._check_source(source)

    def unchecked(self) -> int:
        """Count the traces that were read, and that no case took."""
        return list(self._was_checked.values()).count(False)

    def bad_records(self) -> list[BadRecord]:
        return list(dict.fromkeys(bad for reader in self._readers for bad in reader.losses.records))

    def _check_eval_runs(self) -> Iterator[CheckedRun]:
        """Check the traces that came already paired with a case."""
        sessions: dict[tuple[str, str | int], list[EvalRun]] = {}
        checkers: dict[int, Checker] = {}
        for index, item in enumerate(self._eval_runs):
            if item.case.scope == "session":
                session = item.case.name, item.trace.session_id or index
                sessions.setdefault(session, []).append(item)
            else:
                if id(item.case) not in checkers:
                    checkers[id(item.case)] = self._checker_of(item.case)
                yield checkers[id(item.case)].check(item.trace)
        for items in sessions.values():
            checker = self._checker_of(items[0].case)
            yield checker.check_turns(in_start_order([item.trace for item in items]))

    def _check_source(self, source: _Source) -> Iterator[CheckedRun]:
        """Yield each run's results as it is read, and then the results of whole sessions."""
        pickles = SpillBuffer()
        sessions: dict[str | int, dict[_TraceKey, int]] = {}
        counts: dict[str | None, int] = {}
        for index, checked in enumerate(source.checked):
            counts[checked.trace_id] = counts.get(checked.trace_id, 0) + 1
            key = checked.trace_id, counts[checked.trace_id]
            # Two sources may hold the same file, and a trace taken from either has been checked.
            self._was_checked[key] = bool(checked.runs) or self._was_checked.get(key, False)
            if checked.pickled_trace:  # a run with no session id is a session of its own
                session = sessions.setdefault(checked.session_id or index, {})
                session[key] = pickles.put(checked.pickled_trace)
            yield from checked.runs
        if not counts and not source.cases.all_have_trace_ids:
            raise_for_bad_records(self.bad_records(), skip_bad=False, any_read=False)
            raise HeelerError("no traces were given, so nothing would be checked")
        for session in sessions.values():
            runs = in_start_order(
                [pickle.loads(pickles.get(number)) for number in session.values()]
            )
            joined = join(runs)
            for checker in source.cases.per_session:
                case = checker.case
                may_select = case.select and not case.mocks
                selects_a_run = may_select and any(selects(case, run) for run in runs)
                if selects_a_run or source.cases.matcher.matches(case, joined):
                    self._was_checked.update(dict.fromkeys(session, True))
                    yield checker.check(joined, runs)

    def _given_source(self, cases: list[TestCase], given: Traces) -> _Source:
        """Return the traces and paths that the caller gave, as one source for all the cases."""
        if not cases:
            raise HeelerError("traces were given, but every case already has its own trace")
        check = _CasesOfSource(cases, self._checker_of)
        mappings = {case.mapping for case in cases}
        mapping = mappings.pop() if len(mappings) == 1 else None
        items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]

        def traces_and_then_files() -> Iterator[_CheckedTrace]:
            paths: list[StrPath] = []
            for item in items:
                if isinstance(item, AgentTrace):
                    yield check(item)
                else:
                    paths.append(item)
            if paths:
                yield from self._read(paths, mapping, check)

        return _Source(check, traces_and_then_files())

    def _store_source(self, cases: list[TestCase]) -> _Source:
        """Return the store as a source. It is read whole only if some case has no ``trace_id``."""
        if not cases:
            raise HeelerError("a store was given, but every case already has its own trace")
        check = _CasesOfSource(cases, self._checker_of)
        if check.all_have_trace_ids:
            ids = [str(case.trace_id) for case in cases]
            return _Source(check, map(check, self._options.stored.with_ids(ids)))
        return _Source(check, self._read([], None, check))

    def _own_sources(self, cases: list[TestCase]) -> list[_Source]:
        """Return the files that the cases name, and the store for those that name only an id."""
        by_files: dict[tuple[tuple[StrPath, ...], StrPath | None], list[TestCase]] = {}
        by_id = []
        for case in cases:
            if isinstance(case.traces, list):
                by_files.setdefault((tuple(case.traces), case.mapping), []).append(case)
            elif case.trace_id:
                by_id.append(case)
            else:
                advice = "pass --agent, --traces or --db, or give it a `traces` key"
                raise HeelerError(f"the case {case.name!r} has no traces; {advice}")
        sources = []
        for (paths, mapping), sharing in by_files.items():
            check = _CasesOfSource(sharing, self._checker_of)
            sources.append(_Source(check, self._read(paths, mapping, check)))
        if by_id:
            sources.append(self._store_source(by_id))
        return sources

    def _read(
        self, paths: Iterable[StrPath], mapping: StrPath | None, check: _CasesOfSource
    ) -> Iterator[_CheckedTrace]:
        """Read and check files. A mapping or a format in the options overrides a case's own."""
        options = self._options
        if mapping and not (options.mapping or options.format):
            options = replace(options, mapping=mapping)
        reader = Reader.of_paths(paths, options)
        self._readers.append(reader)
        return reader.map(check)


def _worse(first: CheckedRun, second: CheckedRun) -> CheckedRun:
    """Choose between two replays of one recording. If either was stopped, so is the result."""

    def severity(run: CheckedRun) -> tuple[int, int, bool]:
        verdict = run.entry.verdict
        rank = _BEST_FIRST.index
        return rank(verdict.status), rank(verdict.critical_status), run.was_stopped

    chosen = max(first, second, key=severity)
    chosen.was_stopped = first.was_stopped or second.was_stopped
    return chosen
