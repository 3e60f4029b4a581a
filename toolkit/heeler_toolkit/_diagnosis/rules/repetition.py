"""The rules for a call that is repeated to no purpose, and for retries that keep failing.

Which repeats have a reason, such as polling or a change in between, is decided by the same code as
for ``NoRepeatedToolCalls``.
"""

from collections.abc import Hashable, Iterator
from itertools import groupby

from heeler._json import as_text
from heeler._schema.trace import arguments_recorded
from heeler_toolkit._diagnosis.failed_calls import failures
from heeler_toolkit._diagnosis.findings import Finding, at_node, rule
from heeler_toolkit._diagnosis.graph import ExecutionGraph, Node
from heeler_toolkit._prose.repeats import repetition_in

_TOO_OFTEN = 3
_MOST_SHOWN = 4


@rule("AGENT_LOOP", "arguments")
def tool_loop(graph: ExecutionGraph) -> Iterator[Finding]:
    """One call was made three times or more, with the same result and no reason to repeat it."""
    alike: dict[Hashable, list[Node]] = {}
    for number, series in enumerate(repetition_in(graph.trace).series):
        for position in series:
            call = graph.trace.tool_calls[position]
            if call.status in ("ok", "requested") and arguments_recorded(call):
                alike.setdefault((number, as_text(call.output)), []).append(graph.calls[position])
    for nodes in alike.values():
        if len(nodes) >= _TOO_OFTEN:
            yield Finding(
                nodes[1],
                map(at_node, nodes[:_MOST_SHOWN]),
                observed=f"{nodes[0].name} got the same arguments {len(nodes):,} times.",
                anomalous="Each call gave the same result, so the repeats added nothing.",
                inferred="The model could not use the result, or was waiting for it to change.",
                advice="Make the result say what to do next, and limit the agent's steps.",
                strength=0.75 if len(nodes) == _TOO_OFTEN else 0.95,
                harmful=True,
                related=nodes,
            )


@rule("AGENT_LOOP", "tool_errors", "results")
def retry_storm(graph: ExecutionGraph) -> Iterator[Finding]:
    """One tool, or the model, failed three times or more in a row."""
    failed = {failure.node for failure in failures(graph)}
    failed |= {node for node in graph.nodes("llm") if node.span and node.span.status == "error"}
    # The calls to each tool, and under None those to the model.
    series: dict[str | None, list[Node]] = {None: graph.nodes("llm")}
    for node in graph.calls:
        series.setdefault(node.name, []).append(node)
    for name, nodes in series.items():
        for fails, group in groupby(nodes, failed.__contains__):
            if fails and len(streak := list(group)) >= _TOO_OFTEN:
                yield _storm(name or "The model", streak, recovered=streak[-1] is not nodes[-1])


def _storm(subject: str, streak: list[Node], *, recovered: bool) -> Finding:
    evidence = [
        at_node(node, node.span.error) if node.span and not node.call else at_node(node)
        for node in streak[:_MOST_SHOWN]
    ]
    return Finding(
        streak[0],
        evidence,
        observed=f"{subject} failed {len(streak):,} times in a row.",
        anomalous="Trying again did not help" + (" for a long time." if recovered else "."),
        inferred="The failure was not a passing one, and each try cost time and tokens.",
        advice="Limit retries, wait between them, and do not retry what cannot succeed.",
        strength=0.9,
        recovered=recovered and len(streak) == _TOO_OFTEN,
        harmful=True,
        related=streak,
    )
