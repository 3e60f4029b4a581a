"""Letting a cassette or a mock stand in for a function that @traceable marks as a tool.

LangSmith's wrapper keeps the user's function in a closure. A replacement is put there, which asks
the stand-in if there is one, and otherwise only calls the function. So LangSmith's own run is still
made, and the call is inside its span. A tool that cannot be replaced in that way is stopped.
"""

import inspect
from collections.abc import AsyncIterator, Iterator, Mapping
from functools import partial, wraps
from types import FunctionType, ModuleType
from typing import Any, Literal, NamedTuple

from langsmith.run_helpers import is_async

from heeler.plugin import Method, ToolUse, current_stand_in, instances_of, mark_as_tool
from heeler_langsmith._live_steps import arguments_of, name_of

_KINDS: dict[str, Literal["tool", "retrieval"]] = {"tool": "tool", "retriever": "retrieval"}
_REPLACES = "_heeler_replaces"
_USE_THE_DECORATOR = 'put @traceable(run_type="tool", name=NAME) on a function for that tool alone'


class _Replaced(NamedTuple):
    func: Method
    name: str


def replace_existing(helpers: ModuleType) -> None:
    """Reach the functions that were decorated before the hook was installed."""
    for function in instances_of(FunctionType):
        if function.__globals__ is vars(helpers):
            _replace_inside(function)


def wrap_traceable(original: Method) -> Method:
    """Reach the functions that are decorated from now on."""

    def traceable(*args: Any, **kwargs: Any) -> Any:
        made = original(*args, **kwargs)
        if hasattr(made, "__langsmith_traceable__"):
            return _replace_inside(made)
        return lambda func: _replace_inside(made(func))

    return traceable


def own_function(func: Any) -> Any:
    """Return the user's function, given what LangSmith's wrapper is about to call."""
    replaced = _replaced_by(func)
    return replaced.func if replaced else func


def _replaced_by(func: Any) -> _Replaced | None:
    replaced = getattr(func, _REPLACES, None)
    return replaced if type(replaced) is _Replaced else None


def check_function(func: Any, call: Mapping[str, Any]) -> None:
    """Stop a tool that will not ask the stand-in under its name, as when each call names it."""
    options = call["container_input"]
    if options.get("run_type") == "tool":
        extra = call.get("langsmith_extra") or {}
        name = str(extra.get("name") or options.get("name") or name_of(own_function(func)))
        replaced = _replaced_by(func)
        if not (replaced and replaced.name == name):
            _stop_unless_marked(name)


def check_block(block: Any) -> None:
    """Stop a tool whose span is a ``trace()`` block, since its body cannot be skipped."""
    if block.run_type == "tool":
        _stop_unless_marked(block.name)


def _stop_unless_marked(name: str) -> None:
    stand_in = current_stand_in()
    if stand_in and not stand_in.covers(name):
        stand_in.cannot_stand_in(name, _USE_THE_DECORATOR)


def _replace_inside(wrapper: Any) -> Any:
    """Give one of LangSmith's wrappers a replacement for its function, if that is a tool."""
    cells = dict(zip(wrapper.__code__.co_freevars, wrapper.__closure__ or (), strict=True))
    if hasattr(wrapper, "__langsmith_traceable__") and cells.keys() >= {"func", "container_input"}:
        func = cells["func"].cell_contents
        options = cells["container_input"].cell_contents
        kind = _KINDS.get(options.get("run_type"))
        if kind and not _replaced_by(func):
            name = str(options.get("name") or name_of(func))
            cells["func"].cell_contents = _replacement(func, name, kind)
            mark_as_tool(wrapper, name)
    return wrapper


def _replacement(func: Method, name: str, kind: Literal["tool", "retrieval"]) -> Method:
    """Return a function that asks the stand-in. To that, a generator's result is a list."""

    def use_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolUse:
        return ToolUse(name, arguments_of(func, args, kwargs), kind=kind, function=func)

    def call(*args: Any, **kwargs: Any) -> Any:
        run = partial(func, *args, **kwargs)
        if (stand_in := current_stand_in()) is None:
            return run()
        use = use_of(args, kwargs)
        if inspect.isgeneratorfunction(func):
            return _items(partial(stand_in.run_tool, use, lambda: list(run())))
        if inspect.isasyncgenfunction(func):
            return _async_items(partial(stand_in.arun_tool, use, lambda: _read_all(run())))
        return (stand_in.arun_tool if is_async(func) else stand_in.run_tool)(use, run)

    replacement = wraps(func)(call)
    setattr(replacement, _REPLACES, _Replaced(func, name))
    return replacement


def _items(ask: Method) -> Iterator[Any]:
    yield from _listed(ask())


async def _async_items(ask: Method) -> AsyncIterator[Any]:
    for item in _listed(await ask()):
        yield item


async def _read_all(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


def _listed(result: Any) -> list[Any]:
    """A mock may give a generator's one item."""
    return result if isinstance(result, list) else [result]
