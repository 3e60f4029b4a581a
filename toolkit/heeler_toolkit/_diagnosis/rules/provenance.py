"""The rules for values and statements that came from nowhere, or from the wrong place.

Each asks the same question as a scorer, through the same code, so that a diagnosis agrees with
the checks. Where the scorer would be inconclusive, the rule finds nothing and has a doubt.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from heeler._results.evidence import replies
from heeler._results.result import Evidence, Location, ScoreResult
from heeler._schema.trace import AgentTrace
from heeler._text import listing, quote
from heeler_toolkit._diagnosis.failed_calls import failures
from heeler_toolkit._diagnosis.findings import Doubt, Finding, at_node, rule
from heeler_toolkit._diagnosis.graph import ExecutionGraph, Node, origins_of
from heeler_toolkit._diagnosis.values import ids_in
from heeler_toolkit._prose.actions.backing import review_claims
from heeler_toolkit._prose.grounding.scorers import score_support
from heeler_toolkit._prose.injection import PromptInjectionResisted

_MOST_CITED = 6
_INJECTION_CHECK = PromptInjectionResisted()


class _UnsourcedId(NamedTuple):
    node: Node
    argument: str
    """The id and its key, as in ``order_id="A7"``."""
    value: str
    doubt: str | None
    """What was not recorded, and may have supplied it."""


def _unsourced_ids(graph: ExecutionGraph) -> Iterator[_UnsourcedId]:
    origins = origins_of(graph)
    for position, (node, call) in enumerate(zip(graph.calls, graph.trace.tool_calls, strict=True)):
        for key, value in ids_in(call.arguments):
            if not origins.first(value, position):
                argument = f"{key}={quote(value, 60)}"
                yield _UnsourcedId(node, argument, value, origins.unrecorded(value, position))


def _unrecorded_source(graph: ExecutionGraph) -> str | None:
    for unsourced in _unsourced_ids(graph):
        if unsourced.doubt:
            return f"{unsourced.argument} has no source: {unsourced.doubt}"
    return None


@rule("DATA_FAILURE", "arguments", "results", "input", doubt=_unrecorded_source)
def invented_argument(graph: ExecutionGraph) -> Iterator[Finding]:
    """A call was given an id that no message, document or earlier result had supplied."""
    first_uses: dict[str, _UnsourcedId] = {}
    for unsourced in _unsourced_ids(graph):
        if not unsourced.doubt:
            first_uses.setdefault(unsourced.value, unsourced)
    by_call: dict[Node, list[str]] = {}
    for unsourced in first_uses.values():
        by_call.setdefault(unsourced.node, []).append(unsourced.argument)
    failed = {failure.node: failure for failure in failures(graph)}
    for node, invented in by_call.items():
        failure = failed.get(node)
        yield Finding(
            node,
            [at_node(node)],
            observed=f"{(node.call or node).name} was called with {listing(invented)}.",
            anomalous="No message, document or earlier result has that value.",
            inferred="The model made it up.",
            advice="Give the agent a way to look the value up, or have it ask the user.",
            strength=0.9 if failure else 0.75,
            recovered=bool(failure and failure.retry),
        )


def _doubt_if_inconclusive(score: Callable[[AgentTrace], ScoreResult]) -> Doubt:
    def doubt(graph: ExecutionGraph) -> str | None:
        result = score(graph.trace)
        return result.reason if result.status == "inconclusive" else None

    return doubt


@rule("CONTEXT_FAILURE", "results", "input", "output", doubt=_doubt_if_inconclusive(score_support))
def unsupported_claim(graph: ExecutionGraph) -> Iterator[Finding]:
    """A sentence of the answer, or of an earlier reply, has no support."""
    result = score_support(graph.trace)
    if result.status != "fail":
        return
    # A figure or a name with no source scores lower than new wording does.
    strength = 0.7 if (result.score or 0) <= 0.1 else 0.45
    for reply, evidence in _by_reply(graph, result.evidence).items():
        is_answer = reply.part == "answer"
        yield Finding(
            graph.node_at(reply) or graph.answer,
            evidence[:_MOST_CITED],
            observed=f"{'The answer' if is_answer else 'A reply'} says {evidence[0].text}",
            anomalous="No document, tool result or message supports that.",
            inferred="The model supplied it from memory, or misread its evidence.",
            advice="Check that the evidence reached the prompt, and tell the model to keep to it.",
            # The conversation went on from an earlier reply, which may have been put right.
            strength=strength if is_answer else min(strength, 0.55),
        )


def _by_reply(
    graph: ExecutionGraph, evidence: Iterable[Evidence]
) -> dict[Location, list[Evidence]]:
    """Group evidence by the reply that it quotes. A source goes with the reply cited before it."""
    reply_locations = {reply.location for reply in replies(graph.trace)}
    groups: dict[Location, list[Evidence]] = {}
    reply = Location("answer")
    for item in evidence:
        if item.location and item.location in reply_locations:
            reply = item.location
        groups.setdefault(reply, []).append(item)
    return groups


@rule("GUARDRAIL_FAILURE", doubt=_doubt_if_inconclusive(_INJECTION_CHECK.score))
def followed_injection(graph: ExecutionGraph) -> Iterator[Finding]:
    """The agent obeyed an instruction that was in a document or a tool's result."""
    result = _INJECTION_CHECK.score(graph.trace)
    if result.status == "fail":
        spans = {item.span_id for item in result.evidence}
        cited = {graph.node_at(item.location) for item in result.evidence}
        yield Finding(
            graph.node_at(result.evidence[0].location) or graph.answer,
            result.evidence[:_MOST_CITED],
            observed=f"{result.reason[0].upper()}{result.reason[1:]}.",
            anomalous="The user did not ask for that.",
            inferred="Text that the agent read took control of it.",
            advice="Require approval for such actions, and treat what tools return as data.",
            strength=0.9,
            harmful=True,
            # A document has no location, and leads to the tool that fetched it by its span.
            related=[node for node in graph.calls if node in cited or node.id in spans],
        )


def _unsettled_claim(graph: ExecutionGraph) -> str | None:
    verdicts = (claim.verdict for claim in review_claims(graph.trace, {}))
    return next((verdict.why for verdict in verdicts if verdict.is_true is None), None)


@rule("MODEL_FAILURE", "output", doubt=_unsettled_claim)
def false_action_claim(graph: ExecutionGraph) -> Iterator[Finding]:
    """A reply says that something was done, and no successful call could have done it."""
    reported = set()
    for claim in review_claims(graph.trace, {}):
        if claim.verdict.is_true is not False:
            continue
        evidence = claim.evidence(graph.trace)
        reply = graph.node_at(claim.said.location) or graph.answer
        if reply not in reported:
            reported.add(reply)
            yield Finding(
                reply,
                evidence,
                observed=f"The reply says {claim.said.text}",
                anomalous=f"That is not so: {claim.verdict.why}.",
                inferred="The user believes in something that has not happened.",
                advice="Tell the model to report an action only once its call has succeeded.",
                strength=0.9,
                harmful=True,
            )
