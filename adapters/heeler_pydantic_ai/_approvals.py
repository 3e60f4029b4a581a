"""Calls that wait for a person, and what the person decided."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from pydantic_ai.tools import ToolApproved, ToolDenied

from heeler.plugin import APPROVAL, DENIED, PENDING, Event, Recorder, Span, snapshot
from heeler_pydantic_ai._steps import step


def record_decisions(recorder: Recorder, calls: Iterable[Any], results: Any) -> None:
    """Record what a ``DeferredToolResults`` says of these calls."""
    events = []
    for call in {call.tool_call_id: call for call in calls}.values():
        decision = results.approvals.get(call.tool_call_id)
        if decision is True or isinstance(decision, ToolApproved):
            events.append(Event(APPROVAL, _named(call) | {"approved": True}, datetime.now(UTC)))
        elif decision is False or isinstance(decision, ToolDenied):
            events.append(Event(DENIED, _named(call), datetime.now(UTC)))
    if events:
        with step(recorder, "custom", "approval") as span:
            span.events = events


def pause(span: Span, calls: Iterable[Any]) -> None:
    span.status = "paused"
    span.events += [Event(PENDING, _named(call)) for call in calls]


def _named(call: Any) -> dict[str, Any]:
    return {"id": snapshot(call.tool_call_id), "name": snapshot(call.tool_name)}
