"""Ranking findings by how well each explains what went wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from heeler._scorers.result import ScoreResult
from heeler_toolkit._diagnosis.chains import links
from heeler_toolkit._diagnosis.findings import STRONG, Finding
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._diagnosis.symptoms import Symptoms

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
