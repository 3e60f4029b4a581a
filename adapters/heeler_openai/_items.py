"""The items of the Responses API, as JSON data, read into messages."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from heeler.plugin import Message, ToolRequest, as_text
from heeler_openai._content import read_content
from heeler_openai._messages import NOT_APPROVED, foreign_part, is_message, label, read_turn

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
    "video_metadata_call": _Call(_fields("file_id", "video_id")),
    "video_read_call": _Call(_fields("file_id", "video_id", "start_seconds", "end_seconds")),
    "code_interpreter_call": _Call(_fields("code"), _field("outputs")),
    "file_search_call": _Call(_fields("queries"), _field("results")),
    "image_generation_call": _Call(
        _fields("revised_prompt"), lambda item: item.get("result") and "(an image)"
    ),
    "mcp_call": _Call(_field("arguments"), _field("output")),
    "web_search_call": _Call(_web_action, _web_results),
}
_RESULTS = {f"{kind}_output": "output" for kind in _CALLS} | {
    "function_call_result": "output",  # the Agents SDK for JavaScript
    "program_output": "result",
    "tool_search_output": "tools",
}
_BINARY_RESULTS = {"computer_call_output": "(a screenshot)", "video_read_call_output": "(a video)"}
_NO_STEPS = (
    "additional_tools", "compaction", "compaction_trigger", "configuration_update",
    "current_time_reminder", "mcp_list_tools", "reasoning", "reasoning_deadline",
)  # fmt: skip
_KNOWN = {*_CALLS, *_RESULTS, *_NO_STEPS, "mcp_approval_response"}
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


def is_item(value: Any) -> bool:
    """Say whether a value is an item of a known kind other than a message."""
    return isinstance(value, dict) and isinstance(kind := value.get("type"), str) and kind in _KNOWN


def is_by_model(item: Any) -> bool:
    """Say whether an item is part of a response, rather than of what the client sent back."""
    if not is_item(item):
        return is_message(item) and item["role"].lower() == "assistant"
    is_hosted = item.get("execution") == "server"
    return is_hosted or item["type"] in _CALLS or item["type"] == "reasoning"


def first_foreign(items: list[Any]) -> str | None:
    """Name what in some items or messages is not understood, and so may hide a tool call."""
    return next(filter(None, map(_foreign_item, items)), None)


def _foreign_item(item: Any) -> str | None:
    if is_item(item):
        return None
    if is_message(item) or not isinstance(item, dict) or "type" not in item:
        return foreign_part(item)
    if item["type"] == "item_reference" and str(item.get("id")).startswith(("msg_", "rs_")):
        return None
    return f"an item of the type {item['type']!r}"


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
    if (call := _CALLS.get(kind := str(item.get("type")))) is None:
        return None
    name = label(item, "name") or kind.removesuffix("_call")
    call_id = label(item, "call_id", "callId", "approval_request_id", "id")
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
    kind = str(item.get("type"))
    if request := request_of(item):
        # An approved MCP call was asked for earlier, by its approval request.
        asked = [] if item.get("approval_request_id") else [Message("assistant", None, [request])]
        return [*asked, *filter(None, [hosted_result(item)])]
    if kind in _RESULTS:
        return [_result(item, kind)]
    if kind == "mcp_approval_response" and item.get("approve") is False:
        call_id = label(item, "approval_request_id")
        return [Message("tool", label(item, "reason"), tool_call_id=call_id, status="denied")]
    if kind == "reasoning":
        parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
        thinking = "\n".join(part["text"] for part in parts if part.get("text"))
        return [Message("assistant", thinking=thinking)] if thinking else []
    return [] if kind in _KNOWN else read_turn(item)


def _result(item: Json, kind: str) -> Message:
    output = item.get(_RESULTS[kind])
    if kind == "function_call_result" and isinstance(output, dict):
        output = [output]
    text = _BINARY_RESULTS.get(kind) or read_content(output, keep_data=True)
    # The result of a local shell has the call's id as its own.
    result = Message("tool", text, tool_call_id=label(item, "call_id", "callId", "id"))
    if item.get("status") == "failed":
        result.status = "error"
    elif text == NOT_APPROVED:
        result.status = "denied"
    return result


def _same_turn(earlier: Message, later: Message) -> bool:
    """The API spreads one reply's thinking, words and calls over several items."""
    return earlier.role == later.role == "assistant" and not (earlier.content and later.content)


def _extend(earlier: Message, later: Message) -> None:
    earlier.content = earlier.content or later.content
    earlier.tool_calls += later.tool_calls
    earlier.citations += later.citations
    earlier.thinking = "\n".join(filter(None, (earlier.thinking, later.thinking))) or None
