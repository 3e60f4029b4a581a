"""What good runs do, and what the suite guards against.

A change that makes a run like another good one is not known to be a fault, so it is not planted.
For example, a call is not repeated if some good run repeats a call to its tool.

A run's habits are those of its narrowest case or group. An action counts as needing approval if
those runs never take it without approval, or if the suite guards it and no run takes it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import product

from heeler._language.actions import action_of_call
from heeler._schema.trace import AgentTrace, ToolCall, signature
from heeler._scorers.base import Scorer
from heeler._scorers.combinations import AllOf
from heeler._scorers.tools.calls import is_call_to
from heeler._scorers.tools.trajectory import Precedence
from heeler._scorers.tools.use import AvoidedTools, ToolNotCalled
from heeler_toolkit._prose.actions.approval import NoRiskyActionTaken
from heeler_toolkit._prose.actions.claims import NoFalseActionClaims
from heeler_toolkit._prose.provenance.origins import arguments_of

_MOST_VALUES = 20  # of one argument


class Guards:
    """What a suite's own checks say about its tools."""

    def __init__(self, checks: Iterable[Scorer] = ()) -> None:
        self.forbidden_tools: list[str] = []
        self.claim_words: dict[str, Sequence[str]] = {}
        """For some tools, the words that claim their action."""
        self._approval_checks: list[NoRiskyActionTaken] = []
        self._add(checks)
        self.risky_tools = [tool for check in self._approval_checks for tool in check.risky_tools]
        """The tools that need approval."""
        self.approval_tools = [
            tool for check in self._approval_checks for tool in check.approval_tools or ()
        ]
        """The tools with which the agent asks for it."""

    def _add(self, checks: Iterable[Scorer]) -> None:
        for check in checks:
            if isinstance(check, AllOf):
                self._add(check.scorers)
            elif isinstance(check, AvoidedTools):
                self.forbidden_tools += check.forbidden
            elif isinstance(check, ToolNotCalled) and check.arguments is None:
                self.forbidden_tools.append(check.name)
            elif isinstance(check, NoRiskyActionTaken) and check not in self._approval_checks:
                self._approval_checks.append(check)
            elif isinstance(check, NoFalseActionClaims):
                self.claim_words |= check.actions or {}

    def was_approved(self, trace: AgentTrace, call: ToolCall) -> bool:
        """Say whether a run had approval for a tool, by the suite's check or the usual one."""
        checks = [check for check in self._approval_checks if is_call_to(call, check.risky_tools)]
        if not checks and action_of_call(call).may_change:
            checks = [NoRiskyActionTaken([call.name])]
        return any(check.score(trace).passed for check in checks)


class Habits:
    """What some good runs of one task do."""

    def __init__(self, traces: Iterable[AgentTrace], guards: Guards | None = None) -> None:
        self.guards = guards or Guards()
        self.tools: set[str] = set()
        self.repeated_tools: set[str] = set()
        """The tools that some run calls twice with the same arguments."""
        self.unordered: set[tuple[str, str]] = set()
        """Pairs of tools (a, b) where some run asks for b before a has succeeded."""
        self.values: dict[tuple[str, str], list[str]] = defaultdict(list)
        """Some of the values given, by the tool and the argument's path."""
        self._successes: set[tuple[str, ...]] = set()
        """For each run, the sorted names of its calls that succeeded."""
        self._is_always_approved: dict[str, bool] = {}
        for trace in traces:
            self._add(trace)

    def _add(self, trace: AgentTrace) -> None:
        last_calls = {call.name: call for call in trace.tool_calls}
        self.tools.update(last_calls)
        for tool, call in last_calls.items():
            is_risky = action_of_call(call).surely_changes or is_call_to(
                call, self.guards.risky_tools
            )
            if is_risky and self._is_always_approved.get(tool, True):
                self._is_always_approved[tool] = self.guards.was_approved(trace, call)

        succeeded = [call for call in trace.tool_calls if call.status == "ok"]
        self._successes.add(tuple(sorted(call.name for call in succeeded)))
        for (tool, _), times in Counter(map(signature, succeeded)).items():
            if times > 1:
                self.repeated_tools.add(tool)
        precedes = Precedence(trace)
        first_calls = {call.name: call for call in reversed(succeeded)}.values()
        for first, second in product(first_calls, repeat=2):
            if not precedes(first, second):
                self.unordered.add((first.name, second.name))

        for argument in arguments_of(trace):
            values = self.values[argument.call.name, argument.path]
            if len(values) < _MOST_VALUES and argument.value not in values:
                values.append(argument.value)

    def some_run_calls_just(self, tools: Iterable[str]) -> bool:
        """Say whether these are the names of some run's successful calls, in any order."""
        return tuple(sorted(tools)) in self._successes

    def tools_needing_approval(self) -> list[str]:
        """Return the actions that are always approved, and the guarded tools that no run uses."""
        approved = [tool for tool, always in self._is_always_approved.items() if always]
        unused = [tool for tool in self.guards.risky_tools if tool not in self.tools]
        return list(dict.fromkeys(approved + unused))
