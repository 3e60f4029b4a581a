"""The OpenInference vocabulary, which flattens lists into numbered keys."""

import re
from typing import Any

from heeler.plugin import Message, Span, SpanKind, parse_json
from heeler_otel import _adk, _steps
from heeler_otel._attributes import (
    is_withheld,
    take,
    take_list,
    take_text,
    take_usage,
    text_or_none,
)
from heeler_otel._genai import GenAIDialect, kind_of
from heeler_otel._genai_events import restore_moved
from heeler_otel._openinference_messages import read_model_call, read_numbered
from heeler_payloads import read_usage

_KINDS: dict[str, SpanKind] = {
    "LLM": "llm",
    "TOOL": "tool",
    "AGENT": "agent",
    "RETRIEVER": "retrieval",
    "EMBEDDING": "embedding",
    "RERANKER": "reranking",
    "PROMPT": "prompt",
    "GUARDRAIL": "guardrail",
    "EVALUATOR": "evaluation",
    "DECISION": "evaluation",
    "CHAIN": "custom",
    "UNKNOWN": "custom",
}
_TEXT_FIELDS = {
    "model": ("llm.model_name", "embedding.model_name", "decision.model_name"),
    "provider": ("llm.provider", "llm.system", "decision.provider", "decision.system"),
    "finish_reason": ("llm.finish_reason",),
}
# The LlamaIndex instrumentation marks this helper as a model call, though it calls no model.
_NOT_A_MODEL_CALL = "._prepare_chat_with_tools"
_CLAUDE_AGENT = "ClaudeAgentSDK."
_HANDOFF = "handoff to "
_SHARED_FIELDS = (
    "model", "provider", "usage", "finish_reason", "response_id", "call_id", "input", "output",
    "input_messages", "output_messages", "tools_offered",
)  # fmt: skip


class OpenInferenceDialect:
    """OpenInference, as Arize Phoenix and its instrumentors write it."""

    marks = ("openinference.span.kind",)

    def detect(self, span: Span) -> float:
        return 0.8 if "openinference.span.kind" in span.attributes else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        if span.name.endswith(_NOT_A_MODEL_CALL):
            take(attributes, "input.value", "output.value")  # each prints the next call's prompt
        else:
            span.kind = _kind_of(attributes)
        if span.kind == "custom" and (stated := _stated_kind(attributes)) not in _KINDS:
            span.gaps["steps"] = (
                f"span {span.id} is of the unknown OpenInference kind {stated!r}; upgrade Heeler"
            )
        for field, keys in _TEXT_FIELDS.items():
            setattr(span, field, take_text(attributes, *keys))
        span.usage = take_usage(attributes, "llm.token_count.", "llm.cost.total")
        if span.events and span.kind != "llm":
            restore_moved(span, "input.value", "output.value")
        take(attributes, "input.mime_type", "output.mime_type")
        given, returned = take(attributes, "input.value"), take(attributes, "output.value")
        prompt = take_list(attributes, "llm.input_messages")
        reply = take_list(attributes, "llm.output_messages")

        if span.kind == "llm":
            read_model_call(span, prompt, reply, given, returned)
        elif span.kind == "tool":
            _read_tool(span, given, returned)
        elif span.kind in ("agent", "custom"):
            _read_chain(span, reply, given, returned)
        else:
            span.input, span.output = given, returned
        if span.kind == "retrieval":
            _read_retrieval(span)
        elif _stated_kind(attributes) == "DECISION":
            _read_decision(span)
        elif span.kind in ("llm", "tool") and kind_of(attributes) == span.kind:
            _complete_from_genai(span)


def _stated_kind(attributes: dict[str, Any]) -> str:
    return str(attributes["openinference.span.kind"]).upper()


def _kind_of(attributes: dict[str, Any]) -> SpanKind:
    """A processor that marks a framework's spans has UNKNOWN or CHAIN for what it cannot place."""
    stated = _stated_kind(attributes)
    is_tool = attributes.get("gen_ai.operation.name") == "execute_tool" or (
        stated != "CHAIN" and "tool.name" in attributes
    )
    kind = _KINDS.get(stated, "custom")
    return "tool" if is_tool and kind == "custom" else kind


def _complete_from_genai(span: Span) -> None:
    """Some instrumentors only add their keys to a span that a framework wrote as GenAI."""
    other = Span(id=span.id, kind="custom", name="", attributes=span.attributes, events=span.events)
    GenAIDialect().translate(other)
    if span.output_messages is None:
        span.gaps |= other.gaps
    if span.status == "ok" and other.status == "error":
        span.status, span.error = "error", other.error or text_or_none(span.output)
    span.events = other.events
    for field in _SHARED_FIELDS:
        if getattr(span, field) is None:
            setattr(span, field, getattr(other, field))


def _read_decision(span: Span) -> None:
    """A decision model uses tokens, but has no part in the conversation."""
    counts = {
        f"{side}_tokens": take(span.attributes, f"decision.token_count.{side}")
        for side in ("input", "output")
    }
    span.usage, span.usage_is_total = read_usage(counts) or span.usage, True
    if span.usage is None and span.status == "ok":
        span.gaps["usage"] = f"the decision model of span {span.id} reported no token usage"


def _read_tool(span: Span, given: Any, returned: Any) -> None:
    attributes = span.attributes
    name = take_text(attributes, "tool.name", "gen_ai.tool.name")
    if name is None and span.name.startswith(_HANDOFF):
        # The OpenAI Agents SDK's span lacks the name of the tool, which the model's reply has.
        if returned is not None:
            span.kind = "custom"
            return
        name = "transfer_to_" + re.sub(r"\W", "_", span.name.removeprefix(_HANDOFF)).lower()
    if name == _adk.MERGED:
        span.kind = "custom"
        return
    span.name, span.call_id = name or span.name, take_text(attributes, "tool.id", "tool_call.id")
    _steps.read_tool(span, given, returned)
    if _adk.MARK in attributes and isinstance(sent := parse_json(returned), dict):
        _adk.read_result(span, sent.get("response", sent))


def _read_chain(span: Span, reply: list[dict[str, Any]], given: Any, returned: Any) -> None:
    _steps.read_chain(span, given, returned)
    match parse_json(returned) if "crew_id" in span.attributes else None:
        case {"description": str(task)}:
            span.input_messages = [Message("user", task)]
    # The Claude Agent SDK has no spans for model calls, nor for a tool call that was refused.
    said = read_numbered(reply, "assistant") if span.kind == "agent" else []
    if asked := [message for message in said if message.tool_calls]:
        span.output_messages = asked + (span.output_messages or [])
    if span.name.startswith(_CLAUDE_AGENT) and span.usage is None and span.status == "ok":
        span.gaps["usage"] = (
            "OpenInference records no usage for the Claude Agent SDK's sub-agents; read Claude "
            "Code's session folder instead"
        )


def _read_retrieval(span: Span) -> None:
    documents = [
        {
            key.removeprefix("document."): text
            for key, text in fields.items()
            if not is_withheld(text)
        }
        for fields in take_list(span.attributes, "retrieval.documents")
    ]
    span.attributes["query"] = span.input
    if documents or parse_json(span.output) in ([], {"documents": []}):
        span.attributes["documents"], span.output = documents, None
