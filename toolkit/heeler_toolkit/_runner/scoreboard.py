"""Keeping each case's results."""

from heeler._errors import HeelerError
from heeler._shelf import Shelf
from heeler._text import masked_text
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.run_log import RunLog
from heeler_toolkit._reports.suspects import Sampler
from heeler_toolkit._runner.checking import Checked
from heeler_toolkit._runner.offered import OfferedTools
from heeler_toolkit._suites.case import EvalRun, TestCase, case_of, messages_of
from heeler_toolkit._suites.selection import gist, why_unmatched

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
        self._shelf = Shelf()
        self.tools = OfferedTools()
        self._samplers = {name: Sampler() for name in self.cases}
        self._paired = {item.case.name for item in items if isinstance(item, EvalRun)}
        self._first_tasks: dict[str, str] = {}

    def record(self, run: Checked) -> None:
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

    def _is_a_repeat(self, run: Checked, *, is_first: bool) -> bool:
        """Say whether a run is of the same task as its case's first."""
        case = self.cases[run.case]
        if case.select is None and messages_of(case) and run.case not in self._paired:
            return True
        if run.task is None:  # only the user can say, by pairing the runs with the case
            return is_first or run.case in self._paired
        if not (is_first or run.case in self._first_tasks or run.case in self._paired):
            return False
        first = self._first_tasks.setdefault(run.case, run.task)
        return first == run.task or gist(first) == gist(run.task)

    def _result(self, case: TestCase, group: str | None, problem: str | None) -> CaseResult:
        name = case.name if group is None else f"{case.name}[{case.group_by}={group}]"
        return CaseResult(name, list(case.tags), case.pass_threshold, RunLog(self._shelf), problem)


def _settings(case: TestCase) -> tuple[object, ...]:
    # A session is checked once, so all of its runs must ask for the same checks.
    checks = repr(case.scorers) if case.scope == "session" else None
    return case.pass_threshold, case.group_by, checks
