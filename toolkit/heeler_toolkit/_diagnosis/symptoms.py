"""How near a finding is to what is known to have gone wrong."""

import re
from collections import deque
from collections.abc import Mapping, Sequence

from heeler._scorers.result import ScoreResult
from heeler_toolkit._diagnosis.findings import Finding
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._diagnosis.nodes import ANSWER, Node

_BUDGETS = re.compile(r"^(?:under_|max_|no_repeated|iteration_count)")
_WASTE = ("tool_loop", "retry_storm")
# What the model lacked, or was misled by, leaves no trail of values to the answer.
_STARVING = (
    "empty_retrieval",
    "stale_retrieval_documents",
    "duplicate_retrieved_documents",
    "tool_failure",
    "truncated_context",
    "unknown_tool",
)
_MOST_HOPS = 8  # beyond that, a trail says no more than having come earlier does
_EARLIER, _UNRELATED, _PER_HOP = 0.4, 0.15, 0.9


class Symptoms:
    """Where the run is known to have gone wrong, and how data flows to there."""

    def __init__(self, graph: ExecutionGraph, failed: Mapping[str, Sequence[ScoreResult]]) -> None:
        self._graph = graph
        self._budgets = [kind for kind in failed if _BUDGETS.match(kind)]
        self._has_checks = bool(failed)
        self._only_budgets = bool(failed) and len(self._budgets) == len(failed)
        self._ends: dict[str, str] = {}
        for kind, results in failed.items():
            for result in () if kind in self._budgets else results:
                self._ends |= dict.fromkeys(self._blamed(result), f"{kind} failed")
        if graph.trace.status == "error":
            self._ends |= dict.fromkeys(self._last_steps(), "the run ended in an error")
        self._last = max(
            (graph.node(end).position for end in self._ends), default=graph.answer.position
        )
        self._ways = self._ways_to(self._ends)

    def reach(self, finding: Finding) -> tuple[float, list[str]]:
        """Return how near a finding is to a symptom, and the way there."""
        start = f"{finding.rule_id} at {finding.node.label}"
        if self._budgets and finding.rule_id in _WASTE:
            return 1.0, [start, f"{self._budgets[0]} failed"]
        if ways := [
            self._ways[n.id] for n in (finding.node, *finding.related) if n.id in self._ways
        ]:
            way = min(ways, key=len)
            steps = [node.label for node in way if node is not finding.node]
            return round(_PER_HOP ** (len(way) - 1), 3), [start, *steps, self._ends[way[-1].id]]
        if finding.harmful:
            return 0.7 if self._has_checks else 1.0, [start]
        if self._only_budgets or finding.node.position > self._last:
            return _UNRELATED, [start]
        if finding.rule_id in _STARVING and ANSWER in self._ends and not finding.recovered:
            return 0.7, [start, "answer", self._ends[ANSWER]]
        return _EARLIER, [start]

    def _blamed(self, result: ScoreResult) -> list[str]:
        nodes = (self._graph.node_at(item.location) for item in result.evidence)
        blamed = [node.id for node in nodes if node]
        # With nothing to point at, as for a call that was never made, it is the run's outcome.
        return blamed or [ANSWER]

    def _last_steps(self) -> list[str]:
        steps = [n for n in self._graph.nodes() if n.call or n.kind in ("llm", "retrieval")]
        return [node.id for node in steps[-1:]]

    def _ways_to(self, ends: Mapping[str, str]) -> dict[str, list[Node]]:
        """Map each node from which data reaches an end to the shortest way there."""
        graph = self._graph
        sources: dict[str, list[str]] = {}
        for edge in graph.edges if ends else ():
            if edge.kind == "data":
                sources.setdefault(edge.target, []).append(edge.source)
        ways = {end: [graph.node(end)] for end in ends}
        queue = deque(ends)
        while queue and len(way := ways[target := queue.popleft()]) <= _MOST_HOPS:
            for source in sources.get(target, ()):
                if source not in ways:
                    ways[source] = [graph.node(source), *way]
                    queue.append(source)
        return ways
