"""The OpenTelemetry GenAI semantic conventions, with content in attributes or in events."""

from typing import Any

from heeler.plugin import Message, Span, SpanKind, as_text, parse_json
from heeler_otel import _anthropic, _strands
from heeler_otel._attributes import take, take_text, take_usage
from heeler_otel._genai_events import lift_events
from heeler_otel._genai_prompts import take_completion, take_prompt
from heeler_otel._genai_writers import mend_call_ids, report_unwritten
from heeler_otel._messages import read_input, read_instructions, read_output
from heeler_otel._offered import offer
from heeler_otel._steps import heed_mcp_flag
from heeler_payloads import genai, read_usage, set_service_tier

FETCH = "fetch_response"
"""The operation that gets an earlier call's reply again, or for the first time."""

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
    FETCH: "api",
    # The rest are not in the conventions.
    "chat.completions": "llm",
    "chat.streaming_completions": "llm",
    "text.completions": "llm",
    "text.streaming_completions": "llm",
    "interactions.create": "llm",
    "invoke_graph": "agent",
    "invoke_swarm": "agent",
    "embedding": "embedding",
    "rerank": "reranking",
    "guardrail_check": "guardrail",
    "vector_db_retrieve": "retrieval",
    "vectordb": "vector_db",
    **dict.fromkeys(_STAGES, "custom"),
}
_TIERS = (
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "anthropic.response.service_tier",
)
_OTHER_ARGUMENTS = ("gen_ai.tool.arguments", "gen_ai.tool.args", "gen_ai.tool.input")
_OTHER_RESULTS = ("gen_ai.tool.result", "gen_ai.tool.output")


class GenAIDialect:
    """The OpenTelemetry GenAI conventions."""

    _writes_hosted_calls = False
    """The vocabulary is known to record each call to a tool that the provider runs."""

    def detect(self, span: Span) -> float:
        return 0.5 if kind_of(span.attributes) or _anthropic.is_sdk_span(span) else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        span.kind = kind_of(attributes) or "custom"
        if is_anthropic := _anthropic.is_sdk_span(span):
            _anthropic.prepare(span)
        if span.events:
            lift_events(span)
        span.model = take_text(attributes, "gen_ai.response.model", "gen_ai.request.model")
        span.provider = take_text(attributes, "gen_ai.provider.name", "gen_ai.system")
        span.response_id = take_text(attributes, "gen_ai.response.id")
        span.usage = take_usage(attributes, "gen_ai.usage.", "operation.cost")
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
            offer(span, attributes.pop("gen_ai.tool.definitions", None))
        elif span.kind == "llm":
            self._complete_model_call(span)
        if span.provider == _strands.STRANDS:
            _strands.adjust(span)
        elif is_anthropic:
            _anthropic.adjust(span)

    def _complete_model_call(self, span: Span) -> None:
        attributes = span.attributes
        _correct_usage(span)
        span.continues = "gen_ai.request.previous_response.id" in attributes
        hosted = offer(span, attributes.pop("gen_ai.tool.definitions", None))
        report_unwritten(span, hosted, writes_all=self._writes_hosted_calls)
        mend_call_ids(span)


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
    attributes = span.attributes
    if span.usage is None:  # the first conventions had these among the response's keys
        keys = ("prompt_tokens", "completion_tokens")
        span.usage = read_usage({key: take(attributes, f"gen_ai.response.{key}") for key in keys})
    elif span.usage.cost_usd == 0 and "gen_ai.client.token.usage" in attributes:
        span.usage.cost_usd = None  # OpenLIT writes 0 for a model whose price it does not know
    if not attributes.keys().isdisjoint(_TIERS):
        set_service_tier(span.usage, take_text(attributes, *_TIERS))
    if span.usage and span.output_messages and len(span.output_messages) > 1:
        genai.bill_searches(span.usage, span.output_messages)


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
    heed_mcp_flag(span, result)
    if span.error == "tool_error" and span.output:  # MCP's word for it, which says nothing
        span.error = as_text(span.output)
    if span.status == "ok" and attributes.get("gen_ai.tool.status") == "error":
        span.status, span.error = "error", None if span.output is None else as_text(span.output)


def _read_conversation(span: Span) -> None:
    attributes = span.attributes
    prompt = take(attributes, "gen_ai.input.messages")
    read_input(span, take_prompt(span) if prompt is None else prompt)
    heard = span.input_messages
    instructions = read_instructions(take(attributes, "gen_ai.system_instructions"))
    if instructions and heard is not None and not (heard and heard[0].content == instructions):
        span.input_messages = [Message("system", instructions), *heard]

    reply = take(attributes, "gen_ai.output.messages")
    stated = read_output(span, take_completion(span) if reply is None else reply)
    reasons = parse_json(take(attributes, "gen_ai.response.finish_reasons")) or stated
    if reasons := reasons or parse_json(take(attributes, "gen_ai.response.finish_reason")):
        span.finish_reason = as_text(reasons[0] if isinstance(reasons, list) else reasons)
