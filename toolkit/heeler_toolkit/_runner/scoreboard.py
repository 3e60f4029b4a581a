"""WRITE THIS DOCSTRING."""

from collections.abc import Iterable
from difflib import get_close_matches

from heeler._errors import HeelerError
from heeler._scorers.tools.calls import names_alike
from heeler._spill_buffer import SpillBuffer
from heeler._text import masked_text
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.run_log import RunLog
from heeler_toolkit._reports.suite_result import UnofferedTool
from heeler_toolkit._reports.suspects import PassingRunSampler
from heeler_toolkit._runner.checking import CheckedRun, tools_named_in
from heeler_toolkit._suites.case import (
    EvalRun,
    TestCase,
    case_of,
    comparable_message,
    messages_of,
    why_unmatched,
)

# FORMER MODULE offered: The tools that checks name and that no run was offered, which are often misspelt or renamed.


class OfferedTools:
    """Gathers the tools of all a suite's runs, since an agent may offer each task only a few."""

    def __init__(self) -> None:
        self._offered: set[str] = set()
        self._called: set[str] = set()
        self._cases_that_tell: set[str] = set()

    def record(self, run: CheckedRun) -> None:
        self._called.update(run.tools_called)
        if run.tools_offered is not None:
            self._offered.update(run.tools_offered)
            self._cases_that_tell.add(run.case)

    def missing(self, cases: Iterable[TestCase]) -> list[UnofferedTool]:
        """Leave out the cases in which no run recorded what it was offered."""
        named: dict[str, dict[str, None]] = {}
        for case in dict.fromkeys(case for case in cases if case.name in self._cases_that_tell):
            for name in tools_named_in(case):
                if not self._exists(name):
                    named.setdefault(name, {})[case.name] = None
        return [UnofferedTool(name, self._nearest(name), list(by)) for name, by in named.items()]

    def _exists(self, name: str) -> bool:
        """A check may say ``billing.delete``, and what is offered is listed without its group."""
        return name in self._called or not self._offered.isdisjoint((name, name.rpartition(".")[2]))

    def _nearest(self, name: str) -> str | None:
        offered = sorted(self._offered)
        alike = [other for other in offered if names_alike(name, other)]
        return next(iter(get_close_matches(name, alike or offered, 1, 0 if alike else 0.7)), None)


# FORMER MODULE scoreboard: Keeping each case's results.

_MOST_ANALYSED = 200  # passing runs, shared among the cases


class Scoreboard:
    """The results so far, by case and group. Past a few megabytes, they are on disk."""

    def __init__(self, items: list[TestCase | EvalRun]) -> None:
        self.cases: dict[str, TestCase] = {}
        for item in items:
            case = case_of(item)
            first = self.cases.get(case.name)
            if first and not (isinstance(item, EvalRun) and _settings(first) == _settings(case)):
                raise HeelerError(f"two different cases are named {case.name!r}")
            self.cases[case.name] = first or case
        self._groups: dict[str, dict[str | None, CaseResult]] = {name: {} for name in self.cases}
        self._shelf = SpillBuffer()
        self.tools = OfferedTools()
        self._samplers = {name: PassingRunSampler() for name in self.cases}
        self._paired = {item.case.name for item in items if isinstance(item, EvalRun)}
        self._first_tasks: dict[str, str] = {}

    def record(self, run: CheckedRun) -> None:
        self.tools.record(run)
        groups = self._groups[run.case]
        if run.group not in groups:
            groups[run.group] = self._result(self.cases[run.case], run.group, run.ungrouped)
        result = groups[run.group]
        log = result.results
        if result.repeats and run.group is None:
            result.repeats = self._is_a_repeat(run, is_first=not log)
        if (
            run.course is not None
            and run.kept
            and self._samplers[run.case].wants(run.group, run.course)
        ):
            log.passing_sample.add(len(log), run.course, run.kept)
        log.append(run.entry, run.kept if run.course is None else None)

    def results(self, *, complete: bool) -> list[CaseResult]:
        results: list[CaseResult] = []
        for name, case in self.cases.items():
            results += self._groups[name].values()
            if complete and not self._groups[name]:
                results.append(self._result(case, None, masked_text(why_unmatched(case))))
        for result in results:
            result.results.passing_sample.most = max(1, _MOST_ANALYSED // len(results))
        return results

    def _is_a_repeat(self, run: CheckedRun, *, is_first: bool) -> bool:
        """Say whether a run is of the same task as its case's first."""
        case = self.cases[run.case]
        if case.select is None and messages_of(case) and run.case not in self._paired:
            return True
        if run.task is None:  # only the user can say, by pairing the runs with the case
            return is_first or run.case in self._paired
        if not (is_first or run.case in self._first_tasks or run.case in self._paired):
            return False
        first = self._first_tasks.setdefault(run.case, run.task)
        return first == run.task or comparable_message(first) == comparable_message(run.task)

    def _result(self, case: TestCase, group: str | None, problem: str | None) -> CaseResult:
        name = case.name if group is None else f"{case.name}[{case.group_by}={group}]"
        return CaseResult(name, list(case.tags), case.pass_threshold, RunLog(self._shelf), problem)


def _settings(case: TestCase) -> tuple[object, ...]:
    # A session is checked once, so all of its runs must ask for the same checks.
    checks = repr(case.scorers) if case.scope == "session" else None
    return case.pass_threshold, case.group_by, checks
