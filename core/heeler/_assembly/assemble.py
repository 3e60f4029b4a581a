"""From the spans of one run to its trace."""

from collections.abc import Iterable
from datetime import datetime
from operator import attrgetter

from heeler._assembly import gaps, outcome
from heeler._assembly.approvals import apply_decisions
from heeler._assembly.conversation import conversations
from heeler._assembly.cut_offs import find_cut_off
from heeler._assembly.documents import retrieved
from heeler._assembly.duplicates import merge_duplicates
from heeler._assembly.finish_reasons import fail_by_finish_reason
from heeler._assembly.outline import Outline
from heeler._assembly.tool_calls import count_retries, reconcile
from heeler._assembly.tree import SpanTree
from heeler._assembly.usage import normalise, usage_sources
from heeler._schema.sharing import share_messages
from heeler._schema.spans import Gap, Run, Span, Usage
from heeler._schema.trace import AgentTrace, arguments_recorded

_SESSION = attrgetter("session_id")


def assemble(run: Run) -> AgentTrace:
    """Derive a trace from a run. The trace takes over the run's spans, and may change them."""
    tree = SpanTree(run.spans)
    share_messages(tree.spans)
    for span in tree.spans:
        if span.usage:
            span.usage = normalise(span.usage)
        if span.finish_reason:
            fail_by_finish_reason(span)
        if "model" in span.attributes and isinstance(model := span.attributes["model"], str):
            span.model = model if span.model is None else span.model
    merge_duplicates(tree)
    outline = Outline(tree)
    threads = conversations(outline)
    main = threads[outline.main]
    calls = reconcile(outline, threads)
    apply_decisions(outline, calls.own)
    documents, documents_known = retrieved(tree)
    answer = outcome.find_output(outline, main)
    status, error = outcome.find_status(outline, calls.own)
    if status == "ok" and find_cut_off(outline, answer):
        status = "incomplete"
    lost_model_call = any(thread.lost_model_call for thread in threads.values())
    used = Usage() if lost_model_call else usage_sources(tree).totals()
    started_at, latency_ms = _timing(tree)
    latency_ms = run.latency_ms if latency_ms is None else latency_ms

    trace = AgentTrace(
        outcome.find_input(outline),
        answer,
        tool_calls=calls.own,
        retrieved_context=[doc.content for doc in documents if doc.content is not None],
        total_tokens=used.total_tokens,
        total_cost_usd=used.cost_usd,
        total_latency_ms=latency_ms,
        num_retries=max(run.retries, count_retries(calls.own, outline)),
        metadata=run.metadata,
        id=run.id,
        name=run.name or _name(outline),
        session_id=run.session_id or next(filter(None, map(_SESSION, tree.top_down)), None),
        status=status,
        error=error,
        started_at=started_at,
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        messages=[message for message, _ in main.entries],
        documents=documents,
        citations=outcome.find_citations(main),
        history=calls.history,
        spans=tree.spans,
        tools_offered=tools_offered_in(tree.spans),
    )
    unknown: dict[Gap, bool] = {
        "input": trace.input is None,
        "output": trace.output is None,
        "arguments": not all(map(arguments_recorded, calls.own)),
        "results": not documents_known
        or any(c.output is None and c.status in ("ok", "requested") for c in calls.own),
        "tool_errors": calls.outcome_inferred,
        "model_calls": lost_model_call or not outline.model_calls,
        "usage": trace.total_tokens is None,
        "cost": trace.total_cost_usd is None,
        "timing": latency_ms is None,
    }
    trace.gaps = {gap: gaps.WHY[gap] for gap, applies in unknown.items() if applies}
    if outcome.answer_is_one_of_several(outline):
        trace.gaps["output"] = gaps.SEVERAL_CHOICES
    why = gaps.missing_steps(outline, calls, main)
    if why and not (why == gaps.NO_STEPS and run.lists_all_calls):
        trace.gaps["steps"] = why
    for span in tree.spans:
        if span.gaps:
            trace.gaps.update(span.gaps)
    trace.gaps.update(run.gaps)
    return trace


def _name(outline: Outline) -> str | None:
    """Name the run after its outermost span, unless that only serves a request for the agent."""
    around = outline.stretches[0].around_first
    named = [span for span in around if span.kind in ("agent", "custom")] or around
    return named[0].name if named else None


def tools_offered_in(parts: Iterable[Span | AgentTrace]) -> list[str] | None:
    lists = [part.tools_offered for part in parts if part.tools_offered is not None]
    return sorted(set().union(*lists)) if lists else None


def _timing(tree: SpanTree) -> tuple[datetime | None, float | None]:
    starts = sorted([span.started_at for span in tree.spans if span.started_at])
    ends = [span.ended_at for span in tree.spans if span.ended_at]
    if not starts or not all(top.started_at and top.ended_at for top in tree.tops):
        return min(starts, default=None), None
    elapsed = (max(ends) - starts[0]).total_seconds()
    return starts[0], round(elapsed * 1000, 3) if elapsed >= 0 else None
