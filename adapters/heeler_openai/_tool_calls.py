"""Describing each kind of the Agents SDK's tool calls to the stand-in.

Each ``for_`` function takes a tool and what it runs, and returns a function to run in its place.
That looks for the stand-in when it is called, since the SDK may keep it across a pause.

``@function_tool`` leaves the user's function in a closure, inside the code that validates the
arguments and handles failures. A call runs a copy of that code which closes over a replacement, so
all of it really runs, and the tool that other threads share is left alone.
"""

import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial, wraps
from types import CellType, FunctionType
from typing import Any, NoReturn

from heeler import HeelerError
from heeler.plugin import (
    Method,
    ToolUse,
    as_text,
    current_stand_in,
    parse_json,
    set_within,
    snapshot,
)

_MCP_MODULE = "agents.mcp.util"
_DELEGATING_MODULES = ("agents.agent", "agents.run_internal.tool_execution", "agents._run_impl")
"""These make ``as_tool``, and the tool that carries structured output from LiteLLM."""

_mcp_call: ContextVar[tuple[Any, Any] | None] = ContextVar("heeler.agents.mcp", default=None)
"""The function tool and the context of the MCP call that is on its way to a server."""


def for_function_tool(tool: Any, invoke: Method) -> Method:
    async def run(ctx: Any, text: str) -> Any:
        if _module_of(invoke) == _MCP_MODULE:
            with set_within(_mcp_call, (tool, ctx)):
                return await invoke(ctx, text)
        if inner := _with_users_function(invoke, partial(_for_users_function, tool, ctx)):
            return await inner(ctx, text)
        use = _use_of(tool, ctx, _arguments_in(text), invoke)
        return await _ask(use, partial(invoke, ctx, text))

    return _in_place_of(invoke, run)


def for_custom_tool(tool: Any, invoke: Method) -> Method:
    async def run(ctx: Any, text: str) -> Any:
        return await _ask(_use_of(tool, ctx, {"input": text}, invoke), partial(invoke, ctx, text))

    return _in_place_of(invoke, run)


def for_shell(tool: Any, execute: Method) -> Method:
    async def run(request: Any) -> Any:
        action = snapshot(request.data.action)
        arguments = {name: value for name, value in action.items() if value is not None}
        use = _use_of(tool, request.ctx_wrapper, arguments, None)
        use.call_id = request.data.call_id
        use.from_plain = _as_shell_output
        return await _ask(use, partial(execute, request))

    return _in_place_of(execute, run)


def for_handoff(handoff: Any, invoke: Method) -> Method:
    """A handoff only steers the run, so a cassette lets it run. A mock can make it fail."""

    def refuse_result(_: Any) -> NoReturn:
        raise HeelerError(f"the mock for {handoff.tool_name}: a handoff has no result to give")

    async def run(ctx: Any, text: str | None = None) -> Any:
        arguments = _arguments_in(text)
        use = ToolUse(handoff.tool_name, arguments, delegates=True, from_plain=refuse_result)
        return await _ask(use, partial(invoke, ctx, text))

    return _in_place_of(invoke, run)


def wrap_mcp_call(original: Method) -> Method:
    """Replace a server's ``call_tool``, under the name that the model knows.

    The ``mcp`` hook would not do, since a server of the user's own may have no session.
    """

    async def call_tool(
        server: Any, tool_name: str, arguments: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        call = partial(original, server, tool_name, arguments, *args, **kwargs)
        if current_stand_in() is None:
            return await call()
        from heeler_mcp.results import tool_result

        tool, ctx = _mcp_call.get() or (None, None)
        use = ToolUse(
            tool.name if tool else tool_name,
            arguments or {},
            call_id=getattr(ctx, "tool_call_id", None),
            may_be_renamed=True,
            from_plain=tool_result,
        )
        return await _ask(use, call)

    return call_tool


def _with_users_function(invoke: Any, replace: Callable[[Method], Method]) -> Method | None:
    """Copy the code that ``@function_tool`` made, or return None if this is anything else."""
    if type(invoke) is not FunctionType or invoke.__globals__.get("__name__") != "agents.tool":
        return None
    cells = dict(zip(invoke.__code__.co_freevars, invoke.__closure__ or (), strict=True))
    if "the_func" in cells:
        cells["the_func"] = CellType(replace(cells["the_func"].cell_contents))
    elif "_on_invoke_tool_impl" in cells:  # older versions handle failures in a second closure
        if not (
            inner := _with_users_function(cells["_on_invoke_tool_impl"].cell_contents, replace)
        ):
            return None
        cells["_on_invoke_tool_impl"] = CellType(inner)
    else:
        return None
    return FunctionType(invoke.__code__, invoke.__globals__, closure=tuple(cells.values()))


def _for_users_function(tool: Any, ctx: Any, function: Method) -> Method:
    """Return a function that is async only if the user's is, as the SDK has decided by that."""

    def use_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolUse:
        signature = inspect.signature(function)
        given = signature.bind_partial(*args, **kwargs).arguments
        arguments: dict[str, Any] = {}
        for name, value in given.items():
            if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                arguments |= value
            elif value is not ctx or ctx is None:
                arguments[name] = value
        use = _use_of(tool, ctx, arguments, function)
        if not (args and args[0] is ctx):
            use.state = None  # the function is not given the context
        return use

    def run(*args: Any, **kwargs: Any) -> Any:
        call = partial(function, *args, **kwargs)
        stand_in = current_stand_in()
        return stand_in.run_tool(use_of(args, kwargs), call) if stand_in else call()

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        return await _ask(use_of(args, kwargs), partial(function, *args, **kwargs))

    return run_async if inspect.iscoroutinefunction(function) else run


def _use_of(tool: Any, ctx: Any, arguments: dict[str, Any], function: Method | None) -> ToolUse:
    state = getattr(ctx, "context", None)
    return ToolUse(
        tool.name,
        arguments,
        call_id=getattr(ctx, "tool_call_id", None),
        function=function,
        context=getattr(ctx, "tool_namespace", None),  # two namespaces may have one name
        delegates=_module_of(function) in _DELEGATING_MODULES,
        state=None if state is None else {"context": state},
    )


async def _ask(use: ToolUse, call: Callable[[], Any]) -> Any:
    """Make a call through the stand-in. The SDK lets several kinds of tool be sync or async."""

    async def run() -> Any:
        result = call()
        return await result if inspect.isawaitable(result) else result

    stand_in = current_stand_in()
    return await (stand_in.arun_tool(use, run) if stand_in else run())


def _in_place_of(function: Method, run: Callable[..., Awaitable[Any]]) -> Method:
    """Give ``run`` the function's signature, from which the SDK tells what context to pass."""

    @wraps(function)
    async def replacement(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            args = inspect.signature(function).bind(*args, **kwargs).args
        return await run(*args)

    return replacement


def _arguments_in(text: str | None) -> dict[str, Any]:
    data = parse_json(text or "{}")
    return data if isinstance(data, dict) else {"input": text}


def _as_shell_output(result: Any) -> Any:
    return as_text(result) if isinstance(result, dict | list) else result


def _module_of(function: Any) -> str | None:
    return getattr(getattr(function, "func", function), "__module__", None)
