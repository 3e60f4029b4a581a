"""Dealing traces to the cases that take them, one trace at a time."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from heeler._assembly.join import join
from heeler._errors import HeelerError
from heeler._reading.load import load
from heeler._reading.paths import StrPath
from heeler._schema.trace import AgentTrace
from heeler._suites.case import EvalRun, TestCase
from heeler._suites.selection import takes

Traces = StrPath | AgentTrace | Iterable[StrPath | AgentTrace]
_Hand = tuple[TestCase, AgentTrace]


class Dealer:
    """Reads each source of traces once, for all the cases that use it."""

    def __init__(
        self, items: list[TestCase | EvalRun], given: Traces | None, format: str | None
    ) -> None:
        self._eval_runs = [item for item in items if isinstance(item, EvalRun)]
        self._sources = _sources(
            [item for item in items if isinstance(item, TestCase)], given, format
        )
        self._taken: dict[Hashable, bool] = {}

    def deal(self) -> Iterator[_Hand]:
        to_join: dict[str, list[EvalRun]] = {}
        for item in self._eval_runs:
            if item.case.scope == "session":
                to_join.setdefault(item.case.name, []).append(item)
            else:
                yield item.case, item.trace
        for items in to_join.values():
            for session in _sessions([item.trace for item in items]):
                yield items[0].case, join(session)
        for cases, traces in self._sources:
            yield from self._deal_recorded(cases, traces)

    def unchecked(self) -> int:
        return sum(not taken for taken in self._taken.values())

    def _deal_recorded(
        self, cases: list[TestCase], traces: Iterable[AgentTrace]
    ) -> Iterator[_Hand]:
        per_session = [case for case in cases if case.scope == "session"]
        kept: list[AgentTrace] = []
        keys: dict[int, Hashable] = {}
        occurrences: Counter[str | None] = Counter()
        for trace in traces:
            # Two sources may hold the same file, and a trace taken from either has been checked.
            occurrences[trace.id] += 1
            key = trace.id, occurrences[trace.id]
            takers = [case for case in cases if case.scope == "run" and takes(case, trace)]
            self._taken[key] = self._taken.get(key, False) or bool(takers)
            if per_session:
                kept.append(trace)
                keys[id(trace)] = key
            yield from ((case, trace) for case in takers)
        if not occurrences:
            raise HeelerError("no traces were given, so nothing would be checked")
        for session in _sessions(kept):
            joined = join(session)
            for case in per_session:
                if takes(case, joined) or (case.select and any(takes(case, t) for t in session)):
                    self._taken.update((keys[id(trace)], True) for trace in session)
                    yield case, joined


def _sources(
    cases: list[TestCase], given: Traces | None, format: str | None
) -> list[tuple[list[TestCase], Iterable[AgentTrace]]]:
    if given is not None:
        if not cases:
            raise HeelerError("traces were given, but every case already has its own trace")
        return [(cases, _read(given, format))]
    by_paths: dict[tuple[StrPath, ...], list[TestCase]] = {}
    for case in cases:
        if not isinstance(case.traces, list):
            raise HeelerError(
                f"the case {case.name!r} has no traces; pass --traces, or give it a `traces` key"
            )
        by_paths.setdefault(tuple(case.traces), []).append(case)
    return [(sharing, load(*paths, format=format)) for paths, sharing in by_paths.items()]


def _read(given: Traces, format: str | None) -> Iterator[AgentTrace]:
    paths: list[StrPath] = []
    for item in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if isinstance(item, AgentTrace):
            yield item
        else:
            paths.append(item)
    if paths:
        yield from load(*paths, format=format)


def _sessions(traces: list[AgentTrace]) -> Iterable[list[AgentTrace]]:
    """Group runs by conversation. A run with no session id is a conversation of its own."""
    sessions: dict[str | int, list[AgentTrace]] = {}
    for index, trace in enumerate(traces):
        sessions.setdefault(trace.session_id or index, []).append(trace)
    return sessions.values()
