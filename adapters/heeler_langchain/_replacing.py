"""Handing each call of a tool or a retriever to the cassette or the mock that the code is inside.

The method that does the work is wrapped: a tool's ``_run`` or a retriever's
``_get_relevant_documents``, and their async forms. So validation, callbacks, error handling and
middleware all really run. Each class has its own such method, which is wrapped when one of its
instances is first used inside a block.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from inspect import iscoroutinefunction
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool, StructuredTool, Tool

from heeler.plugin import Method, current_stand_in, patch, set_within
from heeler_langchain._agents import own_ways_in
from heeler_langchain._uses import RetrieverCall, ToolCall

_TOOL_METHODS = ("_run", "_arun")
_RETRIEVER_METHODS = ("_get_relevant_documents", "_aget_relevant_documents")
_USE_A_METHOD = "make its _run or _get_relevant_documents an ordinary method, which takes self"


class _Running(NamedTuple):
    owner: Any
    """The tool or the retriever."""
    call_id: str | None = None
    has_asked: bool = False
    """The stand-in has let the call run. It may go on to ``super()``, or from async to sync."""


_running: ContextVar[_Running | None] = ContextVar("heeler.langchain.running", default=None)


def patch_tools_and_retrievers() -> None:
    for name in ("run", "arun"):
        patch(BaseTool, name, _wrap_entry)
    for name in ("invoke", "ainvoke"):
        patch(BaseRetriever, name, _wrap_entry)
    _patch_own_ways_in(BaseRetriever)
    BaseRetriever.__pydantic_init_subclass__ = classmethod(_patch_own_ways_in)  # type: ignore[method-assign,assignment]


def _patch_own_ways_in(retriever: Any, /, **options: Any) -> None:
    """A retriever that works in its own ``invoke`` never comes to the base class's."""
    for name in {"invoke", "ainvoke"}.intersection(own_ways_in(retriever)):
        patch(retriever, name, _wrap_work)
    for subclass in retriever.__subclasses__():
        _patch_own_ways_in(subclass)


def make_replaceable(owner: BaseTool | BaseRetriever) -> bool:
    """Wrap the methods that do a tool's or a retriever's work. Say whether that was possible."""
    for name in _TOOL_METHODS if isinstance(owner, BaseTool) else _RETRIEVER_METHODS:
        definer = next(base for base in type(owner).__mro__ if name in vars(base))
        if isinstance(vars(definer)[name], staticmethod | classmethod):
            return False
        if definer not in (BaseTool, BaseRetriever):  # theirs only call the sync method
            patch(definer, name, _wrap_work)
    return True


def guard_functions(tool: BaseTool) -> None:
    """Wrap a tool's ``func`` and ``coroutine``, which a hand-written loop may call directly."""
    for field in ("func", "coroutine"):
        function = vars(tool).get(field)
        if isinstance(function, FunctionType) and function is _unguarded(function):
            setattr(tool, field, _guarded(tool, function))


def function_of(tool: BaseTool, *, is_async: bool = False) -> Any:
    """Return the function that a tool was made from, or None if it is a class's own work."""
    if not isinstance(tool, StructuredTool | Tool):
        return None
    return _unguarded((tool.coroutine or tool.func) if is_async else tool.func)


def _wrap_entry(enter: Method) -> Method:
    def run(owner: Any, *args: Any, **kwargs: Any) -> Any:
        if not _prepare(owner):
            return enter(owner, *args, **kwargs)
        with set_within(_running, _Running(owner, kwargs.get("tool_call_id"))):
            return enter(owner, *args, **kwargs)

    async def run_async(owner: Any, *args: Any, **kwargs: Any) -> Any:
        if not _prepare(owner):
            return await enter(owner, *args, **kwargs)
        with set_within(_running, _Running(owner, kwargs.get("tool_call_id"))):
            return await enter(owner, *args, **kwargs)

    return run_async if iscoroutinefunction(enter) else run


def _prepare(owner: Any) -> bool:
    """Make a call ready for the stand-in, and say whether there is one."""
    stand_in = current_stand_in()
    if stand_in and not make_replaceable(owner):
        stand_in.cannot_stand_in(owner.get_name(), _USE_A_METHOD)
    return stand_in is not None


def _wrap_work(method: Method) -> Method:
    # The first parameter is positional, since a tool's arguments may have any name.
    def work(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _call(owner, MethodType(method, owner), args, kwargs)

    async def work_async(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await _call_async(owner, MethodType(method, owner), args, kwargs)

    return work_async if iscoroutinefunction(method) else work


def _guarded(tool: BaseTool, function: Method) -> Method:
    def call(*args: Any, **kwargs: Any) -> Any:
        return _call(tool, function, args, kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await _call_async(tool, function, args, kwargs)

    guard: Any = wraps(function)(call_async if iscoroutinefunction(function) else call)
    guard.guarded_by_heeler = function
    return guard  # type: ignore[no-any-return]


def _unguarded(function: Any) -> Any:
    return getattr(function, "guarded_by_heeler", function)


def _call(owner: Any, work: Method, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    stand_in = current_stand_in()
    call = stand_in and _describe(owner, work, args, kwargs)
    if not (stand_in and call):
        return work(*args, **kwargs)

    def run() -> Any:
        with set_within(_running, _Running(owner, has_asked=True)), call.really_running() as given:
            call.result = work(*args, **given)
        return call.stored()

    with call.repeating_effects():
        stored = stand_in.run_tool(call.use, run)
    return call.outcome(stored)


async def _call_async(
    owner: Any, work: Method, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    stand_in = current_stand_in()
    call = stand_in and _describe(owner, work, args, kwargs)
    if not (stand_in and call):
        return await work(*args, **kwargs)

    async def run() -> Any:
        with set_within(_running, _Running(owner, has_asked=True)), call.really_running() as given:
            call.result = await work(*args, **given)
        return call.stored()

    with call.repeating_effects():
        stored = await stand_in.arun_tool(call.use, run)
    return call.outcome(stored)


def _describe(
    owner: Any, work: Method, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> ToolCall | RetrieverCall | None:
    """Describe a call, or return None if the stand-in is not to be asked about it."""
    running = _running.get()
    if running is None or running.owner is not owner:  # the app has called the method itself
        running = _Running(owner)
    if running.has_asked:
        return None
    if isinstance(owner, BaseRetriever):
        return RetrieverCall(owner, args, kwargs)
    if not isinstance(owner, BaseTool):  # the method is a mixin's, which other classes have too
        return None
    function: Callable[..., Any] | None = work
    if work.__module__.startswith("langchain_core.tools."):
        function = function_of(owner, is_async=iscoroutinefunction(work))
    # A tool with no function for this way of calling it only raises.
    return function and ToolCall(owner, function, args, kwargs, running.call_id)
