"""The rules for tool calls that failed, and for what the user was then told.

One failed call may give several findings, such as ``unknown_tool`` and ``tool_failure``. Ranking
puts the more particular one first.
"""

from collections.abc import Iterator

from heeler._json import as_text
from heeler._language.actions import action_of_call
from heeler._results.evidence import TraceText, answer_of, message_at
from heeler._schema.failures import INVALID_ARGUMENTS, NO_SUCH_TOOL, reports_error
from heeler._text import quote
from heeler_toolkit._diagnosis.failed_calls import Failure, failures
from heeler_toolkit._diagnosis.findings import Finding, Statement, at_node, rule
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._prose.english.reported import mentions_trouble, reported_actions
from heeler_toolkit._prose.sentences import split_sentences


def _unclear_result(graph: ExecutionGraph) -> str | None:
    """Doubt a successful call whose result reads like an error, as a log or a page may."""
    for call in graph.trace.tool_calls:
        if call.status == "ok" and call.output is not None and reports_error(as_text(call.output)):
            return f"{call.name} returned an error, which may be its own or one that it found"
    return None


@rule("TOOL_FAILURE", "tool_errors", "results", doubt=_unclear_result)
def tool_failure(graph: ExecutionGraph) -> Iterator[Finding]:
    """A tool call failed, or its result reports a failure."""
    for failure in failures(graph):
        strength = 0.75 if failure.went_on else 0.9
        yield Finding(
            failure.node,
            [at_node(failure.node)],
            observed=f"{failure.call.name} failed: {quote(failure.error, 100)}",
            anomalous="The call did not do its job.",
            inferred=_inference(failure, "The run went on without this result."),
            advice="Check the tool and its arguments, and that the agent handles this error.",
            strength=0.5 if failure.is_incidental else strength,
            recovered=failure.retry is not None,
        )


@rule("TOOL_FAILURE", "tool_errors", "results")
def unknown_tool(graph: ExecutionGraph) -> Iterator[Finding]:
    """The model called a tool that does not exist."""
    for failure in failures(graph):
        if NO_SUCH_TOOL.search(failure.error):
            yield Finding(
                failure.node,
                [at_node(failure.node)],
                observed=f"Calling {failure.call.name} gave {quote(failure.error, 100)}",
                anomalous="The agent has no tool of that name.",
                inferred=_inference(failure, "The model made the name up, or the tool is missing."),
                advice="Register the tool, or take its name out of the prompt.",
                strength=0.95,
                recovered=failure.retry is not None,
            )


@rule("TOOL_FAILURE", "arguments", "results")
def malformed_arguments(graph: ExecutionGraph) -> Iterator[Finding]:
    """A call's arguments are not JSON, or the tool refused their shape."""
    failed = {failure.node: failure for failure in failures(graph)}
    for node, call in zip(graph.calls, graph.trace.tool_calls, strict=True):
        failure = failed.get(node)
        # A tool may take free text, so that is a fault only if it was meant as JSON, or failed.
        is_text = call.raw_arguments is not None and call.arguments is None
        unparsed = is_text and (bool(failure) or str(call.raw_arguments).lstrip().startswith("{"))
        if unparsed or (failure and INVALID_ARGUMENTS.search(failure.error)):
            failure = failure or Failure(node, call, "")
            what = "are not a JSON object" if unparsed else "were refused as invalid"
            yield Finding(
                node,
                [at_node(node)],
                observed=f"The arguments of {call.name} {what}.",
                anomalous="They do not fit the tool's schema.",
                inferred=_inference(failure, "The tool did not do what the model meant."),
                advice="Tighten the tool's schema and description, or use strict tool calling.",
                strength=0.9 if call.status != "ok" or failure.error else 0.5,
                recovered=failure.retry is not None,
            )


def _unclear_reply(graph: ExecutionGraph) -> str | None:
    unadmitted = (failure for failure, _ in _unadmitted_failures(graph))
    if failure := next(unadmitted, None):
        return f"{failure.call.name} failed, and whether the reply says so cannot be told"
    return None


@rule("TOOL_FAILURE", "tool_errors", "results", "output", doubt=_unclear_reply)
def ignored_tool_error(graph: ExecutionGraph) -> Iterator[Finding]:
    """A call failed for good, and the next reply claims success. Replies are read as English."""
    changes = [
        node
        for node, call in zip(graph.calls, graph.trace.tool_calls, strict=True)
        if call.status == "ok" and action_of_call(call).may_change
    ]
    for failure, reply in _unadmitted_failures(graph):
        if _claims_success(reply.text):
            # What the reply claims may be what a later call really did.
            changed_later = bool(changes) and changes[-1].position > failure.node.position
            went_on_after_lookup = failure.went_on and not action_of_call(failure.call).may_change
            is_certain = not (changed_later or went_on_after_lookup)
            yield Finding(
                failure.node,
                [at_node(failure.node), reply.evidence(quote(reply.text))],
                observed=f"{failure.call.name} failed. The reply: {quote(reply.text, 100)}",
                anomalous="The reply claims success, and mentions no failure.",
                inferred="The user was told of something that may not have happened.",
                advice="Tell the model to report failed calls, and make the tool's error plain.",
                strength=0.9 if is_certain else 0.55,
                harmful=is_certain,
                related=[graph.node_at(reply.location) or graph.answer, graph.answer],
            )


def _inference(failure: Failure, otherwise: str) -> Statement:
    """Say that the agent recovered if it did, and else use the text ``otherwise``."""
    if failure.retry:
        text = f"The agent recovered: a later call to {failure.retry.name} succeeded."
        return Statement(text, (at_node(failure.retry),))
    return Statement(otherwise, (at_node(failure.node),))


def _unadmitted_failures(graph: ExecutionGraph) -> Iterator[tuple[Failure, TraceText]]:
    """Yield the failures that were never put right and that the next reply does not admit.

    Each comes with that reply. Of several failures of one tool before a reply, the last is taken.
    """
    lasting = [
        failure for failure in failures(graph) if not (failure.retry or failure.is_incidental)
    ]
    if not lasting:
        return
    replies = _next_replies(graph)
    by_reply: dict[TraceText, dict[str, Failure]] = {}
    for failure in lasting:
        position = failure.call.messages_before
        last = len(replies) - 1
        if reply := replies[last if position is None else min(position + 1, last)]:
            by_reply.setdefault(reply, {})[failure.call.name] = failure
    for reply, by_tool in by_reply.items():
        if not _admits_failure(reply.text):
            yield from ((failure, reply) for failure in by_tool.values())


def _next_replies(graph: ExecutionGraph) -> list[TraceText | None]:
    """Return, for each position in the conversation, the next thing that the user was told."""
    trace = graph.trace
    answer = answer_of(trace)._replace(span_id=graph.answer.span_id) if trace.output else None
    replies = [answer]
    is_last = True
    for position, message in reversed(list(enumerate(trace.messages))):
        if message.role != "assistant" or message.tool_calls or not message.content:
            replies.append(replies[-1])
            continue
        is_the_answer = is_last and message.content == trace.output
        replies.append(answer if is_the_answer else message_at(trace, position))
        is_last = False
    return replies[::-1]


def _claims_success(reply: str) -> bool:
    return any(reported_actions(reply)) and not mentions_trouble(reply)


def _admits_failure(reply: str) -> bool:
    """Say whether a reply speaks of trouble, and has no sentence that claims success."""
    return mentions_trouble(reply) and not any(map(_claims_success, split_sentences(reply)))
