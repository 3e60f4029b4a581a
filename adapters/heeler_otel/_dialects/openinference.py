"""The OpenInference vocabulary, which flattens lists into numbered keys.

A model call's numbered messages lose the provider's own tools and each result's error flag. So the
raw request and reply, in ``input.value`` and ``output.value``, are read wherever the span has them.
"""

import re
from typing import Any, NamedTuple

from heeler.plugin import Message, Span, SpanKind, ToolRequest, parse_json
from heeler_otel import _step_values
from heeler_otel._attributes import (
    Table,
    is_withheld,
    take,
    take_list,
    take_lists,
    take_text,
    take_usage,
    text_or_none,
)
from heeler_otel._dialects import adk
from heeler_otel._dialects.genai import OPERATION, GenAIDialect, kind_of
from heeler_otel._dialects.genai_older import restore_from_aws_log
from heeler_otel._messages import read_raw_reply, set_prompt
from heeler_otel._offered_tools import HostedTool, read_offered_tools, report_hosted
from heeler_otel._repeated_prompts import keep_prompt, split_prompt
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

_KIND = "openinference.span.kind"
_PROMPT = "llm.input_messages"
_REPLY = "llm.output_messages"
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
_FIELDS = Table(
    {
        "model": ("llm.model_name", "embedding.model_name", "decision.model_name"),
        "provider": ("llm.provider", "llm.system", "decision.provider", "decision.system"),
        "finish_reason": ("llm.finish_reason",),
    }
)
# The fields that may be filled in from GenAI attributes on the same span.
_GENAI_FIELDS = (
    "model", "provider", "usage", "finish_reason", "response_id", "call_id", "input", "output",
    "input_messages", "output_messages", "tools_offered",
)  # fmt: skip
# The LlamaIndex instrumentation marks this helper as a model call, though it calls no model.
_NOT_A_MODEL_CALL = "._prepare_chat_with_tools"
_CLAUDE_AGENT = "ClaudeAgentSDK."
_HANDOFF = "handoff to "
# The OpenAI Agents SDK's result for a handoff, which has no tool span to say how it ended.
_HANDOFF_RESULT = '{"assistant": "'
_CHAT_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id"}
_RESULT_KEYS = ("message.tool_call_id", "message.name", "message.content")


class OpenInferenceDialect:
    """OpenInference, as Arize Phoenix and its instrumentors write it."""

    marks = (_KIND,)

    def detect(self, span: Span) -> float:
        return 0.8 if _KIND in span.attributes else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        stated_kind = str(attributes[_KIND]).upper()
        if span.name.endswith(_NOT_A_MODEL_CALL):
            take(attributes, "input.value", "output.value")  # each prints the next call's prompt
        else:
            span.kind = _kind_of(stated_kind, attributes)
        if span.kind == "custom" and stated_kind not in _KINDS:
            span.gaps["steps"] = (
                f"span {span.id} is of the unknown OpenInference kind {stated_kind!r}; upgrade "
                "Heeler"
            )
        _FIELDS.move_to_fields(span)
        if span.events and span.kind != "llm":
            restore_from_aws_log(span, "input.value", "output.value")
        take(attributes, "input.mime_type", "output.mime_type")
        lists = take_lists(attributes, (_PROMPT, _REPLY))
        recorded = _Recorded(
            given=take(attributes, "input.value"),
            returned=take(attributes, "output.value"),
            prompt=lists.get(_PROMPT, []),
            reply=lists.get(_REPLY, []),
        )
        span.usage = take_usage(attributes, "llm.token_count.", "llm.cost.total")
        _READERS.get(span.kind, _read_other)(span, recorded)
        if stated_kind == "DECISION":
            _read_decision(span)
        elif span.kind in ("llm", "tool") and kind_of(attributes) == span.kind:
            _complete_from_genai(span)


class _Recorded(NamedTuple):
    """The content that a span of any kind may have."""

    given: Any
    returned: Any
    prompt: list[Json]
    """The numbered messages, each as the keys that follow its number."""
    reply: list[Json]


def _kind_of(stated_kind: str, attributes: Json) -> SpanKind:
    """Return a span's kind. A span marked UNKNOWN or CHAIN is a tool if its other keys say so."""
    kind = _KINDS.get(stated_kind, "custom")
    is_tool = attributes.get(OPERATION) == "execute_tool" or (
        stated_kind != "CHAIN" and "tool.name" in attributes
    )
    return "tool" if is_tool and kind == "custom" else kind


def _read_tool(span: Span, recorded: _Recorded) -> None:
    attributes = span.attributes
    name = take_text(attributes, "tool.name", "gen_ai.tool.name")
    if name is None and span.name.startswith(_HANDOFF):
        # The OpenAI Agents SDK's span lacks the name of the tool, which the model's reply has.
        if recorded.returned is not None:
            span.kind = "custom"
            return
        name = "transfer_to_" + re.sub(r"\W", "_", span.name.removeprefix(_HANDOFF)).lower()
    if name == adk.MERGED_TOOLS:
        span.kind = "custom"
        return
    span.name = name or span.name
    span.call_id = take_text(attributes, "tool.id", "tool_call.id")
    _step_values.read_tool(span, recorded.given, recorded.returned)
    if adk.EVENT_ID in attributes and isinstance(result := parse_json(recorded.returned), dict):
        adk.read_result(span, result.get("response", result))


def _read_chain(span: Span, recorded: _Recorded) -> None:
    _step_values.read_chain(span, recorded.given, recorded.returned)
    if "crew_id" in span.attributes:  # CrewAI has the task only in its output
        task = first(parse_json(recorded.returned), "description")
        if isinstance(task, str):
            span.input_messages = [Message("user", task)]
    if span.kind == "agent":
        # The Claude Agent SDK has no spans for model calls, nor for a tool call that was refused.
        with_calls = [m for m in _read_numbered(recorded.reply, "assistant") if m.tool_calls]
        if with_calls:
            span.output_messages = with_calls + (span.output_messages or [])
    if span.name.startswith(_CLAUDE_AGENT) and span.usage is None and span.status == "ok":
        span.gaps["usage"] = (
            "OpenInference records no usage for the Claude Agent SDK's sub-agents; read Claude "
            "Code's session folder instead"
        )


def _read_retrieval(span: Span, recorded: _Recorded) -> None:
    _read_other(span, recorded)
    documents = [
        {key.removeprefix("document."): v for key, v in fields.items() if not is_withheld(v)}
        for fields in take_list(span.attributes, "retrieval.documents")
    ]
    span.attributes["query"] = span.input
    if documents or parse_json(span.output) in ([], {"documents": []}):
        span.attributes["documents"] = documents
        span.output = None


def _read_other(span: Span, recorded: _Recorded) -> None:
    span.input = recorded.given
    span.output = recorded.returned


def _read_model_call(span: Span, recorded: _Recorded) -> None:
    request = parse_json(recorded.given)
    hosted = _read_parameters(span, request)
    _read_prompt(span, recorded, request)
    _read_reply(span, recorded, hosted)


_READERS = {
    "llm": _read_model_call,
    "tool": _read_tool,
    "agent": _read_chain,
    "custom": _read_chain,
    "retrieval": _read_retrieval,
}


def _read_parameters(span: Span, request: Any) -> tuple[HostedTool, ...]:
    """Read all that a model call was given but its prompt, and return the provider's own tools."""
    parameters = mapping(parse_json(span.attributes.get("llm.invocation_parameters")))
    describe_request(span, parameters | {"tools": None, "functions": None})
    schemas = [tool.get("tool.json_schema") for tool in take_list(span.attributes, "llm.tools")]
    definitions = schemas or first(parameters, "tools") or first(request, "tools")
    hosted = read_offered_tools(span, definitions)
    if span.tools_offered is None:
        describe_request(span, request if is_request(request) else parameters)
    return hosted


def _read_prompt(span: Span, recorded: _Recorded, request: Any) -> None:
    if not _read_raw_prompt(span, request, recorded.prompt):
        known, added = split_prompt(recorded.prompt, "numbered")
        messages = known + _read_numbered(added, "user")
        keep_prompt(span, recorded.prompt, "numbered", messages)
        span.input_messages = messages
    if not span.input_messages:  # a plain completion has no messages, only its two texts
        span.input = recorded.given
        span.input_messages = _step_values.find_question(request)
    for message in span.input_messages or ():
        if message.tool_call_id and str(message.content).startswith(_HANDOFF_RESULT):
            message.status = "ok"


def _read_raw_prompt(span: Span, request: Any, numbered: list[Json]) -> bool:
    """Read the prompt from the raw request if that is the better source, and say whether it was."""
    if is_conversation(request):
        request = {"messages": request}
    if not is_request(request) or (numbered and _is_plain_chat(request)):
        return False
    entries = prompt_of(request)
    known, added = split_prompt(entries, "raw")
    reading = read_prompt(added, after=known)
    if (reading.gaps and numbered) or not reading.messages:
        return False
    if reading.has_only_messages:
        keep_prompt(span, entries, "raw", reading.messages)
    set_prompt(span, reading, known=len(known))
    # Some instrumentors keep only the messages, and have the instructions among the numbered.
    has_instructions = numbered and numbered[0].get("message.role") == "system"
    if has_instructions and reading.messages[0].role != "system":
        span.input_messages = _read_numbered(numbered[:1], "system") + reading.messages
    return True


def _is_plain_chat(request: Json) -> bool:
    """Say whether a request has only text and calls, so that the quicker numbered keys will do."""
    messages = request.get("messages")
    return isinstance(messages, list) and all(
        isinstance(message, dict) and _is_only_text(message) for message in messages
    )


def _is_only_text(message: Json) -> bool:
    if any(map(message.get, message.keys() - _CHAT_KEYS)):
        return False
    content = message.get("content")
    return content is None or isinstance(content, str)


def _read_reply(span: Span, recorded: _Recorded, hosted: tuple[HostedTool, ...]) -> None:
    numbered = _read_numbered(recorded.reply, "assistant")
    returned = parse_json(recorded.returned)
    # Some instrumentors write only the reply's words there, and those may look like anything.
    is_only_words = any(message.content == recorded.returned for message in numbered)
    # A call that raised may have the empty reply that it began with.
    if span.status != "error" and not is_only_words and (raw := _raw_reply(returned)):
        read_raw_reply(span, raw)
        # LangChain's own message stands in for the reply, and leaves out calls to a shell.
        is_langchains = "generations" in mapping(returned)
        hosted = tuple(tool for tool in hosted if is_langchains and tool.kind == "shell")
    advice = "record the run with heeler.capture(), or let output.value have the whole reply"
    report_hosted(span, [tool.kind for tool in hosted], advice)
    if not span.output_messages or _count_calls(span.output_messages) < _count_calls(numbered):
        span.output_messages = numbered or span.output_messages
    if recorded.returned is not None:  # LangChain's instrumentor leaves out empty arguments
        for message in numbered:
            for call in message.tool_calls:
                call.arguments = {} if call.arguments is None else call.arguments
    if span.output_messages is None:
        span.output = recorded.returned
        span.output_messages = _step_values.find_answer(returned)


def _raw_reply(returned: Any) -> Reply | None:
    # LlamaIndex has the provider's response inside its own.
    if response := reply_in(returned) or reply_in(first(returned, "raw")):
        return response
    return as_reply(returned) if is_message(returned) or is_conversation(returned) else None


def _count_calls(messages: list[Message]) -> int:
    return sum(len(message.tool_calls) for message in messages)


def _read_numbered(messages: list[Json], default_role: str) -> list[Message]:
    """Read messages, each given as the keys that follow its number. They are left unchanged."""
    return [
        _message(part, default_role)
        for fields in messages
        for part in _split_off_result(dict(fields))
    ]


def _split_off_result(fields: Json) -> list[Json]:
    """Return a message's keys, as two messages if a tool's result is mixed into them.

    ADK's instrumentor gives the last of several results the number of the message after it.
    """
    has_result = "message.tool_call_id" in fields and "message.content" in fields
    if not (has_result and ROLES.get(str(fields.get("message.role"))) in ("assistant", "user")):
        return [fields]
    result = {key: fields.pop(key) for key in _RESULT_KEYS if key in fields}
    return [result, fields] if len(fields) > 1 else [result]


def _message(fields: Json, default_role: str) -> Message:
    role = ROLES.get(str(fields.get("message.role")).lower(), ROLES[default_role])
    content = fields.get("message.content")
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
        text_or_none(_text_of_parts(fields) if content is None else content),
        calls,
        tool_call_id=call_id,
        name=take_text(fields, "message.name"),
    )


def _text_of_parts(fields: Json) -> str | None:
    texts = [
        part["message_content.text"]
        for part in take_list(fields, "message.contents")
        if "message_content.text" in part and part.get("message_content.type", "text") == "text"
    ]
    # Content that is a list of texts is numbered too, with nothing after the number.
    texts += [part[""] for part in take_list(fields, "message.content") if "" in part]
    return "".join(map(str, texts)) if texts and not any(map(is_withheld, texts)) else None


def _read_decision(span: Span) -> None:
    """Read the usage of a decision model, which has no part in the conversation."""
    counts = {
        f"{side}_tokens": take(span.attributes, f"decision.token_count.{side}")
        for side in ("input", "output")
    }
    span.usage = read_usage(counts) or span.usage
    span.usage_is_total = True
    if span.usage is None and span.status == "ok":
        span.gaps["usage"] = f"the decision model of span {span.id} reported no token usage"


def _complete_from_genai(span: Span) -> None:
    """Fill a span's empty fields from its GenAI attributes.

    Some instrumentors only add their keys to a span that a framework wrote as GenAI.
    """
    other = Span(id=span.id, kind="custom", name="", attributes=span.attributes, events=span.events)
    GenAIDialect().translate(other)
    if span.output_messages is None:
        span.gaps |= other.gaps
    if span.status == "ok" and other.status == "error":
        span.status = "error"
        span.error = other.error or text_or_none(span.output)
    span.events = other.events
    for field in _GENAI_FIELDS:
        if getattr(span, field) is None:
            setattr(span, field, getattr(other, field))
