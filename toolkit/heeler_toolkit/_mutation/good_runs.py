"""The runs that pass, and the cases that take each. They come from running the suite itself.

A run that any case does not pass is left out, even if another case passes it.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

from heeler._assembly.join import join
from heeler._errors import ProblemsError
from heeler._json import loads
from heeler._reading.losses import raise_for_bad_records
from heeler._schema.stored import from_stored, to_line
from heeler._schema.trace import AgentTrace
from heeler._spill_buffer import SpillBuffer
from heeler._text import counted, shorten
from heeler_toolkit._mutation.editing.to_trace import without_history
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.report import Report
from heeler_toolkit._runner.checking import CheckedRun, Checker
from heeler_toolkit._runner.run import SuiteRun
from heeler_toolkit._runner.settings import Settings
from heeler_toolkit._suites.case import EvalRun, TestCase

_MOST_CASES_NAMED = 5

Task = tuple[str, str | None]
"""A case's name, and its ``group_by`` value if it has one."""


class Evaluation(NamedTuple):
    """A case that passed these ``runs`` together: one run, or those of a conversation."""

    checker: Checker
    group: str | None
    runs: tuple[int, ...]

    @property
    def case(self) -> TestCase:
        return self.checker.case

    @property
    def task(self) -> Task:
        return self.case.name, self.group


class GoodRuns:
    """Runs a suite, and keeps its runs by number. It raises if the suite does not pass."""

    def __init__(self, suite: Sequence[TestCase | EvalRun], settings: Settings) -> None:
        self._traces = SpillBuffer()
        self._numbers_by_digest: dict[bytes, int] = {}
        self._passed: list[Evaluation] = []
        self._first_replays: dict[tuple[str, str], object] = {}
        self.failing: set[int] = set()
        report = SuiteRun(suite, settings, self._on_checked).run()
        _require_a_pass(report)
        self.unchecked = report.unchecked_traces
        self.by_run: dict[int, list[Evaluation]] = defaultdict(list)
        self.by_case: dict[str, list[Evaluation]] = defaultdict(list)
        for evaluation in dict.fromkeys(self._passed):
            if self.failing.isdisjoint(evaluation.runs):
                self.by_case[evaluation.case.name].append(evaluation)
                for number in evaluation.runs:
                    self.by_run[number].append(evaluation)

    def __getitem__(self, number: int) -> AgentTrace:
        trace: AgentTrace = pickle.loads(self._traces.get(number))
        return trace

    def traces_of(self, case: str | None) -> Iterator[AgentTrace]:
        """Yield what one case passed, or with None what any did. A conversation is one trace."""
        groups = [self.by_case[case]] if case else self.by_case.values()
        for numbers in dict.fromkeys(evaluation.runs for group in groups for evaluation in group):
            yield join(self[number] for number in numbers)

    def with_changed_run(
        self, evaluation: Evaluation, number: int, changed: AgentTrace
    ) -> AgentTrace:
        """Return what a case would see, with a changed run in the place of one of its own.

        The later runs of a conversation repeat the original, so their copies of it are left out.
        """
        index = evaluation.runs.index(number)
        earlier = [self[other] for other in evaluation.runs[:index]]
        later = [without_history(self[other]) for other in evaluation.runs[index + 1 :]]
        return join([*earlier, changed, *later])

    def _on_checked(
        self, checker: Checker, checked: CheckedRun, runs: Sequence[AgentTrace]
    ) -> None:
        numbers = tuple(map(self._keep, runs))
        if checked.entry.verdict.status != "pass":
            self.failing.update(numbers)
        elif not self._repeats_a_replay(checked, runs[0].session_id or numbers):
            self._passed.append(Evaluation(checker, checked.group, numbers))

    def _repeats_a_replay(self, checked: CheckedRun, session: object) -> bool:
        """Say whether a case has passed another replay of this recording, which is the same run."""
        if checked.recording is None:
            return False
        return self._first_replays.setdefault((checked.case, checked.recording), session) != session

    def _keep(self, trace: AgentTrace) -> int:
        """Store a run, and return its number. A run that several cases read is stored once."""
        line = to_line(trace)
        digest = blake2b(line, digest_size=16).digest()
        if digest not in self._numbers_by_digest:
            try:
                pickled = pickle.dumps(trace)
            except Exception:  # a trace written in Python may hold any object
                pickled = pickle.dumps(from_stored(loads(line)))
            self._numbers_by_digest[digest] = self._traces.put(pickled)
        return self._numbers_by_digest[digest]


def _require_a_pass(report: Report) -> None:
    if not report.skip_bad:
        raise_for_bad_records(report.bad_records, skip_bad=False, any_read=True)
    failing = [case for case in report.cases if not case.passed]
    if not failing:
        return
    reasons = [f"{case.name}: {_first_reason(case)}" for case in failing[:_MOST_CASES_NAMED]]
    if more := len(failing) - len(reasons):
        reasons.append(f"and {counted(more, 'more case')}")
    raise ProblemsError(
        "the suite does not pass on these runs as they are, so a planted fault would show "
        "nothing; `heeler run` tells more",
        *reasons,
    )


def _first_reason(case: CaseResult) -> str:
    for run in case.results:
        if run.problem:
            return run.problem
        for check in run.checks:
            if not (run.passed or check.result.passed):
                return f"{check.label} ({check.result.status}): {shorten(check.result.reason)}"
    return case.problem or "no run was checked"
