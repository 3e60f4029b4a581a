"""Deciding whether a tool that a reply asks for would really run, with no stand-in asked.

A framework's hook says which tools it covers. In a hand-written loop, only the program knows what
it will call. So the functions that the loop can reach are searched for the tool's name, nearest
first, to see whether the one that it would find is marked.
"""

import gc
import inspect
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from heeler._capture import hooks
from heeler._capture.manual import MARKED_AS, marked_functions, span
from heeler._capture.standing_in import ModelRequest

_MOST_OBJECTS = 5000
"""How many objects are looked at from one frame."""
_LONGEST_COLLECTION = 500
_PICKING_BY_NAME = frozenset({"getattr", "vars", "__dict__"})


def how_to_mark(tool: str) -> str:
    return f'put @heeler.span("{tool}", kind="tool") on its function'


def would_run_unseen(tool: str, request: ModelRequest, *, was_recorded: bool) -> bool:
    """Say whether the agent may run a tool that no hook covers and that is not marked.

    ``was_recorded`` says that the tool was marked when the cassette was made.
    """
    may_mark_as_it_goes = False
    for frame in _users_frames():
        named = list(_named_by(frame.f_code, frame.f_globals))
        may_mark_as_it_goes |= "span" in frame.f_code.co_names or any(v is span for _, v in named)
        if function := _function_called(tool, [*named, *frame.f_locals.items()]):
            return not (hasattr(function, MARKED_AS) or (was_recorded and may_mark_as_it_goes))
    if is_marked(tool):  # but perhaps for another agent, if this one runs out of sight
        return not was_recorded and has_unmarked_function(tool)
    if request.tools_offered and tool not in request.tools_offered:
        return False  # the model has made the name up
    # A forced call usually just carries structured output.
    return tool != request.forced_tool or has_unmarked_function(tool)


def is_picked_by_name(tool: str) -> bool:
    """Say whether the app calls a tool's plain function, or looks it up in a table or by ``if``s.

    Merely to mention the function shows nothing, since the tool object is made of it.
    """

    def picked_in(code: CodeType, namespace: dict[str, Any]) -> Any:
        return namespace.get(tool) if tool in code.co_consts and tool in code.co_names else None

    for frame in _users_frames():
        picked = [picked_in(frame.f_code, frame.f_globals)]
        start = [*_named_by(frame.f_code, frame.f_globals), *frame.f_locals.items()]
        if _has_call_to(tool, frame.f_code):
            picked.append(dict(start).get(tool))
        for _, value in _reachable(start):
            if type(value) is dict:
                picked.append(value.get(tool))
            elif (function := _function_in(value)) and is_users(function.__module__):
                picked.append(picked_in(function.__code__, function.__globals__))
        if functions := list(filter(None, map(_function_in, picked))):
            return not hasattr(functions[0], MARKED_AS)
    return False


def _has_call_to(name: str, code: CodeType) -> bool:
    try:
        source = inspect.getsource(code)
    except OSError:
        return False
    return re.search(rf"(?<!def )(?<![\w.]){re.escape(name)}\(\s*[^\s)]", source) is not None


def is_marked(tool: str) -> bool:
    return any(getattr(function, MARKED_AS) == tool for function in list(marked_functions))


def is_defined(tool: str) -> bool:
    """Say whether some framework has a tool of this name, in any agent."""
    with_tools = (hook for hook in hooks.in_use() if hasattr(hook, "defined_tools"))
    return any(tool in hook.defined_tools() for hook in with_tools)


def covered_earlier() -> list[str]:
    """Name the tools that hooks cover, but could not say so, since no block was open yet."""
    with_tools = (hook for hook in hooks.in_use() if hasattr(hook, "covered_tools"))
    return [tool for hook in with_tools for tool in hook.covered_tools()]


def is_users_function(function: Any) -> bool:
    return is_users(getattr(_function_in(function) or function, "__module__", None))


def is_users(module: str | None) -> bool:
    """Say whether a module is the user's own, and not Python's, Heeler's or an installed one."""
    package = str(module).partition(".")[0]
    if package in sys.stdlib_module_names or package.partition("_")[0] == "heeler":
        return False
    return "-packages" not in str(getattr(sys.modules.get(str(module)), "__file__", ""))


def _users_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_users(frame.f_globals.get("__name__")):
            yield frame
        frame = frame.f_back


def _function_called(tool: str, start: list[tuple[Any, Any]]) -> Any:
    """Search outwards from some named values, for a function with the tool's name or under it."""
    for name, value in _reachable(start):
        function = _function_in(value)
        if function and tool in (name, function.__name__, getattr(function, MARKED_AS, None)):
            return function
    return None


def _reachable(start: list[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """Yield some named values and all that they lead to, nearest first."""
    waiting = deque(start)
    seen: dict[int, Any] = {}
    while waiting and len(seen) < _MOST_OBJECTS:
        name, value = waiting.popleft()
        yield name, value
        if id(value) not in seen:
            seen[id(value)] = value
            waiting += _held_by(_function_in(value) or value)


def _function_in(value: Any) -> Any:
    """Return the function that a value is or wraps. Types are compared, since proxies pose."""
    while type(value) in (MethodType, staticmethod, classmethod, partial):
        value = value.func if type(value) is partial else value.__func__
    return value if type(value) is FunctionType else None


def _held_by(value: Any) -> list[tuple[Any, Any]]:
    """Return what a collection, or one of the user's functions, classes or objects, leads to."""
    kind = type(value)
    if kind is dict and len(value) <= _LONGEST_COLLECTION:
        return [(key if type(key) is str else None, item) for key, item in value.items()]
    if kind in (list, tuple, set) and len(value) <= _LONGEST_COLLECTION:
        return [(None, item) for item in value]
    if kind is FunctionType:
        if not is_users(value.__module__) or hasattr(value, MARKED_AS):
            return []
        cells = [
            (None, held) for cell in value.__closure__ or () for held in gc.get_referents(cell)
        ]
        return [*_named_by(value.__code__, value.__globals__), *cells]
    if kind is ModuleType:
        return _public(vars(value)) if is_users(value.__name__) else []
    if issubclass(kind, type):
        return [
            m for base in value.__mro__ if is_users(base.__module__) for m in _public(vars(base))
        ]
    if is_users(kind.__module__):
        return [*_public(getattr(value, "__dict__", {})), (None, kind)]
    return []


def _public(members: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in list(members.items()) if not name.startswith("__")]


def _named_by(code: CodeType, namespace: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the globals that some code uses, also in its comprehensions and inner functions.

    Code that reads ``tools.SCHEMAS`` uses only that of the module, unless it may pick by name.
    """
    for name in filter(namespace.__contains__, code.co_names):
        value = namespace[name]
        members = []
        if type(value) is ModuleType and _PICKING_BY_NAME.isdisjoint(code.co_names):
            members = [m for m in _held_by(value) if m[0] in code.co_names]
        yield from members or [(name, value)]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _named_by(constant, namespace)


def has_unmarked_function(tool: str) -> bool:
    """Say whether the user's code, anywhere, could call a plain function with a tool's name.

    A function that is marked where it is defined is known only to its wrapper.
    """
    functions = (found for found in gc.get_objects() if type(found) is FunctionType)
    named = [each for each in functions if each.__name__ == tool and is_users(each.__module__)]
    wrapped = [inspect.unwrap(each) for each in named if hasattr(each, MARKED_AS)]
    return any(
        not hasattr(each, MARKED_AS)
        and (inspect.unwrap(each) not in wrapped or each.__globals__.get(tool) is each)
        for each in named
    )
