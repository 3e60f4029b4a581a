"""WRITE THIS DOCSTRING."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from heeler._results.result import ScoreResult
from heeler_toolkit._diagnosis.findings import STRONG, Finding
from heeler_toolkit._diagnosis.graph import ANSWER, ExecutionGraph, Node

# FORMER MODULE chains: Which findings follow from which.

# What a rule's fault may bring about at its own step. A cause stands above its effects.
_AT_THE_SAME_STEP = {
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
_AT_A_LATER_STEP = {
    "empty_retrieval": _GUESSING,
    "stale_retrieval_documents": _GUESSING,
    "truncated_context": _GUESSING,
    "tool_failure": _GUESSING,
    "ignored_tool_error": ("false_action_claim",),
    "invented_argument": ("false_action_claim",),
    "truncated_output": ("malformed_arguments", "empty_answer"),
    "model_error": ("empty_answer",),
}
_DEPTH = {rule_id: depth for depth, rule_id in enumerate(_AT_THE_SAME_STEP)}


def links(findings: Sequence[Finding]) -> Iterator[tuple[Finding, Finding]]:
    """Yield each cause with an effect of it, from the start of a chain to its end."""
    at_step = {(finding.rule_id, finding.node): finding for finding in findings}
    # One later effect for each rule is enough to rank by, and keeps the time linear.
    gravest = {finding.rule_id: finding for finding in sorted(findings, key=_gravity)}
    for cause in sorted(findings, key=_place_in_chain):
        effects = [
            at_step.get((rule_id, node))
            for rule_id in _AT_THE_SAME_STEP.get(cause.rule_id, ())
            for node in (cause.node, *cause.related)
        ]
        for rule_id in _AT_A_LATER_STEP.get(cause.rule_id, ()):
            if (later := gravest.get(rule_id)) and _may_lead_to(cause, later):
                effects.append(later)
        for effect in dict.fromkeys(filter(None, effects)):
            if cause.strength >= STRONG and (effect.recovered or not cause.recovered):
                yield cause, effect


def _may_lead_to(cause: Finding, later: Finding) -> bool:
    """A tool's failure does not explain the arguments of the next try."""
    same_tool = cause.node.call is not None and cause.node.name == later.node.name
    return not (cause.recovered or same_tool) and cause.node.position < later.node.position


def _gravity(finding: Finding) -> tuple[bool, float]:
    return not finding.recovered, finding.strength


def _place_in_chain(finding: Finding) -> tuple[tuple[float, int], int]:
    return finding.node.position, _DEPTH.get(finding.rule_id, len(_DEPTH))


# FORMER MODULE symptoms: How near a finding is to what is known to have gone wrong.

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


# FORMER MODULE causes: Ranking findings by how well each explains what went wrong.

_WEIGHTS = (0.45, 0.35, 0.1, 0.1)
_LIKELY, _IF_RECOVERED = 0.72, 0.4


class Components(NamedTuple):
    """Each from 0 to 1. The last two are None without a good run, or a history, to compare with.

    ``temporal_correlation`` is 1 if the good run lacks the finding, and 0 if it has it too.
    ``historical_frequency`` is the share of earlier runs that have it, so a low one is suspect.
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
    """Otherwise it is a contributing factor."""

    @property
    def rule_id(self) -> str:
        return self.finding.rule_id

    @property
    def span_id(self) -> str | None:
        return self.finding.span_id


def mark_of(finding: Finding) -> tuple[str, str]:
    """Return what is the same for a finding in any run of one task."""
    return finding.rule_id, finding.node.name if finding.node.kind != "llm" else ""


def rank(
    graph: ExecutionGraph,
    findings: Sequence[Finding],
    failed: Mapping[str, Sequence[ScoreResult]],
    in_good_run: set[tuple[str, str]] | None,
    in_history: Sequence[set[tuple[str, str]]],
) -> list[Cause]:
    symptoms = Symptoms(graph, failed)
    causes = []
    for finding in findings:
        mark, (proximity, chain) = mark_of(finding), symptoms.reach(finding)
        new = None if in_good_run is None else float(mark not in in_good_run)
        usual = sum(mark in marks for marks in in_history) / len(in_history) if in_history else None
        parts = Components(finding.strength, proximity, new, usual)
        causes.append(Cause(finding, _confidence(parts, finding), parts, chain))
    consequences = _follow_chains(causes)
    for cause in causes:
        strong = cause.finding.strength >= STRONG and cause.confidence >= _LIKELY
        cause.likely = strong and cause not in consequences
    return sorted(
        causes,
        key=lambda c: (not c.likely, -c.confidence, c in consequences, c.finding.node.position),
    )


def _confidence(parts: Components, finding: Finding) -> float:
    usual = parts.historical_frequency
    values = *parts[:3], None if usual is None else 1 - usual
    known = [(w, value) for w, value in zip(_WEIGHTS, values, strict=True) if value is not None]
    mean = sum(weight * value for weight, value in known) / sum(weight for weight, _ in known)
    return round(mean * (_IF_RECOVERED if finding.recovered else 1), 3)


def _follow_chains(causes: list[Cause]) -> set[Cause]:
    """Return the causes that follow from others, and see that none outranks its own cause."""
    cause_of = {cause.finding: cause for cause in causes}
    pairs = [(cause_of[first], cause_of[second]) for first, second in links(list(cause_of))]
    for cause, effect in reversed(pairs):  # a cause is as near to the harm as its effects
        near = effect.components.causal_proximity
        if near > cause.components.causal_proximity:
            cause.components = cause.components._replace(causal_proximity=near)
            cause.confidence = _confidence(cause.components, cause.finding)
            cause.chain = [cause.chain[0], *effect.chain]
    for cause, effect in pairs:
        effect.confidence = min(effect.confidence, cause.confidence)
    return {effect for _, effect in pairs}
