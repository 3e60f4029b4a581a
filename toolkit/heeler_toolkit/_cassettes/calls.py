"""A call to a model or a tool while a cassette or a mock is open, and how it is made and ended."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from heeler._capture.recorder import snapshot
from heeler._capture.standing_in import ModelRequest, ToolUse
from heeler._schema.spans import Span
from heeler_toolkit._cassettes import coverage, signatures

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
    has_a_mock: Callable[[str], bool]
    """Says whether a mock for the named tool is open around this call."""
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


running_tool: ContextVar[ToolCall | None] = ContextVar("heeler.running_tool", default=None)


def make(call: Call, real: Callable[[], Any]) -> None:
    if call.delay:
        time.sleep(call.delay)
    call.result = (call.answer or real)()


async def make_async(call: Call, real: Callable[[], Awaitable[Any]]) -> None:
    if call.delay:
        await asyncio.sleep(call.delay)
    call.result = call.answer() if call.answer else await real()


@contextmanager
def ending(call: Call) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        call.error = error
        raise
    finally:
        for listener in reversed(call.on_end):
            listener()


def enclosing_tool() -> ToolCall | None:
    call = running_tool.get()
    while call is not None and call.is_over:  # a task that the tool started may outlive it
        call = call.inside
    return call


def is_same_call(running: ToolCall, use: ToolUse) -> bool:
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
