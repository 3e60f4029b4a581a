"""Why a case passes only sometimes: its kinds of failure, and where each goes wrong.

Runs that fail the same checks are of one kind. They are compared with the passing runs step by
step, to find the first thing that they do and no passing run does. A step is all the tool calls
that one model call asked for, since those have no order among themselves.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from heeler._json import parse_json
from heeler._text import listing, quote
from heeler_toolkit._reports.results import RunResult
from heeler_toolkit._reports.run_log import RunLog
from heeler_toolkit._reports.steps import Step

_MOST_RUNS_COMPARED = 50  # of each kind, and of the passing runs
_MOST_KINDS_COMPARED = 10
_LONGEST_QUOTE = 80
_CALL_OUTCOMES = {"error": " (fails)", "denied": " (denied)", "pending": " (pending)"}
_RUN_ENDINGS = {"ok": "answer", "error": "end in an error", "paused": "pause"}


class Divergence(NamedTuple):
    """The first ``step``, from 1, at which failing runs do what no passing run does.

    ``passing`` and ``failing`` say what each side does there. Of the failing runs that were
    ``compared``, ``runs`` diverge in just this way.
    """

    step: int
    passing: str
    failing: str
    runs: int = 1
    compared: int = 1

    def __str__(self) -> str:
        these = "these" if self.runs == self.compared else "some of these"
        return f"at step {self.step}, passing runs {self.passing}, and {these} {self.failing}"


class FailureKind(NamedTuple):
    """Runs that failed for the same ``causes``. ``first`` is the index of the first of them."""

    causes: tuple[str, ...]
    runs: int
    first: int
    parting: Divergence | None
    """Where they first differ from the passing runs, if that is known."""


def failure_kinds(log: RunLog, *, compare: bool) -> list[FailureKind]:
    """Return the kinds of failure, the commonest first.

    Unrelated runs differ from their first step, so ``compare`` is only for repeats of one input.
    """
    failing: dict[tuple[str, ...], list[int]] = {}
    for index, verdict in enumerate(log.verdicts):
        if verdict.status != "pass":
            failing.setdefault(verdict.causes, []).append(index)
    passing = []
    if failing and compare:
        passed = (index for index, verdict in enumerate(log.verdicts) if verdict.status == "pass")
        passing = [_Trajectory(log[index]) for index in islice(passed, _MOST_RUNS_COMPARED)]
    kinds: list[FailureKind] = []
    for causes, indexes in sorted(failing.items(), key=lambda item: -len(item[1])):
        divergence = None
        if passing and len(kinds) < _MOST_KINDS_COMPARED:
            compared = [_Trajectory(log[index]) for index in indexes[:_MOST_RUNS_COMPARED]]
            divergence = _commonest_divergence(compared, passing)
        kinds.append(FailureKind(causes, len(indexes), indexes[0], divergence))
    return kinds


class _Trajectory:
    """A run as its steps, each a list of tool calls in a fixed order, and how it ended."""

    def __init__(self, run: RunResult) -> None:
        self.output = run.output
        self._ending = _RUN_ENDINGS.get(run.run_status, "stop short")
        self.steps: list[list[Step]] = []
        iteration = None
        for call in run.steps:
            if call.kind != "tool":
                continue
            if call.iteration is None or call.iteration != iteration:
                self.steps.append([])
            self.steps[-1].append(call)
            iteration = call.iteration
        for calls in self.steps:
            calls.sort(key=lambda call: (call.name, call.input or ""))

    def action(self, index: int) -> str:
        """Say what the run does at a step, such as "call search", or after the last, "answer"."""
        if index >= len(self.steps):
            return self._ending
        names = (call.name + _CALL_OUTCOMES.get(call.status, "") for call in self.steps[index])
        return f"call {listing(names)}"


def _commonest_divergence(
    failing: list[_Trajectory], passing: list[_Trajectory]
) -> Divergence | None:
    """Find the step at which most failing runs diverge, and what most of them do there."""
    found = [divergence for run in failing if (divergence := _divergence(run, passing))]
    if not found:
        return None
    [(step, _)] = Counter(divergence.step for divergence in found).most_common(1)
    [(commonest, runs)] = Counter(each for each in found if each.step == step).most_common(1)
    return commonest._replace(runs=runs, compared=len(failing))


def _divergence(run: _Trajectory, passing: list[_Trajectory]) -> Divergence | None:
    """Return where a failing run first does what no passing run does.

    After each step, only the passing runs that did the same so far are still compared.
    """
    for index in range(len(run.steps) + 1):
        action = run.action(index)
        alike = [other for other in passing if other.action(index) == action]
        if not alike:
            [(usual, _)] = Counter(other.action(index) for other in passing).most_common(1)
            return Divergence(index + 1, usual, action)
        if index < len(run.steps) and (found := next(_odd_arguments(run, alike, index), None)):
            return found
        passing = alike
    if run.output is None or any(other.output == run.output for other in passing):
        return None
    return Divergence(
        len(run.steps) + 1,
        passing=f"answer {quote(passing[0].output, _LONGEST_QUOTE)}",
        failing=f"answer {quote(run.output, _LONGEST_QUOTE)}",
    )


def _odd_arguments(
    run: _Trajectory, passing: list[_Trajectory], index: int
) -> Iterator[Divergence]:
    """Yield each argument of a step on which the passing runs agree, and this run does not."""
    for position, call in enumerate(run.steps[index]):
        given = parse_json(call.input)
        usual = [parse_json(other.steps[index][position].input) for other in passing]
        if not all(isinstance(arguments, dict) for arguments in (given, *usual)):
            continue
        for key in usual[0] | given:
            expected = usual[0].get(key)
            if given.get(key) != expected and all(other.get(key) == expected for other in usual):
                yield Divergence(
                    index + 1,
                    passing=_describe_argument(call, key, expected),
                    failing=_describe_argument(call, key, given.get(key)),
                )


def _describe_argument(call: Step, key: str, value: object) -> str:
    argument = f"no {key}" if value is None else f"{key}={quote(value, _LONGEST_QUOTE)}"
    return f"call {call.name} with {argument}"
