"""What a chain or a tool took and returned, which is in a framework's own objects.

Each function returns only what it is sure of. Assembly falls back on the model calls.
"""

import re
from collections.abc import Iterator
from typing import Any

from heeler.plugin import DENIED, OUTPUT_TOOL, PENDING, Event, Message, Span, as_text, parse_json
from heeler_otel._attributes import ROLES, text_or_none
from heeler_otel._reprs import literal

_QUESTION_KEYS = ("input", "question", "query", "user_msg", "task")
_ANSWER_KEYS = ("structured_response", "output", "answer", "final_output")
_PYTHON_REPR = re.compile(r"""[A-Za-z_][\w.]*\(|<[\w.]+ object|[\[{(]|\w+=['"\[]|(?:null|None)\Z""")
# This step of LangChain's runs before any tool does. After another pause, some may have run.
_REVIEW = "HumanInTheLoopMiddleware.after_model"
_CALL_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_CREW_KEYS = {"raw", "json_dict"}
_STRUCTURED_RECEIPT = "Returning structured response:"


def read_chain(span: Span, given: Any, returned: Any) -> None:
    """A chain's values are whatever its framework passes around, so few are the user's words."""
    span.input_messages = span.input_messages or question(given)
    span.output_messages = span.output_messages or answer(returned)
    span.events += notes(returned)
    if span.status == "paused" and span.name == _REVIEW:
        span.events += held_for_review(given)
    if span.input_messages is None and given is not None:
        span.attributes["input.value"] = given
    if span.output_messages is None and returned is not None:
        span.attributes["output.value"] = returned


def read_tool(span: Span, given: Any, returned: Any) -> None:
    span.input = tool_arguments(given)
    result = tool_result(returned)
    span.output, span.call_id = result.content, span.call_id or result.tool_call_id
    if result.status == "error" and span.status == "ok":
        span.status, span.error = "error", result.content
    elif returned is None and span.status == "ok":
        span.gaps["tool_errors"] = (
            "a handled tool error shows only in the tool's output, and that was not recorded; "
            "stop hiding outputs"
        )


def question(recorded: Any) -> list[Message] | None:
    value = parse_json(recorded)
    if isinstance(value, dict) and isinstance(value.get("new_message"), dict):  # Google ADK
        return [Message("user", _text(value["new_message"].get("parts")))]
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        users = [m for m in map(_message, value["messages"]) if m and m.role == "user"]
        return users[-1:] or None
    text = _plain_text(_under(value, _QUESTION_KEYS))
    return None if text is None else [Message("user", text)]


def answer(recorded: Any) -> list[Message] | None:
    value = parse_json(recorded)
    if isinstance(value, dict) and value.get("structured_response") is not None:
        return [Message("assistant", as_text(value["structured_response"]))]
    if isinstance(value, dict) and value.keys() >= _CREW_KEYS and value["raw"]:
        return [Message("assistant", text_or_none(value["raw"]))]
    text = _plain_text(_under(value, _ANSWER_KEYS))
    if text is not None:
        return [Message("assistant", text)]
    if isinstance(value, dict) and isinstance(value.get("messages"), list) and value["messages"]:
        last = _message(value["messages"][-1])
        return [last] if last and last.role == "assistant" and last.content else None
    return None


def notes(recorded: Any) -> Iterator[Event]:
    """Read from LangGraph's state which calls a person rejected, and which were the answer."""
    for fields in _state_messages(recorded):
        if not fields.get("tool_call_id"):
            continue
        call = {"id": fields["tool_call_id"], "name": fields.get("name")}
        match fields:
            case {"additional_kwargs": {"lc_data": {"decision": "reject"}}}:
                yield Event(DENIED, call)
            case {"content": str(text)} if text.startswith(_STRUCTURED_RECEIPT):
                yield Event(OUTPUT_TOOL, call)


def held_for_review(recorded: Any) -> Iterator[Event]:
    """Read the calls of the last reply in LangGraph's state, as waiting for a person."""
    for fields in _state_messages(recorded)[-1:]:
        for call in fields.get("tool_calls") or ():
            yield Event(PENDING, {"id": call.get("id"), "name": call.get("name")})


def tool_arguments(recorded: Any) -> Any:
    """Unwrap a Python call's ``{"kwargs": ...}``. Arguments passed by position have no names."""
    value = parse_json(recorded)
    if isinstance(value, str) and value.startswith("{'"):
        return literal(value)
    if isinstance(value, dict) and isinstance(value.get("kwargs"), dict):
        if not value.keys() <= _CALL_KEYS:
            return value
        return [value["args"], value["kwargs"]] if value.get("args") else value["kwargs"]
    return recorded


def tool_result(recorded: Any) -> Message:
    """Unwrap a LangChain ToolMessage or a LlamaIndex ToolOutput, and heed MCP's flag."""
    value = parse_json(recorded)
    if isinstance(value, dict) and "raw_output" in value and "is_error" in value:
        text = _text(value.get("blocks", value.get("content")))
        return Message("tool", text, status="error" if value["is_error"] else "ok")
    if isinstance(value, dict) and value.get("isError") is True:
        return Message("tool", as_text(recorded), status="error")
    message = _message(value)
    if message and message.role == "tool" and message.tool_call_id:
        return message
    return Message("tool", text_or_none(value if isinstance(value, str) else recorded))


def _under(value: Any, keys: tuple[str, ...]) -> Any:
    if not isinstance(value, dict):
        return value
    return next((value[key] for key in keys if key in value), None)


def _plain_text(value: Any) -> str | None:
    return text_or_none(value) if isinstance(value, str) and not _PYTHON_REPR.match(value) else None


def _message(value: Any) -> Message | None:
    """Read a message in any of LangChain's spellings. One that calls tools gives None."""
    if isinstance(value, list) and len(value) == 2:
        value = {"role": value[0], "content": value[1]}
    if not isinstance(value, dict):
        return None
    fields = _fields(value)
    role = ROLES.get(str(fields.get("role") or fields.get("type") or value.get("type")))
    if role is None or fields.get("tool_calls"):
        return None
    return Message(
        role,
        _text(fields.get("content")),
        tool_call_id=text_or_none(fields.get("tool_call_id")),
        status="error" if fields.get("status") == "error" else None,
    )


def _state_messages(recorded: Any) -> list[dict[str, Any]]:
    match parse_json(recorded):
        case {"messages": list(messages)}:
            return [_fields(message) for message in messages if isinstance(message, dict)]
    return []


def _fields(message: dict[str, Any]) -> dict[str, Any]:
    wrapped = (message.get(key) for key in ("data", "kwargs"))
    return next((fields for fields in wrapped if isinstance(fields, dict)), message)


def _text(content: Any) -> str | None:
    if isinstance(content, list):
        blocks = [{"text": block} if isinstance(block, str) else block for block in content]
        texts = [
            b["text"]
            for b in blocks
            if isinstance(b, dict) and b.get("type", "text") == "text" and "text" in b
        ]
        if texts:
            return "".join(map(as_text, texts))
    return text_or_none(content)
