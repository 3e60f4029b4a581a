"""Where the Agents SDK's tools meet a cassette or a mock.

A tool keeps what it runs in a field, such as ``on_invoke_tool``, and was usually made before any
hook was installed. So the field itself is watched: inside a block, reading it gives a function of
``_tool_calls``, which asks the stand-in. That reaches every tool, whoever calls it, and changes
none of them. A computer and an editor are objects with many methods, and are stopped instead.
"""

import copy
import sys
from collections.abc import Callable, Iterator
from inspect import getattr_static, isdatadescriptor
from types import FunctionType, MethodType
from typing import Any
from weakref import WeakValueDictionary

import agents
import openai
from agents import Agent, AgentBase, ComputerTool, Handoff, ItemHelpers, Model, Runner

from heeler.plugin import Method, current_stand_in, has_stand_in, instances_of, patch
from heeler_openai import _tool_calls

_Replace = Callable[[Any, Method], Method]
"""Given a tool and what it runs, returns a function that asks the stand-in first."""

_FIELDS: dict[type[Any], tuple[str, _Replace]] = {
    getattr(agents, kind): (field, replace)
    for kind, field, replace in [
        ("FunctionTool", "on_invoke_tool", _tool_calls.for_function_tool),
        ("CustomTool", "on_invoke_tool", _tool_calls.for_custom_tool),
        ("Handoff", "on_invoke_handoff", _tool_calls.for_handoff),
        ("LocalShellTool", "executor", _tool_calls.for_shell),
        ("ShellTool", "executor", _tool_calls.for_shell),
    ]
    if hasattr(agents, kind)  # older versions lack some
}

_BUILDERS = (
    Runner,
    Agent.as_tool,
    Agent.clone,
    agents.function_tool,
    agents.handoff,
    openai.AsyncOpenAI,
    ItemHelpers.text_message_outputs.__func__,  # type: ignore[attr-defined]
)
"""What a tool may use to make an agent, to run it and to read its answer."""

_COMPUTER = "computer"
_EDITORS: Any = getattr(agents, "ApplyPatchTool", ())
_USE_A_FUNCTION_TOOL = "give the agent a function tool for that work"
_NO_DEFAULT: Any = object()


def install() -> None:
    if handler := getattr(agents.tool, "_FailureHandlingFunctionToolInvoker", None):
        patch(handler, "__call__", _wrap_failure_handler)
    actions = sys.modules.get("agents.run_internal.tool_actions") or sys.modules["agents._run_impl"]
    patch(actions.ComputerAction, "execute", _wrap_computer_action)
    if hasattr(actions, "ApplyPatchAction"):
        patch(actions.ApplyPatchAction, "execute", _wrap_patch_action)
    watch_subclasses()


def watch_subclasses() -> None:
    """Patch each class of tool, agent and MCP server. Users may define more at any time."""
    for base, (field, replace) in _FIELDS.items():
        for kind in {base, *_classes_defining(field, base)}:
            default = vars(kind).get(field, _NO_DEFAULT)
            if not isdatadescriptor(default):  # as it is once it is watched
                setattr(kind, field, _WatchedField(field, replace, default))
    for kind in _classes_defining("get_all_tools", AgentBase):
        patch(kind, "get_all_tools", _wrap_get_all_tools)
    for kind in mcp_server_classes():
        patch(kind, "call_tool", _tool_calls.wrap_mcp_call)


def mcp_server_classes() -> list[type]:
    base = getattr(sys.modules.get("agents.mcp.server"), "MCPServer", None)
    kinds = _classes_defining("call_tool", base) if base else ()
    return [kind for kind in kinds if kind is not base]


def defined_tools() -> list[str]:
    """Name every tool that can be replaced, and every handoff."""
    tools: list[Any] = [tool for kind in _FIELDS for tool in instances_of(kind)]
    targets = [each for agent in instances_of(Agent) for each in getattr(agent, "handoffs", ())]
    return _names_of([*tools, *targets])


def is_agent(value: Any) -> bool:
    """Recognise an agent, and what makes or runs one. A user's own constructor may do anything."""
    kind = type(value)
    if issubclass(kind, type) and issubclass(value, Agent | Model):
        return value.__module__.startswith("agents.")  # type: ignore[no-any-return]
    function = value.__func__ if kind in (MethodType, classmethod) else value
    return issubclass(kind, Agent) or any(function is builder for builder in _BUILDERS)


class _WatchedField:
    """A tool's field, whose function is replaced whenever it is read inside a block."""

    def __init__(self, name: str, replace: _Replace, default: Any) -> None:
        self._name = name
        self._replace = replace
        self._default = default
        # The SDK checks that it reads the same function before and after an approval.
        self._replacements: WeakValueDictionary[tuple[int, int], Method] = WeakValueDictionary()

    def __get__(self, tool: Any, owner: type | None = None) -> Any:
        function = self._default if tool is None else vars(tool).get(self._name, self._default)
        if function is _NO_DEFAULT:
            raise AttributeError(self._name)
        if function is self._default and isinstance(function, FunctionType | staticmethod):
            function = function.__get__(tool, owner)  # a subclass has a method of this name
        if tool is None or function is None or not has_stand_in():
            return function
        if hasattr(function, "__agents_bind_function_tool__"):
            return function  # it handles the tool's failures, so it is replaced on its inside
        key = id(tool), id(getattr(function, "__func__", function))
        return self._replacements.setdefault(key, self._replace(tool, function))

    def __set__(self, tool: Any, function: Any) -> None:
        """Keep the tool's own function, also in a copy that was made inside a block."""
        is_a_replacement = any(function is each for each in list(self._replacements.values()))
        vars(tool)[self._name] = function.__wrapped__ if is_a_replacement else function


def _wrap_failure_handler(original: Method) -> Method:
    """Replace what newer versions run inside a tool's ``failure_error_function``."""

    def call(handler: Any, *args: Any, **kwargs: Any) -> Any:
        if has_stand_in() and (tool := handler._function_tool):
            handler = copy.copy(handler)
            inner = handler._invoke_tool_impl
            handler._invoke_tool_impl = _tool_calls.for_function_tool(tool, inner)
        return original(handler, *args, **kwargs)

    return call


def _wrap_get_all_tools(original: Method) -> Method:
    """Cover an agent's tools and handoffs. The SDK lists them before each model call."""

    async def get_all_tools(agent: Any, *args: Any, **kwargs: Any) -> Any:
        tools = await original(agent, *args, **kwargs)
        if stand_in := current_stand_in():
            stand_in.cover(_names_of([*tools, *getattr(agent, "handoffs", ())]))
            # These are stopped when they are about to act, with better advice than a reply gets.
            stand_in.cover(_COMPUTER for tool in tools if isinstance(tool, ComputerTool))
            stand_in.cover(tool.name for tool in tools if isinstance(tool, _EDITORS))
        return tools

    return get_all_tools


def _wrap_computer_action(original: Method) -> Method:
    def execute(*args: Any, **kwargs: Any) -> Any:
        if stand_in := current_stand_in():
            stand_in.cannot_stand_in(_COMPUTER, _USE_A_FUNCTION_TOOL)
        return original(*args, **kwargs)

    return execute


def _wrap_patch_action(original: Method) -> Method:
    def execute(*args: Any, call: Any, **kwargs: Any) -> Any:
        if stand_in := current_stand_in():
            stand_in.cannot_stand_in(call.apply_patch_tool.name, _USE_A_FUNCTION_TOOL)
        return original(*args, call=call, **kwargs)

    return execute


def _names_of(tools: list[Any]) -> list[str]:
    """Name those of some tools and handoffs that go through the stand-in."""
    names = [Handoff.default_tool_name(each) for each in tools if isinstance(each, Agent)]
    for tool in filter(_is_watched, tools):
        # One that is still being built may have no name.
        names.append(getattr(tool, "tool_name" if isinstance(tool, Handoff) else "name", ""))
    return names


def _is_watched(tool: Any) -> bool:
    fields = [field for kind, (field, _) in _FIELDS.items() if isinstance(tool, kind)]
    return any(isinstance(getattr_static(type(tool), name), _WatchedField) for name in fields)


def _classes_defining(name: str, base: type) -> Iterator[type]:
    classes = [base]
    for kind in classes:  # the list grows, to reach the subclasses of subclasses
        classes += kind.__subclasses__()
        if name in vars(kind):
            yield kind
