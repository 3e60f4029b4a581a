"""Limits on what a run may use: tool calls, model calls, retries, tokens and time.

Where only a part of a figure was recorded, the check fails if that part already exceeds the limit,
and is otherwise inconclusive.
"""

from dataclasses import dataclass
from operator import itemgetter
from typing import Literal, TypeVar

from heeler._assembly.tree import SpanTree
from heeler._assembly.usage import usage_sources
from heeler._results.evidence import at_calls
from heeler._results.result import (
    Evidence,
    ScoreResult,
    failed,
    not_recorded,
    passed,
    unless_missing,
)
from heeler._schema.spans import STAND_IN, Span
from heeler._schema.trace import AgentTrace, signature
from heeler._scorers.base import Scorer
from heeler._scorers.parameters import Amount, Count
from heeler._text import counted, quote

_Amount = TypeVar("_Amount", int, float)
_MOST_CITED = 3


@dataclass(eq=False, repr=False)
class MaxToolCalls(Scorer):
    """At most this many tool calls were attempted."""

    max_calls: Count

    def score(self, trace: AgentTrace) -> ScoreResult:
        made = len(trace.tool_calls)
        if made > self.max_calls:
            reason = f"expected at most {counted(self.max_calls, 'tool call')}, but found {made}"
            excess = at_calls(trace, trace.tool_calls[self.max_calls :])
            return failed(reason, excess, self.max_calls / made)
        reason = f"the run made {counted(made, 'tool call')} of {self.max_calls} allowed"
        return unless_missing(trace, passed(reason), "steps")


@dataclass(eq=False, repr=False)
class MaxModelRequests(Scorer):
    """At most this many model calls were made, counting failed ones and sub-agents'."""

    max_requests: Count

    def score(self, trace: AgentTrace) -> ScoreResult:
        calls = [span for span in trace.spans if span.kind == "llm"]
        limit = self.max_requests
        if len(calls) > limit:
            excess = [
                Evidence(f"model call {number}", span.model or span.name, span.id)
                for number, span in enumerate(calls[limit:], limit + 1)
            ]
            reason = f"expected at most {counted(limit, 'model call')}, but found {len(calls)}"
            return failed(reason, excess, limit / len(calls))
        if not calls:
            return not_recorded(trace, "model_calls", "the trace has no record of model calls")
        result = passed(f"the run made {counted(len(calls), 'model call')} of {limit} allowed")
        return unless_missing(trace, result, "steps", "model_calls")


@dataclass(eq=False, repr=False)
class MaxRetries(Scorer):
    """Failed model and tool calls were repeated at most this many times."""

    max_retries: Count

    def score(self, trace: AgentTrace) -> ScoreResult:
        retries = trace.num_retries
        limit = self.max_retries
        if retries > limit:
            evidence = at_calls(trace, (c for c in trace.tool_calls if c.status == "error"))
            evidence += [
                Evidence(span.name, f"failed: {quote(span.error)}", span.id)
                for span in trace.spans
                if span.kind == "llm" and span.status == "error"
            ]
            reason = f"expected at most {counted(limit, 'retry', 'retries')}, but found {retries}"
            return failed(reason, evidence, max(0.0, 1 - (retries - limit) / (limit + 1)))
        result = passed(f"the run made {counted(retries, 'retry', 'retries')} of {limit} allowed")
        # Where failures go unflagged, any repeated call may have been a retry.
        if len(trace.tool_calls) - len(set(map(signature, trace.tool_calls))) > limit:
            return unless_missing(trace, result, "steps", "tool_errors")
        return unless_missing(trace, result, "steps")


@dataclass(slots=True)
class Figure:
    """An amount, and how to write it. It is only a lower bound if ``unknown`` says why."""

    amount: float
    text: str
    unknown: str | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class Budget(Scorer):
    """``missing`` is the verdict when the figure is not known. "skip" makes the check optional."""

    missing: Literal["inconclusive", "skip", "fail", "error", "pass"] = "inconclusive"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.optional = self.optional or self.missing == "skip"

    def _compare(
        self, trace: AgentTrace, used: Figure, limit: Figure, evidence: list[Evidence]
    ) -> ScoreResult:
        unknown = used.unknown or trace.gaps.get("steps")
        if used.amount > limit.amount:
            took = f"at least {used.text}" if unknown else used.text
            score = max(0.0, 2 - used.amount / limit.amount) if limit.amount else 0.0
            reason = f"expected at most {limit.text}, but the run took {took}"
            return failed(reason, evidence, score)
        if unknown is None:
            return passed(f"the run took {used.text}, of {limit.text} allowed", evidence)
        result = ScoreResult({"pass": True, "fail": False}.get(self.missing), reason=unknown)
        result.evaluated = False
        if self.missing == "error":
            result.status = "error"
        return result


@dataclass(eq=False, repr=False)
class UnderTokenLimit(Budget):
    """Input and output tokens together are at most this many."""

    max_tokens: Count

    def score(self, trace: AgentTrace) -> ScoreResult:
        used = trace.total_tokens
        unknown = trace.gaps.get("usage")
        evidence = []
        if used is None or used > self.max_tokens:
            sources = usage_sources(SpanTree(trace.spans))
            counts = [(usage.total_tokens or 0, span) for span, usage in sources.items]
            for tokens, span in largest(counts):
                if tokens:
                    evidence.append(Evidence(span.name, counted(tokens, "token"), span.id))
            if used is None:
                used = max(
                    sources.known_tokens(), trace.input_tokens or 0, trace.output_tokens or 0
                )
                unknown = trace.gaps.get("usage", "token usage was not recorded")
        limit = Figure(self.max_tokens, f"{self.max_tokens:,}")
        return self._compare(trace, Figure(used, counted(used, "token"), unknown), limit, evidence)


@dataclass(eq=False, repr=False)
class UnderLatencyLimit(Budget):
    """The run took at most this many milliseconds, from its first start to its last end."""

    max_latency_ms: Amount

    def score(self, trace: AgentTrace) -> ScoreResult:
        used = trace.total_latency_ms
        unknown = None
        durations = [
            ((span.ended_at - span.started_at).total_seconds() * 1000, span)
            for span in trace.spans
            if span.started_at and span.ended_at and span.kind not in ("agent", "custom")
            if span.attributes.get(STAND_IN) != "replayed"
        ]
        slowest = largest(durations)
        if used is None:
            used = slowest[0][0] if slowest else 0.0
            unknown = trace.gaps.get("timing", "the run's duration was not recorded")
        evidence = [Evidence(span.name, _milliseconds(ms), span.id) for ms, span in slowest]
        limit = Figure(self.max_latency_ms, _milliseconds(self.max_latency_ms))
        return self._compare(trace, Figure(used, _milliseconds(used), unknown), limit, evidence)


def largest(amounts: list[tuple[_Amount, Span]]) -> list[tuple[_Amount, Span]]:
    return sorted(amounts, key=itemgetter(0), reverse=True)[:_MOST_CITED]


def _milliseconds(amount: float) -> str:
    return f"{amount:,.1f}".removesuffix(".0") + " ms"
