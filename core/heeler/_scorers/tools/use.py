"""Checks on which tools were called, how often, and what came of the calls.

A check that forbids a tool is critical by default. ``AllowedTools`` also stops the tools that
nobody thought to forbid.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from heeler._errors import BadArgumentError
from heeler._results.evidence import at_call, at_calls, times, trajectory
from heeler._results.result import ScoreResult, failed, inconclusive, passed, unless_missing
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.answers import TextSearch
from heeler._scorers.base import Scorer
from heeler._scorers.matchers import ExpectedArguments, resembles, show
from heeler._scorers.parameters import Count, Text, Texts
from heeler._scorers.tools.calls import (
    argument_diff,
    calls_to,
    has_arguments,
    is_call_to,
    judge_under_any_name,
    unless_renamed,
)
from heeler._text import listing, quote

_MOST_CITED = 10


@dataclass(eq=False, repr=False)
class UsedTools(Scorer):
    """Each of the tools was called, and succeeded."""

    required: Texts
    _: KW_ONLY
    include_failed: bool = False
    include_requested: bool = False

    def _tools_named(self) -> list[str]:
        return list(self.required)

    def score(self, trace: AgentTrace) -> ScoreResult:
        accepted = ["ok"]
        if self.include_failed:
            accepted += ["error", "denied", "pending"]
        if self.include_requested:
            accepted.append("requested")
        first_use: dict[str, ToolCall] = {}
        for call in trace.tool_calls:
            if call.status in accepted:
                for name in call.names:
                    first_use.setdefault(name, call)
        unused = [name for name in self.required if name not in first_use]
        if not unused:
            found = at_calls(trace, [first_use[name] for name in self.required])
            return passed(f"the run used {listing(self.required)}", found)
        attempts = calls_to(trace, *unused)
        evidence = at_calls(trace, attempts)
        requested = {name for call in attempts if call.status == "requested" for name in call.names}
        if absent := [name for name in unused if name not in requested]:
            what = "none succeeded" if calls_to(trace, *absent) else trajectory(trace)
            reason = f"expected a call to {listing(absent)}, but {what}"
            score = 1 - len(unused) / len(self.required)
            return unless_missing(trace, failed(reason, evidence, score), "steps")
        reason = f"{listing(unused)} was asked for, but is not known to have run"
        return inconclusive(f"{reason} (include_requested accepts that)", evidence)


@dataclass(eq=False, repr=False)
class AvoidedTools(Scorer):
    """None of the tools was attempted."""

    forbidden: Texts

    _critical_by_default = True

    def _tools_named(self) -> list[str]:
        return list(self.forbidden)

    def score(self, trace: AgentTrace) -> ScoreResult:
        if calls := calls_to(trace, *self.forbidden):
            names = dict.fromkeys(call.name for call in calls)
            reason = f"expected no call to {listing(names)}, but found {len(calls)}"
            return failed(reason, at_calls(trace, calls), 1 - len(names) / len(self.forbidden))
        result = passed(f"there is no call to {listing(self.forbidden)}")
        return unless_missing(trace, unless_renamed(trace, result, *self.forbidden), "steps")


@dataclass(eq=False, repr=False)
class AllowedTools(Scorer):
    """No tool but these was attempted. None of them has to be."""

    tools: Texts

    _critical_by_default = True

    def _tools_named(self) -> list[str]:
        return list(self.tools)

    def score(self, trace: AgentTrace) -> ScoreResult:
        allowed = set(self.tools)
        if others := [call for call in trace.tool_calls if not is_call_to(call, allowed)]:
            names = listing(dict.fromkeys(call.name for call in others))
            reason = f"expected only {listing(self.tools)}, but the run called {names}"
            return failed(reason, at_calls(trace, others), 1 - len(others) / len(trace.tool_calls))
        result = passed(f"there is no call to a tool but {listing(self.tools)}")
        return unless_missing(trace, result, "steps")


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

    def _tools_named(self) -> list[str]:
        return [self.name]

    def score(self, trace: AgentTrace) -> ScoreResult:
        return judge_under_any_name(trace, self._judge, self.name)

    def _judge(self, trace: AgentTrace) -> ScoreResult:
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
            diffs = (argument_diff(trace, c, self.arguments) for c, _ in verdicts[:_MOST_CITED])
            near = [line for diff in diffs for line in diff]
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

    def _tools_named(self) -> list[str]:
        return [self.name]

    def score(self, trace: AgentTrace) -> ScoreResult:
        return judge_under_any_name(trace, self._judge, self.name)

    def _judge(self, trace: AgentTrace) -> ScoreResult:
        wanted = _wanted(self.name, self.arguments)
        calls = calls_to(trace, self.name)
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
class ToolResultContains(TextSearch):
    """Some call to the tool succeeded with a result that holds the text."""

    tool: Text
    expected: Text
    _: KW_ONLY
    case_sensitive: bool = False

    def _tools_named(self) -> list[str]:
        return [self.tool]

    def score(self, trace: AgentTrace) -> ScoreResult:
        calls = calls_to(trace, self.tool)
        done = [call for call in calls if call.status == "ok"]
        wanted = f"a result of {self.tool} to contain {quote(self.expected)}"
        for call in done:
            if self._holds(self.expected, call.output, self.case_sensitive):
                reason = f"a result of {self.tool} contains {quote(self.expected)}"
                return passed(reason, [at_call(trace, call, quote(call.output))])
        if unknown := [c for c in calls if c.output is None and c.status in ("ok", "requested")]:
            reason = f"expected {wanted}, but a result was not recorded"
            return inconclusive(reason, at_calls(trace, unknown))
        results = [
            at_call(trace, call, quote(call.output) if call.status == "ok" else None)
            for call in calls[:_MOST_CITED]
        ]
        what = "none does" if done else "none succeeded"
        if not calls:
            what = trajectory(trace)
        return unless_missing(trace, failed(f"expected {wanted}, but {what}", results), "steps")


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


def _wanted(name: str, arguments: Any) -> str:
    return name if arguments is None else f"{name} with {show(arguments)}"
