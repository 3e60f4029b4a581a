"""Which UUIDs this process has generated.

A UUID may as well be data, such as an order's number, and a change to that must be noticed. So one
is fresh only if it was seen to be generated, or if the source shows that it was.
"""

import ast
import inspect
import re
import sys
import uuid
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from linecache import getlines
from typing import Any

from heeler._capture.patching import Method, patch
from heeler_toolkit._cassettes.coverage import is_users

_GENERATORS = {"uuid1", "uuid4", "uuid6", "uuid7"}
_START_OF_UUID = re.compile(r"(?<![\da-fA-F])[\da-fA-F]{8}")
_MOST_UUIDS = 100_000
_fresh: OrderedDict[str, None] = OrderedDict()
"""The first eight digits of each UUID that was lately generated."""


def is_fresh(text: str) -> bool:
    """Say whether a text is a UUID that this process has generated, or the start of one."""
    return text[:8].lower() in _fresh


@cache
def watch_uuids() -> None:
    """Note each random or time-based UUID from now on. It is best called before any import.

    The class is patched, since programs import ``uuid4`` itself before any patch could replace it.
    """
    patch(uuid.UUID, "__init__", _wrap_init)
    if hasattr(uuid.UUID, "_from_int"):  # how Python 3.14 and later make them
        patch(uuid.UUID, "_from_int", _wrap_from_int)
    with suppress(ImportError, AttributeError):  # LangChain's ids, which bypass the constructor
        patch(import_module("uuid_utils.compat"), "_from_int", _wrap_from_int)
    _note_earlier_ones()


def _wrap_init(original: Method) -> Method:
    def init(made: uuid.UUID, *args: Any, **kwargs: Any) -> None:
        original(made, *args, **kwargs)
        # A subclass, such as LangGraph's, has put the version into the number itself.
        has_version = kwargs.get("version") or (type(made) is not uuid.UUID and kwargs.get("int"))
        if has_version and not args and "hex" not in kwargs:  # text is only being checked
            _note(made)

    return init


def _wrap_from_int(original: Method) -> Method:
    def from_int(*args: Any) -> Any:
        made = original(*args)
        _note(made)
        return made

    return from_int


def _note(made: uuid.UUID) -> None:
    if made.version not in (3, 5):  # those are hashes of a name
        _fresh[made.hex[:8]] = None
        if len(_fresh) > _MOST_UUIDS:
            _fresh.popitem(last=False)


def _note_earlier_ones() -> None:
    """Note what lines such as ``session = str(uuid4())`` made before anything was watched."""
    for file, variables in _users_variables():
        source = "".join(getlines(file)) if file.endswith(".py") else ""
        for name in _variables_given_a_uuid(source):
            value = variables.get(name)
            if isinstance(value, str | uuid.UUID | dict | list):
                starts = _START_OF_UUID.findall(str(value))
                _fresh.update({start.lower(): None for start in starts if start not in source})


def _users_variables() -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield the file and the variables of each of the user's modules and running functions."""
    for name, module in list(sys.modules.items()):
        if is_users(name) and isinstance(file := getattr(module, "__file__", None), str):
            yield file, vars(module)
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if is_users(frame.f_globals.get("__name__")):
            yield frame.f_code.co_filename, frame.f_locals


def _variables_given_a_uuid(source: str) -> Iterator[str]:
    if not any(f"{generator}(" in source for generator in _GENERATORS):
        return
    with suppress(SyntaxError):  # the file has been edited since it was imported
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    if value and any(map(_generates_a_uuid, ast.walk(value))):
                        yield name


def _generates_a_uuid(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(function) | ast.Attribute(_, function)):
            return function in _GENERATORS
    return False
