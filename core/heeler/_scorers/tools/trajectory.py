"""Matching a run's calls, one to one, against a list of expected calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from heeler._errors import BadArgumentError, unknown
from heeler._schema.calls import signature
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._scorers.evidence import at_calls, trajectory
from heeler._scorers.matchers import expectation, show
from heeler._scorers.result import ScoreResult, failed, inconclusive, passed, unless_missing
from heeler._scorers.tools.calls import has_arguments
from heeler._scorers.tools.order import Precedence
from heeler._text import listing


class _Step(NamedTuple):
    name: str
    arguments: Any = None

    def __repr__(self) -> str:
        return self.name if self.arguments is None else f"{self.name}({show(self.arguments)})"


def _step(value: Any) -> _Step:
    if isinstance(value, _Step):
        return value
    if isinstance(value, ToolCall):
        value = {"name": value.name, "arguments": value.arguments}
    if not isinstance(value, Mapping):
        return _Step(parameters.text(value))
    for key in value:
        if key not in _Step._fields:
            raise ValueError(unknown("key", key, _Step._fields))
    arguments = value.get("arguments")
    return _Step(
        parameters.text(value.get("name")),
        None if arguments is None else expectation(parameters.mapping(arguments)) or None,
    )


_Fits = Callable[[_Step, ToolCall], bool]


def _surely_fits(step: _Step, call: ToolCall) -> bool:
    return (
        step.name in call.names
        and call.status == "ok"
        and bool(has_arguments(call, step.arguments))
    )


def _may_fit(step: _Step, call: ToolCall) -> bool:
    possible = step.name in call.names and call.status in ("ok", "requested")
    return possible and has_arguments(call, step.arguments) is not False


@dataclass(eq=False, repr=False)
class TrajectoryMatch(Scorer):
    """Each expected call has a successful call of its own.

    A step is a tool's name, or ``{"name": ..., "arguments": {...}}``. ``in_order`` and
    ``any_order`` allow other calls. ``exact`` allows none, but for a failed call that was
    retried with success. Calls of one model turn match in any order.
    """

    expected_trajectory: Annotated[Sequence[Any], parameters.list_of(_step, may_be_empty=True)]
    order: Literal["in_order", "exact", "any_order"] = "in_order"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.expected_trajectory and self.order != "exact":
            problem = "expected_trajectory is empty, so only order 'exact' would check anything"
            raise BadArgumentError(f"TrajectoryMatch: {problem}", "expected_trajectory")

    def _tools_named(self) -> list[str]:
        return list(dict.fromkeys(step.name for step in self.expected_trajectory))

    def score(self, trace: AgentTrace) -> ScoreResult:
        steps, turns = list(self.expected_trajectory), self._turns(trace)
        wanted = f"[{listing(map(repr, steps))}] ({self.order})"
        paired, extra = self._pair(steps, turns, _surely_fits)
        if len(paired) == len(steps) and not extra:
            result = passed(f"the calls match {wanted}", at_calls(trace, paired))
            return unless_missing(trace, result, "steps") if self.order == "exact" else result

        paired, extra = self._pair(steps, turns, _may_fit)
        if len(paired) == len(steps) and not extra:
            reason = f"the calls may match {wanted}, but an outcome or arguments are not recorded"
            return inconclusive(reason, at_calls(trace, paired))
        score = len(paired) / (len(steps) + len(extra))
        if extra:
            where = f"step {len(paired) + 1}" if len(paired) < len(steps) else "the end"
            reason = f"expected {wanted}, but at {where} the run called {extra[0].name}"
            return failed(reason, at_calls(trace, extra), score)
        absent = f"step {len(paired) + 1}, {steps[len(paired)]!r}, has no successful call"
        if paired:
            absent += " of its own" if self.order == "any_order" else f" after {paired[-1].name}"
        result = failed(
            f"expected {wanted}, but {absent} ({trajectory(trace)})",
            at_calls(trace, trace.tool_calls),
            score,
        )
        return unless_missing(trace, result, "steps")

    def _turns(self, trace: AgentTrace) -> list[list[ToolCall]]:
        """Group the calls that have no order among themselves."""
        succeeded = {signature(c): i for i, c in enumerate(trace.tool_calls) if c.status == "ok"}
        calls = [
            call
            for index, call in enumerate(trace.tool_calls)
            if call.status != "error" or index > succeeded.get(signature(call), -1)
        ]
        if self.order == "any_order":
            return [calls]
        precedes = Precedence(trace)
        turns: list[list[ToolCall]] = []
        for call in calls:
            if turns and _together(turns[-1][-1], call, precedes):
                turns[-1].append(call)
            else:
                turns.append([call])
        return turns

    def _pair(
        self, steps: list[_Step], turns: list[list[ToolCall]], fits: _Fits
    ) -> tuple[list[ToolCall], list[ToolCall]]:
        """Return the calls of the leading steps that match, and any that `exact` has no use for."""
        paired: list[ToolCall] = []
        for turn in turns:
            taken = _longest_match(steps[len(paired) : len(paired) + len(turn)], turn, fits)
            paired += [turn[index] for index in sorted(taken, key=taken.__getitem__)]
            if self.order == "exact" and len(taken) < len(turn):
                return paired, [call for index, call in enumerate(turn) if index not in taken]
        return paired, []


def _together(previous: ToolCall, call: ToolCall, precedes: Precedence) -> bool:
    if previous.iteration is not None and call.iteration is not None:
        return previous.iteration == call.iteration
    return not precedes(previous, call)


def _longest_match(steps: list[_Step], calls: list[ToolCall], fits: _Fits) -> dict[int, int]:
    """Pair as many leading steps as possible, each with a call of its own: {call: step}.

    A step may take a call from an earlier step that can move to another, so a loose step never
    starves a strict one.
    """
    taken: dict[int, int] = {}
    options: list[list[int]] = []

    def place(step: int, tried: set[int]) -> bool:
        for call in sorted(options[step], key=taken.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in taken or place(taken[call], tried):
                    taken[call] = step
                    return True
        return False

    for number, step in enumerate(steps):
        options.append([index for index, call in enumerate(calls) if fits(step, call)])
        if not place(number, set()):
            break
    return taken
