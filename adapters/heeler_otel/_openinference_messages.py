"""OpenInference's messages, each given as the keys that follow its number."""

from typing import Any

from heeler.plugin import Message, ToolRequest
from heeler_otel._attributes import ROLES, is_withheld, take, take_list, take_text, text_or_none

# The OpenAI Agents SDK's result for a handoff, which has no tool span to say how it ended.
_HANDED_OFF = '{"assistant": "'
_RESULT_KEYS = ("message.tool_call_id", "message.name", "message.content")


def untangled(fields: dict[str, Any]) -> list[Message]:
    """ADK's instrumentor gives the last of several results the number of the message after it."""
    tangled = "message.tool_call_id" in fields and "message.content" in fields
    if not (tangled and ROLES.get(str(fields.get("message.role"))) in ("assistant", "user")):
        return [read_message(fields, "user")]
    result = {key: fields.pop(key) for key in _RESULT_KEYS if key in fields}
    return [
        read_message(result, "tool"),
        *([read_message(fields, "user")] if len(fields) > 1 else []),
    ]


def read_message(fields: dict[str, Any], default_role: str) -> Message:
    role = ROLES.get(str(fields.get("message.role")).lower(), ROLES[default_role])
    parts = take_list(fields, "message.contents")
    texts = [
        part["message_content.text"]
        for part in parts
        if "message_content.text" in part and part.get("message_content.type", "text") == "text"
    ]
    texts += [part[""] for part in take_list(fields, "message.content") if "" in part]
    content = fields.get("message.content")
    if content is None and texts and not any(map(is_withheld, texts)):
        content = "".join(map(str, texts))
    calls = [
        ToolRequest(
            str(call["tool_call.function.name"]),
            take(call, "tool_call.function.arguments"),
            take_text(call, "tool_call.id"),
        )
        for call in take_list(fields, "message.tool_calls")
    ]
    if name := fields.get("message.function_call_name"):
        calls.append(ToolRequest(str(name), take(fields, "message.function_call_arguments_json")))
    call_id = take_text(fields, "message.tool_call_id")
    return Message(
        "tool" if call_id else role,
        text_or_none(content),
        calls,
        tool_call_id=call_id,
        name=take_text(fields, "message.name"),
        status="ok" if call_id and str(content).startswith(_HANDED_OFF) else None,
    )
