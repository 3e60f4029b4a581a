"""WRITE THIS DOCSTRING."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from heeler import AgentTrace, ExecutionGraph, HeelerError, replay
from heeler_toolkit.internals import (
    ANSWER,
    INPUT,
    Node,
    Replay,
    as_text,
    dumps,
    loads,
    resolve,
    safety_of,
)

# FORMER MODULE fields: What a step was given and what it gave, under the names that a replay knows them by.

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


# FORMER MODULE replay_form: The replay form. A request gives it a value and nothing else: no check, module or model.


class Choice(NamedTuple):
    """``target`` is SPAN.KEY, quoted, since a form cannot send back every character."""

    target: str
    label: str


class ReplayForm:
    def __init__(
        self, steps: Iterable[tuple[str, Node, Sequence[str]]], node: Node, key: str | None = None
    ) -> None:
        """Offer these keys of each labelled step. Start at ``key`` of ``node``, or its first."""
        self.choices: list[Choice] = []
        self.target = None if key is None else target_of(node, key)
        for label, step, keys in steps:
            self.choices += [Choice(target_of(step, k), f"{label}: {k}") for k in keys]
            if self.target is None and step is node and keys:
                self.target = target_of(node, keys[0])
        self.value, self.allow_unsafe = "", False


def target_of(node: Node, key: str) -> str:
    return quote(f"{node.id}.{key}", errors="replace")


def step_in(graph: ExecutionGraph, target: str) -> tuple[Node, str]:
    return resolve(graph, unquote(target))


def run_replay(graph: ExecutionGraph, node: Node, form: ReplayForm) -> Replay:
    if (safety := safety_of(node)) != "READ_ONLY" and not form.allow_unsafe:
        raise HeelerError(
            f"{node.label} is not known to be read-only (its safety is {safety}), and a replay "
            'cannot show what it did to the world; to go on, tick "Allow unsafe"'
        )
    overrides = {unquote(form.target or ""): _value(form.value)}
    return replay(graph.trace, overrides, allow_unsafe=form.allow_unsafe)


def as_typed(value: Any) -> str:
    """Quote text that the form would refuse as bad JSON, or take for a removal."""
    with suppress(HeelerError):
        if _value(text := as_text(value)) is not None:
            return text
    return dumps(value).decode()


def _value(text: str) -> Any:
    try:
        return loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{")):
            raise HeelerError(
                f"the value is not valid JSON: {error}; if it is text, put it in double quotes"
            ) from None
        return text
