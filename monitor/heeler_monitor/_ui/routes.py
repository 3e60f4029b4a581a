"""The UI's addresses, and the page that each one shows."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from heeler import HeelerError
from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import BusyError, NoSuchTraceError, StoreError
from heeler_monitor._ui.rendering import page, problem_page, static_files
from heeler_monitor._ui.run_list import RunList

_STATUS_CODES = {NoSuchTraceError: 404, BusyError: 503, StoreError: 500, HeelerError: 400}


class _PageRoute(APIRoute):
    """Shows an error as a page, where the API would answer in JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except HeelerError as error:
                code = next(code for kind, code in _STATUS_CODES.items() if isinstance(error, kind))
                return problem_page(code, str(error))

        return handle_or_explain


def router(database: Database) -> APIRouter:
    routes = APIRouter(route_class=_PageRoute, include_in_schema=False)

    @routes.get("/")
    def runs(request: Request) -> Response:
        listed = RunList(database, request.query_params)
        origin = str(request.base_url).rstrip("/")
        return page("runs.html", 400 if listed.problem else 200, listed=listed, origin=origin)

    @routes.get("/static/{name}")
    def static(name: str) -> Response:
        if not (file := static_files().get(name)):
            return problem_page(404, f"there is no file named {name!r}")
        forever = {"Cache-Control": "max-age=31536000, immutable"}  # its address has its version
        return Response(file.content, media_type=file.media_type, headers=forever)

    return routes
