"""The outcome of a whole suite."""

from dataclasses import dataclass, field
from typing import Any

from heeler._json import loads
from heeler._reading.losses import BadRecord
from heeler._reports.cases import CaseResult, chance_that_all_pass
from heeler._reports.json_report import json_chunks
from heeler._reports.results import mean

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
    bad_records: list[BadRecord] = field(default_factory=list)
    """The ``where`` and ``why`` of each that could not be read. Any fails, but for ``skip_bad``."""
    skip_bad: bool = False

    @property
    def passed(self) -> bool:
        if self.bad_records and not self.skip_bad:
            return False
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
        counts = dict.fromkeys(("total", "evaluated", "pass", "fail", "inconclusive", "error"), 0)
        for verdict, runs in (item for case in self.cases for item in case.results.tally.items()):
            counts["total"] += runs * len(verdict.statuses)
            counts["evaluated"] += runs * verdict.evaluated
            for status in verdict.statuses:
                counts[status] += runs
        return counts

    def print(self, verbose: bool = False) -> None:
        """Show the failures and a summary on standard output; with ``verbose``, every check."""
        from heeler._reports.terminal import print_report

        print_report(self, verbose=verbose)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON report."""
        return dict(loads(b"".join(json_chunks(self))))

    def __bool__(self) -> bool:
        return self.passed
