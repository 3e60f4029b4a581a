"""One span or log record as an object of its own: an SDK's dump, or a row of a table.

A query returns only the columns that it asked for. So a missing column is told from an empty one,
and is noted in the entry's ``unrecorded``. Logfire's database also moves parts of a span into
columns and rows of their own, and those are put back.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

from heeler.plugin import Event, Span, as_text
from heeler_otel._envelopes.entries import (
    MALFORMED,
    NO_TRACE,
    SCOPE,
    Entry,
    Exported,
    Logged,
    Lost,
    Unrecorded,
    cause,
    genai_event,
    logged,
    note_dropped,
)
from heeler_otel._envelopes.ids_and_times import (
    SPAN_DIGITS,
    TRACE_DIGITS,
    from_nanoseconds,
    nanoseconds_of,
    number_of,
    read_id,
    required_id,
    trace_ids_in,
)
from heeler_otel._envelopes.otlp import PARENT_IS_REMOTE
from heeler_otel._envelopes.rows import (
    Row,
    plain,
    read_attribute_columns,
    read_attributes,
    unpack,
    untyped,
)

LOGFIRE_TYPE = "logfire.span_type"

_HAS_FAILED = {
    **dict.fromkeys(("2", "error", "errored", "exception", "failed", "failure", "timeout"), True),
    **dict.fromkeys(("0", "1", "unset", "ok", "success", "completed"), False),
}
_OPENINFERENCE_KINDS = (
    "LLM", "CHAIN", "TOOL", "AGENT", "RETRIEVER", "EMBEDDING", "RERANKER", "GUARDRAIL", "EVALUATOR",
    "PROMPT",
)  # fmt: skip
# The nanoseconds in one unit of each column.
_DURATION_UNITS = {
    "duration_ns": 1, "duration_us": 10**3, "duration_ms": 10**6, "duration_s": 10**9,
}  # fmt: skip
_LOGFIRE_KINDS = ("span", "log", "span_event", "pending_span")
_LOGFIRE_ERROR_LEVEL = 17
_LOGFIRE_ERROR_LEVELS = ("error", "fatal")


def read_span(row: Row, trace_id: Any = None, parent_id: str | None = None) -> Iterator[Entry]:
    """Yield a row's span and its children. The two ids are used if the row has none."""
    trace_id = row["trace_id"] or trace_id
    try:
        entry = _exported(row, trace_id, parent_id)
        children = [Row(raw) for raw in unpack(row["children"]) or () if isinstance(raw, dict)]
        yield _logfire_event(entry, row) or entry
    except MALFORMED as error:
        yield Lost(f"not a valid span: {cause(error)}", trace_ids_in(trace_id))
        return
    for child in children:
        yield from read_span(child, trace_id, entry.span.id)


def read_log(row: Row) -> Iterator[Logged | Lost]:
    """Yield a row's event, if it is a GenAI one."""
    try:
        attributes = read_attributes(row["attributes"])
        if event := genai_event(row["name"], attributes, plain(untyped(row["body"]))):
            yield logged(
                read_id(row["trace_id"], TRACE_DIGITS),
                read_id(row["span_id"], SPAN_DIGITS),
                event,
                nanoseconds_of(row["time"]) or nanoseconds_of(row["observed"]),
            )
    except MALFORMED as error:
        yield Lost(f"not a valid log record: {cause(error)}", trace_ids_in(row["trace_id"]))


def _exported(row: Row, trace_id: Any, parent_id: str | None) -> Exported:
    start, end = _start_and_end(row)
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
    _restore_logfire_columns(span, row)
    unrecorded: set[Unrecorded] = set()
    if not _read_status(span, row):
        unrecorded.add("status")
    if end is None:
        unrecorded.add("end")
    # A row with times in nanoseconds is OTLP's own, which leaves out whatever is empty.
    if not span.parent_id and not row.has("parent", "start_ns"):
        unrecorded.add("parent")
    note_dropped(
        span, attributes=int(row["dropped_attributes"] or 0), events=int(row["dropped_events"] or 0)
    )
    if trace_id is None and not row.has("trace_id"):
        trace_id = NO_TRACE
    else:
        trace_id = required_id(trace_id, TRACE_DIGITS, "trace id")
    return Exported(trace_id, span, _resource(row), _is_remote(row), frozenset(unrecorded))


def _span_id(row: Row) -> str:
    if row.has("span_id", "id"):
        return required_id(row["span_id" if row.has("span_id") else "id"], SPAN_DIGITS, "span id")
    # A query with a join returns the same row many times, and those must get the same id.
    return hashlib.sha256(as_text(row.raw).encode()).hexdigest()[:SPAN_DIGITS]


def _is_remote(row: Row) -> bool:
    if row["remote"] is True:
        return True
    return bool(row["start_ns"] and int(row["flags"] or 0) & PARENT_IS_REMOTE)


def _attributes(row: Row) -> dict[str, Any]:
    kind = row["openinference_kind"]
    from_phoenix = kind in _OPENINFERENCE_KINDS
    attributes = read_attributes(row["attributes"], nested=from_phoenix)
    attributes |= read_attribute_columns(row.attribute_columns)
    if from_phoenix and "gen_ai.operation.name" not in attributes:
        attributes.setdefault("openinference.span.kind", kind)
    if row["scope"]:
        attributes[SCOPE] = row["scope"]
    return attributes


def _resource(row: Row) -> dict[str, Any]:
    written = unpack(row["resource"])
    resource = read_attributes(written) if isinstance(written, dict | list) else {}
    if resource.keys() <= {
        "attributes",
        "schema_url",
        "schemaUrl",
    }:  # a resource with no attributes
        resource = {}
    service = {"service.name": str(row["service"])} if row["service"] else {}
    return service | resource


def _events(row: Row) -> list[Event]:
    events = unpack(row["events"]) or []
    if names := unpack(row["event_names"]):  # ClickHouse has an array for each field
        times = unpack(row["event_times"])
        if not isinstance(times, list) or "datetime(" in str(times):  # as Python prints them
            times = [None] * len(names)
        columns = zip(names, times, unpack(row["event_attributes"]), strict=True)
        events = [{"name": name, "time": time, "attributes": rest} for name, time, rest in columns]
    if not isinstance(events, list):
        raise ValueError("its events are not a list; they may be cut off")
    unit = _time_unit(row)
    return [_event(Row(event), unit) for event in events]


def _event(row: Row, time_unit: int | None) -> Event:
    name = str(row["name"] or "")
    attributes = read_attributes(row["attributes"])
    event = Event(name, attributes)
    if row["body"]:  # it is a log record that was put back on its span
        event = genai_event(name, attributes, plain(untyped(row["body"]))) or event
    event.time = from_nanoseconds(nanoseconds_of(row["time"], time_unit))
    return event


def _time_unit(row: Row) -> int | None:
    """Return 1 if a row's times are known to be nanoseconds, and None if their size must tell.

    Under test, Logfire counts nanoseconds from zero, in whole seconds, so their size would mislead.
    """
    is_python_dump = isinstance(row["span_id"], int) and "context" in row.raw
    is_whole_seconds = isinstance(row["start"], int) and row["start"] % 10**9 == 0
    return 1 if row.has("start_ns") or (is_python_dump and is_whole_seconds) else None


def _start_and_end(row: Row) -> tuple[int, int | None]:
    """Return nanoseconds. The end is 0 if the span had not ended, and None if no column tells."""
    unit = _time_unit(row)
    start = nanoseconds_of(row["start_ns"] or row["start"] or row["time"], unit)
    if end := nanoseconds_of(row["end_ns"] or row["end"], unit):
        return start, end
    if row["kind"] == "log":
        return start, start
    if row.has("end_ns", "end"):
        return start, 0
    duration = _duration(row)
    if duration is not None and start:
        return start, start + duration
    is_end_unknown = row.has("logfire", "duration", "time")
    return start, (None if is_end_unknown else 0)


def _duration(row: Row) -> int | None:
    for column, unit in _DURATION_UNITS.items():
        if row[column] is not None:
            return nanoseconds_of(row[column], unit)
    duration = row["duration"]
    if duration is None:
        return None
    if row.has("logfire") or isinstance(duration, list):
        return nanoseconds_of(duration, 10**9)
    # ClickHouse counts nanoseconds from a "Timestamp". Elsewhere, nothing says what the unit is.
    return nanoseconds_of(duration, 1) if "Timestamp" in row.raw else None


def _read_status(span: Span, row: Row) -> bool:
    """Set a span's status, and say whether the row tells at all how the span ended."""
    # Zipkin and its like have no field for the status, and keep it among the tags.
    stated = span.attributes.get("otel.status_code") if row["status"] is None else row["status"]
    code = str(stated).lower().rpartition(".")[2].removeprefix("status_code_")
    has_failed = _HAS_FAILED.get(code)
    if has_failed is None:
        has_failed = _logfire_has_failed(span, row)
    message = row["status_message"]
    error = row["error"]
    is_flagged = bool(error) and str(error).lower() not in ("false", "0")
    if is_flagged and not message and str(error).lower() not in ("true", "1"):
        message = error
    if has_failed or is_flagged:
        span.status = "error"
        span.error = as_text(message) if message else None
    # An empty status means success if there is a column for it, or if the row is OTLP's own.
    is_implied_ok = row["status"] is None and row.has("status", "error", "start_ns")
    return has_failed is not None or is_flagged or is_implied_ok


def _logfire_has_failed(span: Span, row: Row) -> bool | None:
    """Say whether a span with no status failed, if Logfire's level or its exceptions tell."""
    level = row["level"] or span.attributes.get("logfire.level_num")
    if level is not None:
        number = number_of(level) or 0
        return str(level).lower() in _LOGFIRE_ERROR_LEVELS or number >= _LOGFIRE_ERROR_LEVEL
    if row.has("is_exception", "exception.type", "exception.message"):
        has_raised = any(event.name == "exception" for event in span.events)
        return has_raised or str(row["is_exception"]).lower() == "true"
    # The SDK gives a level to every span that fails, and the database moves it to a column.
    is_from_the_sdk = LOGFIRE_TYPE in span.attributes and not row.has("logfire", "kind")
    return False if is_from_the_sdk else None


def _restore_logfire_columns(span: Span, row: Row) -> None:
    """Put back on a span what Logfire's database moves into columns."""
    if row["kind"] in _LOGFIRE_KINDS:
        span.attributes.setdefault(LOGFIRE_TYPE, row["kind"])
    message = row["message"]
    if isinstance(message, str) and (row.has("logfire") or not span.name):
        span.attributes.setdefault("logfire.msg", message)
        span.name = span.name or message
    raised = {key: row[key] for key in ("exception.type", "exception.message") if row[key]}
    if raised and all(event.name != "exception" for event in span.events):
        span.events.append(Event("exception", raised, span.ended_at))


def _logfire_event(entry: Exported, row: Row) -> Logged | None:
    """Return the event that a row stands for, if it is one.

    In Logfire, a span's events and GenAI log records are rows too, with the span as their parent.
    """
    span = entry.span
    if row["kind"] not in ("span_event", "log") or entry.trace_id == NO_TRACE or not span.parent_id:
        return None
    attributes = {k: v for k, v in span.attributes.items() if not k.startswith("logfire.")}
    name = str(attributes.get("event.name") or span.name)
    if name.startswith("gen_ai."):
        event = genai_event(name, attributes, row["body"])
    else:
        event = Event(name, attributes) if row["kind"] == "span_event" else None
    if event is None:
        return None
    return logged(entry.trace_id, span.parent_id, event, nanoseconds_of(row["start"]))
