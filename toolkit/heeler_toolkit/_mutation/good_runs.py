"""The runs that pass, and the cases that take each. They come from running the suite itself."""

import pickle
from collections import defaultdict
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from heeler._errors import ProblemsError
from heeler._json import loads
from heeler._schema.stored import from_stored, to_line
from heeler._schema.trace import AgentTrace
from heeler._spill_buffer import SpillBuffer
from heeler._text import counted, shorten
from heeler_toolkit._inputs.reader import raise_for_bad_records
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.report import Report
from heeler_toolkit._runner.checking import CheckedRun, Checker
from heeler_toolkit._runner.run import SuiteRun
from heeler_toolkit._runner.settings import Settings
from heeler_toolkit._suites.case import EvalRun, TestCase

_MOST_NAMED = 5


class Taking(NamedTuple):
    """A case passed these ``runs`` together: one run, or those of a conversation."""

    checker: Checker
    group: str | None
    runs: tuple[int, ...]

    @property
    def case(self) -> TestCase:
        return self.checker.case


class GoodRuns:
    """Each is known by its number. One that any case does not pass is in ``failing`` instead."""

    def __init__(self, suite: Sequence[TestCase | EvalRun], settings: Settings) -> None:
        self._shelf = SpillBuffer()
        self._numbers: dict[bytes, int] = {}
        self._passed: dict[Taking, None] = {}
        self.failing: set[int] = set()
        report = SuiteRun(suite, settings, self._note).run()
        _require_a_pass(report)
        self.unchecked = report.unchecked_traces
        self.of_run: dict[int, list[Taking]] = defaultdict(list)
        self.of_case: dict[str, list[Taking]] = defaultdict(list)
        for taking in (t for t in self._passed if self.failing.isdisjoint(t.runs)):
            self.of_case[taking.case.name].append(taking)
            for number in taking.runs:
                self.of_run[number].append(taking)

    def __getitem__(self, number: int) -> AgentTrace:
        trace: AgentTrace = pickle.loads(self._shelf.get(number))
        return trace

    def _note(self, checker: Checker, checked: CheckedRun, runs: Sequence[AgentTrace]) -> None:
        numbers = tuple(map(self._number, runs))
        if checked.entry.verdict.status == "pass":
            self._passed[Taking(checker, checked.group, numbers)] = None
        else:
            self.failing.update(numbers)

    def _number(self, trace: AgentTrace) -> int:
        """Several cases may read one run, each from a source of its own."""
        digest = blake2b(line := to_line(trace), digest_size=16).digest()
        if digest not in self._numbers:
            try:
                pickled = pickle.dumps(trace)
            except Exception:  # a trace written in Python may hold any object
                pickled = pickle.dumps(from_stored(loads(line)))
            self._numbers[digest] = self._shelf.put(pickled)
        return self._numbers[digest]


def _require_a_pass(report: Report) -> None:
    if not report.skip_bad:
        raise_for_bad_records(report.bad_records, skip_bad=False, any_read=True)
    if failing := [case for case in report.cases if not case.passed]:
        more = len(failing) - _MOST_NAMED
        raise ProblemsError(
            "the suite does not pass on these runs as they are, so a planted fault would show "
            "nothing; `heeler run` tells more",
            *(f"{case.name}: {_why(case)}" for case in failing[:_MOST_NAMED]),
            *[f"and {counted(more, 'more case')}"] * (more > 0),
        )


def _why(case: CaseResult) -> str:
    for run in case.results:
        if run.problem:
            return run.problem
        for check in run.checks:
            if not (run.passed or check.result.passed):
                return f"{check.label} ({check.result.status}): {shorten(check.result.reason)}"
    return case.problem or "no run was checked"
