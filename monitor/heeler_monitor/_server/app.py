"""The application that ``heeler serve`` runs, and listening for it on a port.

Every error that Heeler expects is answered in the form that its sender reads. A sender without the
token is not told the name of a failing store, which is logged instead.
"""

import gc
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from heeler import HeelerError
from heeler_monitor import _ui
from heeler_monitor._http import MEBIBYTE, RefusedError, status_of
from heeler_monitor._server import api, receiver
from heeler_monitor._server.access import Guard, SignIns, is_trusted
from heeler_monitor._server.responses import describe_invalid, refusal
from heeler_monitor._server.workers import Indexer, WriteQueue
from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import StoreError
from heeler_monitor._store.tables import runs
from heeler_monitor._tokens import Token
from heeler_toolkit.internals import warn

_SECONDS_TO_FINISH = 10
# Longer than an exporter's pause between batches, or it would send into a closing connection.
_SECONDS_KEPT_ALIVE = 75


def create_app(
    database: Database, *, token: Token | None = None, max_body_bytes: int = 64 * MEBIBYTE
) -> FastAPI:
    """Build the application. Without a token it makes one, so none is ever open to read."""
    token = token or Token()
    writes = WriteQueue(database)
    sign_ins = SignIns(token)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        indexer = Indexer(database, writes)
        indexer.start()
        yield
        token.remove_file()  # here, since uvicorn re-raises its signal and never returns
        writes.close()
        indexer.stop()

    app = FastAPI(
        title="Heeler",
        version=version("heeler"),
        lifespan=lifespan,
        docs_url=None,  # these pages load their scripts from a CDN
        redoc_url=None,
        # Where OTEL_* names this server, its own spans would come back to it without end.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.include_router(receiver.router(database, writes, max_body_bytes))

    @app.get("/health")
    def health() -> dict[str, str]:
        """Say that the store can be read. This needs no token."""
        try:
            with database.reading() as connection:
                connection.execute(runs.select().limit(0))
        except StoreError as error:
            warn(str(error))
            raise RefusedError(503, "the store cannot be read") from None
        return {"status": "ok"}

    app.include_router(api.router(database, writes, max_body_bytes))
    app.include_router(_ui.router(database))
    app.include_router(sign_ins.router())
    for kind in (HeelerError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(Guard, token=token, sign_ins=sign_ins)
    return app


async def _answer_error(request: Request, error: Exception) -> Response:
    match error:
        case StoreError() if not is_trusted(request):
            warn(str(error))
            return refusal(request, status_of(error), "the store cannot take runs now")
        case HeelerError():
            return refusal(request, status_of(error), str(error))
        case RequestValidationError():
            return refusal(request, 400, describe_invalid(error.errors()))
        case HTTPException():
            response = refusal(request, error.status_code, error.detail)
            response.headers.update(error.headers or {})
            return response
    return refusal(request, 400, "the request was cut off")


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        message = getattr(error, "strerror", None) or str(error)
        why = message.partition(" (")[0]  # Python repeats the address in brackets
        raise HeelerError(f"cannot listen on {host}, port {port}: {why}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve_until_stopped(app: FastAPI, listener: socket.socket) -> None:
    """Answer requests until SIGINT or SIGTERM."""
    config = uvicorn.Config(
        app,
        log_level=logging.WARNING,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=_SECONDS_KEPT_ALIVE,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    gc.freeze()  # spare the garbage collector from scanning the imported modules again and again
    uvicorn.Server(config).run([listener])
