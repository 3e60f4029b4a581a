"""What Logfire adds to spans: columns in its query results, and spans that are still pending."""

from heeler.plugin import Event, Span
from heeler_otel._envelopes.aliases import Row
from heeler_otel._envelopes.entries import NO_TRACE, Exported, Logged
from heeler_otel._envelopes.ids import SPAN_DIGITS, read_id
from heeler_otel._envelopes.logs import genai_event, logged
from heeler_otel._envelopes.times import nanoseconds_of, number_of

_TYPE = "logfire.span_type"
_KINDS = ("span", "log", "span_event", "pending_span")
_ERROR_LEVEL, _ERROR_LEVELS = 17, ("error", "fatal")


def restore(span: Span, row: Row) -> None:
    """Put back on a span what Logfire's database moves into columns."""
    if row["kind"] in _KINDS:
        span.attributes.setdefault(_TYPE, row["kind"])
    if isinstance(message := row["message"], str) and (row.has("logfire") or not span.name):
        span.attributes.setdefault("logfire.msg", message)
        span.name = span.name or message
    raised = {key: row[key] for key in ("exception.type", "exception.message") if row[key]}
    if raised and all(event.name != "exception" for event in span.events):
        span.events.append(Event("exception", raised, span.ended_at))


def failed(span: Span, row: Row) -> bool | None:
    """Say how a span ended that has no status, if Logfire's level or its exceptions tell."""
    level = row["level"] or span.attributes.get("logfire.level_num")
    if level is not None:
        return str(level).lower() in _ERROR_LEVELS or (number_of(level) or 0) >= _ERROR_LEVEL
    if row.has("is_exception", "exception.type", "exception.message"):
        raised = any(event.name == "exception" for event in span.events)
        return raised or str(row["is_exception"]).lower() == "true"
    # The SDK gives a level to every span that fails, and the database moves it to a column.
    return False if _TYPE in span.attributes and not row.has("logfire", "kind") else None


def as_event(entry: Exported, row: Row) -> Logged | None:
    """A span's events and GenAI log records are rows too, with the span as their parent."""
    span = entry.span
    if row["kind"] not in ("span_event", "log") or entry.trace_id == NO_TRACE or not span.parent_id:
        return None
    attributes = {k: v for k, v in span.attributes.items() if not k.startswith("logfire.")}
    name = str(attributes.get("event.name") or span.name)
    if name.startswith("gen_ai."):
        event = genai_event(name, attributes, row["body"])
    else:
        event = Event(name, attributes) if row["kind"] == "span_event" else None
    if event is None:
        return None
    return logged(entry.trace_id, span.parent_id, event, nanoseconds_of(row["start"]))


def unpend(span: Span) -> None:
    """Logfire announces a span as it opens, with a child. Make that an unfinished copy of it."""
    if span.attributes.get(_TYPE) == "pending_span" and span.parent_id:
        span.id, span.ended_at, span.attributes[_TYPE] = span.parent_id, None, "span"
        span.parent_id = read_id(
            span.attributes.pop("logfire.pending_parent_id", None), SPAN_DIGITS
        )
