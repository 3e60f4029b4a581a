"""One span or log record as an object of its own: an SDK's dump, or a row of a table."""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from heeler.plugin import Event, Span, as_text
from heeler_otel._envelopes import logfire
from heeler_otel._envelopes.aliases import Row
from heeler_otel._envelopes.entries import (
    MALFORMED,
    NO_TRACE,
    Entry,
    Exported,
    Logged,
    Lost,
    Unrecorded,
    cause,
)
from heeler_otel._envelopes.ids import SPAN_DIGITS, TRACE_DIGITS, legible, read_id, required_id
from heeler_otel._envelopes.logs import genai_event, logged
from heeler_otel._envelopes.otlp import PARENT_IS_REMOTE
from heeler_otel._envelopes.row_times import interval, time_unit
from heeler_otel._envelopes.times import from_nanoseconds, nanoseconds_of
from heeler_otel._envelopes.values import plain, read_attributes, read_columns, unpacked, untyped
from heeler_otel._spans import SCOPE, note_dropped

_FAILED = {
    **dict.fromkeys(("2", "error", "errored", "exception", "failed", "failure", "timeout"), True),
    **dict.fromkeys(("0", "1", "unset", "ok", "success", "completed"), False),
}
_OPENINFERENCE_KINDS = (
    "LLM", "CHAIN", "TOOL", "AGENT", "RETRIEVER", "EMBEDDING", "RERANKER", "GUARDRAIL", "EVALUATOR",
    "PROMPT",
)  # fmt: skip


def read_span(row: Row, trace_id: Any = None, parent_id: str | None = None) -> Iterator[Entry]:
    """Yield a row's span, and any that it holds. The ids are those of what is around it."""
    trace_id = row["trace_id"] or trace_id
    try:
        entry = _exported(row, trace_id, parent_id)
        children = [Row(one) for one in unpacked(row["children"]) or () if isinstance(one, dict)]
        yield logfire.as_event(entry, row) or entry
    except MALFORMED as error:
        yield Lost(f"not a valid span: {cause(error)}", legible(trace_id))
        return
    for child in children:
        yield from read_span(child, trace_id, entry.span.id)


def read_log(row: Row) -> Iterator[Logged | Lost]:
    try:
        attributes, body = read_attributes(row["attributes"]), plain(untyped(row["body"]))
        if event := genai_event(row["name"], attributes, body):
            yield logged(
                read_id(row["trace_id"], TRACE_DIGITS),
                read_id(row["span_id"], SPAN_DIGITS),
                event,
                nanoseconds_of(row["time"]) or nanoseconds_of(row["observed"]),
            )
    except MALFORMED as error:
        yield Lost(f"not a valid log record: {cause(error)}", legible(row["trace_id"]))


def _exported(row: Row, trace_id: Any, parent_id: str | None) -> Exported:
    unrecorded: set[Unrecorded] = set()
    start, end = interval(row)
    span = Span(
        id=_span_id(row),
        parent_id=read_id(row["parent"], SPAN_DIGITS) or parent_id,
        kind="custom",
        name=str(row["name"] or ""),
        started_at=from_nanoseconds(start),
        ended_at=from_nanoseconds(end),
        attributes=_attributes(row),
        events=_events(row),
    )
    logfire.restore(span, row)
    if not _read_status(span, row):
        unrecorded.add("status")
    if end is None:
        unrecorded.add("end")
    if not span.parent_id and not row.has("parent", "start_ns"):
        unrecorded.add("parent")
    note_dropped(
        span, attributes=int(row["dropped_attributes"] or 0), events=int(row["dropped_events"] or 0)
    )
    keyless = trace_id is None and not row.has("trace_id")
    return Exported(
        NO_TRACE if keyless else required_id(trace_id, TRACE_DIGITS, "trace id"),
        span,
        _resource(row),
        row["remote"] is True
        or bool(row["start_ns"] and int(row["flags"] or 0) & PARENT_IS_REMOTE),
        frozenset(unrecorded),
    )


def _span_id(row: Row) -> str:
    if row.has("span_id", "id"):
        return required_id(row["span_id" if row.has("span_id") else "id"], SPAN_DIGITS, "span id")
    # A query with a join returns the same row many times.
    return hashlib.sha256(as_text(row.raw).encode()).hexdigest()[:SPAN_DIGITS]


def _attributes(row: Row) -> dict[str, Any]:
    kind = row["openinference_kind"]
    from_phoenix = kind in _OPENINFERENCE_KINDS
    attributes = read_attributes(row["attributes"], nested=from_phoenix)
    attributes |= read_columns(row.attribute_columns)
    if from_phoenix and "gen_ai.operation.name" not in attributes:
        attributes.setdefault("openinference.span.kind", kind)
    if row["scope"]:
        attributes[SCOPE] = row["scope"]
    return attributes


def _events(row: Row) -> list[Event]:
    events, unit = unpacked(row["events"]) or [], time_unit(row)
    if names := unpacked(row["event_names"]):  # ClickHouse has an array for each field
        times = unpacked(row["event_times"])
        if not isinstance(times, list) or "datetime(" in str(times):  # as Python prints them
            times = [None] * len(names)
        fields = zip(names, times, unpacked(row["event_attributes"]), strict=True)
        events = [dict(zip(("name", "time", "attributes"), one, strict=True)) for one in fields]
    if not isinstance(events, list):
        raise ValueError("its events are not a list; they may be cut off")
    return [_event(event, unit) for event in map(Row, events)]


def _event(row: Row, unit: int | None) -> Event:
    """One with a body is a log record that was put back on its span."""
    name, attributes = str(row["name"] or ""), read_attributes(row["attributes"])
    from_log = row["body"] and genai_event(name, attributes, plain(untyped(row["body"])))
    event = from_log or Event(name, attributes)
    event.time = _time(row, unit)
    return event


def _time(event: Row, unit: int | None) -> datetime | None:
    return from_nanoseconds(nanoseconds_of(event["time"], unit))


def _read_status(span: Span, row: Row) -> bool:
    """Say whether the row tells at all how its span ended."""
    # Zipkin and its like have no field for the status, and keep it among the tags.
    stated = span.attributes.get("otel.status_code") if row["status"] is None else row["status"]
    code = str(stated).lower().rpartition(".")[2].removeprefix("status_code_")
    failed = _FAILED.get(code)
    if failed is None:
        failed = logfire.failed(span, row)
    message, error = row["status_message"], row["error"]
    if flagged := bool(error) and str(error).lower() not in ("false", "0"):
        message = message or (None if str(error).lower() in ("true", "1") else error)
    if failed or flagged:
        span.status, span.error = "error", as_text(message) if message else None
    # In these, a span that did not fail has nothing to say.
    silent = row["status"] is None and row.has("status", "error", "start_ns")
    return failed is not None or flagged or silent


def _resource(row: Row) -> dict[str, Any]:
    written = unpacked(row["resource"])
    resource = read_attributes(written) if isinstance(written, dict | list) else {}
    if not resource.keys() - {"attributes", "schema_url", "schemaUrl"}:
        resource = {}
    return ({"service.name": str(row["service"])} if row["service"] else {}) | resource
