"""What a chain or a tool took and returned, which is in a framework's own objects.

Several vocabularies record these values as they are. A chain's are whatever its framework passes
around, so few of them are the user's words or the answer. Each function here returns only what it
is sure of, and assembly falls back on the model calls.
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
from heeler_payloads.conventions import may_have_mcp_flag
from heeler_payloads.langchain import fields_of
from heeler_payloads.values import first, listed, mapping, objects

# The start of a repr, such as "Reply(", "<Agent object" or "role='".
_PYTHON_REPR = re.compile(r"""[A-Za-z_][\w.]*\(|<[\w.]+ object|[\[{(]|\w+=['"\[]|(?:null|None)\Z""")
_PYTHON_CALL_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_CREWAI_OUTPUT_KEYS = {"raw", "json_dict"}
_HIDDEN_OUTPUT = (
    "a handled tool error shows only in the tool's output, and that was not recorded; stop hiding "
    "outputs"
)


def read_chain(span: Span, given: Any, returned: Any) -> None:
    """Fill in an agent or a step of one. A value that holds no message stays an attribute."""
    state = parse_json(given)
    result = parse_json(returned)
    span.input_messages = span.input_messages or find_question(state)
    span.output_messages = span.output_messages or find_answer(result)
    if results := _with_role("tool", listed(first(result, "messages"))):
        span.events += langgraph.notes_in(results)
    langgraph.read_bad_ending(span, result)
    # This node runs before any tool does. After another pause, some may have run.
    if span.status == "paused" and span.name == langgraph.REVIEW_NODE:
        span.events += langgraph.held_for_review(state)
    if span.input_messages is None and given is not None:
        span.attributes["input.value"] = given
    if span.output_messages is None and returned is not None:
        span.attributes["output.value"] = returned


def read_tool(span: Span, given: Any, returned: Any) -> None:
    """Fill in a tool's arguments and result, and any failure that only its result shows."""
    span.input = _arguments_in(given)
    result = _result_in(returned)
    span.output = text_or_none(result.content)
    span.call_id = span.call_id or result.tool_call_id
    if span.status != "ok":
        return
    if result.status == "error":
        span.status = "error"
        span.error = span.output
    elif result.status == "denied":
        span.status = "denied"
    elif returned is None:
        span.gaps["tool_errors"] = _HIDDEN_OUTPUT
    read_mcp_flag(span, span.output)


def read_mcp_flag(span: Span, result: Any) -> None:
    """Mark a tool as failed if its result, or a JSON-RPC response, has MCP's error flag."""
    if span.status != "ok" or not may_have_mcp_flag(result):
        return
    value = parse_json(result)
    if mcp_failed(value) or mcp_failed(first(value, "result")):
        span.status = "error"
        span.error = as_text(result)


def find_question(value: Any) -> list[Message] | None:
    """Return the user's last message in a chain's input, if it plainly has one."""
    given = first(value, *QUESTION_KEYS) if isinstance(value, dict) else value
    messages = listed(first(value, "messages")) or ([given] if is_message(given) else [])
    if not messages:
        text = _plain_text(given)
        return None if text is None else [Message("user", text)]
    for raw in reversed(messages):
        if _may_have_role("user", raw):
            users = [m for m in read_messages([raw]).messages if m.role == "user"]
            if users:
                return [Message("user", text_or_none(users[-1].content))]
    return None


def find_answer(value: Any) -> list[Message] | None:
    """Return the answer in a chain's output, if it plainly has one."""
    fields = mapping(value)
    if fields.get("structured_response") is not None:
        return [Message("assistant", as_text(fields["structured_response"]))]
    if fields.keys() >= _CREWAI_OUTPUT_KEYS and fields["raw"]:
        return [Message("assistant", text_or_none(fields["raw"]))]
    text = _plain_text(answer_in(fields) if fields else value)
    if text is not None:
        return [Message("assistant", text)]
    last_entry = _with_role("assistant", listed(fields.get("messages"))[-1:])
    for last in read_messages(last_entry).messages[-1:]:
        if last.role == "assistant" and not last.tool_calls and text_or_none(last.content):
            return [last]
    return None


def _with_role(role: Role, messages: list[Any]) -> list[Any]:
    return [raw for raw in messages if _may_have_role(role, raw)]


def _may_have_role(role: Role, raw: Any) -> bool:
    """Say whether a message may have a role, without reading it. Only LangChain's are ruled out.

    This saves time, since the state of each of LangGraph's nodes repeats all the messages.
    """
    fields = fields_of(raw)
    return fields is None or fields["role"] == role


def _arguments_in(recorded: Any) -> Any:
    """Unwrap a Python call's ``{"kwargs": ...}``. Arguments passed by position have no names."""
    value = parse_json(recorded)
    if isinstance(value, str) and value.startswith("{'"):
        return parse_literal(value)
    if isinstance(value, dict) and isinstance(value.get("kwargs"), dict):
        if not value.keys() <= _PYTHON_CALL_KEYS:
            return value
        return [value["args"], value["kwargs"]] if value.get("args") else value["kwargs"]
    return recorded


def _result_in(recorded: Any) -> Message:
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
