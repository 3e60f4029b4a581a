"""How the runs of a case add up to its verdict.

A case passes if enough of its runs do. A critical check is the exception: it must hold on every
run, whatever the threshold.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from heeler._results.result import Status, worst
from heeler._text import counted
from heeler_toolkit._reports.failure_kinds import FailureKind, failure_kinds
from heeler_toolkit._reports.figures import Spread, spread_of, wilson_interval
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
    stopped_runs: int = 0
    """The runs that a cassette stopped. With any, the case is inconclusive, and never allowed."""
    replays: int = 0
    """The runs that had their model's replies from a cassette, and so have no noise."""

    def __bool__(self) -> bool:
        return self.passed

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def status(self) -> Status:
        """The case's verdict. It is inconclusive if its inconclusive runs could make it pass."""
        if count_runs(self, "error"):
            return "error"
        statuses = [verdict.critical_status for verdict in self.results.tally]
        statuses.append(self._status_by_pass_rate())
        if self.problem or self.stopped_runs or not self.runs:
            statuses.append("inconclusive")
        return worst(statuses)

    def _status_by_pass_rate(self) -> Status:
        needed = self.pass_threshold * self.runs - 1e-9  # allows for floating-point error
        if self.passing_runs >= needed:
            return "pass"
        if self.passing_runs + count_runs(self, "inconclusive") >= needed:
            return "inconclusive"
        return "fail"

    @property
    def runs(self) -> int:
        return len(self.results)

    @property
    def passing_runs(self) -> int:
        return count_runs(self, "pass")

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
        """The runs that did not pass, grouped by the checks that they failed."""
        return failure_kinds(self.results, compare=self.repeats)

    @property
    def spread(self) -> dict[str, Spread | None]:
        """How ``tokens``, ``cost_usd`` and ``latency_ms`` vary, leaving out runs with an error."""
        return {name: spread_of(values) for name, values in self.results.figures.items()}

    @property
    def score(self) -> float | None:
        return self.results.score


def count_runs(case: CaseResult, status: Status) -> int:
    return sum(runs for verdict, runs in case.results.tally.items() if verdict.status == status)


def critical_checks_hold(case: CaseResult) -> bool:
    return all(verdict.critical_status == "pass" for verdict in case.results.tally)


def notes_on(case: CaseResult) -> Iterator[str]:
    """Yield what a reader should know of a case, though it changes no verdict."""
    if suspects := case.results.passing_sample.suspects:
        index, first = next(iter(suspects.items()))
        which = f"run {index + 1}"
        if others := len(suspects) - 1:
            which += f", like {counted(others, 'other')},"
        cause = f"{first.rule_id} at {first.step}: {first.observed}"
        yield f"{which} passed, but analysis finds a likely cause: {cause}"
    for status, runs in sorted(case.results.unfinished.items()):
        judged = "was judged by its checks" if runs == 1 else "were judged by their checks"
        yield f"{counted(runs, 'run')} had the status {status}, and {judged}"
