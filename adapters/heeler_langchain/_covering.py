"""Promising a stand-in which of the tools on offer will go through it.

A graph's ``ToolNode`` says what its tools are. A hand-written node or loop does not, and
``bind_tools`` keeps only their descriptions. So those are looked for among the tools that exist. A
plain function that was only bound has no such tool, and a reply that asks for it is withheld.
"""

import gc
import sys
from collections.abc import Iterable
from inspect import isfunction, unwrap
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils import function_calling

from heeler.plugin import Method, StandIn, as_text, current_stand_in, instances_of, patch
from heeler_langchain._agents import own_ways_in
from heeler_langchain._replacing import function_of, guard_functions, make_replaceable

_LOOP_MODULE = "langgraph.pregel._loop"
_SHELL_MODULE = "langchain.agents.middleware.shell_tool"

_settled: WeakKeyDictionary[StandIn, set[str]] = WeakKeyDictionary()
"""The names that a block has been told of, or for which there was found to be no tool."""
_found: WeakValueDictionary[str, BaseTool] = WeakValueDictionary()
"""The tools that searches found in modules. A search looks at every object in the process."""
_bound_functions: WeakSet[Any] = WeakSet()
"""The plain functions that were bound to a model since the hook was installed."""


def watch_bindings() -> None:
    patch(function_calling, "_convert_python_function_to_openai_function", _wrap_conversion)


def watch_graphs() -> None:
    """Have each graph cover its tools. Call this as a chain starts, before it makes its loop."""
    if current_stand_in() is None:
        return
    if loop := sys.modules.get(_LOOP_MODULE):
        patch(loop.PregelLoop, "__init__", _wrap_loop_start)
    if shell := sys.modules.get(_SHELL_MODULE):
        patch(shell.ShellToolMiddleware, "_run_shell_tool", _wrap_shell)


def cover_offered(names: Iterable[str], output_tool: str | None, request: Any) -> None:
    """Cover the tools that a model is about to be offered, and the one for structured output."""
    stand_in = current_stand_in()
    if stand_in is None:
        return
    if output_tool:
        stand_in.cover([output_tool], runs=False)
        _settled.setdefault(stand_in, set()).add(output_tool)
    settled = _settled.setdefault(stand_in, set())
    if wanted := set(names) - settled:
        for tool in filter(_is_replaceable, _tools_described_in(as_text(request), wanted)):
            guard_functions(tool)
            function = function_of(tool, is_async=True)
            can_be_called_by_name = function is not None and _in_its_module(tool) is function
            stand_in.cover([tool.name], is_certain=not can_be_called_by_name)
        settled |= wanted


def _cover(stand_in: StandIn, names: list[str]) -> None:
    stand_in.cover(names)
    _settled.setdefault(stand_in, set()).update(names)


def _wrap_conversion(convert: Method) -> Method:
    def convert_function(function: Any, *args: Any, **kwargs: Any) -> Any:
        if isfunction(function):
            _bound_functions.add(function)
        return convert(function, *args, **kwargs)

    return convert_function


def _wrap_loop_start(start: Method) -> Method:
    def start_loop(loop: Any, *args: Any, **kwargs: Any) -> None:
        start(loop, *args, **kwargs)
        if stand_in := current_stand_in():
            nodes = (getattr(node.bound, "tools_by_name", {}) for node in loop.nodes.values())
            tools = [tool for by_name in nodes for tool in by_name.values()]
            _cover(stand_in, [tool.name for tool in tools if _is_replaceable(tool)])

    return start_loop


def _wrap_shell(run: Method) -> Method:
    """Early releases run the shell's commands from the middleware, and never call its tool."""

    def run_command(middleware: Any, *args: Any, **kwargs: Any) -> Any:
        if stand_in := current_stand_in():
            stand_in.cannot_stand_in(middleware.tools[0].name, "upgrade langchain")
        return run(middleware, *args, **kwargs)

    return run_command


def _is_replaceable(tool: BaseTool) -> bool:
    """A subclass with its own ``invoke`` or ``run`` may do its work there, and not in ``_run``."""
    return not own_ways_in(type(tool)) and make_replaceable(tool)


def _tools_described_in(request: str, names: set[str]) -> list[BaseTool]:
    def is_described(tool: BaseTool) -> bool:
        return tool.name in names and as_text([tool.description])[2:-2] in request

    known = [tool for name in names if (tool := _found.get(name)) and is_described(tool)]
    if len(known) == len(names):
        return known
    runnables = instances_of(Runnable)  # type: ignore[type-abstract]
    tools = [
        each
        for each in runnables
        if isinstance(each, BaseTool) and "name" in vars(each) and is_described(each)
    ]
    in_tool_nodes = {
        id(tool)
        for each in runnables
        if type(each).__name__.endswith("ToolNode")
        for tool in getattr(each, "tools_by_name", {}).values()
    }
    tools = [tool for tool in tools if not _may_be_bypassed(tool, id(tool) in in_tool_nodes)]
    _found.update({tool.name: tool for tool in tools if _in_its_module(tool) is tool})
    return tools


def _may_be_bypassed(tool: BaseTool, is_in_a_tool_node: bool) -> bool:
    """Say whether the app seems to hold a tool's plain function, and so may call that instead."""
    function = function_of(tool, is_async=True)
    if function is None:
        return False
    named = _in_its_module(tool)
    if named is tool:  # it is decorated, so only a table like {tool.name: tool.func} has it
        holders = gc.get_referrers(function)
        return any(type(each) is dict and each.get(tool.name) is function for each in holders)
    # Another agent's ToolNode makes a tool of each plain function that it is given.
    was_bound = any(_origin(each) == _origin(function) for each in list(_bound_functions))
    return was_bound or (is_in_a_tool_node and named is function)


def _in_its_module(tool: BaseTool) -> Any:
    """Return what the module of a tool's function has under that function's name."""
    function = unwrap(function_of(tool, is_async=True))
    return getattr(function, "__globals__", {}).get(getattr(function, "__name__", None))


def _origin(function: Any) -> Any:
    """Return what the functions that one ``def`` has made have in common."""
    return getattr(unwrap(function), "__code__", function)
