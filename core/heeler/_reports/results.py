"""How checks add up to a run's verdict, and runs to a case's."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import comb

from heeler._scorers.result import ScoreResult, Status, worst


@dataclass(slots=True)
class CheckResult:
    """One check on one run."""

    kind: str
    result: ScoreResult
    critical: bool
    optional: bool

    @property
    def excused(self) -> bool:
        return self.optional and self.result.status == "inconclusive"


@dataclass(slots=True)
class RunResult:
    """One trace against one case. It passes if every check does, and it checked something."""

    trace_id: str | None
    checks: list[CheckResult]
    problem: str | None = None
    """Why the run fails whatever its checks say: it ended in an error, or was expected to."""

    @property
    def status(self) -> Status:
        status = worst(check.result.status for check in self.checks if not check.excused)
        return worst([status, "fail"]) if self.problem else status

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def score(self) -> float | None:
        return mean(check.result.score for check in self.checks)

    @property
    def critical_status(self) -> Status:
        critical = (c.result.status for c in self.checks if c.critical and not c.excused)
        return worst(["pass", *critical])


@dataclass(slots=True)
class CaseResult:
    """All the runs of one case."""

    name: str
    tags: list[str]
    pass_threshold: float
    results: list[RunResult] = field(default_factory=list)
    problem: str | None = None
    """Why the case is inconclusive at best, such as that no trace matched it."""

    @property
    def runs(self) -> int:
        return len(self.results)

    @property
    def passing_runs(self) -> int:
        return sum(run.passed for run in self.results)

    @property
    def pass_rate(self) -> float | None:
        return self.passing_runs / self.runs if self.runs else None

    @property
    def score(self) -> float | None:
        return mean(run.score for run in self.results)

    @property
    def status(self) -> Status:
        """Inconclusive means that the case would pass, were its unknowns to turn out well."""
        statuses = [run.status for run in self.results]
        if "error" in statuses:
            return "error"
        passing, unsure = statuses.count("pass"), statuses.count("inconclusive")
        by_rate: Status = "pass"
        if not self._enough(passing):
            by_rate = "inconclusive" if self._enough(passing + unsure) else "fail"
        verdicts = [by_rate, *(run.critical_status for run in self.results)]
        return worst([*verdicts, "inconclusive"] if self.problem or not statuses else verdicts)

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def _enough(self, passing: int) -> bool:
        return passing >= self.pass_threshold * self.runs - 1e-9


def chance_that_all_pass(case: CaseResult, k: int) -> float:
    """Estimate, without bias, the chance that ``k`` fresh runs of the case would all pass."""
    return comb(case.passing_runs, k) / comb(case.runs, k)


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
