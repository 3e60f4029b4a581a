"""An outcome for the terminal: a line for each fault, the checks to add, and the score."""

import math
from collections import Counter
from collections.abc import Iterator

from heeler._text import counted, shorten
from heeler_toolkit._mutation.advice import Remedy
from heeler_toolkit._mutation.faults.catalogue import FAULTS, Fault
from heeler_toolkit._mutation.mutants import Mutant
from heeler_toolkit._mutation.outcome import Outcome
from heeler_toolkit._reports.terminal import Line
from heeler_toolkit._suggesting.checks import Check
from heeler_toolkit._suggesting.writing import asserts

_LONGEST_NOTE = 80
_LINES_OF_ADVICE = 16


def outcome_lines(outcome: Outcome, min_score: float | None) -> Iterator[Line]:
    counts = [_count(outcome.of(fault)) for fault in FAULTS]
    widths = max(len(fault.title) for fault in FAULTS), max(map(len, counts))
    for fault, count in zip(FAULTS, counts, strict=True):
        word, style, note = _verdict(fault, outcome.of(fault))
        middle = f"  {fault.title:{widths[0]}}  {count:{widths[1]}}  "
        yield [(word, f"bold {style}"), (middle, ""), (shorten(note, _LONGEST_NOTE), "dim")]
    yield from _advice(outcome)
    yield []
    yield _score(outcome, min_score)


def _count(mutants: list[Mutant]) -> str:
    caught = sum(bool(mutant.caught_by) for mutant in mutants)
    return f"caught {caught:,} of {len(mutants):,}" if mutants else "not planted"


def _verdict(fault: Fault, mutants: list[Mutant]) -> tuple[str, str, str]:
    if not mutants:
        return "      ", "dim", f"needs {fault.needs}"
    if missed := [mutant for mutant in mutants if not mutant.caught_by]:
        [(what, _)] = Counter(map(_story, missed)).most_common(1)
        return "MISSED", "red" if len(missed) == len(mutants) else "yellow", what
    [(kind, _)] = Counter(kind for mutant in mutants for kind in mutant.caught_by).most_common(1)
    others = not all(kind in mutant.caught_by for mutant in mutants)
    return "CAUGHT", "green", f"by {kind}{' and others' * others}"


def _story(mutant: Mutant) -> str:
    for reaction in mutant.reactions:
        if reaction.failed:
            return f"{reaction.failed[0].kind} fails, but within pass_threshold"
        if reaction.unsure:
            check = reaction.unsure[0]
            return f"{check.kind} {'breaks' if check.result.status == 'error' else 'cannot tell'}"
    return mutant.what


def _advice(outcome: Outcome) -> Iterator[Line]:
    shown = _foremost(outcome.remedies)
    for case in dict.fromkeys(remedy.case for remedy in shown):
        where = "every case" if case is None else f"the case {shorten(case, 60)}"
        yield []
        yield [(f"# Add to {where}. Each passes the good runs, and fails the fault named.", "dim")]
        checks = [_as_check(remedy) for remedy in shown if remedy.case == case]
        yield from ([(line, "")] for line in asserts(checks))
    notes = []
    if more := len(outcome.remedies) - len(shown):
        notes.append(f"--json-out has {counted(more, 'more check')}.")
    within_reach = outcome.caught + sum(len(remedy.catches) for remedy in outcome.remedies)
    if not outcome.remedies and within_reach < len(outcome.mutants):
        notes.append("No check to add was found.")
    elif within_reach < len(outcome.mutants):
        reach = f"it would have caught {within_reach:,} of {len(outcome.mutants):,}"
        notes.append(f"With all these checks {reach}. None was found for the rest.")
    if notes:
        yield []
        yield from ([(note, "")] for note in notes)


def _foremost(remedies: list[Remedy]) -> list[Remedy]:
    """Every fault gets its best check before any gets a second."""
    ranks: dict[Remedy, int] = {}
    taken: Counter[str] = Counter()
    for remedy in sorted(remedies, key=lambda remedy: -len(remedy.catches)):
        ranks[remedy] = min(taken[mutant.fault.id] for mutant in remedy.catches)
        taken.update({mutant.fault.id for mutant in remedy.catches})
    best: list[Remedy] = []
    room = _LINES_OF_ADVICE
    for remedy in sorted(ranks, key=ranks.__getitem__):
        opens_a_case = all(other.case != remedy.case for other in best)
        room -= len([*asserts([_as_check(remedy)])]) + (2 if opens_a_case else -1)
        if room >= 0 or not ranks[remedy]:
            best.append(remedy)
    return sorted(best, key=lambda remedy: min(FAULTS.index(m.fault) for m in remedy.catches))


def _as_check(remedy: Remedy) -> Check:
    first, *others = (f.title for f in FAULTS if any(m.fault is f for m in remedy.catches))
    return Check(remedy.spec, first + f", and {len(others)} more" * bool(others))


def _score(outcome: Outcome, min_score: float | None) -> Line:
    """The score is rounded down, so that one which falls short never looks as if it did not."""
    score = math.floor(outcome.score * 100 + 1e-9) / 100
    reaches = outcome.reaches(min_score)
    gate = "" if min_score is None else f", {'at least' if reaches else 'below'} {min_score:g}"
    style = "" if min_score is None else " green" if reaches else " red"
    found = f"{outcome.caught:,} of {counted(len(outcome.mutants), 'mutant')}"
    detail = f"  caught {found} of {counted(outcome.runs, 'run')} (seed {outcome.seed})"
    return [(f"Score {score:.2f}{gate}", f"bold{style}"), (detail, "")]
