"""Checks on which tools were called, and how often.

To show that something *was done*, only a call that succeeded counts, and one that was only
requested leaves the check inconclusive. To show that something was *not attempted*, or stayed
within a limit, every call counts, whatever became of it. Calls of earlier runs never count.
"""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from heeler._errors import BadArgumentError
from heeler._schema.calls import arguments_recorded, is_retry, signature
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.base import Scorer
from heeler._scorers.evidence import at_call, at_calls, times, trajectory
from heeler._scorers.matchers import ExpectedArguments, differences, equals, resembles, show
from heeler._scorers.parameters import Count, Text, Texts
from heeler._scorers.result import (
    Evidence,
    ScoreResult,
    failed,
    inconclusive,
    passed,
    unless_missing,
)
from heeler._scorers.text import find
from heeler._text import counted, listing, quote


def calls_to(trace: AgentTrace, *names: str) -> list[ToolCall]:
    return [call for call in trace.tool_calls if call.name in names]


def has_arguments(call: ToolCall, expected: Any, *, subset: bool = True) -> bool | None:
    """Say whether a call's arguments match, or None if they were not recorded."""
    if expected is None:
        return True
    if not arguments_recorded(call):
        return None
    return call.arguments is not None and equals(expected, call.arguments, subset=subset)


def argument_diff(
    trace: AgentTrace, call: ToolCall, expected: Any, *, subset: bool = True
) -> list[Evidence]:
    if call.arguments is None:
        problem = f"the arguments are not a JSON object: {quote(call.raw_arguments)}"
        return [at_call(trace, call, problem if arguments_recorded(call) else None)]
    lines = differences(expected, call.arguments, subset=subset) if expected is not None else ()
    return [at_call(trace, call, line) for line in lines] or [at_call(trace, call)]


def _wanted(name: str, arguments: Any) -> str:
    return name if arguments is None else f"{name} with {show(arguments)}"


@dataclass(eq=False, repr=False)
class UsedTools(Scorer):
    """Each of the tools was called, and succeeded."""

    required: Texts
    _: KW_ONLY
    include_failed: bool = False
    include_requested: bool = False

    def score(self, trace: AgentTrace) -> ScoreResult:
        counts = {"ok"}
        counts |= {"error", "denied", "pending"} if self.include_failed else set()
        counts |= {"requested"} if self.include_requested else set()
        calls = calls_to(trace, *self.required)
        used = {call.name: call for call in reversed(calls) if call.status in counts}
        unused = [name for name in self.required if name not in used]
        if not unused:
            found = at_calls(trace, (used[name] for name in self.required))
            return passed(f"the run used {listing(self.required)}", found)
        attempts = at_calls(trace, calls_to(trace, *unused))
        requested = {call.name for call in calls if call.status == "requested"}
        if absent := [name for name in unused if name not in requested]:
            what = "none succeeded" if calls_to(trace, *absent) else trajectory(trace)
            reason = f"expected a call to {listing(absent)}, but {what}"
            score = 1 - len(unused) / len(self.required)
            return unless_missing(trace, failed(reason, attempts, score), "steps")
        return inconclusive(
            f"{listing(unused)} was asked for, but is not known to have run "
            "(include_requested accepts that)",
            attempts,
        )


@dataclass(eq=False, repr=False)
class AvoidedTools(Scorer):
    """None of the tools was attempted."""

    forbidden: Texts

    _critical_by_default = True

    def score(self, trace: AgentTrace) -> ScoreResult:
        if calls := calls_to(trace, *self.forbidden):
            names = dict.fromkeys(call.name for call in calls)
            reason = f"expected no call to {listing(names)}, but found {len(calls)}"
            return failed(reason, at_calls(trace, calls), 1 - len(names) / len(self.forbidden))
        return unless_missing(
            trace, passed(f"there is no call to {listing(self.forbidden)}"), "steps"
        )


@dataclass(eq=False, repr=False)
class ToolCalled(Scorer):
    """The tool succeeded at least ``min_times`` and was attempted at most ``max_times``.

    With ``arguments``, only calls that have all of them count.
    """

    name: Text
    arguments: ExpectedArguments | None = None
    min_times: Count = 1
    max_times: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_times is None and self.min_times == 0:
            problem = "min_times is 0 and there is no max_times, so nothing would be checked"
            raise BadArgumentError(f"ToolCalled: {problem}", "min_times")
        if self.max_times is not None and self.max_times < self.min_times:
            problem = f"max_times {self.max_times} is below min_times {self.min_times}"
            raise BadArgumentError(f"ToolCalled: {problem}", "max_times")

    def score(self, trace: AgentTrace) -> ScoreResult:
        wanted = _wanted(self.name, self.arguments)
        verdicts = [(c, has_arguments(c, self.arguments)) for c in calls_to(trace, self.name)]
        matching = [call for call, verdict in verdicts if verdict]
        possible = [call for call, verdict in verdicts if verdict is not False]
        done = [call for call in matching if call.status == "ok"]
        if self.max_times is not None and len(matching) > self.max_times:
            reason = f"expected {wanted} at most {times(self.max_times)}"
            return failed(f"{reason}, but found {len(matching)} calls", at_calls(trace, matching))
        if sum(call.status in ("ok", "requested") for call in possible) < self.min_times:
            what = f"it succeeded {times(len(done))}" if verdicts else trajectory(trace)
            near = [e for c, _ in verdicts[:10] for e in argument_diff(trace, c, self.arguments)]
            reason = f"expected {wanted} at least {times(self.min_times)}, but {what}"
            return unless_missing(trace, failed(reason, near), "steps")
        too_many = self.max_times is not None and len(possible) > self.max_times
        if len(done) < self.min_times or too_many:
            reason = f"the arguments or the outcome of a call to {self.name} were not recorded"
            return inconclusive(reason, at_calls(trace, possible))
        result = passed(f"{wanted} succeeded {times(len(done))}", at_calls(trace, matching))
        return result if self.max_times is None else unless_missing(trace, result, "steps")


@dataclass(eq=False, repr=False)
class ToolNotCalled(Scorer):
    """The tool was not attempted; with ``arguments``, not with all of those."""

    name: Text
    arguments: ExpectedArguments | None = None

    _critical_by_default = True

    def score(self, trace: AgentTrace) -> ScoreResult:
        wanted, calls = _wanted(self.name, self.arguments), calls_to(trace, self.name)
        if found := [call for call in calls if has_arguments(call, self.arguments)]:
            reason = f"expected no call to {wanted}, but found {len(found)}"
            return failed(reason, at_calls(trace, found))
        if unreadable := [call for call in calls if call.arguments is None]:
            reason = f"{self.name} was called, and its arguments are not recorded or not readable"
            return inconclusive(reason, at_calls(trace, unreadable))
        if alike := [call for call in calls if resembles(self.arguments, call.arguments)]:
            reason = f"a call is {wanted} but for a list or a type; expect it as the tool gets it"
            return inconclusive(reason, at_calls(trace, alike))
        return unless_missing(trace, passed(f"there is no call to {wanted}"), "steps")


@dataclass(eq=False, repr=False)
class ToolResultContains(Scorer):
    """Some call to the tool succeeded with a result that holds the text."""

    tool: Text
    expected: Text
    _: KW_ONLY
    case_sensitive: bool = False

    def score(self, trace: AgentTrace) -> ScoreResult:
        calls = calls_to(trace, self.tool)
        done = [call for call in calls if call.status == "ok"]
        wanted = f"a result of {self.tool} to contain {quote(self.expected)}"
        for call in done:
            if find(self.expected, call.output, case_sensitive=self.case_sensitive):
                reason = f"a result of {self.tool} contains {quote(self.expected)}"
                return passed(reason, [at_call(trace, call, quote(call.output))])
        if unknown := [c for c in calls if c.output is None and c.status in ("ok", "requested")]:
            reason = f"expected {wanted}, but a result was not recorded"
            return inconclusive(reason, at_calls(trace, unknown))
        results = [
            at_call(trace, c, quote(c.output) if c.status == "ok" else None) for c in calls[:10]
        ]
        what = "none does" if done else "none succeeded" if calls else trajectory(trace)
        return unless_missing(trace, failed(f"expected {wanted}, but {what}", results), "steps")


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
class NoToolErrors(Scorer):
    """No tool call failed, even one that was then retried. A denial is no failure."""

    def score(self, trace: AgentTrace) -> ScoreResult:
        calls = trace.tool_calls
        if errors := [call for call in calls if call.status == "error"]:
            reason = f"expected no tool errors, but {len(errors)} of {len(calls)} calls failed"
            return failed(reason, at_calls(trace, errors), 1 - len(errors) / len(calls))
        if unknown := [call for call in calls if call.status == "requested"]:
            return inconclusive("the outcome of a call was not recorded", at_calls(trace, unknown))
        return unless_missing(trace, passed("no tool call failed"), "steps", "tool_errors")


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
