"""Signs that a message with a familiar role keeps tool calls where they would not be read."""

from typing import Any

from heeler.plugin import Role
from heeler_openai._content import KNOWN_PARTS

_READ_KEYS = (
    "role", "content", "tool_calls", "function_call", "tool_call_id", "tool_name", "tools",
    "functions", "tool_choice", "tool_call_error",
)  # fmt: skip
# With these, a result repeats the call that it answers.
_ECHO_KEYS = ("function", "tool_call", "tool_args")
_CALL_LIKE_KEYS = (
    "tool", "function", "parts", "blocks", "additional_kwargs", "executed_tools", "calls",
)  # fmt: skip
# A log of Anthropic's may open with plain messages, which look the same in either API.
_READ_PARTS = (*KNOWN_PARTS, "tool_use", "tool_result")
_STEP_KEYS = ("action", "actions", "steps", "intermediate_steps", "items", "contents")
_UNPARSED_CALLS = (
    "<tool_call>",
    "[TOOL_CALLS]",
    "<function=",
    "<function_calls>",
    "<|python_tag|>",
)


def hidden_call(raw: dict[str, Any], role: Role) -> str | None:
    """Name what may be a tool call in some other vocabulary."""
    read = (*_READ_KEYS, *_ECHO_KEYS) if role == "tool" else _READ_KEYS
    for key, value in raw.items():
        if value and key not in read and _may_hold_calls(key, value):
            return f"the key {key!r}"
    if raw.get("object") == "thread.message":
        return "a message of the Assistants API, which keeps tool calls in run steps"
    if role == "tool":
        return None
    if role == "assistant" and not (raw.get("tool_calls") or raw.get("function_call")):
        kind, text = str(raw.get("type")).lower(), raw.get("content")
        if "call" in kind or "tool" in kind:
            return f"a message of the type {raw['type']!r}"
        if isinstance(text, str) and _is_unparsed(text):
            return "a reply that was logged unparsed"
    return _foreign_content(raw.get("content"))


def _may_hold_calls(key: str, value: Any) -> bool:
    is_steps = key in _STEP_KEYS and isinstance(value, list | dict)
    return is_steps or key.lower().startswith(_CALL_LIKE_KEYS)


def _is_unparsed(text: str) -> bool:
    return text.startswith("data: {") or any(mark in text for mark in _UNPARSED_CALLS)


def _foreign_content(content: Any) -> str | None:
    if isinstance(content, dict):  # structured output, unless it has the look of a part
        held = next((key for key in content if key.lower().startswith(_CALL_LIKE_KEYS)), None)
        if held or "tool" in str(content.get("type")) or {"name", "arguments"} <= content.keys():
            return "content that is an object with a call or parts"
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict) and part.get("type") not in _READ_PARTS:
            return f"content of the type {part.get('type')!r}"
    return None
