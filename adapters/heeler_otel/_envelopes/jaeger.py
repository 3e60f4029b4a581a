"""Jaeger's JSON, as its query API gives it and its UI saves it.

Jaeger counts in microseconds, and calls attributes tags, events logs, and a resource a process.
"""

from collections.abc import Iterator
from typing import Any

from heeler.plugin import Event, Span
from heeler_otel._attributes import BINARY
from heeler_otel._envelopes.entries import (
    MALFORMED,
    SCOPE,
    Entry,
    Exported,
    Lost,
    cause,
    note_dropped,
)
from heeler_otel._envelopes.ids_and_times import (
    SPAN_DIGITS,
    TRACE_DIGITS,
    from_nanoseconds,
    read_id,
    required_id,
    trace_ids_in,
)
from heeler_otel._envelopes.rows import plain

# Tags that stand for OTLP's fields, and so are not kept as attributes.
_NOT_ATTRIBUTES = ("otel.scope.", "otel.library.", "otel.dropped_", "internal.span.", "span.kind")


def is_span(value: dict[str, Any]) -> bool:
    return "operationName" in value and "spanID" in value


def is_trace(value: dict[str, Any]) -> bool:
    spans = value.get("spans")
    return isinstance(spans, list) and any(isinstance(s, dict) and is_span(s) for s in spans[:8])


def read_span(raw: dict[str, Any]) -> Iterator[Entry]:
    return read_trace({"spans": [raw]})


def read_trace(trace: dict[str, Any]) -> Iterator[Entry]:
    resources: dict[str | None, dict[str, Any]] = {}
    for raw in trace["spans"]:
        trace_id = trace.get("traceID")
        try:
            trace_id = raw.get("traceID") or trace_id
            process = raw.get("processID")
            if process is None or process not in resources:
                known = trace.get("processes") or {}
                resources[process] = _resource(raw.get("process") or known.get(process) or {})
            key = required_id(_padded(trace_id, TRACE_DIGITS), TRACE_DIGITS, "traceID")
            yield Exported(key, _span(raw, trace_id), resources[process])
        except MALFORMED as error:
            why = f"not a valid Jaeger span: {cause(error)}"
            yield Lost(why, trace_ids_in(_padded(trace_id, TRACE_DIGITS)))


def _span(raw: dict[str, Any], trace_id: Any) -> Span:
    start = int(raw.get("startTime") or 0)
    duration = int(raw.get("duration") or 0)
    span = Span(
        id=required_id(_padded(raw.get("spanID"), SPAN_DIGITS), SPAN_DIGITS, "spanID"),
        parent_id=read_id(_padded(_parent(raw, trace_id), SPAN_DIGITS), SPAN_DIGITS),
        kind="custom",
        name=str(raw.get("operationName") or ""),
        started_at=from_nanoseconds(start * 1000),
        ended_at=from_nanoseconds((start + duration) * 1000) if start else None,
        attributes=_tags(raw.get("tags")),
        events=[_event(log) for log in raw.get("logs") or ()],
    )
    _move_tags_to_fields(span)
    return span


def _move_tags_to_fields(span: Span) -> None:
    """Move a span's status and its counts of what was dropped out of its attributes."""
    tags = span.attributes
    failed = str(tags.pop("otel.status_code", None)).upper() == "ERROR"
    description = tags.pop("otel.status_description", None)
    flag = str(tags.get("error")).lower()
    if flag in ("true", "false"):
        del tags["error"]
    if failed or flag == "true":
        span.status = "error"
        span.error = str(description) if description else None
    note_dropped(
        span,
        attributes=int(tags.get("otel.dropped_attributes_count") or 0),
        events=int(tags.get("otel.dropped_events_count") or 0),
    )
    span.attributes = {k: value for k, value in tags.items() if not k.startswith(_NOT_ATTRIBUTES)}
    if scope := tags.get(SCOPE) or tags.get("otel.library.name"):
        span.attributes[SCOPE] = scope


def _parent(raw: dict[str, Any], trace_id: Any) -> Any:
    """Return the id of a span's parent. A FOLLOWS_FROM reference may be a link, so it is last."""
    own = [ref for ref in raw.get("references") or () if ref.get("traceID") in (trace_id, None)]
    own.sort(key=lambda reference: reference.get("refType") == "FOLLOWS_FROM")
    return own[0]["spanID"] if own else raw.get("parentSpanID")


def _padded(identifier: Any, digits: int) -> Any:
    """Put back the leading zeros that Jaeger leaves out of an id."""
    return identifier.zfill(digits) if isinstance(identifier, str) else identifier


def _event(log: dict[str, Any]) -> Event:
    fields = _tags(log.get("fields"))
    name = fields.pop("event", None) or fields.pop("message", None) or ""
    return Event(str(name), fields, from_nanoseconds(int(log.get("timestamp") or 0) * 1000))


def _resource(process: dict[str, Any]) -> dict[str, Any]:
    name = process.get("serviceName")
    return ({"service.name": name} if name else {}) | _tags(process.get("tags"))


def _tags(tags: Any) -> dict[str, Any]:
    if isinstance(tags, dict):
        return dict(plain(tags))
    return {
        str(tag["key"]): BINARY if tag.get("type") == "binary" else plain(tag["value"])
        for tag in tags or ()
    }
