"""Checks on how many tool calls were attempted."""

from collections.abc import Hashable
from dataclasses import dataclass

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
from heeler._scorers.tools.calls import calls_to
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
    """No tool was called twice with the same arguments. A retry after a failure is no repeat."""

    def score(self, trace: AgentTrace) -> ScoreResult:
        latest: dict[Hashable, ToolCall] = {}
        repeated: dict[int, ToolCall] = {}
        repeats = 0
        for call in filter(arguments_recorded, trace.tool_calls):
            previous = latest.get(key := signature(call))
            if previous is not None and not is_retry(previous, call):
                repeated |= {id(previous): previous, id(call): call}
                repeats += 1
            latest[key] = call
        if repeats:
            names = listing(dict.fromkeys(call.name for call in repeated.values()))
            reason = f"expected no repeats, but {names} was repeated {times(repeats)}"
            score = 1 - repeats / len(trace.tool_calls)
            return failed(reason, at_calls(trace, repeated.values()), score)
        for name in dict.fromkeys(c.name for c in trace.tool_calls if not arguments_recorded(c)):
            if len(calls := calls_to(trace, name)) > 1:
                reason = f"{name} was called {times(len(calls))}, with arguments not recorded"
                return inconclusive(reason, at_calls(trace, calls))
        return unless_missing(trace, passed("no call is repeated"), "steps")
