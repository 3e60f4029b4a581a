"""What holds for OpenTelemetry spans in any envelope and any vocabulary."""

import re
from collections.abc import Container, Iterable
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from heeler.plugin import Run, Span, SpanKind, parse_json, translate
from heeler_otel._cuts import mark_cuts, report_cuts, report_truncation_mark
from heeler_otel._dialects.logfire import fill_template
from heeler_otel._messages import take_steps
from heeler_otel._output_functions import settle_output_functions
from heeler_otel._review import review
from heeler_payloads import steering_of

SCOPE = "otel.scope.name"
"""An envelope puts the name of a span's instrumentation under this key, until it is interpreted."""
REMOTE_PARENT = "heeler.remote_parent"
"""A span that is a root because its parent is in another process has that parent's id here."""
# Against the conventions, these copy Bedrock's count of the input, which leaves out cached tokens.
_LEAVING_OUT_THE_CACHE = (
    "opentelemetry.instrumentation.bedrock",
    "opentelemetry.instrumentation.botocore",
    "opentelemetry.instrumentation.genai.bedrock",
)
# Pydantic AI's dialect sets this on a run's span whose messages show every call of the run.
_WHOLE_CONVERSATION = "heeler.whole_conversation"
_PLAIN_KINDS: dict[str, SpanKind] = {
    "http.request.method": "api",
    "http.method": "api",
    "rpc.system": "api",
    "db.system.name": "database",
    "db.system": "database",
}
# Attributes that mark a step of an agent. On a span that no dialect knows, they mean a lost step.
_TELLTALES = (
    "agentops.span.kind", "ai.", "braintrust.span_attributes", "gcp.vertex.agent.",
    "gen_ai.completion", "gen_ai.input.", "gen_ai.operation.name", "gen_ai.output.",
    "gen_ai.prompt", "gen_ai.span.kind", "gen_ai.tool.", "gen_ai.usage.", "ioa_observe.span.kind",
    "langfuse.observation.", "langsmith.span.kind", "langwatch.span.type", "llm.",
    "lmnr.span.type", "mastra.span.type", "mcp.tool.", "mlflow.spanType", "span.type", "tool.",
    "tool_name", "traceloop.span.kind",
)  # fmt: skip
_NOT_METADATA = ("telemetry.", "process.", "logfire.", "openinference.", "code.")


def interpret(span: Span, limit: int | None = None) -> Span:
    """Fill in a span that has only its ids, name, times, status, attributes and events.

    ``limit`` is the length to which its values were cut, if that is known.
    """
    attributes = span.attributes
    scope = str(attributes.pop(SCOPE, ""))
    has_cuts = limit is not None and mark_cuts(span, limit)
    if span.events or span.status != "ok" or "error.type" in attributes:
        _read_error(span)
    session = attributes.get("gen_ai.conversation.id") or attributes.get("session.id")
    span.session_id = str(session) if session else None
    if span.started_at and not span.ended_at and span.status == "ok":
        span.status = "incomplete"
    if not translate(span):
        span.kind = plain_kind(attributes) or "custom"
        if key := next((key for key in attributes if key.startswith(_TELLTALES)), None):
            span.gaps["steps"] = (
                f"span {span.id} is in a vocabulary that no installed dialect reads (it has {key})"
            )
        elif span.name.startswith("execute_tool "):
            span.gaps["steps"] = f"span {span.id} is named as a tool call, but has no gen_ai.* keys"
    if span.usage and scope.startswith(_LEAVING_OUT_THE_CACHE):
        span.usage.input_excludes_cache = True
    if has_cuts:
        report_cuts(span)
    if span.output_messages:
        report_truncation_mark(span)
    fill_template(span)
    return span


def marks_a_step(keys: Iterable[str]) -> bool:
    """Say whether a span's attributes are those of an agent's step, in any vocabulary."""
    return any(key.startswith((*_TELLTALES, "openinference.span.kind")) for key in keys)


def plain_kind(attributes: Container[str]) -> SpanKind | None:
    """Recognise an HTTP request, a remote call or a query."""
    return next((kind for key, kind in _PLAIN_KINDS.items() if key in attributes), None)


def note_dropped(span: Span, *, attributes: int, events: int) -> None:
    if attributes:
        span.gaps["steps"] = (
            f"span {span.id} dropped attributes; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
        )
    if events:
        span.gaps["steps"] = f"span {span.id} dropped events; raise OTEL_SPAN_EVENT_COUNT_LIMIT"


def to_run(
    trace_id: str, spans: list[Span], resources: dict[str, dict[str, Any]], remote: Container[str]
) -> Run:
    """Return a trace's spans as a run.

    ``resources`` has each span's resource, and ``remote`` the spans called from another process.
    """
    present = {span.id for span in spans}
    callers = {s.id: s.parent_id for s in spans if s.id in remote and s.parent_id not in present}
    for span in spans:
        if span.id in callers:
            span.parent_id = None
    metadata: dict[str, Any] = {}
    tops = [span for span in spans if span.parent_id not in present]
    whole = [top for top in tops if top.attributes.pop(_WHOLE_CONVERSATION, False)]
    # The root wins, and above all one that no other process called.
    for top in sorted(tops, key=lambda s: (s.parent_id is None, not callers.get(s.id), s.id)):
        metadata |= _scalars(resources[top.id]) | _scalars(top.attributes)
        if isinstance(own := parse_json(top.attributes.get("metadata")), dict):
            metadata.pop("metadata", None)
            metadata |= own
        if caller := callers.get(top.id):
            top.attributes[REMOTE_PARENT] = caller
    review(spans)
    steps = [step for span in spans if span.events for step in take_steps(span)]
    run = Run(id=trace_id, spans=_in_start_order(spans + steps), metadata=metadata)
    settle_output_functions(run.spans)
    run.lists_all_calls = len(whole) == len(spans)
    return run


def with_remote_parent(span: Span, present: Container[str]) -> Span:
    """Return a span with the remote parent that it lacked, if that is now present."""
    if (caller := span.attributes.get(REMOTE_PARENT)) is None or str(caller) not in present:
        return span
    attributes = {key: value for key, value in span.attributes.items() if key != REMOTE_PARENT}
    return replace(span, parent_id=caller, attributes=attributes)


def _in_start_order(spans: list[Span]) -> list[Span]:
    """Assembly keeps the given order if any span has no start, and an export's means little."""
    timed = sorted([span for span in spans if span.started_at], key=attrgetter("started_at", "id"))
    if len(timed) == len(spans):
        return timed
    in_turn = iter(timed)
    return [next(in_turn) if span.started_at else span for span in spans]


def _read_error(span: Span) -> None:
    """An exception event alone can be a pause, but is no failure: it may have been handled."""
    error_type = span.attributes.get("error.type")
    raised = next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
    kind = str(raised.get("exception.type") or error_type or "").rpartition(".")[2]
    message = str(raised.get("exception.message") or span.error or "")
    exception = re.split(r"\W", kind or message, maxsplit=1)[0]
    # Frameworks pause and hand over by raising, and instrumentation records that as an error.
    if status := steering_of(exception):
        span.status, span.error = status, None
    elif span.status == "error" or error_type:
        span.status = "error"
        span.error = ": ".join(filter(None, dict.fromkeys((kind, message)))) or None


def _scalars(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in attributes.items()
        if isinstance(value, str | int | float)
        and not key.startswith(_NOT_METADATA)
        and len(str(value)) <= 256
    }
