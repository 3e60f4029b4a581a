"""Tools and retrievers, which earlier SDKs record as plain spans."""

import ast
import re
from collections.abc import Container
from contextlib import suppress
from typing import Any

from heeler.plugin import Span, as_text
from heeler_langchain._content import result_of
from heeler_langchain._fields import arguments_of, fields_of
from heeler_langfuse._fields import Json, label, mapping
from heeler_langfuse._generations import unwrapped_arguments

_DECLARES_A_TOOL = r"(?i)(?:running tool:|execute_tool |ai\.toolCall |tool(?:[ _-]?call)?:) *(?=\S)"
_MAY_NAME_A_TOOL = r"(?i)(?:tool(?:[ _-]?(?:call|use))?|function|call|execute)[ _./:-]+"
_TEXT_KEYS = ("page_content", "pageContent", "content", "text")
_DOCUMENT_KEYS = ("documents", "docs", "results", "chunks", "nodes", "matches", "context")
_LONGEST_REPR = 100_000


def tool_name(name: str, requested: Container[str]) -> str | None:
    """Return the tool that a name declares, or that it names if a model asked for it."""
    if name in requested:
        return name
    if prefix := re.match(_DECLARES_A_TOOL, name):
        return name[prefix.end() :]
    prefix = re.match(_MAY_NAME_A_TOOL, name)
    return name[prefix.end() :] if prefix and name[prefix.end() :] in requested else None


def tool_message(returned: Any) -> Json | None:
    """Return the ToolMessage that a LangChain tool returned, alone or in a Command."""
    messages = mapping(mapping(returned).get("update")).get("messages")
    fields = fields_of(messages[-1] if isinstance(messages, list) and messages else returned)
    return fields if fields and fields["role"] == "tool" and fields.get("tool_call_id") else None


def read_tool(span: Span, given: Any, returned: Any, metadata: Json) -> None:
    """Complete a tool span, keeping what a dialect has read already."""
    span.call_id = span.call_id or label(metadata.get("tool_call_id") or metadata.get("toolCallId"))
    if span.input is None:
        span.input = _arguments(span, given)
    failed = mapping(returned).get("isError") is True
    if fields := tool_message(returned):
        result = result_of(fields)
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
        holder = mapping(returned)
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
    item = {key: value for key, value in item.items() if key != "node"} | mapping(item.get("node"))
    key = next((key for key in _TEXT_KEYS if item.get(key) is not None), None)
    rest = {name: value for name, value in item.items() if name not in (key, "type")}
    return rest | {"content": item[key] if key else as_text(item)}


def _arguments(span: Span, given: Any) -> Any:
    if isinstance(given, str) and given.startswith("{'") and len(given) <= _LONGEST_REPR:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(given)  # LangChain's handlers log str() of the arguments
    match given:
        case {"type": "tool_call", "args": dict() as arguments}:
            span.call_id = span.call_id or label(given.get("id"))
            return arguments
        case {"args": list() as positional, "kwargs": named} if len(given) == 2:
            # With their names unknown they are no object, so the model's request speaks for them.
            return [*positional, *([named] if named else ())] if positional else mapping(named)
    return given
