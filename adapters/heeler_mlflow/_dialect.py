"""MLflow's vocabulary, in which each span has a type, its inputs and its outputs, all as JSON.

Autologging records a library's own arguments and return values, so those of a model call are the
provider's request and reply, or else a framework's own messages.
"""

import json
import re
from typing import Any

from heeler.plugin import OUTPUT_TOOL, Event, Run, Span, SpanKind, parse_json
from heeler_otel.otlp import read_chain, read_raw_reply, read_tool, set_prompt
from heeler_payloads import (
    QUESTION_KEYS,
    as_reply,
    describe_request,
    is_by_model,
    is_entry,
    pieces_in,
    prompt_of,
    read_prompt,
    read_reply,
    read_usage,
    tool_names,
)
from heeler_payloads.langchain import document_of
from heeler_payloads.langgraph import note_calls
from heeler_payloads.values import Json, first, label, listed, mapping, objects

_TYPE = "mlflow.spanType"
_CHUNK = "mlflow.chunk.item."
_KINDS: dict[str, SpanKind] = {
    "AGENT": "agent",
    "CHAT_MODEL": "llm",
    "EMBEDDING": "embedding",
    "EVALUATOR": "evaluation",
    "GUARDRAIL": "guardrail",
    "LLM": "llm",
    "MEMORY": "memory",
    "RERANKER": "reranking",
    "RETRIEVER": "retrieval",
    "TOOL": "tool",
}
# Users may invent span types. A type with one of these words may be a call, and gives a gap.
_CALL_WORDS = ("ACTION", "CALL", "FUNCTION", "LLM", "MCP", "MODEL", "TOOL")
# Autologging gives these methods the type of a model call, though they call no model.
_NO_MODEL_CALLS = ("._prepare_chat_with_tools", ".count_tokens")
# MLflow adds its own attributes to the spans that it receives in these vocabularies.
_OTHER_VOCABULARIES = (
    "ai.operationId", "gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind",
)  # fmt: skip
_REPR = re.compile(r"NOT_GIVEN|<.* at 0x[0-9a-fA-F]+>+|<bound method .*>")


class MlflowDialect:
    """MLflow Tracing."""

    marks = ("mlflow.",)

    def detect(self, span: Span) -> float:
        if span.attributes.keys().isdisjoint((_TYPE, "mlflow.traceRequestId")):
            return 0.0
        return 0.85 if span.attributes.keys().isdisjoint(_OTHER_VOCABULARIES) else 0.1

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        own = {
            key.removeprefix("mlflow."): decoded(attributes.pop(key))
            for key in list(attributes)
            if key.startswith("mlflow.")
        }
        given = own.get("spanInputs")
        returned = own.get("spanOutputs")
        kind = str(own.get("spanType") or "UNKNOWN").upper()
        span.kind = "custom" if span.name.endswith(_NO_MODEL_CALLS) else _KINDS.get(kind, "custom")
        thread = label(parse_json(attributes.get("metadata")), "thread_id")
        span.session_id = parse_json(span.session_id) or thread
        chunks = [event for event in span.events if event.name.startswith(_CHUNK)]
        span.events = [event for event in span.events if not event.name.startswith(_CHUNK)]
        if span.kind == "llm":
            _read_model_call(span, given, _reply_of(span, returned, chunks), own)
        elif span.kind == "tool":
            read_tool_span(span, given, returned)
        elif span.kind == "agent":
            read_chain(span, given, returned)
        else:
            _read_step(span, given, returned)
        if span.kind in ("llm", "agent"):
            _read_usage(span, own)
        if kind not in _KINDS and any(word in kind for word in _CALL_WORDS):
            span.gaps["steps"] = (
                f"the span {span.name!r} has the type {kind!r}, which may be a call; give it the "
                "type TOOL or CHAT_MODEL"
            )


def decoded(value: Any) -> Any:
    """Read an attribute. MLflow writes even a name or a number as JSON."""
    try:
        return json.loads(value)
    except (TypeError, ValueError, RecursionError):
        return value


def read_tool_span(span: Span, given: Any, returned: Any) -> None:
    """Read a tool. Several integrations name its span after a method, with the tool beside it."""
    attributes = {key: parse_json(value) for key, value in span.attributes.items()}
    span.kind = "tool"
    named = label(attributes, "name") if "." in span.name else None
    span.name = label(attributes, "tool_name") or named or span.name
    span.call_id = label(attributes, "tool_call_id", "tool_id")
    span.input_messages = span.output_messages = None
    read_tool(span, given, returned)


def _read_step(span: Span, given: Any, returned: Any) -> None:
    if span.kind == "custom":
        read_chain(span, given, returned)
    span.input = given
    span.output = returned
    if span.kind == "retrieval" and isinstance(returned, list):
        span.attributes["documents"] = [document_of(found) or found for found in returned]
        span.output = None


def _reply_of(span: Span, returned: Any, chunks: list[Event]) -> Any:
    """Return a model call's reply.

    Of a stream, release 2 keeps only the text as the output. The pieces are in numbered events.
    """
    pieces = pieces_in([decoded(chunk.attributes.get("mlflow.chunk.value")) for chunk in chunks])
    if not pieces or isinstance(returned, dict):
        return returned
    if chunks[0].name == f"{_CHUNK}0":
        return pieces
    span.gaps["steps"] = (
        f"the model call {span.name!r} lost the start of its stream, which may have asked for "
        "tools; upgrade MLflow, or raise OTEL_SPAN_EVENT_COUNT_LIMIT"
    )
    return returned


def _read_model_call(span: Span, given: Any, returned: Any, own: Json) -> None:
    attributes = {key: parse_json(value) for key, value in span.attributes.items()}
    span.model = label(own, "llm.model") or label(attributes, "model", "model_name")
    span.provider = label(own, "llm.provider")
    request = _request_in(given)
    describe_request(span, request)
    prompt = objects(request.get("messages"))
    if any("blocks" in message for message in prompt):
        _read_llamaindex_call(span, prompt, mapping(returned))
    elif any(message.get("kind") == "request" for message in prompt):
        _read_pydantic_ai_call(span, request, returned)
    else:
        _read_provider_call(span, request, returned, listed(own.get("chat.messages")))
    offered = [*(span.tools_offered or ()), *tool_names(own.get("chat.tools"))]
    span.tools_offered = [name for name in dict.fromkeys(offered) if not _is_repr(name)] or None
    span.usage = span.usage or read_usage(attributes.get("usage"))


def _read_provider_call(span: Span, request: Json, returned: Any, exchange: list[Any]) -> None:
    """Read a provider's own request and reply.

    Release 2 also has the whole ``exchange`` in OpenAI's form, which is the fallback.
    """
    stated_reply = exchange[-1] if exchange and is_by_model(exchange[-1]) else None
    stated_prompt = exchange[:-1] if stated_reply else exchange
    if prompt := prompt_of(request) or stated_prompt:
        set_prompt(span, read_prompt(prompt))
    if reply := as_reply(returned) or as_reply(stated_reply):
        read_raw_reply(span, reply)
    elif returned is not None:
        read_reply(span, returned)  # which reports that the reply is in no known form


def _read_llamaindex_call(span: Span, prompt: list[Json], response: Json) -> None:
    from heeler_llamaindex import dumps

    run = Run(id=span.id, spans=[span], gaps=span.gaps)  # so the reader's gaps land on the span
    span.input_messages = dumps.read_messages(prompt, run)
    if "message" in response:
        span.output_messages = dumps.read_messages([response["message"]], run)
        dumps.read_raw(span, objects([response.get("raw")]), response.get("additional_kwargs"))


def _read_pydantic_ai_call(span: Span, request: Json, response: Any) -> None:
    from heeler_pydantic_ai import dumps

    parameters = request.get("model_request_parameters")
    set_prompt(span, dumps.read_prompt(request["messages"], parameters))
    span.tools_offered = dumps.tools_offered(parameters, span.provider)
    if "parts" in mapping(response):
        dumps.read_response(span, response)
        outputs = tool_names(mapping(parameters).get("output_tools"))
        calls = (call for message in span.output_messages or () for call in message.tool_calls)
        note_calls(span, OUTPUT_TOOL, [call for call in calls if call.name in outputs])


def _request_in(given: Any) -> Json:
    """Return a call's arguments in the form of a provider's request."""
    if not isinstance(given, dict) or is_entry(given):
        return {"messages": given}
    arguments = mapping(parse_json(given.get("body"))) | mapping(given.get("kwargs")) | given
    request = {key: value for key, value in arguments.items() if not _is_repr(value)}
    return request if prompt_of(request) else request | {"messages": first(given, *QUESTION_KEYS)}


def _is_repr(value: Any) -> bool:
    """Recognise what MLflow records for a value that is not JSON, such as a function."""
    return isinstance(value, str) and bool(_REPR.fullmatch(value))


def _read_usage(span: Span, own: Json) -> None:
    """Add MLflow's cost, and its counts if the provider's fuller ones are absent."""
    span.usage = span.usage or read_usage(own.get("chat.tokenUsage"), includes_cache=True)
    priced = read_usage(own.get("llm.cost"))
    if span.usage and priced and span.usage.cost_usd is None:
        span.usage.cost_usd = priced.cost_usd
