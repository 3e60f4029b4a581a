"""Logfire's own spans: its instrumentation of the OpenAI and Anthropic clients and the Agents SDK.

A client's span in version 1 has the provider's own payloads, in ``request_data``, ``response_data``
and ``events``. In version 2 it has GenAI messages, and it may have both. A span for the OpenAI
Agents SDK holds the fields of the SDK's own span.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from heeler.plugin import Message, Span, SpanKind, as_text, parse_json
from heeler_otel._attributes import take_text
from heeler_otel._dialects.genai import OPERATION, GenAIDialect
from heeler_otel._dialects.logfire_streams import NO_MESSAGES, is_client_call, is_stream_log
from heeler_otel._messages import (
    forget_withheld,
    prefer_usage,
    read_input,
    read_output,
    read_raw_reply,
    unless_withheld,
)
from heeler_otel._offered_tools import read_offered_tools
from heeler_otel._step_values import read_mcp_flag
from heeler_payloads import describe_request, prompt_of, read_usage, reply_in
from heeler_payloads.content import ATTACHMENTS, TEXT_TYPES
from heeler_payloads.openai_agents import infer_outcome
from heeler_payloads.values import Json, first, label, objects

# The Agents SDK's steps are known by how their message templates open.
_STEP_BY_TEMPLATE = {
    "OpenAI Agents trace: ": "trace",
    "Agent run: ": "agent",
    "Function: ": "function",
    "Chat completion with ": "generation",
    "Responses API": "response",
    "Guardrail ": "guardrail",
    "MCP: list tools ": "mcp_tools",
    "OpenAI agents: ": "unknown",
}
_TEMPLATES = tuple(_STEP_BY_TEMPLATE)
# A query's rows may have no template. Then the step is known by a field that only it has.
_STEP_BY_FIELD = {
    "mcp_data": "function", "handoffs": "agent", "raw_input": "response",
    "model_config": "generation", "triggered": "guardrail",
}  # fmt: skip
_PROMPT_KEYS = ("messages", "system", "prompt", "input", "tools")
_MODEL_URLS = ("/v1/messages", "/v1/messages?beta=true", "/invoke", "/invoke-with-response-stream")
_NO_HOSTED_CALLS = (
    "Logfire leaves the provider's own tool calls out of this form of its spans; instrument "
    "OpenAI with version=[1, 2], and Anthropic with version=2"
)
_TEXT_ONLY = (
    "Logfire kept only the text of a streamed reply, and none of its tool calls; upgrade it, and "
    "instrument with version=2"
)


class LogfireDialect(GenAIDialect):
    """Logfire's spans for OpenAI, Anthropic and the OpenAI Agents SDK."""

    marks = ("async", "agent_trace_id", "gen_ai.system")
    _writes_hosted_calls = True  # ``_read_client_call`` gives a gap to the forms that do not

    def detect(self, span: Span) -> float:
        return 0.65 if is_client_call(span) or _step_of(span) else 0.0

    def translate(self, span: Span) -> None:
        if is_client_call(span):
            self._read_client_call(span)
            if is_stream_log(span) and span.output_messages is None:
                span.attributes[NO_MESSAGES] = True
        else:
            self._read_agents_sdk_step(span, _STEPS[_step_of(span) or "unknown"])

    def _read_client_call(self, span: Span) -> None:
        attributes = span.attributes
        request = _take_json(span, "request_data", dict) or {}
        response = _take_json(span, "response_data", dict) or {}
        events = _take_json(span, "events", list)
        attributes["request_data"] = {k: v for k, v in request.items() if k not in _PROMPT_KEYS}
        is_anthropic = _is_anthropic(span, request, response)
        if kind := _kind_unless_model_call(span, request):
            span.kind = kind
            return
        definitions = attributes.pop("gen_ai.tool.definitions", None)
        tools = request.get("tools") or parse_json(definitions)
        attributes.setdefault(OPERATION, "chat")
        raw_usage = attributes.pop("gen_ai.usage.raw", None)
        super().translate(span)
        describe_request(span, request)
        hosted = read_offered_tools(span, tools)

        opens_stream = request.get("stream") and not is_stream_log(span)
        has_reply = span.status != "error" and not opens_stream
        if events is not None:
            _read_events(span, events, has_reply=has_reply)
        elif span.input_messages is None:
            read_input(span, prompt_of(request) or None)
        lacks_hosted_calls = not is_anthropic and events is None
        if span.output_messages is None and response:
            _read_response_data(span, response, is_anthropic=is_anthropic, had_tools=bool(tools))
            lacks_hosted_calls = True
        if hosted and has_reply and (lacks_hosted_calls or span.output_messages is None):
            span.gaps["steps"] = _NO_HOSTED_CALLS
        prefer_usage(span, read_usage(response.get("usage") or parse_json(raw_usage)))

    def _read_agents_sdk_step(self, span: Span, step: "_Step") -> None:
        # OpenTelemetry has no null, so Logfire writes the word.
        span.attributes = {key: value for key, value in span.attributes.items() if value != "null"}
        _read_error(span)
        span.kind = step.kind
        if step.kind == "llm":
            events = _take_json(span, "events", list)
            span.attributes.pop("request_data", None)  # the prompt and the reply again, as one list
            span.attributes[OPERATION] = "chat"
            super().translate(span)
            if events:
                _read_events(span, events, has_reply=span.status != "error")
            prefer_usage(span, read_usage(parse_json(span.attributes.pop("usage", None))))
        else:
            span.name = take_text(span.attributes, "name") or span.name
        if step.read:
            step.read(span)


def _take_json(span: Span, key: str, shape: type) -> Any:
    """Remove an attribute and decode it. A value that is not of ``shape`` gives None and a gap.

    There is no gap if the value is absent or scrubbed.
    """
    value = parse_json(span.attributes.pop(key, None))
    if isinstance(value, shape):
        return value
    if value not in (None, "null") and not str(value).startswith("[Scrubbed"):
        span.gaps["steps"] = (
            f"the {key} of span {span.id} is cut off or not in Logfire's form; if it is cut off, "
            "raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
        )
    return None


def _is_anthropic(span: Span, request: Json, response: Json) -> bool:
    """Tell Anthropic's client from OpenAI's. Early releases of Logfire name no provider."""
    system = span.attributes.get("gen_ai.system")
    if system in ("anthropic", "openai"):
        return bool(system == "anthropic")
    if span.name.startswith(("Message with ", "Anthropic ")):
        return True
    if "input_tokens" in (response.get("usage") or ()):
        return True
    is_openai = "gen_ai.request.model" in span.attributes or span.name.startswith("Chat Completion")
    return "messages" in request and "max_tokens" in request and not is_openai


def _kind_unless_model_call(span: Span, request: Json) -> SpanKind | None:
    """Return the kind of a client's request, such as an embedding, or None for a model call."""
    operation = span.attributes.get(OPERATION)
    url = span.attributes.get("url")
    if operation == "embeddings" or ("input" in request and url is None):
        return "embedding"
    if operation == "image_generation" or span.name.startswith("Image Generation"):
        return "api"
    return "api" if url is not None and not str(url).endswith(_MODEL_URLS) else None


def _read_response_data(span: Span, response: Json, *, is_anthropic: bool, had_tools: bool) -> None:
    if "combined_chunk_content" in response:
        text = response["combined_chunk_content"]
        # A reply that is left unknown is recovered from the next prompt, calls and all.
        if text and span.finish_reason != "tool_use":
            span.output_messages = forget_withheld([Message("assistant", text)])
            if had_tools and span.finish_reason is None:
                span.gaps["steps"] = _TEXT_ONLY
        return
    if not response.get("message") and "text" not in response:
        return
    reply = response.get("message") or {"content": response["text"]}
    read_output(span, [reply | {"role": "assistant"}])
    span.finish_reason = span.finish_reason or label(response, "finish_reason")
    if is_anthropic:  # Logfire wraps the arguments of its calls as {"input": ...}
        for message in span.output_messages or ():
            for call in message.tool_calls:
                call.arguments = first(parse_json(call.arguments), "input")


def _read_events(span: Span, events: list[Json], *, has_reply: bool) -> None:
    """Read a call to the Responses API, whose prompt and reply are in one list."""
    split = len(events)
    while has_reply and split and events[split - 1].get("role") == "assistant":
        split -= 1
    read_input(span, [item for event in events[:split] for item in _items_of(event)])
    span.output_messages = None
    read_output(span, [item for event in events[split:] for item in _items_of(event)] or None)


def _items_of(event: Json) -> list[Json]:
    """Return the items of the Responses API that an event was made of."""
    if isinstance(data := event.get("data"), dict):
        if data.get("type") not in (*TEXT_TYPES, *ATTACHMENTS):
            return [data]
        role = "assistant" if event["role"] == "assistant" else "user"
        return [{"type": "message", "role": role, "content": [data]}]
    if event.get("role") == "tool":
        result = {"call_id": event.get("id"), "output": event.get("content")}
        return [{"type": "function_call_output", **result}]
    if calls := objects(event.get("tool_calls")):
        return [{"type": "function_call", "call_id": c.get("id"), **c["function"]} for c in calls]
    return [event | {"type": "message"}]


def _step_of(span: Span) -> str | None:
    """Return which step of the Agents SDK a span is, as a key of ``_STEPS``, if it is any."""
    attributes = span.attributes
    if "agent_trace_id" in attributes:
        return "trace"
    if "gen_ai.system" not in attributes:
        return None  # a user's own span may open with the same words
    template = str(attributes.get("logfire.msg_template", span.name))
    if template and not template.startswith(_TEMPLATES):
        return None
    # The template of a response may have no placeholder. Any other without one is just a name.
    if "{" in template or (template and "response_id" in attributes):
        return next(step for start, step in _STEP_BY_TEMPLATE.items() if template.startswith(start))
    return next((step for key, step in _STEP_BY_FIELD.items() if key in attributes), None)


def _read_error(span: Span) -> None:
    error = parse_json(span.attributes.pop("error", None))
    if not error:
        return
    if isinstance(error, dict):
        texts = (error.get("message"), first(error.get("data"), "error"))
        error = ": ".join(as_text(text) for text in texts if text)
    span.status = "error"
    span.error = span.error or as_text(error)


def _read_trace(span: Span) -> None:
    span.session_id = take_text(span.attributes, "group_id") or span.session_id


def _read_agent(span: Span) -> None:
    read_offered_tools(span, span.attributes.get("tools"))


def _read_function(span: Span) -> None:
    attributes = span.attributes
    if "input" in attributes and "output" not in attributes and span.status == "ok":
        span.status = "paused"  # for approval, unless a later prompt shows that it returned None
    span.input = unless_withheld(attributes.pop("input", None))
    span.output = unless_withheld(attributes.pop("output", None))
    if attributes.get("mcp_data"):
        span.kind = "mcp"
    read_mcp_flag(span, span.output)
    infer_outcome(span)


def _read_generation(span: Span) -> None:
    prompt = _take_json(span, "input", list)
    replies = _take_json(span, "output", list)
    read_input(span, prompt)
    is_streamed = replies and "output" in replies[0]  # a stream is recorded as a whole response
    read_output(span, replies[0]["output"] if is_streamed else replies)


def _read_response(span: Span) -> None:
    response = _take_json(span, "response", dict)
    prompt = parse_json(span.attributes.pop("raw_input", None))
    if response is None:
        return
    # A response repeats all of its request but the prompt.
    describe_request(span, response)
    if span.input_messages is None and prompt is not None:
        read_input(span, prompt_of({"input": prompt, "instructions": response.get("instructions")}))
    if reply := reply_in(response | {"object": "response"}):
        read_raw_reply(span, reply)


def _read_unknown(span: Span) -> None:
    kind = span.attributes.get("type")
    span.gaps["steps"] = f"span {span.id} is a step of the Agents SDK of the unknown type {kind!r}"


class _Step(NamedTuple):
    kind: SpanKind
    read: Callable[[Span], None] | None = None


_STEPS = {
    "trace": _Step("custom", _read_trace),
    "agent": _Step("agent", _read_agent),
    "function": _Step("tool", _read_function),
    "generation": _Step("llm", _read_generation),
    "response": _Step("llm", _read_response),
    "guardrail": _Step("guardrail"),
    "mcp_tools": _Step("api"),
    "unknown": _Step("custom", _read_unknown),
}
