"""The check that a run did all that it was to do, and nothing more."""

from collections.abc import Callable
from dataclasses import dataclass

from heeler._errors import BadArgumentError
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.base import Scorer
from heeler._scorers.evidence import at_calls, call_text
from heeler._scorers.parameters import Texts
from heeler._scorers.result import ScoreResult, failed, inconclusive, passed, unless_missing
from heeler._scorers.tools.calls import argument_diff, calls_to, unless_renamed
from heeler._scorers.tools.expected import Step, Steps, assign, may_fit, surely_fits
from heeler._text import counted, listing


@dataclass(eq=False, repr=False)
class ExactActions(Scorer):
    """The successful calls to these tools are exactly those expected, in any order.

    An expected call is a tool's name, or ``{"name": ..., "arguments": {...}}``, and there may be
    none. Arguments that are not given are not checked. Calls that failed, were denied or await
    approval do not count, nor do calls to other tools.
    """

    expected: Steps
    tools: Texts

    def __post_init__(self) -> None:
        super().__post_init__()
        for step in self.expected:
            if step.name not in self.tools:
                problem = f"{step.name} is expected, but is not one of the tools; add it to them"
                raise BadArgumentError(f"ExactActions: {problem}", "tools")

    def _tools_named(self) -> list[str]:
        return list(self.tools)

    def score(self, trace: AgentTrace) -> ScoreResult:
        attempts = calls_to(trace, *self.tools)
        done = [call for call in attempts if call.status == "ok"]
        unsettled = [call for call in attempts if call.status == "requested"]

        missing, spare = self._unpaired([*done, *unsettled], may_fit)
        extra = [call for call in spare if call.status == "ok"]
        if missing or extra:
            result = self._failure(trace, missing, extra)
            # A lost step may be the missing call, but cannot take back an extra one.
            return result if extra else unless_missing(trace, result, "steps")
        if unsettled:
            names = listing(dict.fromkeys(call.name for call in unsettled))
            reason = f"{names} was asked for, but is not known to have run; record its result"
            return inconclusive(reason, at_calls(trace, unsettled))
        _, unconfirmed = self._unpaired(done, surely_fits)
        if unconfirmed:
            why = trace.gaps.get("arguments", "some arguments were not recorded")
            reason = f"the calls may be those expected, but {why}"
            return inconclusive(reason, at_calls(trace, unconfirmed))

        reason = f"no call to {listing(self.tools)} succeeded"
        if done:
            reason = f"the run took the {counted(len(done), 'expected action')}, and no other"
        result = passed(reason, at_calls(trace, done))
        effective = (call for call in trace.tool_calls if call.status in ("ok", "requested"))
        result = unless_renamed(trace, result, *self.tools, among=effective)
        return unless_missing(trace, result, "steps")

    def _unpaired(
        self, calls: list[ToolCall], fits: Callable[[Step, ToolCall], bool]
    ) -> tuple[list[Step], list[ToolCall]]:
        """Return the steps and the calls that are left over. Earlier calls are paired first."""
        steps = list(enumerate(self.expected))
        taken = assign([index for index, step in steps if fits(step, call)] for call in calls)
        paired = set(taken.values())
        return (
            [step for index, step in steps if index not in taken],
            [call for index, call in enumerate(calls) if index not in paired],
        )

    def _failure(
        self, trace: AgentTrace, missing: list[Step], extra: list[ToolCall]
    ) -> ScoreResult:
        """Report a missing call and an extra one to the same tool as one call that differs."""
        right = len(self.expected) - len(missing)
        problems, evidence, extra = [], [], list(extra)
        for step in missing:
            diffs = {
                index: argument_diff(trace, call, step.arguments)
                for index, call in enumerate(extra)
                if step.name in call.names
            }
            if diffs:
                nearest = min(diffs, key=lambda index: len(diffs[index]))
                lines = listing(line.text for line in diffs[nearest])
                problems.append(f"{extra.pop(nearest).name} differs ({lines})")
                evidence += diffs[nearest]
            else:
                tried = [call for call in calls_to(trace, step.name) if call.status != "ok"]
                problems.append(f"{step!r} is missing")
                evidence += at_calls(trace, tried)
        problems += [f"{call_text(call)} is extra" for call in extra]
        evidence += at_calls(trace, extra)
        reason = (
            f"expected exactly {counted(len(self.expected), 'action')}, but {listing(problems)}"
        )
        return failed(reason, dict.fromkeys(evidence), right / (right + len(problems)))
