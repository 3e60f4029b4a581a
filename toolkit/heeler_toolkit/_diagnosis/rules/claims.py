"""The rule for replies that say something was done which was not."""

from collections.abc import Iterator

from heeler_toolkit._diagnosis.findings import Finding, rule
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._prose.actions.backing import review_claims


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
