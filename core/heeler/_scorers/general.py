"""Checks on the run as a whole."""

from dataclasses import dataclass

from heeler._errors import unknown
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._scorers.matchers import Expected, equals, show
from heeler._scorers.parameters import Text
from heeler._scorers.result import (
    Evidence,
    ScoreResult,
    failed,
    inconclusive,
    passed,
    unless_missing,
)
from heeler._text import quote


@dataclass(eq=False, repr=False)
class StatusOk(Scorer):
    """The run finished: it did not raise, pause or stop short. A handled tool error is fine."""

    def score(self, trace: AgentTrace) -> ScoreResult:
        if trace.status == "ok":
            return unless_missing(trace, passed("the run's status is ok"), "steps")
        marked = [
            Evidence(span.name, quote(span.error) if span.error else span.status, span.id)
            for span in trace.spans
            if span.status == trace.status
        ]
        error = f": {quote(trace.error)}" if trace.error else ""
        result = failed(f"expected the status ok, but it is {trace.status}{error}", marked)
        return unless_missing(trace, result, "steps") if trace.status == "incomplete" else result


@dataclass(eq=False, repr=False)
class MetadataEquals(Scorer):
    """The trace's metadata has this value, or one that this matcher accepts, under the key."""

    key: Text
    value: Expected

    def score(self, trace: AgentTrace) -> ScoreResult:
        if self.key not in trace.metadata:
            return inconclusive(unknown("metadata key", self.key, map(str, trace.metadata)))
        actual = trace.metadata[self.key]
        evidence = [Evidence(f"metadata.{self.key}", quote(actual))]
        if equals(self.value, actual):
            return passed(f"{self.key} is {quote(actual)}", evidence)
        return failed(f"expected {self.key} to be {show(self.value)}", evidence)
