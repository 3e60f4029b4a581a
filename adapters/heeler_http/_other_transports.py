"""Noticing a model or an agent that is reached without an HTTP library, and so cannot be read.

Such a model call is recorded with nothing in it but the gap ``steps``. If a framework's own hook
has recorded the same call, assembly merges the two, and the gap goes.

No cassette can stand in for any of this, so it is stopped before it starts.
"""

import re
from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any, Literal, NamedTuple
from uuid import uuid4

from heeler.plugin import Method, Recorder, Span, current_stand_in, has_stand_in
from heeler_http._callers import find_caller
from heeler_http._calls import HOW_TO_RECORD
from heeler_http._exchanges import guard, report_remote_agent
from heeler_http._libraries import Wrap

# The gRPC methods of Google's and xAI's models, those of remote agents, and models' sockets.
_MODEL_RPC = re.compile(
    r"/\w*(?:Generate(?:Content|Answer|Message|Text)|ChatCompletions)$"
    r"|^/xai_api\.(?:Chat/(?:GetCompletion|StartDeferred)|Sample/)"
)
_OTHER_WORK_RPC = re.compile(
    r"^/google\..*/(?:(?:Batch)?Embed(?:Contents?|Text)|Count\w*Tokens|Predict)$|^/xai_api\."
)
_AGENT_RPC = re.compile(
    r"A2AService/Send|ReasoningEngineExecutionService/\w*Query|Sessions/\w*DetectIntent"
)
_MODEL_SOCKET = re.compile(
    r"BidiGenerateContent\w*$|/(?:v\d\w*|openai)/(?:realtime|responses|interactions)$"
)
_LITELLM_MODEL_ROUTES = ("chat_completions", "messages", "responses")


class _Unread(NamedTuple):
    """What is about to be reached in a way that cannot be read."""

    kind: Literal["model", "remote agent", "child agent", "no step"]
    how: str
    advice: str = HOW_TO_RECORD

    @property
    def name(self) -> str:
        return f"a call {self.how}" if self.kind != "remote agent" else f"a call to {self.how}"


_Finder = Callable[..., _Unread | None]
"""Takes a method's own arguments, and says what the method is about to reach."""

_USE_REST = f"use the client's REST transport, or {HOW_TO_RECORD}"
_USE_A_TOOL = 'make that call inside a function that has @heeler.span(NAME, kind="tool")'
_OVER_A_SOCKET = _Unread("model", "over a WebSocket")


def _noticed_by(find: _Finder) -> Wrap:
    """Have what a method reaches stopped by a cassette, or else recorded, before it is called."""

    def notice(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        unread = find(*args, **kwargs) if has_stand_in() else None
        if unread and (stand_in := current_stand_in()):
            stand_in.cannot_stand_in(unread.name, unread.advice, is_tool=False)
        with guard():
            if unread := unread or find(*args, **kwargs):
                _record(unread)

    def wrap(original: Method) -> Method:
        def method(*args: Any, **kwargs: Any) -> Any:
            notice(args, kwargs)
            return original(*args, **kwargs)

        async def async_method(*args: Any, **kwargs: Any) -> Any:
            notice(args, kwargs)
            return await original(*args, **kwargs)

        chosen: Callable[..., Any] = async_method if iscoroutinefunction(original) else method
        return chosen

    return wrap


def _record(unread: _Unread) -> None:
    if unread.kind == "no step" or (recorder := find_caller().recorder()) is None:
        return
    if unread.kind == "model":
        _record_unread_call(recorder, unread)
    elif unread.kind == "remote agent":
        report_remote_agent(recorder, unread.how)
    else:
        recorder.report(
            "steps",
            "the Claude Agent SDK ran an agent in another process; save the messages that it "
            "yields, and check those with heeler.load",
        )


def _record_unread_call(recorder: Recorder, unread: _Unread) -> None:
    """Record a model call that has only a gap.

    This is done once for each parent span, since a socket sends many messages for one call.
    """
    parent = recorder.enclosing()
    recorded = recorder.state.setdefault("http.unread", set())
    parent_id = parent.id if parent else None
    if parent_id not in recorded:
        recorded.add(parent_id)
        why = f"a model was called {unread.how}, so its reply was not recorded; {unread.advice}"
        span = Span(id=uuid4().hex, kind="llm", name="model call", gaps={"steps": why})
        recorder.end(recorder.start(span, enter=False))


def _rpc(stub: Any, *_: Any, **__: Any) -> _Unread | None:
    method = stub._method.decode(errors="replace")
    if _MODEL_RPC.search(method):
        return _Unread("model", "over gRPC", _USE_REST)
    if _AGENT_RPC.search(method):
        return _Unread("remote agent", f"a gRPC server ({method})", _USE_A_TOOL)
    return _Unread("no step", "over gRPC", _USE_REST) if _OTHER_WORK_RPC.search(method) else None


def _connecting(*args: Any, **kwargs: Any) -> _Unread | None:
    """Notice a model's socket before it is opened, since opening it takes a key."""
    urls = (str(each) for each in (*args[:2], kwargs.get("uri"), kwargs.get("url")))
    is_models = any(_MODEL_SOCKET.search(url.partition("?")[0]) for url in urls)
    return _OVER_A_SOCKET._replace(kind="no step") if is_models else None


def _frame(protocol: Any, *_: Any, **__: Any) -> _Unread | None:
    """Notice a message sent with ``websockets``. Only a client's connection has a URI."""
    uri = getattr(protocol, "uri", None) or getattr(protocol, "wsuri", None)
    return _OVER_A_SOCKET if uri is not None and _MODEL_SOCKET.search(uri.path) else None


def _aiohttp_message(socket: Any, *_: Any, **__: Any) -> _Unread | None:
    return _OVER_A_SOCKET if _MODEL_SOCKET.search(socket._response.url.path) else None


def _openai_message(*_: Any, **__: Any) -> _Unread:
    return _OVER_A_SOCKET


def _native_call(*, native_call: Any = None, context: Any = None, **_: Any) -> _Unread | None:
    if native_call is None or getattr(context, "route", None) not in _LITELLM_MODEL_ROUTES:
        return None
    return _Unread("model", "by LiteLLM's compiled client", "use litellm.completion or acompletion")


def _claude_code(*_: Any, **__: Any) -> _Unread:
    return _Unread("child agent", "by the Claude Agent SDK", _USE_A_TOOL)


def _each(find: _Finder, *methods: str) -> dict[str, Wrap]:
    return dict.fromkeys(methods, _noticed_by(find))


PATCHES: dict[str, dict[str, Wrap]] = {
    "grpc._channel": _each(
        _rpc,
        "_UnaryUnaryMultiCallable.__call__",
        "_UnaryUnaryMultiCallable.with_call",
        "_UnaryUnaryMultiCallable.future",
        "_UnaryStreamMultiCallable.__call__",
        "_SingleThreadedUnaryStreamMultiCallable.__call__",
        "_StreamStreamMultiCallable.__call__",
    ),
    "grpc.aio._channel": _each(
        _rpc,
        "UnaryUnaryMultiCallable.__call__",
        "UnaryStreamMultiCallable.__call__",
        "StreamStreamMultiCallable.__call__",
    ),
    "websockets.protocol": _each(_frame, "Protocol.send_text", "Protocol.send_binary"),
    "websockets.asyncio.client": _each(_connecting, "connect.__init__"),
    "websockets.sync.client": _each(_connecting, "connect"),
    "aiohttp.client": _each(_connecting, "ClientSession._ws_connect"),
    "aiohttp.client_ws": _each(
        _aiohttp_message,
        "ClientWebSocketResponse.send_str",
        "ClientWebSocketResponse.send_bytes",
    ),
    # The SDK's connection may go to a gateway at any path.
    "openai._websocket_connection": _each(
        _openai_message, "WebSocketConnectionBase._send", "AsyncWebSocketConnectionBase._send"
    ),
    "litellm.rust_bridge.runtime": _each(_native_call, "attempt", "aattempt"),
    "claude_agent_sdk._internal.transport.subprocess_cli": _each(
        _claude_code, "SubprocessCLITransport.connect", "SubprocessCLITransport.write"
    ),
}
"""By module, the methods to patch."""
