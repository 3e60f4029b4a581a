"""OTLP in its JSON form. Protobuf is decoded into the same form, and Tempo's is a variant of it."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from heeler.plugin import Event, Span
from heeler_otel._attributes import BINARY, without_binary
from heeler_otel._envelopes.entries import MALFORMED, Entry, Exported, Logged, Lost, cause
from heeler_otel._envelopes.ids import SPAN_DIGITS, TRACE_DIGITS, legible, read_id, required_id
from heeler_otel._envelopes.logs import genai_event, logged
from heeler_otel._envelopes.times import from_nanoseconds
from heeler_otel._spans import SCOPE, note_dropped
from heeler_payloads.values import label

PARENT_IS_REMOTE = 0x200
ERROR_CODES = (2, "2", "STATUS_CODE_ERROR", "ERROR", "Error")

# Protobuf's JSON mapping allows snake case. The rest are older names, which Tempo still writes.
_ALSO_SPELLED = {
    "resourceSpans": ("resource_spans", "batches"),
    "resourceLogs": ("resource_logs",),
    "resourceMetrics": ("resource_metrics",),
    "scopeSpans": ("scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans"),
    "scopeLogs": ("scope_logs", "instrumentationLibraryLogs", "instrumentation_library_logs"),
    "logRecords": ("log_records",),
    "traceId": ("trace_id",),
    "spanId": ("span_id",),
    "parentSpanId": ("parent_span_id",),
    "eventName": ("event_name",),
    "startTimeUnixNano": ("start_time_unix_nano",),
    "endTimeUnixNano": ("end_time_unix_nano",),
    "timeUnixNano": ("time_unix_nano",),
    "observedTimeUnixNano": ("observed_time_unix_nano",),
    "droppedAttributesCount": ("dropped_attributes_count",),
    "droppedEventsCount": ("dropped_events_count",),
}
_NOT_NUMBERS = ("NaN", "Infinity", "-Infinity")
_SIGNALS = ("resourceSpans", "resourceLogs", "resourceMetrics")

Message = dict[str, Any]


def is_request(value: Message) -> bool:
    if isinstance(batches := value.get("batches"), list):  # too common a word to go by
        return any(isinstance(batch, dict) and is_group(batch) for batch in batches)
    return any(isinstance(_field(value, signal), list) for signal in _SIGNALS)


def is_group(value: Message) -> bool:
    """Recognise one resource's spans, outside any request."""
    return isinstance(_field(value, "scopeSpans"), list)


def read_group(group: Message) -> Iterator[Entry]:
    return read_request({"resourceSpans": [group]})


def read_request(request: Message) -> Iterator[Entry]:
    """Yield the spans and GenAI events of an export request. A broken one is lost alone."""
    for group in _listed(request, "resourceSpans"):
        yield from _each(group, "scopeSpans", "spans", _span)
    for group in _listed(request, "resourceLogs"):
        yield from _each(group, "scopeLogs", "logRecords", _log)


def _each(
    group: Any, scopes: str, items: str, read: Callable[[Any, Message], Entry | None]
) -> Iterator[Entry]:
    try:
        resource = _attributes(group.get("resource") or {})
        found = [(raw, scope) for scope in _listed(group, scopes) for raw in _listed(scope, items)]
        if not found and group.get(items):
            raise ValueError(f"its {items} are not under {scopes}")
    except MALFORMED as error:
        raise ValueError(f"not valid OTLP: {cause(error)}") from None
    for raw, scope in found:
        try:
            entry = read(raw, resource)
        except MALFORMED as error:
            trace_id = _field(raw, "traceId") if isinstance(raw, dict) else None
            entry = Lost(f"not valid OTLP: {cause(error)}", legible(trace_id))
        if isinstance(entry, Exported) and (name := label(scope.get("scope"), "name")):
            entry.span.attributes[SCOPE] = name
        if entry is not None:
            yield entry


def _field(message: Message, name: str) -> Any:
    if name in message:
        return message[name]
    return next((message[key] for key in _ALSO_SPELLED.get(name, ()) if key in message), None)


def _listed(message: Message, name: str) -> list[Any]:
    items = _field(message, name) or []
    if not isinstance(items, list):
        raise ValueError(f"{name} must be a list")
    return items


def _span(raw: Message, resource: Message) -> Exported:
    trace_id = required_id(_field(raw, "traceId"), TRACE_DIGITS, "traceId")
    events = _listed(raw, "events")
    span = Span(
        id=required_id(_field(raw, "spanId"), SPAN_DIGITS, "spanId"),
        parent_id=read_id(_field(raw, "parentSpanId"), SPAN_DIGITS),
        kind="custom",
        name=str(raw.get("name") or ""),
        started_at=from_nanoseconds(_field(raw, "startTimeUnixNano")),
        ended_at=from_nanoseconds(_field(raw, "endTimeUnixNano")),
        attributes=_attributes(raw),
        events=[_event(event) for event in events],
    )
    status = raw.get("status") or {}
    if status.get("code") in ERROR_CODES:
        span.status, span.error = "error", str(status.get("message") or "") or None
    note_dropped(
        span,
        attributes=sum(int(_field(one, "droppedAttributesCount") or 0) for one in (raw, *events)),
        events=int(_field(raw, "droppedEventsCount") or 0),
    )
    return Exported(trace_id, span, resource, bool(int(raw.get("flags") or 0) & PARENT_IS_REMOTE))


def _event(raw: Message) -> Event:
    time = from_nanoseconds(_field(raw, "timeUnixNano"))
    return Event(str(raw.get("name") or ""), _attributes(raw), time)


def _log(raw: Message, resource: Message) -> Logged | None:
    body = read_value(raw.get("body") or {})
    if (event := genai_event(_field(raw, "eventName"), _attributes(raw), body)) is None:
        return None
    return logged(
        read_id(_field(raw, "traceId"), TRACE_DIGITS),
        read_id(_field(raw, "spanId"), SPAN_DIGITS),
        event,
        int(_field(raw, "timeUnixNano") or 0) or int(_field(raw, "observedTimeUnixNano") or 0),
    )


def _attributes(holder: Message, key: str = "attributes") -> dict[str, Any]:
    pairs = _listed(holder, key)
    return {str(pair.get("key", "")): read_value(pair.get("value") or {}) for pair in pairs}


def read_value(typed: Message) -> Any:
    """Read an ``AnyValue``."""
    for kind, value in typed.items():
        match kind:
            case _ if value is None:
                continue
            case "stringValue" | "string_value" | "boolValue" | "bool_value":
                return without_binary(value)
            case "intValue" | "int_value":
                return value if value in _NOT_NUMBERS else int(value)
            case "doubleValue" | "double_value":
                return float(value) if math.isfinite(float(value)) else str(value)
            case "arrayValue" | "array_value":
                return [read_value(item) for item in _listed(value, "values")]
            case "kvlistValue" | "kvlist_value":
                return _attributes(value, "values")
            case "bytesValue" | "bytes_value":
                return BINARY
    return None
