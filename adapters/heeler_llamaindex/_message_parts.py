"""The parts of a chat message, read alike from the live object and from its dump.

`get` hides the difference between an attribute and a key. This module imports without the
framework.
"""

from collections.abc import Mapping
from typing import Any

from heeler.plugin import ToolRequest, parse_json, snapshot
from heeler_payloads import mcp_failed
from heeler_payloads.openai_chat import request_of

BLOCK_TYPES = (
    "text", "thinking", "tool_call", "cache", "citable", "citation", "image", "audio", "video",
    "document",
)  # fmt: skip
UNNAMED = "unknown"
"""The name of a tool call that is in no known form."""


def get(value: Any, *path: str) -> Any:
    """Follow a path through objects or dictionaries. A missing field gives None."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def text_at(value: Any, *path: str) -> str | None:
    """Return the text at a path, or None if it is empty or is not text."""
    found = get(value, *path)
    return snapshot(found) if isinstance(found, str) and found else None


def blocks_in(message: Any, kind: str) -> list[Any]:
    return [block for block in get(message, "blocks") or () if get(block, "block_type") == kind]


def unknown_block(message: Any) -> str | None:
    """Describe a block that is not known and has no words, and so may be a tool call."""
    for block in get(message, "blocks") or ():
        if (kind := text_at(block, "block_type")) not in BLOCK_TYPES and not text_at(block, "text"):
            return f"a block of the type {kind!r}"
    return None


def thinking_in(message: Any) -> str | None:
    thoughts = (text_at(block, "content") for block in blocks_in(message, "thinking"))
    return "\n".join(filter(None, thoughts)) or None


def requests_in(message: Any) -> list[ToolRequest]:
    """Return the tool calls. Newer versions have each as a block and in the provider's form too."""
    extra = get(message, "additional_kwargs")
    calls = blocks_in(message, "tool_call") or parse_json(get(extra, "tool_calls"))
    if not calls and (legacy_call := get(extra, "function_call")):
        calls = [legacy_call]
    return [read_request(call) for call in calls or ()]


def read_request(call: Any) -> ToolRequest:
    """Read one of LlamaIndex's blocks or events, or else a call in the provider's form."""
    call_id = text_at(call, "tool_call_id") or text_at(call, "tool_id")
    if name := text_at(call, "tool_name"):
        return ToolRequest(name, get(call, "tool_kwargs"), call_id)
    request = request_of(snapshot(call)) or ToolRequest(UNNAMED)
    request.id = request.id or call_id or text_at(call, "toolUseId")
    return request


def is_mcp_error(text: str | None, returned: Any = None) -> bool:
    """Recognise a failed MCP tool, from the server's whole result or from how that prints."""
    flags = {key: get(returned, key) for key in ("isError", "is_error")}
    return mcp_failed(flags) or mcp_failed(text)
