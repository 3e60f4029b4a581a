"""The OpenTelemetry GenAI semantic conventions, with content in attributes or in events."""

from typing import Any

from heeler.plugin import Message, Span, SpanKind, as_text, parse_json
from heeler_otel._attributes import take, take_text, take_usage
from heeler_otel._genai_events import lift_events
from heeler_otel._genai_messages import read_instructions, read_messages

_KINDS: dict[str, SpanKind] = {
    "chat": "llm",
    "text_completion": "llm",
    "generate_content": "llm",
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
    "create_agent": "custom",
    "embeddings": "embedding",
    "retrieval": "retrieval",
}
_USAGE = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    "total_tokens": ("gen_ai.usage.total_tokens",),
    "cache_read_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.details.cache_read_tokens",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.details.cache_write_tokens",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.details.reasoning_tokens",
    ),
    "cost_usd": ("gen_ai.usage.cost", "operation.cost"),
}
_TEXT_FIELDS = {
    "model": ("gen_ai.response.model", "gen_ai.request.model"),
    "provider": ("gen_ai.provider.name", "gen_ai.system"),
    "response_id": ("gen_ai.response.id",),
}


class GenAIDialect:
    """The OpenTelemetry GenAI conventions."""

    def detect(self, span: Span) -> float:
        return 0.5 if _kind(span.attributes) else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        span.kind = _kind(attributes) or "custom"
        lift_events(span)
        for field, keys in _TEXT_FIELDS.items():
            setattr(span, field, take_text(attributes, *keys))
        span.usage = take_usage(attributes, _USAGE)
        if span.kind in ("tool", "mcp"):
            _read_tool(span)
        elif span.kind == "retrieval":
            attributes["query"] = take(attributes, "gen_ai.retrieval.query.text")
            attributes["documents"] = parse_json(take(attributes, "gen_ai.retrieval.documents"))
        else:
            _read_conversation(span)
        if span.kind == "agent":
            span.name = take_text(attributes, "gen_ai.agent.name") or span.name


def _kind(attributes: dict[str, Any]) -> SpanKind | None:
    if attributes.get("mcp.method.name") == "tools/call":
        return "mcp"
    if (operation := attributes.get("gen_ai.operation.name")) is not None:
        return _KINDS.get(str(operation))
    if "gen_ai.tool.name" in attributes:
        return "tool"
    return "llm" if "gen_ai.request.model" in attributes else None


def _read_tool(span: Span) -> None:
    attributes = span.attributes
    unprefixed = span.name.removeprefix("execute_tool ").removeprefix("tools/call ")
    span.name = take_text(attributes, "gen_ai.tool.name") or unprefixed
    span.call_id = take_text(attributes, "gen_ai.tool.call.id")
    span.input = take(attributes, "gen_ai.tool.call.arguments")
    span.output = take(attributes, "gen_ai.tool.call.result")
    result = parse_json(span.output)
    if isinstance(result, str):
        span.output = result  # some writers encode even plain text as JSON
    flagged = isinstance(result, dict) and result.get("isError") is True
    if span.status == "ok" and (flagged or attributes.get("gen_ai.tool.status") == "error"):
        span.status, span.error = "error", None if span.output is None else as_text(span.output)


def _read_conversation(span: Span) -> None:
    attributes = span.attributes
    span.input_messages = read_messages(span, take(attributes, "gen_ai.input.messages"))
    instructions = read_instructions(take(attributes, "gen_ai.system_instructions"))
    if instructions and span.input_messages is not None:
        span.input_messages.insert(0, Message("system", instructions))

    reply = parse_json(take(attributes, "gen_ai.output.messages"))
    span.output_messages = read_messages(span, reply)
    reasons = parse_json(take(attributes, "gen_ai.response.finish_reasons"))
    if not reasons and isinstance(reply, list) and reply and isinstance(reply[-1], dict):
        reasons = reply[-1].get("finish_reason")
    if reasons:
        span.finish_reason = as_text(reasons[0] if isinstance(reasons, list) else reasons).lower()
