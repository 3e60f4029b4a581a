"""One exported span of the Agents SDK, read on its own.

``_READERS`` says what is taken from each of the SDK's types of span. A type that is not there may
be a tool call, so it gives the gap ``steps``.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from heeler import HeelerError
from heeler.plugin import Span, as_text
from heeler_openai import _span_data
from heeler_payloads.values import Json, first, label

_TYPE = "openai_agents.type"
_REJECTED = re.compile(r"Tool execution for (\S+) was manually rejected")
_Reader = Callable[[Span, Json], list[Span] | None]


def read_span(export: Json) -> list[Span]:
    """Return the span, followed by any steps that are found inside its data."""
    data = export.get("span_data")
    span_id = label(export, "id", "span_id")
    if span_id is None or not isinstance(data, dict):
        raise HeelerError("the span has no id, or no span_data")
    if data.get("type") == "custom" and first(data.get("data"), "sdk_span_type"):
        data = data["data"] | {"type": data["data"]["sdk_span_type"]}
    sdk_type = str(data.get("type"))
    span = Span(
        id=span_id,
        parent_id=label(export, "parent_id"),
        kind="agent" if sdk_type == "task" else _span_data.KINDS.get(sdk_type, "custom"),
        name=label(data, "name") or sdk_type,
        started_at=_time(export, "started_at"),
        ended_at=_time(export, "ended_at"),
        attributes={_TYPE: sdk_type},
    )
    if span.started_at and not span.ended_at:
        span.status = "incomplete"
    steps = _read_error(span, export["error"], data) if export.get("error") else []
    if read := _READERS.get(sdk_type):
        steps += read(span, data) or ()
    else:
        span.gaps["steps"] = f"a span has the unknown type {sdk_type!r}, which may be a tool call"
    for step in steps:
        step.started_at = step.ended_at = span.ended_at
    return [span, *steps]


def type_of(span: Span) -> str | None:
    """Return the SDK's own type of a span, such as "function"."""
    return span.attributes.get(_TYPE)


def _time(export: Json, key: str) -> datetime | None:
    if (text := export.get(key)) in (None, ""):
        return None
    try:
        time = text if isinstance(text, datetime) else datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise HeelerError(f"{key} is not an ISO 8601 time") from None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _read_error(span: Span, error: Any, data: Json) -> list[Span]:
    """Mark a span as failed or denied. Return a span for a call to an unknown tool, if any."""
    if data.get("to_agent"):  # this handoff went ahead, and the error is about ignored ones
        return []
    text = _span_data.error_text(error) if isinstance(error, dict) else as_text(error)
    if span.kind == "tool" and (rejected := _REJECTED.search(text)):
        span.status = "denied"
        span.call_id = rejected[1]
        return []
    span.status = "error"
    span.error = text
    name = first(first(error, "data"), "tool_name")
    if span.kind == "tool" or not isinstance(name, str) or not text.endswith("not found"):
        return []
    # A call to an unknown tool has no span, and the reply that made it may not be recorded.
    return [Span(id=f"{span.id}-call", parent_id=span.id, kind="tool", name=name, error=text)]


def _read_function(span: Span, data: Json) -> None:
    if not label(data, "name"):
        raise HeelerError("a function span has no name")
    span.input = data.get("input")
    span.output = data.get("output")
    if isinstance(mcp := data.get("mcp_data"), dict):
        span.kind = "mcp"
        span.output = _span_data.mcp_output(span.output)
        span.attributes |= mcp


def _keep(*keys: str) -> _Reader:
    """Return a reader that copies these fields to the span's attributes."""

    def read(span: Span, data: Json) -> None:
        span.attributes |= {key: data[key] for key in keys if data.get(key) is not None}

    return read


def _read_custom(span: Span, data: Json) -> None:
    if isinstance(values := data.get("data"), dict):
        span.attributes = values | span.attributes


_READERS: dict[str, _Reader] = {
    "agent": _keep("tools", "handoffs", "output_type"),
    "custom": _read_custom,
    "function": _read_function,
    "generation": _span_data.read_generation,
    "guardrail": _keep("triggered"),
    "handoff": _keep("from_agent", "to_agent"),
    "mcp_tools": _keep("server", "result"),
    "response": _span_data.read_response,
    "speech": _keep("model", "input"),
    "speech_group": _keep("input"),
    "task": _keep("usage"),
    "transcription": _keep("model", "output"),
    "turn": _keep("turn", "agent_name", "usage"),
}
