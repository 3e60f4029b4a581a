"""Logfire records a streamed model call twice: a span as it opens, and a log with the reply."""

import threading
from collections import deque

from heeler.plugin import Recorder, Span

_REPLY_FIELDS = (
    "model", "usage", "finish_reason", "response_id", "output_messages", "status", "error",
    "ended_at",
)  # fmt: skip
# A hash of the request and a span id. Bounded, since a stream that is never read has no log.
_unanswered: deque[tuple[int, str]] = deque(maxlen=1024)
_lock = threading.Lock()


def join_stream(recorder: Recorder, span: Span) -> None:
    """Note a span that may open a stream, or move a log's reply onto the span that did."""
    if span.kind != "llm" or "request_data" not in span.attributes:
        return
    request = hash((str(span.attributes["request_data"]), repr(span.input_messages)))
    with _lock:
        if span.attributes.get("logfire.span_type") != "log":
            if span.status == "ok" and not span.usage and "response_data" not in span.attributes:
                _unanswered.append((request, span.id))
            return
        for asked, span_id in _unanswered:
            if asked == request and (opening := recorder.find(span_id)):
                _unanswered.remove((asked, span_id))
                for field in _REPLY_FIELDS:
                    setattr(opening, field, getattr(span, field))
                span.kind, span.usage, span.output_messages = "custom", None, None
                return


class LogfireDialect:
    """Not written yet."""

    def detect(self, span: object) -> float:
        return 0.0
