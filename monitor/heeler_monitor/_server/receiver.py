"""``POST /v1/traces``: OTLP over HTTP."""

from fastapi import APIRouter, Request, Response

from heeler._registry import warn
from heeler_monitor._http import JSON, PROTOBUF, RefusedError, media_type, read_body
from heeler_monitor._server.exports import Export, read_export, response_to
from heeler_monitor._server.intake import Intake
from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import BusyError, StoreError
from heeler_monitor._store.receiving import receive

_BODY = {"required": True, "content": {JSON: {}, PROTOBUF: {}}}


def router(database: Database, intake: Intake, most_bytes: int) -> APIRouter:
    routes = APIRouter()

    def keep(body: bytes, kind: str) -> Export:
        export = read_export(body, kind)
        try:
            receive(database, [*export.spans, *export.refused])
        except StoreError as error:
            warn(str(error))
            raise BusyError(str(error)) from None  # after a 500, a sender drops its batch
        return export

    @routes.post("/v1/traces", openapi_extra={"requestBody": _BODY})
    async def export_traces(request: Request) -> Response:
        """Take an OTLP ExportTraceServiceRequest. 200 means that its spans are committed."""
        if (kind := media_type(request)) not in (JSON, PROTOBUF):
            raise RefusedError(415, f"the content type must be {PROTOBUF} or {JSON}")
        body = await read_body(request, most_bytes)
        export = await intake.write(len(body), lambda: keep(body, kind))
        return Response(response_to(export, kind), media_type=kind)

    return routes
