"""WRITE THIS DOCSTRING."""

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
from heeler_toolkit._suites.borrowed import agenteval, pyagenthound
from heeler_toolkit._suites.case import TestCase
from heeler_toolkit._suites.catalogue import Catalogue, Factory

# FORMER MODULE json_types: A parameter's annotation as JSON Schema. What cannot be said there is left to the loader.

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


# FORMER MODULE json_schema: The JSON Schema of a data suite, made from the scorers themselves. Editors read draft 7.

_CHECKS = list_of(ref("check"))
_NUMBER_OR_NULL: Schema = {"type": ["number", "null"]}
_MATCHERS: dict[str, Schema] = {
    "$regex": TEXT,
    "$one_of": list_of(ref("value")),
    "$range": {
        "anyOf": [
            list_of(_NUMBER_OR_NULL) | {"minItems": 2, "maxItems": 2},
            record({"min": _NUMBER_OR_NULL, "max": _NUMBER_OR_NULL}),
        ]
    },
    "$ignore_case": TEXT,
    "$equals": {},
}
_VALUE: Schema = {
    "description": "A plain value, or a matcher such as {$regex: ...}, at any depth.",
    "items": ref("value"),
    "properties": _MATCHERS,
    "additionalProperties": ref("value"),
    "propertyNames": {"anyOf": [{"enum": list(_MATCHERS)}, {"not": {"pattern": r"^\$"}}]},
}
_FLAGS: dict[str, Schema] = {
    "optional": {"type": "boolean", "description": "It may be inconclusive in a run that passes."},
    "critical": {"type": "boolean", "description": "It must hold on every run."},
}
_MESSAGE: Schema = {
    "type": ["string", "object"],
    "properties": {"user_message": TEXT},
    "required": ["user_message"],
}
_TURN: Schema = {
    "if": {"type": "object", "required": ["input"]},
    "then": record({"input": _MESSAGE, "asserts": _CHECKS}),
    "else": _MESSAGE | {"properties": {"user_message": TEXT, "asserts": _CHECKS}},
}
_CASE_WORDS = {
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
    "judge": "A model's vote on a rubric, as AgentEval writes it.",
}


def suite_schema(catalogue: Catalogue) -> Schema:
    kinds = _working_kinds(catalogue)
    hound_case = {"name": TEXT, "trace_id": TEXT, "assertions": list_of(ref("assertion"))}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Heeler suite",
        **_by_shape(
            ({"type": "array"}, list_of(ref("case"))),
            (_has("cases"), record({"cases": list_of(ref("case")), "asserts": _CHECKS})),
            (_has("scenarios"), ref("manifest")),
            otherwise=ref("case"),
        ),
        "definitions": {
            "case": _by_shape(
                (_has("assertions"), record(hound_case, pyagenthound.CASE_KEYS)), otherwise=_case()
            ),
            "check": _one_of("kind", kinds),
            "assertion": _one_of("type", pyagenthound.TYPES),
            "manifest": {"properties": {"scenarios": list_of({"type": ["string", "object"]})}},
            "value": _VALUE,
            "arguments": {"type": "object", "allOf": [ref("value")]},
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
    """Unlike ``anyOf``, this lets an editor name the key at fault."""
    for condition, schema in reversed(shapes):
        otherwise = {"if": condition, "then": schema, "else": otherwise}
    return otherwise


def _case() -> Schema:
    keys = parameters_of(TestCase)["properties"]
    keys["id"] = keys.pop("name")
    del keys["scorers"]
    keys |= {
        "asserts": _CHECKS,
        "input": _MESSAGE,
        "turns": list_of(_TURN),
        "select": record(dict.fromkeys(("name", "id", "metadata"), ref("value"))),
        "pass_threshold": {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
        "judge": parameters_of(agenteval.Judge),
    }
    return record({key: keys[key] | {"description": _CASE_WORDS[key]} for key in sorted(keys)})


def _one_of(key: str, factories: Mapping[str, Factory]) -> Schema:
    """A mapping whose ``key`` says which scorer's parameters its other keys are."""
    described = {name: inspect.getdoc(factory) or name for name, factory in factories.items()}
    rules = []
    for name, factory in factories.items():
        schema = parameters_of(factory)
        own = {k: v for k, v in schema["properties"].items() if k not in _FLAGS}
        schema["properties"] = {key: {}, **own, "optional": {}, "critical": {}}
        rules.append({"if": _has(key) | {"properties": {key: {"const": name}}}, "then": schema})
    options = [{"const": name, "description": words} for name, words in described.items()]
    return _has(key) | {"properties": {key: {"anyOf": options}, **_FLAGS}, "allOf": rules}
