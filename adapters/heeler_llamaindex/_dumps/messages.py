"""Reading dumped chat messages, with ``blocks`` or from before there were any.

The calls and results that ReAct and CodeAct agents have as text become real calls and results.
"""

from typing import Any

from heeler.plugin import Citation, Message, Run, as_text
from heeler_llamaindex import _text_agents
from heeler_llamaindex._message_parts import (
    UNNAMED,
    blocks_in,
    get,
    is_mcp_error,
    requests_in,
    text_at,
    thinking_in,
    unknown_block,
)
from heeler_llamaindex._text_agents import OBSERVATION, split_react_steps
from heeler_payloads import ROLES, Reading
from heeler_payloads.content import ATTACHMENTS


def read_messages(raw: list[Any], run: Run) -> list[Message]:
    """Read messages, and give the run a gap for any part of them that is not understood."""
    reading = Reading()
    messages = reading.messages
    for item in raw:
        if part := _unknown_part(item):
            reading.unknown(part)
        if (message := _read(item)) is None:
            continue
        if message.role == "assistant":
            if not message.tool_calls and (code := _text_agents.code_request_in(message.content)):
                message.tool_calls = [code]
                reading.gaps["steps"] = _text_agents.UNSEEN_CALLS
            messages += split_react_steps(message)
            continue
        if messages and messages[-1].tool_calls and not message.tool_call_id:
            _read_observation(message)
        messages.append(message)
    for message in messages:
        if message.role == "tool" and is_mcp_error(message.content):
            message.status = "error"
    run.gaps |= reading.gaps
    return messages


def text_of(holder: Any) -> str | None:
    """Return the words of a message or of a tool's output."""
    if not isinstance(blocks := get(holder, "blocks"), list) or not blocks:
        content = get(holder, "content")
        return None if content is None else as_text(content)
    words = [text for block in blocks if (text := _words(block)) is not None]
    if words:
        return "\n".join(words)
    placeholders = (ATTACHMENTS.get(text_at(block, "block_type") or "") for block in blocks)
    return "\n".join(filter(None, placeholders)) or None


def _words(block: Any) -> str | None:
    if get(block, "block_type") == "citable":
        return text_of({"blocks": get(block, "content")})
    if get(block, "block_type") == "citation":
        return text_at(block, "cited_content", "text")
    return None if get(block, "text") is None else as_text(block["text"])


def _role(raw: Any) -> str:
    """Return a message's role, which ``json.dumps(default=str)`` may write as MessageRole.USER."""
    return (text_at(raw, "role") or "").lower().removeprefix("messagerole.")


def _read(raw: Any) -> Message | None:
    if (role := ROLES.get(_role(raw))) is None:
        return None
    requests = requests_in(raw)
    text = text_of(raw)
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
    if block := unknown_block(raw):
        return block
    if any(request.name == UNNAMED for request in requests_in(raw)):
        return "a tool call in some other form"
    if raw.get("tool_calls") or get(raw, "additional_kwargs", "built_in_tool_calls"):
        return "tool calls in some other place"
    return None


def _read_observation(message: Message) -> None:
    """Turn a user's message into a tool's result, if it is how ReAct or CodeAct gives one."""
    text = message.content or ""
    for prefix in (OBSERVATION, _text_agents.CODE_RESULT):
        if message.role != "system" and text.startswith(prefix):
            message.role = "tool"
            message.content = text.removeprefix(prefix)
            return
