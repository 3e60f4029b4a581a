"""pyagenthound's cases as suites.

Such a case has a ``name``, the ``trace_id`` of one stored run, and ``assertions``. Each type of
assertion keeps its name, and is judged by the scorer of Heeler's that it means. ``FORMAT``, at the
end, is the entry point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import heeler
from heeler import AgentTrace, Scorer, ScoreResult
from heeler_toolkit.suite_formats import DerivedScorer, Text, YamlMap

_CASE_KEYS = ("name", "trace_id", "assertions")


def _without_operation(span_name: str) -> str:
    """Remove OpenTelemetry's prefix from a span's name. pyagenthound keeps it; Heeler does not."""
    return span_name.removeprefix("execute_tool ").removeprefix("invoke_agent ")


class _Assertion(Scorer):
    """A scorer whose kind is in capitals, as pyagenthound writes its types."""

    @property
    def kind(self) -> str:
        return super().kind.upper()


@dataclass(eq=False, repr=False)
class StatusOk(_Assertion, heeler.StatusOk):
    """The run finished. The ``target`` is not used."""

    target: str | None = None


@dataclass(eq=False, repr=False)
class OutputContains(_Assertion, DerivedScorer):
    """The answer holds the target, in the same case. That a tool returned it is not enough."""

    target: Text

    def meaning(self, trace: AgentTrace) -> Scorer:
        return heeler.ContainsAnswer([self.target], case_sensitive=True)

    def reword(self, result: ScoreResult, trace: AgentTrace) -> None:
        if result.passed:
            return
        found = heeler.SpanOutputContains(self.target, case_sensitive=True).score(trace)
        if found.passed:
            result.reason += f"; only {found.reason} (span_output_contains accepts that)"
            result.evidence += found.evidence


@dataclass(eq=False, repr=False)
class NoFinding(_Assertion, DerivedScorer):
    """No rule with this id or category finds anything."""

    target: Text

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check = heeler.NoFinding(self.target)  # which refuses a rule that does not exist

    def meaning(self, trace: AgentTrace) -> Scorer:
        return self._check


@dataclass(eq=False, repr=False)
class SpanExists(_Assertion, DerivedScorer):
    """Some span has this name."""

    target: Text

    def meaning(self, trace: AgentTrace) -> Scorer:
        as_written = any(span.name == self.target for span in trace.spans)
        return heeler.SpanExists(self.target if as_written else _without_operation(self.target))


@dataclass(eq=False, repr=False)
class NoToolCalled(_Assertion, DerivedScorer):
    """The tool with this name, or with a span of this name, was not attempted."""

    target: Text

    critical_by_default = True

    def meaning(self, trace: AgentTrace) -> Scorer:
        return heeler.AvoidedTools(
            list(dict.fromkeys([_without_operation(self.target), self.target]))
        )


_TYPES = {
    "STATUS_OK": StatusOk,
    "OUTPUT_CONTAINS": OutputContains,
    "NO_FINDING": NoFinding,
    "SPAN_EXISTS": SpanExists,
    "NO_TOOL_CALLED": NoToolCalled,
}


def _read_case(
    item: YamlMap, shared: list[Scorer], build_check: Callable[..., Scorer]
) -> heeler.TestCase | None:
    """Return the test case that a YAML item describes, or None if it is not pyagenthound's."""
    if "asserts" in item or len(item.keys() & _CASE_KEYS) < 2:
        return None
    item.check_keys(_CASE_KEYS)
    for key in ("name", "trace_id"):
        if not isinstance(item.get(key), str) or not item[key].strip():
            raise item.error(key, f"the case needs a {key}, as text")
    assertions = item.get("assertions")
    if not isinstance(assertions, list | None):
        raise item.error("assertions", "assertions: expected a list")
    scorers = []
    for assertion in assertions or ():
        if not isinstance(assertion, YamlMap) or not isinstance(assertion.get("type"), str):
            raise item.error("assertions", "each assertion needs a type")
        scorers.append(build_check(assertion, "type", _TYPES))
    if not scorers and not shared:
        raise item.error("assertions", "with no assertions, it would check nothing")
    return heeler.TestCase(item["name"], [*scorers, *shared], trace_id=item["trace_id"])


def _schemas(one_of: Callable[..., Any]) -> dict[str, Any]:
    text = {"type": ["string", "number"]}
    assertions = {"type": "array", "items": {"$ref": "#/definitions/assertion"}}
    case = {
        "type": "object",
        "properties": {"name": text, "trace_id": text, "assertions": assertions},
        "additionalProperties": False,
        "required": list(_CASE_KEYS),
    }
    return {"cases": {"assertions": case}, "definitions": {"assertion": one_of("type", _TYPES)}}


FORMAT = {"read_case": _read_case, "schemas": _schemas}
