"""Making one model call of the two records that Logfire writes for a streamed one.

Logfire ends a call's span as its stream opens, and later writes a log with the reply. Nothing links
the *opening* to its *log* but their equal requests, so equal requests are paired by their order.
The reply is moved onto the opening, and the log becomes a plain span.
"""

import threading
from collections import deque
from datetime import datetime

from msgspec.structs import replace

from heeler.plugin import Recorder, Span
from heeler_payloads.values import mapping

NO_MESSAGES = "heeler.no_messages"
"""Marks a log that recorded no reply. Assembly may later give it one from the next prompt."""

_REPLY_FIELDS = (
    "model", "usage", "finish_reason", "response_id", "output_messages", "status", "error",
    "ended_at", "gaps",
)  # fmt: skip
# A paired log has its opening's id, end and gaps under this key, so the pairing can be undone.
_OPENING = "heeler.stream_opening"
# The live openings that wait for their logs, each as the hash of its request and its span's id.
# The number is bounded, since a stream that is never read has no log.
_waiting: deque[tuple[int, str]] = deque(maxlen=1024)
_lock = threading.Lock()


def join_streams(spans: list[Span]) -> None:
    """Leave one model call for each stream among the translated spans of a trace."""
    halves = {s.id: s for s in spans if "request_data" in s.attributes and _is_unpaired(s)}
    waiting: dict[int, deque[Span]] = {}
    for span in sorted(halves.values(), key=_start_order):
        openings = waiting.setdefault(_hash_of_request(span), deque())
        if not is_stream_log(span):
            openings.append(span)
        elif openings:
            opening = openings.popleft()
            span.attributes[_OPENING] = {
                "id": opening.id,
                "ended_at": opening.ended_at.isoformat() if opening.ended_at else None,
                "gaps": opening.gaps,
            }
            _move_reply(span, opening)


def join_live_stream(recorder: Recorder, span: Span) -> None:
    """Note a span that may open a stream, or move a log's reply onto the span that did."""
    if "request_data" not in span.attributes or not _is_unpaired(span):
        return
    request = _hash_of_request(span)
    with _lock:
        if not is_stream_log(span):
            _waiting.append((request, span.id))
            return
        for waiting_request, span_id in _waiting:
            if waiting_request == request and (opening := recorder.find(span_id)):
                _waiting.remove((request, span_id))
                _move_reply(span, opening)
                return


def split_streams(spans: list[Span]) -> list[Span]:
    """Return the spans as they were before ``join_streams``, and leave those given unchanged.

    Part of a run may have paired the wrong halves, so they are paired anew when more has come.
    """
    split = {span.id: span for span in spans}
    for log in spans:
        opening = mapping(log.attributes.get(_OPENING))
        call = split.get(opening.get("id", ""))
        if call is None or call.kind != "llm":  # another record may stand for the call
            continue
        split[log.id] = replace(
            log,
            kind="llm",
            input_messages=call.input_messages,
            attributes={key: value for key, value in log.attributes.items() if key != _OPENING},
            **{field: getattr(call, field) for field in _REPLY_FIELDS},
        )
        split[call.id] = replace(
            call,
            status="ok",
            ended_at=datetime.fromisoformat(opening["ended_at"]) if opening["ended_at"] else None,
            gaps=opening["gaps"],
            **dict.fromkeys(("usage", "finish_reason", "response_id", "output_messages", "error")),
        )
    return list(split.values())


def is_client_call(span: Span) -> bool:
    """Recognise Logfire's span or log for a request of the OpenAI or the Anthropic client."""
    attributes = span.attributes
    return "async" in attributes and ("request_data" in attributes or "events" in attributes)


def is_stream_log(span: Span) -> bool:
    """Say whether a client's record is the log with a streamed reply."""
    return "duration" in span.attributes


def _is_unpaired(span: Span) -> bool:
    """Say whether a client's record is an opening or a log that has not been paired.

    An opening that was stored without its log has been through assembly. That may have given it a
    reply from the next prompt, or made it ``custom`` because the client's own span inside it
    records the same call.
    """
    if is_stream_log(span):
        return span.kind == "llm"
    is_call = span.kind == "llm" or (span.kind == "custom" and is_client_call(span))
    is_answered = span.usage or span.finish_reason or span.response_id
    return is_call and span.status == "ok" and not is_answered


def _hash_of_request(span: Span) -> int:
    """Hash a request's parameters and the two ends of its prompt, since all of it is too slow."""
    prompt = span.input_messages or ()
    ends = repr((prompt[:8], prompt[-8:]))
    return hash((str(span.attributes["request_data"]), len(prompt), ends))


def _start_order(span: Span) -> tuple[float, bool, str]:
    return span.started_at.timestamp() if span.started_at else 0, is_stream_log(span), span.id


def _move_reply(log: Span, opening: Span) -> None:
    if NO_MESSAGES in log.attributes:
        log.output_messages = None
    for field in _REPLY_FIELDS:
        setattr(opening, field, getattr(log, field))
    opening.kind = "llm"
    log.kind = "custom"
    log.status = "ok"
    log.gaps = {}
    log.error = log.usage = log.input_messages = log.output_messages = None
