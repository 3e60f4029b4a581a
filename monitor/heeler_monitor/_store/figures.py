"""A run's figures: the rows that lists, charts, alerts and plain SQL read in place of its trace.

What a trace did not record is None, never zero. Any trace has figures, even one whose times or
counts are absurd, since a run with none would be in no list.
"""

from datetime import datetime
from typing import Any, NamedTuple

from heeler import AgentTrace, ToolCall
from heeler_monitor._store.tables import in_utc, storable
from heeler_toolkit.internals import (
    Masker,
    Outline,
    SpanTree,
    action_of,
    agent_of,
    call_digests,
    cost_of,
    root_is_missing,
    run_digest,
)

_LONGEST_SEARCHED = 2000
_LARGEST_NUMBER = 2**53  # sums must stay within 64 bits

Row = dict[str, Any]


class Figures(NamedTuple):
    """What a run has in the tables ``runs``, ``calls`` and ``words``."""

    run: Row
    calls: list[Row]
    words: str


def figures_of(trace: AgentTrace, arrived_at: datetime) -> Figures:
    """Derive a trace's figures. A run that has no time of its own gets that of its arrival."""
    agent = storable(agent_of(trace))
    time = _usable_time(trace.started_at) or arrived_at
    errors = _masked_errors(trace)
    run = {
        "time": time,
        "agent": agent,
        "action": storable(action_of(trace)),
        "error": errors.get(trace.error),
        "tokens": _usable_count(trace.total_tokens),
        "tool_calls": _call_count(trace),
        "input": None if trace.input is None else storable(trace.input),
        **_status_and_duration(trace),
        **_cost(trace),
        **run_digest(trace)._asdict(),
    }
    with_digests = zip(trace.tool_calls, call_digests(trace), strict=True)
    calls = [
        {"number": number, "agent": agent, **_call_row(call, time, errors), **digest._asdict()}
        for number, (call, digest) in enumerate(with_digests, 1)
    ]
    return Figures(run, calls, _searched_text(trace, agent))


def has_ended(trace: AgentTrace) -> bool:
    """Say whether a run is over. It is not if its root span is open, or has not come.

    A complete agent span with a missing parent counts as the root: another service called it.
    """
    if not trace.spans:
        return True
    if roots := [span for span in trace.spans if not span.parent_id]:
        has_closed_root = any(root.ended_at or not root.started_at for root in roots)
        return trace.status != "incomplete" or has_closed_root
    outline = Outline(SpanTree(trace.spans))
    return bool(outline.agents) and trace.status != "incomplete" and not root_is_missing(outline)


def _status_and_duration(trace: AgentTrace) -> Row:
    """Return the status and duration. A run that has not ended is not "ok", and has no duration."""
    if not has_ended(trace):
        status = "incomplete" if trace.status == "ok" else trace.status
        return {"status": status, "duration_ms": None}
    latency = trace.total_latency_ms
    duration = None if latency is None else min(latency, _LARGEST_NUMBER)
    return {"status": trace.status, "duration_ms": duration}


def _call_count(trace: AgentTrace) -> int | None:
    """Count the tool calls. If none was seen but steps are missing, the count is unknown."""
    if not trace.tool_calls and "steps" in trace.gaps:
        return None
    return len(trace.tool_calls)


def _cost(trace: AgentTrace) -> Row:
    unknown = {"cost_usd": None, "cost_is_estimate": None}
    try:
        cost = cost_of(trace, {})
    except (ArithmeticError, TypeError, ValueError):  # a hand-built trace may have absurd usage
        return unknown
    if cost.unknown:
        return unknown
    return {"cost_usd": cost.dollars, "cost_is_estimate": cost.estimated}


def _masked_errors(trace: AgentTrace) -> dict[str | None, str]:
    """Map each error of the run and its calls to the text that is stored for it.

    Alerts quote that text. It is masked here, since only the whole run shows that a word in an
    error is a password.
    """
    errors = {error for error in (trace.error, *(c.error for c in trace.tool_calls)) if error}
    if not errors:
        return {}
    masker = Masker((), trace)
    is_clean = masker.has_nothing_to_mask(errors)
    return {error: storable(error if is_clean else masker.text(error)) for error in errors}


def _call_row(call: ToolCall, run_time: datetime, errors: dict[str | None, str]) -> Row:
    start = _usable_time(call.started_at)
    end = _usable_time(call.ended_at)
    return {
        "time": start or run_time,
        "action": storable(call.name),
        "status": call.status,
        "error": errors.get(call.error),
        "duration_ms": (end - start).total_seconds() * 1000 if start and end else None,
    }


def _searched_text(trace: AgentTrace, agent: str) -> str:
    tools = " ".join(dict.fromkeys(call.name for call in trace.tool_calls))
    texts = [trace.id, trace.session_id, agent, tools, trace.error, trace.input, trace.output]
    return "\n".join(storable(text, _LONGEST_SEARCHED) for text in texts if text).casefold()


def _usable_time(time: datetime | None) -> datetime | None:
    try:
        return None if time is None else in_utc(time)
    except OverflowError:  # year 1 or 9999, which some sources write for "never"
        return None


def _usable_count(value: Any) -> int | None:
    if isinstance(value, int | float) and value >= 0:
        return int(min(value, _LARGEST_NUMBER))
    return None
