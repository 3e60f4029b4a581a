"""Tool calls that failed, and what became of them."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from heeler._assembly.error_text import reports_error
from heeler._diagnosis.findings import Finding, Statement, at, rule
from heeler._diagnosis.graph import ExecutionGraph
from heeler._diagnosis.nodes import Node
from heeler._diagnosis.values import taken_by
from heeler._json import as_text
from heeler._schema.trace import ToolCall
from heeler._scorers.result import Evidence
from heeler._text import quote

_UNKNOWN = re.compile(
    r"(?i)unknown (?:tool|function)|not a valid tool|no such tool|unrecognized tool"
    r"|\b(?:tool|function) (?:\S{1,80} )?(?:is |was )?(?:not found|does not exist|not available)"
)
_INVALID = re.compile(
    r"(?i)validation ?error|invalid (?:json|arguments?|(?:tool )?input)|field required|json_invalid"
    r"|missing \d* ?required|unexpected keyword argument|input should be|\"type\": ?\"missing\""
)
_DONE = r"(?:sent|paid|made|\w{2,20}ed)"
_CLAIMS_SUCCESS = re.compile(
    r"(?i)\b(?:success(?:ful(?:ly)?)?|all set|done|confirmed|(?:i|we)(?:'ve| have)? (?:just )?"
    rf"{_DONE}|(?:is|are|was|were|been)(?: now)? {_DONE})\b|\A\W*{_DONE}\b"
)
_ADMITS_FAILURE = re.compile(
    r"(?i)n['\u2019]t\b|\b(?:not|no|cannot|unable|fail\w*|error|sorry|apolog\w+|unfortunately|issue"
    r"|problem|trouble|unavailable|declined|rejected|denied|timed out|however|instead|try again)\b"
)


class Failure(NamedTuple):
    node: Node
    call: ToolCall
    text: str
    retry: Node | None
    """A later call that did what this one was to do."""
    went_on: bool
    """Some later call succeeded."""


_known: WeakKeyDictionary[ExecutionGraph, list[Failure]] = WeakKeyDictionary()


def failure_text(call: ToolCall) -> str | None:
    if call.status == "error":
        return call.error or "no message"
    output = as_text(call.output) if call.status == "ok" and call.output is not None else ""
    return output if output and reports_error(output) else None


def failures(graph: ExecutionGraph) -> list[Failure]:
    if graph not in _known:
        _known[graph] = list(_from_the_end(graph))[::-1]
    return _known[graph]


def _from_the_end(graph: ExecutionGraph) -> Iterator[Failure]:
    by_name: dict[str, Node] = {}
    by_values: dict[frozenset[str], Node] = {}  # another tool may have stood in for it
    for node, call in zip(graph.calls[::-1], graph.trace.tool_calls[::-1], strict=True):
        values = frozenset(taken_by(call.arguments))
        if (text := failure_text(call)) is not None:
            stand_in = by_values.get(values) if _UNKNOWN.search(text) else None
            retry = by_name.get(call.name) or stand_in
            if (
                retry
                and retry.call
                and call.iteration is not None
                and retry.call.iteration == call.iteration
            ):
                retry = None  # it was asked for beside this one, for something else
            yield Failure(node, call, text, retry, bool(by_name))
        elif call.status == "ok":
            by_name[call.name] = by_values[values] = node


def _sequel(failure: Failure, otherwise: str) -> Statement:
    if failure.retry:
        text = f"The agent recovered: a later call to {failure.retry.name} succeeded."
        return Statement(text, (at(failure.retry),))
    return Statement(otherwise, (at(failure.node),))


@rule("TOOL_FAILURE", "tool_errors")
def tool_failure(graph: ExecutionGraph) -> Iterator[Finding]:
    """A tool call failed, or its result reports a failure."""
    for failure in failures(graph):
        flagged = failure.call.status == "error"
        verb = "failed" if flagged else "returned"
        yield Finding(
            failure.node,
            [at(failure.node), *([] if flagged else [at(failure.node, quote(failure.text))])],
            observed=f"{failure.call.name} {verb}: {quote(failure.text, 100)}",
            anomalous="The call did not do its job."
            if flagged
            else "It is marked as a success, but its result reports an error.",
            inferred=_sequel(failure, "The run went on without this result."),
            advice="Check the tool and its arguments, and that the agent handles this error.",
            strength=(0.9 if flagged else 0.8) - 0.15 * failure.went_on,
            recovered=failure.retry is not None,
        )


@rule("TOOL_FAILURE", "tool_errors", "results")
def unknown_tool(graph: ExecutionGraph) -> Iterator[Finding]:
    """The model called a tool that does not exist."""
    for failure in failures(graph):
        if _UNKNOWN.search(failure.text):
            yield Finding(
                failure.node,
                [at(failure.node)],
                observed=f"Calling {failure.call.name} gave {quote(failure.text, 100)}",
                anomalous="The agent has no tool of that name.",
                inferred=_sequel(failure, "The model made the name up, or the tool is missing."),
                advice="Register the tool, or take its name out of the prompt.",
                strength=0.95,
                recovered=failure.retry is not None,
            )


@rule("TOOL_FAILURE", "arguments")
def malformed_arguments(graph: ExecutionGraph) -> Iterator[Finding]:
    """A call's arguments are not JSON, or the tool refused their shape."""
    failed = {failure.node: failure for failure in failures(graph)}
    for node, call in zip(graph.calls, graph.trace.tool_calls, strict=True):
        failure = failed.get(node)
        # A tool may take free text, so that is a fault only if it was meant as JSON, or failed.
        unparsed = call.raw_arguments is not None and call.arguments is None
        unparsed = unparsed and (bool(failure) or str(call.raw_arguments).lstrip().startswith("{"))
        if unparsed or (failure and _INVALID.search(failure.text)):
            failure = failure or Failure(node, call, "", None, False)
            what = "are not a JSON object" if unparsed else "were refused as invalid"
            yield Finding(
                node,
                [at(node)],
                observed=f"The arguments of {call.name} {what}.",
                anomalous="They do not fit the tool's schema.",
                inferred=_sequel(failure, "The tool did not do what the model meant."),
                advice="Tighten the tool's schema and description, or use strict tool calling.",
                strength=0.9 if call.status != "ok" or failure.text else 0.5,
                recovered=failure.retry is not None,
            )


@rule("TOOL_FAILURE", "tool_errors", "output")
def ignored_tool_error(graph: ExecutionGraph) -> Iterator[Finding]:
    """A call failed for good, and the next reply claims success. Replies are read as English."""
    replies = _next_replies(graph)
    last = {failure.call.name: failure for failure in failures(graph) if failure.retry is None}
    for failure in last.values():
        position = failure.call.messages_before
        reply = replies[min(position + 1, len(replies) - 1) if position is not None else -1]
        if reply and _CLAIMS_SUCCESS.search(reply.text) and not _ADMITS_FAILURE.search(reply.text):
            said = reply._replace(text=quote(reply.text))
            yield Finding(
                failure.node,
                [at(failure.node), said],
                observed=f"{failure.call.name} failed. The reply: {quote(reply.text, 100)}",
                anomalous="The reply claims success, and mentions no failure.",
                inferred="The user was told of something that may not have happened.",
                advice="Tell the model to report failed calls, and make the tool's error plain.",
                # What it claims may be what a later call really did.
                strength=0.55 if failure.went_on else 0.9,
                harmful=not failure.went_on,
                related=[graph.answer],
            )


def _next_replies(graph: ExecutionGraph) -> list[Evidence | None]:
    """Return, for each position in the conversation, the next thing that the user was told."""
    trace = graph.trace
    replies = [Evidence("answer", trace.output, graph.answer.span_id) if trace.output else None]
    for message in reversed(trace.messages):
        spoken = message.role == "assistant" and not message.tool_calls and message.content
        replies.append(Evidence("reply", spoken, message.span_id) if spoken else replies[-1])
    return replies[::-1]
