"""Why a case passes only sometimes: its kinds of failure, and where each leaves the good runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from heeler._json import parse_json
from heeler._text import listing, quote
from heeler_toolkit._reports.results import RunResult
from heeler_toolkit._reports.run_log import RunLog
from heeler_toolkit._reports.steps import Step

_MOST_COMPARED, _MOST_KINDS = 50, 10
_OUTCOMES = {"error": " (fails)", "denied": " (denied)", "pending": " (pending)"}

_Turns = list[list[Step]]


class Parting(NamedTuple):
    """The first ``step``, from 1, at which ``runs`` failing runs do what no passing one does."""

    step: int
    passing: str
    failing: str
    runs: int = 1
    compared: int = 1

    def __str__(self) -> str:
        these = "these" if self.runs == self.compared else "some of these"
        return f"at step {self.step}, passing runs {self.passing}, and {these} {self.failing}"


class FailureKind(NamedTuple):
    """Runs that failed for the same ``causes``. ``first`` is the index of one of them."""

    causes: tuple[str, ...]
    runs: int
    first: int
    parting: Parting | None


def failure_kinds(log: RunLog, *, compare: bool) -> list[FailureKind]:
    """Return the commonest kinds first. Only the first fifty runs of each are compared.

    Unrelated runs differ from their first step, so ``compare`` is only for repeats.
    """
    failing: dict[tuple[str, ...], list[int]] = {}
    for index, verdict in enumerate(log.verdicts):
        if verdict.status != "pass":
            failing.setdefault(verdict.causes, []).append(index)
    passing = (index for index, verdict in enumerate(log.verdicts) if verdict.status == "pass")
    good = (
        [(run, _turns(run)) for run in map(log.__getitem__, islice(passing, _MOST_COMPARED))]
        if failing and compare
        else []
    )
    kinds: list[FailureKind] = []
    for causes, indexes in sorted(failing.items(), key=lambda item: -len(item[1])):
        compared = indexes[:_MOST_COMPARED] if good and len(kinds) < _MOST_KINDS else []
        partings = [parting for index in compared if (parting := _parting(log[index], good))]
        commonest = _commonest(partings, len(compared))
        kinds.append(FailureKind(causes, len(indexes), indexes[0], commonest))
    return kinds


def _commonest(partings: list[Parting], compared: int) -> Parting | None:
    if not partings:
        return None
    [(step, _)] = Counter(parting.step for parting in partings).most_common(1)
    [(parting, runs)] = Counter(p for p in partings if p.step == step).most_common(1)
    return parting._replace(runs=runs, compared=compared)


def _turns(run: RunResult) -> _Turns:
    """A step is the calls of one model turn, which have no order among themselves."""
    calls = [step for step in run.steps if step.kind == "tool"]
    by_turn = groupby(calls, lambda call: id(call) if call.iteration is None else call.iteration)
    return [sorted(turn, key=lambda call: (call.name, call.input or "")) for _, turn in by_turn]


def _parting(run: RunResult, good: list[tuple[RunResult, _Turns]]) -> Parting | None:
    own = _turns(run)
    for index in range(len(own) + 1):
        action = _action(run, own, index)
        alike = [(other, turns) for other, turns in good if _action(other, turns, index) == action]
        if not alike:
            [(usual, _)] = Counter(_action(*other, index) for other in good).most_common(1)
            return Parting(index + 1, usual, action)
        if index < len(own):
            others = [turns[index] for _, turns in alike]
            if found := next(_odd_arguments(own[index], others), None):
                return Parting(index + 1, *found)
        good = alike
    if run.output is None or any(other.output == run.output for other, _ in good):
        return None
    usual = f"answer {quote(good[0][0].output, 80)}"
    return Parting(len(own) + 1, usual, f"answer {quote(run.output, 80)}")


def _action(run: RunResult, turns: _Turns, index: int) -> str:
    if index < len(turns):
        return f"call {listing(c.name + _OUTCOMES.get(c.status, '') for c in turns[index])}"
    if run.run_status == "ok":
        return "answer"
    return {"error": "end in an error", "paused": "pause"}.get(run.run_status, "stop short")


def _odd_arguments(turn: list[Step], others: Sequence[list[Step]]) -> Iterator[tuple[str, str]]:
    """Yield each argument on which the passing runs agree, and this run does not."""
    for position, call in enumerate(turn):
        given, *usual = (parse_json(step[position].input) for step in (turn, *others))
        if not all(isinstance(arguments, dict) for arguments in (given, *usual)):
            continue
        for key in {**usual[0], **given}:
            values = [arguments.get(key) for arguments in usual]
            if values.count(values[0]) == len(values) and given.get(key) != values[0]:
                yield _passing(call, key, values[0]), _passing(call, key, given.get(key))


def _passing(call: Step, key: str, value: object) -> str:
    return f"call {call.name} with {f'no {key}' if value is None else f'{key}={quote(value, 80)}'}"
