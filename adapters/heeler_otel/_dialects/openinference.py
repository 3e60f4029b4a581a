"""WRITE THIS DOCSTRING."""

import re
from typing import Any

from heeler.plugin import Message, Span, SpanKind, ToolRequest, parse_json
from heeler_otel import _steps
from heeler_otel._attributes import (
    is_withheld,
    take,
    take_list,
    take_text,
    take_usage,
    text_or_none,
)
from heeler_otel._dialects import adk as _adk
from heeler_otel._dialects.genai import GenAIDialect, kind_of
from heeler_otel._genai_events import restore_moved
from heeler_otel._messages import read_raw_reply, set_prompt
from heeler_otel._offered import offer, report_hosted
from heeler_payloads import (
    ROLES,
    Reply,
    as_reply,
    describe_request,
    is_conversation,
    is_message,
    is_request,
    prompt_of,
    read_prompt,
    read_usage,
    reply_in,
)
from heeler_payloads.values import Json, first, mapping

# FORMER MODULE _openinference_messages: OpenInference's model calls.
#
# Their messages are flattened into numbered keys, which lose the provider's own tools and each
# result's flag. So the raw request and reply are read wherever the span has them too.

# The OpenAI Agents SDK's result for a handoff, which has no tool span to say how it ended.
_HANDED_OFF = '{"assistant": "'
_CHAT_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id"}
_RESULT_KEYS = ("message.tool_call_id", "message.name", "message.content")


def read_model_call(
    span: Span, prompt: list[Json], reply: list[Json], given: Any, returned: Any
) -> None:
    attributes = span.attributes
    request = parse_json(given)
    parameters = mapping(parse_json(attributes.get("llm.invocation_parameters")))
    describe_request(span, parameters | {"tools": None, "functions": None})
    schemas = [tool.get("tool.json_schema") for tool in take_list(attributes, "llm.tools")]
    hosted = offer(span, schemas or first(parameters, "tools") or first(request, "tools"))
    if span.tools_offered is None:
        describe_request(span, request if is_request(request) else parameters)

    if not _read_raw_prompt(span, request, prompt):
        span.input_messages = read_numbered(prompt, "user") or None
    if not span.input_messages:  # a plain completion has no messages, only its two texts
        span.input, span.input_messages = given, _steps.question(request)
    for message in span.input_messages or ():
        if message.tool_call_id and str(message.content).startswith(_HANDED_OFF):
            message.status = "ok"

    said = read_numbered(reply, "assistant")
    # A call that raised may have the empty reply that it began with.
    if span.status != "error" and (raw := _raw_reply(returned, said)) is not None:
        read_raw_reply(span, raw)
        # LangChain's own message stands in for the reply, and leaves out calls to a shell.
        is_langchains = "generations" in mapping(parse_json(returned))
        hosted = tuple(tool for tool in hosted if is_langchains and tool.kind == "shell")
    advice = "record the run with heeler.capture(), or let output.value have the whole reply"
    report_hosted(span, [tool.kind for tool in hosted], advice)
    if not span.output_messages or _count_calls(span.output_messages) < _count_calls(said):
        span.output_messages = said or span.output_messages
    if returned is not None:  # content is on, and the LangChain instrumentor leaves out a {}
        for call in (call for message in said for call in message.tool_calls):
            call.arguments = {} if call.arguments is None else call.arguments
    if span.output_messages is None:
        span.output, span.output_messages = returned, _steps.answer(parse_json(returned))


def read_numbered(messages: list[Json], role: str) -> list[Message]:
    """Read messages, each given as the keys that follow its number."""
    return [_message(fields, role) for keys in messages for fields in _untangled(keys)]


def _read_raw_prompt(span: Span, request: Any, numbered: list[Json]) -> bool:
    """Some instrumentors keep only the messages, and have the instructions among the numbered."""
    if is_conversation(request):
        request = {"messages": request}
    if not is_request(request) or (numbered and _is_plain_chat(request)):
        return False
    reading = read_prompt(prompt_of(request))
    if reading.gaps or not reading.messages:
        return False
    if reading.messages[0].role != "system":
        system = [fields for fields in numbered[:1] if fields.get("message.role") == "system"]
        reading.messages[:0] = read_numbered(system, "system")
    set_prompt(span, reading)
    return True


def _is_plain_chat(request: Json) -> bool:
    """The numbered keys have all of such messages, and are quicker to read."""
    messages = request.get("messages")
    return isinstance(messages, list) and all(
        isinstance(message, dict) and _is_only_text(message) for message in messages
    )


def _is_only_text(message: Json) -> bool:
    has_more = any(message[key] for key in message.keys() - _CHAT_KEYS)
    return not has_more and isinstance(message.get("content"), str | None)


def _raw_reply(returned: Any, said: list[Message]) -> Reply | None:
    """Others write only the reply's words there, and a structured answer may look like anything."""
    if any(message.content == returned for message in said):
        return None
    value = parse_json(returned)
    # LlamaIndex has the provider's response inside its own.
    whole = reply_in(value) or reply_in(mapping(value).get("raw"))
    return whole or (as_reply(value) if is_message(value) or is_conversation(value) else None)


def _count_calls(messages: list[Message]) -> int:
    return sum(len(message.tool_calls) for message in messages)


def _untangled(fields: Json) -> list[Json]:
    """ADK's instrumentor gives the last of several results the number of the message after it."""
    tangled = "message.tool_call_id" in fields and "message.content" in fields
    if not (tangled and ROLES.get(str(fields.get("message.role"))) in ("assistant", "user")):
        return [fields]
    result = {key: fields.pop(key) for key in _RESULT_KEYS if key in fields}
    return [result, fields] if len(fields) > 1 else [result]


def _message(fields: Json, default_role: str) -> Message:
    role = ROLES.get(str(fields.get("message.role")).lower(), ROLES[default_role])
    parts = take_list(fields, "message.contents")
    texts = [
        part["message_content.text"]
        for part in parts
        if "message_content.text" in part and part.get("message_content.type", "text") == "text"
    ]
    texts += [part[""] for part in take_list(fields, "message.content") if "" in part]
    content = fields.get("message.content")
    if content is None and texts and not any(map(is_withheld, texts)):
        content = "".join(map(str, texts))
    calls = [
        ToolRequest(
            str(call["tool_call.function.name"]),
            take(call, "tool_call.function.arguments"),
            take_text(call, "tool_call.id"),
        )
        for call in take_list(fields, "message.tool_calls")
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


# FORMER MODULE _openinference: The OpenInference vocabulary, which flattens lists into numbered keys.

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
