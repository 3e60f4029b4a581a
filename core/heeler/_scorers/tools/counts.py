"""Checks on how many tool calls were attempted."""

from dataclasses import dataclass
from itertools import chain, pairwise

from heeler._schema.calls import arguments_recorded, is_retry, signature
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.base import Scorer
from heeler._scorers.evidence import at_calls, times
from heeler._scorers.parameters import Count
from heeler._scorers.result import (
    ScoreResult,
    failed,
    inconclusive,
    passed,
    unless_missing,
)
from heeler._scorers.tools.repeats import Repetition, repetition_in
from heeler._text import counted, listing


@dataclass(eq=False, repr=False)
class MaxToolCalls(Scorer):
    """At most this many tool calls were attempted."""

    max_calls: Count

    def score(self, trace: AgentTrace) -> ScoreResult:
        made = len(trace.tool_calls)
        if made > self.max_calls:
            reason = f"expected at most {counted(self.max_calls, 'tool call')}, but found {made}"
            excess = at_calls(trace, trace.tool_calls[self.max_calls :])
            return failed(reason, excess, self.max_calls / made)
        reason = f"the run made {counted(made, 'tool call')} of {self.max_calls} allowed"
        return unless_missing(trace, passed(reason), "steps")


@dataclass(eq=False, repr=False)
class NoRepeatedToolCalls(Scorer):
    """No tool was called twice with the same arguments, without a reason.

    A retry after a failure is no repeat, nor is reading again after a write or after the user has
    spoken. Writing again is one, unless the user asked for it again.
    """

    def score(self, trace: AgentTrace) -> ScoreResult:
        calls, found = trace.tool_calls, repetition_in(trace)
        repeats = [pair for pair in _repeats(calls, found) if arguments_recorded(calls[pair[0]])]
        if repeated := _calls_in(calls, repeats):
            names = listing(dict.fromkeys(call.name for call in repeated))
            reason = f"expected no repeats, but {names} was repeated {times(len(repeats))}"
            return failed(reason, at_calls(trace, repeated), 1 - len(repeats) / len(calls))
        if doubtful := list(filter(arguments_recorded, _calls_in(calls, found.doubtful))):
            reason = (
                f"{doubtful[0].name} was called again after a write or a user's message, and its "
                "name does not say whether it only reads; limit it with ToolCalled instead"
            )
            return inconclusive(reason, at_calls(trace, doubtful))
        if unread := {call.name for call in calls if not arguments_recorded(call)}:
            found = repetition_in(trace, lambda c: c.name if c.name in unread else signature(c))
            if possible := _calls_in(calls, [*_repeats(calls, found), *found.doubtful]):
                reason = f"{possible[0].name} was called again, with arguments not recorded"
                return inconclusive(reason, at_calls(trace, possible))
        return unless_missing(trace, passed("no call is repeated"), "steps")


def _repeats(calls: list[ToolCall], found: Repetition) -> list[tuple[int, int]]:
    """Pair each call of a series with the one before it, unless it is that one's retry."""
    pairs = chain.from_iterable(map(pairwise, found.series))
    return [(first, second) for first, second in pairs if not is_retry(calls[first], calls[second])]


def _calls_in(calls: list[ToolCall], pairs: list[tuple[int, int]]) -> list[ToolCall]:
    return [calls[position] for position in sorted(set(chain.from_iterable(pairs)))]
