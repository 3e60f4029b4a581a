"""Dumped chat messages, with ``blocks`` or from before there were any."""

from typing import Any

from heeler.plugin import Citation, Message, Run, as_text
from heeler_llamaindex._dumps.react_text import OBSERVATION, unfold
from heeler_llamaindex._message_parts import ROLES, blocks_in, requests_in, thinking_in
from heeler_llamaindex._paths import get, text_at

_PLACEHOLDERS = {
    "image": "(an image)", "audio": "(a sound)", "video": "(a video)", "document": "(a document)",
}  # fmt: skip
_BLOCKS = ("text", "thinking", "tool_call", "cache", "citable", "citation", *_PLACEHOLDERS)


def read_messages(raw: list[Any], run: Run) -> list[Message]:
    """Read messages, and give the run a gap for any part of them that is not understood."""
    messages: list[Message] = []
    for item in raw:
        if part := _unknown_part(item):
            run.gaps["steps"] = f"the conversation has {part}, which Heeler does not know"
        if (message := _read(item)) is None:
            continue
        # ReAct gives a tool's result as if the user had said it.
        asked = message.role in ("user", "tool") and messages and messages[-1].tool_calls
        if asked and not message.tool_call_id and (message.content or "").startswith(OBSERVATION):
            message.role, message.content = "tool", (message.content or "")[len(OBSERVATION) :]
        messages += unfold(message) if message.role == "assistant" else [message]
    return messages


def text_of(holder: Any) -> str | None:
    """Return the words of a message or of a tool's output."""
    if not isinstance(blocks := get(holder, "blocks"), list) or not blocks:
        content = get(holder, "content")
        return None if content is None else as_text(content)
    words = [text for block in blocks if (text := _words(block)) is not None]
    standins = [_PLACEHOLDERS.get(text_at(block, "block_type") or "") for block in blocks]
    return "\n".join(words) if words else "\n".join(filter(None, standins)) or None


def _words(block: Any) -> str | None:
    if get(block, "block_type") == "citable":
        return text_of({"blocks": get(block, "content")})
    if get(block, "block_type") == "citation":
        return text_at(block, "cited_content", "text")
    return None if get(block, "text") is None else as_text(block["text"])


def _role(raw: Any) -> str:
    """``json.dumps(..., default=str)`` writes some versions' roles as "MessageRole.USER"."""
    return (text_at(raw, "role") or "").lower().removeprefix("messagerole.")


def _read(raw: Any) -> Message | None:
    if (role := ROLES.get(_role(raw))) is None:
        return None
    requests, text = requests_in(raw), text_of(raw)
    return Message(
        role,
        (text or None) if requests else text,
        requests,
        thinking=thinking_in(raw),
        tool_call_id=text_at(raw, "additional_kwargs", "tool_call_id") if role == "tool" else None,
        name=text_at(raw, "additional_kwargs", "name"),
        citations=[
            Citation(text_at(block, "source") or text_at(block, "title"))
            for block in blocks_in(raw, "citation")
        ],
    )


def _unknown_part(raw: Any) -> str | None:
    if _role(raw) not in ROLES:
        return f"the role {_role(raw)!r}" if _role(raw) else "an item that is not a message"
    for block in raw.get("blocks") or ():
        if (kind := text_at(block, "block_type")) not in _BLOCKS and not text_at(block, "text"):
            return f"a block of the type {kind!r}"
    if any(request.name == "unknown" for request in requests_in(raw)):
        return "a tool call in some other form"
    if raw.get("tool_calls") or get(raw, "additional_kwargs", "built_in_tool_calls"):
        return "tool calls in some other place"
    return None
