"""Chat messages, and the calls that a provider ran by itself."""

from typing import Any, Literal

from heeler.plugin import Message, Role, ToolRequest, as_text
from heeler_llamaindex._replies import payload
from heeler_llamaindex._values import get, plain, text_at

_ROLES: dict[str, Role] = {
    "system": "system", "developer": "system", "user": "user", "tool": "tool", "function": "tool",
}  # fmt: skip
# The provider's items: the field that has each one's arguments, and the one with its result.
_HOSTED = {
    "web_search_call": ("action", "results"),
    "file_search_call": ("queries", "results"),
    "code_interpreter_call": ("code", "outputs"),
    "image_generation_call": ("revised_prompt", "output"),
    "mcp_call": ("arguments", "output"),
}
_OUTCOMES: dict[str, Literal["ok", "error"]] = {"completed": "ok", "failed": "error"}


def message(source: Any) -> Message:
    extra, requests = source.additional_kwargs, _requests(source)
    thoughts = [text_at(block, "content") for block in _blocks(source, "thinking")]
    return Message(
        _ROLES.get(source.role.value, "assistant"),
        plain(source.content) or (None if requests else ""),
        requests,
        thinking="\n".join(filter(None, thoughts)) or None,
        tool_call_id=text_at(extra, "tool_call_id"),
    )


def provider_calls(response: Any) -> list[Message]:
    """Read the provider's own items: when streaming, LlamaIndex's list of them lacks some."""
    items = get(payload(response), "output")
    hosted = [i for i in items if get(i, "type") in _HOSTED] if isinstance(items, list) else []
    return [said for item in hosted for said in _hosted_call(plain(item))]


def _hosted_call(item: dict[str, Any]) -> list[Message]:
    given, returned = _HOSTED[item["type"]]
    name, arguments = item.get("name") or item["type"].removesuffix("_call"), item.get(given)
    result = item.get("error") or item.get(returned) or get(arguments, "sources")
    if isinstance(arguments, dict):
        arguments = {k: v for k, v in arguments.items() if v is not None and k != "sources"}
    elif given != "arguments":
        arguments = None if arguments is None else {given: arguments}
    request = Message("assistant", tool_calls=[ToolRequest(name, arguments, item.get("id"))])
    status = "error" if item.get("error") else _OUTCOMES.get(item.get("status") or "completed")
    if status is None:
        return [request]
    text = None if result is None else as_text(result)
    return [request, Message("tool", text, tool_call_id=item.get("id"), name=name, status=status)]


def _blocks(source: Any, kind: str) -> list[Any]:
    return [block for block in source.blocks if block.block_type == kind]


def _requests(source: Any) -> list[ToolRequest]:
    """Newer versions list each request twice, as a block and in the provider's own form."""
    if blocks := _blocks(source, "tool_call"):
        return [
            ToolRequest(plain(b.tool_name), plain(b.tool_kwargs), plain(b.tool_call_id))
            for b in blocks
        ]
    return list(map(_request, source.additional_kwargs.get("tool_calls") or ()))


def _request(call: Any) -> ToolRequest:
    function = get(call, "function") or call
    arguments = (get(function, key) for key in ("arguments", "input", "args", "tool_kwargs"))
    return ToolRequest(
        text_at(function, "name") or text_at(call, "tool_name") or "unknown",
        plain(next((found for found in arguments if found is not None), None)),
        text_at(call, "call_id") or text_at(call, "id") or text_at(call, "tool_id"),
    )
