"""Limits on what a run may use. A limit that the known part already exceeds fails."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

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
from heeler._schema.trace import AgentTrace, signature
from heeler._scorers.base import Scorer
from heeler._scorers.parameters import Amount, Count
from heeler._scorers.prices import PriceTable, cost_of, price_table
from heeler._text import counted, quote


@dataclass(eq=False, repr=False, kw_only=True)
class _Budget(Scorer):
    """``missing`` is the verdict when the figure is not known. "skip" makes the check optional."""

    missing: Literal["inconclusive", "skip", "fail", "error", "pass"] = "inconclusive"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.optional = self.optional or self.missing == "skip"

    def _compare(
        self,
        trace: AgentTrace,
        used: float,
        limit: float,
        *,
        shown: tuple[str, str],
        unknown: str | None,
        evidence: list[Evidence],
    ) -> ScoreResult:
        """Judge ``used``, which is only a lower bound if ``unknown`` says why."""
        unknown = unknown or trace.gaps.get("steps")
        if used > limit:
            reason = f"expected at most {shown[1]}, but the run took {'at least ' * bool(unknown)}"
            return failed(reason + shown[0], evidence, max(0.0, 2 - used / limit) if limit else 0.0)
        if unknown is None:
            return passed(f"the run took {shown[0]}, of {shown[1]} allowed", evidence)
        result = ScoreResult({"pass": True, "fail": False}.get(self.missing), reason=unknown)
        result.evaluated = False
        if self.missing == "error":
            result.status = "error"
        return result


@dataclass(eq=False, repr=False)
class UnderTokenLimit(_Budget):
    """Input and output tokens together are at most this many."""

    max_tokens: Count

    def score(self, trace: AgentTrace) -> ScoreResult:
        used, unknown, evidence = trace.total_tokens, trace.gaps.get("usage"), []
        if used is None or used > self.max_tokens:
            items = usage_sources(SpanTree(trace.spans))
            heaviest = sorted(items.items, key=lambda item: -(item[1].total_tokens or 0))[:3]
            evidence = [
                Evidence(span.name, counted(usage.total_tokens, "token"), span.id)
                for span, usage in heaviest
                if usage.total_tokens
            ]
            if used is None:
                used = max(items.known_tokens(), trace.input_tokens or 0, trace.output_tokens or 0)
                unknown = trace.gaps.get("usage", "token usage was not recorded")
        shown = counted(used, "token"), f"{self.max_tokens:,}"
        return self._compare(
            trace, used, self.max_tokens, shown=shown, unknown=unknown, evidence=evidence
        )


@dataclass(eq=False, repr=False)
class UnderCostLimit(_Budget):
    """The run cost at most this many US dollars.

    A call with no recorded cost is priced from its usage: by ``prices``, which maps a model to its
    ``input``, ``output``, ``cache_read`` and ``cache_write`` rates per million tokens, or else at
    list price if the ``cost`` extra is installed.
    """

    max_cost_usd: Amount
    _: KW_ONLY
    prices: Annotated[PriceTable, price_table] | None = None

    def score(self, trace: AgentTrace) -> ScoreResult:
        cost, estimated, unknown, parts = cost_of(trace, self.prices or {})
        dearest = sorted(parts, key=lambda part: -part[0])[:3]
        evidence = [Evidence(span.name, _dollars(amount), span.id) for amount, span in dearest]
        shown = f"{'an estimated ' * estimated}{_dollars(cost)}", _dollars(self.max_cost_usd)
        return self._compare(
            trace, cost, self.max_cost_usd, shown=shown, unknown=unknown, evidence=evidence
        )


@dataclass(eq=False, repr=False)
class UnderLatencyLimit(_Budget):
    """The run took at most this many milliseconds, from its first start to its last end."""

    max_latency_ms: Amount

    def score(self, trace: AgentTrace) -> ScoreResult:
        used, unknown = trace.total_latency_ms, None
        steps = [
            ((span.ended_at - span.started_at).total_seconds() * 1000, span)
            for span in trace.spans
            if span.started_at and span.ended_at and span.kind not in ("agent", "custom")
        ]
        slowest = sorted(steps, key=lambda item: -item[0])[:3]
        if used is None:
            used = slowest[0][0] if slowest else 0.0
            unknown = trace.gaps.get("timing", "the run's duration was not recorded")
        return self._compare(
            trace,
            used,
            self.max_latency_ms,
            shown=(_milliseconds(used), _milliseconds(self.max_latency_ms)),
            unknown=unknown,
            evidence=[Evidence(span.name, _milliseconds(ms), span.id) for ms, span in slowest],
        )


@dataclass(eq=False, repr=False)
class MaxModelRequests(Scorer):
    """At most this many model calls were made, counting failed ones and sub-agents'."""

    max_requests: Count

    def score(self, trace: AgentTrace) -> ScoreResult:
        calls = [span for span in trace.spans if span.kind == "llm"]
        limit = self.max_requests
        if len(calls) > limit:
            excess = [
                Evidence(f"turn {number}", span.model or span.name, span.id)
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
        retries, limit = trace.num_retries, self.max_retries
        if retries > limit:
            evidence = at_calls(
                trace, (call for call in trace.tool_calls if call.status == "error")
            )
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


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if round(amount, 2) == amount else f"${amount:,.8f}".rstrip("0")


def _milliseconds(amount: float) -> str:
    return f"{amount:,.1f}".removesuffix(".0") + " ms"
