"""The inputs and outputs of the observations that are not model calls.

Of a trace or an agent, these are the user's question and the answer, which may be deep inside a
state or a function's arguments. Tools and retrievers, which earlier SDKs record as plain spans, are
recognised here by their names and their results.
"""

import re
from collections.abc import Container
from typing import Any

from heeler.plugin import ANSWER_KEYS, Message, Span, as_text, parse_literal
from heeler_langfuse._fields import decoded_mapping
from heeler_langfuse._generations import repair_messages, reply_in, unwrapped_arguments
from heeler_payloads import (
    QUESTION_KEYS,
    is_entry,
    is_reply,
    langgraph,
    mcp_failed,
    read_messages,
    read_tool_result,
)
from heeler_payloads.langchain import arguments_of
from heeler_payloads.langgraph import tool_message_in
from heeler_payloads.values import Json, label

_QUESTION_KEYS = ("messages", *QUESTION_KEYS)
_ANSWER_KEYS = (*ANSWER_KEYS, "messages")
# The start of a repr, such as "Reply(text=", "<Agent object", "role='user'" or "{'key".
_PYTHON_OBJECT = r"[A-Z][\w.]*\(\w*[=)]|<[\w.]+(?: object|>\Z)|\w+=['\"\[]|\{'|\[\{'"


# A name such as "Tool: search" or "execute_tool search" is always a tool's.
_TOOL_PREFIX = r"(?i)(?:running tool:|execute_tool |ai\.toolCall |tool(?:[ _-]?call)?:) *(?=\S)"
# A name such as "call_search" is a tool's only if a model asked for "search".
_POSSIBLE_TOOL_PREFIX = r"(?i)(?:tool(?:[ _-]?(?:call|use))?|function|call|execute)[ _./:-]+"
_TEXT_KEYS = ("page_content", "pageContent", "content", "text")
_DOCUMENT_KEYS = ("documents", "docs", "results", "chunks", "nodes", "matches", "context")


def read_chain(span: Span, given: Any, returned: Any, *, is_agent: bool) -> None:
    """Read a trace, or a step around others.

    Only an agent's input and output are taken for the user's question and the answer.
    """
    if span.kind != "agent":
        span.input = given
        span.output = returned
    if is_agent:
        span.input_messages = span.input_messages or _question_in(given)
        if span.status == "ok":
            span.output_messages = span.output_messages or _answer_in(returned)
    if isinstance(returned, dict) and "messages" in returned:
        span.events += [e for e in langgraph.notes_in(returned) if e not in span.events]
    langgraph.read_bad_ending(span, returned)
    # After a pause in another node, some of the calls may have run.
    if span.status == "paused" and span.name == langgraph.REVIEW_NODE:
        span.events += langgraph.held_for_review(given)


def _question_in(given: Any) -> list[Message] | None:
    value = _nested_value(unwrapped_arguments(given), _QUESTION_KEYS)
    if is_entry(value):
        value = [value]
    if isinstance(value, list):
        messages = read_messages(repair_messages(value)).messages
        return [message for message in messages if message.role == "user"][-1:] or None
    return [Message("user", value)] if is_plain_text(value) else None


def _answer_in(returned: Any) -> list[Message] | None:
    if isinstance(returned, dict) and returned.get("structured_response") is not None:
        return [Message("assistant", as_text(returned["structured_response"]))]
    value = _nested_value(returned, _ANSWER_KEYS)
    if is_plain_text(value):
        return [Message("assistant", value)]
    reply = reply_in(value)
    if reply is None or not reply.entries:
        return None
    last = read_messages(reply.entries[-1:], "assistant").messages[-1:]
    return [m for m in last if m.role == "assistant" and m.content and not m.tool_calls] or None


def holds_reply(value: Any) -> bool:
    return reply_in(_nested_value(value, _ANSWER_KEYS)) is not None


def is_plain_text(value: Any) -> bool:
    """Say whether a value is text that is not the repr of a Python object."""
    return isinstance(value, str) and bool(value) and not re.match(_PYTHON_OBJECT, value)


def _nested_value(value: Any, keys: tuple[str, ...]) -> Any:
    """Follow the first of the keys inwards, for as long as there is one."""
    while isinstance(value, dict) and not (is_entry(value) or is_reply(value)):
        if (key := next((key for key in keys if value.get(key)), None)) is None:
            break
        value = value[key]
    return value


def tool_name(name: str, requested: Container[str]) -> str | None:
    """Return the tool's name in an observation's name, or None if it is not a tool's.

    ``requested`` has the names of the tools that a model asked for.
    """
    if name in requested:
        return name
    if prefix := re.match(_TOOL_PREFIX, name):
        return name[prefix.end() :]
    prefix = re.match(_POSSIBLE_TOOL_PREFIX, name)
    return name[prefix.end() :] if prefix and name[prefix.end() :] in requested else None


def read_tool(span: Span, given: Any, returned: Any, metadata: Json) -> None:
    """Complete a tool span, keeping what a dialect has read already."""
    span.call_id = span.call_id or label(metadata, "tool_call_id", "toolCallId")
    if span.input is None:
        span.input = _arguments(span, given)
    failed = mcp_failed(returned)
    if fields := tool_message_in(returned):
        result = read_tool_result(fields)
        span.call_id = span.call_id or result.tool_call_id
        failed = result.status == "error"
        returned = result.content
    if span.output is None:
        span.output = returned
    if failed and span.status == "ok":
        span.status = "error"
        span.error = as_text(span.output)


def _arguments(span: Span, given: Any) -> Any:
    if isinstance(given, str) and given.startswith("{'"):
        return parse_literal(given)  # LangChain's handlers log str() of the arguments
    match given:
        case {"type": "tool_call", "args": dict() as arguments}:
            span.call_id = span.call_id or label(given, "id")
            return arguments
        case {"args": list() as positional, "kwargs": named} if len(given) == 2:
            if not positional:
                return decoded_mapping(named)
            # Their names are unknown. Given a list, assembly uses the model's request instead.
            return [*positional, named] if named else list(positional)
    return given


def read_retrieval(span: Span, given: Any, returned: Any) -> None:
    if span.input is None:
        span.input = unwrapped_arguments(given)
    if span.attributes.get("documents") is None and returned is not None:
        holder = decoded_mapping(returned)
        found = next((holder[key] for key in _DOCUMENT_KEYS if key in holder), returned)
        items = found if isinstance(found, list) else [found]
        span.attributes["documents"] = [_document(item) for item in items]


def are_documents(returned: Any) -> bool:
    first = arguments_of(returned[0]) if isinstance(returned, list) and returned else None
    return isinstance(first, dict) and ("page_content" in first or "pageContent" in first)


def _document(item: Any) -> Any:
    item = arguments_of(item)
    if not isinstance(item, dict):
        return item
    node = decoded_mapping(item.get("node"))  # LlamaIndex has the text here, beside a score
    item = {key: value for key, value in item.items() if key != "node"} | node
    key = next((key for key in _TEXT_KEYS if item.get(key) is not None), None)
    rest = {name: value for name, value in item.items() if name not in (key, "type")}
    return rest | {"content": item[key] if key else as_text(item)}
