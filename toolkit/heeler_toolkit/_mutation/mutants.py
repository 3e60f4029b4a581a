"""Making the mutants of a run, and finding out what the suite makes of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from heeler._assembly.join import join
from heeler._schema.trace import AgentTrace
from heeler_toolkit._mutation.faults.catalogue import FAULTS, Fault
from heeler_toolkit._mutation.faults.habits import Habits
from heeler_toolkit._mutation.faults.site import Scene, Site
from heeler_toolkit._mutation.good_runs import GoodRuns, Taking
from heeler_toolkit._mutation.script.reading import script_of
from heeler_toolkit._mutation.script.writing import trace_of, without_history
from heeler_toolkit._reports.results import CheckResult
from heeler_toolkit._suggesting.checks import Spec

_MOST_MISSES = 5  # sites in a row that cannot be planted, before the run is given up


class Reaction(NamedTuple):
    """The checks of one case that a mutant no longer passes."""

    taking: Taking
    failed: list[CheckResult]
    unsure: list[CheckResult]


@dataclass(eq=False)
class Mutant:
    fault: Fault
    run: int
    trace_id: str | None
    what: str
    remedies: list[Spec]
    reactions: list[Reaction]
    caught_by: list[str] = field(default_factory=list)
    """Kinds of check. A failure that its case's threshold would excuse is not among them."""
    kept: int = -1
    """Where its trace is on the shelf."""


def planted(
    trace: AgentTrace, habits: Habits, seed: str, each: int
) -> Iterator[tuple[Fault, Site, AgentTrace]]:
    """Yield up to ``each`` mutants for each fault. None depends on another's random choices."""
    scene = Scene(trace, habits)
    for fault in FAULTS:
        rng = Random(f"{seed}/{fault.id}")
        sites = list(fault.sites(scene, rng))
        count = 0
        for site in rng.sample(sites, min(len(sites), each + _MOST_MISSES)):
            site.edit(script := script_of(trace))
            if (mutant := trace_of(script)) is not None:
                yield fault, site, mutant
                if (count := count + 1) == each:
                    break


class Bench:
    """Shows a changed run to a case, in the place that the original has in its conversation."""

    def __init__(self, runs: GoodRuns) -> None:
        self._runs = runs

    def seen_by(self, taking: Taking, number: int, changed: AgentTrace) -> AgentTrace:
        """Later runs replay the original, so their copies of it are left out."""
        at = taking.runs.index(number)
        later = (without_history(self._runs[n]) for n in taking.runs[at + 1 :])
        return join([*(self._runs[n] for n in taking.runs[:at]), changed, *later])

    def reactions(self, number: int, changed: AgentTrace) -> list[Reaction]:
        found = []
        for taking in self._runs.of_run[number]:
            turns = [changed if n == number else self._runs[n] for n in taking.runs]
            checks = taking.checker.results(self.seen_by(taking, number, changed), turns)
            found.append(_reaction(taking, checks))
        return found


def _reaction(taking: Taking, checks: Sequence[CheckResult]) -> Reaction:
    unmet = [check for check in checks if not (check.result.passed or check.excused)]
    failed = [check for check in unmet if check.result.status == "fail" and check.result.evaluated]
    return Reaction(taking, failed, [check for check in unmet if check not in failed])
