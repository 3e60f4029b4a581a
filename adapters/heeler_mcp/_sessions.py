"""Handing an MCP client's tool calls to the stand-in.

Every client that is built on the SDK ends in ``ClientSession.call_tool``, so that is where a call
is replaced. The session still connects and lists its tools. Outside a cassette or a mock nothing
happens here, and a plain capture gets no span.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any
from uuid import uuid4
from weakref import WeakSet

from mcp.client.session import ClientSession
from mcp.types import CallToolRequest, CallToolResult

from heeler.plugin import (
    Method,
    Span,
    ToolUse,
    current_recorder,
    current_stand_in,
    instances_of,
    patch,
    set_within,
    snapshot,
)
from heeler_mcp.results import tool_result
from heeler_payloads import mcp_failed, result_text

_ADAPTER = "mcp"

_may_send: ContextVar[bool] = ContextVar("heeler.mcp.may_send", default=False)
"""The stand-in has let the running call through."""


def install() -> None:
    patch(ClientSession, "__init__", _wrap_init)
    patch(ClientSession, "list_tools", _wrap_list_tools)
    patch(ClientSession, "call_tool", _wrap_call_tool)
    patch(ClientSession, "send_request", _wrap_send_request)


def listed_tools() -> list[str]:
    """Name the tools that the open sessions have listed, which may have been before the block."""
    return [name for each in list(_sessions()) if _is_open(each) for name in _schemas_of(each)]


@cache
def _sessions() -> "WeakSet[ClientSession]":
    """Return every session. Memory is searched once, and those made later add themselves."""
    return WeakSet(instances_of(ClientSession))


def _is_open(session: Any) -> bool:
    tasks = getattr(session, "_task_group", None)
    return tasks is not None and not tasks.cancel_scope.cancel_called


def _schemas_of(session: ClientSession) -> dict[str, Any]:
    """Return the output schema of each tool that a session has listed."""
    return dict(getattr(session, "_tool_output_schemas", {}))


def _wrap_init(original: Method) -> Method:
    def init(session: ClientSession, *args: Any, **kwargs: Any) -> None:
        original(session, *args, **kwargs)
        if _sessions.cache_info().currsize:
            _sessions().add(session)

    return init


def _wrap_list_tools(original: Method) -> Method:
    """Cover tools as they are listed, since a program may open a new session for each call."""

    async def list_tools(*args: Any, **kwargs: Any) -> Any:
        listing = await original(*args, **kwargs)
        if stand_in := current_stand_in():
            stand_in.cover(tool.name for tool in listing.tools)
        return listing

    return list_tools


def _wrap_call_tool(original: Method) -> Method:
    async def call_tool(
        session: ClientSession, name: str, arguments: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        call = partial(original, session, name, arguments, *args, **kwargs)
        if (stand_in := current_stand_in()) is None:
            return await call()

        async def send() -> Any:
            with set_within(_may_send, True):
                return await call()

        use = ToolUse(
            name,
            arguments or {},
            context=kwargs.get("input_responses"),
            may_be_renamed=True,
            from_plain=partial(tool_result, output_schema=_schemas_of(session).get(name)),
        )
        with _span_for(use) as span:
            result = await stand_in.arun_tool(use, send)
            _read_result(span, result)
        return result

    return call_tool


def _wrap_send_request(original: Method) -> Method:
    """Stop a call that goes around ``call_tool``, as one that starts a task does."""

    async def send_request(session: ClientSession, request: Any, *args: Any, **kwargs: Any) -> Any:
        message = getattr(request, "root", request)  # version 1 wraps it
        is_unasked = isinstance(message, CallToolRequest) and not _may_send.get()
        if is_unasked and (stand_in := current_stand_in()):
            stand_in.cannot_stand_in(message.params.name, "call it with the session's call_tool")
        return await original(session, request, *args, **kwargs)

    return send_request


@contextmanager
def _span_for(use: ToolUse) -> Iterator[Span]:
    """Record a call, so that the trace can say that it was replayed or mocked.

    A call inside another tool's span is that tool's own work, and is not counted beside it.
    """
    span = Span(id=uuid4().hex, kind="mcp", name=snapshot(use.name), input=snapshot(use.arguments))
    recorder = current_recorder(_ADAPTER)
    around = recorder.enclosing() if recorder else None
    span.parent_id = around.id if around else None
    while recorder and around and around.kind not in ("tool", "mcp", "agent"):
        around = recorder.find(around.parent_id)
    if recorder is None or (around and around.kind != "agent"):
        yield span
        return
    recorder.start(span)
    try:
        yield span
    except BaseException as error:
        recorder.end(span, error)
        raise
    recorder.end(span)


def _read_result(span: Span, result: Any) -> None:
    if not isinstance(result, CallToolResult):
        span.kind = "custom"  # the server wants more input, and the client will call again
        return
    data = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    text = result_text(data["content"])
    if mcp_failed(data):
        span.status = "error"
        span.error = text
    else:
        span.output = text or data.get("structuredContent", "")
