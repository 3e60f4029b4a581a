"""OpenInference's ``input.value`` and ``output.value``, which hold a framework's own objects.

Each function returns only what it is sure of. Assembly falls back on the model calls.
"""

import re
from collections.abc import Iterator
from typing import Any

from heeler.plugin import DENIED, OUTPUT_TOOL, PENDING, Event, Message, as_text, parse_json
from heeler_otel._attributes import ROLES, text_or_none

_QUESTION_KEYS = ("input", "question", "query", "user_msg")
_ANSWER_KEYS = ("structured_response", "output", "answer", "final_output")
_PYTHON_REPR = re.compile(r"""[A-Za-z_][\w.]*\(|<[\w.]+ object|[\[{(]|\w+=['"\[]|(?:null|None)\Z""")
_STRUCTURED_RECEIPT = "Returning structured response:"


def question(recorded: Any) -> list[Message] | None:
    value = parse_json(recorded)
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        users = [m for m in map(_message, value["messages"]) if m and m.role == "user"]
        return users[-1:] or None
    text = _plain_text(_under(value, _QUESTION_KEYS))
    return None if text is None else [Message("user", text)]


def answer(recorded: Any) -> list[Message] | None:
    value = parse_json(recorded)
    if isinstance(value, dict) and value.get("structured_response") is not None:
        return [Message("assistant", as_text(value["structured_response"]))]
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
    """Unwrap LlamaIndex's ``{"kwargs": ...}``."""
    value = parse_json(recorded)
    if isinstance(value, dict) and isinstance(value.get("kwargs"), dict):
        wrapped = value.keys() <= {"args", "kwargs"} and not value.get("args")
        return value["kwargs"] if wrapped else value
    return recorded


def tool_result(recorded: Any) -> Message:
    """Unwrap a LangChain ToolMessage or a LlamaIndex ToolOutput."""
    value = parse_json(recorded)
    if isinstance(value, dict) and "raw_output" in value and "is_error" in value:
        text = _text(value.get("blocks", value.get("content")))
        return Message("tool", text, status="error" if value["is_error"] else "ok")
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
