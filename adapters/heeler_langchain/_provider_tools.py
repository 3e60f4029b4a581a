"""Tools that the provider runs. They fire no callback, and show only in a reply's blocks."""

from collections.abc import Iterator
from typing import Any

from heeler.plugin import Message, ToolRequest, as_text, snapshot

_Block = dict[str, Any]
_APPROVAL_REQUEST = "mcp_approval_request"


def provider_messages(blocks: list[_Block], known: set[str | None]) -> list[Message]:
    """Return each call and each result. ``known`` has the ids of the reply's ordinary calls."""
    listings = {block.get("id") for block in blocks if block.get("name") == "mcp_list_tools"}
    return [
        message
        for block in blocks
        if (block.get("tool_call_id") or block.get("id") or "") not in listings
        for message in _messages_of(block, known)
    ]


def awaiting_approval(blocks: list[_Block]) -> list[_Block]:
    items = (block["value"] for block in blocks if block["type"] == "non_standard")
    return [snapshot(item) for item in items if item.get("type") == _APPROVAL_REQUEST]


def _messages_of(block: _Block, known: set[str | None]) -> Iterator[Message]:
    kind, extras = block["type"], block.get("extras") or {}
    if kind in ("server_tool_call", "server_tool_call_chunk"):
        name = extras.get("tool_name") or block.get("name") or ""
        yield _request(name, block.get("args"), block.get("id"))
    elif kind == "server_tool_result":
        output = block.get("output", extras.get("error"))
        yield _result(block.get("tool_call_id"), output, failed=block.get("status") == "error")
    elif kind == "image" and str(block.get("id")).startswith("ig_"):
        yield _request("image_generation", None, block["id"])
        yield _result(block["id"], None, failed=extras.get("status") == "failed")
    elif kind == "non_standard":
        item = block["value"]
        item_type, call_id = str(item.get("type")), item.get("call_id") or item.get("id")
        is_call = item_type == _APPROVAL_REQUEST or item_type.endswith(("_call", "_tool_use"))
        if is_call and call_id not in known:
            arguments = item.get("arguments", item.get("action", item.get("input")))
            yield _request(item.get("name") or item_type.removesuffix("_call"), arguments, call_id)


def _request(name: str, arguments: Any, call_id: str | None) -> Message:
    return Message("assistant", tool_calls=[ToolRequest(*snapshot([name, arguments, call_id]))])


def _result(call_id: str | None, output: Any, *, failed: bool) -> Message:
    text = None if output is None else as_text(snapshot(output))
    return Message("tool", text, tool_call_id=snapshot(call_id), status="error" if failed else "ok")
