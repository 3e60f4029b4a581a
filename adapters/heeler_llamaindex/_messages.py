"""Chat messages, and the calls that a provider ran by itself."""

from typing import Any, Literal

from heeler.plugin import Message, ToolRequest, as_text
from heeler_llamaindex._message_parts import ROLES, requests_in, thinking_in
from heeler_llamaindex._paths import get, text_at
from heeler_llamaindex._replies import payload
from heeler_llamaindex._values import plain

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
    requests = [ToolRequest(r.name, plain(r.arguments), r.id) for r in requests_in(source)]
    return Message(
        ROLES.get(source.role.value, "assistant"),
        plain(source.content) or (None if requests else ""),
        requests,
        thinking=thinking_in(source),
        tool_call_id=text_at(source, "additional_kwargs", "tool_call_id"),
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
