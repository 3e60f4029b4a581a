"""WRITE THIS DOCSTRING."""

import re
from typing import NamedTuple

import msgspec
from fastapi import APIRouter, Request, Response

from heeler_monitor._http import JSON, PROTOBUF, RefusedError, media_type, read_body
from heeler_monitor._server.access import is_trusted
from heeler_monitor._server.workers import Intake
from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import BusyError, StoreError
from heeler_monitor._store.receiving import receive
from heeler_otel import otlp
from heeler_otel.otlp import MALFORMED, Entry, Exported, Lost, cause, encode_field
from heeler_toolkit.internals import dumps, loads, make_encodable, shorten, warn

# FORMER MODULE exports: An OTLP export request, and the response to it.

_TRACE_ID, _SPAN_ID = re.compile("[0-9a-f]{32}"), re.compile("[0-9a-f]{16}")
_NO_SPANS = "the request holds no spans; an ExportTraceServiceRequest has them in resourceSpans"


class Export(NamedTuple):
    spans: list[Exported]
    refused: list[Lost]
    warning: str = ""


def read_export(body: bytes, media_type: str) -> Export:
    """A bad span is refused alone. If the request around the spans is broken, all of it is."""
    try:
        entries, warning = _protobuf(body) if media_type == PROTOBUF else _json(body)
    except RecursionError:
        raise RefusedError(400, "the request is nested too deeply") from None
    except MALFORMED as error:
        raise RefusedError(400, f"the request cannot be decoded: {cause(error)}") from None
    checked = [_checked(entry) for entry in entries if isinstance(entry, Exported | Lost)]
    spans = [entry for entry in checked if isinstance(entry, Exported)]
    return Export(spans, [entry for entry in checked if isinstance(entry, Lost)], warning)


def response_to(export: Export, media_type: str) -> bytes:
    """Return an ``ExportTraceServiceResponse``, which is empty if there is nothing to say."""
    reasons = list(dict.fromkeys(shorten(lost.why) for lost in export.refused))
    message, rejected = (
        make_encodable("; ".join(reasons[:5]) or export.warning),
        len(export.refused),
    )
    if media_type == PROTOBUF:
        partial = encode_field(1, rejected) + encode_field(2, message)
        return encode_field(1, partial) if message else b""
    said = {"rejectedSpans": str(rejected), "errorMessage": message}
    return dumps({"partialSuccess": said} if message else {})


def _protobuf(body: bytes) -> tuple[list[Entry], str]:
    entries = list(otlp.read_protobuf_request(body))
    for entry in entries:
        if isinstance(entry, Lost) and not entry.alone:
            raise ValueError(entry.why)
    return entries, "" if any(isinstance(e, Exported) for e in entries) or not body else _NO_SPANS


def _json(body: bytes) -> tuple[list[Entry], str]:
    if (usual := otlp.read_usual_request(body)) is not None:
        return list(usual), ""
    try:
        request = loads(body.removeprefix(b"\xef\xbb\xbf") or b"{}")
    except (ValueError, msgspec.MsgspecError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(request, dict):
        raise ValueError("it is not a JSON object")
    entries = list(otlp.read_json_request(request))
    is_other = request and not any(isinstance(entry, Exported) for entry in entries)
    return entries, _NO_SPANS if is_other else ""


def _checked(entry: Exported | Lost) -> Exported | Lost:
    """Files may have ids of any shape, but the protocol's are of 16 and 8 bytes."""
    if isinstance(entry, Lost):
        return Lost(entry.why, tuple(filter(_TRACE_ID.fullmatch, entry.trace_ids)))
    if not _TRACE_ID.fullmatch(entry.trace_id):
        return Lost("a traceId is not 16 bytes in hex")
    if not _SPAN_ID.fullmatch(entry.span.id):
        return Lost("a spanId is not 8 bytes in hex", (entry.trace_id,))
    return entry


# FORMER MODULE receiver: ``POST /v1/traces``: OTLP over HTTP.

_BODY = {"required": True, "content": {JSON: {}, PROTOBUF: {}}}
_STORED_WHOLE = Lost("a run with this traceId is stored whole; to add to it, send the token")


def router(database: Database, intake: Intake, most_bytes: int) -> APIRouter:
    routes = APIRouter()

    def keep(body: bytes, kind: str, *, add_only: bool) -> Export:
        export = read_export(body, kind)
        try:
            closed = receive(database, [*export.spans, *export.refused], add_only=add_only)
        except StoreError as error:
            warn(str(error))
            raise BusyError(str(error)) from None  # after a 500, a sender drops its batch
        export.refused.extend(_STORED_WHOLE for span in export.spans if span.trace_id in closed)
        return export

    @routes.post("/v1/traces", openapi_extra={"requestBody": _BODY})
    async def export_traces(request: Request) -> Response:
        """Take an OTLP ExportTraceServiceRequest. 200 means that its spans are committed."""
        if (kind := media_type(request)) not in (JSON, PROTOBUF):
            raise RefusedError(415, f"the content type must be {PROTOBUF} or {JSON}")
        body = await read_body(request, most_bytes)
        add_only = not is_trusted(request)
        export = await intake.write(len(body), lambda: keep(body, kind, add_only=add_only))
        return Response(response_to(export, kind), media_type=kind)

    return routes
