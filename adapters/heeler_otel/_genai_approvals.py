"""Message parts that ask a person to approve a call, or give the decision.

The conventions have none. Microsoft Agent Framework and the Vercel AI SDK add their own.
"""

from typing import Any

from heeler.plugin import APPROVAL, PENDING, Event, Span
from heeler_otel._blocks import Json, as_part


def note_approval(span: Span, part: Json, messages: list[Any], *, latest: bool) -> bool:
    """Say whether the part is known. Only one in the latest message is news."""
    kind = str(part.get("type")).replace("-", "_")
    if not kind.startswith(("function_approval_", "tool_approval_")):
        return False
    if latest and (call := _subject(part, messages)):
        if kind.endswith("_request"):
            span.events.append(Event(PENDING, call))
        elif isinstance(part.get("approved"), bool):
            span.events.append(Event(APPROVAL, call | {"approved": part["approved"]}))
    return True


def _subject(part: Json, messages: list[Any]) -> Json | None:
    if isinstance(call := part.get("function_call"), dict):
        return {"id": call.get("call_id"), "name": call.get("name")}
    # A decision names only its request, and a request only its call.
    parts = [as_part(block) for message in messages for block in message["parts"]]
    approval = _approval_id(part)
    asked = (p for p in (part, *parts) if _approval_id(p) == approval and _call_id(p))
    call_id = next(map(_call_id, asked), None)
    calls = (p for p in reversed(parts) if p.get("type") == "tool_call" and p.get("id") == call_id)
    return next(({"id": call_id, "name": call.get("name")} for call in calls), None)


def _approval_id(part: Json) -> Any:
    return part.get("approval_id", part.get("approvalId"))


def _call_id(part: Json) -> Any:
    return part.get("tool_call_id", part.get("toolCallId"))
