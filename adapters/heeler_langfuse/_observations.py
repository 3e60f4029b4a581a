"""WRITE THIS DOCSTRING."""

import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any

from heeler import HeelerError
from heeler.plugin import MessagePool, Span, Usage, translate
from heeler_langfuse._fields import content, decoded, decoded_mapping, word
from heeler_langfuse._generations import read_prompt, read_reply
from heeler_langfuse._records import KINDS
from heeler_langfuse._steps import are_documents, read_chain, read_retrieval, read_tool, tool_name
from heeler_langfuse._usage import read_cost, read_usage
from heeler_payloads import describe_request, set_service_tier, steering_of
from heeler_payloads.langgraph import tool_message_in
from heeler_payloads.values import Json, label, listed, objects

# FORMER MODULE _observations: One observation as a span.

# Frameworks pause and hand over by raising, and some releases record that as an error. Its message
# begins with the exception's name, or else with the object that LangGraph's exception carries.
_FIRST_NAME = r"[(\[]*([\w.]+)(?:[(:]|\Z)"
_CARRIED_BY = {"Interrupt": "GraphInterrupt", "Command": "ParentCommand"}
_TELEMETRY = ("attributes", "resourceAttributes", "scope")
_NO_LEVEL = "the export has no level, which shows a failed tool; export that field too"
_NO_END = "a tool's observation has no end, which would show a failure; end it, and flush the SDK"


class Observation:
    """A span in the making. Its kind may yet change, so its content is read in a second step."""

    def __init__(self, span: Span, fields: Json) -> None:
        """``span`` has its ids, name and times, and any OpenTelemetry attributes."""
        self.span, self.fields = span, fields
        self.type = word(fields.get("type"))
        self.metadata = own_metadata(fields)
        self.given, self.returned = content(fields.get("input")), content(fields.get("output"))
        self._read_status()
        self._restore_messages()
        translated = bool(span.attributes) and translate(span)
        # The server calls a span a generation if it so much as names a model.
        is_wrapper = translated and self.type == "GENERATION" and not read_usage(fields)
        if span.kind == "custom" and not is_wrapper:
            span.kind = KINDS.get(self.type, "custom")
        if self.type not in KINDS:
            span.gaps["steps"] = (
                f"an observation has the unknown type {self.type!r}; upgrade Heeler"
            )
        self.plain = span.kind == "custom" and self.type in ("SPAN", "EVENT") and not translated
        span.model = span.model or label(fields, "model", "provided_model_name")
        span.session_id = (
            span.session_id or label(fields, "session_id") or label(self.metadata, "thread_id")
        )

    def read_model_call(self) -> list[Span]:
        """Return the steps that the provider took inside the call."""
        span, steps = self.span, []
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

    def recognise(self, requested: Container[str]) -> None:
        """Give a plain span the kind that its name or its output shows."""
        if not self.plain or "messages" in decoded_mapping(
            self.given
        ):  # a graph's node gets its state
            return
        span = self.span
        named = (tool_message_in(self.returned) or {}).get("name") == span.name
        if named or tool_name(span.name, requested):
            span.kind = "tool"
        elif are_documents(self.returned) and not isinstance(self.given, dict | list):
            span.kind = "retrieval"

    def read_step(self, requested: Container[str], *, top: bool) -> None:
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
            read_chain(span, self.given, self.returned, speaks=top or span.kind == "agent")
        elif span.kind != "embedding":
            span.input, span.output = self.given, self.returned
        self._read_usage(span.usage)

    def _read_usage(self, known: Usage | None) -> None:
        """A span's own attributes have the provider's figures, and the server's may be guesses."""
        span = self.span
        replied, span.usage = span.usage, known or read_usage(self.fields) or span.usage
        if replied and span.usage:  # only the provider's reply may say what it bills apart
            span.usage.billed = span.usage.billed or replied.billed
            span.usage.price_context = span.usage.price_context or replied.price_context
        # The server's cost of a step around others may be their sum.
        if (span.usage or span.kind == "llm") and (cost := read_cost(self.fields)):
            span.usage = span.usage or Usage()
            span.usage.cost_usd = cost

    def _read_status(self) -> None:
        span = self.span
        message = label(self.fields, "status_message") or span.error
        name = re.match(_FIRST_NAME, message or "")
        if name and (steering := steering_of(_CARRIED_BY.get(name[1], name[1]))):
            span.status, span.error = steering, None
        elif word(self.fields.get("level")) == "ERROR":
            span.status, span.error = "error", message
        elif self.type == "EVENT":
            span.ended_at = span.ended_at or span.started_at
        elif span.status == "ok" and span.ended_at is None and self.returned is None:
            span.status = "incomplete"

    def _restore_messages(self) -> None:
        """Later servers move these out of the attributes, where a dialect looks for them."""
        attributes = self.span.attributes
        if "gen_ai.operation.name" in attributes:
            for side, value in (("input", self.given), ("output", self.returned)):
                if _is_genai(value):
                    attributes.setdefault(f"gen_ai.{side}.messages", value)


def _is_genai(value: Any) -> bool:
    """Recognise messages whose parts have a type, as Gemini's do not."""
    parts = [message.get("parts") for message in objects(value)]
    return bool(parts) and all(
        isinstance(own, list) and all(label(part, "type") for part in own) for own in parts
    )


def own_metadata(fields: Json) -> Json:
    """Return the metadata that the user gave. The server adds OpenTelemetry's."""
    metadata = decoded_mapping(fields.get("metadata"))
    return {key: value for key, value in metadata.items() if key.split(".")[0] not in _TELEMETRY}


def attributes_of(fields: Json) -> dict[str, Any]:
    """Return the OpenTelemetry attributes that the server kept, nested or flattened."""
    metadata = decoded_mapping(fields.get("metadata"))
    flat = {
        k.removeprefix("attributes."): v for k, v in metadata.items() if k.startswith("attributes.")
    }
    found = flat | decoded_mapping(metadata.get("attributes"))
    return {key: value for key, value in found.items() if not key.startswith("langfuse.")}


# FORMER MODULE _steps: A trace's observations as spans. What one of them is may depend on the others.

_FAULTS = (HeelerError, ValueError, TypeError, LookupError, AttributeError)
_GUARDED = (
    "a guardrail ran inside a tool, and may have blocked it; raise when it does, or give the "
    "tool's observation the level ERROR"
)


def read_steps(rows: list[Json]) -> list[Span]:
    observations = {row["id"]: Observation(_span(row), row) for row in rows}
    spans = {key: observation.span for key, observation in observations.items()}
    _demote_wrappers(spans)
    hosted: list[Span] = []
    pool = MessagePool()
    calls = [o for o in observations.values() if o.span.kind == "llm"]
    for call in calls:
        with guarded(call.span):
            hosted += call.read_model_call()
        pool.share_in(call.span)
    requested = {
        request.name
        for call in calls
        for message in call.span.output_messages or ()
        for request in message.tool_calls
    }
    # A plain span around a typed tool only runs it.
    tools = [span for span in spans.values() if span.kind in ("tool", "mcp")]
    runners = {(tool.parent_id, tool.name) for tool in tools}
    for observation in observations.values():
        span = observation.span
        with guarded(span):
            if (span.id, span.name) not in runners:
                observation.recognise(requested)
            if span.kind != "llm":
                observation.read_step(requested, top=span.parent_id is None)
                pool.share_in(span)
    for guardrail in (span for span in spans.values() if span.kind == "guardrail"):
        if (
            (tool := spans.get(guardrail.parent_id or ""))
            and tool.kind in ("tool", "mcp")
            and tool.status == "ok"
        ):
            tool.gaps.setdefault("tool_errors", _GUARDED)
    return [*spans.values(), *hosted]


@contextmanager
def guarded(span: Span) -> Iterator[None]:
    """An input or output may be anything at all, and an odd one costs only its own span."""
    try:
        yield
    except _FAULTS as error:
        span.gaps["steps"] = f"the content of the observation {span.id} is not understood: {error}"


def _span(row: Json) -> Span:
    span = Span(
        id=row["id"],
        parent_id=label(row, "parent_observation_id"),
        kind="custom",
        name=label(row, "name") or str(row.get("type", "observation")).lower(),
        started_at=row.get("start_time"),
        ended_at=row.get("end_time"),
        attributes=attributes_of(row),
    )
    if row.get("uncreated"):
        span.gaps["steps"] = f"the observation {span.id} is updated, but its creation is missing"
    return span


def _demote_wrappers(spans: dict[str, Span]) -> None:
    """A generation around others is no model call, unless it is a second record of one."""
    calls = [span for span in spans.values() if span.kind == "llm"]
    parents = {call.parent_id for call in calls}
    passed: set[str] = set()
    for call in calls:
        above = spans.get(call.parent_id or "")
        while above and above.id not in passed and above.kind not in ("tool", "mcp"):
            passed.add(above.id)
            if above.kind == "llm" and not (above.id in parents and above.model):
                above.kind, above.input_messages, above.output_messages = "custom", None, None
            above = spans.get(above.parent_id or "")
