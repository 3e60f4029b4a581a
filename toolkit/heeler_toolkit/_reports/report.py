"""The outcome of a whole suite."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from heeler._files import write_whole
from heeler._json import loads
from heeler._models import JudgeCost, total_cost
from heeler._reading.losses import BadRecord
from heeler._reading.paths import StrPath
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.figures import FIGURES, Spread, chance_that_all_are, spread_of
from heeler_toolkit._reports.formats import Format, chunks
from heeler_toolkit._reports.gate import Gate
from heeler_toolkit._reports.results import mean
from heeler_toolkit._reports.suite_result import UnofferedTool

_LARGEST_K = 10


@dataclass(kw_only=True)
class Report:
    """Every case's result. It passes only if something was checked and every case passed."""

    cases: list[CaseResult]
    unchecked_traces: int = 0
    """Recorded traces that no case took."""
    complete: bool = True
    """False if ``fail_fast`` stopped the suite, or it was ``interrupted``."""
    interrupted: bool = False
    allow_inconclusive: bool = False
    bad_records: list[BadRecord] = field(default_factory=list)
    """The ``where`` and ``why`` of each that could not be read. Any fails, but for ``skip_bad``."""
    skip_bad: bool = False
    tags: list[str] = field(default_factory=list)
    """The tags that chose the cases, if any did."""
    suite_hash: str = ""
    unoffered_tools: list[UnofferedTool] = field(default_factory=list)
    """The tools that checks name and no run was offered, where the runs record that."""
    gate: Gate | None = None
    """The comparison with a baseline. If there is one, it decides in place of the thresholds."""

    @property
    def passed(self) -> bool:
        if self.bad_records and not self.skip_bad:
            return False
        if self.gate:
            return self.complete and self.gate.passed and self.checks["evaluated"] > 0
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
        """The chance that k runs of a case all pass, averaged over the cases that have repeats.

        k goes up to the fewest runs that any of them has, and to 10 at most.
        """
        return self._all_of_k([(c.passing_runs, c.runs) for c in self.cases if c.repeats])

    @property
    def pass_at_k(self) -> dict[int, float]:
        """Likewise, the chance that at least one of k runs passes."""
        failing = [(c.runs - c.passing_runs, c.runs) for c in self.cases if c.repeats]
        return {k: 1 - chance for k, chance in self._all_of_k(failing).items()}

    @staticmethod
    def _all_of_k(counts: list[tuple[int, int]]) -> dict[int, float]:
        counts = [(marked, runs) for marked, runs in counts if runs]
        largest = min(_LARGEST_K, *(runs for _, runs in counts)) if counts else 0
        return {
            k: sum(chance_that_all_are(marked, runs, k) for marked, runs in counts) / len(counts)
            for k in range(1, largest + 1)
        }

    @property
    def spread(self) -> dict[str, Spread | None]:
        """Of ``tokens``, ``cost_usd`` and ``latency_ms``, in runs that did not end in an error."""
        return {
            name: spread_of([value for case in self.cases for value in case.results.figures[name]])
            for name in FIGURES
        }

    @property
    def checks(self) -> dict[str, int]:
        """How many checks there were in ``total``, were ``evaluated``, and had each status."""
        counts = dict.fromkeys(("total", "evaluated", "pass", "fail", "inconclusive", "error"), 0)
        for verdict, runs in (item for case in self.cases for item in case.results.tally.items()):
            counts["total"] += runs * len(verdict.checks)
            for check in verdict.checks:
                counts["evaluated"] += runs * check.evaluated
                counts[check.status] += runs
        return counts

    @property
    def judging(self) -> JudgeCost | None:
        """What the judges' own model calls cost, if there were judges. ``spread`` leaves it out."""
        return total_cost(case.results.judging for case in self.cases)

    def print(self, verbose: bool = False) -> None:
        """Show the failures and a summary on standard output; with ``verbose``, every check."""
        from heeler_toolkit._reports.terminal import print_report

        print_report(self, verbose=verbose)

    def save(self, path: StrPath, format: Format = "json") -> None:
        """Write the report as ``json``, ``html``, ``junit`` or ``markdown``."""
        write_whole(Path(path), chunks(self, format))

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON report."""
        return dict(loads(b"".join(chunks(self, "json"))))

    def __bool__(self) -> bool:
        return self.passed
