"""How the cases of a suite add up to its verdict, and the figures for the suite as a whole.

This is all that a report format needs. The public ``Report`` adds the methods that write those
formats, so that no format has to import the class that imports it.
"""

from dataclasses import dataclass, field
from math import comb
from typing import NamedTuple, get_args

from heeler._models import JudgeCost, total_cost
from heeler._reading.losses import BadRecord
from heeler._text import counted
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.figures import FIGURES, Spread, spread_of
from heeler_toolkit._reports.gate import Gate
from heeler_toolkit._reports.results import mean
from heeler_toolkit._reports.stand_ins import StandIn, note_on_runs

_LARGEST_K = 10


class UnofferedTool(NamedTuple):
    """A ``name`` that the checks of these ``cases`` use, and the ``nearest`` that was offered."""

    name: str
    nearest: str | None
    cases: list[str]

    def __str__(self) -> str:
        count = len(self.cases)
        cases = f"the case {self.cases[0]}" if count == 1 else counted(count, "case")
        guess = f"; did you mean {self.nearest}?" if self.nearest else ""
        return f"no run was offered the tool {self.name}, which a check names in {cases}{guess}"


@dataclass(kw_only=True)
class SuiteResult:
    """Every case's result. It passes only if something was checked and every case passed."""

    cases: list[CaseResult]
    unchecked_traces: int = 0
    """Recorded traces that no case took."""
    complete: bool = True
    """False if ``fail_fast`` stopped the suite, or it was ``interrupted``."""
    interrupted: bool = False
    allow_inconclusive: bool = False
    bad_records: list[BadRecord] = field(default_factory=list)
    """The records that could not be read. Any of them fails the suite, unless ``skip_bad``."""
    skip_bad: bool = False
    tags: list[str] = field(default_factory=list)
    """The tags that chose the cases, if any did."""
    suite_hash: str = ""
    unoffered_tools: list[UnofferedTool] = field(default_factory=list)
    """The tools that checks name and no run was offered, where the runs record that."""
    cassette_notes: list[str] = field(default_factory=list)
    """What was recorded or replayed."""
    gate: Gate | None = None
    """The comparison with a baseline. If there is one, it decides in place of the thresholds."""

    def __bool__(self) -> bool:
        return self.passed

    @property
    def passed(self) -> bool:
        if not self.complete or (self.bad_records and not self.skip_bad):
            return False
        if any(case.stopped_runs for case in self.cases):
            return False
        if self.gate:
            return self.gate.passed and self.checks["evaluated"] > 0
        statuses = {case.status for case in self.cases}
        if statuses == {"pass"}:
            return True
        is_allowed = self.allow_inconclusive and statuses <= {"pass", "inconclusive"}
        return is_allowed and self.checks["evaluated"] > 0

    @property
    def overall_score(self) -> float | None:
        """The mean of the cases' scores. It decides nothing."""
        return mean(case.score for case in self.cases)

    @property
    def pass_k(self) -> dict[int, float]:
        """The chance that k runs of a case all pass, averaged over the cases that have repeats.

        k goes up to the fewest runs that any of them has, and to 10 at most.
        """
        repeated = [case for case in self.cases if case.repeats and case.runs]
        return _chance_of_k_in_a_row([(case.passing_runs, case.runs) for case in repeated])

    @property
    def pass_at_k(self) -> dict[int, float]:
        """The chance that at least one of k runs of a case passes, averaged as for ``pass_k``."""
        repeated = [case for case in self.cases if case.repeats and case.runs]
        failing = [(case.runs - case.passing_runs, case.runs) for case in repeated]
        return {k: 1 - chance for k, chance in _chance_of_k_in_a_row(failing).items()}

    @property
    def spread(self) -> dict[str, Spread | None]:
        """How ``tokens``, ``cost_usd`` and ``latency_ms`` vary, leaving out runs with an error."""
        return {
            name: spread_of([value for case in self.cases for value in case.results.figures[name]])
            for name in FIGURES
        }

    @property
    def checks(self) -> dict[str, int]:
        """How many checks there were in ``total``, were ``evaluated``, and had each status."""
        counts = dict.fromkeys(("total", "evaluated", "pass", "fail", "inconclusive", "error"), 0)
        for case in self.cases:
            for verdict, runs in case.results.tally.items():
                for check in verdict.checks:
                    counts["total"] += runs
                    counts[check.status] += runs
                    if check.evaluated:
                        counts["evaluated"] += runs
        return counts

    @property
    def judging(self) -> JudgeCost | None:
        """What the judges' own model calls cost, if there were judges. ``spread`` leaves it out."""
        return total_cost(case.results.judging for case in self.cases)

    @property
    def stand_ins(self) -> dict[StandIn, int]:
        """How many runs were a "replay", had "replayed_tools" and a live model, or had "mocks"."""
        return {
            stand_in: sum(case.results.stand_ins[stand_in] for case in self.cases)
            for stand_in in get_args(StandIn)
        }


def notes_on_stand_ins(report: SuiteResult) -> list[str]:
    total = sum(case.runs for case in report.cases)
    notes = [note_on_runs(kind, runs, total) for kind, runs in report.stand_ins.items() if runs]
    return [*notes, *report.cassette_notes]


def _chance_of_k_in_a_row(cases: list[tuple[int, int]]) -> dict[int, float]:
    """For each k, estimate the chance that k new runs of a case would all have some outcome.

    Each case is given as how many of its runs had that outcome, and how many runs it has. The
    estimate, which has no bias, is the share of all sets of k of those runs in which all had it.
    """
    if not cases:
        return {}
    largest = min(_LARGEST_K, *(runs for _, runs in cases))
    return {
        k: sum(comb(hits, k) / comb(runs, k) for hits, runs in cases) / len(cases)
        for k in range(1, largest + 1)
    }
