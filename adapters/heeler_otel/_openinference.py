"""The OpenInference vocabulary, which flattens lists into numbered keys."""

from typing import Any

from heeler.plugin import Message, Span, SpanKind, ToolRequest, parse_json
from heeler_otel import _payloads
from heeler_otel._attributes import ROLES, is_withheld, take, take_text, take_usage, text_or_none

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
}
_USAGE = {
    "input_tokens": ("llm.token_count.prompt",),
    "output_tokens": ("llm.token_count.completion",),
    "total_tokens": ("llm.token_count.total",),
    "cache_read_tokens": ("llm.token_count.prompt_details.cache_read",),
    "cache_write_tokens": ("llm.token_count.prompt_details.cache_write",),
    "reasoning_tokens": ("llm.token_count.completion_details.reasoning",),
    "cost_usd": ("llm.cost.total",),
}
_TEXT_FIELDS = {
    "model": ("llm.model_name", "embedding.model_name"),
    "provider": ("llm.provider", "llm.system"),
    "finish_reason": ("llm.finish_reason",),
}
# The LlamaIndex instrumentation marks this helper as a model call, though it calls no model.
_NOT_A_MODEL_CALL = "._prepare_chat_with_tools"
# This step of LangChain's runs before any tool does. After another pause, some may have run.
_REVIEW = "HumanInTheLoopMiddleware.after_model"


class OpenInferenceDialect:
    """OpenInference, as Arize Phoenix and its instrumentors write it."""

    def detect(self, span: Span) -> float:
        return 0.8 if "openinference.span.kind" in span.attributes else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        if not span.name.endswith(_NOT_A_MODEL_CALL):
            span.kind = _KINDS.get(str(attributes["openinference.span.kind"]).upper(), "custom")
        for field, keys in _TEXT_FIELDS.items():
            setattr(span, field, take_text(attributes, *keys))
        span.usage = take_usage(attributes, _USAGE)
        take(attributes, "input.mime_type", "output.mime_type")
        given, returned = take(attributes, "input.value"), take(attributes, "output.value")
        prompt = _take_list(attributes, "llm.input_messages")
        reply = _take_list(attributes, "llm.output_messages")

        if span.kind == "llm":
            _read_model_call(span, prompt, reply, given, returned)
        elif span.kind == "tool":
            _read_tool(span, given, returned)
        elif span.kind in ("agent", "custom"):
            _read_chain(span, given, returned)
        else:
            span.input, span.output = given, returned
        if span.kind == "retrieval":
            _read_retrieval(span)


def _read_model_call(
    span: Span, prompt: list[dict[str, Any]], reply: list[dict[str, Any]], given: Any, returned: Any
) -> None:
    parameters = parse_json(span.attributes.get("llm.invocation_parameters"))
    if span.model is None and isinstance(parameters, dict):  # a failed call has no other name
        span.model = text_or_none(parameters.get("model"))
    span.input_messages = [_message(fields, "user") for fields in prompt] or None
    span.output_messages = [_message(fields, "assistant") for fields in reply] or None
    if returned is not None:  # content is on, and the LangChain instrumentor leaves out a {}
        for message in span.output_messages or ():
            for call in message.tool_calls:
                call.arguments = {} if call.arguments is None else call.arguments
    # A plain completion has no messages, only its two texts.
    if not prompt:
        span.input = given
        span.input_messages = _payloads.question(given)
    if not reply:
        span.output = returned
        span.output_messages = _payloads.answer(returned)


def _read_tool(span: Span, given: Any, returned: Any) -> None:
    span.name = take_text(span.attributes, "tool.name") or span.name
    span.input = _payloads.tool_arguments(given)
    result = _payloads.tool_result(returned)
    span.output = result.content
    span.call_id = take_text(span.attributes, "tool.id", "tool_call.id") or result.tool_call_id
    if result.status == "error" and span.status == "ok":
        span.status, span.error = "error", result.content
    elif returned is None and span.status == "ok":
        span.gaps["tool_errors"] = (
            "OpenInference shows a handled tool error only in the tool's output, and that was "
            "not recorded; stop hiding outputs"
        )


def _read_chain(span: Span, given: Any, returned: Any) -> None:
    """A chain's values are whatever its framework passes around, so few are the user's words."""
    span.input_messages = _payloads.question(given)
    span.output_messages = _payloads.answer(returned)
    span.events += _payloads.notes(returned)
    if span.status == "paused" and span.name == _REVIEW:
        span.events += _payloads.held_for_review(given)
    if span.input_messages is None and given is not None:
        span.attributes["input.value"] = given
    if span.output_messages is None and returned is not None:
        span.attributes["output.value"] = returned


def _read_retrieval(span: Span) -> None:
    documents = [
        {
            key.removeprefix("document."): text
            for key, text in fields.items()
            if not is_withheld(text)
        }
        for fields in _take_list(span.attributes, "retrieval.documents")
    ]
    span.attributes["query"] = span.input
    if documents or parse_json(span.output) in ([], {"documents": []}):
        span.attributes["documents"], span.output = documents, None


def _message(fields: dict[str, Any], default_role: str) -> Message:
    role = ROLES.get(str(fields.get("message.role")).lower(), ROLES[default_role])
    parts = _take_list(fields, "message.contents")
    texts = [
        part["message_content.text"]
        for part in parts
        if "message_content.text" in part and part.get("message_content.type", "text") == "text"
    ]
    content = fields.get("message.content")
    if content is None and texts and not any(map(is_withheld, texts)):
        content = "".join(map(str, texts))
    calls = [
        ToolRequest(
            str(call["tool_call.function.name"]),
            take(call, "tool_call.function.arguments"),
            take_text(call, "tool_call.id"),
        )
        for call in _take_list(fields, "message.tool_calls")
    ]
    if name := fields.get("message.function_call_name"):
        calls.append(ToolRequest(str(name), take(fields, "message.function_call_arguments_json")))
    call_id = take_text(fields, "message.tool_call_id")
    return Message(
        "tool" if call_id else role,
        text_or_none(content),
        calls,
        tool_call_id=call_id,
        name=take_text(fields, "message.name"),
    )


def _take_list(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Remove the keys ``prefix.N.rest``, and return them as a list in the order of N."""
    items: dict[int, dict[str, Any]] = {}
    for key in [key for key in attributes if key.startswith(f"{prefix}.")]:
        index, _, rest = key[len(prefix) + 1 :].partition(".")
        if index.isdecimal():
            items.setdefault(int(index), {})[rest] = attributes.pop(key)
    return [items[index] for index in sorted(items)]
