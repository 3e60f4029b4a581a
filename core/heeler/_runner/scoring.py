"""Checking one run, and keeping each case's results."""

from heeler._errors import HeelerError, unknown
from heeler._reports.results import CaseResult, CheckResult, RunResult
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import score_safely
from heeler._scorers.masking import Masker
from heeler._suites.case import EvalRun, TestCase, case_of
from heeler._suites.selection import group_of, why_unmatched
from heeler._text import quote


class Scoreboard:
    """The results so far, by case and group. It keeps no trace."""

    def __init__(self, items: list[TestCase | EvalRun]) -> None:
        self._cases: dict[str, TestCase] = {}
        for item in items:
            case = case_of(item)
            first = self._cases.get(case.name)
            if first and not (isinstance(item, EvalRun) and _settings(first) == _settings(case)):
                raise HeelerError(f"two different cases are named {case.name!r}")
            self._cases[case.name] = first or case
        self._groups: dict[str, dict[str | None, CaseResult]] = {name: {} for name in self._cases}

    def record(self, case: TestCase, trace: AgentTrace) -> RunResult:
        group, groups = group_of(case, trace), self._groups[case.name]
        if group not in groups:
            name = case.name if group is None else f"{case.name}[{case.group_by}={group}]"
            groups[group] = CaseResult(name, list(case.tags), case.pass_threshold)
            if case.group_by and group is None:
                absent = unknown("metadata key", case.group_by, map(str, trace.metadata))
                groups[group].problem = f"these traces cannot be grouped: {absent}"
        groups[group].results.append(result := check_run(case, trace))
        return result

    def results(self, *, complete: bool) -> list[CaseResult]:
        results: list[CaseResult] = []
        for name, case in self._cases.items():
            results += self._groups[name].values()
            if complete and not self._groups[name]:
                problem = why_unmatched(case)
                results.append(CaseResult(name, list(case.tags), case.pass_threshold, [], problem))
        return results


def check_run(case: TestCase, trace: AgentTrace) -> RunResult:
    masker = Masker(case.scorers, trace)
    checks = []
    for scorer in case.scorers:
        result = masker.result(score_safely(scorer, trace))
        checks.append(CheckResult(scorer.kind, result, bool(scorer.critical), scorer.optional))
    problem = None
    if trace.status == "error" and not case.expect_error:
        problem = masker.text(f"the run ended in an error: {quote(trace.error or 'no message')}")
    elif trace.status != "error" and case.expect_error:
        problem = f"expected the run to end in an error, but its status is {trace.status}"
    return RunResult(trace.id, checks, problem)


def _settings(case: TestCase) -> tuple[object, ...]:
    # A session is checked once, so all of its runs must ask for the same checks.
    checks = repr(case.scorers) if case.scope == "session" else None
    return case.pass_threshold, case.group_by, checks
