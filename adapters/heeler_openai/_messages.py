"""Chat Completions messages, and the usage of either API."""

from collections.abc import Hashable
from typing import Any

from heeler.plugin import Message, Role, ToolRequest, Usage, as_text, parse_json
from heeler_openai._content import blocks_of, read_citations, read_content as read_content
from heeler_openai._foreign import hidden_call

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_SPEECH_KEYS = ("content", "tool_calls", "function_call", "parts", "blocks")
_ERROR_FLAGS = ("is_error", "isError", "error", "tool_call_error")
_UNSET: tuple[Any, ...] = (None, False, "", "false", "False", "None", "NaN", {}, [])
# The Agents SDK gives the model these words in place of the result of a call that was refused.
NOT_APPROVED = "Tool execution was not approved."


def is_message(value: Any) -> bool:
    """People and log records have roles too, but only a message says something."""
    return (
        isinstance(value, dict)
        and isinstance(value.get("role"), str)
        and not isinstance(value.get("messages"), list)
        and (value["role"] in ("assistant", "tool") or any(key in value for key in _SPEECH_KEYS))
    )


def foreign_part(raw: Any) -> str | None:
    """Name what in a message is not Chat Completions, and so may hide a tool call."""
    if not is_message(raw):
        return "an item with no role"
    if raw["role"].lower() not in _ROLES:
        return f"the role {raw['role']!r}"
    return hidden_call(raw, _ROLES[raw["role"].lower()])


def read_message(raw: Any) -> Message | None:
    role = _ROLES.get(raw["role"].lower()) if is_message(raw) else None
    if role is None:
        return None
    calls = parse_json(raw.get("tool_calls")) or []
    if calls == "NaN":  # an empty cell of a data frame
        calls = []
    if not isinstance(calls, list):
        raise ValueError("tool_calls is not a list")
    calls = calls or blocks_of(raw, "tool_use")
    if raw.get("function_call"):
        calls = [*calls, raw["function_call"]]
    content = read_content(raw.get("content"), keep_data=role == "tool")
    if content is None:
        audio = raw.get("audio")
        content = _optional(
            raw.get("refusal") or (isinstance(audio, dict) and audio.get("transcript"))
        )
    message = Message(
        role,
        content,
        [_request(call) for call in calls],
        thinking=_optional(raw.get("reasoning_content") or raw.get("reasoning")),
        tool_call_id=_optional(raw.get("tool_call_id")),
        name=_optional(raw.get("name") or raw.get("tool_name")),
    )
    if role == "assistant":
        message.citations = read_citations(raw)
    elif role == "tool" and content == NOT_APPROVED:
        message.status = "denied"
    elif role == "tool" and _is_flagged(raw):
        why = None if raw.get("error") is True else _optional(raw.get("error"))
        message.status, message.content = "error", content or why
    return message


def read_turn(raw: Any) -> list[Message]:
    """Read a message, after any tool results that it holds as Anthropic's blocks."""
    message, results = read_message(raw), list[Message]()
    if message is None:
        return []
    for block in blocks_of(raw, "tool_result"):
        said = block | {"role": "tool", "tool_call_id": block.get("tool_use_id")}
        results += filter(None, [read_message(said)])
    return results if results and message.content is None else [*results, message]


def read_messages(raw: list[Any]) -> list[Message]:
    return [message for item in raw for message in read_turn(item)]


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


def _is_flagged(result: dict[str, Any]) -> bool:
    """The API has no flag for a failed tool, so each framework adds its own to the message."""
    return (
        any(result.get(key) not in _UNSET for key in _ERROR_FLAGS)
        or result.get("success") is False
        or str(result.get("status")).lower() in ("error", "failed", "failure")
    )


def _request(call: Any) -> ToolRequest:
    inner = (call.get("function") or call.get("custom") or call) if isinstance(call, dict) else None
    if isinstance(inner, str):  # Inspect AI and AgentDojo have the name there
        inner = call | {"name": inner}
    if not isinstance(inner, dict) or not isinstance(inner.get("name"), str):
        raise ValueError("a tool call has no name")
    arguments = next((inner[key] for key in ("arguments", "args", "input") if key in inner), None)
    return ToolRequest(inner["name"], arguments, _optional(call.get("id")))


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
