"""OTLP's messages, and reading them from JSON.

The classes here declare the messages. They name their fields as protobuf's generated classes do,
so ``read_span`` and ``read_log`` read either kind.

JSON that is spelled as the specification has it decodes straight into the classes. A file is read
twice: ``split_by_trace`` looks only at trace ids, and ``read_text`` later decodes one trace
at a time. Any other JSON, such as Tempo's or one with a broken span, is decoded plainly, and
``read_request`` fits it into the same classes a span at a time. That is not done for all JSON,
since converting a file would take 1.9 times as long.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, Generic, NamedTuple, TypeVar, get_args, get_origin

import msgspec
from msgspec import Raw, Struct

from heeler.plugin import Event, Span
from heeler_otel._attributes import BINARY, without_binary
from heeler_otel._envelopes.entries import (
    MALFORMED,
    SCOPE,
    Entry,
    Exported,
    Logged,
    Lost,
    cause,
    genai_event,
    logged,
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
from heeler_payloads.values import Json, first, label, mapping

PARENT_IS_REMOTE = 0x200
"""A bit of a span's flags."""

_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR", "ERROR", "Error")
_NOT_NUMBERS = ("NaN", "Infinity", "-Infinity")
# The keys of the lists around the spans. Protobuf's JSON mapping allows snake case. The rest are
# older names, which Tempo still writes.
_RESOURCE_SPANS = ("resourceSpans", "resource_spans", "batches")
_RESOURCE_LOGS = ("resourceLogs", "resource_logs")
_RESOURCE_METRICS = ("resourceMetrics", "resource_metrics")
_SCOPE_SPANS = (
    "scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans",
)  # fmt: skip
_SCOPE_LOGS = (
    "scopeLogs", "scope_logs", "instrumentationLibraryLogs", "instrumentation_library_logs",
)  # fmt: skip
_SPANS = ("spans",)
_LOG_RECORDS = ("logRecords", "log_records")

_SpanForm = TypeVar("_SpanForm")
_NOT_READ = Raw(b"null")


class _Message(Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    """The base of OTLP's messages. Unknown fields are refused: they may be other spellings."""


class _Value(_Message):
    string_value: Any = None
    int_value: int | None = None
    double_value: Any = None
    array_value: "_Array | None" = None
    bool_value: Any = None
    kvlist_value: "_KeyValueList | None" = None
    bytes_value: Any = None

    def WhichOneof(self, group: str) -> str | None:  # noqa: N802
        """Name the field that is set, as protobuf's method of this name does."""
        for name in self.__struct_fields__:
            if getattr(self, name) is not None:
                return name
        return None


class _Array(_Message):
    values: tuple[_Value, ...] = ()


class _KeyValue(_Message):
    key: str = ""
    value: _Value = msgspec.field(default_factory=_Value)


class _KeyValueList(_Message):
    values: tuple[_KeyValue, ...] = ()


class _Resource(_Message, forbid_unknown_fields=False):
    attributes: tuple[_KeyValue, ...] = ()


class _Event(_Message):
    name: str = ""
    time_unix_nano: int = 0
    attributes: tuple[_KeyValue, ...] = ()
    dropped_attributes_count: int = 0


class _Status(_Message):
    code: Any = 0
    message: str = ""


class _Span(_Message):
    trace_id: Any = None
    span_id: Any = None
    parent_span_id: Any = None
    name: str = ""
    kind: Raw = _NOT_READ
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    attributes: tuple[_KeyValue, ...] = ()
    status: _Status = msgspec.field(default_factory=_Status)
    events: tuple[_Event, ...] = ()
    flags: int = 0
    dropped_attributes_count: int = 0
    dropped_events_count: int = 0
    links: Raw = _NOT_READ
    dropped_links_count: Raw = _NOT_READ
    trace_state: Raw = _NOT_READ


class _LogRecord(_Message):
    trace_id: Any = None
    span_id: Any = None
    event_name: Any = None
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    attributes: tuple[_KeyValue, ...] = ()
    body: _Value = msgspec.field(default_factory=_Value)


class _Scope(_Message, forbid_unknown_fields=False):
    name: str = ""


class _ScopeSpans(_Message, Generic[_SpanForm]):
    spans: list[_SpanForm]
    scope: _Scope = msgspec.field(default_factory=_Scope)
    schema_url: Raw = _NOT_READ


class _ResourceSpans(_Message, Generic[_SpanForm]):
    scope_spans: list[_ScopeSpans[_SpanForm]]
    resource: Raw = _NOT_READ
    schema_url: Raw = _NOT_READ


class Request(_Message, Generic[_SpanForm]):
    """An export of spans. Each span is decoded whole, or as its trace id, or is left as text."""

    resource_spans: list[_ResourceSpans[_SpanForm]]


class _TraceId(_Message, forbid_unknown_fields=False):
    trace_id: str


Index = Request[_TraceId]
"""What ``split_by_trace`` needs to have decoded of a request."""

# OTLP writes whole numbers as text, which only a decoder that is not strict takes.
_decode_request = msgspec.json.Decoder(Request[_Span], strict=False).decode
_decode_resource = msgspec.json.Decoder(_Resource | None, strict=False).decode
_decode_span_texts = msgspec.json.Decoder(Request[Raw]).decode


def split_by_trace(index: Index, text: bytes) -> list[tuple[str, bytes]]:
    """Return a request of its own for each trace in one. Raise ValueError for a bad trace id."""
    scopes = [scope for group in index.resource_spans for scope in group.scope_spans]
    written = [span.trace_id for scope in scopes for span in scope.spans]
    trace_ids = {each: required_id(each, TRACE_DIGITS, "traceId") for each in set(written)}
    if len(trace_ids) == 1:
        return [(trace_ids[written[0]], text)]

    ids_in_order = (trace_ids[each] for each in written)
    groups: dict[str, list[_ResourceSpans[Raw]]] = {}
    for group in _decode_span_texts(text).resource_spans:
        for scope in group.scope_spans:
            spans: dict[str, list[Raw]] = {}
            for span in scope.spans:
                spans.setdefault(next(ids_in_order), []).append(span)
            for trace_id, own in spans.items():
                own_group = _ResourceSpans([_ScopeSpans(own, scope.scope)], group.resource)
                groups.setdefault(trace_id, []).append(own_group)
    return [(trace_id, msgspec.json.encode(Request(own))) for trace_id, own in groups.items()]


def read_text(text: bytes, trace_id: str | None = None) -> list[Exported] | None:
    """Return the spans in a request's JSON, or None if only ``read_request`` can read it.

    Give the ``trace_id`` if it is known that they all have it.
    """
    entries = []
    try:
        for group in _decode_request(text).resource_spans:
            resource = _read_resource_text(bytes(group.resource))
            for scope in group.scope_spans:
                for span in scope.spans:
                    entries.append(read_span(span, scope.scope.name, resource, trace_id))
    except (msgspec.MsgspecError, *MALFORMED):
        return None
    if may_hold_binary(text):
        for entry in entries:
            remove_binary(entry)
    return entries


@lru_cache(maxsize=16)  # every request of one process has the same resource
def _read_resource_text(text: bytes) -> Json:
    resource = _decode_resource(text)
    return read_attributes(resource.attributes) if resource else {}


def is_request(value: Json) -> bool:
    if isinstance(batches := value.get("batches"), list):  # other formats have this key too
        return any(isinstance(batch, dict) and is_group(batch) for batch in batches)
    signals = (_RESOURCE_SPANS, _RESOURCE_LOGS, _RESOURCE_METRICS)
    return any(isinstance(first(value, *keys), list) for keys in signals)


def is_group(value: Json) -> bool:
    """Recognise one resource's spans, outside any request."""
    return isinstance(first(value, *_SCOPE_SPANS), list)


def read_request(request: Json) -> Iterator[Entry]:
    """Yield the spans and GenAI events of a decoded request. A broken one becomes a ``Lost``."""
    for group in _list_in(request, _RESOURCE_SPANS):
        yield from read_group(group)
    for group in _list_in(request, _RESOURCE_LOGS):
        _, records = _contents(group, _SCOPE_LOGS, _LOG_RECORDS)
        for _, raw in records:
            try:
                if entry := read_log(_fit(raw, _LogRecord)):
                    yield remove_binary(entry)
            except MALFORMED as error:
                yield lost_item(error, first(raw, "traceId", "trace_id"))


def read_group(group: Json) -> Iterator[Entry]:
    """Yield the spans of one resource."""
    resource, spans = _contents(group, _SCOPE_SPANS, _SPANS)
    for scope, raw in spans:
        try:
            yield remove_binary(read_span(_fit(raw, _Span), scope, resource))
        except MALFORMED as error:
            yield lost_item(error, first(raw, "traceId", "trace_id"))


def lost_item(error: Exception, trace_id: Any) -> Lost:
    """Return the entry for a span or a log record that raised one of ``MALFORMED``."""
    return Lost(f"not valid OTLP: {cause(error)}", trace_ids_in(trace_id))


def read_span(raw: Any, scope: str, resource: Json, trace_id: str | None = None) -> Exported:
    """Read a span's message. ``scope`` is the name of its instrumentation, or empty."""
    trace_id = trace_id or required_id(raw.trace_id, TRACE_DIGITS, "traceId")
    span = Span(
        id=required_id(raw.span_id, SPAN_DIGITS, "spanId"),
        parent_id=read_id(raw.parent_span_id, SPAN_DIGITS),
        kind="custom",
        name=raw.name,
        started_at=from_nanoseconds(raw.start_time_unix_nano),
        ended_at=from_nanoseconds(raw.end_time_unix_nano),
        attributes=read_attributes(raw.attributes),
    )
    if scope:
        span.attributes[SCOPE] = scope
    if raw.status.code in _ERROR_CODES:
        span.status = "error"
        span.error = raw.status.message or None
    dropped_attributes = raw.dropped_attributes_count
    for event in raw.events:
        dropped_attributes += event.dropped_attributes_count
        time = from_nanoseconds(event.time_unix_nano)
        span.events.append(Event(event.name, read_attributes(event.attributes), time))
    if dropped_attributes or raw.dropped_events_count:
        note_dropped(span, attributes=dropped_attributes, events=raw.dropped_events_count)
    return Exported(trace_id, span, resource, raw.flags & PARENT_IS_REMOTE != 0)


def read_log(raw: Any) -> Logged | None:
    """Read a log record's message, or return None if it is no GenAI event."""
    event = genai_event(raw.event_name, read_attributes(raw.attributes), _read_value(raw.body))
    if event is None:
        return None
    trace_id = read_id(raw.trace_id, TRACE_DIGITS)
    span_id = read_id(raw.span_id, SPAN_DIGITS)
    return logged(trace_id, span_id, event, raw.time_unix_nano or raw.observed_time_unix_nano)


def read_attributes(pairs: Iterable[Any]) -> Json:
    """Read a list of ``KeyValue`` messages. Nearly all hold text or a count, so those go first."""
    return {
        pair.key: pair.value.string_value or pair.value.int_value or _read_value(pair.value)
        for pair in pairs
    }


def read_typed_value(typed: Json) -> Any:
    """Read an ``AnyValue`` that is decoded JSON, such as ``{"intValue": "3"}``."""
    return _read_value(_fit(typed, _Value))


def _read_value(value: Any) -> Any:
    match value.WhichOneof("value"):
        case "string_value" | "int_value" | "bool_value" as field:
            return getattr(value, field)
        case "double_value":
            number = float(value.double_value)
            return number if math.isfinite(number) else str(value.double_value)
        case "array_value":
            return [item.string_value or _read_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return read_attributes(value.kvlist_value.values)
        case "bytes_value":
            return BINARY
    return None


def may_hold_binary(encoded: bytes) -> bool:
    """Say whether ``remove_binary`` has anything to do. The test for one byte is a shortcut."""
    return b";" in encoded and b";base64," in encoded


def remove_binary(entry: Exported | Logged) -> Exported | Logged:
    """Take the images and the like out of an entry's texts, and return the entry."""
    holders: list[Span | Event]
    holders = [entry.event] if isinstance(entry, Logged) else [entry.span, *entry.span.events]
    for holder in holders:
        holder.attributes = without_binary(holder.attributes)
    return entry


def _contents(
    group: Any, scope_keys: tuple[str, ...], item_keys: tuple[str, ...]
) -> tuple[Json, list[tuple[str, Any]]]:
    """Return a group's resource, and its spans or log records, each after its scope's name."""
    try:
        resource = read_attributes(_fit(mapping(group.get("resource")), _Resource).attributes)
        items = [
            (label(scope.get("scope"), "name") or "", item)
            for scope in _list_in(group, scope_keys)
            for item in _list_in(scope, item_keys)
        ]
        if not items and group.get(item_keys[0]):
            raise ValueError(f"its {item_keys[0]} are not under {scope_keys[0]}")
    except MALFORMED as error:
        raise ValueError(f"not valid OTLP: {cause(error)}") from None
    return resource, items


def _list_in(message: Json, keys: tuple[str, ...]) -> list[Any]:
    items = first(message, *keys) or []
    if not isinstance(items, list):
        raise ValueError(f"{keys[0]} must be a list")
    return items


class _Field(NamedTuple):
    """A field of one of the message classes."""

    name: str
    type: Any
    """The type of its value, or of each of its items."""
    is_repeated: bool


def _fit(raw: Any, message: type[_Message]) -> Any:
    """Make a message of decoded JSON in either spelling, passing over nulls and unknown fields."""
    if raw and not isinstance(raw, dict):
        raise ValueError(f"a {message.__name__.lstrip('_')} must be an object, not {raw!r:.40}")
    fields = _fields_of(message)
    values = {}
    for key, value in (raw or {}).items():
        field = fields.get(key)
        if field is None or value is None:
            continue
        if field.is_repeated:
            values[field.name] = [_fit(item, field.type) for item in _list_in(raw, (key,))]
        elif field.type in _SCALARS:
            values[field.name] = _SCALARS[field.type](value)
        else:
            values[field.name] = _fit(value, field.type)
    return message(**values)


@cache
def _fields_of(message: type[_Message]) -> dict[str, _Field]:
    """Return the fields that are read, under their names in both snake case and camel case."""
    fields = {}
    for info in msgspec.structs.fields(message):
        if info.type is not Raw:
            inner_type, *_ = get_args(info.type) or [info.type]
            field = _Field(info.name, inner_type, get_origin(info.type) is tuple)
            fields[info.name] = fields[info.encode_name] = field
    return fields


def _whole_number(value: Any) -> Any:
    """Read a whole number. Some writers put "NaN" or "Infinity" there, which stays text."""
    if value in _NOT_NUMBERS:
        return value
    return 0 if value == "" else int(value)


_SCALARS: dict[Any, Callable[[Any], Any]] = {
    Any: lambda value: value,
    str: str,
    int: _whole_number,
}
