"""From a suite to its score: run it, plant faults in the runs that pass, and run it on those.

Whatever is left out on the way, such as a judge or a run that fails, becomes a warning, so that
the score is never taken to cover more than it does.
"""

import math
import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random

from heeler._errors import ProblemsError
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._secrets.masking import Masker
from heeler._spill_buffer import SpillBuffer
from heeler._text import counted, listing, shorten
from heeler_toolkit._mutation.advice import Adviser
from heeler_toolkit._mutation.editing.from_trace import editable
from heeler_toolkit._mutation.editing.to_trace import to_trace
from heeler_toolkit._mutation.good_runs import GoodRuns, Task
from heeler_toolkit._mutation.habits import Guards, Habits
from heeler_toolkit._mutation.mutants import Mutant, decide_catches, recheck
from heeler_toolkit._mutation.offline import checks_of, without_judges
from heeler_toolkit._mutation.outcome import Outcome
from heeler_toolkit._mutation.planting import planted
from heeler_toolkit._reports.terminal import terminal_progress
from heeler_toolkit._runner.checking import checks_with_secrets
from heeler_toolkit._runner.settings import Settings
from heeler_toolkit._suites.case import EvalRun, TestCase, case_of

_MOST_RUNS_OF_A_CASE = 100
_MUTANTS_OF_A_FAULT = 20  # with fewer runs than this, each run gets several


def mutate(suite: Sequence[TestCase | EvalRun], settings: Settings, seed: int = 0) -> Outcome:
    """Plant faults in a suite's passing runs, and return which of them the suite catches.

    ``settings`` say where the runs are, as they do for ``heeler run``. A mutant whose trace does
    not show exactly the intended fault is discarded. So is a run that no longer passes once it is
    rewritten with no fault.
    """
    suite, judged_cases = without_judges(suite)
    cases = list(dict.fromkeys(map(case_of, suite)))
    masked_by = checks_with_secrets(cases)
    runs = GoodRuns(suite, settings)
    sample = _sample(runs, seed)
    chosen = [number for number in sample if _passes_once_rewritten(runs, number)]

    guards = Guards(check for case in cases for check in checks_of(case))
    maker = _MutantMaker(runs, guards, masked_by, seed)
    per_fault = math.ceil(_MUTANTS_OF_A_FAULT / max(1, len(chosen)))
    mutants: list[Mutant] = []
    with terminal_progress(wanted=settings.progress) as on_progress:
        for done, number in enumerate(chosen, 1):
            mutants += maker.mutants_of(number, per_fault)
            if on_progress:
                on_progress("runs", done, len(chosen))
    warnings = [*_left_out(runs, judged_cases, sample, chosen), *_broken_checks(mutants)]
    if not mutants:
        raise ProblemsError(
            "no fault could be planted in these runs, so there is no score", *warnings
        )

    decide_catches(mutants, (each for number in chosen for each in runs.by_run[number]))
    survivors = ((mutant, maker.trace_of(mutant)) for mutant in mutants if not mutant.caught_by)
    remedies = Adviser(runs, masked_by).remedies(survivors)
    return Outcome(mutants, remedies, len(chosen), seed, warnings)


def _sample(runs: GoodRuns, seed: int) -> list[int]:
    sample: set[int] = set()
    for evaluations in runs.by_case.values():
        numbers = sorted({number for evaluation in evaluations for number in evaluation.runs})
        sample.update(Random(seed).sample(numbers, min(len(numbers), _MOST_RUNS_OF_A_CASE)))
    return sorted(sample)


def _passes_once_rewritten(runs: GoodRuns, number: int) -> bool:
    """Rewrite a run with no fault. If that fails a check, a catch would prove nothing."""
    unchanged = to_trace(editable(runs[number]))
    if unchanged is None:
        return False
    return not any(each.failed or each.undecided for each in recheck(runs, number, unchanged))


class _MutantMaker:
    """Makes and checks the mutants of each run, and keeps their traces out of memory."""

    def __init__(
        self, runs: GoodRuns, guards: Guards, masked_by: Sequence[Scorer], seed: int
    ) -> None:
        self._runs = runs
        self._guards = guards
        self._masked_by = masked_by
        self._seed = seed
        self._traces = SpillBuffer()
        self._habits: dict[tuple[int, ...], Habits] = {}
        self._runs_of_task: dict[Task, list[int]] = defaultdict(list)
        for number, evaluations in runs.by_run.items():
            for evaluation in evaluations:
                self._runs_of_task[evaluation.task].append(number)

    def mutants_of(self, number: int, per_fault: int) -> Iterator[Mutant]:
        good = self._runs[number]
        masker = Masker(self._masked_by, good)
        habits = self._habits_around(number)
        for fault, site, trace in planted(good, habits, f"{self._seed}/{number}", per_fault):
            rechecks = recheck(self._runs, number, trace)
            for _, _, undecided in rechecks:
                for check in undecided:  # a warning may quote its reason
                    check.result = masker.result(check.result)
            yield Mutant(
                fault=fault,
                run=number,
                trace_id=good.id,
                description=masker.text(site.description),
                remedies=site.remedies,
                rechecks=rechecks,
                stored_at=self._traces.put(pickle.dumps(trace)),
            )

    def trace_of(self, mutant: Mutant) -> AgentTrace:
        trace: AgentTrace = pickle.loads(self._traces.get(mutant.stored_at))
        return trace

    def _habits_around(self, number: int) -> Habits:
        """Return the habits of a run's narrowest task: the case or group with the fewest runs."""
        tasks = (tuple(self._runs_of_task[each.task]) for each in self._runs.by_run[number])
        peers = min(tasks, key=len)
        if peers not in self._habits:
            self._habits[peers] = Habits((self._runs[peer] for peer in peers), self._guards)
        return self._habits[peers]


def _left_out(
    runs: GoodRuns, judged_cases: list[str], sample: list[int], chosen: list[int]
) -> Iterator[str]:
    if judged_cases:
        cases = listing(judged_cases)
        yield f"llm_judge calls a model, so it is left out of {cases} and catches nothing"
    if runs.unchecked:
        yield f"left out {counted(runs.unchecked, 'run')} that no case takes"
    if runs.failing:
        yield f"left out {counted(len(runs.failing), 'run')} that did not pass"
    if len(sample) < len(runs.by_run):
        yield f"the seed chose {len(sample):,} of the {len(runs.by_run):,} passing runs"
    if unfit := len(sample) - len(chosen):
        yield f"left out {counted(unfit, 'run')} whose record cannot be rewritten faithfully"


def _broken_checks(mutants: list[Mutant]) -> Iterator[str]:
    rechecks = (each for mutant in mutants for each in mutant.rechecks)
    undecided = (check for each in rechecks for check in each.undecided)
    broken = {check.kind: check.result for check in undecided if check.result.status == "error"}
    for kind, result in broken.items():
        yield f"{kind} broke on a mutant, which is no catch: {shorten(result.reason)}"
