"""``POST /v1/traces``: OTLP over HTTP, in protobuf or JSON.

The answer is 200 only once the spans are committed. A bad span is refused alone, and reported as a
partial success. If the request around the spans is broken, all of it is refused.
"""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from functools import partial

import msgspec
from fastapi import APIRouter, Request, Response

from heeler_monitor._http import JSON, PROTOBUF, RefusedError, media_type, read_body
from heeler_monitor._server.access import is_trusted
from heeler_monitor._server.workers import WriteQueue
from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import BusyError, StoreError
from heeler_monitor._store.receiving import receive
from heeler_otel import otlp
from heeler_otel.otlp import MALFORMED, Entry, Exported, Lost, cause, encode_field
from heeler_toolkit.internals import dumps, loads, make_encodable, shorten, warn

_TRACE_ID = re.compile("[0-9a-f]{32}")
_SPAN_ID = re.compile("[0-9a-f]{16}")
_BODY_SCHEMA = {"required": True, "content": {JSON: {}, PROTOBUF: {}}}
_NO_SPANS = "the request holds no spans; an ExportTraceServiceRequest has them in resourceSpans"
_STORED_WHOLE = Lost("a run with this traceId is stored whole; to add to it, send the token")


@dataclass
class Export:
    """What one request held."""

    spans: list[Exported]
    refused: list[Lost]
    warning: str = ""


def router(database: Database, writes: WriteQueue, max_body_bytes: int) -> APIRouter:
    routes = APIRouter()

    @routes.post("/v1/traces", openapi_extra={"requestBody": _BODY_SCHEMA})
    async def export_traces(request: Request) -> Response:
        """Take an OTLP ExportTraceServiceRequest. 200 means that its spans are committed."""
        content_type = media_type(request)
        if content_type not in (JSON, PROTOBUF):
            raise RefusedError(415, f"the content type must be {PROTOBUF} or {JSON}")
        body = await read_body(request, max_body_bytes)
        work = partial(_store, database, body, content_type, add_only=not is_trusted(request))
        export = await writes.write(len(body), work)
        return Response(_response_to(export, content_type), media_type=content_type)

    return routes


def _store(database: Database, body: bytes, content_type: str, *, add_only: bool) -> Export:
    export = read_export(body, content_type)
    try:
        stored_whole = receive(database, [*export.spans, *export.refused], add_only=add_only)
    except StoreError as error:
        warn(str(error))
        raise BusyError(str(error)) from None  # after a 500, a sender drops its batch
    export.refused.extend(_STORED_WHOLE for span in export.spans if span.trace_id in stored_whole)
    return export


def read_export(body: bytes, content_type: str) -> Export:
    """Decode a request of either media type."""
    try:
        entries, is_blank = _read_protobuf(body) if content_type == PROTOBUF else _read_json(body)
    except RecursionError:
        raise RefusedError(400, "the request is nested too deeply") from None
    except MALFORMED as error:
        raise RefusedError(400, f"the request cannot be decoded: {cause(error)}") from None
    checked = [_check_ids(entry) for entry in entries if isinstance(entry, Exported | Lost)]
    has_spans = any(isinstance(entry, Exported) for entry in entries)
    return Export(
        spans=[entry for entry in checked if isinstance(entry, Exported)],
        refused=[entry for entry in checked if isinstance(entry, Lost)],
        warning="" if has_spans or is_blank else _NO_SPANS,
    )


def _read_protobuf(body: bytes) -> tuple[list[Entry], bool]:
    """Return the entries, and whether the request is empty."""
    entries = list(otlp.read_protobuf_request(body))
    for entry in entries:
        if isinstance(entry, Lost) and not entry.alone:
            raise ValueError(entry.why)
    return entries, not body


def _read_json(body: bytes) -> tuple[list[Entry], bool]:
    """Return the entries, and whether the request is empty."""
    if (well_formed := otlp.read_json_text(body)) is not None:
        entries: list[Entry] = list(well_formed)
        return entries, not entries
    try:
        request = loads(body.removeprefix(BOM_UTF8) or b"{}")
    except (ValueError, msgspec.MsgspecError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(request, dict):
        raise ValueError("it is not a JSON object")
    return list(otlp.read_json_request(request)), not request


def _check_ids(entry: Exported | Lost) -> Exported | Lost:
    """Refuse a span whose ids are not OTLP's: 16 bytes for a trace and 8 for a span, in hex."""
    if isinstance(entry, Lost):
        return Lost(entry.why, tuple(filter(_TRACE_ID.fullmatch, entry.trace_ids)))
    if not _TRACE_ID.fullmatch(entry.trace_id):
        return Lost("a traceId is not 16 bytes in hex")
    if not _SPAN_ID.fullmatch(entry.span.id):
        return Lost("a spanId is not 8 bytes in hex", (entry.trace_id,))
    return entry


def _response_to(export: Export, content_type: str) -> bytes:
    """Return an ``ExportTraceServiceResponse``, which is empty if there is nothing to say."""
    reasons = list(dict.fromkeys(shorten(lost.why) for lost in export.refused))
    message = make_encodable("; ".join(reasons[:5]) or export.warning)
    rejected = len(export.refused)
    if not message:
        return b"" if content_type == PROTOBUF else b"{}"
    if content_type == PROTOBUF:  # the same fields as below, by their numbers
        return encode_field(1, encode_field(1, rejected) + encode_field(2, message))
    return dumps({"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": message}})
