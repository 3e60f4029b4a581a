"""Mutants, what a suite's checks say of them, and which of them count as caught.

Only a check that fails on evidence catches a mutant. One that is inconclusive, or breaks, has not
noticed the fault.

Each fault has its own mutants. So a dropped or failed call that also makes a claim false counts
under both faults.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from heeler._schema.trace import AgentTrace
from heeler_toolkit._mutation.good_runs import Evaluation, GoodRuns, Task
from heeler_toolkit._mutation.planting import Fault
from heeler_toolkit._reports.results import CheckResult
from heeler_toolkit._suggesting.draft import Spec


class Recheck(NamedTuple):
    """The checks of one case that a changed run no longer passes."""

    evaluation: Evaluation
    failed: list[CheckResult]
    undecided: list[CheckResult]


@dataclass(eq=False)
class Mutant:
    fault: Fault
    run: int
    """The number of the good run that it was made from."""
    trace_id: str | None
    description: str
    remedies: list[Spec]
    rechecks: list[Recheck]
    stored_at: int
    """Where its pickled trace is in the spill buffer."""
    caught_by: list[str] = field(default_factory=list)
    """Kinds of check. A failure that its case's threshold would excuse is not among them."""


def recheck(runs: GoodRuns, number: int, changed: AgentTrace) -> list[Recheck]:
    """Check a changed run with each case that took the original."""
    rechecks = []
    for evaluation in runs.by_run[number]:
        turns = [changed if other == number else runs[other] for other in evaluation.runs]
        whole = runs.with_changed_run(evaluation, number, changed)
        found = Recheck(evaluation, failed=[], undecided=[])
        for check in evaluation.checker.results(whole, turns):
            if check.result.status == "fail" and check.result.evaluated:
                found.failed.append(check)
            elif not (check.result.passed or check.excused):
                found.undecided.append(check)
        rechecks.append(found)
    return rechecks


def decide_catches(mutants: Sequence[Mutant], evaluations: Iterable[Evaluation]) -> None:
    """Fill in ``caught_by``. ``evaluations`` has one item for each time that a case took a run.

    A case's threshold may let a share of its runs fail. An agent that has a fault would show it in
    every run where it can occur. So a check that is not critical catches a mutant only if its case
    would fail with the fault planted in all such runs.
    """
    runs_of_task = Counter(evaluation.task for evaluation in evaluations)
    mutants_of_run = Counter((mutant.fault.id, mutant.run) for mutant in mutants)
    failing_share: dict[tuple[str, Task], float] = defaultdict(float)
    for mutant in mutants:
        share_of_run = 1 / mutants_of_run[mutant.fault.id, mutant.run]
        for evaluation, failed, _ in mutant.rechecks:
            if failed:
                task = evaluation.task
                failing_share[mutant.fault.id, task] += share_of_run / runs_of_task[task]
    for mutant in mutants:
        for evaluation, failed, _ in mutant.rechecks:
            allowed_share = 1 - evaluation.case.pass_threshold + 1e-9
            case_fails = failing_share[mutant.fault.id, evaluation.task] > allowed_share
            for check in failed:
                if (case_fails or check.critical) and check.kind not in mutant.caught_by:
                    mutant.caught_by.append(check.kind)
