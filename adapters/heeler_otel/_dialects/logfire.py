"""Logfire's own spans: its instrumentation of OpenAI, Anthropic and the Agents SDK.

Logfire records a streamed model call twice: a span as it opens, and a log with the reply.
"""

import threading
from collections import deque
from datetime import datetime

from msgspec.structs import replace

from heeler.plugin import Recorder, Span
from heeler_otel._attributes import text_or_none
from heeler_otel._dialects.genai import GenAIDialect
from heeler_otel._logfire_agents import read_step
from heeler_otel._logfire_clients import read_call
from heeler_payloads.values import Json, mapping

# The Agents SDK's spans are known by how their message templates open.
_AGENT_STEPS = {
    "OpenAI Agents trace: ": "trace",
    "Agent run: ": "agent",
    "Function: ": "function",
    "Chat completion with ": "generation",
    "Responses API": "response",
    "Guardrail ": "guardrail",
    "MCP: list tools ": "mcp_tools",
    "OpenAI agents: ": "unknown",
}
# A query's rows may have no template, and then a field has to tell.
_STEP_FIELDS = {
    "mcp_data": "function", "handoffs": "agent", "raw_input": "response",
    "model_config": "generation", "triggered": "guardrail",
}  # fmt: skip
_OPENINGS = tuple(_AGENT_STEPS)
_REPLY_FIELDS = (
    "model", "usage", "finish_reason", "response_id", "output_messages", "status", "error",
    "ended_at", "gaps",
)  # fmt: skip
# On a log whose reply was moved: the span that has it, and what that span said until then.
_OPENING = "heeler.stream_opening"
# On a log that has no messages of its own. Any that it has later are from the next prompt.
_NO_MESSAGES = "heeler.no_messages"
# A hash of the request and a span id. Bounded, since a stream that is never read has no log.
_unanswered: deque[tuple[int, str]] = deque(maxlen=1024)
_lock = threading.Lock()


class LogfireDialect(GenAIDialect):
    """Logfire's spans for OpenAI, Anthropic and the OpenAI Agents SDK."""

    marks = ("async", "agent_trace_id", "gen_ai.system")
    _writes_hosted_calls = True  # in some of its forms, which ``read_call`` tells apart

    def detect(self, span: Span) -> float:
        return 0.65 if _is_client_call(span) or _agent_step(span) else 0.0

    def translate(self, span: Span) -> None:
        if _is_client_call(span):
            read_call(span, super().translate)
            if _is_reply(span) and span.output_messages is None:
                span.attributes[_NO_MESSAGES] = True
        else:
            read_step(span, _agent_step(span) or "unknown", super().translate)


def fill_template(span: Span) -> None:
    """Logfire names a span after its message's template, and keeps the message itself apart."""
    if "{" in span.name and span.attributes.get("logfire.msg_template", span.name) == span.name:
        span.name = text_or_none(span.attributes.get("logfire.msg")) or span.name


def join_stream(recorder: Recorder, span: Span) -> None:
    """Note a span that may open a stream, or move a log's reply onto the span that did."""
    if not _is_half_a_stream(span):
        return
    request = _request(span)
    with _lock:
        if not _is_reply(span):
            _unanswered.append((request, span.id))
            return
        for asked, span_id in _unanswered:
            if asked == request and (opening := recorder.find(span_id)):
                _unanswered.remove((asked, span_id))
                _move_reply(span, opening)
                return


def join_streams(spans: list[Span]) -> None:
    """Leave one model call for each stream among the translated spans of a trace."""
    halves = {span.id: span for span in spans if _is_half_a_stream(span)}
    waiting: dict[int, deque[Span]] = {}
    for span in sorted(halves.values(), key=_turn):
        openings = waiting.setdefault(_request(span), deque())
        if not _is_reply(span):
            openings.append(span)
        elif openings:
            opening = openings.popleft()
            span.attributes[_OPENING] = {
                "id": opening.id,
                "ended_at": opening.ended_at and opening.ended_at.isoformat(),
                "gaps": opening.gaps,
            }
            _move_reply(span, opening)


def split_streams(spans: list[Span]) -> list[Span]:
    """Return the spans as they were before ``join_streams``, and leave those given unchanged.

    Equal requests are paired by their order, so part of a run may have paired the wrong halves.
    """
    split = {span.id: span for span in spans}
    for log in spans:
        before = _opening_of(log)
        call = split.get(before.get("id", ""))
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
            ended_at=before["ended_at"] and datetime.fromisoformat(before["ended_at"]),
            gaps=before["gaps"],
            **dict.fromkeys(("usage", "finish_reason", "response_id", "output_messages", "error")),
        )
    return list(split.values())


def _opening_of(log: Span) -> Json:
    return mapping(log.attributes.get(_OPENING))


def _is_client_call(span: Span) -> bool:
    attributes = span.attributes
    return "async" in attributes and ("request_data" in attributes or "events" in attributes)


def _agent_step(span: Span) -> str | None:
    attributes = span.attributes
    if "agent_trace_id" in attributes:
        return "trace"
    if "gen_ai.system" not in attributes:
        return None  # a user's own span may open with the same words
    template = str(attributes.get("logfire.msg_template", span.name))
    if template and not template.startswith(_OPENINGS):
        return None
    if "{" not in template and not (template and "response_id" in attributes):
        return next((step for key, step in _STEP_FIELDS.items() if key in attributes), None)
    return next(step for opening, step in _AGENT_STEPS.items() if template.startswith(opening))


def _is_half_a_stream(span: Span) -> bool:
    """An opening that was stored without its log has been through assembly.

    That may have given it a reply from the next prompt, or made it ``custom`` because the client's
    own span inside it records the same call.
    """
    if "request_data" not in span.attributes:
        return False
    if _is_reply(span):
        return span.kind == "llm"
    is_call = span.kind == "llm" or (span.kind == "custom" and _is_client_call(span))
    is_answered = span.usage or span.finish_reason or span.response_id
    return is_call and span.status == "ok" and not is_answered


def _is_reply(span: Span) -> bool:
    return "duration" in span.attributes


def _request(span: Span) -> int:
    """A long prompt is known by its ends, since reading all of each would take too long."""
    prompt = span.input_messages or ()
    return hash(
        (str(span.attributes["request_data"]), len(prompt), repr((prompt[:8], prompt[-8:])))
    )


def _turn(span: Span) -> tuple[float, bool, str]:
    return span.started_at.timestamp() if span.started_at else 0, _is_reply(span), span.id


def _move_reply(log: Span, opening: Span) -> None:
    if _NO_MESSAGES in log.attributes:
        log.output_messages = None
    for field in _REPLY_FIELDS:
        setattr(opening, field, getattr(log, field))
    opening.kind = "llm"
    log.kind, log.status, log.error, log.gaps = "custom", "ok", None, {}
    log.usage = log.input_messages = log.output_messages = None
