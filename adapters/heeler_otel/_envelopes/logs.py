"""GenAI events, which are exported as log records that name their span."""

from typing import Any

from heeler.plugin import Event, parse_json
from heeler_otel._envelopes.entries import Logged
from heeler_otel._envelopes.times import from_nanoseconds

_CONTENT_KEYS = ("gen_ai.input.messages", "gen_ai.output.messages")
_DETAILS = "gen_ai.client.inference.operation.details"
_NO_STEP = "gen_ai.evaluation.result"


def genai_event(name: Any, attributes: dict[str, Any], body: Any) -> Event | None:
    """Return a log record's event, with its body's fields among its attributes, if it is GenAI."""
    fields = parse_json(body)
    if not isinstance(fields, dict):
        fields = {} if body is None else {"content": body}
    merged = attributes | fields
    name = str(name or attributes.get("event.name") or "")
    merged.pop("event.name", None)
    if name.startswith("gen_ai."):
        return None if name == _NO_STEP else Event(name, merged)
    if any(key in merged for key in _CONTENT_KEYS):
        return Event(_DETAILS, merged)
    # AWS's distribution moves a span's messages to a log record named after the instrumentation.
    sides = (fields.get(side) for side in ("input", "output"))
    if any(isinstance(side, dict) and "messages" in side for side in sides):
        return Event(name, merged)
    return None


def logged(trace_id: str | None, span_id: str | None, event: Event, nanoseconds: int) -> Logged:
    if trace_id is None or span_id is None:
        raise ValueError(f"the event {event.name} names no span; export traces as well as logs")
    event.time = from_nanoseconds(nanoseconds)
    return Logged(trace_id, span_id, event, nanoseconds)
