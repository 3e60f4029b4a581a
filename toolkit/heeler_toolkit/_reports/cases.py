"""How runs add up to a case's verdict."""

from dataclasses import dataclass
from typing import Literal

from heeler._results.result import Status, worst
from heeler_toolkit._reports.figures import Spread, spread_of, wilson_interval
from heeler_toolkit._reports.flakiness import FailureKind, failure_kinds
from heeler_toolkit._reports.run_log import RunLog


@dataclass(slots=True)
class CaseResult:
    """All the runs of one case. ``results`` is a sequence of RunResult."""

    name: str
    tags: list[str]
    pass_threshold: float
    results: RunLog
    problem: str | None = None
    """Why the case is inconclusive at best, such as that no trace matched it."""
    repeats: bool = True
    """The runs are of one input, or of one ``group_by`` value. Otherwise they are unrelated."""

    def __bool__(self) -> bool:
        return self.passed

    @property
    def runs(self) -> int:
        return len(self.results)

    @property
    def passing_runs(self) -> int:
        return self._count("pass")

    @property
    def _inconclusive_runs(self) -> int:
        return self._count("inconclusive")

    @property
    def pass_rate(self) -> float | None:
        return self.passing_runs / self.runs if self.runs else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The Wilson 95% interval of the pass rate."""
        return wilson_interval(self.passing_runs, self.runs) if self.runs else None

    @property
    def label(self) -> Literal["passing", "flaky", "mixed", "broken"] | None:
        """Whether all runs passed, some did, or none did. Only repeats can be flaky."""
        if not self.runs:
            return None
        if 0 < self.passing_runs < self.runs:
            return "flaky" if self.repeats else "mixed"
        return "passing" if self.passing_runs else "broken"

    @property
    def failure_kinds(self) -> list[FailureKind]:
        """The runs that did not pass, by what they failed, and where repeats part from the rest."""
        return failure_kinds(self.results, compare=self.repeats)

    @property
    def spread(self) -> dict[str, Spread | None]:
        """Of ``tokens``, ``cost_usd`` and ``latency_ms``, in runs that did not end in an error."""
        return {name: spread_of(values) for name, values in self.results.figures.items()}

    @property
    def score(self) -> float | None:
        return self.results.score

    @property
    def status(self) -> Status:
        """Inconclusive means that the case would pass, were its unknowns to turn out well."""
        if self._count("error"):
            return "error"
        by_rate: Status = "pass"
        if not self._enough(passing := self.passing_runs):
            hopeful = self._enough(passing + self._inconclusive_runs)
            by_rate = "inconclusive" if hopeful else "fail"
        verdicts = [by_rate, *(verdict.critical_status for verdict in self.results.tally)]
        return worst([*verdicts, "inconclusive"] if self.problem or not self.runs else verdicts)

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def _count(self, status: Status) -> int:
        return sum(runs for verdict, runs in self.results.tally.items() if verdict.status == status)

    def _enough(self, passing: int) -> bool:
        return passing >= self.pass_threshold * self.runs - 1e-9
