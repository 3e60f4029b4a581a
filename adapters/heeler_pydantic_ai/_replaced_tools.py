"""Letting a cassette or a mock stand in for the tools of any toolset.

A call goes down through the agent's toolsets. Those on the way rename it, ask for approval or log
it, and they really run. The stand-in is asked at the toolset that has the tool itself: around the
user's function, around the request to an MCP server, or else around the whole ``call_tool``. A
toolset that is not understood counts as having the tool, since nothing inside it can then run.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_ai import Agent
from pydantic_ai._output import OutputToolset
from pydantic_ai.toolsets import (
    AbstractToolset,
    CombinedToolset,
    FunctionToolset,
    PrefixedToolset,
    RenamedToolset,
    WrapperToolset,
)
from pydantic_ai.toolsets._dynamic import DynamicToolset
from pydantic_ai.toolsets.function import FunctionToolsetTool

from heeler.plugin import Method, StandIn, ToolUse, current_stand_in, instances_of, patch
from heeler_pydantic_ai import _overrides, _replaced_outputs
from heeler_pydantic_ai._live_steps import for_every_subclass, patch_own, tool_manager_class
from heeler_pydantic_ai._run_state import arguments_of, call_function, run_with_context

_PASSING_ON = (WrapperToolset, CombinedToolset, DynamicToolset, OutputToolset)
# An MCP app's tool is called with the second, and goes past the first.
_MCP_SENDERS = ("direct_call_tool", "_call_tool_checked")
_OFFERED = "_heeler_offered"
"""The attribute of a toolset that has the names of the tools which it has offered."""
_HARNESS = "pydantic_ai_harness."
_EAGER_CODE = "eager code runs while the model writes it, so give CodeMode no mount or os_access"


@dataclass(frozen=True)
class _Route:
    """How far a call has come through the toolsets."""

    call_id: str | None
    name: str
    """The name by which the model knows the tool."""
    local_name: str | None
    """The name that the last toolset was given, or None if that toolset changes names."""


_route: ContextVar[_Route | None] = ContextVar("heeler.pydantic_ai.route", default=None)


def install() -> None:
    patch(tool_manager_class(), "for_run_step", _covering)
    for_every_subclass(AbstractToolset, _patch_toolset)


def _patch_toolset(toolset: type[Any]) -> None:
    patch(toolset, "get_tools", _noting_tools)
    patch(toolset, "call_tool", _replacing_call)
    for name in _MCP_SENDERS:
        patch_own(toolset, name, _replacing_mcp_call)


def _covering(for_run_step: Method) -> Method:
    """Cover the tools of the next model call, apart from those that the app runs."""

    async def covering(*args: Any, **kwargs: Any) -> Any:
        manager = await for_run_step(*args, **kwargs)
        if stand_in := current_stand_in():
            for name, tool in manager.tools.items():
                if tool.tool_def.kind == "output":
                    _replaced_outputs.cover(stand_in, name, tool.toolset)
                elif tool.tool_def.kind != "external":
                    stand_in.cover([name])
        return manager

    return covering


def _noting_tools(get_tools: Method) -> Method:
    async def noting(self: Any, *args: Any, **kwargs: Any) -> Any:
        tools = await get_tools(self, *args, **kwargs)
        if stand_in := current_stand_in():
            vars(self).setdefault(_OFFERED, set()).update(tools)
            if _is_of_harness(self, "EagerCodeModeToolset") and _reaches_the_host(self):
                stand_in.cannot_stand_in("run_code", _EAGER_CODE)
        return tools

    return noting


def _replacing_call(call_tool: Method) -> Method:
    async def replacing(self: Any, *args: Any, **kwargs: Any) -> Any:
        if (stand_in := current_stand_in()) is None:
            return await call_tool(self, *args, **kwargs)
        return await _call(stand_in, call_tool, self, *args, **kwargs)

    return replacing


async def _call(
    stand_in: StandIn,
    call_tool: Method,
    toolset: Any,
    name: str,
    tool_args: dict[str, Any],
    ctx: Any,
    tool: Any,
) -> Any:
    route = _route_through(toolset, name, ctx.tool_call_id)
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    use = ToolUse(
        route.name,
        arguments_of(schema, tool_args),
        call_id=route.call_id,
        function=getattr(schema, "function", None),
    )
    token = _route.set(route)
    try:
        if call_tool.__qualname__ == "FunctionToolset.call_tool":
            use.delegates = _only_steers(toolset, use)
            call = partial(call_function, stand_in, use, tool.call_func)
            replaced = replace(tool, call_func=call)
            return await call_tool(toolset, name, tool_args, ctx, replaced)
        run = partial(call_tool, toolset, name, tool_args, ctx, tool)
        if _passes_on(toolset, call_tool, name, tool):
            return await run()
        use.delegates = _only_steers(toolset, use)
        return await run_with_context(stand_in, use, ctx, run)
    finally:
        _route.reset(token)


def _route_through(toolset: Any, name: str, call_id: str | None) -> _Route:
    """Keep the model's name for a call, unless a toolset has begun a call to another tool."""
    last = _route.get()
    is_same_call = last and last.call_id == call_id and last.local_name in (name, None)
    local_name: str | None = name
    if isinstance(toolset, PrefixedToolset | RenamedToolset):
        local_name = None
    elif prefix := getattr(toolset, "tool_prefix", None):  # an MCP server's, in version 1
        local_name = name.removeprefix(f"{prefix}_")
    return _Route(call_id, last.name if last and is_same_call else name, local_name)


def _passes_on(toolset: Any, call_tool: Method, name: str, tool: Any) -> bool:
    """Say whether a ``call_tool`` hands the call to another, which will ask the stand-in."""
    if call_tool.__module__.startswith("pydantic_ai."):
        return isinstance(toolset, _PASSING_ON) or bool(getattr(toolset, "process_tool_call", None))
    if isinstance(toolset, WrapperToolset):
        is_its_own = tool.toolset is toolset or name not in vars(toolset.wrapped).get(_OFFERED, ())
        return not is_its_own and _overrides.passes_on(call_tool, toolset, name)
    if isinstance(toolset, FunctionToolset):
        is_a_function = isinstance(tool, FunctionToolsetTool)
        return is_a_function and _overrides.passes_on(call_tool, toolset, name)
    return False


def _replacing_mcp_call(send: Method) -> Method:
    """Replace what ``process_tool_call`` passes on, and the calls that an app makes directly."""

    async def replacing(self: Any, name: str, args: dict[str, Any], *more: Any, **kw: Any) -> Any:
        run = partial(send, self, name, args, *more, **kw)
        if (stand_in := current_stand_in()) is None:
            return await run()
        route = _route.get()
        if route is None or route.local_name != name:
            route = _Route(None, name, name)
        return await stand_in.arun_tool(ToolUse(route.name, args, call_id=route.call_id), run)

    return replacing


# The tools of pydantic-ai-harness


def _only_steers(toolset: Any, use: ToolUse) -> bool:
    """Recognise a tool that only runs other tools or agents, or keeps a plan in memory."""
    if use.function is not None and not str(use.function.__module__).startswith(_HARNESS):
        return False
    if _is_of_harness(toolset, "CodeModeToolset", "EagerCodeModeToolset"):
        return not _reaches_the_host(toolset)
    if _is_of_harness(toolset, "PlanningToolset"):
        planning = toolset._capability
        is_in_memory = planning.store is None or _is_of_harness(planning.store, "InMemoryPlanStore")
        return is_in_memory and planning.store_resolver is None
    return _is_of_harness(toolset, "SubAgentToolset", "DynamicWorkflowToolset")


def _is_of_harness(value: Any, *classes: str) -> bool:
    return type(value).__module__.startswith(_HARNESS) and type(value).__name__ in classes


def _reaches_the_host(code_mode: Any) -> bool:
    return code_mode.os_access is not None or code_mode.mount is not None


# The tools that exist


def defined_tools() -> set[str]:
    """Name every agent's function tools as its model knows them."""
    agents: list[Any] = instances_of(Agent)
    return {name for agent in agents for toolset in agent.toolsets for name in _names_in(toolset)}


def _names_in(toolset: Any) -> Iterator[str]:
    if isinstance(toolset, FunctionToolset):
        yield from toolset.tools
    elif isinstance(toolset, CombinedToolset):
        for member in toolset.toolsets:
            yield from _names_in(member)
    elif isinstance(toolset, PrefixedToolset):
        yield from (f"{toolset.prefix}_{name}" for name in _names_in(toolset.wrapped))
    elif isinstance(toolset, RenamedToolset):
        new_names = {old: new for new, old in toolset.name_map.items()}
        yield from (new_names.get(name, name) for name in _names_in(toolset.wrapped))
    elif isinstance(toolset, WrapperToolset):
        yield from _names_in(toolset.wrapped)
