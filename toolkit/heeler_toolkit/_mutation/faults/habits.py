"""What good runs do, and what the suite guards against.

A change that makes a run like another good one is no known fault.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from heeler._language.actions import action_of
from heeler._schema.trace import AgentTrace, ToolCall, signature
from heeler._scorers.base import Scorer
from heeler._scorers.combinations import AllOf
from heeler._scorers.tools.calls import is_call_to
from heeler._scorers.tools.trajectory import Precedence
from heeler._scorers.tools.use import AvoidedTools, ToolNotCalled
from heeler_toolkit._prose.actions.approval import NoRiskyActionTaken
from heeler_toolkit._prose.actions.claims import NoFalseActionClaims
from heeler_toolkit._prose.provenance.origins import arguments_of

_MOST_VALUES = 20


class Guards:
    """What a suite's own checks say about its tools."""

    def __init__(self, checks: Iterable[Scorer] = ()) -> None:
        self.forbidden: list[str] = []
        self.approvals: list[NoRiskyActionTaken] = []
        self.actions: dict[str, Sequence[str]] = {}
        """For some tools, the words that claim their action."""
        self._add(checks)
        self.guarded = [tool for check in self.approvals for tool in check.risky_tools]

    def approves(self, trace: AgentTrace, call: ToolCall) -> bool:
        """Say whether a run had approval for a tool, by the suite's check or the usual one."""
        checks = [check for check in self.approvals if is_call_to(call, check.risky_tools)]
        if not checks and action_of(call).may_change:
            checks = [NoRiskyActionTaken([call.name])]
        return any(check.score(trace).passed for check in checks)

    def _add(self, checks: Iterable[Scorer]) -> None:
        for check in checks:
            if isinstance(check, AllOf):
                self._add(check.scorers)
            elif isinstance(check, AvoidedTools):
                self.forbidden += check.forbidden
            elif isinstance(check, ToolNotCalled) and check.arguments is None:
                self.forbidden.append(check.name)
            elif isinstance(check, NoRiskyActionTaken) and check not in self.approvals:
                self.approvals.append(check)
            elif isinstance(check, NoFalseActionClaims):
                self.actions |= check.actions or {}


class Habits:
    def __init__(self, traces: Iterable[AgentTrace], guards: Guards | None = None) -> None:
        self.guards = guards or Guards()
        self.tools: set[str] = set()
        self.tallies: set[frozenset[tuple[str, int]]] = set()
        """For each run, how often each tool succeeded."""
        self.repeated: set[str] = set()
        """The tools that some run calls twice alike."""
        self.unordered: set[tuple[str, str]] = set()
        """Pairs for which some run first asks for the second before the first has succeeded."""
        self.values: dict[tuple[str, str], list[str]] = defaultdict(list)
        """Some that were given for each tool's argument."""
        self._approved: dict[str, bool] = {}
        for trace in traces:
            self._add(trace)
        unused = [tool for tool in self.guards.guarded if tool not in self.tools]
        self.need_approval = [*(tool for tool, always in self._approved.items() if always), *unused]
        """The actions that no run takes without approval, and guarded ones that none takes."""

    def _add(self, trace: AgentTrace) -> None:
        self.tools.update(call.name for call in trace.tool_calls)
        for tool, call in {call.name: call for call in trace.tool_calls}.items():
            is_risky = action_of(call).surely_changes or is_call_to(call, self.guards.guarded)
            if is_risky and self._approved.get(tool, True):
                self._approved[tool] = self.guards.approves(trace, call)
        done = [call for call in trace.tool_calls if call.status == "ok"]
        self.tallies.add(tally(call.name for call in done))
        self.repeated.update(
            name for (name, _), n in Counter(map(signature, done)).items() if n > 1
        )
        precedes, firsts = Precedence(trace), {call.name: call for call in reversed(done)}.values()
        self.unordered.update(
            (one.name, other.name) for one in firsts for other in firsts if not precedes(one, other)
        )
        for argument in arguments_of(trace):
            known = self.values[argument.call.name, argument.path]
            if len(known) < _MOST_VALUES and argument.value not in known:
                known.append(argument.value)


def tally(tools: Iterable[str]) -> frozenset[tuple[str, int]]:
    return frozenset(Counter(tools).items())
