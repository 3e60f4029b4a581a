"""A parameter's annotation as JSON Schema. What cannot be said there is left to the loader."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._scorers.matchers import Expected, ExpectedArguments

Schema = dict[str, Any]

TEXT: Schema = {"type": ["string", "number"]}  # a suite's 120 may mean the text
_SCALARS: dict[Any, Schema] = {
    str: TEXT,
    os.PathLike: TEXT,
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    NoneType: {"type": "null"},
}
_BOUNDS: dict[Any, Schema] = {
    parameters.count: {"minimum": 0},
    parameters.positive_count: {"minimum": 1},
    parameters.amount: {"minimum": 0},
    parameters.share: {"minimum": 0, "maximum": 1},
}


def ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def record(properties: Mapping[str, Schema], required: Collection[str] = ()) -> Schema:
    schema = {"type": "object", "properties": dict(properties), "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def parameters_of(factory: Callable[..., Any]) -> Schema:
    """Describe the mapping whose keys a class or a function takes as keywords."""
    try:
        signature = inspect.signature(factory, eval_str=True)
    except NameError:  # a type that is imported only for type checkers
        signature = inspect.signature(factory)
    given = signature.parameters.values()
    named = [p for p in given if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    properties = {p.name: (schema_of(p.annotation) or {}) | _default(p.default) for p in named}
    schema = record(properties, [p.name for p in named if p.default is p.empty])
    return schema | {"additionalProperties": any(p.kind is p.VAR_KEYWORD for p in given)}


def _default(value: Any) -> Schema:
    return {"default": value} if type(value) in (str, bool, int, float) else {}


def schema_of(annotation: Any) -> Schema | None:
    """Return None for a type that only Python can write, such as a compiled pattern."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if annotation is Any:
        return {}
    if annotation in (Expected, ExpectedArguments):
        return ref("value" if annotation == Expected else "arguments")
    if origin is Annotated:
        return _checked(schema_of(arguments[0]), arguments[1])
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (Union, UnionType):
        return _union([schema_of(option) for option in arguments])
    return _class(origin, arguments) if isinstance(origin, type) else None


def _class(kind: type, arguments: tuple[Any, ...]) -> Schema | None:
    if kind in _SCALARS:
        return _SCALARS[kind]
    if issubclass(kind, Scorer):
        return ref("check")
    if issubclass(kind, Mapping):
        values = schema_of(arguments[1]) if len(arguments) == 2 else None
        return {"type": "object"} | ({"additionalProperties": values} if values else {})
    if issubclass(kind, Collection):
        alike = len(arguments) == 1 or ... in arguments
        return list_of((alike and schema_of(arguments[0])) or {})
    return None


def _union(schemas: list[Schema | None]) -> Schema | None:
    options: list[Schema] = []
    for schema in schemas:
        if schema is not None:
            options += [option for option in schema.get("anyOf", [schema]) if option not in options]
    if options in ([], [_SCALARS[NoneType]]):
        return None
    return options[0] if len(options) == 1 else {"anyOf": options}


def _checked(schema: Schema | None, check: Any) -> Schema | None:
    if schema is None or not callable(check):
        return schema
    if schema.get("type") == "array":
        try:
            check([])
        except ValueError:
            return schema | {"minItems": 1}
    return schema | _BOUNDS.get(check, {})
