"""Reading the SDK's span objects."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, StatusCode

from heeler.plugin import Event, Span, snapshot
from heeler_otel._attributes import without_binary
from heeler_otel._spans import SCOPE, interpret, note_dropped

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def opening(source: ReadableSpan) -> Span:
    """Return what is settled when a span starts. Even its kind may be set later."""
    return Span(
        id=hex_id(source.context) or "",
        kind="custom",
        name=snapshot(source.name),
        started_at=_time(source.start_time),
    )


def fill_in(span: Span, source: ReadableSpan) -> None:
    span.name, span.ended_at = snapshot(source.name), _time(source.end_time)
    span.attributes = _plain(source.attributes or {})
    span.attributes[SCOPE] = getattr(source.instrumentation_scope, "name", "")
    span.events = [
        Event(snapshot(event.name), _plain(event.attributes or {}), _time(event.timestamp))
        for event in source.events
    ]
    if source.status.status_code is StatusCode.ERROR:
        span.status, span.error = "error", snapshot(source.status.description or None)
    if any(event.dropped_attributes for event in source.events):
        span.gaps["steps"] = (
            f"an event of span {span.id} dropped attributes; raise OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT"
        )
    note_dropped(span, attributes=source.dropped_attributes, events=source.dropped_events)
    interpret(span, getattr(source._attributes, "max_value_len", None))


def hex_id(context: SpanContext | None) -> str | None:
    return None if context is None else f"{context.span_id:016x}"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {snapshot(str(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return snapshot(without_binary(value))


def _time(nanoseconds: int | None) -> datetime | None:
    return None if nanoseconds is None else _EPOCH + timedelta(microseconds=nanoseconds // 1000)
