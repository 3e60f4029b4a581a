"""One request and its response, whichever library carries them.

`_begin` decides what a request is: a model call, an agent that runs elsewhere, or nothing of
interest. One library often sends through another, so a request in flight is not recorded again.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from heeler.plugin import Recorder, current_recorder, current_stand_in
from heeler_http import _routes
from heeler_http._callers import ANY_CLIENT, find_caller
from heeler_http._calls import ModelCall
from heeler_http._framing import json_in
from heeler_payloads.values import Json, mapping


class Request(NamedTuple):
    """A POST request. Its headers are never looked at."""

    url: str
    content: bytes | None
    """None if the body cannot be seen without using it up."""
    is_in_process: bool = False
    """The server is an application in this process, so the hooks see what it does."""


class Library(NamedTuple):
    """How to read the arguments and the result of the method by which a library sends."""

    request: Callable[..., Request | None]
    """Takes the method's own arguments. Returns None for any method but POST."""
    observe: Callable[[Any, ModelCall], None]


class _InFlight(NamedTuple):
    request: Request
    call: ModelCall


_in_flight: ContextVar[Sequence[_InFlight]] = ContextVar("heeler.http", default=())
"""A list of the one request being sent.

The list is emptied afterwards, because a connection pool's timers keep a copy of the context.
"""


def guard() -> AbstractContextManager[None]:
    """Keep errors from the agent, for work that is done before the client is known."""
    for hook in (ANY_CLIENT, None):
        if recorder := current_recorder(hook, is_step=False):
            return recorder.guard()
    return suppress(Exception)


def mark_call_in_flight(source: str) -> None:
    """Note on the span of the request being sent that a cassette or a mock has answered it."""
    for sent in _in_flight.get():
        if not sent.request.is_in_process:  # or else the answered request is one that the app made
            sent.call.mark(source)


def report_remote_agent(recorder: Recorder, place: str) -> None:
    recorder.report(
        "steps",
        f"an agent's steps were taken out of sight, by {place}; export that agent's own trace and "
        "check it, or run the agent in this process",
    )


class Exchange:
    """Goes around a library's method for sending. Nothing that fails here reaches the agent."""

    def __init__(self, library: Library, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._library = library
        self._sent: _InFlight | None = None
        with guard():
            request = library.request(*args, **kwargs)
            if request and (call := _begin(request)):
                self._sent = _InFlight(request, call)

    def __enter__(self) -> Self:
        if self._sent:
            self._holder = [self._sent]
            self._token = _in_flight.set(self._holder)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._sent:
            self._holder.clear()
            with suppress(ValueError):  # a dropped coroutine is closed in another context
                _in_flight.reset(self._token)
            if error is not None:
                self._sent.call.close(error)

    @property
    def has_call(self) -> bool:
        return self._sent is not None

    def observe(self, response: Any) -> Any:
        """Start to observe a response, and return it."""
        if self._sent:
            with self._sent.call.recorder.guard():
                self._library.observe(response, self._sent.call)
        return response


def _begin(request: Request) -> ModelCall | None:
    """Start a model call if the request may be one, and report an agent that runs elsewhere."""
    outer = next(iter(_in_flight.get()), None)
    if outer and not outer.request.is_in_process and outer.request.content == request.content:
        return None  # one library is sending through another
    url = urlsplit(request.url)
    host = url.hostname or ""
    path = url.path.rstrip("/")
    if current_recorder(None, is_step=False) is None:
        _note_step_outside_capture(host, path, request.content or b"")
        return None
    body = mapping(json_in(request.content or b""))
    if not (_routes.is_known_address(path) or _routes.may_be_model_request(body)):
        return None
    caller = find_caller()
    if place := _routes.remote_agent(path, body, caller.client):
        if not request.is_in_process and (recorder := caller.recorder()):
            report_remote_agent(recorder, place)
        return None
    if address := _routes.toolless_model(path, body, caller.client):
        if recorder := caller.recorder():
            for gap in ("model_calls", "usage"):
                recorder.report(gap, f"a model was called at {address}, which is not recorded")
        return None
    route = _routes.route_of(host, path, body, caller.client)
    if route is None or (recorder := caller.recorder(is_step=route.is_certain)) is None:
        return None
    # A client's own mock has its reply checked only as that is recorded.
    if not request.is_in_process and (stand_in := current_stand_in()) and stand_in.needs_no_trace:
        return None  # reading a long stream would take longer than replaying it
    if outer and outer.request.is_in_process and route.is_certain:
        # The outer request went to the agent under test, and this is that agent's model call.
        outer.call.withdraw()
    return ModelCall(recorder, route, (host, path), body, caller.entry)


def _note_step_outside_capture(host: str, path: str, content: bytes) -> None:
    """Tell any open capture that a step is being made outside it, as it may have missed the step.

    Asking for a recorder is what tells it. The body is parsed only if the address leaves a doubt.
    """
    if not _routes.is_known_address(path):
        return
    caller = find_caller()

    def is_step(body: Json) -> bool:
        route = _routes.route_of(host, path, body, caller.client)
        return bool((route and route.is_certain) or _routes.remote_agent(path, body, caller.client))

    if is_step({}) or is_step(mapping(json_in(content))):
        caller.recorder()
