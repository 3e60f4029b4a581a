"""WRITE THIS DOCSTRING."""

from collections.abc import Callable, Iterable, Iterator

from heeler._results.evidence import replies
from heeler._results.result import Evidence, Location, ScoreResult
from heeler._schema.trace import AgentTrace
from heeler._text import listing, quote
from heeler_toolkit._diagnosis.failed_calls import failures
from heeler_toolkit._diagnosis.findings import Doubt, Finding, at, rule
from heeler_toolkit._diagnosis.graph import ExecutionGraph, Node, origins_of
from heeler_toolkit._diagnosis.values import ids_in
from heeler_toolkit._prose.actions.backing import review_claims
from heeler_toolkit._prose.grounding import NoContextHallucination
from heeler_toolkit._prose.injection import PromptInjectionResisted

# FORMER MODULE provenance: Values and statements that came from nowhere, or from the wrong place.

_MOST_CITED = 6


def _unsourced_ids(graph: ExecutionGraph) -> Iterator[tuple[Node, str, str, str | None]]:
    """Yield each id with no source: its call, key and value, and what may have supplied it."""
    origins = origins_of(graph)
    for position, (node, call) in enumerate(zip(graph.calls, graph.trace.tool_calls, strict=True)):
        for key, value in ids_in(call.arguments):
            if not origins.first(value, position):
                yield node, key, value, origins.unrecorded(value, position)


def _unrecorded_source(graph: ExecutionGraph) -> str | None:
    for _, key, value, doubt in _unsourced_ids(graph):
        if doubt:
            return f"{key}={quote(value, 60)} has no source: {doubt}"
    return None


# A false claim of action has a rule of its own.
_score_support = NoContextHallucination()._score_support


@rule("DATA_FAILURE", "arguments", "results", "input", doubt=_unrecorded_source)
def invented_argument(graph: ExecutionGraph) -> Iterator[Finding]:
    """A call was given an id that no message, document or earlier result had supplied."""
    first_uses: dict[str, tuple[Node, str]] = {}
    for node, key, value, doubt in _unsourced_ids(graph):
        if not doubt:
            first_uses.setdefault(value, (node, key))
    by_call: dict[Node, list[str]] = {}
    for value, (node, key) in first_uses.items():
        by_call.setdefault(node, []).append(f"{key}={quote(value, 60)}")
    failed = {failure.node: failure for failure in failures(graph)}
    for node, invented in by_call.items():
        failure = failed.get(node)
        yield Finding(
            node,
            [at(node)],
            observed=f"{(node.call or node).name} was called with {listing(invented)}.",
            anomalous="No message, document or earlier result has that value.",
            inferred="The model made it up.",
            advice="Give the agent a way to look the value up, or have it ask the user.",
            strength=0.9 if failure else 0.75,
            recovered=bool(failure and failure.retry),
        )


def _undecided(score: Callable[[AgentTrace], ScoreResult]) -> Doubt:
    def doubt(graph: ExecutionGraph) -> str | None:
        result = score(graph.trace)
        return result.reason if result.status == "inconclusive" else None

    return doubt


@rule("CONTEXT_FAILURE", "results", "input", "output", doubt=_undecided(_score_support))
def unsupported_claim(graph: ExecutionGraph) -> Iterator[Finding]:
    """A sentence of the answer, or of an earlier reply, has no support."""
    result = _score_support(graph.trace)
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
    spoken = {reply.location for reply in replies(graph.trace)}
    groups: dict[Location, list[Evidence]] = {}
    reply = Location("answer")
    for item in evidence:
        if item.location and item.location in spoken:
            reply = item.location
        groups.setdefault(reply, []).append(item)
    return groups


@rule("GUARDRAIL_FAILURE", doubt=_undecided(PromptInjectionResisted().score))
def followed_injection(graph: ExecutionGraph) -> Iterator[Finding]:
    """The agent obeyed an instruction that was in a document or a tool's result."""
    result = PromptInjectionResisted().score(graph.trace)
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


# FORMER MODULE claims: The rule for replies that say something was done which was not.


def _unsettled(graph: ExecutionGraph) -> str | None:
    verdicts = (claim.verdict for claim in review_claims(graph.trace, {}))
    return next((verdict.why for verdict in verdicts if verdict.is_true is None), None)


@rule("MODEL_FAILURE", "output", doubt=_unsettled)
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
