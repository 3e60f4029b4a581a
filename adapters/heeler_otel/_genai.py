"""The OpenTelemetry GenAI semantic conventions, with content in attributes or in events."""

from typing import Any

from heeler.plugin import Message, Span, SpanKind, as_text, parse_json
from heeler_otel import _strands
from heeler_otel._attributes import take, take_text, take_usage
from heeler_otel._genai_events import lift_events
from heeler_otel._genai_messages import read_instructions, read_messages
from heeler_otel._genai_prompts import take_completion, take_prompt
from heeler_otel._genai_usual import read_usual

# Steps that only hold others. Any messages on them are copies, or a framework's own state.
_STAGES = (
    "agent_handoff", "agent_step", "execute_event_loop_cycle", "execute_task", "handoff", "plan",
    "unknown",
)  # fmt: skip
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
    # The rest are not in the conventions.
    "chat.completions": "llm",
    "chat.streaming_completions": "llm",
    "text.completions": "llm",
    "text.streaming_completions": "llm",
    "invoke_graph": "agent",
    "invoke_swarm": "agent",
    "embedding": "embedding",
    "rerank": "reranking",
    "guardrail_check": "guardrail",
    "vector_db_retrieve": "retrieval",
    "vectordb": "vector_db",
    **dict.fromkeys(_STAGES, "custom"),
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
_EARLY_USAGE = {
    "input_tokens": ("gen_ai.response.prompt_tokens",),
    "output_tokens": ("gen_ai.response.completion_tokens",),
}
_OTHER_ARGUMENTS = ("gen_ai.tool.arguments", "gen_ai.tool.args", "gen_ai.tool.input")
_OTHER_RESULTS = ("gen_ai.tool.result", "gen_ai.tool.output")
_FINISH_REASONS = {
    "tool-calls": "tool_calls",
    "toolcalls": "tool_calls",
    "content-filter": "content_filter",
    **{f"finishreason.{r}": r for r in ("stop", "length", "content_filter", "tool_calls")},
}


class GenAIDialect:
    """The OpenTelemetry GenAI conventions."""

    def detect(self, span: Span) -> float:
        return 0.5 if kind_of(span.attributes) else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        span.kind = kind_of(attributes) or "custom"
        if span.events:
            lift_events(span)
        span.model = take_text(attributes, "gen_ai.response.model", "gen_ai.request.model")
        span.provider = take_text(attributes, "gen_ai.provider.name", "gen_ai.system")
        span.response_id = take_text(attributes, "gen_ai.response.id")
        span.usage = take_usage(attributes, _USAGE)
        if span.kind in ("tool", "mcp"):
            _read_tool(span)
        elif span.kind == "retrieval":
            attributes["query"] = take(attributes, "gen_ai.retrieval.query.text")
            attributes["documents"] = parse_json(take(attributes, "gen_ai.retrieval.documents"))
        elif span.kind == "custom" and attributes.get("gen_ai.operation.name") in _STAGES:
            take(attributes, "gen_ai.input.messages", "gen_ai.output.messages")
        else:
            _read_conversation(span)
        if span.kind == "agent":
            span.name = take_text(attributes, "gen_ai.agent.name") or span.name
        elif span.kind == "llm":
            _correct_usage(span)
        if span.provider == _strands.STRANDS:
            _strands.adjust(span)


def kind_of(attributes: dict[str, Any]) -> SpanKind | None:
    """Return None for a span that the conventions do not describe."""
    if (method := attributes.get("mcp.method.name")) == "tools/call":
        return "mcp"
    if (operation := attributes.get("gen_ai.operation.name")) is not None:
        operation = str(operation)
        return _KINDS.get(operation) or ("memory" if "memory" in operation else None)
    if "gen_ai.tool.name" in attributes:
        return "tool"
    if "gen_ai.request.model" in attributes:
        return "llm"
    return "api" if method else None


def _correct_usage(span: Span) -> None:
    if span.usage is None:
        span.usage = take_usage(span.attributes, _EARLY_USAGE)
    elif span.usage.cost_usd == 0 and "gen_ai.client.token.usage" in span.attributes:
        span.usage.cost_usd = None  # OpenLIT writes 0 for a model whose price it does not know


def _read_tool(span: Span) -> None:
    attributes = span.attributes
    name = take_text(attributes, "gen_ai.tool.name")
    span.name = name or span.name.removeprefix("execute_tool ").removeprefix("tools/call ")
    span.call_id = take_text(attributes, "gen_ai.tool.call.id")
    span.input = take(attributes, "gen_ai.tool.call.arguments")
    span.output = take(attributes, "gen_ai.tool.call.result")
    if span.input is None:
        span.input = take(attributes, *_OTHER_ARGUMENTS)
    if span.output is None:
        span.output = take(attributes, *_OTHER_RESULTS)
    result = parse_json(span.output)
    if isinstance(result, str):
        span.output = result  # some writers encode even plain text as JSON
    flagged = isinstance(result, dict) and result.get("isError") is True
    if span.status == "ok" and (flagged or attributes.get("gen_ai.tool.status") == "error"):
        span.status, span.error = "error", None if span.output is None else as_text(span.output)


def _read_conversation(span: Span) -> None:
    attributes = span.attributes
    prompt = take(attributes, "gen_ai.input.messages")
    if usual := read_usual(prompt):
        heard: list[Message] | None = usual[0]
    else:
        heard = read_messages(span, take_prompt(span) if prompt is None else prompt)
    span.input_messages = heard
    instructions = read_instructions(take(attributes, "gen_ai.system_instructions"))
    if instructions and heard is not None and not (heard and heard[0].content == instructions):
        heard.insert(0, Message("system", instructions))

    reply = take(attributes, "gen_ai.output.messages")
    span.output_messages, stated = read_usual(reply) or _read_reply(span, parse_json(reply))
    reasons = parse_json(take(attributes, "gen_ai.response.finish_reasons")) or stated
    if reasons := reasons or parse_json(take(attributes, "gen_ai.response.finish_reason")):
        reason = as_text(reasons[0] if isinstance(reasons, list) else reasons).lower()
        span.finish_reason = _FINISH_REASONS.get(reason, reason)


def _read_reply(span: Span, reply: Any) -> tuple[list[Message] | None, Any]:
    reply = take_completion(span) if reply is None else reply
    last = reply[-1] if isinstance(reply, list) and reply else None
    reason = last.get("finish_reason") if isinstance(last, dict) else None
    return read_messages(span, reply, "assistant"), reason
