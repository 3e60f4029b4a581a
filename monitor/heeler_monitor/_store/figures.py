"""The rows that are derived from a trace, for lists, charts, alerts and plain SQL."""

from datetime import datetime
from typing import Any, NamedTuple

from heeler import AgentTrace, ToolCall
from heeler_monitor._store.tables import in_utc
from heeler_toolkit.internals import (
    Masker,
    Outline,
    SpanTree,
    action_of,
    agent_of,
    call_digests,
    cost_of,
    make_encodable,
    root_is_missing,
    run_digest,
)

Row = dict[str, Any]
LONGEST_TEXT, _LONGEST_SEARCHED = 200, 2000
_MOST = 2**53  # sums must stay within 64 bits


class Figures(NamedTuple):
    run: Row
    calls: list[Row]
    words: str


def figures_of(trace: AgentTrace, arrived_at: datetime) -> Figures:
    """A run that has no time of its own gets that of its arrival."""
    agent = storable(agent_of(trace))
    time = _time(trace.started_at) or arrived_at
    cost_usd, is_estimate = _cost(trace)
    status, latency = trace.status, trace.total_latency_ms
    if not has_ended(trace):
        status = "incomplete" if status == "ok" else status
        latency = None
    errors = _masked_errors(trace)
    run = {
        "time": time,
        "agent": agent,
        "action": storable(action_of(trace)),
        "status": status,
        "error": errors.get(trace.error),
        "duration_ms": latency and min(latency, _MOST),
        **run_digest(trace)._asdict(),
        "tokens": _count(trace.total_tokens),
        "cost_usd": cost_usd,
        "cost_is_estimate": is_estimate,
        "tool_calls": len(trace.tool_calls) or (None if "steps" in trace.gaps else 0),
        "input": trace.input and storable(trace.input),
    }
    digests = call_digests(trace)
    calls = [
        {"number": number, "agent": agent, **_call(call, time, errors), **digest._asdict()}
        for number, (call, digest) in enumerate(zip(trace.tool_calls, digests, strict=True), 1)
    ]
    tools = " ".join(dict.fromkeys(call.name for call in trace.tool_calls))
    texts = trace.id, trace.session_id, agent, tools, trace.error, trace.input, trace.output
    words = "\n".join(storable(text, _LONGEST_SEARCHED) for text in texts if text).casefold()
    return Figures(run, calls, words)


def has_ended(trace: AgentTrace) -> bool:
    """A run has not if its root span is open, or has not come. Its steps so far give no latency.

    An agent that is whole, under a parent that is absent, was merely called from elsewhere.
    """
    if not trace.spans:
        return True
    if roots := [span for span in trace.spans if not span.parent_id]:
        return trace.status != "incomplete" or any(r.ended_at or not r.started_at for r in roots)
    outline = Outline(SpanTree(trace.spans))
    return bool(outline.agents) and trace.status != "incomplete" and not root_is_missing(outline)


def storable(text: str, limit: int = LONGEST_TEXT) -> str:
    """PostgreSQL refuses NUL in text, and long text in an index."""
    mended: str = make_encodable(text[:limit].replace("\0", "\ufffd"))
    return mended


def _masked_errors(trace: AgentTrace) -> dict[str | None, str]:
    """Alerts quote these rows. Only the whole run shows that a word in an error is a password."""
    errors = {error for error in (trace.error, *(c.error for c in trace.tool_calls)) if error}
    masker = Masker((), trace)
    is_clean = not errors or masker.has_nothing_to_mask(errors)
    return {error: storable(error if is_clean else masker.text(error)) for error in errors}


def _call(call: ToolCall, run_time: datetime, errors: dict[str | None, str]) -> Row:
    start, end = _time(call.started_at), _time(call.ended_at)
    return {
        "time": start or run_time,
        "action": storable(call.name),
        "status": call.status,
        "error": errors.get(call.error),
        "duration_ms": (end - start).total_seconds() * 1000 if start and end else None,
    }


def _time(time: datetime | None) -> datetime | None:
    try:
        return time and in_utc(time)
    except OverflowError:  # "never", written as the first or last moment of some zone
        return None


def _cost(trace: AgentTrace) -> tuple[float | None, bool | None]:
    try:
        cost = cost_of(trace, {})
    except (ArithmeticError, TypeError, ValueError):  # spans that assembly has not put right
        return None, None
    return (None, None) if cost.unknown else (cost.dollars, cost.estimated)


def _count(value: Any) -> int | None:
    return int(min(value, _MOST)) if isinstance(value, int | float) and value >= 0 else None
