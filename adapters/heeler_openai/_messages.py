"""Chat Completions messages, and the usage of either API."""

from collections.abc import Hashable
from typing import Any

from heeler.plugin import Message, Role, ToolRequest, Usage, as_text, parse_json

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_OTHER_PARTS = (
    "image_url", "input_image", "image", "input_audio", "audio", "file", "input_file", "thinking",
    "reasoning",
)  # fmt: skip
_SPEECH_KEYS = ("content", "tool_calls", "function_call", "parts", "blocks")
_READ_KEYS = ("tool_calls", "function_call", "tool_call_id", "tool_name", "tools", "functions")
_CALL_LIKE_KEYS = ("tool", "function", "parts", "blocks", "additional_kwargs")


def is_message(value: Any) -> bool:
    """People and log records have roles too, but only a message says something."""
    return (
        isinstance(value, dict)
        and isinstance(value.get("role"), str)
        and not isinstance(value.get("messages"), list)
        and (value["role"] in ("assistant", "tool") or any(key in value for key in _SPEECH_KEYS))
    )


def is_message_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and is_message(value[0])


def foreign_part(raw: Any) -> str | None:
    """Name what in a message is not Chat Completions, and so may hide a tool call."""
    if not is_message(raw):
        return "an item with no role"
    if raw["role"].lower() not in _ROLES:
        return f"the role {raw['role']!r}"
    for key, value in raw.items():
        if value and key not in _READ_KEYS and key.lower().startswith(_CALL_LIKE_KEYS):
            return f"the key {key!r}"
    text = raw["content"] if isinstance(raw.get("content"), str) else ""
    unparsed = "<tool_call>" in text or text.startswith("data: {")
    if unparsed and raw["role"] == "assistant" and not raw.get("tool_calls"):
        return "a reply that was logged unparsed"
    if raw["role"].lower() != "tool" and isinstance(raw.get("content"), list):
        for part in raw["content"]:
            if isinstance(part, dict) and part.get("type") not in (*_TEXT_PARTS, *_OTHER_PARTS):
                return f"content of the type {part.get('type')!r}"
    return None


def read_message(raw: Any) -> Message | None:
    role = _ROLES.get(raw["role"].lower()) if is_message(raw) else None
    if role is None:
        return None
    calls = parse_json(raw.get("tool_calls")) or []
    if calls == "NaN":  # an empty cell of a data frame
        calls = []
    if not isinstance(calls, list):
        raise ValueError("tool_calls is not a list")
    if raw.get("function_call"):
        calls = [*calls, raw["function_call"]]
    content = read_content(raw.get("content"), keep_data=role == "tool")
    if content is None:
        audio = raw.get("audio")
        content = _optional(
            raw.get("refusal") or (isinstance(audio, dict) and audio.get("transcript"))
        )
    return Message(
        role,
        content,
        [_request(call) for call in calls],
        thinking=_optional(raw.get("reasoning_content") or raw.get("reasoning")),
        tool_call_id=_optional(raw.get("tool_call_id")),
        name=_optional(raw.get("name") or raw.get("tool_name")),
        status="error" if raw.get("is_error") or raw.get("status") == "error" else None,
    )


def read_messages(raw: list[Any]) -> list[Message]:
    return [message for message in map(read_message, raw) if message]


def fingerprint(messages: list[Message]) -> Hashable:
    """Return a key that is equal for two copies of one conversation."""
    return tuple(
        tuple((c.id, c.name, as_text(parse_json(c.arguments))) for c in message.tool_calls)
        or (message.role, message.content)
        for message in messages
        if message.role != "system"
    )


def label(fields: dict[str, Any], *keys: str) -> str | None:
    """Return, as text, the first of the fields that is a name or a number."""
    values = (fields.get(key) for key in keys)
    return next((str(v) for v in values if isinstance(v, str | int) and v != ""), None)


def read_usage(usage: Any) -> Usage | None:
    if not isinstance(usage, dict):
        return None
    prompt = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    completion = usage.get("completion_tokens_details") or usage.get("output_tokens_details")
    cost = usage.get("cost")
    return Usage(
        input_tokens=_count(usage, "prompt_tokens", "input_tokens"),
        output_tokens=_count(usage, "completion_tokens", "output_tokens"),
        total_tokens=_count(usage, "total_tokens"),
        cache_read_tokens=_count(prompt, "cached_tokens"),
        cache_write_tokens=_count(prompt, "cache_write_tokens"),
        reasoning_tokens=_count(completion, "reasoning_tokens"),
        cost_usd=float(cost) if isinstance(cost, int | float) and cost >= 0 else None,
    )


def _request(call: Any) -> ToolRequest:
    inner = (call.get("function") or call.get("custom") or call) if isinstance(call, dict) else None
    if not isinstance(inner, dict) or not isinstance(inner.get("name"), str):
        raise ValueError("a tool call has no name")
    arguments = next((inner[key] for key in ("arguments", "args", "input") if key in inner), None)
    return ToolRequest(inner["name"], arguments, _optional(call.get("id")))


def read_content(content: Any, *, keep_data: bool) -> str | None:
    """Join the text parts, and leave out pictures and sound."""
    if not isinstance(content, list):
        return None if content is None else as_text(content)
    kinds = [part.get("type") if isinstance(part, dict) else None for part in content]
    if keep_data and not (kinds and all(k in (*_TEXT_PARTS, *_OTHER_PARTS) for k in kinds)):
        return as_text(content)
    texts = [
        part if isinstance(part, str) else as_text(part.get("text") or part.get("refusal") or "")
        for part, kind in zip(content, kinds, strict=True)
        if kind in _TEXT_PARTS or isinstance(part, str)
    ]
    return "\n".join(texts) if texts else None


def _optional(value: Any) -> str | None:
    return None if value is None or value is False or value == "" else as_text(value)


def _count(holder: Any, *keys: str) -> int | None:
    for key in keys if isinstance(holder, dict) else ():
        value = holder.get(key)
        if isinstance(value, int | float) and value >= 0:
            return int(value)
        if isinstance(value, str) and value.isdecimal():
            return int(value)
    return None
