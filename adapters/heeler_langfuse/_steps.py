"""WRITE THIS DOCSTRING."""

import re
from collections.abc import Container
from typing import Any

from heeler.plugin import ANSWER_KEYS, Message, Span, as_text, parse_literal
from heeler_langfuse._fields import decoded_mapping
from heeler_langfuse._generations import mended, reply_in, unwrapped_arguments
from heeler_payloads import (
    QUESTION_KEYS,
    is_reply,
    is_said,
    langgraph,
    mcp_failed,
    read_messages,
    read_tool_result,
)
from heeler_payloads.langchain import arguments_of
from heeler_payloads.langgraph import tool_message_in
from heeler_payloads.values import Json, label

# FORMER MODULE _chains: What a trace, or a step around others, was asked and what it answered.

_QUESTION_KEYS = ("messages", *QUESTION_KEYS)
_ANSWER_KEYS = (*ANSWER_KEYS, "messages")
_PYTHON_OBJECT = r"[A-Z][\w.]*\(\w*[=)]|<[\w.]+(?: object|>\Z)|\w+=['\"\[]|\{'|\[\{'"


def read_chain(span: Span, given: Any, returned: Any, *, speaks: bool) -> None:
    """Only a step that ``speaks`` for an agent has the user's words: others pass anything on."""
    if span.kind != "agent":
        span.input, span.output = given, returned
    if speaks:
        span.input_messages = span.input_messages or question(given)
        if span.status == "ok":
            span.output_messages = span.output_messages or answer(returned)
    if isinstance(returned, dict) and "messages" in returned:
        span.events += [e for e in langgraph.notes_in(returned) if e not in span.events]
    langgraph.read_bad_ending(span, returned)
    # After a pause in another node, some of the calls may have run.
    if span.status == "paused" and span.name == langgraph.REVIEW_NODE:
        span.events += langgraph.held_for_review(given)


def question(given: Any) -> list[Message] | None:
    value = _under(unwrapped_arguments(given), _QUESTION_KEYS)
    if is_said(value):
        value = [value]
    if isinstance(value, list):
        users = [
            message for message in read_messages(mended(value)).messages if message.role == "user"
        ]
        return users[-1:] or None
    return [Message("user", value)] if is_words(value) else None


def answer(returned: Any) -> list[Message] | None:
    if isinstance(returned, dict) and returned.get("structured_response") is not None:
        return [Message("assistant", as_text(returned["structured_response"]))]
    value = _under(returned, _ANSWER_KEYS)
    if is_words(value):
        return [Message("assistant", value)]
    if (
        (reply := reply_in(value))
        and reply.said
        and (messages := read_messages(reply.said[-1:], "assistant").messages)
    ):
        last = messages[-1]
        return [last] if last.role == "assistant" and last.content and not last.tool_calls else None
    return None


def holds_messages(value: Any) -> bool:
    return reply_in(_under(value, _ANSWER_KEYS)) is not None


def is_words(value: Any) -> bool:
    return isinstance(value, str) and bool(value) and not re.match(_PYTHON_OBJECT, value)


def _under(value: Any, keys: tuple[str, ...]) -> Any:
    """Follow the first of the keys inwards, for as long as there is one."""
    while isinstance(value, dict) and not (is_said(value) or is_reply(value)):
        if (key := next((key for key in keys if value.get(key)), None)) is None:
            break
        value = value[key]
    return value


# FORMER MODULE _tools: Tools and retrievers, which earlier SDKs record as plain spans.

_DECLARES_A_TOOL = r"(?i)(?:running tool:|execute_tool |ai\.toolCall |tool(?:[ _-]?call)?:) *(?=\S)"
_MAY_NAME_A_TOOL = r"(?i)(?:tool(?:[ _-]?(?:call|use))?|function|call|execute)[ _./:-]+"
_TEXT_KEYS = ("page_content", "pageContent", "content", "text")
_DOCUMENT_KEYS = ("documents", "docs", "results", "chunks", "nodes", "matches", "context")


def tool_name(name: str, requested: Container[str]) -> str | None:
    """Return the tool that a name declares, or that it names if a model asked for it."""
    if name in requested:
        return name
    if prefix := re.match(_DECLARES_A_TOOL, name):
        return name[prefix.end() :]
    prefix = re.match(_MAY_NAME_A_TOOL, name)
    return name[prefix.end() :] if prefix and name[prefix.end() :] in requested else None


def read_tool(span: Span, given: Any, returned: Any, metadata: Json) -> None:
    """Complete a tool span, keeping what a dialect has read already."""
    span.call_id = span.call_id or label(metadata, "tool_call_id", "toolCallId")
    if span.input is None:
        span.input = _arguments(span, given)
    failed = mcp_failed(returned)
    if fields := tool_message_in(returned):
        result = read_tool_result(fields)
        span.call_id, failed = span.call_id or result.tool_call_id, result.status == "error"
        returned = result.content
    if span.output is None:
        span.output = returned
    if failed and span.status == "ok":
        span.status, span.error = "error", as_text(span.output)


def read_retrieval(span: Span, given: Any, returned: Any) -> None:
    if span.input is None:
        span.input = unwrapped_arguments(given)
    if span.attributes.get("documents") is None and returned is not None:
        holder = decoded_mapping(returned)
        found = next((holder[key] for key in _DOCUMENT_KEYS if key in holder), returned)
        span.attributes["documents"] = [
            _document(item) for item in (found if isinstance(found, list) else [found])
        ]


def are_documents(returned: Any) -> bool:
    first = arguments_of(returned[0]) if isinstance(returned, list) and returned else None
    return isinstance(first, dict) and any(key in first for key in _TEXT_KEYS[:2])


def _document(item: Any) -> Any:
    item = arguments_of(item)
    if not isinstance(item, dict):
        return item
    item = {key: value for key, value in item.items() if key != "node"} | decoded_mapping(
        item.get("node")
    )
    key = next((key for key in _TEXT_KEYS if item.get(key) is not None), None)
    rest = {name: value for name, value in item.items() if name not in (key, "type")}
    return rest | {"content": item[key] if key else as_text(item)}


def _arguments(span: Span, given: Any) -> Any:
    if isinstance(given, str) and given.startswith("{'"):
        return parse_literal(given)  # LangChain's handlers log str() of the arguments
    match given:
        case {"type": "tool_call", "args": dict() as arguments}:
            span.call_id = span.call_id or label(given, "id")
            return arguments
        case {"args": list() as positional, "kwargs": named} if len(given) == 2:
            # With their names unknown they are no object, so the model's request speaks for them.
            return (
                [*positional, *([named] if named else ())] if positional else decoded_mapping(named)
            )
    return given
