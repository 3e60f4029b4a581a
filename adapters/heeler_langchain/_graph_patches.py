"""What LangGraph does without a callback, seen by wrapping a function. No wrapper changes anything.

- A graph stops at a breakpoint (``interrupt_before`` or ``interrupt_after``), or ends on a tool
  whose result is the answer (``return_direct``). The graph's loop knows of both as it exits.
- A person reviews calls in HumanInTheLoopMiddleware. An approval leaves no mark in the state, so
  the ``interrupt`` that the middleware calls is wrapped.
- A graph runs on a server, as a RemoteGraph does. Its steps happen in another process, so the
  methods by which LangGraph's client starts a run report a gap.
"""

import sys
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from inspect import iscoroutinefunction
from types import ModuleType
from typing import Any

from heeler.plugin import PENDING, Message, Method, Span, current_recorder, patch, snapshot
from heeler_langchain._steps import (
    ADAPTER,
    add_call_event,
    enclosing_recorders,
    enclosing_run,
    recorders_of,
    span_id,
)
from heeler_payloads.langgraph import decision_events

_LOOP_MODULE = "langgraph.pregel._loop"
_SENDS = "__pregel_tasks"  # the channel that holds the tasks of each Send
_DIRECT_TOOLS = "return_direct"
_MIDDLEWARE_MODULE = "langchain.agents.middleware.human_in_the_loop"
_REMOTE_START_METHODS = {
    "RunsClient": ("stream", "wait", "create", "create_batch"),
    "ThreadsClient": ("stream",),
}
_RAN_ELSEWHERE = (
    "a graph ran on a LangGraph server, so its steps were not recorded; run it in this process, "
    "or check the server's own traces"
)
_Call = dict[str, Any]
_patch_lock = threading.Lock()


# Breakpoints and direct answers


def watch_endings() -> None:
    """Patch LangGraph's loop. Call this as a chain starts, before a graph makes its loop."""
    if _LOOP_MODULE in sys.modules:
        _patch_loop()


def direct_answer(graph: Span, exchange: list[Message]) -> list[Message]:
    """Return as a reply the result of the ``return_direct`` tool that ended a graph, if any."""
    names = graph.attributes.get(_DIRECT_TOOLS, ())
    results = [message for message in exchange if message.role == "tool" and message.name in names]
    if results and exchange[-1].role == "tool" and results[-1].status in (None, "ok"):
        return [Message("assistant", results[-1].content)]
    return []


@cache
def _patch_loop() -> None:
    patch(import_module(_LOOP_MODULE).PregelLoop, "_suppress_interrupt", _wrap_loop_exit)


def _wrap_loop_exit(on_exit: Method) -> Method:
    def exit_loop(loop: Any, *args: Any, **kwargs: Any) -> Any:
        run = span_id(getattr(loop.manager, "run_id", None))
        for recorder in recorders_of(loop.manager, run):
            with recorder.guard():
                if graph := recorder.find(run):
                    _note_ending(graph, loop)
        return on_exit(loop, *args, **kwargs)

    return exit_loop


def _note_ending(graph: Span, loop: Any) -> None:
    # A breakpoint after the last node is no pause, since the graph has finished.
    stopped_after_node = loop.status == "interrupt_after" and _has_next_node(loop)
    if loop.status == "interrupt_before" or stopped_after_node:
        graph.status = "paused"
    elif names := _direct_tools(loop):
        graph.attributes[_DIRECT_TOOLS] = names


def _has_next_node(loop: Any) -> bool:
    return any(name == _SENDS or name in loop.trigger_to_nodes for name in loop.updated_channels)


def _direct_tools(loop: Any) -> list[str]:
    tool_nodes = (getattr(node.bound, "tools_by_name", {}) for node in loop.nodes.values())
    return [name for tools in tool_nodes for name, tool in tools.items() if tool.return_direct]


# Reviews by a person


def watch_reviews() -> None:
    """Patch the review middleware. Call this as a graph starts, when it has been imported."""
    if (module := sys.modules.get(_MIDDLEWARE_MODULE)) and hasattr(module, "interrupt"):
        _patch_middleware(module)


@cache
def _patch_middleware(middleware: ModuleType) -> None:
    with _patch_lock:
        patch(middleware, "interrupt", _wrap_interrupt)


def _wrap_interrupt(interrupt: Method) -> Method:
    def ask(value: Any, *args: Any, **kwargs: Any) -> Any:
        answer = None
        try:
            answer = interrupt(value, *args, **kwargs)
        finally:
            _record_for_each_handler(value, answer)
        return answer

    return ask


def _record_for_each_handler(request: Any, answer: Any) -> None:
    for recorder in enclosing_recorders():
        with recorder.guard():
            if node := recorder.find(enclosing_run()):
                _record_review(node, snapshot(request), snapshot(answer))


def _record_review(node: Span, request: dict[str, Any], answer: Any) -> None:
    """Record the calls as pending if the graph is pausing, or else the decision on each."""
    batched = "action_requests" in request
    waiting = node.attributes.get("tool_calls", [])
    reviewed: list[_Call | None]
    if batched:
        reviewed = list(_calls_named(request["action_requests"], waiting))
    else:
        reviewed = [{"name": request["name"], "id": request["tool_call_id"]}]
    if answer is None:
        for call in filter(None, waiting if batched else reviewed):
            add_call_event(node, PENDING, call["name"], call["id"])
        return
    decisions = answer.get("decisions", []) if batched and isinstance(answer, dict) else [answer]
    if len(decisions) == len(reviewed):  # or else the middleware is about to raise
        for call, decision in zip(reviewed, decisions, strict=True):
            if call and isinstance(decision, dict):
                node.events += decision_events(call, decision, datetime.now(UTC))


def _calls_named(actions: list[_Call], waiting: list[_Call]) -> Iterator[_Call | None]:
    """Yield the waiting call that matches each action, or None. Actions have no call ids."""
    unmatched = list(waiting)
    for action in actions:
        wanted = action["name"], action.get("args", action.get("arguments"))
        call = next((call for call in unmatched if (call["name"], call["args"]) == wanted), None)
        if call:
            unmatched.remove(call)
        yield call


# Graphs on a server


def watch_remote_graphs() -> None:
    """Patch LangGraph's client, if this process may be using it."""
    if "langgraph_sdk" in sys.modules or "langgraph.pregel" in sys.modules:
        _patch_client()


@cache
def _patch_client() -> None:
    client = import_module("langgraph_sdk.client")
    for kind, names in _REMOTE_START_METHODS.items():
        for owner in (getattr(client, kind), getattr(client, f"Sync{kind}")):
            for name in names:
                if name in vars(owner):  # not every version has every method
                    patch(owner, name, _wrap_remote_start)


def _wrap_remote_start(start: Method) -> Method:
    def start_run(*args: Any, **kwargs: Any) -> Any:
        for recorder in filter(None, (current_recorder(ADAPTER), *enclosing_recorders())):
            recorder.report("steps", _RAN_ELSEWHERE)
        return start(*args, **kwargs)

    async def start_run_async(*args: Any, **kwargs: Any) -> Any:
        return await start_run(*args, **kwargs)

    return start_run_async if iscoroutinefunction(start) else start_run
