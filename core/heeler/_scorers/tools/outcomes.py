"""Checks on what came of the tool calls."""

from dataclasses import KW_ONLY, dataclass

from heeler._schema.trace import AgentTrace
from heeler._scorers.answers import TextSearch
from heeler._scorers.base import Scorer
from heeler._scorers.evidence import at_call, at_calls, trajectory
from heeler._scorers.parameters import Text
from heeler._scorers.result import (
    ScoreResult,
    failed,
    inconclusive,
    passed,
    unless_missing,
)
from heeler._scorers.tools.calls import calls_to
from heeler._text import quote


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
            at_call(trace, c, quote(c.output) if c.status == "ok" else None) for c in calls[:10]
        ]
        what = "none does" if done else "none succeeded" if calls else trajectory(trace)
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
