"""A quick way through OTLP JSON that is spelled as the specification has it.

The first pass decodes only trace ids, and leaves each trace's JSON as text. The second decodes one
trace at a time into these types. Anything that does not fit them is left to ``otlp``, which gives
the same spans for what does.
"""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from heeler.plugin import Event, Span
from heeler_otel._envelopes.entries import MALFORMED, Exported
from heeler_otel._envelopes.ids import SPAN_DIGITS, TRACE_DIGITS, read_id, required_id
from heeler_otel._envelopes.otlp import ERROR_CODES, PARENT_IS_REMOTE, read_value
from heeler_otel._envelopes.times import from_nanoseconds
from heeler_otel._spans import SCOPE, note_dropped

_Span = TypeVar("_Span")
_Resource = TypeVar("_Resource")
_NULL = Raw(b"null")


class _Exact(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A field of another name may be another spelling of a known one, so it must not be skipped."""


class _Instrumentation(Struct, gc=False):
    name: str = ""


class _Scope(_Exact, Generic[_Span]):
    spans: list[_Span]
    scope: _Instrumentation | None = None
    schema_url: Raw = _NULL


class _Group(_Exact, Generic[_Span, _Resource]):
    scope_spans: list[_Scope[_Span]]
    resource: _Resource
    schema_url: Raw = _NULL


class Request(_Exact, Generic[_Span, _Resource]):
    resource_spans: list[_Group[_Span, _Resource]]


class _TraceId(Struct, rename="camel", gc=False):
    trace_id: str


class _Value(_Exact):
    string_value: str | None = None
    int_value: int | None = None
    bool_value: bool | None = None
    double_value: Any = None
    array_value: "_Array | None" = None
    kvlist_value: Any = None


class _Array(_Exact):
    values: tuple[_Value, ...] = ()


class _Pair(_Exact):
    key: str
    value: _Value


class _Holder(_Exact, kw_only=True):
    attributes: tuple[_Pair, ...] = ()
    dropped_attributes_count: int = 0


class _Event(_Holder):
    name: str
    time_unix_nano: int = 0


class _Status(_Exact):
    code: int | str = 0
    message: str = ""


class _WholeSpan(_Holder):
    trace_id: str
    span_id: str
    name: str
    start_time_unix_nano: int
    end_time_unix_nano: int = 0
    parent_span_id: str | None = None
    status: _Status | None = None
    events: tuple[_Event, ...] = ()
    dropped_events_count: int = 0
    flags: int = 0
    kind: Raw = _NULL
    links: Raw = _NULL
    dropped_links_count: Raw = _NULL
    trace_state: Raw = _NULL


INDEX = Request[_TraceId, Raw]
_decode_texts = msgspec.json.Decoder(Request[Raw, Raw]).decode
_decode_spans = msgspec.json.Decoder(Request[_WholeSpan, _Holder], strict=False).decode


def split(index: Request[_TraceId, Raw], text: bytes) -> Iterable[tuple[str, bytes]]:
    """Return a request of its own for each trace in one. Raise ValueError for a bad trace id."""
    groups = index.resource_spans
    written = [s.trace_id for group in groups for scope in group.scope_spans for s in scope.spans]
    ids = {id_: required_id(id_, TRACE_DIGITS, "traceId") for id_ in set(written)}
    if len(ids) == 1:
        return [(ids[written[0]], text)]
    requests: dict[str, Request[Raw, Raw]] = {}
    in_turn = map(ids.__getitem__, written)
    for group in _decode_texts(text).resource_spans:
        scopes: dict[str, list[_Scope[Raw]]] = {}
        for scope in group.scope_spans:
            spans: dict[str, list[Raw]] = {}
            for span in scope.spans:
                spans.setdefault(next(in_turn), []).append(span)
            for trace_id, own in spans.items():
                scopes.setdefault(trace_id, []).append(_Scope(own, scope.scope))
        for trace_id, held in scopes.items():
            request = requests.setdefault(trace_id, Request([]))
            request.resource_spans.append(_Group(held, group.resource))
    return [(trace_id, msgspec.json.encode(request)) for trace_id, request in requests.items()]


def read(text: bytes, trace_id: str | None = None) -> list[Exported] | None:
    """Return a request's spans, or None if they are not all in the usual form.

    Give the ``trace_id`` if it is known that they share one.
    """
    if b";" in text and b";base64," in text:
        return None
    try:
        return [
            Exported(
                trace_id or required_id(raw.trace_id, TRACE_DIGITS, "traceId"),
                _span(raw, scope.scope),
                resource,
                bool(raw.flags & PARENT_IS_REMOTE),
            )
            for group in _decode_spans(text).resource_spans
            for resource in [_attributes(group.resource)]
            for scope in group.scope_spans
            for raw in scope.spans
        ]
    except (msgspec.MsgspecError, *MALFORMED):
        return None


def _span(raw: _WholeSpan, scope: _Instrumentation | None) -> Span:
    span = Span(
        id=required_id(raw.span_id, SPAN_DIGITS, "spanId"),
        parent_id=read_id(raw.parent_span_id, SPAN_DIGITS),
        kind="custom",
        name=raw.name,
        started_at=from_nanoseconds(raw.start_time_unix_nano),
        ended_at=from_nanoseconds(raw.end_time_unix_nano),
        attributes=_attributes(raw),
    )
    if scope and scope.name:
        span.attributes[SCOPE] = scope.name
    dropped = raw.dropped_attributes_count
    for event in raw.events:
        dropped += event.dropped_attributes_count
        time = from_nanoseconds(event.time_unix_nano)
        span.events.append(Event(event.name, _attributes(event), time))
    if raw.status and raw.status.code in ERROR_CODES:
        span.status, span.error = "error", raw.status.message or None
    if dropped or raw.dropped_events_count:
        note_dropped(span, attributes=dropped, events=raw.dropped_events_count)
    return span


def _attributes(holder: _Holder) -> dict[str, Any]:
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _rarer(value)
        for pair in holder.attributes
    }


def _rarer(value: _Value) -> Any:
    if value.array_value is not None:
        return [item.string_value or _rarer(item) for item in value.array_value.values]
    if type(value.double_value) is float:
        return value.double_value
    if value.double_value is None and value.kvlist_value is None:
        known = value.string_value, value.int_value, value.bool_value
        return next((scalar for scalar in known if scalar is not None), None)
    return read_value(msgspec.to_builtins(value))
