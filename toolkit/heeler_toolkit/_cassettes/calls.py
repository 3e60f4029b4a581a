"""A call to a model or a tool, and the way that it takes through the open cassettes and mocks.

Mocks are asked before cassettes, whichever block is the outer one, and otherwise inner blocks
first. The first that answers ends the search. If none does, the call is really made.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from heeler._capture.recorder import snapshot
from heeler._capture.standing_in import ModelReply, ModelRequest, ToolUse
from heeler._schema.spans import Span
from heeler_toolkit._cassettes import coverage, signatures, steps

if TYPE_CHECKING:
    from heeler_toolkit._cassettes.blocks import Block

T = TypeVar("T")

ANY_RETRIEVER = "retriever"
"""Means every retriever, wherever a tool is named, since their own names are seldom known."""


@dataclass(eq=False, kw_only=True)
class Call:
    """A call on its way through the blocks."""

    inside: ToolCall | None
    """The tool that is really running, and has made this call."""
    answer: Callable[[], Any] | None = None
    """Returns or raises in place of the real call."""
    delay: float = 0
    result: Any = None
    error: BaseException | None = None
    on_end: list[Callable[[], None]] = field(default_factory=list)
    """What blocks want done once there is a ``result`` or an ``error``. The last goes first."""


@dataclass(eq=False)
class ModelCall(Call):
    request: ModelRequest


@dataclass(eq=False)
class ToolCall(Call):
    use: ToolUse
    span: Span | None
    blocks: list[Block]
    """All that the call is inside, in the order in which they are asked."""
    is_over: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        """The names by which an option can mean this call."""
        return (self.use.name, ANY_RETRIEVER) if self.use.kind == "retrieval" else (self.use.name,)

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The arguments as JSON data, copied before the tool can change them."""
        return {str(name): snapshot(value) for name, value in self.use.arguments.items()}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return signatures.defaults_of(self.use.function)


_running_tool: ContextVar[ToolCall | None] = ContextVar("heeler.running_tool", default=None)


class OpenBlocks:
    """The ``StandIn`` that hooks get."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = sorted(blocks, key=lambda block: not block.is_mock)
        self.is_replaying = any(block.is_replaying for block in blocks)

    def run_tool(self, use: ToolUse, run: Callable[[], T]) -> T:
        if self._is_under_way(use):
            return run()
        with self._tool_call(use) as call:
            _make(call, run)
        result: T = call.result
        return result

    async def arun_tool(self, use: ToolUse, run: Callable[[], Awaitable[T]]) -> T:
        if self._is_under_way(use):
            return await run()
        with self._tool_call(use) as call:
            await _make_async(call, run)
        result: T = call.result
        return result

    def call_model(self, request: ModelRequest, send: Callable[[], ModelReply]) -> ModelReply:
        with self._model_call(request) as call:
            _make(call, send)
        return self._checked(request, call.result)

    async def acall_model(
        self, request: ModelRequest, send: Callable[[], Awaitable[ModelReply]]
    ) -> ModelReply:
        with self._model_call(request) as call:
            await _make_async(call, send)
        return self._checked(request, call.result)

    def cover(self, tools: Iterable[str], *, is_certain: bool = True, runs: bool = True) -> None:
        names = set(tools)
        for block in self.blocks:
            (block.covered if is_certain else block.probably_covered).update(names)
            if not runs:
                block.output_tools.update(names)

    def require_same(self, what: str, recorded: Any, live: Any) -> None:
        for block in self.blocks:
            block.require_same(what, recorded, live)

    def covers(self, tool: str) -> bool:
        return self._is_covered(tool) or coverage.is_marked(tool) or coverage.is_defined(tool)

    def cannot_stand_in(self, name: str, advice: str, *, is_tool: bool = True) -> None:
        inside = _enclosing_tool()
        if not (inside and inside.use.name == name):  # or else a hook has asked about it already
            for block in self.blocks:
                block.take_unreplaceable(name, advice, is_tool=is_tool, inside=inside)

    def _is_covered(self, tool: str) -> bool:
        if not any(tool in block.covered for block in self.blocks):
            self.cover(coverage.covered_earlier())
        return any(tool in block.covered for block in self.blocks)

    def _is_under_way(self, use: ToolUse) -> bool:
        """Say whether a second hook has met a call, as with a framework's tool that is marked."""
        running = _enclosing_tool()
        if running is None or not _is_same_call(running, use):
            return False
        for block in self.blocks:
            if block.is_mock and use.name != running.use.name and block.cares_about(use.name):
                block.refuse(
                    f"the mock for {use.name} cannot be used: the agent knows that tool as "
                    f"{running.use.name}"
                )
        return True

    @contextmanager
    def _tool_call(self, use: ToolUse) -> Iterator[ToolCall]:
        span = steps.span_of(use, self.blocks[0].recording)
        call = ToolCall(use, span, self.blocks, inside=_enclosing_tool())
        token = _running_tool.set(call)
        try:
            with _ending(call):
                for block in self.blocks:
                    if call.answer is None:
                        block.take_tool(call)
                yield call
        finally:
            call.is_over = True
            with suppress(ValueError):  # a dropped coroutine is closed in another context
                _running_tool.reset(token)

    @contextmanager
    def _model_call(self, request: ModelRequest) -> Iterator[ModelCall]:
        call = ModelCall(request, inside=_enclosing_tool())
        with _ending(call):
            for block in self.blocks:
                if call.answer is None:
                    block.take_model(call)
            yield call

    def _checked(self, request: ModelRequest, reply: ModelReply) -> ModelReply:
        """Withhold a reply that asks for a tool which nothing can stand in for."""
        if reply.status >= 300:
            return reply
        for tool in set(request.tools_asked_in(reply)):
            if self._is_covered(tool):
                continue
            concerned = [block for block in self.blocks if block.cares_about(tool)]
            if concerned and (advice := self._how_to_cover(tool, request, concerned)):
                for block in concerned:
                    block.take_unreplaceable(tool, advice, is_tool=True, inside=_enclosing_tool())
        return reply

    def _how_to_cover(self, tool: str, request: ModelRequest, concerned: list[Block]) -> str | None:
        """Say what to change if the agent may run a tool with no stand-in asked."""
        was_recorded = any(block.has_recorded(tool) for block in self.blocks)
        if not any(tool in block.probably_covered for block in self.blocks):
            is_unseen = coverage.would_run_unseen(tool, request, was_recorded=was_recorded)
            return coverage.how_to_mark(tool) if is_unseen else None
        if was_recorded:
            return None
        if coverage.is_picked_by_name(tool):
            return f"call it through its tool object, or {coverage.how_to_mark(tool)}"
        if all(block.is_replaying for block in concerned):  # at best, the call would be a miss
            return "the recording has no call to it through its tool object, so make one"
        return None


def _make(call: Call, real: Callable[[], Any]) -> None:
    if call.delay:
        time.sleep(call.delay)
    call.result = (call.answer or real)()


async def _make_async(call: Call, real: Callable[[], Awaitable[Any]]) -> None:
    if call.delay:
        await asyncio.sleep(call.delay)
    call.result = call.answer() if call.answer else await real()


@contextmanager
def _ending(call: Call) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        call.error = error
        raise
    finally:
        for listener in reversed(call.on_end):
            listener()


def _enclosing_tool() -> ToolCall | None:
    call = _running_tool.get()
    while call is not None and call.is_over:  # a task that the tool started may outlive it
        call = call.inside
    return call


def _is_same_call(running: ToolCall, use: ToolUse) -> bool:
    """Say whether a call is the running one again, and not another that the tool makes.

    A tool that calls itself, or a sub-agent's tool of the same name, has other arguments. A
    framework may give a server's tool a prefix or a whole new name. A function of the user's own
    is never taken for that, since it may call any tool with the arguments that it got.
    """
    outer = running.use
    shared = running.arguments.keys() & use.arguments.keys()
    agrees = all(running.arguments[name] == snapshot(use.arguments[name]) for name in shared)
    if (outer.name, outer.kind) == (use.name, use.kind) and agrees:
        return True
    is_users = outer.function is not None and coverage.is_users_function(outer.function)
    if is_users or outer.delegates or not use.may_be_renamed:
        return False
    return outer.name.endswith(use.name) or (agrees and shared == use.arguments.keys())
