"""From a suite to its score: run it, plant faults in the runs that pass, and run it on those."""

import math
import pickle
from collections.abc import Iterator, Sequence
from random import Random

from heeler._errors import ProblemsError
from heeler._secrets.masking import Masker
from heeler._spill_buffer import SpillBuffer
from heeler._text import counted, listing, shorten
from heeler_toolkit._mutation.advice import Adviser
from heeler_toolkit._mutation.catching import settle_catches
from heeler_toolkit._mutation.faults.habits import Guards, Habits
from heeler_toolkit._mutation.good_runs import GoodRuns
from heeler_toolkit._mutation.mutants import Bench, Mutant, planted
from heeler_toolkit._mutation.offline import checks_of, without_judges
from heeler_toolkit._mutation.outcome import Outcome
from heeler_toolkit._mutation.script.reading import script_of
from heeler_toolkit._mutation.script.writing import trace_of
from heeler_toolkit._reports.terminal import terminal_progress
from heeler_toolkit._runner.checking import checks_with_secrets
from heeler_toolkit._runner.settings import Settings
from heeler_toolkit._suites.case import EvalRun, TestCase, case_of

_MOST_RUNS = 100  # of one case
_MUTANTS_OF_A_FAULT = 20  # with fewer runs than this, each gets several


def mutate(suite: Sequence[TestCase | EvalRun], settings: Settings, seed: int = 0) -> Outcome:
    """``settings`` say where the runs are, as they do for ``heeler run``."""
    suite, judged = without_judges(suite)
    cases = list(dict.fromkeys(map(case_of, suite)))
    runs, shelf = GoodRuns(suite, settings), SpillBuffer()
    secretive = checks_with_secrets(cases)
    bench, sample = Bench(runs), _sample(runs, seed)
    chosen = [number for number in sample if _survives_rewriting(runs, bench, number)]
    guards = Guards(check for case in cases for check in checks_of(case))
    habits = _HabitsOfCases(runs, guards)
    mutants = []
    each = math.ceil(_MUTANTS_OF_A_FAULT / max(1, len(chosen)))
    with terminal_progress(wanted=settings.progress) as tick:
        for done, number in enumerate(chosen, 1):
            masker = Masker(secretive, good := runs[number])
            for fault, site, trace in planted(good, habits.of(number), f"{seed}/{number}", each):
                reactions = bench.reactions(number, trace)
                mutant = Mutant(
                    fault, number, good.id, masker.text(site.what), site.remedies, reactions
                )
                for check in (check for reaction in reactions for check in reaction.unsure):
                    check.result = masker.result(check.result)
                mutant.kept = shelf.put(pickle.dumps(trace))
                mutants.append(mutant)
            if tick:
                tick("runs", done, len(chosen))
    warnings = [*_left_out(runs, judged, sample, chosen), *_undecided(mutants)]
    if not mutants:
        raise ProblemsError(
            "no fault could be planted in these runs, so there is no score", *warnings
        )
    settle_catches(mutants, (taking for number in chosen for taking in runs.of_run[number]))
    adviser = Adviser(runs, lambda mutant: pickle.loads(shelf.get(mutant.kept)), secretive)
    remedies = adviser.remedies([mutant for mutant in mutants if not mutant.caught_by])
    return Outcome(mutants, remedies, len(chosen), seed, warnings)


def _sample(runs: GoodRuns, seed: int) -> list[int]:
    chosen: set[int] = set()
    for takings in runs.of_case.values():
        numbers = sorted({number for taking in takings for number in taking.runs})
        chosen.update(Random(seed).sample(numbers, min(len(numbers), _MOST_RUNS)))
    return sorted(chosen)


def _survives_rewriting(runs: GoodRuns, bench: Bench, number: int) -> bool:
    """A run with no fault planted must still pass, or a catch might be of the planting itself."""
    unchanged = trace_of(script_of(runs[number]))
    return unchanged is not None and not any(
        reaction.failed or reaction.unsure for reaction in bench.reactions(number, unchanged)
    )


class _HabitsOfCases:
    """A run is compared with those of its task: the case, or the group, with the fewest runs."""

    def __init__(self, runs: GoodRuns, guards: Guards) -> None:
        self._runs = runs
        self._guards = guards
        self._peers: dict[tuple[str, str | None], list[int]] = {}
        self._known: dict[tuple[int, ...], Habits] = {}
        for number, takings in runs.of_run.items():
            for taking in takings:
                self._peers.setdefault((taking.case.name, taking.group), []).append(number)

    def of(self, number: int) -> Habits:
        groups = (self._peers[t.case.name, t.group] for t in self._runs.of_run[number])
        fewest = min(groups, key=len)
        if (peers := tuple(fewest)) not in self._known:
            self._known[peers] = Habits((self._runs[peer] for peer in peers), self._guards)
        return self._known[peers]


def _left_out(
    runs: GoodRuns, judged: list[str], sample: list[int], chosen: list[int]
) -> Iterator[str]:
    if judged:
        yield f"llm_judge calls a model, so it is left out of {listing(judged)} and catches nothing"
    if runs.unchecked:
        yield f"left out {counted(runs.unchecked, 'run')} that no case takes"
    if runs.failing:
        yield f"left out {counted(len(runs.failing), 'run')} that did not pass"
    if len(sample) < len(runs.of_run):
        yield f"the seed chose {len(sample):,} of the {len(runs.of_run):,} passing runs"
    if unfit := len(sample) - len(chosen):
        yield f"left out {counted(unfit, 'run')} whose record cannot be rewritten faithfully"


def _undecided(mutants: list[Mutant]) -> Iterator[str]:
    unmet = (check for m in mutants for reaction in m.reactions for check in reaction.unsure)
    broken = {check.kind: check.result for check in unmet if check.result.status == "error"}
    for kind, result in broken.items():
        yield f"{kind} broke on a mutant, which is no catch: {shorten(result.reason)}"
