"""Checks on the order of tool calls. Calls of one model turn have no order among themselves."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from heeler._schema.calls import finished_before
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.base import Scorer
from heeler._scorers.evidence import at_calls, trajectory
from heeler._scorers.parameters import Texts
from heeler._scorers.result import ScoreResult, failed, inconclusive, passed, unless_missing
from heeler._scorers.tools.calls import calls_to, under_any_name


class Precedence:
    """Answers "had this call finished before that one?" for the calls of one trace."""

    def __init__(self, trace: AgentTrace) -> None:
        self._earlier_runs = len(trace.history)
        self._places = {id(c): i for i, c in enumerate([*trace.history, *trace.tool_calls])}

    def __call__(self, first: ToolCall, second: ToolCall) -> bool:
        one, other = self._places[id(first)], self._places[id(second)]
        if min(one, other) < self._earlier_runs:
            same_turn = first.messages_before is not None and (
                first.messages_before == second.messages_before
            )
            return one < other and not same_turn
        return one != other and finished_before(first, second, listed_first=one < other)


@dataclass(eq=False, repr=False)
class ToolCallOrder(Scorer):
    """Each tool succeeded, and none was first asked for before the one ahead of it had.

    This is precedence, not a subsequence: ``book, search, book`` fails ``[search, book]``, and so
    does asking for both in one model turn. A success in an earlier run of the conversation will
    do for any tool but the last.
    """

    ordered: Texts

    def _tools_named(self) -> list[str]:
        return list(dict.fromkeys(self.ordered))

    def score(self, trace: AgentTrace) -> ScoreResult:
        return under_any_name(trace, self._judge, *self.ordered)

    def _judge(self, trace: AgentTrace) -> ScoreResult:
        result = self._follow(trace, ("ok",))
        if result.status == "fail" and self._follow(trace, ("ok", "requested")).status != "fail":
            requested = (c for c in calls_to(trace, *self.ordered) if c.status == "requested")
            reason = "the order is right, but a call is not known to have run"
            return inconclusive(reason, at_calls(trace, requested))
        return result

    def _follow(self, trace: AgentTrace, successes: tuple[str, ...]) -> ScoreResult:
        precedes, wanted = Precedence(trace), " before ".join(self.ordered)
        ahead: list[ToolCall] = []
        chain: list[ToolCall] = []
        for step, name in enumerate(self.ordered):
            own, score = calls_to(trace, name), step / len(self.ordered)
            # A tool that is named again has, of course, been asked for earlier.
            for call in own if ahead and name not in self.ordered[:step] else ():
                if not any(precedes(earlier, call) for earlier in ahead):
                    reason = f"expected {wanted}, but {_too_early(call, ahead[0])}"
                    return failed(reason, at_calls(trace, [call, ahead[0]]), score)
            history = trace.history if step < len(self.ordered) - 1 else []
            successful = (
                call
                for call in [*(call for call in history if name in call.names), *own]
                if call.status in successes and (not step or any(precedes(a, call) for a in ahead))
            )
            ahead = _first_step(successful, precedes)
            if not ahead:
                what = f"{name} did not succeed" if own else f"{name} was not called"
                what += " again" if name in self.ordered[:step] else ""
                result = failed(f"expected {wanted}, but {what}", at_calls(trace, own), score)
                if not own:
                    result.reason += f" ({trajectory(trace)})"
                return unless_missing(trace, result, "steps")
            chain.append(ahead[0])
        return unless_missing(trace, passed(f"{wanted}", at_calls(trace, chain)), "steps")


def _first_step(calls: Iterator[ToolCall], precedes: Precedence) -> list[ToolCall]:
    """Return the first call, and those that ran beside it. Any later one adds nothing."""
    first = next(calls, None)
    return [first, *takewhile(lambda call: not precedes(first, call), calls)] if first else []


def _too_early(call: ToolCall, ahead: ToolCall) -> str:
    if call.iteration is not None and call.iteration == ahead.iteration:
        return f"{call.name} was asked for in the same model turn as {ahead.name}"
    return f"{call.name} was asked for before {ahead.name} had succeeded"
