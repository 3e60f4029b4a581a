"""The JSON Schema of a data suite, which gives editors completion and checking.

It is made from the scorers' own annotations, in draft 7, which editors read. What cannot be said
in a schema is left to the loader.
"""

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from heeler._errors import HeelerError
from heeler._registry import warn
from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._scorers.matchers import Expected, ExpectedArguments
from heeler_toolkit._cassettes.mocks import ModelMock, ToolMock
from heeler_toolkit._suites.case import TestCase
from heeler_toolkit._suites.catalogue import Catalogue, Factory
from heeler_toolkit._suites.formats import case_checks, suite_formats
from heeler_toolkit._suites.stand_ins import CaseCassette
from heeler_toolkit._suites.user import User

Schema = dict[str, Any]

_TEXT: Schema = {"type": ["string", "number"]}  # a suite's 120 may mean the text
_SCALARS: dict[Any, Schema] = {
    str: _TEXT,
    os.PathLike: _TEXT,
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


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _record(properties: Mapping[str, Schema], required: Collection[str] = ()) -> Schema:
    schema = {"type": "object", "properties": dict(properties), "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


_CHECKS = _list_of(_ref("check"))
_NUMBER_OR_NULL: Schema = {"type": ["number", "null"]}
_MATCHERS: dict[str, Schema] = {
    "$regex": _TEXT,
    "$one_of": _list_of(_ref("value")),
    "$range": {
        "anyOf": [
            _list_of(_NUMBER_OR_NULL) | {"minItems": 2, "maxItems": 2},
            _record({"min": _NUMBER_OR_NULL, "max": _NUMBER_OR_NULL}),
        ]
    },
    "$ignore_case": _TEXT,
    "$equals": {},
}
_VALUE: Schema = {
    "description": "A plain value, or a matcher such as {$regex: ...}, at any depth.",
    "items": _ref("value"),
    "properties": _MATCHERS,
    "additionalProperties": _ref("value"),
    "propertyNames": {"anyOf": [{"enum": list(_MATCHERS)}, {"not": {"pattern": r"^\$"}}]},
}
_FLAGS: dict[str, Schema] = {
    "optional": {"type": "boolean", "description": "It may be inconclusive in a run that passes."},
    "critical": {"type": "boolean", "description": "It must hold on every run."},
}
_MESSAGE: Schema = {
    "type": ["string", "object"],
    "properties": {"user_message": _TEXT},
    "required": ["user_message"],
}
_TURN: Schema = {
    "if": {"type": "object", "required": ["input"]},
    "then": _record({"input": _MESSAGE, "asserts": _CHECKS}),
    "else": _MESSAGE | {"properties": {"user_message": _TEXT, "asserts": _CHECKS}},
}
_CASE_DESCRIPTIONS = {
    "id": "The case's name, unique in the suite. A file's only case may take the file's name.",
    "asserts": "The checks that a run must pass.",
    "description": "A note for readers.",
    "tags": "--tag runs the cases that have one of the tags given.",
    "input": "What the agent is given; or, of recordings, the input to look for.",
    "turns": "The user's messages in one conversation, each with any checks of its own.",
    "traces": "Files, folders or globs of recordings, relative to this file.",
    "mapping": "A file that describes the format of the traces, if it is your own.",
    "select": "Picks recordings by name, id or metadata.",
    "group_by": "Makes one case for each value of this metadata key.",
    "scope": "session joins the runs of each conversation first.",
    "trace_id": "The one run to check. With no traces given, it is fetched from the store.",
    "runs": "How many times to run the agent.",
    "pass_threshold": "The share of runs that must pass.",
    "expect_error": "The run must end in an error.",
    "mocks": "Results, errors or delays that stand in for tools, and failures of the model.",
    "cassette": "The case's own cassette, relative to this file, or options for its cassette.",
    "user": "A model plays the user towards this goal.",
}


def suite_schema(catalogue: Catalogue) -> Schema:
    cases = _list_of(_ref("case"))
    file_shapes = [
        ({"type": "array"}, cases),
        (_has("cases"), _record({"cases": cases, "asserts": _CHECKS})),
    ]
    case_shapes = []
    their_definitions: dict[str, Schema] = {}
    for other in suite_formats():
        described = other.schemas(_one_of)
        file_shapes += [(_has(key), schema) for key, schema in described.get("files", {}).items()]
        case_shapes += [(_has(key), schema) for key, schema in described.get("cases", {}).items()]
        their_definitions |= described.get("definitions", {})
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Heeler suite",
        **_by_shape(*file_shapes, otherwise=_ref("case")),
        "definitions": {
            "case": _by_shape(*case_shapes, otherwise=_case()),
            "check": _one_of("kind", _working_kinds(catalogue)),
            **dict(sorted(their_definitions.items())),
            "value": _VALUE,
            "arguments": {"type": "object", "allOf": [_ref("value")]},
        },
    }


def _working_kinds(catalogue: Catalogue) -> dict[str, Factory]:
    kinds = {}
    for kind in catalogue.kinds():
        try:
            kinds[kind] = catalogue.factory(kind)
        except HeelerError as error:
            warn(str(error))
    return kinds


def _has(key: str) -> Schema:
    return {"type": "object", "required": [key]}


def _by_shape(*shapes: tuple[Schema, Schema], otherwise: Schema) -> Schema:
    """Use the schema of the first condition that holds.

    Unlike ``anyOf``, this lets an editor name the key at fault.
    """
    for condition, schema in reversed(shapes):
        otherwise = {"if": condition, "then": schema, "else": otherwise}
    return otherwise


def _case() -> Schema:
    keys = _parameters_of(TestCase)["properties"]
    keys["id"] = keys.pop("name")
    del keys["scorers"]
    keys |= {
        "asserts": _CHECKS,
        "input": _MESSAGE,
        "turns": _list_of(_TURN),
        "select": _record(dict.fromkeys(("name", "id", "metadata"), _ref("value"))),
        "pass_threshold": {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
        "mocks": _list_of(_mock()),
        "cassette": _by_shape(({"type": "object"}, _parameters_of(CaseCassette)), otherwise=_TEXT),
        "user": _parameters_of(User),
    }
    descriptions = dict(_CASE_DESCRIPTIONS)
    for key, check in case_checks().items():
        keys[key] = _parameters_of(check)
        descriptions[key] = (inspect.getdoc(check) or key).partition("\n")[0]
    return _record({key: keys[key] | {"description": descriptions[key]} for key in sorted(keys)})


def _mock() -> Schema:
    of_tool = _parameters_of(ToolMock)
    of_tool["properties"]["when"] = _ref("arguments")
    of_model = _record({"model": _parameters_of(ModelMock)})
    return _by_shape((_has("model"), of_model), otherwise=of_tool)


def _one_of(key: str, factories: Mapping[str, Factory]) -> Schema:
    """Describe a mapping whose ``key`` names a scorer, and whose other keys are its parameters."""
    described = {name: inspect.getdoc(factory) or name for name, factory in factories.items()}
    rules = []
    for name, factory in factories.items():
        schema = _parameters_of(factory)
        own = {field: value for field, value in schema["properties"].items() if field not in _FLAGS}
        schema["properties"] = {key: {}, **own, "optional": {}, "critical": {}}
        rules.append({"if": _has(key) | {"properties": {key: {"const": name}}}, "then": schema})
    options = [{"const": name, "description": words} for name, words in described.items()]
    return _has(key) | {"properties": {key: {"anyOf": options}, **_FLAGS}, "allOf": rules}


def _parameters_of(factory: Callable[..., Any]) -> Schema:
    """Describe the mapping whose keys a class or a function takes as keywords."""
    try:
        signature = inspect.signature(factory, eval_str=True)
    except NameError:  # a type that is imported only for type checkers
        signature = inspect.signature(factory)
    given = signature.parameters.values()
    named = [p for p in given if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    properties = {p.name: (_schema_of(p.annotation) or {}) | _default(p.default) for p in named}
    schema = _record(properties, [p.name for p in named if p.default is p.empty])
    return schema | {"additionalProperties": any(p.kind is p.VAR_KEYWORD for p in given)}


def _default(value: Any) -> Schema:
    return {"default": value} if type(value) in (str, bool, int, float) else {}


def _schema_of(annotation: Any) -> Schema | None:
    """Return None for a type that only Python can write, such as a compiled pattern."""
    origin = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if annotation is Any:
        return {}
    if annotation in (Expected, ExpectedArguments):
        return _ref("value" if annotation == Expected else "arguments")
    if origin is Annotated:
        return _checked(_schema_of(arguments[0]), arguments[1])
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (Union, UnionType):
        return _union([_schema_of(option) for option in arguments])
    return _class(origin, arguments) if isinstance(origin, type) else None


def _class(kind: type, arguments: tuple[Any, ...]) -> Schema | None:
    if kind in _SCALARS:
        return _SCALARS[kind]
    if issubclass(kind, Scorer):
        return _ref("check")
    if issubclass(kind, Mapping):
        values = _schema_of(arguments[1]) if len(arguments) == 2 else None
        return {"type": "object"} | ({"additionalProperties": values} if values else {})
    if issubclass(kind, Collection):
        has_one_item_type = len(arguments) == 1 or ... in arguments
        items = _schema_of(arguments[0]) if has_one_item_type else None
        return _list_of(items or {})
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
    """Add the bounds that a parameter's own check puts on its type."""
    if schema is None or not callable(check):
        return schema
    if schema.get("type") == "array":
        try:
            check([])
        except ValueError:
            return schema | {"minItems": 1}
    return schema | _BOUNDS.get(check, {})
