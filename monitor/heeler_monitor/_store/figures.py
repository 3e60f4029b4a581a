"""The rows that are derived from a trace, for lists, charts, alerts and plain SQL."""

import json
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple

from heeler import AgentTrace, ToolCall
from heeler._json import as_text, mend
from heeler._scorers.prices import cost_of
from heeler._stores import INPUT_HASH_KEY, OUTPUT_LENGTH_KEY, action_of, agent_of
from heeler_monitor._store.tables import in_utc

Row = dict[str, Any]
_LONGEST, _LONGEST_SEARCHED = 200, 2000
_MOST = 2**53  # sums must stay within 64 bits


class Figures(NamedTuple):
    run: Row
    calls: list[Row]
    words: str


def figures_of(trace: AgentTrace, arrived_at: datetime) -> Figures:
    """A run that has no time of its own gets that of its arrival."""
    metadata = trace.metadata
    agent = storable(agent_of(trace))
    time = in_utc(trace.started_at or arrived_at)
    cost = cost_of(trace, {})
    stated_hash, stated_length = metadata.get(INPUT_HASH_KEY), metadata.get(OUTPUT_LENGTH_KEY)
    run = {
        "time": time,
        "agent": agent,
        "action": storable(action_of(trace)),
        "status": trace.status,
        "error": trace.error and storable(trace.error),
        "input_hash": storable(as_text(stated_hash)) if stated_hash else hash_of(trace.input),
        "output_length": _count(stated_length) if trace.output is None else len(trace.output),
        "duration_ms": trace.total_latency_ms and min(trace.total_latency_ms, _MOST),
        "tokens": _count(trace.total_tokens),
        "cost_usd": None if cost.unknown else cost.dollars,
        "cost_is_estimate": None if cost.unknown else cost.estimated,
        "tool_calls": len(trace.tool_calls),
        "input": trace.input and storable(trace.input),
    }
    calls = [
        {"number": number, "agent": agent, **_call(call, time)}
        for number, call in enumerate(trace.tool_calls, 1)
    ]
    tools = " ".join(dict.fromkeys(call.name for call in trace.tool_calls))
    texts = trace.id, trace.session_id, agent, tools, trace.error, trace.input, trace.output
    words = "\n".join(storable(text, _LONGEST_SEARCHED) for text in texts if text).casefold()
    return Figures(run, calls, words)


def storable(text: str, limit: int = _LONGEST) -> str:
    """PostgreSQL refuses NUL in text, and long text in an index."""
    mended: str = mend(text[:limit].replace("\0", "\ufffd"))
    return mended


def hash_of(value: Any) -> str | None:
    """Return 16 hex digits of the SHA-256 of text, or of the JSON of a value with sorted keys."""
    if value is None:
        return None
    if not isinstance(value, str):
        value = json.dumps(json.loads(as_text(value)), sort_keys=True)
    return sha256(value.encode(errors="replace")).hexdigest()[:16]


def _call(call: ToolCall, run_time: datetime) -> Row:
    start, end = (time and in_utc(time) for time in (call.started_at, call.ended_at))
    return {
        "time": start or run_time,
        "action": storable(call.name),
        "status": call.status,
        "error": call.error and storable(call.error),
        "input_hash": hash_of(call.raw_arguments if call.arguments is None else call.arguments),
        "output_length": None if call.output is None else len(as_text(call.output)),
        "duration_ms": (end - start).total_seconds() * 1000 if start and end else None,
    }


def _count(value: Any) -> int | None:
    return int(min(value, _MOST)) if isinstance(value, int | float) and value >= 0 else None
