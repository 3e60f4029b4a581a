"""From the spans of one run to its trace. The package's docstring lists the steps."""

from collections.abc import Iterable
from datetime import datetime

from heeler._assembly import outcome
from heeler._assembly.approvals import apply_decisions
from heeler._assembly.conversation import conversations
from heeler._assembly.cut_offs import find_cut_off
from heeler._assembly.documents import retrieved_documents
from heeler._assembly.duplicates import merge_duplicates
from heeler._assembly.finish_reasons import fail_by_finish_reason
from heeler._assembly.gaps import find_gaps
from heeler._assembly.outline import Outline
from heeler._assembly.tool_calls import count_retries, find_tool_calls
from heeler._assembly.tree import SpanTree
from heeler._assembly.usage import normalise, usage_sources
from heeler._schema.sharing import share_messages
from heeler._schema.spans import Run, Span, Usage
from heeler._schema.trace import AgentTrace


def assemble(run: Run) -> AgentTrace:
    """Derive a trace from a run. The trace takes over the run's spans, and may change them."""
    tree = SpanTree(run.spans)
    share_messages(tree.spans)
    _normalise_spans(tree.spans)
    merge_duplicates(tree)

    outline = Outline(tree)
    threads = conversations(outline)
    main = threads[outline.main]
    calls = find_tool_calls(outline, threads)
    apply_decisions(outline, calls.own)
    retrieved = retrieved_documents(tree)

    answer = outcome.find_output(outline, main)
    status, error = outcome.find_status(outline, calls.own)
    if status == "ok" and find_cut_off(outline, answer):
        status = "incomplete"
    lost_model_call = any(thread.lost_model_call for thread in threads.values())
    usage = Usage() if lost_model_call else usage_sources(tree).totals()
    started_at, latency_ms = _start_and_latency(tree)
    if latency_ms is None or "timing" in run.gaps:  # a replay has times, but they mean nothing
        latency_ms = run.latency_ms

    trace = AgentTrace(
        outcome.find_input(outline),
        answer,
        tool_calls=calls.own,
        retrieved_context=[doc.content for doc in retrieved.documents if doc.content is not None],
        total_tokens=usage.total_tokens,
        total_cost_usd=usage.cost_usd,
        total_latency_ms=latency_ms,
        num_retries=max(run.retries, count_retries(calls.own, outline)),
        metadata=run.metadata,
        id=run.id,
        name=run.name or _name(outline),
        session_id=run.session_id or _session_id(tree),
        status=status,
        error=error,
        started_at=started_at,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        messages=[message for message, _ in main.entries],
        documents=retrieved.documents,
        citations=outcome.find_citations(main),
        history=calls.history,
        spans=tree.spans,
        tools_offered=tools_offered_in(tree.spans),
    )
    trace.gaps = find_gaps(
        trace,
        run,
        outline,
        calls,
        main,
        lost_model_call=lost_model_call,
        has_all_documents=retrieved.is_complete,
    )
    return trace


def tools_offered_in(parts: Iterable[Span | AgentTrace]) -> list[str] | None:
    """Return every tool that any of the parts was offered, or None if none records that."""
    lists = [part.tools_offered for part in parts if part.tools_offered is not None]
    return sorted(set().union(*lists)) if lists else None


def _normalise_spans(spans: list[Span]) -> None:
    """Even out how sources count tokens, report a failed reply and name the model."""
    for span in spans:
        if span.usage:
            span.usage = normalise(span.usage)
        if span.finish_reason:
            fail_by_finish_reason(span)
        if span.model is None and isinstance(span.attributes.get("model"), str):
            span.model = span.attributes["model"]


def _name(outline: Outline) -> str | None:
    """Name the run after its outermost span, unless that only serves a request for the agent."""
    around = outline.stretches[0].around_first
    for span in around:
        if span.kind in ("agent", "custom"):
            return span.name
    return around[0].name if around else None


def _session_id(tree: SpanTree) -> str | None:
    for span in tree.top_down:
        if span.session_id:
            return span.session_id
    return None


def _start_and_latency(tree: SpanTree) -> tuple[datetime | None, float | None]:
    """The latency, in milliseconds, is known only if every top span has a start and an end."""
    start = min([span.started_at for span in tree.spans if span.started_at], default=None)
    if start is None or not all(top.started_at and top.ended_at for top in tree.tops):
        return start, None
    end = max([span.ended_at for span in tree.spans if span.ended_at])
    seconds = (end - start).total_seconds()
    return start, round(seconds * 1000, 3) if seconds >= 0 else None
