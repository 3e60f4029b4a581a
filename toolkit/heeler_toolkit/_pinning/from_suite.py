"""Copying the checks of a suite that fail on an incident.

A suite may be in Python, so a check is written out from its parameters. The copy is then read
back, and is used only if it is the same check.
"""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from heeler._errors import HeelerError
from heeler._results.result import ScoreResult
from heeler._scorers.base import FunctionScorer, Scorer
from heeler._scorers.matchers import Exactly, IgnoreCase, OneOf, Range, Regex
from heeler._scorers.tools.trajectory import Step
from heeler_toolkit._pinning.case_file import cases_in
from heeler_toolkit._pinning.incident import Incident
from heeler_toolkit._runner.checking import Checker
from heeler_toolkit._suggesting.draft import Check, Spec, asserts_yaml
from heeler_toolkit._suites.case import TestCase, turns_of
from heeler_toolkit._suites.catalogue import Catalogue

_RULES_FOR_THE_SITUATION = (
    "tool_failure", "empty_retrieval", "stale_retrieval_documents",
    "duplicate_retrieved_documents", "TOOL_FAILURE", "RETRIEVAL_FAILURE",
)  # fmt: skip
_NEED_A_SUCCESS = (
    "used_tools", "tool_called", "tool_call_order", "trajectory_match", "tool_result_contains",
)  # fmt: skip
_GUARD = "from the suite; it must still do the task"
_REGEX_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


class ScoredCheck(NamedTuple):
    scorer: Scorer
    turn: int | None
    result: ScoreResult


def checks_to_copy(cases: Sequence[TestCase], incident: Incident) -> Iterator[ScoredCheck]:
    """Yield the checks that fail, and those that pass because the agent did its task."""
    for case in cases:
        scorers = [*(scorer for turn in turns_of(case) for scorer in turn.scorers), *case.scorers]
        results = Checker(case, []).results(incident.trace, incident.runs)
        for scorer, checked in zip(scorers, results, strict=True):
            is_a_guard = checked.result.passed and scorer.kind in _NEED_A_SUCCESS
            if is_a_guard or checked.result.status == "fail":
                yield ScoredCheck(scorer, checked.turn, checked.result)


def why_no_agent_could_pass(scorer: Scorer, incident: Incident) -> str | None:
    """Say why a check would not pass on a live model over the incident's tool results."""
    if scorer.kind == "under_latency_limit":
        return "a run with replayed tools has no latency of its own"
    if scorer.kind == "metadata_equals":
        return "it checks a label of the recorded run"
    rule_id = getattr(scorer, "rule_id", None)
    is_about_failures = scorer.kind == "no_tool_errors" or rule_id in _RULES_FOR_THE_SITUATION
    is_about_retrieval = "retriev" in str(rule_id).lower()
    if is_about_failures and (is_about_retrieval or incident.failing_tools):
        return "the cassette gives every run the same trouble"
    succeeded = {call.name for call in incident.trace.tool_calls if call.status == "ok"}
    always_failing = (incident.failing_tools - succeeded).intersection(scorer._tools_named())
    if always_failing and scorer.kind in _NEED_A_SUCCESS:
        is_lenient = getattr(scorer, "include_failed", False)
        return None if is_lenient else f"{min(always_failing)} fails in every run of the cassette"
    return None


def copy_of(scorer: Scorer, catalogue: Catalogue, *, fails: bool) -> Check:
    """Return a check as a data file has it, or raise if it cannot be written so."""
    check = Check(_spec_of(scorer), "from the suite; the incident fails it" if fails else _GUARD)
    with suppress(HeelerError):
        [copy] = cases_in("\n".join(asserts_yaml([check])), catalogue)[0].scorers
        if _spec_of(copy) == check.spec:
            return check
    raise HeelerError("it cannot be written in Heeler's YAML; add it to the case yourself")


def _spec_of(scorer: Scorer) -> Spec:
    spec = {"kind": scorer.kind}
    for name, value in _parameters_of(scorer).items():
        is_flags = name == "flags" and isinstance(value, int)
        spec[name] = _letters_of(value) if is_flags else _as_data(value)
    return spec


def _letters_of(flags: int) -> str:
    return "".join(letter for letter, flag in _REGEX_FLAGS.items() if flags & flag)


def _parameters_of(scorer: Scorer) -> dict[str, Any]:
    """Return the parameters that do not have their defaults."""
    if isinstance(scorer, FunctionScorer):
        given = dict(inspect.signature(scorer).bind(*scorer._args, **scorer._kwargs).arguments)
    else:
        given = {}
        for name, parameter in inspect.signature(type(scorer)).parameters.items():
            value = getattr(scorer, name, parameter.default)
            is_default = value == parameter.default or (value == [] and parameter.default == ())
            if not is_default and name not in ("optional", "critical"):
                given[name] = value
    if scorer.optional:
        given["optional"] = True
    if bool(scorer.critical) != scorer._critical_by_default:
        given["critical"] = bool(scorer.critical)
    return given


def _as_data(value: Any) -> Any:
    match value:
        case None | bool() | int() | float() | str():
            return value
        case Scorer():
            return _spec_of(value)
        case Step(name, arguments):
            return name if arguments is None else {"name": name, "arguments": _as_data(arguments)}
        case list() | tuple():
            return [_as_data(item) for item in value]
        case Mapping():
            return {str(key): _as_data(item) for key, item in value.items()}
        case re.Pattern():
            letters = _letters_of(value.flags & ~re.compile(value.pattern).flags)
            return f"(?{letters}){value.pattern}" if letters else value.pattern
        case Regex():
            return {"$regex": _as_data(value._pattern._written)}
        case OneOf():
            return {"$one_of": _as_data(value._options)}
        case Range():
            bounds = {"min": value._min, "max": value._max}
            return {"$range": {key: bound for key, bound in bounds.items() if bound is not None}}
        case IgnoreCase():
            return {"$ignore_case": value._text}
        case Exactly():
            return {"$equals": _as_data(value._value)}
    raise HeelerError(f"YAML cannot hold its {type(value).__name__}")
