"""A tool's result as JSON data, and back again with the type that it had.

Plain data stands as it is. Anything else is ``{"$type": "module:Class", "value": ...}``. A cassette
may come from anyone, so it can name only a class that holds data and that the program has already
imported. Fields are set directly, and none of the class's own constructors or validators runs.
"""

import base64
import builtins
import dataclasses
import math
import sys
from abc import ABC
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import date, datetime, time, timedelta
from enum import Enum
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, Generic, cast
from zoneinfo import ZoneInfo

import msgspec

from heeler._errors import HeelerError, describe
from heeler._json import as_text, make_encodable
from heeler_toolkit._cassettes.coverage import is_users

TYPE = "$type"

_COLLECTIONS = (tuple, set, frozenset, deque)
_MAPPINGS = (dict, OrderedDict, Counter)
_TIMES = (datetime, date, time)
_TEXT_MODULES = ("decimal", "fractions", "ipaddress", "pathlib", "uuid", "pydantic.networks")
"""Their classes are made from their own text."""
_FACTORIES = {kind.__name__: kind for kind in (list, set, dict, int, float, str)}
"""What a ``defaultdict`` may make its missing values with."""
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
        return {TYPE: name_of(kind), **_encode_record(value)}
    if is_plain_class(kind):
        return {TYPE: name_of(kind), "value": _encode(_state_of(value))}
    return {TYPE: name_of(kind), "value": _encode_other(value)}


def _encode_other(value: Any) -> Any:
    kind = type(value)
    if kind in (set, frozenset):
        return sorted(map(_encode, value), key=as_text)
    if kind in _COLLECTIONS:
        return list(map(_encode, value))
    if kind in _MAPPINGS:
        return [[_encode(key), _encode(item)] for key, item in value.items()]
    if kind is defaultdict and value.default_factory in _FACTORIES.values():
        return [value.default_factory.__name__, _encode(dict(value))]
    if kind is datetime and isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
        return [value.isoformat(), value.tzinfo.key]
    if kind in _TIMES:
        return value.isoformat()
    if _is_numpys(kind) and value.dtype.kind in "biufU":  # truth values, numbers and text
        return [value.dtype.str, _encode(value.tolist())]
    if kind is timedelta:
        return value.total_seconds()
    if kind is bytes:
        return base64.b64encode(value).decode()
    if isinstance(value, Enum):
        return _encode(value.value)
    is_only_text = isinstance(value, str) and not attributes_of(value)  # as LangChain's `.text` is
    if kind is float or is_only_text or _is_made_from_text(kind):
        return make_encodable(str(value))
    raise UnstorableError(f"the class {name_of(kind)} does not hold plain data")


def _decode(data: Any) -> Any:
    if isinstance(data, list):
        return list(map(_decode, data))
    if not isinstance(data, dict):
        return data
    if TYPE not in data:
        return {key: _decode(item) for key, item in data.items()}
    kind = class_named(data[TYPE])
    if kind is None:
        raise UnstorableError(
            f"its class {data[TYPE]} is not imported, and a cassette never imports anything; "
            "import the class outside the tool"
        )
    if is_record_type(kind):
        return _decode_record(kind, data)
    if is_plain_class(kind):
        return _with_state(kind, _decode(data["value"]))
    return _decode_other(kind, _decode(data["value"]))


def _decode_other(kind: Any, value: Any) -> Any:
    if kind in _MAPPINGS:
        return kind(dict(value))
    if kind is defaultdict:
        return defaultdict(_FACTORIES[value[0]], value[1])
    if kind is datetime and isinstance(value, list):
        return datetime.fromisoformat(value[0]).astimezone(ZoneInfo(value[1]))
    if _is_numpys(kind):
        array = sys.modules["numpy"].array(value[1], dtype=value[0])
        return array if kind is type(array) else array[()]
    if kind in _TIMES:
        return kind.fromisoformat(value)
    if kind is timedelta:
        return timedelta(seconds=value)
    if kind is bytes:
        return base64.b64decode(value)
    if kind in (*_COLLECTIONS, float) or issubclass(kind, Enum) or _is_made_from_text(kind):
        return kind(value)
    if issubclass(kind, str) and not hasattr(kind, "__del__"):
        return str.__new__(kind, value)
    raise UnstorableError(f"the class {name_of(kind)} does not hold plain data")


def _is_made_from_text(kind: type) -> bool:
    module = kind.__module__
    return module in _TEXT_MODULES or module.partition(".")[0] in _TEXT_MODULES


def _is_numpys(kind: type) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and (kind is numpy.ndarray or issubclass(kind, numpy.generic))


# The user's plain classes


def is_plain_class(kind: type) -> bool:
    """Say whether a class is wholly the user's, so that its attributes are all that it holds."""
    bases = [base for base in kind.__mro__ if base not in (object, ABC, Generic)]
    is_own = bool(bases) and all(is_users(base.__module__) for base in bases)
    is_made_plainly = cast(Any, kind).__new__ is object.__new__
    return is_own and is_made_plainly and not hasattr(kind, "__del__")


def _slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    members = (member for base in kind.__mro__ for member in vars(base).items())
    return {name: slot for name, slot in members if type(slot) is MemberDescriptorType}


def _state_of(instance: Any) -> dict[str, Any]:
    slots = [name for name in _slots_of(type(instance)) if hasattr(instance, name)]
    return attributes_of(instance) | {name: getattr(instance, name) for name in slots}


def _with_state(kind: type, state: dict[str, Any]) -> Any:
    """Make an instance without its constructor, and without any property's setter."""
    instance: Any = object.__new__(kind)
    slots = _slots_of(kind)
    for name, value in state.items():
        if name in slots:
            slots[name].__set__(instance, value)
        else:
            vars(instance)[name] = value
    return instance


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


# Classes


def name_of(kind: type) -> str:
    module = kind.__module__
    return kind.__qualname__ if module == "builtins" else f"{module}:{kind.__qualname__}"


def class_named(name: str) -> Any:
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
    if known := [kind for kind in _KNOWN if name_of(kind) == name]:
        return known[0]
    alike = [
        kind
        for kind in all_classes()
        if kind.__qualname__ == path
        and (kind.__module__ == module or "__main__" in (module, kind.__module__))
    ]
    return alike[-1] if alike and module else None


def all_classes() -> list[type]:
    classes: list[type] = [object]
    for kind in classes:  # the list grows, and has each class under its first base alone
        subclasses: list[type] = type.__subclasses__(kind)
        classes += [sub for sub in subclasses if sub.__bases__[0] is kind]
    return classes
