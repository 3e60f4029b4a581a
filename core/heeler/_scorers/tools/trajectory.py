"""Matching a run's calls, one to one, against a list of expected calls."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from heeler._errors import BadArgumentError
from heeler._schema.calls import signature
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.base import Scorer
from heeler._scorers.evidence import at_calls, trajectory
from heeler._scorers.result import ScoreResult, failed, inconclusive, passed, unless_missing
from heeler._scorers.tools.expected import Step, Steps, assign, may_fit, surely_fits
from heeler._scorers.tools.order import Precedence
from heeler._text import listing

_Fits = Callable[[Step, ToolCall], bool]


@dataclass(eq=False, repr=False)
class TrajectoryMatch(Scorer):
    """Each expected call has a successful call of its own.

    A step is a tool's name, or ``{"name": ..., "arguments": {...}}``. ``in_order`` and
    ``any_order`` allow other calls. ``exact`` allows none, but for a failed call that was
    retried with success. Calls of one model turn match in any order.
    """

    expected_trajectory: Steps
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
        paired, extra = self._pair(steps, turns, surely_fits)
        if len(paired) == len(steps) and not extra:
            result = passed(f"the calls match {wanted}", at_calls(trace, paired))
            return unless_missing(trace, result, "steps") if self.order == "exact" else result

        paired, extra = self._pair(steps, turns, may_fit)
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
        self, steps: list[Step], turns: list[list[ToolCall]], fits: _Fits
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


def _longest_match(steps: list[Step], calls: list[ToolCall], fits: _Fits) -> dict[int, int]:
    """Pair as many leading steps as possible, each with a call of its own: {call: step}."""
    choices = ([i for i, call in enumerate(calls) if fits(step, call)] for step in steps)
    return assign(choices, stop_at_first_miss=True)
