"""The OpenTelemetry GenAI semantic conventions.

Content is read from today's attributes. ``genai_older`` finds it in the events and attributes that
those replaced, and ``genai_quirks`` corrects what particular instrumentations write differently.
"""

import re
from typing import Any

from heeler.plugin import Message, Span, SpanKind, as_text, parse_json
from heeler_otel._attributes import Table, take, take_text, take_usage
from heeler_otel._dialects import genai_older as older, genai_quirks as quirks
from heeler_otel._messages import read_input, read_instructions, read_output
from heeler_otel._offered_tools import read_offered_tools
from heeler_otel._step_values import read_mcp_flag
from heeler_payloads import genai, read_usage, set_service_tier
from heeler_payloads.conventions import may_have_mcp_flag

OPERATION = "gen_ai.operation.name"
FETCH_OPERATION = "fetch_response"
"""The operation that fetches the reply of an earlier model call by its id."""

# Operations that only group other spans. Their messages are copies, or a framework's own state.
_CONTAINERS = (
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
    FETCH_OPERATION: "api",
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
    **dict.fromkeys(_CONTAINERS, "custom"),
}
_FIELDS = Table(
    {
        "model": ("gen_ai.response.model", "gen_ai.request.model"),
        "provider": ("gen_ai.provider.name", "gen_ai.system"),
        "response_id": ("gen_ai.response.id",),
    }
)
_PROMPT = "gen_ai.input.messages"
_REPLY = "gen_ai.output.messages"
_TOOL_DEFINITIONS = "gen_ai.tool.definitions"
# The words before the tool's name in a span's name, as in "execute_tool pay" or "tools/call pay".
_BEFORE_TOOL_NAME = re.compile(r"^(?:execute_tool )?(?:(?:MCP send )?tools/call )?")
# Where writers outside the conventions put a tool's arguments and its result.
_OTHER_ARGUMENTS = ("gen_ai.tool.arguments", "gen_ai.tool.args", "gen_ai.tool.input")
_OTHER_RESULTS = ("gen_ai.tool.result", "gen_ai.tool.output")
_SERVICE_TIERS = (
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "anthropic.response.service_tier",
)


class GenAIDialect:
    """The OpenTelemetry GenAI conventions."""

    _writes_hosted_calls = False
    """The vocabulary is known to record each call to a tool that the provider runs."""

    def detect(self, span: Span) -> float:
        return 0.5 if kind_of(span.attributes) or quirks.is_anthropic_sdk_span(span) else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        span.kind = kind_of(attributes) or "custom"
        is_anthropic_sdk = quirks.is_anthropic_sdk_span(span)
        if is_anthropic_sdk:
            quirks.prepare_anthropic_sdk_span(span)
        if span.events:
            older.move_events_to_attributes(span)
        _FIELDS.move_to_fields(span)
        span.usage = take_usage(attributes, "gen_ai.usage.", "operation.cost")
        _READERS.get(span.kind, _read_conversation)(span)
        if span.kind == "llm":
            self._complete_model_call(span)
        if span.provider == quirks.STRANDS:
            quirks.correct_strands_span(span)
        elif is_anthropic_sdk:
            quirks.correct_anthropic_sdk_span(span)

    def _complete_model_call(self, span: Span) -> None:
        attributes = span.attributes
        _correct_usage(span)
        span.continues = "gen_ai.request.previous_response.id" in attributes
        hosted = read_offered_tools(span, attributes.pop(_TOOL_DEFINITIONS, None))
        quirks.report_unwritten_calls(span, hosted, writes_all=self._writes_hosted_calls)
        quirks.forget_unmatched_call_ids(span)


def kind_of(attributes: dict[str, Any]) -> SpanKind | None:
    """Return the kind that a span's attributes state, or None if they are not GenAI's."""
    mcp_method = attributes.get("mcp.method.name")
    if mcp_method == "tools/call":
        return "mcp"
    if (operation := attributes.get(OPERATION)) is not None:
        operation = str(operation)
        return _KINDS.get(operation) or ("memory" if "memory" in operation else None)
    if "gen_ai.tool.name" in attributes:
        return "tool"
    if "gen_ai.request.model" in attributes:
        return "llm"
    return "api" if mcp_method else None


def _read_tool(span: Span) -> None:
    attributes = span.attributes
    name = take_text(attributes, "gen_ai.tool.name")
    span.name = name or _BEFORE_TOOL_NAME.sub("", span.name)
    span.call_id = take_text(attributes, "gen_ai.tool.call.id")
    span.input = take(attributes, "gen_ai.tool.call.arguments")
    if span.input is None:
        span.input = take(attributes, *_OTHER_ARGUMENTS)
    span.output = take(attributes, "gen_ai.tool.call.result")
    if span.output is None:
        span.output = take(attributes, *_OTHER_RESULTS)
    if isinstance(span.output, str) and span.output.lstrip().startswith('"'):
        span.output = parse_json(span.output)  # some writers encode even plain text as JSON
        read_mcp_flag(span, span.output)
    elif may_have_mcp_flag(span.output):
        read_mcp_flag(span, parse_json(span.output))
    if span.error == "tool_error" and span.output:  # MCP's generic error; the result says more
        span.error = as_text(span.output)
    if span.status == "ok" and attributes.get("gen_ai.tool.status") == "error":
        span.status = "error"
        span.error = None if span.output is None else as_text(span.output)


def _read_conversation(span: Span) -> None:
    attributes = span.attributes
    prompt = take(attributes, _PROMPT)
    read_input(span, older.take_prompt(span) if prompt is None else prompt)
    messages = span.input_messages
    instructions = read_instructions(take(attributes, "gen_ai.system_instructions"))
    if instructions and messages is not None:
        is_repeated = messages and messages[0].content == instructions
        if not is_repeated:
            span.input_messages = [Message("system", instructions), *messages]

    reply = take(attributes, _REPLY)
    reason_in_reply = read_output(span, older.take_completion(span) if reply is None else reply)
    reasons = (
        parse_json(take(attributes, "gen_ai.response.finish_reasons"))
        or reason_in_reply
        or parse_json(take(attributes, "gen_ai.response.finish_reason"))
    )
    if reasons:
        span.finish_reason = as_text(reasons[0] if isinstance(reasons, list) else reasons)


def _read_agent(span: Span) -> None:
    _read_conversation(span)
    span.name = take_text(span.attributes, "gen_ai.agent.name") or span.name
    read_offered_tools(span, span.attributes.pop(_TOOL_DEFINITIONS, None))


def _read_retrieval(span: Span) -> None:
    attributes = span.attributes
    attributes["query"] = take(attributes, "gen_ai.retrieval.query.text")
    attributes["documents"] = parse_json(take(attributes, "gen_ai.retrieval.documents"))


def _read_other(span: Span) -> None:
    if span.attributes.get(OPERATION) in _CONTAINERS:
        take(span.attributes, _PROMPT, _REPLY)
    else:
        _read_conversation(span)


# A span of any other kind, such as a model call, is read as a conversation.
_READERS = {
    "tool": _read_tool,
    "mcp": _read_tool,
    "agent": _read_agent,
    "retrieval": _read_retrieval,
    "custom": _read_other,
}


def _correct_usage(span: Span) -> None:
    attributes = span.attributes
    if span.usage is None:  # the first conventions had these among the response's keys
        keys = ("prompt_tokens", "completion_tokens")
        span.usage = read_usage({key: take(attributes, f"gen_ai.response.{key}") for key in keys})
    elif span.usage.cost_usd == 0 and "gen_ai.client.token.usage" in attributes:
        span.usage.cost_usd = None  # OpenLIT writes 0 for a model whose price it does not know
    if not attributes.keys().isdisjoint(_SERVICE_TIERS):
        set_service_tier(span.usage, take_text(attributes, *_SERVICE_TIERS))
    if span.usage and span.output_messages and len(span.output_messages) > 1:
        genai.bill_searches(span.usage, span.output_messages)
