"""OpenLLMetry (Traceloop): numbered message keys, and spans for the steps around model calls.

Its model calls are rewritten as GenAI. Its other spans, which it calls entities, hold a function's
or a LangChain callback's own arguments and result.
"""

import re
from typing import Any

from heeler.plugin import Span, parse_json
from heeler_otel import _step_values
from heeler_otel._attributes import Table, rename_prefix, take, take_list, take_lists, take_text
from heeler_otel._dialects.genai import OPERATION, GenAIDialect, kind_of
from heeler_otel._dialects.genai_older import restore_from_aws_log
from heeler_otel._messages import as_one_reply
from heeler_payloads.values import Json, first

_KIND = "traceloop.span.kind"
_REQUEST_TYPE = "llm.request.type"
_INPUT = "traceloop.entity.input"
_OUTPUT = "traceloop.entity.output"
_MARKS = (
    _KIND,
    _REQUEST_TYPE,
    _INPUT,
    "gen_ai.prompt.0.role",
    "gen_ai.prompt.0.content",
    "gen_ai.completion.0.content",
)
_OPERATION_OF_ENTITY = {
    "workflow": "invoke_workflow",
    "agent": "invoke_agent",
    "tool": "execute_tool",
    "task": "execute_task",
    "handoff": "handoff",
    "session": "execute_task",
    "server": "execute_task",
}
_OPERATION_OF_REQUEST = {"embedding": "embeddings", "aembedding": "embeddings", "rerank": "rerank"}
_RENAMED = Table(
    {
        "gen_ai.request.model": ("llm.request.model",),
        "gen_ai.response.model": ("llm.response.model",),
        "gen_ai.system": ("llm.vendor",),
        "gen_ai.response.finish_reasons": (
            "llm.response.finish_reason",
            "llm.response.stop_reason",
        ),
    }
)
# The prefixes of numbered lists, each under today's name and under its older one.
_PROMPTS = ("gen_ai.prompt", "llm.prompts")
_REPLIES = ("gen_ai.completion", "llm.completions")
_TOOLS = "llm.request.functions"
_LISTS = (*_PROMPTS, *_REPLIES, _TOOLS)
_SESSION_KEYS = tuple(f"traceloop.association.properties.{k}_id" for k in ("session", "thread"))
# What a decorator puts before a function's name, as in "main.<locals>.pay" or "Shop.pay".
_QUALIFIER = r"\A(?:.*<locals>\.)?(?:[A-Z]\w*\.)?"
_OLD_MCP_CALL = "tools/call.mcp"


class OpenLLMetryDialect(GenAIDialect):
    """OpenLLMetry's instrumentations and decorators, and whatever else writes their keys."""

    marks = _MARKS

    def detect(self, span: Span) -> float:
        return 0.0 if span.attributes.keys().isdisjoint(_MARKS) else 0.6

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        entity = attributes.get(_KIND)
        if span.events and entity is not None:
            restore_from_aws_log(span, _INPUT, _OUTPUT)
        if (operation := _operation(span)) is not None:
            attributes[OPERATION] = operation
        _RENAMED.rename(attributes)
        rename_prefix(attributes, "llm.usage.", "gen_ai.usage.")
        if lists := take_lists(attributes, _LISTS):
            _rewrite_lists(lists, attributes)
        given = take(attributes, _INPUT, "gen_ai.task.input")
        returned = take(attributes, _OUTPUT, "gen_ai.task.output")
        super().translate(span)
        if kind_of(attributes) is None:
            span.gaps["steps"] = f"span {span.id} is of the unknown OpenLLMetry kind {entity!r}"
        if span.provider is not None:
            provider = span.provider.lower()
            span.provider = None if provider == "langchain" else provider
        span.session_id = span.session_id or take_text(attributes, *_SESSION_KEYS)

        if span.kind == "tool":
            _read_tool(span, given, returned)
        elif span.kind == "retrieval":
            attributes["query"] = _field_of(given, "query")
            attributes["documents"] = _field_of(returned, "documents")
        elif span.kind in ("agent", "custom"):
            span.name = take_text(attributes, "traceloop.entity.name") or span.name
            _read_step(span, given, returned)


def _operation(span: Span) -> str | None:
    """Infer a span's GenAI operation, or return None if it already states a known one."""
    attributes = span.attributes
    if OPERATION in attributes and kind_of(attributes):
        return None
    if span.name == _OLD_MCP_CALL:
        return "execute_tool"
    if _KIND in attributes and _REQUEST_TYPE not in attributes:
        return _OPERATION_OF_ENTITY.get(str(attributes[_KIND]), "unknown entity")
    if _INPUT in attributes and _REQUEST_TYPE not in attributes:
        return "execute_task"
    return _OPERATION_OF_REQUEST.get(str(attributes.get(_REQUEST_TYPE)), "chat")


def _rewrite_lists(lists: dict[str, list[Json]], attributes: Json) -> None:
    """Add the numbered messages and tools to a span's attributes, as the conventions have them."""
    if tools := lists.get(_TOOLS):
        attributes.setdefault("gen_ai.tool.definitions", tools)
    if prompt := first(lists, *_PROMPTS):
        attributes.setdefault("gen_ai.input.messages", [_message(m, "user") for m in prompt])
    reply = first(lists, *_REPLIES) or []
    # The entries are the blocks of one reply. A second finish reason begins another choice.
    ends = [index for index, fields in enumerate(reply) if "finish_reason" in fields]
    if ends:
        attributes.setdefault("gen_ai.response.finish_reasons", reply[ends[0]]["finish_reason"])
    blocks = reply[: ends[1]] if len(ends) > 1 else reply
    recorded = [fields for fields in blocks if fields.keys() - {"role", "finish_reason"}]
    if recorded:
        reply = as_one_reply([_message(fields, "assistant") for fields in recorded])
        attributes.setdefault("gen_ai.output.messages", reply)


def _message(fields: Json, role: str) -> Json:
    """Return numbered keys as the message of Chat Completions that they stand for."""
    content = fields.get("content", fields.get("user"))
    calls = [
        {key.removeprefix("function."): value for key, value in call.items()}
        for call in take_list(fields, "tool_calls")
    ]
    if name := fields.get("function_call.name"):
        calls.append({"name": name, "arguments": fields.get("function_call.arguments")})
    if content == '""' or (calls and content in ("null", "None")):
        content = ""
    message = {
        "role": role if fields.get("role") in (None, "", "unknown") else fields["role"],
        "content": content,
        "tool_calls": calls or fields.get("tool_calls"),
    }
    for key in ("name", "refusal", "tool_call_id"):
        if key in fields:
            message[key] = fields[key]
    return message


def _read_tool(span: Span, given: Any, returned: Any) -> None:
    name = take_text(span.attributes, "traceloop.entity.name") or span.name.removesuffix(".tool")
    arguments = span.input if given is None else given
    result = span.output if returned is None else returned
    match parse_json(arguments):
        case {"input_str": text} as started:  # LangChain's callback
            arguments = text if started.get("inputs") is None else started["inputs"]
            result = _field_of(result, "output")
        case {"tool_name": _, "arguments": inner}:  # an MCP client
            arguments = inner
        case {"params": {"name": str(name)} as sent} if span.name == _OLD_MCP_CALL:
            arguments = sent.get("arguments") or {}
        case {"args": list(), "kwargs": dict()} | None:  # a decorated function
            name = re.sub(_QUALIFIER, "", name)
    span.name = name
    _step_values.read_tool(span, arguments, result)


def _read_step(span: Span, given: Any, returned: Any) -> None:
    match parse_json(given):
        case {"inputs": inputs, "kwargs": _}:  # LangChain's callback
            given = inputs
            returned = _field_of(returned, "outputs")
        case {"args": list(args), "kwargs": dict(kwargs)}:
            texts = [value for value in (*args, *kwargs.values()) if isinstance(value, str)]
            # A lone text is taken for the question only if it has a space, which an id has not.
            given = texts[0] if len(texts) == 1 and " " in texts[0] else kwargs
    _step_values.read_chain(span, given, returned)


def _field_of(recorded: Any, key: str) -> Any:
    """Return a field of a recorded object, or else the recorded value as it is."""
    value = parse_json(recorded)
    return value.get(key) if isinstance(value, dict) else recorded
