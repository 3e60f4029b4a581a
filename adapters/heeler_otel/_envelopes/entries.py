"""What every envelope is read into: spans that are not yet translated, events, and losses.

A reader never raises for one bad span. It yields a ``Lost`` in its place, so that the other spans
are kept and the trace that lost one is known to be incomplete.
"""

from typing import Any, Literal

from msgspec import Struct, field

from heeler import HeelerError
from heeler.plugin import Event, Span, parse_json
from heeler_otel._envelopes.ids_and_times import from_nanoseconds

MALFORMED = (HeelerError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What reading a value of the wrong shape may raise."""
NO_TRACE = "-"
"""Stands for the trace id of rows that were queried without theirs."""
SCOPE = "otel.scope.name"
"""An envelope puts the name of a span's instrumentation under this key, until it is interpreted."""

_CONTENT_KEYS = ("gen_ai.input.messages", "gen_ai.output.messages")
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_EVALUATION_EVENT = "gen_ai.evaluation.result"

Unrecorded = Literal["parent", "end", "status"]


class Exported(Struct):
    """A span that has only its ids, name, times, status, attributes and events."""

    trace_id: str
    span: Span
    resource: dict[str, Any] = field(default_factory=dict)
    """The attributes of the process that made the span. Spans share them, so only read them."""
    remote: bool = False
    """Its parent is in another process, and so may be in no export at hand."""
    unrecorded: frozenset[Unrecorded] = frozenset()
    """The fields that the export has no column for, and that are therefore unknown."""
    wrapper: dict[str, Any] = field(default_factory=dict)
    """The metadata in the user's own object that the span was found in."""


class Logged(Struct):
    """An event of a span that was exported apart from it, as a log record."""

    trace_id: str
    span_id: str
    event: Event
    nanoseconds: int
    """The exact time. Microseconds are too coarse to put a prompt's messages in order."""


class Lost(Struct):
    """A span or an event that cannot be read, and the traces that it may be of, if known."""

    why: str
    trace_ids: tuple[str, ...] = ()
    alone: bool = True
    """Whether just one item is lost. If not, the framing broke, and any number may be."""


Entry = Exported | Logged | Lost


def cause(error: Exception) -> str:
    """Say in a user's words why a value raised one of ``MALFORMED``."""
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if isinstance(error, AttributeError | TypeError):
        return f"a field has the wrong type ({error})"
    return str(error)


def note_dropped(span: Span, *, attributes: int, events: int) -> None:
    """Give a span the gap ``steps`` if the SDK counted any attributes or events as dropped."""
    if attributes:
        span.gaps["steps"] = (
            f"span {span.id} dropped attributes; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
        )
    if events:
        span.gaps["steps"] = f"span {span.id} dropped events; raise OTEL_SPAN_EVENT_COUNT_LIMIT"


def genai_event(name: Any, attributes: dict[str, Any], body: Any) -> Event | None:
    """Return a log record's event, with its body's fields among its attributes, if it is GenAI."""
    fields = parse_json(body)
    if not isinstance(fields, dict):
        fields = {} if body is None else {"content": body}
    merged = attributes | fields
    name = str(name or attributes.get("event.name") or "")
    merged.pop("event.name", None)
    if name.startswith("gen_ai."):
        return None if name == _EVALUATION_EVENT else Event(name, merged)
    if any(key in merged for key in _CONTENT_KEYS):
        return Event(_DETAILS_EVENT, merged)
    return Event(name, merged) if is_aws_message_log(fields) else None


def is_aws_message_log(fields: dict[str, Any]) -> bool:
    """Recognise the log record to which AWS's distribution moves a span's messages."""
    sides = (fields.get("input"), fields.get("output"))
    return any(isinstance(side, dict) and "messages" in side for side in sides)


def logged(trace_id: str | None, span_id: str | None, event: Event, nanoseconds: int) -> Logged:
    """Return the entry for a log record's event, or raise ValueError if it names no span."""
    if trace_id is None or span_id is None:
        raise ValueError(f"the event {event.name} names no span; export traces as well as logs")
    event.time = from_nanoseconds(nanoseconds)
    return Logged(trace_id, span_id, event, nanoseconds)
