"""Patching the two methods that every request of every OpenAI client passes through.

``request`` starts a model call and hears of its failure. ``_process_response`` gets the HTTP
response before the SDK parses it, so every way of reading a reply is recorded alike.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

from openai._base_client import AsyncAPIClient, SyncAPIClient

from heeler.plugin import Recorder, current_recorder
from heeler_openai._patching import Method, patch
from heeler_openai._sdk import calls
from heeler_openai._sdk.bodies import observe

_in_flight: ContextVar[calls.ModelCall | None] = ContextVar("heeler.openai", default=None)


@cache
def install() -> None:
    for client, wrap in ((SyncAPIClient, _request), (AsyncAPIClient, _async_request)):
        patch(client, "_process_response", _process_response)
        patch(client, "request", wrap)
    with suppress(ImportError):  # older versions have no such module
        sockets = import_module("openai._websocket_connection")
        for name in ("WebSocketConnectionBase", "AsyncWebSocketConnectionBase"):
            if hasattr(connection := getattr(sockets, name, None), "_send"):
                patch(connection, "_send", _send_on_socket)


def _request(original: Method) -> Method:
    def request(client: Any, *args: Any, **kwargs: Any) -> Any:
        if (recorder := current_recorder(calls.NAME)) is None:
            return original(client, *args, **kwargs)
        with _recorded(recorder, client, args, kwargs):
            return original(client, *args, **kwargs)

    return request


def _async_request(original: Method) -> Method:
    async def request(client: Any, *args: Any, **kwargs: Any) -> Any:
        if (recorder := current_recorder(calls.NAME)) is None:
            return await original(client, *args, **kwargs)
        with _recorded(recorder, client, args, kwargs):
            return await original(client, *args, **kwargs)

    return request


def _process_response(original: Method) -> Method:
    def process_response(client: Any, *args: Any, **kwargs: Any) -> Any:
        if call := _in_flight.get():
            with call.recorder.guard():
                call.answered(retries=kwargs.get("retries_taken", 0))
                observe(kwargs["response"], call, streamed=kwargs["stream"])
        return original(client, *args, **kwargs)

    return process_response


def _send_on_socket(original: Method) -> Method:
    def send(*args: Any, **kwargs: Any) -> Any:
        if recorder := current_recorder(calls.NAME):
            recorder.report("steps", "a model was called over a WebSocket; only HTTP is recorded")
        return original(*args, **kwargs)

    return send


@contextmanager
def _recorded(
    recorder: Recorder, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Iterator[None]:
    call = None
    with recorder.guard():
        call = calls.begin(recorder, client, kwargs.get("options") or args[1])
    token = _in_flight.set(call)
    try:
        yield
    except BaseException as error:
        if call:
            call.close(error)
        raise
    finally:
        with suppress(ValueError):  # a dropped coroutine is closed in another context
            _in_flight.reset(token)
