"""A tool's result or error as JSON data, and back again with the type that it had.

Plain data stands as it is. Anything else is ``{"$type": "module:Class", "value": ...}``. A cassette
may come from anyone, so it can name only a class that holds data and that the program has already
imported. Fields are set directly, and none of the class's own constructors or validators runs.
"""

import base64
import builtins
import dataclasses
import inspect
import math
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from enum import Enum
from types import SimpleNamespace
from typing import Any, NoReturn, get_type_hints

import msgspec

from heeler._capture.recorder import snapshot
from heeler._capture.standing_in import ToolUse
from heeler._errors import HeelerError, describe
from heeler._json import as_text, make_encodable, parse_json, parse_literal

TYPE = "$type"

_COLLECTIONS = (tuple, set, frozenset, deque)
_MAPPINGS = (dict, OrderedDict, Counter)
_TIMES = (datetime, date, time)
_TEXT_MODULES = ("decimal", "fractions", "ipaddress", "pathlib", "uuid", "pydantic.networks")
"""Their classes are made from their own text."""
_VALIDATION_ERROR = "pydantic_core._pydantic_core:ValidationError"
_KNOWN = (*_COLLECTIONS, *_MAPPINGS, *_TIMES, timedelta, bytes, float, SimpleNamespace)


class UnstorableError(HeelerError):
    """A value cannot be stored or rebuilt as the type that it has."""


def encode(value: Any) -> Any:
    try:
        return _encode(value)
    except RecursionError:
        raise UnstorableError("it holds itself") from None


def decode(data: Any) -> Any:
    try:
        return _decode(data)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnstorableError(f"it is damaged: {describe(error)}") from None


def _encode(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int) or (kind is float and math.isfinite(value)):
        return value
    if kind is str:
        return make_encodable(value)
    if kind is list:
        return list(map(_encode, value))
    if kind is dict and TYPE not in value and all(type(key) is str for key in value):
        return {key: _encode(item) for key, item in value.items()}
    if is_record_type(kind):
        return {TYPE: _name_of(kind), **_encode_record(value)}
    return {TYPE: _name_of(kind), "value": _encode_other(value)}


def _encode_other(value: Any) -> Any:
    kind = type(value)
    if kind in (set, frozenset):
        return sorted(map(_encode, value), key=as_text)
    if kind in _COLLECTIONS:
        return list(map(_encode, value))
    if kind in _MAPPINGS:
        return [[_encode(key), _encode(item)] for key, item in value.items()]
    if kind in _TIMES:
        return value.isoformat()
    if kind is timedelta:
        return value.total_seconds()
    if kind is bytes:
        return base64.b64encode(value).decode()
    if isinstance(value, Enum):
        return _encode(value.value)
    if kind is float or _is_made_from_text(kind):
        return str(value)
    raise UnstorableError(f"the class {_name_of(kind)} does not hold plain data")


def _decode(data: Any) -> Any:
    if isinstance(data, list):
        return list(map(_decode, data))
    if not isinstance(data, dict):
        return data
    if TYPE not in data:
        return {key: _decode(item) for key, item in data.items()}
    kind = _class_named(data[TYPE])
    if kind is None:
        raise UnstorableError(
            f"its class {data[TYPE]} is not imported, and a cassette never imports anything; "
            "import the class outside the tool"
        )
    if is_record_type(kind):
        return _decode_record(kind, data)
    return _decode_other(kind, _decode(data["value"]))


def _decode_other(kind: Any, value: Any) -> Any:
    if kind in _MAPPINGS:
        return kind(dict(value))
    if kind in _TIMES:
        return kind.fromisoformat(value)
    if kind is timedelta:
        return timedelta(seconds=value)
    if kind is bytes:
        return base64.b64decode(value)
    if kind in (*_COLLECTIONS, float) or issubclass(kind, Enum) or _is_made_from_text(kind):
        return kind(value)
    raise UnstorableError(f"the class {_name_of(kind)} does not hold plain data")


def _is_made_from_text(kind: type) -> bool:
    module = kind.__module__
    return module in _TEXT_MODULES or module.partition(".")[0] in _TEXT_MODULES


# Records


def is_record_type(kind: type) -> bool:
    """Say whether a class is a set of named fields. One with a finaliser could act when dropped."""
    return field_names(kind) is not None and not hasattr(kind, "__del__")


def field_names(kind: Any) -> list[str] | None:
    if issubclass(kind, BaseException | Enum):
        return None
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if _is_pydantic(kind):
        return list(kind.model_fields)
    if hasattr(kind, "__attrs_attrs__"):
        return [attribute.name for attribute in kind.__attrs_attrs__]
    if issubclass(kind, msgspec.Struct):
        return list(kind.__struct_fields__)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return list(kind._fields)
    return [] if kind is SimpleNamespace else None


def _is_pydantic(kind: type) -> bool:
    return hasattr(kind, "__pydantic_fields_set__")


def _encode_record(record: Any) -> dict[str, Any]:
    kind = type(record)
    names = field_names(kind) or []
    if _is_pydantic(kind):
        # Its own attributes, since reading a deprecated field warns.
        fields = {name: value for name, value in vars(record).items() if name in names}
        others = {
            "unset": [name for name in names if name not in record.model_fields_set],
            "extra": record.__pydantic_extra__,
            "private": record.__pydantic_private__,
        }
    else:
        fields = {name: getattr(record, name) for name in names}
        # Such as what a dataclass sets in __post_init__.
        others = {"extra": {k: v for k, v in attributes_of(record).items() if k not in fields}}
    return {"value": _encode(fields), **{k: _encode(v) for k, v in others.items() if v}}


def _decode_record(kind: Any, data: dict[str, Any]) -> Any:
    fields = _decode(data["value"])
    extra = _decode(data.get("extra", {}))
    names = field_names(kind) or []
    if changed := sorted(set(names) ^ set(fields)):
        raise UnstorableError(f"the fields of {kind.__name__} have changed: {', '.join(changed)}")
    if issubclass(kind, tuple):
        return tuple.__new__(kind, [fields[name] for name in names])
    if issubclass(kind, msgspec.Struct | SimpleNamespace):  # these have no other way to be made
        return kind(**fields, **extra)
    state = fields | extra
    if _is_pydantic(kind):
        state = {
            "__dict__": fields,
            "__pydantic_fields_set__": set(state) - set(data.get("unset", ())),
            "__pydantic_extra__": extra if kind.model_config.get("extra") == "allow" else None,
            "__pydantic_private__": _decode(data.get("private", {})) or None,
        }
    elif any(name.startswith("__") for name in extra if name != "__orig_class__"):
        raise ValueError("a record has no special attributes")
    record = object.__new__(kind)
    for name, value in state.items():
        object.__setattr__(record, name, value)
    return record


def attributes_of(value: Any) -> dict[str, Any]:
    return {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("__")}


# Errors


class RecordedError(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """An exception. Its texts are kept, since frameworks show them to the model."""

    type: str
    message: str = ""
    repr: str | None = None
    """Only if the arguments do not give it."""
    bases: list[str] = []
    """If the class is not imported, the agent can catch it only as one of these."""
    args: list[Any] | None = None
    """Only if they are more than the message."""
    attributes: dict[str, Any] = {}
    lost: list[str] = []
    """The attributes that could not be stored, such as an HTTP response."""


def encode_error(error: Exception) -> RecordedError:
    kind, *bases = (base for base in type(error).__mro__ if issubclass(base, Exception))
    recorded = RecordedError(_name_of(kind), make_encodable(str(error)))
    if kind.__module__ != "builtins":
        recorded.bases = [_name_of(base) for base in bases[:-1]]
    with suppress(UnstorableError):
        recorded.args = None if error.args == (str(error),) else encode(list(error.args))
        if recorded.type == _VALIDATION_ERROR:
            recorded.args = _arguments_of_validation_error(error)
    attributes = attributes_of(error)
    if isinstance(error, OSError) and error.filename is not None:
        attributes["filename"] = error.filename
    for name, value in attributes.items():
        try:
            recorded.attributes[name] = encode(value)
        except UnstorableError:
            recorded.lost.append(name)
    with suppress(Exception):  # its own __repr__ may need an attribute that was lost
        recorded.repr = make_encodable(repr(error))
        if repr(decode_error(msgspec.structs.replace(recorded, repr=None))) == repr(error):
            recorded.repr = None
    if not isinstance(decode_error(recorded), kind):
        raise UnstorableError(f"an error of the class {recorded.type} cannot be made again")
    return recorded


def _arguments_of_validation_error(error: Any) -> list[Any]:
    """Pydantic's error can only be made from a title and a list of problems."""
    problems = parse_json(error.json(include_url=False))
    for problem in problems:
        problem["loc"] = tuple(problem["loc"])
    return [error.title, encode(problems)]


def decode_error(
    recorded: RecordedError, on_lost: Callable[[str], NoReturn] | None = None
) -> Exception:
    """Make an exception again. ``on_lost`` is called if an attribute that was lost is read.

    Its class is the recorded one, or a subclass of the same name that has the recorded texts.
    """
    args = [recorded.message] if recorded.args is None else decode(recorded.args)
    if recorded.type == _VALIDATION_ERROR:
        with suppress(Exception):  # it has a validator's own type of error
            made: Exception = _class_named(recorded.type).from_exception_data(*args)
            return made
    attributes = decode(recorded.attributes)
    for kind in _error_classes(recorded, on_lost):
        with suppress(Exception):
            builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
            error: Exception = builtin.__new__(kind, *args)
            builtin.__init__(error, *args)
            for name, value in attributes.items():
                if not name.startswith("__"):
                    object.__setattr__(error, name, value)
            if str(error) == recorded.message and recorded.repr in (None, repr(error)):
                return error
    return Exception(recorded.message)


def _error_classes(
    recorded: RecordedError, on_lost: Callable[[str], NoReturn] | None
) -> Iterator[type[Exception]]:
    """Yield the classes that may give the recorded error, the most faithful first."""
    module, _, name = recorded.type.rpartition(":")
    members: dict[str, Any] = {"__module__": module, "__str__": lambda _: recorded.message}
    if recorded.repr is not None:
        members["__repr__"] = lambda _: recorded.repr
    if on_lost:
        for lost in recorded.lost:
            members[lost] = property(lambda _, lost=lost: on_lost(lost))  # type: ignore[misc]
    for candidate in (recorded.type, *recorded.bases, "Exception"):
        kind = _class_named(candidate) or _error_called(candidate)
        if kind is None or not issubclass(kind, Exception) or hasattr(kind, "__del__"):
            continue
        if candidate == recorded.type and not recorded.lost:
            yield kind
        with suppress(TypeError):  # the class is final
            yield type(name.rpartition(".")[2], (kind,), members)


def _error_called(name: str) -> Any:
    """Find an error's class by its bare name, which is all that a trace or a mock gives."""
    alike = [k for k in _all_classes() if k.__name__ == name and issubclass(k, Exception)]
    return alike[-1] if alike else None


def error_from_text(text: str) -> RecordedError:
    """Read an error that is written as ``TimeoutError: no reply``, or as just its message."""
    name, _, message = text.partition(": ")
    if name.isidentifier() and name.endswith(("Error", "Exception", "Timeout")):
        return RecordedError(name, message)
    return RecordedError("RuntimeError", text)


# Classes


def _name_of(kind: type) -> str:
    module = kind.__module__
    return kind.__qualname__ if module == "builtins" else f"{module}:{kind.__qualname__}"


def _class_named(name: str) -> Any:
    """Find a class among those that exist, or return None. No module's own code is run.

    A class that a function defines is in no module, and a script's classes move from ``__main__``
    when it is imported. Those are looked for among all classes, and the newest is taken.
    """
    module, _, path = name.rpartition(":")
    if module in ("decimal", "fractions", "ipaddress", "uuid"):
        __import__(module)  # a tool may have imported one of these for itself
    found: Any = sys.modules.get(module) if module else builtins
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return found
    if known := [kind for kind in _KNOWN if _name_of(kind) == name]:
        return known[0]
    alike = [
        kind
        for kind in _all_classes()
        if kind.__qualname__ == path
        and (kind.__module__ == module or "__main__" in (module, kind.__module__))
    ]
    return alike[-1] if alike and module else None


def _all_classes() -> list[type]:
    classes: list[type] = [object]
    for kind in classes:  # the list grows, and has each class under its first base alone
        subclasses: list[type] = type.__subclasses__(kind)
        classes += [sub for sub in subclasses if sub.__bases__[0] is kind]
    return classes


# What a tool's function says of itself


def defaults_of(function: Callable[..., Any] | None) -> dict[str, Any]:
    """Return the arguments that a tool has when a call leaves them out."""
    parameters = parameters_of(function) or {}
    defaults = {name: p.default for name, p in parameters.items() if p.default is not p.empty}
    for name, default in list(defaults.items()):
        if type(default).__name__ == "FieldInfo":  # Pydantic's, as in `limit: int = Field(5)`
            defaults[name] = default.default
            if default.is_required() or default.default_factory:
                del defaults[name]
    return {name: snapshot(default) for name, default in defaults.items()}


def parameters_of(function: Callable[..., Any] | None) -> dict[str, inspect.Parameter] | None:
    """Return a function's parameters, or None if it may take arguments of any name."""
    with suppress(TypeError, ValueError):
        parameters = dict(inspect.signature(function).parameters)  # type: ignore[arg-type]
        if all(p.kind is not p.VAR_KEYWORD for p in parameters.values()):
            return parameters
    return None


def as_result_of(use: ToolUse, plain: Any) -> Any:
    """Give data that has no type of its own the one that the tool would have returned.

    A suite's mock is such data, and so is a result in a trace. If it does not fit the function's
    annotation, it is left as it is.
    """
    if use.function is not None and snapshot(plain) == plain:
        with suppress(Exception):  # the annotation may name what is not defined
            plain = _converted(plain, get_type_hints(use.function)["return"])
    return use.from_plain(plain) if use.from_plain else plain


def _converted(plain: Any, annotation: Any) -> Any:
    if annotation is str:
        return as_text(plain)

    def validated(kind: Any, value: Any) -> Any:
        return kind.model_validate(value)

    with suppress(msgspec.ValidationError):
        return msgspec.convert(plain, annotation, dec_hook=validated)
    return msgspec.convert(parsed(plain), annotation, strict=False, dec_hook=validated)


def parsed(text: Any) -> Any:
    """Return the data that a text holds as JSON or as Python prints it, or else the text."""
    data = parse_json(text)
    return parse_literal(text) if data is text else data
