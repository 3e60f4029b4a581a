"""Recognising a tool that does nothing but run another agent.

    def ask_billing(question: str) -> str:
        return billing.invoke({"messages": [("user", question)]})["messages"][-1].content

To stand in for that would leave the sub-agent's prompt untested. To let every tool run that has an
agent inside would also run the refund on its next line. So a tool runs only if its source shows
that it is harmless: it sets nothing outside itself, and each call in it is to an agent, or only
builds or reads data. Anything that is not understood makes it an ordinary tool.
"""

import ast
import builtins
import inspect
import json
import logging
import sys
import textwrap
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from heeler._capture import hooks
from heeler._capture.standing_in import ToolUse
from heeler_toolkit._cassettes.coverage import is_users
from heeler_toolkit._cassettes.values import is_record_type

# What is known of a value that does not exist until the tool runs.
_AGENT = object()
_DATA = object()
_UNKNOWN = object()
_NOT_SET = object()

_PLAIN = (str, int, float, list, tuple, dict, set, date, uuid.UUID)
_HARMLESS: tuple[Any, ...] = (
    *_PLAIN, bool, len, repr, isinstance, range, enumerate, zip, reversed, next, print,
    json.dumps, json.loads, uuid.uuid4, datetime,
)  # fmt: skip
_WAITING = ("run", "gather", "wait_for")
"""These functions of asyncio only wait for what they are given."""
_RUNNING = (
    "invoke",
    "ainvoke",
    "stream",
    "astream",
    "run",
    "run_sync",
    "run_streamed",
    "query",
    "aquery",
)
_READING = {
    *(name for name in dir(str) if not name.startswith("_")),
    *("get", "items", "keys", "values", "copy", "now", "today", "date", "isoformat", "strftime"),
    *("model_dump", "model_dump_json", "text", "final_output_as", "stream_events"),
}
_LOGGING = ("debug", "info", "warning", "error", "exception")
_NEVER_HARMLESS = (
    ast.Global, ast.Nonlocal, ast.Delete, ast.With, ast.AsyncWith, ast.ClassDef, ast.AugAssign,
)  # fmt: skip
_DEEPEST = 4


class _MayHaveAnEffectError(Exception):
    pass


def only_runs_an_agent(use: ToolUse) -> bool:
    """With ``runs_if_harmless``, a function that does not even run an agent counts too."""
    if use.function is None:
        return False
    arguments = {name: _DATA for name, value in use.arguments.items() if isinstance(value, _PLAIN)}
    reader = _Reader()
    try:
        reader.read_function(use.function, arguments)
    except Exception:  # such as from an import that fails
        return False
    return reader.runs_an_agent or use.runs_if_harmless


class _Reader:
    """Follows a function's source, and raises at the first thing that may have an effect."""

    def __init__(self) -> None:
        self.runs_an_agent = False
        self._names: dict[str, Any] = {}
        self._returned: list[Any] = []
        self._depth = 0

    def read_function(self, function: Any, arguments: dict[str, Any]) -> Any:
        """Return what is known of the function's result."""
        owner = getattr(function, "__self__", None)
        function = getattr(function, "__func__", function)
        # Its own code is read, and not what it wraps, since a decorator may have an effect too.
        tree = _tree_of(function.__code__) if isinstance(function, FunctionType) else None
        if tree is None or self._depth == _DEEPEST:
            raise _MayHaveAnEffectError
        code = function.__code__
        names = {**vars(builtins), **function.__globals__}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            names[name] = _UNKNOWN
            with suppress(ValueError):  # the cell is empty
                names[name] = cell.cell_contents
        names |= dict.fromkeys((*code.co_varnames, *code.co_cellvars), _NOT_SET)
        names |= dict.fromkeys(_parameters_of(tree), _UNKNOWN) | arguments
        if owner is not None:
            names[code.co_varnames[0]] = owner

        outer = self._names, self._returned
        self._names = names
        self._returned = []
        self._depth += 1
        for statement in tree.body:
            self._read(statement)
        returned = self._returned
        self._depth -= 1
        self._names, self._returned = outer
        if returned and all(map(_is_agent, returned)):
            return _AGENT
        return _DATA if all(value is _DATA for value in returned) else _UNKNOWN

    def _read(self, node: ast.AST) -> Any:
        """Check a statement or an expression, and return what is known of its value."""
        is_set = isinstance(getattr(node, "ctx", None), ast.Store)
        if isinstance(node, _NEVER_HARMLESS) or (is_set and not isinstance(node, _LOCAL_TARGETS)):
            raise _MayHaveAnEffectError
        if read := _READERS.get(type(node)):
            return read(self, node)
        for child in ast.iter_child_nodes(node):
            self._read(child)
        return _DATA if isinstance(node, _LITERALS) else _UNKNOWN

    def _name(self, node: ast.Name) -> Any:
        if isinstance(node.ctx, ast.Store):  # by a loop, or by unpacking
            self._names[node.id] = _UNKNOWN
        return self._names.get(node.id, _UNKNOWN)

    def _assignment(self, node: ast.Assign | ast.AnnAssign) -> None:
        value = node.value and self._read(node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if not isinstance(target, ast.Name):
                self._read(target)
            # A name that is set twice may have either value, depending on the branch taken.
            elif any(self._names.get(target.id, _NOT_SET) is known for known in (_NOT_SET, value)):
                self._names[target.id] = value
            else:
                self._names[target.id] = _UNKNOWN

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        """Look imports up. Importing runs code, so only a package that is in use is looked into."""
        for alias in node.names:
            source = alias.name if isinstance(node, ast.Import) else node.module or ""
            package = source.partition(".")[0]
            if source not in sys.modules and (package not in sys.modules or is_users(package)):
                raise _MayHaveAnEffectError
            if isinstance(node, ast.Import):
                top = __import__(alias.name)
                value = sys.modules[alias.name] if alias.asname else top
            else:
                module = __import__(node.module or "", self._names, None, [alias.name], node.level)
                value = getattr(module, alias.name)
            self._names[alias.asname or alias.name.partition(".")[0]] = value

    def _inner_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        """An inner function is read as if it were called, with arguments that are unknown."""
        if node.decorator_list:
            raise _MayHaveAnEffectError
        outer = self._names
        self._names = outer | dict.fromkeys(_parameters_of(node), _UNKNOWN)
        for statement in node.body:
            self._read(statement)
        self._names = outer | {node.name: str}  # any harmless function stands for it

    def _return(self, node: ast.Return) -> None:
        self._returned.append(node.value and self._read(node.value))

    def _await(self, node: ast.Await) -> Any:
        return self._read(node.value)

    def _item(self, node: ast.Subscript) -> Any:
        self._read(node.slice)
        holder = self._read(node.value)
        if isinstance(holder, dict) and holder and all(map(_is_agent, holder.values())):
            return _AGENT
        return _DATA if holder is _DATA else _UNKNOWN

    def _attribute(self, node: ast.Attribute) -> Any:
        holder = self._read(node.value)
        if holder is _DATA or holder is _UNKNOWN or holder is _AGENT:
            return _UNKNOWN if holder is _AGENT else holder
        return _attribute_of(holder, node.attr)

    def _call(self, node: ast.Call) -> Any:
        given = [self._read(argument) for argument in node.args]
        named = {keyword.arg: self._read(keyword.value) for keyword in node.keywords}
        if isinstance(node.func, ast.Attribute):
            holder = self._read(node.func.value)
            if self._is_harmless_method(holder, node.func.attr):
                return _DATA
            function = _attribute_of(holder, node.func.attr)
        else:
            function = self._read(node.func)
        if function is map and given:
            function = given.pop(0)
        if _is_agent(function) and function is not _AGENT:
            if any(named.keys() & getattr(hook, "step_keywords", ()) for hook in hooks.in_use()):
                raise _MayHaveAnEffectError
            return _AGENT
        if any(function is harmless for harmless in _HARMLESS) or _only_holds_data(function):
            return _DATA
        if isinstance(function, FunctionType | MethodType) and is_users(function.__module__):
            parameters = inspect.signature(function).parameters
            arguments = dict(zip(parameters, given, strict=False)) | named
            return self.read_function(function, {k: v for k, v in arguments.items() if k})
        raise _MayHaveAnEffectError

    def _is_harmless_method(self, holder: Any, name: str) -> bool:
        if name in _RUNNING and _is_agent(holder):
            self.runs_an_agent = True
            return True
        if holder is sys.modules.get("asyncio"):
            return name in _WAITING
        if holder is logging or isinstance(holder, logging.Logger):
            return name in _LOGGING
        is_data = holder is _DATA or holder is date or holder is datetime
        return (is_data or isinstance(holder, _PLAIN)) and name in _READING


_LOCAL_TARGETS = (ast.Name, ast.Tuple, ast.List, ast.Starred)
_LITERALS = (ast.Constant, ast.JoinedStr, ast.BinOp)
_READERS: dict[type, Callable[[_Reader, Any], Any]] = {
    ast.Name: _Reader._name,
    ast.Assign: _Reader._assignment,
    ast.AnnAssign: _Reader._assignment,
    ast.Import: _Reader._import,
    ast.ImportFrom: _Reader._import,
    ast.FunctionDef: _Reader._inner_function,
    ast.AsyncFunctionDef: _Reader._inner_function,
    ast.Return: _Reader._return,
    ast.Await: _Reader._await,
    ast.Subscript: _Reader._item,
    ast.Attribute: _Reader._attribute,
    ast.Call: _Reader._call,
}


@lru_cache(maxsize=1024)
def _tree_of(code: CodeType) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    with suppress(OSError, SyntaxError):  # there is no source, or it is a lambda's
        tree = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
        if isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef) and tree.name == code.co_name:
            return tree
    return None


def _parameters_of(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str]:
    return [each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)]


def _attribute_of(holder: Any, name: str) -> Any:
    """Look an attribute up without running a property."""
    if isinstance(holder, ModuleType):
        return getattr(holder, name, _UNKNOWN)
    found = inspect.getattr_static(holder, name, _UNKNOWN)
    return getattr(holder, name) if isinstance(found, FunctionType) else found


def _is_agent(value: Any) -> bool:
    if value is _AGENT or value is _DATA or value is _UNKNOWN:
        return value is _AGENT
    return any(hook.is_agent(value) for hook in hooks.in_use() if hasattr(hook, "is_agent"))


def _only_holds_data(function: Any) -> bool:
    """Recognise the class of a message, a model's settings, or an error."""
    if not isinstance(function, type):
        return False
    return is_record_type(function) or issubclass(function, Exception)
