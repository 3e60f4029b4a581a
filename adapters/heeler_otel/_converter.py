"""The OTLP JSON envelope: one export request, an array of them, or one per line."""

import base64
import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from heeler import HeelerError
from heeler.plugin import Event, Run, Sample, Source, Span
from heeler_otel._attributes import BINARY, without_binary
from heeler_otel._spans import interpret, note_dropped, to_run

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR", "ERROR")
_PARENT_IS_REMOTE = 0x200
_OTHER_SIGNALS = ("resourceMetrics", "resourceLogs")

# Protobuf's JSON mapping allows both spellings of a field.
_SNAKE_CASE = {
    "resourceSpans": "resource_spans",
    "scopeSpans": "scope_spans",
    "traceId": "trace_id",
    "spanId": "span_id",
    "parentSpanId": "parent_span_id",
    "startTimeUnixNano": "start_time_unix_nano",
    "endTimeUnixNano": "end_time_unix_nano",
    "timeUnixNano": "time_unix_nano",
    "droppedAttributesCount": "dropped_attributes_count",
    "droppedEventsCount": "dropped_events_count",
}


class OtelConverter:
    """OTLP JSON and JSON Lines, in any span vocabulary that a dialect knows."""

    def detect(self, sample: Sample) -> float:
        return float(any(_is_export(value) for value in sample.values))

    def read(self, source: Source) -> Iterator[Run]:
        # A trace can be split over lines and files in any order, so none is finished early.
        traces: dict[str, list[Span]] = {}
        resources: dict[str, dict[str, dict[str, Any]]] = {}
        remote: set[str] = set()
        for request in (item for record in source.records() for item in record.items()):
            if not _is_export(request.value):
                if request.value == {} or _is_other_signal(request.value):
                    continue
                raise HeelerError(f"{request.where}: not an OTLP export: it has no resourceSpans")
            try:
                for resource, raw in _raw_spans(request.value):
                    trace_id, span = _hex(_field(raw, "traceId"), "traceId"), _span(raw)
                    traces.setdefault(trace_id, []).append(interpret(span))
                    resources.setdefault(trace_id, {})[span.id] = resource
                    if int(raw.get("flags") or 0) & _PARENT_IS_REMOTE:
                        remote.add(span.id)
            except (HeelerError, AttributeError, KeyError, TypeError, ValueError) as error:
                raise HeelerError(f"{request.where}: not valid OTLP: {error}") from error
        for trace_id in list(traces):
            yield to_run(trace_id, traces.pop(trace_id), resources.pop(trace_id), remote)


def _is_export(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(_field(value, "resourceSpans"), list)


def _is_other_signal(value: Any) -> bool:
    return isinstance(value, dict) and any(signal in value for signal in _OTHER_SIGNALS)


def _field(message: dict[str, Any], name: str) -> Any:
    return message[name] if name in message else message.get(_SNAKE_CASE[name])


def _raw_spans(request: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for group in _field(request, "resourceSpans"):
        resource = _attributes(group.get("resource") or {})
        for scope in _field(group, "scopeSpans") or group.get("instrumentationLibrarySpans") or ():
            for raw in scope.get("spans") or ():
                yield resource, raw


def _span(raw: dict[str, Any]) -> Span:
    parent = _field(raw, "parentSpanId")
    parent_id = _hex(parent, "parentSpanId") if parent else ""
    span = Span(
        id=_hex(_field(raw, "spanId"), "spanId"),
        parent_id=parent_id if parent_id.strip("0") else None,
        kind="custom",
        name=str(raw.get("name") or ""),
        started_at=_time(_field(raw, "startTimeUnixNano")),
        ended_at=_time(_field(raw, "endTimeUnixNano")),
        attributes=_attributes(raw),
        events=[
            Event(str(event.get("name")), _attributes(event), _time(_field(event, "timeUnixNano")))
            for event in raw.get("events") or ()
        ],
    )
    status = raw.get("status") or {}
    if status.get("code") in _ERROR_CODES:
        span.status, span.error = "error", str(status.get("message") or "") or None
    note_dropped(
        span,
        attributes=int(_field(raw, "droppedAttributesCount") or 0),
        events=int(_field(raw, "droppedEventsCount") or 0),
    )
    return span


def _hex(identifier: Any, name: str) -> str:
    """Return lower-case hex. Stock protobuf writes base64, which only its length tells apart."""
    if not identifier or not isinstance(identifier, str):
        raise ValueError(f"a span has no {name}")
    if len(identifier) in (12, 24) and identifier.endswith("="):
        return base64.b64decode(identifier, altchars=b"-_").hex()
    return identifier.lower()


def _time(nanoseconds: Any) -> datetime | None:
    microseconds = int(nanoseconds or 0) // 1000
    if not 0 <= microseconds < 2**64 // 1000:
        raise ValueError(f"{nanoseconds} is not a time in nanoseconds")
    return _EPOCH + timedelta(microseconds=microseconds) if microseconds else None


def _attributes(holder: dict[str, Any], key: str = "attributes") -> dict[str, Any]:
    pairs = holder.get(key) or ()
    if not isinstance(pairs, list | tuple):
        raise ValueError("attributes must be a list of keys and values")
    return {str(pair["key"]): _value(pair.get("value") or {}) for pair in pairs}


def _value(typed: dict[str, Any]) -> Any:
    for kind, value in typed.items():
        match kind:
            case _ if value is None:
                continue
            case "stringValue" | "string_value" | "boolValue" | "bool_value":
                return without_binary(value)
            case "intValue" | "int_value":
                return int(value)
            case "doubleValue" | "double_value":
                return float(value) if math.isfinite(float(value)) else str(value)
            case "arrayValue" | "array_value":
                return [_value(item) for item in value.get("values") or ()]
            case "kvlistValue" | "kvlist_value":
                return _attributes(value, "values")
            case "bytesValue" | "bytes_value":
                return BINARY
    return None
