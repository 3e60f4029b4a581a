"""Standing in for the tools that an SDK runs by itself.

Google's SDK has automatic function calling, and Anthropic's has a tool runner. A capture reads
their tool calls from the model's messages, and needs nothing here. Inside a cassette or a mock, the
SDK is handed a function that asks the stand-in, so its own checks and error handling still run.

smolagents runs tools too. Heeler has no hook for it, and only keeps unmarked tools from running.
"""

import inspect
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

from heeler.plugin import (
    MARKED_AS,
    Method,
    Span,
    StandIn,
    ToolUse,
    as_text,
    current_recorder,
    current_stand_in,
    snapshot,
)

_FUNCTION_TOOLS = ("BetaFunctionTool", "BetaAsyncFunctionTool")
_BLOCK_TYPES = ("text", "image", "document", "search_result", "tool_reference")
_TOOLSET_ADVICE = "take that toolset from the agent"


@dataclass
class _Tool:
    """Makes the calls to one tool through the stand-in, each in a span that can be marked."""

    stand_in: StandIn
    name: str
    function: Callable[..., Any] | None = None
    from_plain: Callable[[Any], Any] | None = None

    def call(self, arguments: Mapping[str, Any], run: Callable[[], Any]) -> Any:
        with self._span(arguments) as span:
            result = self.stand_in.run_tool(self._use(arguments), run)
            span.output = snapshot(result)
        return result

    async def acall(self, arguments: Mapping[str, Any], run: Callable[[], Awaitable[Any]]) -> Any:
        with self._span(arguments) as span:
            result = await self.stand_in.arun_tool(self._use(arguments), run)
            span.output = snapshot(result)
        return result

    def in_place_of(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function with the same signature, for an SDK to call with keywords."""

        def call(**arguments: Any) -> Any:
            return self.call(arguments, partial(function, **arguments))

        async def acall(**arguments: Any) -> Any:
            return await self.acall(arguments, partial(function, **arguments))

        chosen: Method = acall if inspect.iscoroutinefunction(function) else call
        return wraps(function)(chosen)

    def _use(self, arguments: Mapping[str, Any]) -> ToolUse:
        return ToolUse(self.name, arguments, function=self.function, from_plain=self.from_plain)

    @contextmanager
    def _span(self, arguments: Mapping[str, Any]) -> Iterator[Span]:
        span = Span(id=os.urandom(8).hex(), kind="tool", name=self.name, input=snapshot(arguments))
        recorder = current_recorder(None)
        if recorder is None:
            yield span
            return
        parent = recorder.enclosing()
        span.parent_id = parent.id if parent else None
        recorder.start(span)
        try:
            yield span
        except BaseException as error:
            recorder.end(span, error)
            raise
        recorder.end(span)


# Google


def _covering_functions(get_max_remote_calls: Method) -> Method:
    """The SDK asks for this limit before the first request, and only if it will run the tools."""

    def covering(config: Any = None) -> Any:
        if stand_in := current_stand_in():
            tools = getattr(config, "tools", None) or ()
            stand_in.cover(getattr(tool, "__name__", "") for tool in tools if callable(tool))
        return get_max_remote_calls(config)

    return covering


def _replacing_functions(get_function_map: Method) -> Method:
    def replacing(*args: Any, **kwargs: Any) -> Any:
        tools = get_function_map(*args, **kwargs)
        if (stand_in := current_stand_in()) is None:
            return tools
        stand_in.cover(tools)
        # What is not callable is an MCP session.
        return {
            name: _Tool(stand_in, name, tool).in_place_of(tool) if callable(tool) else tool
            for name, tool in tools.items()
        }

    return replacing


def _replacing_mcp_call(call_tool: Method) -> Method:
    async def replacing(self: Any, function_call: Any) -> Any:
        run = partial(call_tool, self, function_call)
        if (stand_in := current_stand_in()) is None:
            return await run()
        tool = _Tool(stand_in, function_call.name, from_plain=_as_mcp_result)
        return await tool.acall(function_call.args or {}, run)

    return replacing


def _as_mcp_result(plain: Any) -> Any:
    from mcp.types import CallToolResult, TextContent

    if isinstance(plain, CallToolResult):
        return plain
    return CallToolResult(content=[TextContent(type="text", text=as_text(plain))])


# Anthropic


def _covering_runners_tools(method: Method) -> Method:
    """Cover a runner's tools when it is made, and again before each request, as they may change."""

    def covering(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        if stand_in := current_stand_in():
            is_recent = hasattr(self, "_runnable_tools")
            tools = self._runnable_tools() if is_recent else self._tools_by_name
            replaces_any_tool = hasattr(self, "_run_tool")
            stand_in.cover(
                name for name, tool in tools.items() if replaces_any_tool or _is_function_tool(tool)
            )
        return result

    return covering


def _is_function_tool(tool: Any) -> bool:
    return type(tool).__name__ in _FUNCTION_TOOLS


def _replacing_function_tool(call: Method) -> Method:
    """Call a copy of a ``@beta_tool``, which validates the arguments and then asks the stand-in."""

    def replaced(tool: Any) -> Any:
        if (stand_in := current_stand_in()) is None or not _is_function_tool(tool):
            return tool
        from pydantic import validate_call

        stood_in = _Tool(stand_in, tool.name, tool.func, _as_content)
        twin = copy(tool)
        twin._func_with_validate = validate_call(stood_in.in_place_of(_storable(tool.func)))
        return twin

    def replacing(self: Any, input: object) -> Any:
        return call(replaced(self), input)

    async def areplacing(self: Any, input: object) -> Any:
        return await call(replaced(self), input)

    return areplacing if inspect.iscoroutinefunction(call) else replacing


def _replacing_other_tool(run_tool: Method) -> Method:
    """Replace the whole ``call`` of a tool that has its own, as the memory tool does."""

    def replacing(self: Any, tool: Any, tool_use: Any) -> Any:
        if (stand_in := current_stand_in()) is None or _is_function_tool(tool):
            return run_tool(self, tool, tool_use)
        stood_in = _Tool(stand_in, tool.name, from_plain=_as_content)
        ask = stood_in.acall if inspect.iscoroutinefunction(run_tool) else stood_in.call

        def call(arguments: Any) -> Any:
            return ask(arguments, partial(_storable(tool.call), arguments))

        return run_tool(self, SimpleNamespace(name=tool.name, call=call), tool_use)

    return replacing


def _stopping_toolset(tool_result: Method) -> Method:
    """A toolset drives a browser or a computer, which a recording cannot stand in for."""

    def stopping(self: Any, tool_use: Any) -> Any:
        if stand_in := current_stand_in():
            stand_in.cannot_stand_in(tool_use.toolset_name or tool_use.name, _TOOLSET_ADVICE)
        return tool_result(self, tool_use)

    return stopping


def _storable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Have a tool give plain blocks. It may yield them, and an MCP tool's have a private class."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with _plain_blocks_in_error():
            return _plain_blocks(function(*args, **kwargs))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with _plain_blocks_in_error():
            return _plain_blocks(await function(*args, **kwargs))

    chosen: Method = acall if inspect.iscoroutinefunction(function) else call
    return wraps(function)(chosen)


@contextmanager
def _plain_blocks_in_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if "content" in vars(error):  # as in the SDK's ToolError
            vars(error)["content"] = _plain_blocks(vars(error)["content"])
        raise


def _plain_blocks(content: Any) -> Any:
    if not isinstance(content, list | Iterator):
        return content
    return [dict(block) if isinstance(block, dict) else block for block in content]


def _as_content(plain: Any) -> Any:
    """The API takes text or a list of blocks, so a mock's other data becomes JSON."""
    if plain and isinstance(plain, list) and all(map(_is_block, plain)):
        return plain
    return as_text(plain)


def _is_block(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") in _BLOCK_TYPES


# smolagents


def _covering_final_answer(run: Method) -> Method:
    """Every run ends with a call to this tool, which only hands back its argument."""

    def covering(self: Any, *args: Any, **kwargs: Any) -> Any:
        if stand_in := current_stand_in():
            names = [name for name, tool in self.tools.items() if _is_final_answer(tool)]
            stand_in.cover(names, runs=False)
        return run(self, *args, **kwargs)

    return covering


def _is_final_answer(tool: Any) -> bool:
    return type(tool).__name__ == "FinalAnswerTool"


def _stopping_unmarked_tool(call: Method) -> Method:
    """A ``CodeAgent`` calls its tools from code, so no reply shows that it is about to."""

    def stopping(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        may_run = hasattr(self.forward, MARKED_AS) or _is_final_answer(self)
        if not may_run and (stand_in := current_stand_in()):
            advice = f'put @heeler.span("{self.name}", kind="tool") on its function'
            stand_in.cannot_stand_in(self.name, advice)
        return call(self, *args, **kwargs)

    return stopping


PATCHES: dict[str, dict[str, Callable[[Method], Method]]] = {
    "google.genai._extra_utils": {
        "get_max_remote_calls_afc": _covering_functions,
        "get_function_map": _replacing_functions,
    },
    "google.genai._adapters": {"McpToGenAiToolAdapter.call_tool": _replacing_mcp_call},
    "anthropic.lib.tools._beta_functions": {
        "BetaFunctionTool.call": _replacing_function_tool,
        "BetaAsyncFunctionTool.call": _replacing_function_tool,
    },
    "anthropic.lib.tools._beta_runner": {
        "BaseToolRunner.__init__": _covering_runners_tools,
        "BaseToolRunner._should_stop": _covering_runners_tools,
        "BaseSyncToolRunner._run_tool": _replacing_other_tool,
        "BaseAsyncToolRunner._run_tool": _replacing_other_tool,
    },
    "anthropic.lib.tools._toolsets._runnable": {
        "BetaRunnableToolset.tool_result": _stopping_toolset,
        "BetaAsyncRunnableToolset.tool_result": _stopping_toolset,
    },
    "smolagents.agents": {"MultiStepAgent.run": _covering_final_answer},
    "smolagents.tools": {"Tool.__call__": _stopping_unmarked_tool},
}
