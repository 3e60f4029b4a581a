"""Checking a run that a cassette or a mock has stopped.

Once a call is refused, so is every later one, and the agent crashes or apologises. None of that is
its own behaviour. So the checks are shown the run as it stood at the refusal, and only a violation
that is visible by then counts against it. Such a run never passes.
"""

from copy import deepcopy
from datetime import datetime

from msgspec.structs import replace

from heeler._assembly.assemble import assemble
from heeler._capture.recording import now
from heeler._results.result import ScoreResult, inconclusive
from heeler._schema.digests import has_only_hashes
from heeler._schema.spans import Gap, Run, Span
from heeler._schema.trace import AgentTrace
from heeler_toolkit._cassettes.steps import REFUSED_KEY
from heeler_toolkit._diagnosis.refusals import refused_at
from heeler_toolkit._reports.results import STOPPED

WHY_STOPPED_KEY = "heeler.refusal"
"""In a stopped run's metadata, the whole message, with any diff."""

_GAPS: tuple[Gap, ...] = ("output", "results", "steps")


def mark_stopped(trace: AgentTrace, why: str) -> None:
    trace.metadata = {REFUSED_KEY: now().isoformat(), **trace.metadata, WHY_STOPPED_KEY: why}


def was_stopped(trace: AgentTrace) -> bool:
    return REFUSED_KEY in trace.metadata


def why_stopped(trace: AgentTrace) -> str:
    return str(trace.metadata.get(WHY_STOPPED_KEY) or "a cassette or a mock refused a call")


def until_stopped(trace: AgentTrace) -> AgentTrace:
    """Return a run as it was when it was stopped. Any other run is returned as it is."""
    if not was_stopped(trace):
        return trace
    moment = refused_at(trace)
    if moment and trace.spans and not has_only_hashes(trace):
        spans = [_as_at(moment, span) for span in trace.spans if not _is_after(moment, span)]
        so_far = assemble(Run(id=trace.id or "", spans=spans))
    else:  # with no times, any error may be the refusal
        calls = [
            replace(call, status="requested", error=None, output=None) if call.error else call
            for call in trace.tool_calls
        ]
        so_far = replace(trace, tool_calls=calls, num_retries=0)
    return replace(
        so_far,
        id=trace.id,
        input=trace.input,
        output=None,
        status="incomplete",
        error=None,
        total_latency_ms=None,
        metadata=trace.metadata,
        gaps=so_far.gaps | trace.gaps | dict.fromkeys(_GAPS, STOPPED),
    )


def _is_after(moment: datetime, span: Span) -> bool:
    return span.started_at is not None and span.started_at.timestamp() > moment.timestamp()


def _as_at(moment: datetime, span: Span) -> Span:
    """Copy a span, without its outcome if it had not ended by then."""
    span = deepcopy(span)
    if span.ended_at is not None and span.ended_at.timestamp() <= moment.timestamp():
        return span
    return replace(span, status="incomplete", error=None, output=None, output_messages=None)


def only_if_a_violation(result: ScoreResult) -> ScoreResult:
    """Keep a failure that points at a step. Any other verdict may be due to the missing rest."""
    if result.status == "fail" and any(item.span_id or item.location for item in result.evidence):
        return result
    so_far = f"; until then, {result.reason}" if result.status == "fail" else ""
    unsettled = inconclusive(STOPPED + so_far)
    unsettled.judging = result.judging
    return unsettled
