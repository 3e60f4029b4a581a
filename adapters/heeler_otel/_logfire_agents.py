"""Logfire's spans for the OpenAI Agents SDK, which hold the fields of the SDK's own spans."""

from collections.abc import Callable

from heeler.plugin import Span, SpanKind, as_text, parse_json
from heeler_otel._attributes import take_text
from heeler_otel._logfire_payloads import read_events, take_json
from heeler_otel._messages import (
    prefer_usage,
    read_input,
    read_output,
    read_raw_reply,
    unless_withheld,
)
from heeler_otel._offered import offer
from heeler_otel._steps import heed_mcp_flag
from heeler_payloads import describe_request, prompt_of, read_usage, reply_in
from heeler_payloads.openai_agents import infer_outcome


def read_step(span: Span, step: str, read_genai: Callable[[Span], None]) -> None:
    # OpenTelemetry has no null, so Logfire writes the word.
    span.attributes = {key: value for key, value in span.attributes.items() if value != "null"}
    _read_error(span)
    span.kind, read = _STEPS[step]
    if span.kind != "llm" or read is None:
        span.name = take_text(span.attributes, "name") or span.name
        if read:
            read(span)
        return
    events = take_json(span, "events", list)
    span.attributes.pop("request_data", None)  # the prompt and the reply again, as one list
    span.attributes["gen_ai.operation.name"] = "chat"
    read_genai(span)
    if events:
        read_events(span, events, replied=span.status != "error")
    prefer_usage(span, read_usage(parse_json(span.attributes.pop("usage", None))))
    read(span)


def _read_error(span: Span) -> None:
    if not (error := parse_json(span.attributes.pop("error", None))):
        return
    if isinstance(error, dict):
        data = error.get("data")
        detail = data.get("error") if isinstance(data, dict) else None
        error = ": ".join(as_text(text) for text in (error.get("message"), detail) if text)
    span.status, span.error = "error", span.error or as_text(error)


def _read_trace(span: Span) -> None:
    span.session_id = take_text(span.attributes, "group_id") or span.session_id


def _read_function(span: Span) -> None:
    attributes = span.attributes
    if "input" in attributes and "output" not in attributes and span.status == "ok":
        span.status = "paused"  # for approval, unless a later prompt shows that it returned None
    span.input = unless_withheld(attributes.pop("input", None))
    span.output = unless_withheld(attributes.pop("output", None))
    if attributes.get("mcp_data"):
        span.kind = "mcp"
    heed_mcp_flag(span, span.output)
    infer_outcome(span)


def _read_agent(span: Span) -> None:
    offer(span, span.attributes.get("tools"))


def _read_unknown(span: Span) -> None:
    kind = span.attributes.get("type")
    span.gaps["steps"] = f"span {span.id} is a step of the Agents SDK of the unknown type {kind!r}"


def _read_generation(span: Span) -> None:
    prompt, replies = take_json(span, "input", list), take_json(span, "output", list)
    read_input(span, prompt)
    is_streamed = replies and "output" in replies[0]  # that is kept as a response
    read_output(span, replies[0]["output"] if is_streamed else replies)


def _read_response(span: Span) -> None:
    response = take_json(span, "response", dict)
    prompt = parse_json(span.attributes.pop("raw_input", None))
    if response is None:
        return
    # A response repeats all of its request but the prompt.
    describe_request(span, response)
    if span.input_messages is None and prompt is not None:
        read_input(span, prompt_of({"input": prompt, "instructions": response.get("instructions")}))
    if reply := reply_in(response | {"object": "response"}):
        read_raw_reply(span, reply)


_STEPS: dict[str, tuple[SpanKind, Callable[[Span], None] | None]] = {
    "trace": ("custom", _read_trace),
    "agent": ("agent", _read_agent),
    "function": ("tool", _read_function),
    "generation": ("llm", _read_generation),
    "response": ("llm", _read_response),
    "guardrail": ("guardrail", None),
    "mcp_tools": ("api", None),
    "unknown": ("custom", _read_unknown),
}
