"""What good runs do. A change that makes a run like another good one is no known fault."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from heeler._schema.calls import signature
from heeler._schema.trace import AgentTrace
from heeler._scorers.provenance.origins import arguments_of
from heeler._scorers.tools.order import Precedence

_MOST_VALUES = 20


class Habits:
    """``risky`` are the tools that the suite itself forbids or guards."""

    def __init__(self, traces: Iterable[AgentTrace], risky: Iterable[str] = ()) -> None:
        self.tools: set[str] = set()
        self.tallies: set[frozenset[tuple[str, int]]] = set()
        """For each run, how often each tool succeeded."""
        self.repeated: set[str] = set()
        """The tools that some run calls twice alike."""
        self.unordered: set[tuple[str, str]] = set()
        """Pairs for which some run first asks for the second before the first has succeeded."""
        self.values: dict[tuple[str, str], list[str]] = defaultdict(list)
        """Some that were given for each tool's argument."""
        for trace in traces:
            self._add(trace)
        self.risky = [tool for tool in dict.fromkeys(risky) if tool not in self.tools]

    def _add(self, trace: AgentTrace) -> None:
        self.tools.update(call.name for call in trace.tool_calls)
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
