"""The parts of a chat message that read alike from the object and from its dump."""

from typing import Any

from heeler.plugin import Role, ToolRequest, parse_json
from heeler_llamaindex._paths import get, text_at

ROLES: dict[str, Role] = {
    "system": "system", "developer": "system", "user": "user", "tool": "tool", "function": "tool",
    "assistant": "assistant", "chatbot": "assistant", "model": "assistant",
}  # fmt: skip


def blocks_in(message: Any, kind: str) -> list[Any]:
    return [block for block in get(message, "blocks") or () if get(block, "block_type") == kind]


def thinking_in(message: Any) -> str | None:
    thoughts = (text_at(block, "content") for block in blocks_in(message, "thinking"))
    return "\n".join(filter(None, thoughts)) or None


def requests_in(message: Any) -> list[ToolRequest]:
    """Newer versions list each request twice, as a block and in the provider's own form."""
    extra = get(message, "additional_kwargs")
    calls = blocks_in(message, "tool_call") or parse_json(get(extra, "tool_calls"))
    return list(map(read_request, calls or filter(None, [get(extra, "function_call")])))


def read_request(call: Any) -> ToolRequest:
    function = get(call, "function") or call
    arguments = (get(function, key) for key in ("arguments", "input", "args", "tool_kwargs"))
    ids = (text_at(call, key) for key in ("tool_call_id", "call_id", "id", "tool_id", "toolUseId"))
    return ToolRequest(
        text_at(function, "name") or text_at(call, "tool_name") or "unknown",
        next((found for found in arguments if found is not None), None),
        next(filter(None, ids), None),
    )
