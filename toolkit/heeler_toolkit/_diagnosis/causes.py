"""Ranking findings by how well each explains what went wrong.

A *symptom* is a place where the run is known to have gone wrong: what a failed check points at, or
the last step of a run that ended in an error. A finding ranks higher the stronger its evidence, the
nearer it is to a symptom along the flow of data, and the rarer it is in good and earlier runs.

One finding may follow from another, as a failed call does from an invented argument. Then the first
is the likely cause, and the second never outranks it.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from heeler._results.result import ScoreResult
from heeler_toolkit._diagnosis.findings import STRONG, Finding
from heeler_toolkit._diagnosis.graph import ANSWER, ExecutionGraph, Node

Signature = tuple[str, str]
"""A rule's id and a node's name, which are the same for a finding in any run of one task."""

_LEAST_LIKELY = 0.72  # the least confidence that a likely cause may have
_FACTOR_IF_RECOVERED = 0.4

# How near a finding is to a symptom. Each step of data between the two multiplies it by _PER_HOP.
_PER_HOP = 0.9
_MOST_HOPS = 8  # beyond that, a path says no more than having come earlier does
_INDIRECT = 0.7  # no data flows to a symptom, but the finding is harmful or misled the model
_EARLIER = 0.4  # it merely came before a symptom
_UNRELATED = 0.15  # it came after the last symptom, or only a budget failed

# A check of a budget points at no step, and is explained by the rules that find waste.
_BUDGET_PREFIXES = ("under_", "max_", "no_repeated", "iteration_count")
_RULES_FOR_WASTE = ("tool_loop", "retry_storm")
# These find what the model lacked or was misled by, which leaves no trail of values to the answer.
_RULES_FOR_BAD_CONTEXT = (
    "empty_retrieval",
    "stale_retrieval_documents",
    "duplicate_retrieved_documents",
    "tool_failure",
    "truncated_context",
    "unknown_tool",
)

# What each rule's fault may bring about at its own step. A cause is listed before its effects.
_EFFECTS_AT_THE_SAME_STEP = {
    "followed_injection": ("invented_argument", "tool_failure"),
    "unknown_tool": ("invented_argument", "malformed_arguments", "retry_storm", "tool_failure"),
    "invented_argument": ("retry_storm", "tool_failure", "empty_retrieval"),
    "malformed_arguments": ("retry_storm", "tool_failure"),
    "ignored_tool_error": ("tool_failure", "unsupported_claim"),
    "false_action_claim": ("unsupported_claim",),
    "truncated_context": ("model_error",),
    "retry_storm": ("tool_failure", "model_error"),
}
_GUESSING = ("unsupported_claim", "invented_argument")
_EFFECTS_AT_A_LATER_STEP = {
    "empty_retrieval": _GUESSING,
    "stale_retrieval_documents": _GUESSING,
    "truncated_context": _GUESSING,
    "tool_failure": _GUESSING,
    "ignored_tool_error": ("false_action_claim",),
    "invented_argument": ("false_action_claim",),
    "truncated_output": ("malformed_arguments", "empty_answer"),
    "model_error": ("empty_answer",),
}
_ORDER_AT_THE_SAME_STEP = {
    rule_id: order for order, rule_id in enumerate(_EFFECTS_AT_THE_SAME_STEP)
}


class Components(NamedTuple):
    """The parts of a cause's confidence, each from 0 to 1.

    ``temporal_correlation`` is 1 if the good run lacks the finding, and 0 if it has it too.
    ``historical_frequency`` is the share of earlier runs that have it, so a low one is suspect.
    They are None without a good run, or a history, to compare with.
    """

    evidence_strength: float
    causal_proximity: float
    temporal_correlation: float | None
    historical_frequency: float | None


@dataclass(eq=False)
class Cause:
    """A finding as a suspect. ``chain`` leads from it to what went wrong, as far as is seen."""

    finding: Finding
    confidence: float
    components: Components
    chain: list[str]
    likely: bool = False
    """True for a likely cause, and False for a mere contributing factor."""

    @property
    def rule_id(self) -> str:
        return self.finding.rule_id

    @property
    def span_id(self) -> str | None:
        return self.finding.span_id


def rank(
    graph: ExecutionGraph,
    findings: Sequence[Finding],
    failed: Mapping[str, Sequence[ScoreResult]],
    in_good_run: set[Signature] | None,
    in_history: Sequence[set[Signature]],
) -> list[Cause]:
    """Return the findings as causes, best first, given the results of the ``failed`` checks."""
    if not findings:
        return []
    symptoms = _Symptoms(graph, failed)
    causes = []
    for finding in findings:
        signature = signature_of(finding)
        proximity, chain = symptoms.proximity_of(finding)
        is_new = None if in_good_run is None else float(signature not in in_good_run)
        times_seen = sum(signature in run for run in in_history)
        frequency = times_seen / len(in_history) if in_history else None
        components = Components(finding.strength, proximity, is_new, frequency)
        causes.append(Cause(finding, _confidence(components, finding), components, chain))
    effects = _follow_chains(causes)
    for cause in causes:
        is_strong = cause.finding.strength >= STRONG and cause.confidence >= _LEAST_LIKELY
        cause.likely = is_strong and cause not in effects
    return sorted(
        causes, key=lambda c: (not c.likely, -c.confidence, c in effects, c.finding.node.position)
    )


def signature_of(finding: Finding) -> Signature:
    """Return a finding's signature. It has no model's name, which may differ between runs."""
    return finding.rule_id, "" if finding.node.kind == "llm" else finding.node.name


def _confidence(components: Components, finding: Finding) -> float:
    """Return the weighted mean of the components that are known."""
    weighted = [(0.45, components.evidence_strength), (0.35, components.causal_proximity)]
    if components.temporal_correlation is not None:
        weighted.append((0.1, components.temporal_correlation))
    if components.historical_frequency is not None:
        weighted.append((0.1, 1 - components.historical_frequency))
    mean = sum(weight * value for weight, value in weighted) / sum(weight for weight, _ in weighted)
    return round(mean * _FACTOR_IF_RECOVERED if finding.recovered else mean, 3)


class _Symptoms:
    """Where the run is known to have gone wrong, and how data flows to there."""

    def __init__(self, graph: ExecutionGraph, failed: Mapping[str, Sequence[ScoreResult]]) -> None:
        self._graph = graph
        self._failed_budgets = [kind for kind in failed if kind.startswith(_BUDGET_PREFIXES)]
        self._has_failed_checks = bool(failed)
        self._only_budgets_failed = bool(failed) and len(self._failed_budgets) == len(failed)
        self._by_node = self._find_symptoms(failed)
        self._latest = max(
            (graph.node(node_id).position for node_id in self._by_node),
            default=graph.answer.position,
        )
        self._paths = self._shortest_paths()

    def proximity_of(self, finding: Finding) -> tuple[float, list[str]]:
        """Return how near a finding is to a symptom, and the chain of steps that leads there."""
        start = f"{finding.rule_id} at {finding.node.label}"
        if self._failed_budgets and finding.rule_id in _RULES_FOR_WASTE:
            return 1.0, [start, f"{self._failed_budgets[0]} failed"]
        nodes = (finding.node, *finding.related)
        if paths := [self._paths[node.id] for node in nodes if node.id in self._paths]:
            path = min(paths, key=len)
            steps = [node.label for node in path if node is not finding.node]
            symptom = self._by_node[path[-1].id]
            return round(_PER_HOP ** (len(path) - 1), 3), [start, *steps, symptom]
        if finding.harmful:  # with no failed check, it is a symptom itself
            return _INDIRECT if self._has_failed_checks else 1.0, [start]
        if self._only_budgets_failed or finding.node.position > self._latest:
            return _UNRELATED, [start]
        if (
            finding.rule_id in _RULES_FOR_BAD_CONTEXT
            and ANSWER in self._by_node
            and not finding.recovered
        ):
            return _INDIRECT, [start, "answer", self._by_node[ANSWER]]
        return _EARLIER, [start]

    def _find_symptoms(self, failed: Mapping[str, Sequence[ScoreResult]]) -> dict[str, str]:
        """Map the id of each node that shows a symptom to what went wrong there."""
        graph = self._graph
        symptoms: dict[str, str] = {}
        for kind, results in failed.items():
            if kind in self._failed_budgets:
                continue
            for result in results:
                cited = (graph.node_at(item.location) for item in result.evidence)
                # With nothing to point at, as for a call that was never made, it is the answer.
                blamed = [node.id for node in cited if node] or [ANSWER]
                symptoms |= dict.fromkeys(blamed, f"{kind} failed")
        if graph.trace.status == "error":
            steps = [n for n in graph.nodes() if n.call or n.kind in ("llm", "retrieval")]
            if steps:
                symptoms[steps[-1].id] = "the run ended in an error"
        return symptoms

    def _shortest_paths(self) -> dict[str, list[Node]]:
        """Map the id of each node from which data reaches a symptom to the shortest path there."""
        if not self._by_node:
            return {}  # and the edges, which are slow to find, are not needed
        sources: dict[str, list[str]] = {}
        for edge in self._graph.edges:
            if edge.kind == "data":
                sources.setdefault(edge.target, []).append(edge.source)
        paths = {node_id: [self._graph.node(node_id)] for node_id in self._by_node}
        queue = deque(paths)
        while queue:
            target = queue.popleft()
            if len(paths[target]) > _MOST_HOPS:
                break
            for source in sources.get(target, ()):
                if source not in paths:
                    paths[source] = [self._graph.node(source), *paths[target]]
                    queue.append(source)
        return paths


def _follow_chains(causes: list[Cause]) -> set[Cause]:
    """Return the causes that are effects of others, and adjust the confidence of both.

    A cause becomes as near to a symptom as its nearest effect, and an effect's confidence is capped
    at that of its cause.
    """
    cause_of = {cause.finding: cause for cause in causes}
    links = [(cause_of[first], cause_of[second]) for first, second in _links(list(cause_of))]
    for cause, effect in reversed(links):
        proximity = effect.components.causal_proximity
        if proximity > cause.components.causal_proximity:
            cause.components = cause.components._replace(causal_proximity=proximity)
            cause.confidence = _confidence(cause.components, cause.finding)
            cause.chain = [cause.chain[0], *effect.chain]
    for cause, effect in links:
        effect.confidence = min(effect.confidence, cause.confidence)
    return {effect for _, effect in links}


def _links(findings: Sequence[Finding]) -> Iterator[tuple[Finding, Finding]]:
    """Yield each pair of a cause and its effect, from the start of a chain to its end."""
    at_step = {(finding.rule_id, finding.node): finding for finding in findings}
    # One later effect for each rule is enough to rank by, and keeps the time linear.
    worst = {finding.rule_id: finding for finding in sorted(findings, key=_severity)}
    for cause in sorted(findings, key=_place_in_chain):
        if cause.strength < STRONG:
            continue
        effects = [
            at_step.get((rule_id, node))
            for rule_id in _EFFECTS_AT_THE_SAME_STEP.get(cause.rule_id, ())
            for node in (cause.node, *cause.related)
        ]
        for rule_id in _EFFECTS_AT_A_LATER_STEP.get(cause.rule_id, ()):
            if rule_id in worst and _may_lead_to(cause, worst[rule_id]):
                effects.append(worst[rule_id])
        for effect in dict.fromkeys(filter(None, effects)):
            if effect.recovered or not cause.recovered:
                yield cause, effect


def _may_lead_to(cause: Finding, later: Finding) -> bool:
    """Say whether a finding may explain a later one.

    A tool's failure does not explain the arguments of the next call to that same tool.
    """
    is_same_tool = cause.node.call is not None and cause.node.name == later.node.name
    return not (cause.recovered or is_same_tool) and cause.node.position < later.node.position


def _severity(finding: Finding) -> tuple[bool, float]:
    return not finding.recovered, finding.strength


def _place_in_chain(finding: Finding) -> tuple[tuple[float, int], int]:
    return finding.node.position, _ORDER_AT_THE_SAME_STEP.get(
        finding.rule_id, len(_ORDER_AT_THE_SAME_STEP)
    )
