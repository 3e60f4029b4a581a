"""Dealing traces to the cases that take them, one trace at a time."""

import pickle
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace

from msgspec import Struct

from heeler._assembly.join import in_start_order, join
from heeler._errors import HeelerError
from heeler._reading.losses import BadRecord
from heeler._reading.paths import StrPath
from heeler._schema.trace import AgentTrace
from heeler._spill_buffer import SpillBuffer
from heeler_toolkit._inputs.reader import Reader, ReadOptions, raise_for_bad_records
from heeler_toolkit._runner.checking import CheckedRun, Checker
from heeler_toolkit._runner.origin import CaseMatcher
from heeler_toolkit._runner.settings import Traces
from heeler_toolkit._suites.case import EvalRun, TestCase, selects

_Key = tuple[str | None, int]
_CheckerOf = Callable[[TestCase], Checker]


class _Dealt(Struct):
    trace_id: str | None
    session_id: str | None
    runs: list[CheckedRun]
    pickled_trace: bytes | None


class _Hand:
    """The cases that share a source. This is what a worker is given to do with each trace."""

    def __init__(self, cases: list[TestCase], checker_of: _CheckerOf) -> None:
        self.per_run = [checker_of(case) for case in cases if case.scope == "run"]
        self.per_session = [checker_of(case) for case in cases if case.scope == "session"]
        self.gives = CaseMatcher(cases).gives
        self.names_its_runs = all(case.trace_id for case in cases)

    def __call__(self, trace: AgentTrace) -> _Dealt:
        kept = pickle.dumps(trace) if self.per_session else None
        runs = [c.check(trace, [trace]) for c in self.per_run if self.gives(c.case, trace)]
        return _Dealt(trace.id, trace.session_id, runs, kept)


class RecordedRuns:
    """Reads each source of traces once, for all the cases that use it."""

    def __init__(
        self,
        items: list[TestCase | EvalRun],
        given: Traces | None,
        options: ReadOptions,
        checker_of: _CheckerOf,
    ) -> None:
        self._eval_runs = [item for item in items if isinstance(item, EvalRun)]
        cases = [item for item in items if isinstance(item, TestCase)]
        self._options, self._checker_of = options, checker_of
        self._readers: list[Reader] = []
        if given is not None:
            self._sources = self._given(cases, given)
        else:
            self._sources = self._stored(cases) if options.stored else self._named(cases)
        self._taken: dict[_Key, bool] = {}

    def deal(self) -> Generator[CheckedRun, None, None]:
        to_join: dict[tuple[str, str | int], list[EvalRun]] = {}
        checkers: dict[int, Checker] = {}
        for index, item in enumerate(self._eval_runs):
            if item.case.scope == "session":
                session = item.case.name, item.trace.session_id or index
                to_join.setdefault(session, []).append(item)
            else:
                if id(item.case) not in checkers:
                    checkers[id(item.case)] = self._checker_of(item.case)
                yield checkers[id(item.case)].check(item.trace)
        for items in to_join.values():
            checker = self._checker_of(items[0].case)
            yield checker.check_turns(in_start_order([i.trace for i in items]))
        for hand, dealt in self._sources:
            yield from self._collect(hand, dealt)

    def unchecked(self) -> int:
        return sum(not taken for taken in self._taken.values())

    def bad_records(self) -> list[BadRecord]:
        return list(dict.fromkeys(bad for reader in self._readers for bad in reader.losses.records))

    def _collect(self, hand: _Hand, source: Iterator[_Dealt]) -> Iterator[CheckedRun]:
        shelf = SpillBuffer()
        sessions: dict[str | int, list[tuple[_Key, int]]] = {}
        occurrences: Counter[str | None] = Counter()
        for index, dealt in enumerate(source):
            # Two sources may hold the same file, and a trace taken from either has been checked.
            occurrences[dealt.trace_id] = count = occurrences.get(dealt.trace_id, 0) + 1
            key = dealt.trace_id, count
            self._taken[key] = bool(dealt.runs) or self._taken.get(key, False)
            if dealt.pickled_trace:  # a run with no session id is a conversation of its own
                kept = key, shelf.put(dealt.pickled_trace)
                sessions.setdefault(dealt.session_id or index, []).append(kept)
            yield from dealt.runs
        if not occurrences and not hand.names_its_runs:
            raise_for_bad_records(self.bad_records(), skip_bad=False, any_read=False)
            raise HeelerError("no traces were given, so nothing would be checked")
        for members in sessions.values():
            runs = [pickle.loads(shelf.get(number)) for _, number in members]
            runs = in_start_order(runs)
            joined = join(runs)
            for checker in hand.per_session:
                case = checker.case
                if hand.gives(case, joined) or (
                    case.select and any(selects(case, t) for t in runs)
                ):
                    self._taken.update((key, True) for key, _ in members)
                    yield checker.check(joined, runs)

    def _given(self, cases: list[TestCase], given: Traces) -> list[tuple[_Hand, Iterator[_Dealt]]]:
        if not cases:
            raise HeelerError("traces were given, but every case already has its own trace")
        hand, mappings = _Hand(cases, self._checker_of), {case.mapping for case in cases}
        mapping = mappings.pop() if len(mappings) == 1 else None

        def deal() -> Iterator[_Dealt]:
            paths: list[StrPath] = []
            for item in (
                given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            ):
                if isinstance(item, AgentTrace):
                    yield hand(item)
                else:
                    paths.append(item)
            if paths:
                yield from self._read(paths, mapping, hand)

        return [(hand, deal())]

    def _stored(self, cases: list[TestCase]) -> list[tuple[_Hand, Iterator[_Dealt]]]:
        """The whole store is read only if some case does not name its run."""
        if not cases:
            raise HeelerError("a store was given, but every case already has its own trace")
        if (hand := _Hand(cases, self._checker_of)).names_its_runs:
            ids = [str(case.trace_id) for case in cases]
            return [(hand, map(hand, self._options.stored.those_of(ids)))]
        return [(hand, self._read([], None, hand))]

    def _named(self, cases: list[TestCase]) -> list[tuple[_Hand, Iterator[_Dealt]]]:
        by_source: dict[tuple[tuple[StrPath, ...], StrPath | None], list[TestCase]] = {}
        by_id = []
        for case in cases:
            if isinstance(case.traces, list):
                by_source.setdefault((tuple(case.traces), case.mapping), []).append(case)
            elif case.trace_id:
                by_id.append(case)
            else:
                advice = "pass --agent, --traces or --db, or give it a `traces` key"
                raise HeelerError(f"the case {case.name!r} has no traces; {advice}")
        hands = {source: _Hand(group, self._checker_of) for source, group in by_source.items()}
        in_files = [(hand, self._read(*source, hand)) for source, hand in hands.items()]
        return in_files + (self._stored(by_id) if by_id else [])

    def _read(
        self, paths: Iterable[StrPath], mapping: StrPath | None, hand: _Hand
    ) -> Iterator[_Dealt]:
        options = self._options
        if mapping and not (options.mapping or options.format):
            options = replace(options, mapping=mapping)
        self._readers.append(reader := Reader.of_paths(paths, options))
        return reader.map(hand)
