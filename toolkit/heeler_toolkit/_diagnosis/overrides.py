"""Changing what one step gave, and every place that repeats it."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from heeler._errors import HeelerError, unknown
from heeler._json import as_text, parse_json
from heeler._schema.spans import Message, Span, SpanStatus
from heeler._schema.trace import ToolCall
from heeler._text import listing
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._diagnosis.nodes import Node

_TEXT_FIELDS = ("error", "model", "finish_reason")
_FIELDS = ("input", "output", "status", *_TEXT_FIELDS)


def resolve(graph: ExecutionGraph, target: str) -> tuple[Node, str]:
    """Names and keys may both hold dots, so try the longest name first."""
    steps = [node for node in graph.nodes() if node.span or node.call]
    for dot in reversed([index for index, character in enumerate(target) if character == "."]):
        name, key = target[:dot], target[dot + 1 :]
        for field in ("id", "name", "kind"):
            found = [node for node in steps if getattr(node, field) == name]
            if len(found) > 1:
                ids = listing(f"{node.id} ({node.label})" for node in found)
                raise HeelerError(f"{name!r} could be several spans; name one by its id: {ids}")
            if found:
                return found[0], _known_key(found[0], key)
    names = listing(dict.fromkeys(node.name for node in steps))
    raise HeelerError(f"{target!r} is not SPAN.KEY for any span; their names are {names}")


def _known_key(node: Node, key: str) -> str:
    keys = [*_FIELDS, *node.span.attributes] if node.span else ["output", "error"]
    if node.kind in ("retrieval", "vector_db"):
        keys.append("documents")
    if key not in keys:
        raise HeelerError(f"{node.label} has no {key!r}; it has {', '.join(dict.fromkeys(keys))}")
    return key


def override(spans: Mapping[str, Span], node: Node, key: str, value: Any) -> None:
    """Change ``spans``, which are copies of those of the node's graph."""
    if key == "status" and value not in get_args(SpanStatus):
        raise HeelerError(unknown("status", value, get_args(SpanStatus)))
    if parse_json(value) == parse_json(_recorded(node, key)):
        return
    text = None if value is None else as_text(value)
    if node.call and key in ("output", "error"):
        _override_result(spans, node.call, key, text)
    if node.span is None:
        return
    span = spans[node.id]
    if key not in _FIELDS:
        span.attributes[key] = value
        return
    setattr(span, key, text if key in _TEXT_FIELDS else value)
    if key == "error" or (key == "output" and span.status == "error"):
        span.error = text if key == "error" else None
        span.status = "ok" if span.error is None else "error"
    elif key == "status" and value != "error":
        span.error = None
    if key == "output" and (span.kind == "llm" or span.output_messages):
        _override_reply(spans, span, text)


def _recorded(node: Node, key: str) -> Any:
    """Return the value as the trace shows it, which the span itself may not hold."""
    if node.span is None or (node.call and key in ("output", "error")):
        return getattr(node.call, key)
    if key not in _FIELDS:
        return node.span.attributes.get(key)
    reply = _reply_of(node.span) if key == "output" else None
    return reply.content if reply else getattr(node.span, key)


def _override_result(spans: Mapping[str, Span], call: ToolCall, key: str, text: str | None) -> None:
    """Later prompts repeat a result, and would still count as evidence."""
    for message in _messages(spans):
        if message.role != "tool" or message.tool_call_id != call.id:
            continue
        if not call.id and message.content not in (call.output, call.error):
            continue
        if key == "output":
            message.content, message.status = text, None
        elif text is None:
            message.status = "ok"
        else:
            message.content, message.status = text, "error"


def _override_reply(spans: Mapping[str, Span], span: Span, text: str | None) -> None:
    """Later prompts, and the agent around a model call, repeat its reply."""
    reply = _reply_of(span)
    if reply is None:
        span.output_messages = [Message("assistant", text)]
        return
    old, reply.content = reply.content, text
    if not old:
        return
    for message in _messages(spans):
        if message.role == "assistant" and message.content == old:
            message.content = text
    for other in spans.values():
        if other.kind in ("agent", "custom") and other.output == old:
            other.output = text


def _reply_of(span: Span) -> Message | None:
    return next((m for m in reversed(span.output_messages or ()) if m.role == "assistant"), None)


def _messages(spans: Mapping[str, Span]) -> Iterator[Message]:
    for span in spans.values():
        yield from (*(span.input_messages or ()), *(span.output_messages or ()))
