"""From the fields that a mapping found to one span's outcome, times, usage and gaps."""

from datetime import timedelta
from typing import Any

from heeler._reading.mapping.facts import Fact, explain
from heeler._reading.mapping.sections import SECTIONS, TOKENS
from heeler._schema.spans import Span, Usage


def fill(span: Span, fact: Fact) -> None:
    """Add what any kind of fact may say. A later one, such as a result, completes an earlier."""
    found = fact.values
    _set_outcome(span, found)
    _set_times(span, fact)
    span.model = found.get("model") or span.model
    used = {name: found[name] for name in (*TOKENS, "cost_usd") if found.get(name) is not None}
    if used:
        span.usage = Usage(**used)
    for name, missed in fact.missed.items():
        if gap := SECTIONS[fact.kind][name].gap:
            span.gaps[gap] = explain(missed)


def duration_ms(found: dict[str, Any]) -> float | None:
    seconds = found.get("duration_s")
    return found.get("duration_ms") if seconds is None else float(seconds * 1000)


def _set_outcome(span: Span, found: dict[str, Any]) -> None:
    error, status = found.get("error"), found.get("status")
    if status in ("denied", "paused"):  # its error, if it has one, only gives the reason
        span.status = "error" if status == "denied" and span.kind != "tool" else status
    elif error or status == "error" or found.get("ok") is False:
        span.status, span.error = "error", error
    elif status and span.status != "error":
        span.status = status


def _set_times(span: Span, fact: Fact) -> None:
    start, end = fact.values.get("started_at"), fact.values.get("ended_at")
    if fact.kind == "tool_result":
        start, end = start or span.started_at, end or fact.time
    elif end is None:
        start = start or fact.time
    if (lasted := duration_ms(fact.values)) is not None:
        length = timedelta(milliseconds=lasted)
        start, end = start or (end and end - length), end or (start and start + length)
    span.started_at, span.ended_at = start or span.started_at, end
    if span.kind != "agent":
        span.started_at = span.started_at or end  # a step needs a start to be put in order
