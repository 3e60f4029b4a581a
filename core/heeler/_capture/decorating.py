"""Wrapping a function of any kind in a step, without changing how it behaves.

A generator's step stays open from its first item to its last. Its consumer's code runs in between,
and is no part of the step, so the context is switched at each item.
"""

import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import is_dataclass
from functools import cached_property, wraps
from typing import Any, Protocol, TypeVar, cast

from heeler._capture.generators import current_place
from heeler._capture.recording import here
from heeler._errors import BadArgumentError
from heeler._schema.spans import TOOL_KINDS, SpanKind

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Step(AbstractContextManager[Any], Protocol):
    def set_input(self, value: Any) -> None: ...
    def set_output(self, value: Any) -> None: ...


def wrap_in_steps(
    function: _Function, trace: Callable[[Any], "TracedFunction"], decorator: str
) -> _Function:
    """Give each call a step, as ``trace(function)`` says. ``decorator`` is named in errors."""
    if isinstance(function, staticmethod | classmethod):
        return cast("_Function", type(function)(wrap_in_steps(function.__func__, trace, decorator)))
    if isinstance(function, type) or not callable(function):
        raise BadArgumentError(f"{decorator} goes on a function, not on {function!r}")
    if inspect.isasyncgenfunction(function):
        wrap = _wrap_async_generator
    elif inspect.isgeneratorfunction(function):
        wrap = _wrap_generator
    elif inspect.iscoroutinefunction(function):
        wrap = _wrap_coroutine
    else:
        wrap = _wrap_plain
    return cast("_Function", wraps(function)(wrap(trace(function))))


class TracedFunction:
    """A function, and how its arguments and result become a step's input and output."""

    def __init__(self, function: Callable[..., Any], kind: SpanKind, new_step: Callable[[], _Step]):
        self.function = function
        self.kind = kind
        self.new_step = new_step

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.function(*args, **kwargs)

    def set_input(self, step: _Step, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Set the input: a tool's arguments by name, an agent's first text, or the first value."""
        if here.get() is None:
            return
        with suppress(TypeError, ValueError):  # the function itself will reject a wrong call
            named = self.by_name(args, kwargs)
            first = next(iter(named.values()), None)
            has_several_inputs = len(named) > 1 and self.kind not in ("agent", "llm")
            if self.kind in TOOL_KINDS or has_several_inputs:
                step.set_input(named)
            elif self.kind != "agent" or isinstance(first, str):
                step.set_input(first)

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named: dict[str, Any] = {}
        if not kwargs and len(args) <= len(self._positional):  # binding is slow, and seldom needed
            given: Iterable[tuple[str, Any]] = zip(self._positional, args, strict=False)
        else:
            given = self._signature.bind(*args, **kwargs).arguments.items()
        for name, value in given:
            if self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                named |= value
            elif name not in ("self", "cls"):
                named[name] = value
        return named

    @cached_property
    def _positional(self) -> list[str]:
        parameters = self._signature.parameters.values()
        return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def set_output(self, step: _Step, value: Any) -> None:
        if self.kind in TOOL_KINDS:
            step.set_output("null" if value is None else value)  # None would mean "not recorded"
        elif self.kind != "agent" or is_an_answer(value):
            step.set_output(value)

    def set_items(self, step: _Step, items: list[Any]) -> None:
        if here.get() is not None:
            is_text = bool(items) and all(isinstance(item, str) for item in items)
            self.set_output(step, "".join(items) if is_text and self.kind != "retrieval" else items)


def is_an_answer(value: Any) -> bool:
    """Tell an agent's answer from a framework's result or state, which holds tool results too."""
    if isinstance(value, str | dict):
        return isinstance(value, str) or "messages" not in value
    source = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    is_record = hasattr(value, "model_dump") or is_dataclass(value)
    is_from_a_library = "-packages" in source
    return is_record and not is_from_a_library and not hasattr(value, "messages")


class _PlaceSwitch:
    """Switches the context between a generator's step and its consumer, and notes each item."""

    def __init__(self) -> None:
        self._other = current_place()
        self.items: list[Any] = []

    def swap(self) -> None:
        current = here.get()
        here.set(self._other)
        self._other = current

    def hand_over(self, item: Any) -> Any:
        if here.get() is not None:
            self.items.append(item)
        self.swap()
        return item


def _wrap_plain(traced: TracedFunction) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        places = _PlaceSwitch()
        with ExitStack() as stack:
            step = stack.enter_context(traced.new_step())
            traced.set_input(step, args, kwargs)
            result = traced.call(args, kwargs)
            if inspect.iscoroutine(result) and current_place() is not None:
                places.swap()
                return finish(result, step, stack.pop_all(), places)
            traced.set_output(step, result)
            return result

    async def finish(
        coroutine: Awaitable[Any], step: _Step, stack: ExitStack, places: _PlaceSwitch
    ) -> Any:
        """Await what a plain wrapper around an async function returned, inside its step."""
        places.swap()
        try:
            with stack:
                result = await coroutine
                traced.set_output(step, result)
                return result
        finally:
            places.swap()

    return wrapper


def _wrap_coroutine(traced: TracedFunction) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with traced.new_step() as step:
            traced.set_input(step, args, kwargs)
            result = await traced.call(args, kwargs)
            traced.set_output(step, result)
            return result

    return wrapper


def _wrap_generator(traced: TracedFunction) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        places = _PlaceSwitch()
        with traced.new_step() as step:
            traced.set_input(step, args, kwargs)
            inner = traced.call(args, kwargs)
            value = None
            resume = inner.send
            try:
                while True:
                    item = resume(value)
                    try:
                        value = yield places.hand_over(item)
                        resume = inner.send
                    except BaseException as error:  # GeneratorExit too is passed on
                        value = error
                        resume = inner.throw
                    places.swap()
            except StopIteration as stop:
                return stop.value
            finally:
                traced.set_items(step, places.items)
                places.swap()

    return wrapper


def _wrap_async_generator(traced: TracedFunction) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        places = _PlaceSwitch()
        with traced.new_step() as step:
            traced.set_input(step, args, kwargs)
            inner = traced.call(args, kwargs)
            value = None
            resume = inner.asend
            try:
                while True:
                    item = await resume(value)
                    try:
                        value = yield places.hand_over(item)
                        resume = inner.asend
                    except BaseException as error:
                        value = error
                        resume = inner.athrow
                    places.swap()
            except StopAsyncIteration:
                return
            finally:
                traced.set_items(step, places.items)
                places.swap()

    return wrapper
