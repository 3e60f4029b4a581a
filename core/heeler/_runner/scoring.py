"""Checking one run, and keeping each case's results."""

from msgspec import Struct

from heeler._errors import HeelerError, unknown
from heeler._reports.cases import CaseResult
from heeler._reports.results import CheckResult, RunResult
from heeler._reports.run_log import Entry, RunLog, entry_of
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import score_safely
from heeler._scorers.masking import Masker
from heeler._shelf import Shelf
from heeler._suites.case import EvalRun, TestCase, case_of
from heeler._suites.selection import group_of, why_unmatched
from heeler._text import quote


class Checked(Struct, gc=False):
    """One run of one case. It holds no trace, so it is cheap to send between processes."""

    case: str
    group: str | None
    entry: Entry
    ungrouped: str | None
    """Why the run is in no group, if its case has groups."""


class Checker:
    """Checks runs against one case."""

    def __init__(self, case: TestCase) -> None:
        self.case = case
        self._checks = [(s, s.kind, bool(s.critical), s.optional) for s in case.scorers]
        self._holds_secrets = any(scorer._secret_patterns() for scorer in case.scorers)

    def check(self, trace: AgentTrace) -> Checked:
        case, ungrouped = self.case, None
        run = RunResult(
            trace.id,
            [
                CheckResult(kind, score_safely(scorer, trace), critical, optional)
                for scorer, kind, critical, optional in self._checks
            ],
            _problem(case, trace),
        )
        if self._holds_secrets:
            masker = Masker(case.scorers, trace)
            run.problem = run.problem and masker.text(run.problem)
            for check in run.checks:
                check.result = masker.result(check.result)
        if (group := group_of(case, trace)) is None and case.group_by:
            absent = unknown("metadata key", case.group_by, map(str, trace.metadata))
            ungrouped = f"these traces cannot be grouped: {absent}"
        return Checked(case.name, group, entry_of(run), ungrouped)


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
        groups[run.group].results.append(run.entry)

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


def _problem(case: TestCase, trace: AgentTrace) -> str | None:
    if trace.status == "error" and not case.expect_error:
        return f"the run ended in an error: {quote(trace.error or 'no message')}"
    if trace.status != "error" and case.expect_error:
        return f"expected the run to end in an error, but its status is {trace.status}"
    return None


def _settings(case: TestCase) -> tuple[object, ...]:
    # A session is checked once, so all of its runs must ask for the same checks.
    checks = repr(case.scorers) if case.scope == "session" else None
    return case.pass_threshold, case.group_by, checks
