"""Replaying what a tool does to the run through its ``RunContext``.

A tool may change ``ctx.deps``, or call a method such as ``ctx.enqueue``. The cassette looks after
the first. The calls are noted here, and are made again when the tool is stood in for.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import partial
from typing import Any, NamedTuple, cast

from pydantic_ai import RunContext

from heeler.plugin import Method, StandIn, ToolUse, set_within, snapshot
from heeler_pydantic_ai._live_steps import patch_own

_REPEATED = ("enqueue", "emit", "submit_output", "load_capability", "request_compaction", "cancel")
# These take the id of a queued message, which is new in every run.
_NOT_REPEATED = ("dequeue", "set_enqueue_priority")


class _RunningTool(NamedTuple):
    ctx: Any
    calls: list[dict[str, Any]]
    """The tool's calls to the context's methods."""


_running: ContextVar[_RunningTool | None] = ContextVar("heeler.pydantic_ai.tool", default=None)


def install() -> None:
    for name in (*_REPEATED, *_NOT_REPEATED):
        patch_own(RunContext, name, _noting_call)


def arguments_of(schema: Any, validated: Any) -> Mapping[str, Any]:
    """Return a call's arguments as the model and the trace have them.

    A function that takes one model or dataclass is offered with that class's fields.
    """
    name = getattr(schema, "single_arg_name", None)
    if name is None:
        return cast("Mapping[str, Any]", validated)
    value = validated.get(name, validated) if type(validated) is dict else validated
    fields = snapshot(value)
    return fields if isinstance(fields, dict) else {name: value}


async def call_function(
    stand_in: StandIn, use: ToolUse, call: Method, arguments: Any, ctx: Any
) -> Any:
    """Ask the stand-in about the ``call`` of a function's schema, which may not take a context."""
    run = partial(call, arguments, ctx)
    if getattr(getattr(call, "__self__", None), "takes_ctx", True):
        return await run_with_context(stand_in, use, ctx, run)
    return await stand_in.arun_tool(use, run)


async def run_with_context(
    stand_in: StandIn, use: ToolUse, ctx: Any, run: Callable[[], Awaitable[Any]]
) -> Any:
    """Ask the stand-in about code that is given the context."""
    use.context = _what_it_is_told(ctx)
    calls: list[dict[str, Any]] = []  # filled by the real tool, or else by the cassette
    use.state = {"deps": ctx.deps, "metadata": getattr(ctx, "metadata", None), "ctx": calls}
    has_run = False

    async def run_and_note() -> Any:
        nonlocal has_run
        has_run = True
        with set_within(_running, _RunningTool(ctx, calls)):
            return await run()

    try:
        return await stand_in.arun_tool(use, run_and_note)
    finally:
        for call in calls:
            if call["method"] not in _REPEATED:
                stand_in.cannot_stand_in(use.name, f"do without its ctx.{call['method']}()")
            elif not has_run:
                await _repeat(call, ctx)


def _what_it_is_told(ctx: Any) -> dict[str, Any] | None:
    """Tell apart the calls that have the same arguments, as before and after an approval."""
    told = {
        "approved": ctx.tool_call_approved,
        "metadata": getattr(ctx, "tool_call_metadata", None),
        "partial_output": getattr(ctx, "partial_output", False),
    }
    return {name: value for name, value in told.items() if value} or None


async def _repeat(call: dict[str, Any], ctx: Any) -> None:
    result = getattr(ctx, call["method"])(*call["args"], **call["kwargs"])
    if inspect.isawaitable(result):
        await result


def _noting_call(method: Method) -> Method:
    def noting(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _noted(self, method.__name__, args, kwargs):
            return method(self, *args, **kwargs)

    async def anoting(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _noted(self, method.__name__, args, kwargs):
            return await method(self, *args, **kwargs)

    return anoting if inspect.iscoroutinefunction(method) else noting


@contextmanager
def _noted(ctx: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[None]:
    """Note a call that succeeds, unless a sub-agent made it on a context of its own."""
    tool = _running.get()
    if tool is None or ctx.run_id != tool.ctx.run_id:
        yield
        return
    # Copies, since the framework stamps an event with the call's id.
    call = {"method": name, "args": list(map(copy, args)), "kwargs": kwargs}
    with set_within(_running, None):  # whatever the call sets off will be set off again
        yield
    tool.calls.append(call)
