"""Reading a run's inputs and outputs into its span, whether the run is live or was uploaded.

A run is JSON. It has "id", "name" and "run_type", and may have "inputs", "outputs", "error" and
"extra": {"metadata": ...}. Its times and its parent are for the caller to set. The inputs and
outputs of an ``llm`` run are in the shape of whatever it wraps, usually a provider's payload.
"""

from typing import Any

import heeler_payloads
from heeler.plugin import ANSWER_KEYS, SESSION_KEYS, Span, SpanKind, as_text
from heeler_payloads import (
    QUESTION_KEYS,
    Reply,
    as_reply,
    is_request,
    mcp_failed,
    read_messages,
    read_request,
)
from heeler_payloads.langchain import arguments_of, document_of
from heeler_payloads.values import Json, first, mapping

_UNREAD_REPLY = (
    "the reply of the model call {name!r} was not seen or not understood, so it may have asked "
    "for tools; read a stream to its end, and return the provider's own response"
)

METADATA_KEYS = (*SESSION_KEYS, "ls_provider", "ls_model_name", "usage_metadata")
"""All that is read of a run's metadata."""
_ADDED_METADATA = (
    "LANGSMITH_", "LANGCHAIN_", "ls_", "lc_versions", "langgraph_", "checkpoint_", "usage_metadata",
)  # fmt: skip

_KINDS: dict[str, SpanKind] = {
    "llm": "llm",
    "tool": "tool",
    "retriever": "retrieval",
    "embedding": "embedding",
    "prompt": "prompt",
}
# Outputs with one of these keys are a state, a completion or an object. They are not taken for the
# answer, which then comes from the model's last reply.
_NO_ANSWER_KEYS = ("messages", "choices", "role", "tool_calls", "object")
# Each column of the service, with its name in LangChain's usage_metadata.
_USAGE_COLUMNS = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "total_tokens": "total_tokens",
    "total_cost": "total_cost",
    "prompt_token_details": "input_token_details",
    "completion_token_details": "output_token_details",
}
_DOCUMENT_LIST_KEYS = ("documents", "output")


def kind_of(run_type: Any, *, outermost: bool) -> SpanKind:
    """Return the kind of span for a type of run. The outermost chain is taken for the agent."""
    return "agent" if outermost and run_type == "chain" else _KINDS.get(run_type, "custom")


def read_inputs(span: Span, run: Json) -> list[Span]:
    """Fill in what a run was given, and return a span for any documents in a model's prompt."""
    _read_metadata(span, run)
    if (inputs := run.get("inputs")) is None:
        return []
    if span.kind == "llm":
        return _read_prompt(span, inputs)
    if span.kind == "agent":
        span.input = _first_text(inputs, QUESTION_KEYS)
    else:
        span.input = inputs
    if span.kind == "retrieval" and (query := _first_text(inputs, (*QUESTION_KEYS, *inputs))):
        span.attributes["query"] = query
    return []


def read_outputs(span: Span, run: Json) -> list[Span]:
    """Fill in how a run ended, and return the steps that a model's provider took inside it."""
    metadata = _read_metadata(span, run)
    outputs = run.get("outputs")
    if error := run.get("error"):
        span.status = "error"
        span.error = as_text(error).partition("\n\nTraceback")[0]
    if span.kind == "llm":
        return _read_reply(span, outputs, metadata.get("usage_metadata"), service_usage(run))
    if outputs is None:
        return []
    result = outputs["output"] if list(outputs) == ["output"] else outputs
    if span.kind == "agent":
        span.output = _answer(outputs)
    elif span.kind == "retrieval" and (documents := _documents(outputs)) is not None:
        span.attributes["documents"] = documents
    elif span.kind == "tool" and result is None:
        span.output = "null"
    else:
        span.output = result
    if span.kind == "tool" and span.status == "ok" and mcp_failed(result):
        span.status = "error"
        span.error = as_text(result)
    return []


def own_metadata(metadata: Json) -> Json:
    """Leave out the settings and the bookkeeping that LangSmith and LangGraph add."""
    return {key: value for key, value in metadata.items() if not key.startswith(_ADDED_METADATA)}


def service_usage(run: Json) -> Json:
    """Return the service's own figures. A chain's are the totals of the runs inside it."""
    return {name: run[column] for column, name in _USAGE_COLUMNS.items() if column in run}


def _read_metadata(span: Span, run: Json) -> Json:
    metadata: Json = (run.get("extra") or {}).get("metadata") or {}
    if session := next(filter(None, map(metadata.get, SESSION_KEYS)), None):
        span.session_id = as_text(session)
    if span.kind == "llm":
        span.provider = _first_text(metadata, ("ls_provider",))
        span.model = _first_text(metadata, ("ls_model_name",)) or span.model
    return metadata


def _first_text(values: Json, keys: tuple[str, ...]) -> str | None:
    return next((values[key] for key in keys if isinstance(values.get(key), str)), None)


def _answer(outputs: Json) -> Any:
    if (text := _first_text(outputs, ANSWER_KEYS)) is not None:
        return text
    if list(outputs) == ["output"] or any(key in outputs for key in _NO_ANSWER_KEYS):
        return None
    return outputs or None


def _documents(outputs: Json) -> list[Any] | None:
    for found in (outputs.get(key) for key in _DOCUMENT_LIST_KEYS):
        if isinstance(found, list):
            return [_document(item) for item in found]
        if isinstance(found, str):
            return [found]
    return None


def _document(item: Any) -> Any:
    item = arguments_of(item)
    match item:
        case [dict() as document, int() | float() as score]:
            return _document(arguments_of(document) | {"score": score})
        case {"type": "Document", "page_content": _} | {"pageContent": _}:
            return document_of(item)
        case {"metadata": {"id": found}} if item.get("id") is None:
            item = item | {"id": found}
    if isinstance(item, dict) and item.get("type") == "Document":
        return {key: value for key, value in item.items() if key != "type"}
    return item


def _read_prompt(call: Span, inputs: Json) -> list[Span]:
    """Fill in what a model was asked. Return a span for any documents new in the prompt."""
    # A function may take the whole request as its one argument.
    inner = next(iter(inputs.values())) if len(inputs) == 1 else None
    return read_request(call, inner if isinstance(inner, dict) and is_request(inner) else inputs)


def _read_reply(call: Span, outputs: Json | None, *usage: Any) -> list[Span]:
    """Fill in a model call, and return the steps that the provider took inside it.

    ``usage`` is what the run states of it elsewhere, the most trusted first.
    """
    reply = _reply_in(outputs)
    if reply is None and call.status == "ok":
        call.gaps["steps"] = _UNREAD_REPLY.format(name=call.name)
    reply = reply or Reply(None)
    fields = mapping(outputs)
    if "usage" not in reply.gaps:  # or else the figures are known to be wrong
        reply.usage += (fields.get("usage_metadata"), fields.get("usage"), *usage)
    if call.status == "error":  # the error already explains why the reply has no end
        reply.is_cut_off = reply.is_incomplete = False
    steps = heeler_payloads.read_reply(call, reply)
    is_streamed = fields.get("object") == "chat.completion.chunk"
    if is_streamed and call.status == "ok" and not (call.finish_reason or call.usage):
        call.status = "incomplete"
    return steps


def has_reply(outputs: Json | None) -> bool:
    """Say whether the whole of a reply can be read."""
    reply = _reply_in(outputs)
    return reply is not None and not read_messages(reply.entries or (), "assistant").gaps


def _reply_in(value: Any) -> Reply | None:
    """Find the reply inside the wrappers that LangSmith and its users put around it."""
    match value:
        case {"choices": [{"message": {"content": ""} as message}], **rest} if not (
            rest.get("id") or first(message, "tool_calls", "function_call")
        ):
            return None  # what LangSmith makes of a stream of which it saw nothing
        case ["assistant", str(text)]:
            return as_reply(text)
    if (reply := as_reply(value)) is not None:
        return reply
    match value:
        case {"message": dict() as inner} | {"messages": [inner]}:
            return _reply_in(inner)
        case {"output": inner, **rest} if set(rest) <= {"usage_metadata"}:
            return _reply_in(inner)
    return None
