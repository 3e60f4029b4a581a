"""What mutating a suite found, as JSON and as lines for the terminal.

The terminal has a line for each fault, as many checks to add as fit on a screen, and the score.
The JSON has every mutant and every check.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from heeler._text import counted, shorten
from heeler_toolkit._mutation.advice import Remedy
from heeler_toolkit._mutation.mutants import Mutant
from heeler_toolkit._mutation.planting import FAULTS, Fault
from heeler_toolkit._reports.terminal import Line
from heeler_toolkit._suggesting.draft import Check, asserts_yaml

_SCHEMA_VERSION = 1
_LONGEST_NOTE = 80
_LINES_OF_ADVICE = 16
_LINES_TO_OPEN_A_CASE = 3  # an empty line, a comment, and "asserts:"


@dataclass
class Outcome:
    mutants: list[Mutant]
    remedies: list[Remedy]
    runs: int
    seed: int
    warnings: list[str]

    @property
    def caught(self) -> int:
        return _count_caught(self.mutants)

    @property
    def score(self) -> float:
        return self.caught / len(self.mutants)

    def reaches(self, min_score: float | None) -> bool:
        return min_score is None or self.score >= min_score

    def mutants_of(self, fault: Fault) -> list[Mutant]:
        return [mutant for mutant in self.mutants if mutant.fault is fault]

    def to_dict(self, min_score: float | None) -> dict[str, Any]:
        remedy_indexes = {
            mutant: index for index, remedy in enumerate(self.remedies) for mutant in remedy.catches
        }

        def record(mutant: Mutant) -> dict[str, Any]:
            return {
                "trace_id": mutant.trace_id,
                "change": mutant.description,
                "caught_by": mutant.caught_by,
                "remedy": remedy_indexes.get(mutant),
            }

        return {
            "schema_version": _SCHEMA_VERSION,
            "passed": self.reaches(min_score),
            "score": self.score,
            "min_score": min_score,
            "seed": self.seed,
            "runs": self.runs,
            "planted": len(self.mutants),
            "caught": self.caught,
            "faults": {fault.id: list(map(record, self.mutants_of(fault))) for fault in FAULTS},
            "remedies": [{"case": remedy.case, "check": remedy.spec} for remedy in self.remedies],
            "warnings": self.warnings,
        }

    def lines(self, min_score: float | None) -> Iterator[Line]:
        yield from _fault_lines(self)
        yield from _advice_lines(self)
        yield []
        yield _score_line(self, min_score)


def _count_caught(mutants: list[Mutant]) -> int:
    return sum(1 for mutant in mutants if mutant.caught_by)


def _fault_lines(outcome: Outcome) -> Iterator[Line]:
    counts = [_catch_count(outcome.mutants_of(fault)) for fault in FAULTS]
    title_width = max(len(fault.title) for fault in FAULTS)
    count_width = max(map(len, counts))
    for fault, count in zip(FAULTS, counts, strict=True):
        mutants = outcome.mutants_of(fault)
        missed = [mutant for mutant in mutants if not mutant.caught_by]
        if not mutants:
            verdict = ("      ", "bold dim")
            note = f"needs {fault.needs}"
        elif missed:
            verdict = ("MISSED", "bold red" if len(missed) == len(mutants) else "bold yellow")
            [(note, _)] = Counter(map(_why_missed, missed)).most_common(1)
        else:
            verdict = ("CAUGHT", "bold green")
            note = _caught_by(mutants)
        columns = f"  {fault.title:{title_width}}  {count:{count_width}}  "
        yield [verdict, (columns, ""), (shorten(note, _LONGEST_NOTE), "dim")]


def _catch_count(mutants: list[Mutant]) -> str:
    return f"caught {_count_caught(mutants):,} of {len(mutants):,}" if mutants else "not planted"


def _caught_by(mutants: list[Mutant]) -> str:
    catches = Counter(kind for mutant in mutants for kind in mutant.caught_by)
    [(kind, count)] = catches.most_common(1)
    return f"by {kind}" if count == len(mutants) else f"by {kind} and others"


def _why_missed(mutant: Mutant) -> str:
    """Name a check that came close, or else say what the mutant does."""
    for _, failed, undecided in mutant.rechecks:
        if failed:
            return f"{failed[0].kind} fails, but within pass_threshold"
        if undecided:
            check = undecided[0]
            return f"{check.kind} {'breaks' if check.result.status == 'error' else 'cannot tell'}"
    return mutant.description


def _advice_lines(outcome: Outcome) -> Iterator[Line]:
    shown = _remedies_to_show(outcome.remedies)
    for case in dict.fromkeys(remedy.case for remedy in shown):
        where = "every case" if case is None else f"the case {shorten(case, 60)}"
        yield []
        yield [(f"# Add to {where}. Each passes the good runs, and fails the fault named.", "dim")]
        for line in asserts_yaml([_as_check(remedy) for remedy in shown if remedy.case == case]):
            yield [(line, "")]
    notes = []
    if more := len(outcome.remedies) - len(shown):
        notes.append(f"--json-out has {counted(more, 'more check')}.")
    catchable = outcome.caught + sum(len(remedy.catches) for remedy in outcome.remedies)
    if catchable < len(outcome.mutants):
        if outcome.remedies:
            reach = f"it would have caught {catchable:,} of {len(outcome.mutants):,}"
            notes.append(f"With all these checks {reach}. None was found for the rest.")
        else:
            notes.append("No check to add was found.")
    if notes:
        yield []
    for note in notes:
        yield [(note, "")]


def _remedies_to_show(remedies: list[Remedy]) -> list[Remedy]:
    """Choose the best check for each fault, and then further checks for as long as they fit."""
    ranks: dict[Remedy, int] = {}  # 0 for the check that catches most of some fault's mutants
    checks_of_fault: Counter[Fault] = Counter()
    for remedy in sorted(remedies, key=lambda remedy: -len(remedy.catches)):
        faults = _faults_caught(remedy)
        ranks[remedy] = min(checks_of_fault[fault] for fault in faults)
        checks_of_fault.update(faults)
    shown: list[Remedy] = []
    room = _LINES_OF_ADVICE
    for remedy in sorted(ranks, key=lambda remedy: ranks[remedy]):
        _heading, *lines = asserts_yaml([_as_check(remedy)])
        room -= len(lines)
        if all(other.case != remedy.case for other in shown):
            room -= _LINES_TO_OPEN_A_CASE
        if room >= 0 or ranks[remedy] == 0:
            shown.append(remedy)
    return sorted(shown, key=lambda remedy: FAULTS.index(_faults_caught(remedy)[0]))


def _faults_caught(remedy: Remedy) -> list[Fault]:
    return [fault for fault in FAULTS if any(mutant.fault is fault for mutant in remedy.catches)]


def _as_check(remedy: Remedy) -> Check:
    first, *others = _faults_caught(remedy)
    return Check(remedy.spec, f"{first.title}, and {len(others)} more" if others else first.title)


def _score_line(outcome: Outcome, min_score: float | None) -> Line:
    # Rounded down, so that a score which falls short never looks as if it did not.
    score = f"Score {math.floor(outcome.score * 100 + 1e-9) / 100:.2f}"
    if min_score is None:
        verdict = (score, "bold")
    elif outcome.reaches(min_score):
        verdict = (f"{score}, at least {min_score:g}", "bold green")
    else:
        verdict = (f"{score}, below {min_score:g}", "bold red")
    caught = f"{outcome.caught:,} of {counted(len(outcome.mutants), 'mutant')}"
    detail = f"  caught {caught} of {counted(outcome.runs, 'run')} (seed {outcome.seed})"
    return [verdict, (detail, "")]
