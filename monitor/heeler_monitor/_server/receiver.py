"""``POST /v1/traces``: OTLP over HTTP."""

from fastapi import APIRouter, Request, Response

from heeler_monitor._http import JSON, PROTOBUF, RefusedError, media_type, read_body
from heeler_monitor._server.exports import Export, read_export, response_to
from heeler_monitor._server.guard import is_trusted
from heeler_monitor._server.intake import Intake
from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import BusyError, StoreError
from heeler_monitor._store.receiving import receive
from heeler_otel.otlp import Lost
from heeler_toolkit.internals import warn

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
