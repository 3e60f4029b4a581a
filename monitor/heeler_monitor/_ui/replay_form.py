"""The fields of a step that a page shows, and the form that replays a run with one changed.

A field's key is the KEY in a replay's SPAN.KEY. The form takes only a new value, so a request can
never name a check, a module or a model to run.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from heeler import AgentTrace, ExecutionGraph, HeelerError, Message, replay
from heeler.plugin import Span, as_text
from heeler_toolkit.internals import ANSWER, INPUT, Node, Replay, dumps, loads, resolve, safety_of

_RETRIEVALS = ("retrieval", "vector_db")


class Field(NamedTuple):
    """One part of a step, as a page shows it.

    ``key`` is None if a replay cannot override the field, and ``value`` if it was not recorded.
    """

    title: str
    key: str | None
    value: Any


def main_fields(node: Node, trace: AgentTrace) -> list[Field]:
    """Return what a step was given and what it gave."""
    if call := node.call:
        arguments = call.raw_arguments if call.arguments is None else call.arguments
        fields = [Field("Arguments", "input" if node.span else None, arguments)]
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
    if node.span is None:
        return [Field("Text", None, {INPUT: trace.input, ANSWER: trace.output}[node.id])]

    if node.kind in _RETRIEVALS:
        fields = _retrieval_fields(node.span)
    elif node.kind == "llm":
        fields = _model_call_fields(node.span)
    else:
        fields = _other_fields(node.span)
    if node.span.error:
        fields.append(Field("Error", "error", node.span.error))
    return fields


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


def _retrieval_fields(span: Span) -> list[Field]:
    return [
        Field("Query", None, span.attributes.get("query", span.input)),
        Field("Documents", "documents", span.attributes.get("documents", span.output)),
    ]


def _model_call_fields(span: Span) -> list[Field]:
    reply = _last_reply(span)
    text = reply.content if reply else span.output
    requests = [{call.name: call.arguments} for call in reply.tool_calls] if reply else []
    fields = []
    if text or not (requests or span.error):
        fields.append(Field("Reply", "output", text))
    if requests:
        fields.append(Field("Asked for", None, requests))
    if span.finish_reason:
        fields.append(Field("Finish reason", "finish_reason", span.finish_reason))
    return fields


def _other_fields(span: Span) -> list[Field]:
    reply = _last_reply(span)
    output = reply.content if reply and span.output is None else span.output
    fields = [Field("Input", "input", span.input), Field("Output", "output", output)]
    return [field for field in fields if field.value is not None]


def _last_reply(span: Span) -> Message | None:
    return next((m for m in reversed(span.output_messages or ()) if m.role == "assistant"), None)


class Choice(NamedTuple):
    """A field to override. ``target`` is SPAN.KEY, URL-quoted so that a form can send it back."""

    target: str
    label: str


class ReplayForm:
    """The form's choices, and what is chosen and typed in it."""

    def __init__(
        self, steps: Iterable[tuple[str, Node, Sequence[str]]], node: Node, key: str | None = None
    ) -> None:
        """Offer each step's keys, given as ``(label, step, keys)``.

        The choice starts at ``key`` of ``node``, or else at that node's first key.
        """
        self.choices: list[Choice] = []
        self.target = None if key is None else _target_of(node, key)
        for label, step, keys in steps:
            self.choices += [Choice(_target_of(step, k), f"{label}: {k}") for k in keys]
            if self.target is None and step is node and keys:
                self.target = _target_of(node, keys[0])
        self.value = ""
        self.allow_unsafe = False


def parse_target(graph: ExecutionGraph, target: str) -> tuple[Node, str]:
    """Return the step and the key that a posted form names."""
    return resolve(graph, unquote(target))


def run_replay(graph: ExecutionGraph, node: Node, form: ReplayForm) -> Replay:
    safety = safety_of(node)
    if safety != "READ_ONLY" and not form.allow_unsafe:
        raise HeelerError(
            f"{node.label} is not known to be read-only (its safety is {safety}), and a replay "
            'cannot show what it did to the world; to go on, tick "Allow unsafe"'
        )
    overrides = {unquote(form.target or ""): _parse_value(form.value)}
    return replay(graph.trace, overrides, allow_unsafe=form.allow_unsafe)


def as_typed(value: Any) -> str:
    """Write a value as a user would type it. Text such as ``null`` or ``[x`` needs JSON quotes."""
    text = as_text(value)
    with suppress(HeelerError):
        if _parse_value(text) is not None:
            return text
    return dumps(value).decode()


def _target_of(node: Node, key: str) -> str:
    return quote(f"{node.id}.{key}", errors="replace")


def _parse_value(text: str) -> Any:
    """Read a typed value as JSON, or else as text. Broken JSON is refused as a likely typo."""
    try:
        return loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{")):
            raise HeelerError(
                f"the value is not valid JSON: {error}; if it is text, put it in double quotes"
            ) from None
        return text
