"""Logfire's spans around the OpenAI and Anthropic clients.

Version 1 has the providers' own payloads, in ``request_data``, ``response_data`` and ``events``.
Version 2 has GenAI messages. A span may have both.
"""

from collections.abc import Callable
from typing import Any

from heeler.plugin import Message, Span, SpanKind, parse_json
from heeler_anthropic import _messages as anthropic
from heeler_openai import _completions as completions
from heeler_openai._messages import read_usage
from heeler_otel._logfire_payloads import Json, forget_scrubbed, read_events, take_json

_PROMPT_KEYS = ("messages", "system", "prompt", "input", "tools")
_MODEL_URLS = ("/v1/messages", "/v1/messages?beta=true", "/invoke", "/invoke-with-response-stream")
_CALLERS_TOOLS = (None, "function", "custom")
_NO_HOSTED_CALLS = (
    "Logfire leaves the provider's own tool calls out of this form of its spans; instrument "
    "OpenAI with version=[1, 2], and Anthropic with version=2"
)
_TEXT_ONLY = (
    "Logfire kept only the text of a streamed reply, and none of its tool calls; upgrade it, and "
    "instrument with version=2"
)


def read_call(span: Span, read_genai: Callable[[Span], None]) -> None:
    attributes = span.attributes
    request = take_json(span, "request_data", dict) or {}
    response = take_json(span, "response_data", dict) or {}
    events = take_json(span, "events", list)
    attributes["request_data"] = {k: v for k, v in request.items() if k not in _PROMPT_KEYS}
    is_anthropic = _is_anthropic(span, request, response)
    if kind := _other_kind(span, request):
        span.kind = kind
        return
    tools = request.get("tools") or parse_json(attributes.get("gen_ai.tool.definitions"))
    hosted = isinstance(tools, list) and any(t.get("type") not in _CALLERS_TOOLS for t in tools)
    if is_anthropic:
        _rename_anthropic_parts(attributes)
    attributes.setdefault("gen_ai.operation.name", "chat")
    read_genai(span)
    span.model = span.model or request.get("model")

    if events is not None:
        opens_stream = request.get("stream") and "duration" not in attributes
        read_events(span, events, replied=span.status != "error" and not opens_stream)
    elif span.input_messages is None:
        if is_anthropic:
            span.input_messages = anthropic.read_request(request) or None
        else:
            completions.read_request(span, request)
    lacks_hosted = not is_anthropic and events is None
    if span.output_messages is None and response:
        _read_reply(span, response, is_anthropic=is_anthropic, had_tools=bool(tools))
        lacks_hosted = True
    if hosted and lacks_hosted and span.output_messages is not None:
        span.gaps["steps"] = _NO_HOSTED_CALLS
    _read_usage(span, response, is_anthropic=is_anthropic)
    forget_scrubbed(span)


def _is_anthropic(span: Span, request: Json, response: Json) -> bool:
    """Early releases name no provider, and a stream's log has the same name for both."""
    if (system := span.attributes.get("gen_ai.system")) in ("anthropic", "openai"):
        return bool(system == "anthropic")
    return (
        span.name.startswith(("Message with ", "Anthropic "))
        or "input_tokens" in (response.get("usage") or ())
        or ("messages" in request and "gen_ai.request.model" not in span.attributes
            and "max_tokens" in request and not span.name.startswith("Chat Completion"))
    )  # fmt: skip


def _other_kind(span: Span, request: Json) -> SpanKind | None:
    """Every request of an instrumented client has a span, whether or not it is a model call."""
    operation, url = span.attributes.get("gen_ai.operation.name"), span.attributes.get("url")
    if operation == "embeddings" or ("input" in request and url is None):
        return "embedding"
    if operation == "image_generation" or span.name.startswith("Image Generation"):
        return "api"
    return "api" if url is not None and not str(url).endswith(_MODEL_URLS) else None


def _read_reply(span: Span, response: Json, *, is_anthropic: bool, had_tools: bool) -> None:
    if "combined_chunk_content" in response:
        text = response["combined_chunk_content"]
        # A reply that is left unknown is recovered from the next prompt, calls and all.
        if text and span.finish_reason != "tool_use":
            span.output_messages = [Message("assistant", text)]
            if had_tools and span.finish_reason is None:
                span.gaps["steps"] = _TEXT_ONLY
        return
    if not response.get("message") and "text" not in response:
        return
    reply = Span(id=span.id, kind="llm", name=span.name, gaps=span.gaps)
    completions.read_completion(reply, {"choices": [response]})
    span.output_messages = reply.output_messages
    span.finish_reason = span.finish_reason or reply.finish_reason
    for message in reply.output_messages or ():
        for call in message.tool_calls if is_anthropic else ():
            wrapped = parse_json(call.arguments)
            call.arguments = wrapped.get("input") if isinstance(wrapped, dict) else None


def _read_usage(span: Span, response: Json, *, is_anthropic: bool) -> None:
    """The provider's own figures have the cached and reasoning tokens, which old spans lack."""
    recorded = response.get("usage") or parse_json(span.attributes.pop("gen_ai.usage.raw", None))
    usage = (anthropic.read_usage if is_anthropic else read_usage)(recorded)
    if usage and usage.input_tokens is not None:
        if span.usage and span.usage.cost_usd is not None:
            usage.cost_usd = span.usage.cost_usd
        span.usage = usage


def _rename_anthropic_parts(attributes: Json) -> None:
    """Version 2 copies the blocks of thinking and of server tools as they are."""
    for key in ("gen_ai.input.messages", "gen_ai.output.messages"):
        if isinstance(messages := parse_json(attributes.get(key)), list):
            attributes[key] = [m | {"parts": list(map(_genai_part, m["parts"]))} for m in messages]


def _genai_part(part: Json) -> Json:
    kind: Any = part.get("type")
    if kind == "thinking":
        return {"type": "reasoning", "content": part.get("thinking")}
    if kind.endswith("tool_use"):
        return part | {"type": "tool_call", "arguments": part.get("input")}
    if kind.endswith("tool_result"):
        [result] = anthropic.read_message({"content": [part]})
        return {"type": "tool_call_response", "id": result.tool_call_id, "response": result.content}
    return part
