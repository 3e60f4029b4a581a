"""Wrapping a function of any kind in a span, without changing how it behaves."""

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


def traced(function: _Function, kind: SpanKind, new_step: Callable[[], _Step]) -> _Function:
    return wrap_in_steps(
        function, lambda inner: TracedFunction(inner, kind, new_step), "@heeler.span"
    )


def wrap_in_steps(
    function: _Function, call_of: Callable[[Any], "TracedFunction"], decorator: str
) -> _Function:
    if isinstance(function, staticmethod | classmethod):
        return cast(
            "_Function", type(function)(wrap_in_steps(function.__func__, call_of, decorator))
        )
    if isinstance(function, type) or not callable(function):
        raise BadArgumentError(f"{decorator} goes on a function, not on {function!r}")
    call = call_of(function)
    if inspect.isasyncgenfunction(function):
        wrapper: Callable[..., Any] = _async_generator(call)
    elif inspect.isgeneratorfunction(function):
        wrapper = _generator(call)
    elif inspect.iscoroutinefunction(function):
        wrapper = _coroutine(call)
    else:
        wrapper = _plain(call)
    return cast("_Function", wraps(function)(wrapper))


class TracedFunction:
    """What a step is told of its function's arguments and result."""

    def __init__(self, function: Callable[..., Any], kind: SpanKind, new_step: Callable[[], _Step]):
        self.function, self.kind, self.new_step = function, kind, new_step

    def given(self, step: _Step, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """A tool's input is its arguments by name. Anything else's is its first text, if any."""
        if here.get() is None:
            return
        with suppress(TypeError, ValueError):  # a wrong call will say so itself
            named = self.by_name(args, kwargs)
            first = next(iter(named.values()), None)
            if self.kind in TOOL_KINDS or (self.kind not in ("agent", "llm") and len(named) > 1):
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

    def returned(self, step: _Step, value: Any) -> None:
        if self.kind in TOOL_KINDS:
            step.set_output("null" if value is None else value)  # None would mean "not recorded"
        elif self.kind != "agent" or is_an_answer(value):
            step.set_output(value)

    def yielded(self, step: _Step, items: list[Any]) -> None:
        if here.get() is not None:
            is_text = bool(items) and all(isinstance(item, str) for item in items)
            self.returned(step, "".join(items) if is_text and self.kind != "retrieval" else items)


def is_an_answer(value: Any) -> bool:
    """A framework's result or state holds tool results too, so its model's answer is preferred."""
    if isinstance(value, str | dict):
        return isinstance(value, str) or "messages" not in value
    source = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    is_record = hasattr(value, "model_dump") or is_dataclass(value)
    return is_record and "-packages" not in source and not hasattr(value, "messages")


class _Turns:
    """Keeps a generator's span from holding what its consumer does between two items."""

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


def _plain(call: TracedFunction) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        turns = _Turns()
        with ExitStack() as stack:
            step = stack.enter_context(call.new_step())
            call.given(step, args, kwargs)
            result = call.function(*args, **kwargs)
            if inspect.iscoroutine(result) and current_place() is not None:
                turns.swap()
                return finish(result, step, stack.pop_all(), turns)
            call.returned(step, result)
            return result

    async def finish(
        coroutine: Awaitable[Any], step: _Step, stack: ExitStack, turns: _Turns
    ) -> Any:
        """The function was a plain wrapper around an async one, so the step has yet to run."""
        turns.swap()
        try:
            with stack:
                call.returned(step, result := await coroutine)
                return result
        finally:
            turns.swap()

    return wrapper


def _coroutine(call: TracedFunction) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with call.new_step() as step:
            call.given(step, args, kwargs)
            call.returned(step, result := await call.function(*args, **kwargs))
            return result

    return wrapper


def _generator(call: TracedFunction) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        turns = _Turns()
        with call.new_step() as step:
            call.given(step, args, kwargs)
            inner = call.function(*args, **kwargs)
            resume, value = inner.send, None
            try:
                while True:
                    item = resume(value)
                    try:
                        resume, value = inner.send, (yield turns.hand_over(item))
                    except BaseException as error:  # GeneratorExit too: the inner one decides
                        resume, value = inner.throw, error
                    turns.swap()
            except StopIteration as stop:
                return stop.value
            finally:
                call.yielded(step, turns.items)
                turns.swap()

    return wrapper


def _async_generator(call: TracedFunction) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        turns = _Turns()
        with call.new_step() as step:
            call.given(step, args, kwargs)
            inner = call.function(*args, **kwargs)
            resume, value = inner.asend, None
            try:
                while True:
                    item = await resume(value)
                    try:
                        resume, value = inner.asend, (yield turns.hand_over(item))
                    except BaseException as error:
                        resume, value = inner.athrow, error
                    turns.swap()
            except StopAsyncIteration:
                return
            finally:
                call.yielded(step, turns.items)
                turns.swap()

    return wrapper
