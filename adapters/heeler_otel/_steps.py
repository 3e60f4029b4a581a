"""What a chain or a tool took and returned, which is in a framework's own objects.

Each function returns only what it is sure of. Assembly falls back on the model calls.
"""

import re
from typing import Any

from heeler.plugin import Message, Role, Span, answer_in, as_text, parse_json, parse_literal
from heeler_otel._attributes import text_or_none
from heeler_payloads import (
    QUESTION_KEYS,
    is_message,
    langgraph,
    mcp_failed,
    read_messages,
    read_tool_result,
    result_text,
)
from heeler_payloads.langchain import fields_of
from heeler_payloads.values import first, listed, mapping, objects

_PYTHON_REPR = re.compile(r"""[A-Za-z_][\w.]*\(|<[\w.]+ object|[\[{(]|\w+=['"\[]|(?:null|None)\Z""")
_CALL_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_CREW_KEYS = {"raw", "json_dict"}


def read_chain(span: Span, given: Any, returned: Any) -> None:
    """A chain's values are whatever its framework passes around, so few are the user's words."""
    state, result = parse_json(given), parse_json(returned)
    span.input_messages = span.input_messages or question(state)
    span.output_messages = span.output_messages or answer(result)
    span.events += langgraph.notes_in(_by("tool", listed(mapping(result).get("messages"))))
    langgraph.read_bad_ending(span, result)
    # This node runs before any tool does. After another pause, some may have run.
    if span.status == "paused" and span.name == langgraph.REVIEW_NODE:
        span.events += langgraph.held_for_review(state)
    if span.input_messages is None and given is not None:
        span.attributes["input.value"] = given
    if span.output_messages is None and returned is not None:
        span.attributes["output.value"] = returned


def read_tool(span: Span, given: Any, returned: Any) -> None:
    span.input = _arguments(given)
    result = _result(returned)
    span.output, span.call_id = text_or_none(result.content), span.call_id or result.tool_call_id
    if span.status != "ok":
        return
    if result.status == "error":
        span.status, span.error = "error", span.output
    elif result.status == "denied":
        span.status = "denied"
    elif returned is None:
        span.gaps["tool_errors"] = (
            "a handled tool error shows only in the tool's output, and that was not recorded; "
            "stop hiding outputs"
        )
    heed_mcp_flag(span, span.output)


def heed_mcp_flag(span: Span, result: Any) -> None:
    """MCP reports a failure inside a result, which may still be in its JSON-RPC response."""
    value = parse_json(result)
    is_wrapped = isinstance(value, dict) and "result" in value
    if span.status == "ok" and (mcp_failed(value) or (is_wrapped and mcp_failed(value["result"]))):
        span.status, span.error = "error", as_text(result)


def question(value: Any) -> list[Message] | None:
    given = first(value, *QUESTION_KEYS) if isinstance(value, dict) else value
    said = listed(mapping(value).get("messages")) or ([given] if is_message(given) else [])
    if not said:
        text = _plain_text(given)
        return None if text is None else [Message("user", text)]
    for raw in reversed(_by("user", said)):
        if users := [m for m in read_messages([raw]).messages if m.role == "user"]:
            return [Message("user", text_or_none(users[-1].content))]
    return None


def answer(value: Any) -> list[Message] | None:
    fields = mapping(value)
    if fields.get("structured_response") is not None:
        return [Message("assistant", as_text(fields["structured_response"]))]
    if fields.keys() >= _CREW_KEYS and fields["raw"]:
        return [Message("assistant", text_or_none(fields["raw"]))]
    if (text := _plain_text(answer_in(fields) if fields else value)) is not None:
        return [Message("assistant", text)]
    last = read_messages(_by("assistant", listed(fields.get("messages"))[-1:])).messages[-1:]
    if last and last[0].role == "assistant" and not last[0].tool_calls:
        return last if text_or_none(last[0].content) else None
    return None


def _by(role: Role, messages: list[Any]) -> list[Any]:
    """Leave out LangChain's messages of other roles unread: each node's state repeats them all."""
    return [raw for raw in messages if (fields := fields_of(raw)) is None or fields["role"] == role]


def _arguments(recorded: Any) -> Any:
    """Unwrap a Python call's ``{"kwargs": ...}``. Arguments passed by position have no names."""
    value = parse_json(recorded)
    if isinstance(value, str) and value.startswith("{'"):
        return parse_literal(value)
    if isinstance(value, dict) and isinstance(value.get("kwargs"), dict):
        if not value.keys() <= _CALL_KEYS:
            return value
        return [value["args"], value["kwargs"]] if value.get("args") else value["kwargs"]
    return recorded


def _result(recorded: Any) -> Message:
    """Unwrap LlamaIndex's ToolOutput, or LangChain's ToolMessage, which may be in a Command."""
    value = parse_json(recorded)
    if isinstance(value, dict) and "raw_output" in value and "is_error" in value:
        texts = [block["text"] for block in objects(value.get("blocks")) if "text" in block]
        text = "".join(map(as_text, texts)) or result_text(first(value, "content", "blocks"))
        has_failed = value["is_error"] or mcp_failed(value["raw_output"])
        return Message("tool", text, status="error" if has_failed else "ok")
    return read_tool_result(langgraph.tool_message_in(value) or recorded)


def _plain_text(value: Any) -> str | None:
    return text_or_none(value) if isinstance(value, str) and not _PYTHON_REPR.match(value) else None
