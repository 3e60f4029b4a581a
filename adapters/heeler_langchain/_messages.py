"""LangChain's messages as Heeler's."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import BaseMessage

from heeler.plugin import Message, Role, ToolRequest, as_text, snapshot
from heeler_langchain._provider_tools import provider_messages

# Keyed by a message's type, or by the role that a ChatMessage or a plain dict names.
ROLES: dict[str, Role] = {
    "human": "user",
    "HumanMessageChunk": "user",
    "user": "user",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "assistant": "assistant",
    "system": "system",
    "SystemMessageChunk": "system",
    "developer": "system",
    "tool": "tool",
    "ToolMessageChunk": "tool",
    "function": "tool",
}


def role_of(message: Any) -> Role | None:
    """Return None for anything but a message. A state's list can hold whatever its graph likes."""
    # isinstance() is slow on Pydantic's classes, and this runs for every message of every prompt.
    if BaseMessage not in type(message).__mro__:
        return None
    return ROLES.get(message.type) or ROLES.get(getattr(message, "role", ""), "user")


def read_messages(messages: Iterable[Any]) -> list[Message]:
    found: list[Message] = []
    for message in messages:
        role = role_of(message)
        if role == "assistant":
            found += _reply(message)
        elif role == "tool":
            found.append(read_result(message))
        elif role:
            found.append(Message(role, _text(message.content)))
    return found


def read_result(message: Any) -> Message:
    content = message.content
    result = Message(
        "tool",
        _text(content) if _is_all_text(content) else as_text(snapshot(content)),
        tool_call_id=snapshot(getattr(message, "tool_call_id", None)),
        name=snapshot(message.name),
    )
    # "success" is also the default, so a message built by hand may say it of a failure.
    if getattr(message, "status", None) == "error":
        result.status = "error"
    elif "status" in message.model_fields_set:
        result.status = "ok"
    return result


def _reply(message: Any) -> list[Message]:
    """Return the calls that the provider ran itself, with their results, and then the reply."""
    asked = (*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ()))
    calls = [
        ToolRequest(snapshot(c.get("name") or ""), snapshot(c.get("args")), snapshot(c.get("id")))
        for c in asked
    ]
    extras = message.additional_kwargs
    text = _text(message.content) or snapshot(extras.get("refusal"))
    thinking, before = extras.get("reasoning_content"), []
    if not isinstance(message.content, str):
        blocks = message.content_blocks
        before = provider_messages(blocks, {call.id for call in calls})
        thoughts = (block.get("reasoning", "") for block in blocks if block["type"] == "reasoning")
        thinking = "".join(thoughts) or thinking
    if before and not text and not calls:
        return before
    thinking = snapshot(thinking) if isinstance(thinking, str) else None
    return [*before, Message("assistant", text or (None if calls else ""), calls, thinking)]


def _text(content: Any) -> str:
    if not isinstance(content, str):
        content = "".join(filter(None, map(_text_of_block, content)))
    text: str = snapshot(content)
    return text


def _text_of_block(block: Any) -> str | None:
    if isinstance(block, str):
        return block
    is_text = block.get("type") in ("text", "input_text", "output_text", "refusal")
    return block.get("text", block.get("refusal")) if is_text else None


def _is_all_text(content: Any) -> bool:
    return isinstance(content, str) or (bool(content) and None not in map(_text_of_block, content))
