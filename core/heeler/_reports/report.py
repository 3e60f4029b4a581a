"""The outcome of a whole suite."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from heeler._reports.results import CaseResult, CheckResult, RunResult, chance_that_all_pass, mean

SCHEMA_VERSION = 1
_LARGEST_K = 10


@dataclass(kw_only=True)
class Report:
    """Every case's result. It passes only if something was checked and every case passed."""

    cases: list[CaseResult]
    unchecked_traces: int = 0
    """Recorded traces that no case took."""
    complete: bool = True
    """False if ``fail_fast`` stopped the suite."""
    allow_inconclusive: bool = False

    @property
    def passed(self) -> bool:
        statuses = {case.status for case in self.cases}
        if self.allow_inconclusive and statuses <= {"pass", "inconclusive"}:
            return self.complete and (statuses == {"pass"} or self.checks["evaluated"] > 0)
        return self.complete and statuses == {"pass"}

    @property
    def overall_score(self) -> float | None:
        """The mean of the cases' scores. It decides nothing."""
        return mean(case.score for case in self.cases)

    @property
    def pass_k(self) -> dict[int, float]:
        """The chance that k runs of a case all pass, averaged over the cases that have runs.

        k goes up to the fewest runs that any of them has, and to 10 at most.
        """
        cases = [case for case in self.cases if case.runs]
        largest = min(_LARGEST_K, *(case.runs for case in cases)) if cases else 0
        return {
            k: sum(chance_that_all_pass(case, k) for case in cases) / len(cases)
            for k in range(1, largest + 1)
        }

    @property
    def checks(self) -> dict[str, int]:
        """How many checks there were in ``total``, were ``evaluated``, and had each status."""
        results = [c.result for case in self.cases for run in case.results for c in run.checks]
        statuses: Counter[str] = Counter(result.status for result in results)
        return {
            "total": len(results),
            "evaluated": sum(result.evaluated for result in results),
            **{status: statuses[status] for status in ("pass", "fail", "inconclusive", "error")},
        }

    def print(self, verbose: bool = False) -> None:
        """Show the failures and a summary on standard output; with ``verbose``, every check."""
        from heeler._reports.terminal import print_report

        print_report(self, verbose=verbose)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON report."""
        return {
            "schema_version": SCHEMA_VERSION,
            "passed": self.passed,
            "complete": self.complete,
            "allow_inconclusive": self.allow_inconclusive,
            "overall_score": self.overall_score,
            "pass_k": {str(k): chance for k, chance in self.pass_k.items()},
            "checks": self.checks,
            "unchecked_traces": self.unchecked_traces,
            "cases": [_case(case) for case in self.cases],
        }

    def __bool__(self) -> bool:
        return self.passed


def _case(case: CaseResult) -> dict[str, Any]:
    names = (
        "name", "tags", "status", "passed", "score", "runs", "passing_runs", "pass_rate",
        "pass_threshold", "problem",
    )  # fmt: skip
    return {**_pick(case, *names), "results": [_run(run) for run in case.results]}


def _run(run: RunResult) -> dict[str, Any]:
    summary = _pick(run, "trace_id", "status", "passed", "score", "problem")
    return {**summary, "checks": [_check(check) for check in run.checks]}


def _check(check: CheckResult) -> dict[str, Any]:
    return {
        **_pick(check, "kind", "critical", "optional"),
        **_pick(check.result, "status", "passed", "score", "evaluated", "reason"),
        "evidence": [evidence._asdict() for evidence in check.result.evidence],
    }


def _pick(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}
