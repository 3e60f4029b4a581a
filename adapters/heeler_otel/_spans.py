"""Translating one span: what holds for OpenTelemetry in any envelope and any vocabulary.

``interpret`` reads the span's error and session, and then hands it to the dialect that knows its
vocabulary. If none does, but the span has the attributes of an agent's step, it gets the gap
``steps``, since it may be a tool call.
"""

import re
from collections.abc import Container, Iterable

from heeler.plugin import Span, SpanKind, translate
from heeler_otel._attributes import text_or_none
from heeler_otel._cuts import mark_cuts, report_cuts, report_truncation_mark
from heeler_otel._envelopes.entries import SCOPE
from heeler_payloads import control_flow_status

# Against the conventions, these copy Bedrock's count of the input, which leaves out cached tokens.
_SCOPES_EXCLUDING_CACHE = (
    "opentelemetry.instrumentation.bedrock",
    "opentelemetry.instrumentation.botocore",
    "opentelemetry.instrumentation.genai.bedrock",
)
_PLAIN_KINDS: dict[str, SpanKind] = {
    "http.request.method": "api",
    "http.method": "api",
    "rpc.system": "api",
    "db.system.name": "database",
    "db.system": "database",
}
# Prefixes of the keys that mark an agent's step, in every known vocabulary, whether read or not.
_STEP_PREFIXES = (
    "agentops.span.kind", "ai.", "braintrust.span_attributes", "gcp.vertex.agent.",
    "gen_ai.completion", "gen_ai.input.", "gen_ai.operation.name", "gen_ai.output.",
    "gen_ai.prompt", "gen_ai.span.kind", "gen_ai.tool.", "gen_ai.usage.", "ioa_observe.span.kind",
    "langfuse.observation.", "langsmith.span.kind", "langwatch.span.type", "llm.",
    "lmnr.span.type", "mastra.span.type", "mcp.tool.", "mlflow.spanType", "span.type", "tool.",
    "tool_name", "traceloop.span.kind",
)  # fmt: skip


def interpret(span: Span, limit: int | None = None) -> None:
    """Fill in a span that has only its ids, name, times, status, attributes and events.

    ``limit`` is the length to which its values were cut, if that is known.
    """
    attributes = span.attributes
    scope = attributes.pop(SCOPE, "")
    has_cuts = limit is not None and mark_cuts(span, limit)
    if span.events or span.status != "ok" or "error.type" in attributes:
        _read_error(span)
    session = attributes.get("gen_ai.conversation.id") or attributes.get("session.id")
    span.session_id = str(session) if session else None
    if not span.ended_at and span.started_at and span.status == "ok":
        span.status = "incomplete"
    if not translate(span):
        _read_without_dialect(span)
    if span.usage and str(scope).startswith(_SCOPES_EXCLUDING_CACHE):
        span.usage.input_excludes_cache = True
    if has_cuts:
        report_cuts(span)
    if span.output_messages:
        report_truncation_mark(span)
    # Logfire names a span after its message's template, and keeps the message itself apart.
    if "{" in span.name and span.attributes.get("logfire.msg_template", span.name) == span.name:
        span.name = text_or_none(span.attributes.get("logfire.msg")) or span.name


def marks_a_step(keys: Iterable[str]) -> bool:
    """Say whether a span's attributes are those of an agent's step, in any vocabulary."""
    return any(key.startswith((*_STEP_PREFIXES, "openinference.span.kind")) for key in keys)


def plain_kind(attributes: Container[str]) -> SpanKind | None:
    """Recognise an HTTP request, a remote call or a query."""
    return next((kind for key, kind in _PLAIN_KINDS.items() if key in attributes), None)


def _read_without_dialect(span: Span) -> None:
    span.kind = plain_kind(span.attributes) or "custom"
    if key := next((key for key in span.attributes if key.startswith(_STEP_PREFIXES)), None):
        span.gaps["steps"] = (
            f"span {span.id} is in a vocabulary that no installed dialect reads (it has {key})"
        )
    elif span.name.startswith("execute_tool "):
        span.gaps["steps"] = f"span {span.id} is named as a tool call, but has no gen_ai.* keys"


def _read_error(span: Span) -> None:
    """Set a span's status and error from its ``error.type`` and its last exception event.

    An exception event alone may show a pause, but not a failure: it may have been handled.
    """
    error_type = span.attributes.get("error.type")
    raised = next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
    kind = str(raised.get("exception.type") or error_type or "").rpartition(".")[2]
    message = str(raised.get("exception.message") or span.error or "")
    exception_name = re.split(r"\W", kind or message, maxsplit=1)[0]
    # Frameworks pause and hand over by raising, and instrumentation records that as an error.
    if status := control_flow_status(exception_name):
        span.status = status
        span.error = None
    elif span.status == "error" or error_type:
        span.status = "error"
        words = [kind] if message == kind else [kind, message]
        span.error = ": ".join(filter(None, words)) or None
