"""The JSON Schema of a data suite, made from the scorers themselves. Editors read draft 7."""

import inspect
from collections.abc import Mapping

from heeler._errors import HeelerError
from heeler._registry import warn
from heeler_toolkit._suites.borrowed import agenteval, pyagenthound
from heeler_toolkit._suites.case import TestCase
from heeler_toolkit._suites.catalogue import Catalogue, Factory
from heeler_toolkit._suites.json_types import TEXT, Schema, list_of, parameters_of, record, ref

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
