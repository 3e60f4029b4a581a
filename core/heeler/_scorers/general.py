"""Checks on the run as a whole: its status, its metadata and its spans."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from heeler._errors import unknown
from heeler._results.evidence import answer_span
from heeler._results.result import (
    Evidence,
    ScoreResult,
    failed,
    inconclusive,
    not_recorded,
    passed,
    unless_missing,
)
from heeler._schema.digests import has_only_hashes
from heeler._schema.trace import AgentTrace
from heeler._scorers.answers import TextSearch
from heeler._scorers.base import Scorer
from heeler._scorers.matchers import Expected, equals, show
from heeler._scorers.parameters import Text, positive_count
from heeler._text import counted, listing, quote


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


@dataclass(eq=False, repr=False)
class MinModelRequests(Scorer):
    """At least this many model calls were answered, counting sub-agents'."""

    min_requests: Annotated[int, positive_count]

    def score(self, trace: AgentTrace) -> ScoreResult:
        calls = [span for span in trace.spans if span.kind == "llm"]
        if not calls:
            return not_recorded(trace, "model_calls", "the trace has no record of model calls")
        answered = [
            Evidence(f"model call {number}", span.model or span.name, span.id)
            for number, span in enumerate(calls, 1)
            if span.status == "ok"
        ]
        found = f"the run has {counted(len(answered), 'answered model call')}"
        if len(answered) >= self.min_requests:
            return passed(found, answered[: self.min_requests])
        reason = f"expected at least {self.min_requests}, but {found}"
        result = failed(reason, answered, len(answered) / self.min_requests)
        return unless_missing(trace, result, "steps", "model_calls")


@dataclass(eq=False, repr=False)
class SpanExists(Scorer):
    """Some span has exactly this name, whatever became of it. A tool's span has the tool's name."""

    name: Text

    def score(self, trace: AgentTrace) -> ScoreResult:
        if found := next((span for span in trace.spans if span.name == self.name), None):
            evidence = [Evidence(found.name, f"{found.kind} span, {found.status}", found.id)]
            return passed(f"there is a span named {quote(self.name)}", evidence)
        if not trace.spans:
            return inconclusive("the trace has no spans")
        if has_only_hashes(trace):
            return inconclusive(trace.gaps["input"])
        names = listing(dict.fromkeys(span.name for span in trace.spans))
        reason = f"expected a span named {quote(self.name)}, but the spans are {names}"
        return unless_missing(trace, failed(reason), "steps")


@dataclass(eq=False, repr=False)
class SpanOutputContains(TextSearch):
    """Some step gave the text, as whole words: a model, a tool, a retrieval or any other span."""

    expected: Text
    _: KW_ONLY
    case_sensitive: bool = False

    def score(self, trace: AgentTrace) -> ScoreResult:
        for where, output, span_id in _outputs(trace):
            if self._holds(self.expected, output, self.case_sensitive):
                evidence = [Evidence(where, quote(output), span_id)]
                return passed(f"{where} contains {quote(self.expected)}", evidence)
        result = failed(f"expected the output of some step to contain {quote(self.expected)}")
        return unless_missing(trace, result, "steps", "results", "output")


def _outputs(trace: AgentTrace) -> Iterator[tuple[str, Any, str | None]]:
    """Yield each output's place, value and span. A hand-written trace may have no spans."""
    yield "the answer", trace.output, answer_span(trace)
    for call in trace.tool_calls:
        yield f"the result of {call.name}", call.output, call.span_id
    for span in trace.spans:
        for output in (span.output, *(message.content for message in span.output_messages or ())):
            yield f"the output of {span.name}", output, span.id
    for document in trace.documents:
        yield "a document", document.content, document.span_id
    for text in trace.retrieved_context:
        yield "a document", text, None
