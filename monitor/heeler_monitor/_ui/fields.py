"""What a step was given and what it gave, under the names that a replay knows them by."""

from typing import Any, NamedTuple

from heeler import AgentTrace
from heeler_toolkit.internals import ANSWER, INPUT, Node

_RETRIEVALS = ("retrieval", "vector_db")


class Field(NamedTuple):
    """``key`` is None if a replay cannot override it. ``value`` is None if it was not recorded."""

    title: str
    key: str | None
    value: Any


def main_fields(node: Node, trace: AgentTrace) -> list[Field]:
    span, call = node.span, node.call
    if call:
        arguments = call.raw_arguments if call.arguments is None else call.arguments
        fields = [Field("Arguments", "input" if span else None, arguments)]
        if call.error:
            fields.append(Field("Error", "error", call.error))
        # The model sees the result, which may hide the error or play it down.
        if not call.error or call.output not in (None, call.error):
            fields.append(Field("Result", "output", call.output))
        return fields
    if document := node.document:
        details = {"Score": document.score, "Metadata": document.metadata or None}
        known = [Field(title, None, value) for title, value in details.items() if value is not None]
        return [Field("Text", None, document.content), *known]
    if span is None:
        return [Field("Text", None, {INPUT: trace.input, ANSWER: trace.output}[node.id])]
    error = [Field("Error", "error", span.error)] if span.error else []
    if node.kind in _RETRIEVALS:
        query = span.attributes.get("query", span.input)
        found = Field("Documents", "documents", span.attributes.get("documents", span.output))
        return [Field("Query", None, query), found, *error]
    said = next((m for m in reversed(span.output_messages or ()) if m.role == "assistant"), None)
    if node.kind != "llm":
        output = said.content if said and span.output is None else span.output
        given = [Field("Input", "input", span.input), Field("Output", "output", output)]
        return [field for field in given if field.value is not None] + error
    asked = [{call.name: call.arguments} for call in said.tool_calls] if said else []
    reply = Field("Reply", "output", said.content if said else span.output)
    return [
        *([reply] if reply.value or not (asked or error) else []),
        *([Field("Asked for", None, asked)] if asked else []),
        *([Field("Finish reason", "finish_reason", span.finish_reason)] * bool(span.finish_reason)),
        *error,
    ]


def attribute_fields(node: Node) -> list[Field]:
    attributes = node.span.attributes if node.span else {}
    shown = ("documents",) if node.kind in _RETRIEVALS else ()
    return [Field(key, key, value) for key, value in attributes.items() if key not in shown]


def usual_keys(node: Node) -> list[str]:
    """Return what is most often overridden in such a step."""
    if node.kind in _RETRIEVALS:
        return ["documents", "error"]
    if node.kind == "llm":
        return ["output", "error", "finish_reason"]
    return ["output", "error"] if node.span or node.call else []
