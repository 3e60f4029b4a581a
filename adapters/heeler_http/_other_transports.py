"""Noticing a model or an agent that is reached without an HTTP library, and so cannot be read.

Such a model call is recorded with nothing in it but the gap ``steps``. If a framework's own hook
has recorded the same call, assembly merges the two, and the gap goes.
"""

import re
from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any
from uuid import uuid4

from heeler.plugin import Method, Span
from heeler_http._callers import find_caller
from heeler_http._calls import HOW_TO_RECORD
from heeler_http._exchanges import guard, report_remote_agent
from heeler_http._libraries import Wrap

# The gRPC methods of Google's and xAI's models, those of remote agents, and models' sockets.
_MODEL_RPC = re.compile(
    r"/\w*(?:Generate(?:Content|Answer|Message|Text)|ChatCompletions)$"
    r"|^/xai_api\.(?:Chat/(?:GetCompletion|StartDeferred)|Sample/)"
)
_AGENT_RPC = re.compile(
    r"A2AService/Send|ReasoningEngineExecutionService/\w*Query|Sessions/\w*DetectIntent"
)
_MODEL_SOCKET = re.compile(
    r"BidiGenerateContent\w*$|/(?:v\d\w*|openai)/(?:realtime|responses|interactions)$"
)
_LITELLM_MODEL_ROUTES = ("chat_completions", "messages", "responses")


def noticed_by(notice: Method) -> Wrap:
    """Have ``notice`` called before a method, with the same arguments."""

    def notify(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with guard():
            notice(*args, **kwargs)

    def wrap(original: Method) -> Method:
        def method(*args: Any, **kwargs: Any) -> Any:
            notify(args, kwargs)
            return original(*args, **kwargs)

        async def async_method(*args: Any, **kwargs: Any) -> Any:
            notify(args, kwargs)
            return await original(*args, **kwargs)

        chosen: Callable[..., Any] = async_method if iscoroutinefunction(original) else method
        return chosen

    return wrap


def _record_unread_call(how: str, advice: str = HOW_TO_RECORD) -> None:
    """Record a model call that has only a gap.

    This is done once for each parent span, since a socket sends many messages for one call.
    """
    if (recorder := find_caller().recorder()) is None:
        return
    parent = recorder.enclosing()
    recorded = recorder.state.setdefault("http.unread", set())
    parent_id = parent.id if parent else None
    if parent_id not in recorded:
        recorded.add(parent_id)
        why = f"a model was called {how}, so its reply was not recorded; {advice}"
        span = Span(id=uuid4().hex, kind="llm", name="model call", gaps={"steps": why})
        recorder.end(recorder.start(span, enter=False))


def _notice_rpc(stub: Any, *_: Any, **__: Any) -> None:
    method = stub._method.decode(errors="replace")
    if _MODEL_RPC.search(method):
        _record_unread_call("over gRPC", f"use the client's REST transport, or {HOW_TO_RECORD}")
    elif _AGENT_RPC.search(method) and (recorder := find_caller().recorder()):
        report_remote_agent(recorder, f"a gRPC server ({method})")


def _notice_frame(protocol: Any, *_: Any, **__: Any) -> None:
    """Notice a message sent with ``websockets``. Only a client's connection has a URI."""
    uri = getattr(protocol, "uri", None) or getattr(protocol, "wsuri", None)
    if uri is not None and _MODEL_SOCKET.search(uri.path):
        _notice_model_socket()


def _notice_aiohttp_socket(socket: Any, *_: Any, **__: Any) -> None:
    if _MODEL_SOCKET.search(socket._response.url.path):
        _notice_model_socket()


def _notice_model_socket(*_: Any, **__: Any) -> None:
    _record_unread_call("over a WebSocket")


def _notice_native_call(*, native_call: Any = None, context: Any = None, **_: Any) -> None:
    if native_call is not None and getattr(context, "route", None) in _LITELLM_MODEL_ROUTES:
        _record_unread_call("by LiteLLM's compiled client", "use litellm.completion or acompletion")


def _notice_claude_code(*_: Any, **__: Any) -> None:
    if recorder := find_caller().recorder():
        recorder.report(
            "steps",
            "the Claude Agent SDK ran an agent in another process; save the messages that it "
            "yields, and check those with heeler.load",
        )


def _each(notice: Method, *methods: str) -> dict[str, Wrap]:
    return dict.fromkeys(methods, noticed_by(notice))


PATCHES: dict[str, dict[str, Wrap]] = {
    "grpc._channel": _each(
        _notice_rpc,
        "_UnaryUnaryMultiCallable.__call__",
        "_UnaryUnaryMultiCallable.with_call",
        "_UnaryUnaryMultiCallable.future",
        "_UnaryStreamMultiCallable.__call__",
        "_SingleThreadedUnaryStreamMultiCallable.__call__",
        "_StreamStreamMultiCallable.__call__",
    ),
    "grpc.aio._channel": _each(
        _notice_rpc,
        "UnaryUnaryMultiCallable.__call__",
        "UnaryStreamMultiCallable.__call__",
        "StreamStreamMultiCallable.__call__",
    ),
    "websockets.protocol": _each(_notice_frame, "Protocol.send_text", "Protocol.send_binary"),
    "aiohttp.client_ws": _each(
        _notice_aiohttp_socket,
        "ClientWebSocketResponse.send_str",
        "ClientWebSocketResponse.send_bytes",
    ),
    # The SDK's connection may go to a gateway at any path.
    "openai._websocket_connection": _each(
        _notice_model_socket, "WebSocketConnectionBase._send", "AsyncWebSocketConnectionBase._send"
    ),
    "litellm.rust_bridge.runtime": _each(_notice_native_call, "attempt", "aattempt"),
    "claude_agent_sdk._internal.transport.subprocess_cli": _each(
        _notice_claude_code, "SubprocessCLITransport.connect", "SubprocessCLITransport.write"
    ),
}
"""By module, the methods to patch."""
