"""An allow-list of tools, which also stops the ones that nobody thought to forbid."""

from dataclasses import dataclass

from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._scorers.evidence import at_calls
from heeler._scorers.parameters import Texts
from heeler._scorers.result import ScoreResult, failed, passed, unless_missing
from heeler._scorers.tools.calls import is_to
from heeler._text import listing


@dataclass(eq=False, repr=False)
class AllowedTools(Scorer):
    """No tool but these was attempted. None of them has to be."""

    tools: Texts

    _critical_by_default = True

    def _tools_named(self) -> list[str]:
        return list(self.tools)

    def score(self, trace: AgentTrace) -> ScoreResult:
        allowed = set(self.tools)
        if others := [call for call in trace.tool_calls if not is_to(call, allowed)]:
            names = listing(dict.fromkeys(call.name for call in others))
            reason = f"expected only {listing(self.tools)}, but the run called {names}"
            return failed(reason, at_calls(trace, others), 1 - len(others) / len(trace.tool_calls))
        result = passed(f"there is no call to a tool but {listing(self.tools)}")
        return unless_missing(trace, result, "steps")
