"""pyagenthound's assertion types, each as the scorer that it means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from heeler._results.result import ScoreResult
from heeler._schema.trace import AgentTrace
from heeler._scorers import general
from heeler._scorers.answers import ContainsAnswer
from heeler._scorers.base import Scorer, kind_of
from heeler._scorers.parameters import Text
from heeler._scorers.tools.use import AvoidedTools
from heeler_toolkit._diagnosis import scorer as diagnosis
from heeler_toolkit._suites.borrowed.base import Borrowed

CASE_KEYS = ("name", "trace_id", "assertions")


def is_case(item: Mapping[str, Any]) -> bool:
    return "asserts" not in item and len(item.keys() & CASE_KEYS) >= 2


def _bare(span_name: str) -> str:
    """pyagenthound keeps OpenTelemetry's name for a span, where Heeler keeps the tool's own."""
    return span_name.removeprefix("execute_tool ").removeprefix("invoke_agent ")


class _Assertion(Scorer):
    @property
    def kind(self) -> str:
        return super().kind.upper()


@dataclass(eq=False, repr=False)
class StatusOk(_Assertion, general.StatusOk):
    """The run finished. The ``target`` is not used."""

    target: str | None = None


@dataclass(eq=False, repr=False)
class OutputContains(_Assertion, Borrowed):
    """The answer holds the target, in the same case. That a tool returned it is not enough."""

    target: Text

    def _meaning(self, trace: AgentTrace) -> Scorer:
        return ContainsAnswer([self.target], case_sensitive=True)

    def score(self, trace: AgentTrace) -> ScoreResult:
        result, anywhere = super().score(trace), general.SpanOutputContains
        if not result and (found := anywhere(self.target, case_sensitive=True).score(trace)):
            result.reason += f"; only {found.reason} (span_output_contains accepts that)"
            result.evidence += found.evidence
        return result


@dataclass(eq=False, repr=False)
class NoFinding(_Assertion, Borrowed):
    """No rule with this id or category finds anything."""

    target: Annotated[str, diagnosis.known_rule]

    def _meaning(self, trace: AgentTrace) -> Scorer:
        return diagnosis.NoFinding(self.target)


@dataclass(eq=False, repr=False)
class SpanExists(_Assertion, Borrowed):
    """Some span has this name."""

    target: Text

    def _meaning(self, trace: AgentTrace) -> Scorer:
        as_written = any(span.name == self.target for span in trace.spans)
        return general.SpanExists(self.target if as_written else _bare(self.target))


@dataclass(eq=False, repr=False)
class NoToolCalled(_Assertion, Borrowed):
    """The tool with this name, or with a span of this name, was not attempted."""

    target: Text

    _critical_by_default = True

    def _meaning(self, trace: AgentTrace) -> Scorer:
        return AvoidedTools(list(dict.fromkeys([_bare(self.target), self.target])))


_SCORERS: tuple[type[Scorer], ...] = (StatusOk, OutputContains, NoFinding, SpanExists, NoToolCalled)
TYPES = {kind_of(scorer.__name__).upper(): scorer for scorer in _SCORERS}
