"""Two ways for a graph to end that no callback shows.

It may stop at a breakpoint (``interrupt_before`` or ``interrupt_after``), or end on a tool whose
result is the answer (``return_direct``). The graph's loop knows of both, so the method that runs
as that loop exits is wrapped. The wrapper changes nothing.
"""

import sys
from functools import cache
from importlib import import_module
from typing import Any

from heeler.plugin import Message, Method, Span, patch
from heeler_langchain._steps import recorders_of, span_id

_LOOP = "langgraph.pregel._loop"
_SENDS = "__pregel_tasks"  # the channel that holds the tasks of each Send
_DIRECT_TOOLS = "return_direct"


def watch_endings() -> None:
    """Call this as a chain starts. If it is a graph, it has not yet made its loop."""
    if _LOOP in sys.modules:
        _patch_loop()


def direct_answer(graph: Span, exchange: list[Message]) -> list[Message]:
    """Return as a reply the result of the ``return_direct`` tool that ended a graph, if any."""
    names = graph.attributes.get(_DIRECT_TOOLS, ())
    results = [m for m in exchange if m.role == "tool" and m.name in names]
    if results and exchange[-1].role == "tool" and results[-1].status in (None, "ok"):
        return [Message("assistant", results[-1].content)]
    return []


@cache
def _patch_loop() -> None:
    patch(import_module(_LOOP).PregelLoop, "_suppress_interrupt", _noting_the_ending)


def _noting_the_ending(on_exit: Method) -> Method:
    def exit_loop(loop: Any, *args: Any, **kwargs: Any) -> Any:
        run = span_id(getattr(loop.manager, "run_id", None))
        for recorder in recorders_of(loop.manager, run):
            with recorder.guard():
                if graph := recorder.find(run):
                    _note_ending(graph, loop)
        return on_exit(loop, *args, **kwargs)

    return exit_loop


def _note_ending(graph: Span, loop: Any) -> None:
    if loop.status == "interrupt_before" or (loop.status == "interrupt_after" and _has_more(loop)):
        graph.status = "paused"
    elif names := _direct_tools(loop):
        graph.attributes[_DIRECT_TOOLS] = names


def _has_more(loop: Any) -> bool:
    """A breakpoint after the last node stops a graph that has finished."""
    return any(name == _SENDS or name in loop.trigger_to_nodes for name in loop.updated_channels)


def _direct_tools(loop: Any) -> list[str]:
    tool_nodes = (getattr(node.bound, "tools_by_name", {}) for node in loop.nodes.values())
    return [name for tools in tool_nodes for name, tool in tools.items() if tool.return_direct]
