"""The items of the Responses API, as JSON data, read into messages."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from heeler.plugin import Message, ToolRequest, as_text
from heeler_openai._messages import is_message, label, read_content, read_message

Json = dict[str, Any]


class _Call(NamedTuple):
    arguments: Callable[[Json], Any]
    result: Callable[[Json], Any] | None = None
    """Given for a hosted tool whose one item holds both the call and its result."""


def _field(key: str) -> Callable[[Json], Any]:
    return lambda item: item.get(key)


def _fields(*keys: str) -> Callable[[Json], Json]:
    return lambda item: {key: item[key] for key in keys if item.get(key) is not None}


def _web_action(item: Json) -> Json | None:
    action = item.get("action")
    if not isinstance(action, dict):
        return None
    return {key: value for key, value in action.items() if key != "sources" and value is not None}


def _web_results(item: Json) -> Any:
    found = item.get("results")
    return (item.get("action") or {}).get("sources") if found is None else found


_CALLS = {
    "function_call": _Call(_field("arguments")),
    "custom_tool_call": _Call(_field("input")),
    "mcp_approval_request": _Call(_field("arguments")),
    "apply_patch_call": _Call(_field("operation")),
    "clock_call": _Call(_fields()),
    "computer_call": _Call(lambda item: item.get("action") or _fields("actions")(item)),
    "local_shell_call": _Call(_field("action")),
    "program": _Call(_fields("code")),
    "shell_call": _Call(_field("action")),
    "tool_search_call": _Call(_field("arguments")),
    "code_interpreter_call": _Call(_fields("code"), _field("outputs")),
    "file_search_call": _Call(_fields("queries"), _field("results")),
    "image_generation_call": _Call(
        _fields("revised_prompt"), lambda item: item.get("result") and "(an image)"
    ),
    "mcp_call": _Call(_field("arguments"), _field("output")),
    "web_search_call": _Call(_web_action, _web_results),
}
_RESULTS = {f"{kind}_output": "output" for kind in _CALLS} | {
    "program_output": "result",
    "tool_search_output": "tools",
}
# A result's "completed" says only that the item is whole, and not that the tool succeeded.
_OUTCOMES: dict[Any, Literal["ok", "error"]] = {"completed": "ok", "failed": "error"}


def read_items(items: Any) -> list[Message]:
    """Read a request's ``input`` or a response's ``output``. Unknown items are left out."""
    if isinstance(items, str):
        return [Message("user", items)]
    messages: list[Message] = []
    for item in items or ():
        for message in _read_item(item) if isinstance(item, dict) else ():
            if messages and _same_turn(messages[-1], message):
                _extend(messages[-1], message)
            else:
                messages.append(message)
    return messages


def unknown_calls(items: list[Any]) -> list[str]:
    """Return the type of each item that looks like a call, and that ``read_items`` leaves out."""
    kinds = ((str(item.get("type")), item) for item in items if isinstance(item, dict))
    return [
        kind
        for kind, item in kinds
        if kind not in _CALLS
        and kind not in _RESULTS
        and ("call" in kind or kind.endswith("_request") or {"call_id", "arguments"} & item.keys())
    ]


def request_of(item: Json) -> ToolRequest | None:
    """Return the call that an item is, if it is one. A built-in tool is named after its type."""
    if (call := _CALLS.get(kind := item.get("type", ""))) is None:
        return None
    name = label(item, "name") or kind.removesuffix("_call")
    call_id = label(item, "call_id", "approval_request_id", "id")
    return ToolRequest(name, call.arguments(item), call_id)


def hosted_result(item: Json) -> Message | None:
    """Return how a hosted tool's call ended, or None if it is no such call or has not ended."""
    request = request_of(item)
    if request is None or (read := _CALLS[item["type"]].result) is None:
        return None
    status = "error" if item.get("error") else _OUTCOMES.get(item.get("status") or "completed")
    if status is None:
        return None
    result = item.get("error") or read(item)
    text = None if result is None else as_text(result)
    return Message("tool", text, tool_call_id=request.id, name=request.name, status=status)


def _read_item(item: Json) -> list[Message]:
    kind = item.get("type") or "message"
    if request := request_of(item):
        # An approved MCP call was asked for earlier, by its approval request.
        asked = [] if item.get("approval_request_id") else [Message("assistant", None, [request])]
        return [*asked, *filter(None, [hosted_result(item)])]
    if kind in _RESULTS:
        result = Message("tool", read_content(item.get(_RESULTS[kind]), keep_data=True))
        result.tool_call_id = label(item, "call_id")
        result.status = "error" if item.get("status") == "failed" else None
        if kind == "computer_call_output":
            result.content = "(a screenshot)"
        return [result]
    if kind == "mcp_approval_response" and item.get("approve") is False:
        call_id = label(item, "approval_request_id")
        return [Message("tool", label(item, "reason"), tool_call_id=call_id, status="denied")]
    if kind == "reasoning":
        parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
        thinking = "\n".join(part["text"] for part in parts if part.get("text"))
        return [Message("assistant", thinking=thinking)] if thinking else []
    message = read_message(item) if kind == "message" and is_message(item) else None
    return [message] if message else []


def _same_turn(earlier: Message, later: Message) -> bool:
    """The API spreads one reply's thinking, words and calls over several items."""
    return earlier.role == later.role == "assistant" and not (earlier.content and later.content)


def _extend(earlier: Message, later: Message) -> None:
    earlier.content = earlier.content or later.content
    earlier.tool_calls += later.tool_calls
    earlier.thinking = "\n".join(filter(None, (earlier.thinking, later.thinking))) or None
