"""The REST API, under ``/api/traces``.

A trace is sent in its stored form, and an analysis as ``heeler analyze`` writes it. The models here
describe the requests and answers in ``/openapi.json``, so their names and docstrings are public.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

import heeler
from heeler_monitor._http import JSON, MEBIBYTE, RefusedError, media_type, read_body
from heeler_monitor._server.access import is_trusted
from heeler_monitor._server.responses import describe_invalid, json_response
from heeler_monitor._server.workers import WriteQueue
from heeler_monitor._store import queries
from heeler_monitor._store.database import Database
from heeler_monitor._store.saving import save
from heeler_monitor._store.store import Store
from heeler_toolkit.internals import (
    BytesInMemory,
    Reader,
    ReadOptions,
    describe_bad_records,
    earlier_runs,
    moment,
    to_line,
)

_JSON_LINES = ("application/jsonl", "application/x-ndjson")
_Moment = Annotated[str | None, Field(description="Such as 2h, 7d or 2026-03-14T09:00.")]


@dataclass
class Ingested:
    """``problems`` has the records that were not read, and the runs that were refused."""

    ids: list[str]
    added: int
    updated: int
    unchanged: int
    problems: list[str]


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str | None = None
    action: str | None = None
    status: str | None = None
    since: _Moment = None
    until: _Moment = None
    before: Annotated[str | None, Field(description="The `next` of the page before.")] = None
    finding: Annotated[str | None, Field(description="A rule's id.")] = None
    search: str | None = None
    limit: Annotated[int, Field(ge=1, le=1000)] = 100


class Summary(BaseModel):
    id: str
    time: datetime
    agent: str | None
    action: str | None
    status: str
    error: str | None
    duration_ms: float | None
    tokens: int | None
    tool_calls: int | None
    input: str | None


class Page(BaseModel):
    traces: list[Summary]
    next: str | None


class Overrides(BaseModel):
    model_config = ConfigDict(extra="forbid")

    overrides: Annotated[dict[str, Any], Field(description="New values, by SPAN.KEY.")]
    allow_unsafe: bool = False


class Problem(BaseModel):
    message: str


def router(database: Database, writes: WriteQueue, max_body_bytes: int) -> APIRouter:
    routes = APIRouter(prefix="/api/traces", responses={"default": {"model": Problem}})
    store = Store(database)

    @routes.post("", response_model=Ingested, openapi_extra=_request_body({}, JSON, *_JSON_LINES))
    async def add_traces(request: Request) -> Response:
        """Store runs in any JSON format that Heeler reads. A bad one costs only itself."""
        if media_type(request) not in (JSON, *_JSON_LINES):
            raise RefusedError(415, f"the content type must be {JSON} or {_JSON_LINES[0]}")
        body = await read_body(request, max_body_bytes)
        work = partial(_ingest, database, body, add_only=not is_trusted(request))
        return json_response(await writes.write(len(body), work))

    @routes.get("", response_model=Page)
    def list_traces(filters: Annotated[Filters, Query()]) -> Response:
        """List runs, newest first."""
        return json_response(_page(database, filters))

    @routes.get("/{id:path}/analysis")
    def analyze_trace(id: str, against: str | None = None) -> Response:
        """Rank a run's suspects, against its agent's earlier runs or the good run named."""
        trace = store.get_trace(id)
        baseline, history = earlier_runs(store, trace)
        good = baseline if against is None else store.get_trace(against)
        return json_response(heeler.analyze(trace, against=good, history=history).to_dict())

    @routes.post(
        "/{id:path}/replay", openapi_extra=_request_body(Overrides.model_json_schema(), JSON)
    )
    def replay_trace(id: str, wanted: Annotated[Overrides, Depends(_read_overrides)]) -> Response:
        """Change steps in a copy of a run, and see which findings change. Nothing is stored."""
        trace = store.get_trace(id)
        done = heeler.replay(trace, wanted.overrides, allow_unsafe=wanted.allow_unsafe)
        return json_response(done.to_dict())

    @routes.get("/{id:path}")
    def get_trace(id: str) -> Response:
        """Fetch a run. The start of its id will do."""
        return Response(to_line(store.get_trace(id)), media_type=JSON)

    return routes


async def _read_overrides(request: Request) -> Overrides:
    try:
        return Overrides.model_validate_json(await read_body(request, 16 * MEBIBYTE))
    except ValidationError as error:
        raise RefusedError(400, describe_invalid(error.errors())) from None


def _ingest(database: Database, body: bytes, *, add_only: bool) -> Ingested:
    """Store the runs in a body, which may be in any format that a file could have."""
    is_named = True  # read it like a file that a user names, which is never skipped
    reader = Reader([(BytesInMemory(body, "the body"), is_named)], ReadOptions())
    saved = save(database, reader.map(lambda trace: trace), add_only=add_only)
    problems = [*describe_bad_records(reader.losses.records), *saved.refused]
    if not saved.ids:
        raise RefusedError(409 if saved.refused else 400, "; ".join(problems))
    return Ingested(saved.ids, saved.added, saved.updated, saved.unchanged, problems)


def _page(database: Database, filters: Filters) -> dict[str, Any]:
    wanted = filters.model_dump()
    wanted["limit"] += 1  # to learn whether there is another page
    for key in ("since", "until"):
        if wanted[key]:
            wanted[key] = moment(wanted[key])
    found = queries.list_runs(database, queries.Query(**wanted))
    shown = found[: filters.limit]
    has_more = len(found) > len(shown)
    return {"traces": [run._asdict() for run in shown], "next": shown[-1].id if has_more else None}


def _request_body(schema: dict[str, Any], *media_types: str) -> dict[str, Any]:
    """Describe for OpenAPI a body that the route reads itself."""
    content = {kind: {"schema": schema} for kind in media_types}
    return {"requestBody": {"required": True, "content": content}}
