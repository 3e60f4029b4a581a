"""What a tool does through its workflow's context, noted as it runs and done again in a replay.

The stand-in keeps the changes to two plain objects, and makes them again. ``store`` mirrors the
values in ``ctx.store``. ``events`` lists what the tool streamed, sent or waited for, in order.

A replay really waits, so that the app is asked again, and the answer must be the recorded one. A
wait with no answer ended the call. LlamaIndex makes that call anew once the event has come.
"""

import gc
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from inspect import signature
from types import MethodType
from typing import Any
from weakref import WeakKeyDictionary

from llama_index.core.async_utils import asyncio_run
from llama_index.core.memory import BaseMemory
from workflows import Context
from workflows.events import DictLikeModel, Event

from heeler.plugin import Method, StandIn, ToolUse, patch, set_within
from heeler_llamaindex._span_data import plain, with_subclasses
from heeler_payloads import control_flow_status

_AGENTS_OWN = ("current_reasoning", "current_tool_calls")
"""The keys under which an agent keeps earlier results. Like its memory, they are not mirrored."""
_TIMED_OUT = "(none in time)"
_EDIT = {"edit_state": True}
"""An edit copies the whole state. The memory that the app holds then gets no more messages."""

_running: ContextVar[tuple["_Effects", ...]] = ContextVar("heeler.effects", default=())
"""Has an item for each tool that the running code is inside."""
_mirrors: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
"""Calls that run at once share a store's mirror, so that no change is kept twice."""
_waiter_keys: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
"""Workflows 1.x notes each wait in the store. If a replay set that first, nobody would be asked."""


def install() -> None:
    patch(Context, "write_event_to_stream", _wrap_write_event)
    patch(Context, "send_event", _wrap_send_event)
    patch(Context, "wait_for_event", _wrap_wait_for_event)


def context_of(function: Any, arguments: Iterable[Any]) -> Context | None:
    """Find the context that a tool is given, or that it has kept from the step that made it."""
    held = list(arguments)
    if isinstance(function, partial):
        held += [*function.args, *function.keywords.values()]
    if isinstance(function, MethodType):
        held += getattr(function.__self__, "__dict__", {}).values()
    held += gc.get_referents(*getattr(function, "__closure__", None) or ())
    return next((value for value in held if isinstance(value, Context)), None)


def run_tool(
    stand_in: StandIn, use: ToolUse, call: Callable[[], Any], context: Context | None
) -> Any:
    """Put a call to the stand-in, along with what it does through its context."""
    if context is None:
        return stand_in.run_tool(use, call)
    effects = _Effects(use, context, stand_in)

    def watched() -> Any:
        try:
            with effects.watching():
                return call()
        finally:
            asyncio_run(effects.read_store())

    asyncio_run(effects.read_store())
    try:
        return stand_in.run_tool(use, watched)
    finally:
        effects.finish_sync()


async def arun_tool(
    stand_in: StandIn, use: ToolUse, call: Callable[[], Awaitable[Any]], context: Context | None
) -> Any:
    if context is None:
        return await stand_in.arun_tool(use, call)
    effects = _Effects(use, context, stand_in)

    async def watched() -> Any:
        try:
            with effects.watching():
                return await call()
        finally:
            await effects.read_store()

    await effects.read_store()
    try:
        return await stand_in.arun_tool(use, watched)
    finally:
        await effects.finish()


class _Effects:
    """What one call does through a context."""

    def __init__(self, use: ToolUse, context: Context, stand_in: StandIn) -> None:
        self.context = context
        self.events: list[dict[str, Any]] = []
        self.pause: BaseException | None = None
        """What a wait raised in order to end the call. It is not the tool's error."""
        self._tool = use.name
        self._stand_in = stand_in
        self._has_run = False
        self._mirror = _mirrors.setdefault(context.store, {})
        self._as_read: dict[str, Any] = {}
        self._memory: Any = None
        use.state = {"store": self._mirror, "events": self.events}

    async def read_store(self) -> None:
        """Bring the mirror up to date, before the call and after it has really been made."""
        state = await self.context.store.get_state()
        values = vars(state) | dict(state.items() if isinstance(state, DictLikeModel) else ())
        waits = _waiter_keys.get(self.context.store, ())
        for key, value in values.items():
            is_a_wait = key in waits or key.startswith("waiter_")
            if not (is_a_wait or key in _AGENTS_OWN or isinstance(value, BaseMemory)):
                self._mirror[key] = value
        self._as_read = dict(self._mirror)
        memory = next((value for value in values.values() if isinstance(value, BaseMemory)), None)
        if self._has_run and memory is not self._memory:
            self.events.append(_EDIT)
        self._memory = memory

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note the events of the real call, and hold back a pause until `finish`."""
        self._has_run = True
        with set_within(_running, (*_running.get(), self)):
            try:
                yield
                self.pause = None  # the tool has caught it
            except BaseException as error:
                if error is not self.pause:
                    self.pause = None
                    raise

    async def finish(self) -> None:
        """Let a real call pause, or do what a call that was stood in for would have done."""
        if self.pause:
            raise self.pause
        if not self._has_run:
            await self._write_store()
            for event in self.events:
                if not self._send(event):
                    await self._repeat(event)

    def finish_sync(self) -> None:
        """Do what `finish` does, but send events from this thread, where the workflow's loop is."""
        if self.pause:
            raise self.pause
        if not self._has_run:
            asyncio_run(self._write_store())
            for event in self.events:
                if not self._send(event):
                    asyncio_run(self._repeat(event))

    async def _write_store(self) -> None:
        """Set the values that were replaced. The others are the store's own objects."""
        for key, value in list(self._mirror.items()):
            if key not in self._as_read or value is not self._as_read[key]:
                await self.context.store.set(key, value)

    def _send(self, event: dict[str, Any]) -> bool:
        """Send an event again, or say that it is not one of those that are sent."""
        if "stream" in event:
            self.context.write_event_to_stream(event["stream"])
        elif "send" in event:
            self.context.send_event(event["send"], event["step"])
        return "stream" in event or "send" in event

    async def _repeat(self, event: dict[str, Any]) -> None:
        if event == _EDIT:
            async with self.context.store.edit_state():
                pass
        else:
            await self._wait(event)

    async def _wait(self, wait: dict[str, Any]) -> None:
        what = f"the answer that {self._tool} waits for"
        kind: Any = _event_class(wait["wait"])
        if kind is None:
            self._stand_in.require_same(what, wait["wait"], "(no such class)")
        try:
            answer = plain(await self.context.wait_for_event(kind, **wait["options"]))
        except TimeoutError:
            answer = _TIMED_OUT
        self._stand_in.require_same(what, wait.get("answer"), answer)


def _running_in(context: Context) -> list[_Effects]:
    return [effects for effects in _running.get() if effects.context is context]


def _note(context: Context, event: dict[str, Any]) -> None:
    for effects in _running_in(context):
        effects.events.append(event)


def _wrap_write_event(original: Method) -> Method:
    def write_event_to_stream(context: Context, ev: Event | None) -> None:
        original(context, ev)
        _note(context, {"stream": ev})

    return write_event_to_stream


def _wrap_send_event(original: Method) -> Method:
    def send_event(context: Context, message: Event, step: str | None = None) -> None:
        original(context, message, step)
        _note(context, {"send": message, "step": step})

    return send_event


def _wrap_wait_for_event(original: Method) -> Method:
    async def wait_for_event(context: Context, *args: Any, **kwargs: Any) -> Any:
        if not (waiting := _running_in(context)):
            return await original(context, *args, **kwargs)
        options = signature(original).bind(context, *args, **kwargs).arguments
        del options["self"]
        wait = {"wait": _name_of(options.pop("event_type")), "options": options}
        _note(context, wait)
        if waiter := options.get("waiter_id"):
            _waiter_keys.setdefault(context.store, set()).add(waiter.partition(".")[0])
        with set_within(_running, ()):  # the question that LlamaIndex sends is part of the wait
            try:
                answer = await original(context, *args, **kwargs)
            except TimeoutError:
                wait["answer"] = _TIMED_OUT
                raise
            except BaseException as error:
                if isinstance(error, CancelledError) or control_flow_status(error) == "paused":
                    for effects in waiting:
                        effects.pause = error
                raise
        wait["answer"] = plain(answer)
        return answer

    return wait_for_event


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _event_class(name: str) -> type | None:
    """Find a class of event. A script's classes move from ``__main__`` when it is imported."""
    newest_first = reversed(with_subclasses(Event))
    alike = [kind for kind in newest_first if kind.__qualname__ == name.partition(":")[2]]
    return min(alike, key=lambda kind: _name_of(kind) != name, default=None)
