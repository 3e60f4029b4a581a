"""Logfire's spans for the OpenAI Agents SDK, which hold the fields of the SDK's own spans."""

from collections.abc import Callable

from heeler.plugin import Span, SpanKind, as_text, parse_json
from heeler_openai import _responses as responses
from heeler_openai._items import read_items
from heeler_openai._messages import read_messages, read_usage
from heeler_otel._attributes import take_text
from heeler_otel._logfire_payloads import forget_scrubbed, read_events, take_json, unless_scrubbed

_REJECTED = "Tool execution was not approved."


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
    flat = span.usage
    if events:
        read_events(span, events, replied=span.status != "error")
    read(span)
    usage = read_usage(parse_json(span.attributes.pop("usage", None)))
    if span.usage is flat and usage and usage.input_tokens:
        span.usage = usage
    if flat and span.usage and flat.cost_usd is not None:
        span.usage.cost_usd = flat.cost_usd
    for message in span.input_messages or ():
        if message.role == "tool" and message.content == _REJECTED:
            message.status = "denied"
    forget_scrubbed(span)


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
    span.input = unless_scrubbed(attributes.pop("input", None))
    span.output = unless_scrubbed(attributes.pop("output", None))
    if attributes.get("mcp_data"):
        span.kind = "mcp"


def _read_unknown(span: Span) -> None:
    kind = span.attributes.get("type")
    span.gaps["steps"] = f"span {span.id} is a step of the Agents SDK of the unknown type {kind!r}"


def _read_generation(span: Span) -> None:
    prompt, replies = take_json(span, "input", list), take_json(span, "output", list)
    if prompt is not None:
        span.input_messages = read_messages(prompt)
    if replies and "output" in replies[0]:  # a streamed reply is kept as a response
        span.output_messages = read_items(replies[0]["output"])
    elif replies is not None:
        span.output_messages = read_messages(replies)


def _read_response(span: Span) -> None:
    response = take_json(span, "response", dict)
    prompt = parse_json(span.attributes.pop("raw_input", None))
    if response is None:
        return
    flat = span.usage
    if span.input_messages is None and prompt is not None:
        responses.read_request(span, response | {"input": prompt})
    span.continues = bool(response.get("previous_response_id") or response.get("conversation"))
    if any(step.kind == "mcp" for step in responses.read_response(span, response)):
        span.gaps["steps"] = f"span {span.id} holds an MCP call that an earlier run asked for"
    if span.usage is None or span.usage.input_tokens is None:
        span.usage = flat


_STEPS: dict[str, tuple[SpanKind, Callable[[Span], None] | None]] = {
    "trace": ("custom", _read_trace),
    "agent": ("agent", None),
    "function": ("tool", _read_function),
    "generation": ("llm", _read_generation),
    "response": ("llm", _read_response),
    "guardrail": ("guardrail", None),
    "mcp_tools": ("api", None),
    "unknown": ("custom", _read_unknown),
}
