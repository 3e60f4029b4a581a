"""The UI's addresses, and the page that each one shows.

A run or an agent has two addresses: its id or name is in the path if it fits one, and otherwise in
the query.
"""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute

from heeler import HeelerError
from heeler_monitor._http import read_body, status_of
from heeler_monitor._store.database import Database
from heeler_monitor._ui.agent_pages import AgentList, AgentPage
from heeler_monitor._ui.rendering import page, problem_page, static_files
from heeler_monitor._ui.run_list import MaskedTexts, RunList
from heeler_monitor._ui.run_page import RunPage, StepPage, StoredRun

_LARGEST_FORM = 4_000_000


class _PageRoute(APIRoute):
    """Shows an error as a page, where the API would answer in JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except HeelerError as error:
                return problem_page(status_of(error), str(error))

        return handle_or_explain


def router(database: Database) -> APIRouter:
    routes = APIRouter(route_class=_PageRoute, include_in_schema=False)
    texts = MaskedTexts(database)

    @routes.get("/")
    def runs(request: Request) -> Response:
        listed = RunList(database, request.query_params)
        origin = str(request.base_url).rstrip("/")
        status_code = 400 if listed.problem else 200
        return page("runs.html", status_code, listed=listed, origin=origin, texts_of=texts.of)

    @routes.get("/run")
    @routes.get("/runs/{id}")
    def run(request: Request) -> Response:
        asked = request.query_params
        stored = StoredRun(database, _parameter(request, "id"), compare="step" not in asked)
        if "step" in asked:
            return page("step_page.html", page=StepPage.asked_for(stored, asked))
        return page("run_page.html", page=RunPage(database, stored, asked))

    @routes.post("/run")
    @routes.post("/runs/{id}")
    def replay(request: Request, posted: Annotated[dict[str, str], Depends(_form)]) -> Response:
        replayed = StepPage.replayed(StoredRun(database, _parameter(request, "id")), posted)
        return page("step_page.html", 400 if replayed.problem else 200, page=replayed)

    @routes.get("/agents")
    def agents(request: Request) -> Response:
        return page("agents.html", page=AgentList(database, request.query_params))

    @routes.get("/agent")
    @routes.get("/agents/{name}")
    def agent(request: Request) -> Response:
        shown = AgentPage(database, _parameter(request, "name"), request.query_params)
        return page("agent.html", page=shown)

    @routes.get("/static/{name}")
    def static(name: str) -> Response:
        file = static_files().get(name)
        if file is None:
            return problem_page(404, f"there is no file named {name!r}")
        forever = {"Cache-Control": "max-age=31536000, immutable"}  # its address has its version
        return Response(file.content, media_type=file.media_type, headers=forever)

    return routes


def _parameter(request: Request, name: str) -> str:
    return str(request.path_params.get(name) or request.query_params.get(name, ""))


async def _form(request: Request) -> dict[str, str]:
    body = await read_body(request, _LARGEST_FORM)
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
