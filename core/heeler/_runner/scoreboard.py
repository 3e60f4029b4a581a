"""Keeping each case's results."""

from heeler._errors import HeelerError
from heeler._reports.cases import CaseResult
from heeler._reports.run_log import RunLog
from heeler._runner.checking import Checked
from heeler._shelf import Shelf
from heeler._suites.case import EvalRun, TestCase, case_of
from heeler._suites.selection import why_unmatched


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

    def record(self, run: Checked) -> None:
        groups = self._groups[run.case]
        if run.group not in groups:
            groups[run.group] = self._result(self.cases[run.case], run.group, run.ungrouped)
        groups[run.group].results.append(run.entry, run.kept)

    def results(self, *, complete: bool) -> list[CaseResult]:
        results: list[CaseResult] = []
        for name, case in self.cases.items():
            results += self._groups[name].values()
            if complete and not self._groups[name]:
                results.append(self._result(case, None, why_unmatched(case)))
        return results

    def _result(self, case: TestCase, group: str | None, problem: str | None) -> CaseResult:
        name = case.name if group is None else f"{case.name}[{case.group_by}={group}]"
        return CaseResult(name, list(case.tags), case.pass_threshold, RunLog(self._shelf), problem)


def _settings(case: TestCase) -> tuple[object, ...]:
    # A session is checked once, so all of its runs must ask for the same checks.
    checks = repr(case.scorers) if case.scope == "session" else None
    return case.pass_threshold, case.group_by, checks
