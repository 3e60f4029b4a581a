"""A trace's observations as spans.

What an observation is may depend on the others. Earlier SDKs record a tool as a plain span, which
is recognised by a model's request for it, so model calls are read first. An observation that came
through OpenTelemetry keeps its attributes. Their dialect reads those, and the observation's own
fields fill in the rest.
"""

import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any

from heeler import HeelerError
from heeler.plugin import MessagePool, Span, Usage, translate
from heeler_langfuse._fields import decoded, decoded_content, decoded_mapping, enum_name
from heeler_langfuse._generations import read_prompt, read_reply
from heeler_langfuse._records import KINDS
from heeler_langfuse._steps import are_documents, read_chain, read_retrieval, read_tool, tool_name
from heeler_langfuse._usage import read_cost, read_usage
from heeler_payloads import control_flow_status, describe_request, set_service_tier
from heeler_payloads.langgraph import tool_message_in
from heeler_payloads.values import Json, label, listed, objects

# Frameworks pause and hand over by raising, and some releases record that as an error. Its message
# begins with the exception's name, or else with the object that LangGraph's exception carries.
_LEADING_NAME = r"[(\[]*([\w.]+)(?:[(:]|\Z)"
_EXCEPTION_OF_OBJECT = {"Interrupt": "GraphInterrupt", "Command": "ParentCommand"}
_OTEL_KEYS = ("attributes", "resourceAttributes", "scope")
_UNKNOWN_TYPE = "an observation has the unknown type {!r}; upgrade Heeler"
_NO_LEVEL = "the export has no level, which shows a failed tool; export that field too"
_NO_END = "a tool's observation has no end, which would show a failure; end it, and flush the SDK"


_CONTENT_ERRORS = (HeelerError, ValueError, TypeError, LookupError, AttributeError)
_GUARDRAIL_IN_TOOL = (
    "a guardrail ran inside a tool, and may have blocked it; raise when it does, or give the "
    "tool's observation the level ERROR"
)


def read_observations(rows: list[Json]) -> list[Span]:
    """Return the observations' spans, and then the steps that providers took in model calls."""
    observations = {row["id"]: Observation(_span(row), row) for row in rows}
    spans = {key: observation.span for key, observation in observations.items()}
    _demote_wrappers(spans)
    hosted: list[Span] = []
    pool = MessagePool()
    calls = [each for each in observations.values() if each.span.kind == "llm"]
    for call in calls:
        with gap_on_error(call.span):
            hosted += call.read_model_call()
        pool.share_in(call.span)
    requested = {
        request.name
        for call in calls
        for message in call.span.output_messages or ()
        for request in message.tool_calls
    }
    # A plain span around a tool of the same name is not a second call.
    tools = [span for span in spans.values() if span.kind in ("tool", "mcp")]
    tool_wrappers = {(tool.parent_id, tool.name) for tool in tools}
    for observation in observations.values():
        span = observation.span
        with gap_on_error(span):
            if (span.id, span.name) not in tool_wrappers:
                observation.infer_kind(requested)
            if span.kind != "llm":
                observation.read_step(requested, is_root=span.parent_id is None)
                pool.share_in(span)
    _report_guardrails_in_tools(spans)
    return [*spans.values(), *hosted]


class Observation:
    """One observation and its span. The kind may yet change, so the content is read later."""

    def __init__(self, span: Span, fields: Json) -> None:
        """``span`` has its ids, name and times, and any OpenTelemetry attributes."""
        self.span = span
        self.fields = fields
        self.type = enum_name(fields.get("type"))
        self.metadata = own_metadata(fields)
        self.given = decoded_content(fields.get("input"))
        self.returned = decoded_content(fields.get("output"))
        self._read_status()
        self._restore_messages()
        translated = bool(span.attributes) and translate(span)
        # The server calls a span a generation if it so much as names a model.
        is_wrapper = translated and self.type == "GENERATION" and not read_usage(fields)
        if span.kind == "custom" and not is_wrapper:
            span.kind = KINDS.get(self.type, "custom")
        if self.type not in KINDS:
            span.gaps["steps"] = _UNKNOWN_TYPE.format(self.type)
        self._is_plain = span.kind == "custom" and self.type in ("SPAN", "EVENT") and not translated
        span.model = span.model or label(fields, "model", "provided_model_name")
        session_id = label(fields, "session_id") or label(self.metadata, "thread_id")
        span.session_id = span.session_id or session_id

    def read_model_call(self) -> list[Span]:
        """Read a generation, and return the steps that the provider took inside the call."""
        span = self.span
        steps = []
        known = span.usage
        parameters = decoded_mapping(self.fields.get("model_parameters"))
        if not span.input_messages:
            steps += read_prompt(span, self.given)
        if span.tools_offered is None:
            tools = parameters.get("tools") or self.metadata.get("tools")
            describe_request(span, {"tools": listed(decoded(tools)) or None})
        if not span.output_messages and span.status != "error":
            steps += read_reply(span, self.returned)
        self._read_usage(known)
        set_service_tier(span.usage, label(parameters, "service_tier"))
        return steps

    def infer_kind(self, requested: Container[str]) -> None:
        """Give a plain span the kind that its name or its output shows.

        ``requested`` has the names of the tools that a model asked for.
        """
        # A step that is given messages is a graph's node, with its state.
        if not self._is_plain or "messages" in decoded_mapping(self.given):
            return
        span = self.span
        named = (tool_message_in(self.returned) or {}).get("name") == span.name
        if named or tool_name(span.name, requested):
            span.kind = "tool"
        elif are_documents(self.returned) and not isinstance(self.given, dict | list):
            span.kind = "retrieval"

    def read_step(self, requested: Container[str], *, is_root: bool) -> None:
        """Read any observation that is not a model call."""
        span = self.span
        if span.kind in ("tool", "mcp"):
            span.name = tool_name(span.name, requested) or span.name
            read_tool(span, self.given, self.returned, self.metadata)
            if self.fields.keys().isdisjoint(("level", "level_implied")):
                span.gaps["tool_errors"] = _NO_LEVEL
            elif span.status == "incomplete":
                span.gaps["tool_errors"] = _NO_END
        elif span.kind == "retrieval":
            read_retrieval(span, self.given, self.returned)
        elif span.kind in ("agent", "custom"):
            read_chain(span, self.given, self.returned, is_agent=is_root or span.kind == "agent")
        elif span.kind != "embedding":
            span.input = self.given
            span.output = self.returned
        self._read_usage(span.usage)

    def _read_usage(self, known: Usage | None) -> None:
        """Set the usage, preferring what is ``known`` from the span's OpenTelemetry attributes.

        Those are the provider's figures, and the server's may be guesses.
        """
        span = self.span
        from_reply = span.usage
        span.usage = known or read_usage(self.fields) or from_reply
        if from_reply and span.usage:  # only the provider's reply says what is billed separately
            span.usage.billed = span.usage.billed or from_reply.billed
            span.usage.price_context = span.usage.price_context or from_reply.price_context
        # The server's cost of a step around others may be their sum.
        if (span.usage or span.kind == "llm") and (cost := read_cost(self.fields)):
            span.usage = span.usage or Usage()
            span.usage.cost_usd = cost

    def _read_status(self) -> None:
        span = self.span
        message = label(self.fields, "status_message") or span.error
        name = re.match(_LEADING_NAME, message or "")
        if name and (status := control_flow_status(_EXCEPTION_OF_OBJECT.get(name[1], name[1]))):
            span.status = status
            span.error = None
        elif enum_name(self.fields.get("level")) == "ERROR":
            span.status = "error"
            span.error = message
        elif self.type == "EVENT":
            span.ended_at = span.ended_at or span.started_at
        elif span.status == "ok" and span.ended_at is None and self.returned is None:
            span.status = "incomplete"

    def _restore_messages(self) -> None:
        """Put GenAI messages back in the attributes for the dialect. Newer servers move them."""
        attributes = self.span.attributes
        if "gen_ai.operation.name" in attributes:
            for side, value in (("input", self.given), ("output", self.returned)):
                if _is_genai(value):
                    attributes.setdefault(f"gen_ai.{side}.messages", value)


@contextmanager
def gap_on_error(span: Span) -> Iterator[None]:
    """Turn an error into a gap on one span. An input or an output may be anything at all."""
    try:
        yield
    except _CONTENT_ERRORS as error:
        span.gaps["steps"] = f"the content of the observation {span.id} is not understood: {error}"


def own_metadata(fields: Json) -> Json:
    """Return the metadata that the user gave. The server adds OpenTelemetry's."""
    metadata = decoded_mapping(fields.get("metadata"))
    return {key: value for key, value in metadata.items() if key.split(".")[0] not in _OTEL_KEYS}


def _span(row: Json) -> Span:
    span = Span(
        id=row["id"],
        parent_id=label(row, "parent_observation_id"),
        kind="custom",
        name=label(row, "name") or str(row.get("type", "observation")).lower(),
        started_at=row.get("start_time"),
        ended_at=row.get("end_time"),
        attributes=_attributes_of(row),
    )
    if row.get("lacks_creation"):
        span.gaps["steps"] = f"the observation {span.id} is updated, but its creation is missing"
    return span


def _attributes_of(fields: Json) -> dict[str, Any]:
    """Return the OpenTelemetry attributes that the server kept, nested or flattened."""
    metadata = decoded_mapping(fields.get("metadata"))
    prefix = "attributes."
    flat = {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}
    found = flat | decoded_mapping(metadata.get("attributes"))
    return {key: value for key, value in found.items() if not key.startswith("langfuse.")}


def _report_guardrails_in_tools(spans: dict[str, Span]) -> None:
    for guardrail in (span for span in spans.values() if span.kind == "guardrail"):
        tool = spans.get(guardrail.parent_id or "")
        if tool and tool.kind in ("tool", "mcp") and tool.status == "ok":
            tool.gaps.setdefault("tool_errors", _GUARDRAIL_IN_TOOL)


def _demote_wrappers(spans: dict[str, Span]) -> None:
    """Make a generation that is around other generations a plain span.

    One that names a model and is directly around a call stays, as a second record of that call.
    """
    calls = [span for span in spans.values() if span.kind == "llm"]
    parents = {call.parent_id for call in calls}
    visited: set[str] = set()
    for call in calls:
        above = spans.get(call.parent_id or "")
        while above and above.id not in visited and above.kind not in ("tool", "mcp"):
            visited.add(above.id)
            if above.kind == "llm" and not (above.id in parents and above.model):
                above.kind = "custom"
                above.input_messages = above.output_messages = None
            above = spans.get(above.parent_id or "")


def _is_genai(value: Any) -> bool:
    """Recognise GenAI messages. Their parts have a type, which Gemini's parts do not."""
    parts = [message.get("parts") for message in objects(value)]
    return bool(parts) and all(
        isinstance(own, list) and all(label(part, "type") for part in own) for own in parts
    )
