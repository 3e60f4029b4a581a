"""The rules for model calls that failed or were cut short, and for spans that are missing.

A failed or cut model call matters less if a later one succeeded, since the run then went on.
"""

import re
from collections.abc import Iterator

from heeler._assembly.finish_reasons import ending_of
from heeler._json import as_text
from heeler._schema.failures import PROMPT_TOO_LONG
from heeler._schema.sharing import role_reader
from heeler._schema.spans import Span
from heeler._text import quote
from heeler_toolkit._diagnosis.findings import Finding, at_node, rule
from heeler_toolkit._diagnosis.graph import ExecutionGraph, Node

# Such as "[output truncated]" or "... truncated", near the end of a text.
_TRUNCATION_NOTICE = re.compile(
    r"(?i)[\[(<][^\[\]()<>\n]{0,40}\btruncated\b[^\[\]()<>\n]{0,60}[\])>]|\.\.\. ?truncated"
)
_TAIL_LENGTH = 300  # characters


def _failures_left_out(graph: ExecutionGraph) -> str | None:
    """Doubt a record with no timed model calls, since a log of replies omits those that failed."""
    if any(span.started_at and span.ended_at for _, span in _model_calls(graph)):
        return None
    return (
        "the record has replies and no timed model calls, so it may leave out those that failed; "
        "record the run with heeler.capture()"
    )


@rule("MODEL_FAILURE", "model_calls", doubt=_failures_left_out)
def model_error(graph: ExecutionGraph) -> Iterator[Finding]:
    """A model call failed."""
    latest = _last_success(graph)
    for node, span in _model_calls(graph):
        if span.status == "error":
            recovered = node.position < latest
            yield Finding(
                node,
                [at_node(node, quote(span.error or "no message"))],
                observed=f"A model call failed: {quote(span.error or 'no message', 100)}",
                anomalous="It gave no reply.",
                inferred="A later call succeeded." if recovered else "The run could not go on.",
                advice="Check the provider's status, the key, the limits and the request.",
                strength=0.95,
                recovered=recovered,
                harmful=not recovered,
            )


def _unknown_ending(graph: ExecutionGraph) -> str | None:
    if any(span.status == "ok" and not span.finish_reason for _, span in _model_calls(graph)):
        return "why a model call ended was not recorded"
    return None


@rule("MODEL_FAILURE", "model_calls", doubt=_unknown_ending)
def truncated_output(graph: ExecutionGraph) -> Iterator[Finding]:
    """A reply was cut off by a token limit or a filter."""
    latest = _last_success(graph)
    for node, span in _model_calls(graph):
        if (ending := ending_of(span)) in ("limit", "filter"):
            reason = (span.finish_reason or "").lower()
            is_last = node.position >= latest
            inferred = (
                "The answer is incomplete." if is_last else "The run went on from half a reply."
            )
            advice = (
                "See what the filter caught."
                if ending == "filter"
                else "Raise the limit on output tokens."
            )
            yield Finding(
                node,
                [at_node(node, f"finish reason {quote(span.finish_reason)}")],
                observed=f"A reply ended for the reason {quote(reason)}.",
                anomalous="The model had not finished.",
                inferred=inferred,
                advice=advice,
                strength=0.95 if is_last else 0.7,
                harmful=is_last,
                related=[graph.answer] if is_last else [],
            )


@rule("CONTEXT_FAILURE", "model_calls", "results", "input")
def truncated_context(graph: ExecutionGraph) -> Iterator[Finding]:
    """A prompt was too long, or lost the user's request; or a result says that it was cut."""
    latest = _last_success(graph)
    for node, span in _model_calls(graph):
        if span.error and PROMPT_TOO_LONG.search(span.error):
            observed = "A prompt was refused as too long."
            yield _truncation(
                node, quote(span.error), observed, 0.95, recovered=node.position < latest
            )
    if without_request := _first_without_the_request(graph):
        observed = "A later prompt no longer has the user's request."
        yield _truncation(
            without_request, f"it lacks {quote(graph.trace.input, 100)}", observed, 0.8
        )
    for node in graph.nodes():
        tail = _text_given_by(node)[-_TAIL_LENGTH:]
        if "truncated" in tail.lower() and (mark := _TRUNCATION_NOTICE.search(tail)):
            yield _truncation(
                node, quote(mark[0]), f"The text from {node.name} was cut short.", 0.65
            )


def _text_given_by(node: Node) -> str:
    if node.call:
        return as_text(node.call.output or "")
    return (node.document.content or "") if node.document else ""


def _first_without_the_request(graph: ExecutionGraph) -> Node | None:
    """Return the first model call whose prompt has tool results but has lost the user's request."""
    in_conversation = {message.span_id for message in graph.trace.messages}
    roles_in = role_reader()
    had_request = False
    for node, span in _model_calls(graph):
        if span.id in in_conversation and span.input_messages and not span.continues:
            roles = roles_in(span)
            if had_request and "user" not in roles and {"assistant", "tool"} <= roles:
                return node
            had_request = had_request or "user" in roles
    return None


def _truncation(
    node: Node, shown: str, observed: str, strength: float, *, recovered: bool = False
) -> Finding:
    return Finding(
        node,
        [at_node(node, shown)],
        observed=observed,
        anomalous="The model did not see all that it was meant to.",
        inferred="What was left out may have been needed for the answer.",
        advice="Return less from tools and retrieval, or keep more of the history.",
        strength=strength,
        recovered=recovered,
    )


@rule("MODEL_FAILURE", "output")
def empty_answer(graph: ExecutionGraph) -> Iterator[Finding]:
    """The run finished, and its answer is blank."""
    trace = graph.trace
    if trace.output is not None and not trace.output.strip() and trace.status != "paused":
        yield Finding(
            graph.answer,
            [at_node(graph.answer, quote(trace.output))],
            observed="The answer is empty.",
            anomalous="The user was told nothing.",
            inferred="The model stopped without a reply, or the reply was dropped.",
            advice="Check the last model call, and how its reply is parsed.",
            strength=0.9,
            harmful=True,
        )


@rule("CONFIGURATION_FAILURE")
def dangling_parent_span(graph: ExecutionGraph) -> Iterator[Finding]:
    """A span's parent is not in the trace."""
    orphans: dict[str, list[Node]] = {}
    for node in graph.nodes():
        if node.span and node.span.parent_id and node.parent_id is None:
            orphans.setdefault(node.span.parent_id, []).append(node)
    for parent, nodes in orphans.items():
        yield Finding(
            nodes[0],
            [at_node(node, f"its parent is {parent}") for node in nodes[:3]],
            observed=f"The span {parent} is a parent, but is not in the trace.",
            anomalous="A whole trace has every span's parent.",
            inferred="Part of the run was not exported, so other findings may be missing.",
            advice="Flush the exporter before the process ends, and check sampling.",
            strength=0.3,  # a fault of the recording, and not of the agent
            related=nodes,
        )


def _model_calls(graph: ExecutionGraph) -> list[tuple[Node, Span]]:
    return [(node, node.span) for node in graph.nodes("llm") if node.span]


def _last_success(graph: ExecutionGraph) -> tuple[float, int]:
    """Return the position of the last model call that succeeded, or (-1, 0) if none did."""
    return max(
        (n.position for n, span in _model_calls(graph) if span.status == "ok"), default=(-1, 0)
    )
