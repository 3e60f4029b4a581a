"""Which findings follow from which."""

from collections.abc import Iterator, Sequence

from heeler_toolkit._diagnosis.findings import STRONG, Finding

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
