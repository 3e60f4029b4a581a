"""GenAI messages: a role, and a list of typed parts."""

from functools import lru_cache
from typing import Any

from heeler.plugin import Message, Role, Span, ToolRequest, parse_json
from heeler_otel._attributes import ROLES, text_or_none
from heeler_otel._blocks import as_message, as_part
from heeler_otel._genai_approvals import note_approval
from heeler_otel._reprs import RESPONSE_ITEMS, literal, response_parts

_CALLS = ("tool_call", "server_tool_call")
_RESULTS = ("tool_call_response", "server_tool_call_response")
_THINKING = ("reasoning", "thinking")
_USUAL = ("text", "tool_call", "tool_call_response")


def read_messages(span: Span, recorded: Any, role: Role = "user") -> list[Message] | None:
    """Return the messages, or None if they are absent. What cannot be read becomes a gap.

    ``role`` is that of a message which names none.
    """
    items = parse_json(recorded)
    if items is None:
        return None
    if not isinstance(items, list) or not all(map(_is_message, items)):
        items = literal(items) if isinstance(items, str) and items.startswith("[{'") else items
        items = [as_message(item, role) for item in (items if isinstance(items, list) else [items])]
        if not all(map(_is_message, items)):
            span.gaps["steps"] = (
                f"the messages of span {span.id} are cut off or not in the GenAI form; if they "
                "are cut off, raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
            )
            return None
    return [message for item in items for message in _split(span, item, items)]


def read_instructions(recorded: Any) -> str | None:
    if recorded is None:
        return None
    return _instructions_in(recorded) if isinstance(recorded, str) else _instructions(recorded)


@lru_cache(maxsize=8)  # every call of an agent has the same
def _instructions_in(text: str) -> str | None:
    return _instructions(text)


def _instructions(recorded: Any) -> str | None:
    parts = parse_json(recorded)
    if not isinstance(parts, list):
        return text_or_none(parts)
    texts = (
        text_or_none(part.get("content", part.get("text")) if isinstance(part, dict) else part)
        for part in parts
    )
    return "\n".join(filter(None, texts))


def _is_message(item: Any) -> bool:
    return (
        isinstance(item, dict)
        and str(item.get("role")).lower() in ROLES
        and isinstance(item.get("parts"), list)
        and all(isinstance(part, dict) for part in item["parts"])
    )


def _split(span: Span, item: dict[str, Any], items: list[Any]) -> list[Message]:
    """Give each tool result a message of its own, keeping the order of the parts."""
    role = ROLES[item["role"].lower()]
    messages: list[Message] = []
    current: Message | None = None
    for part in item["parts"]:
        if (kind := part.get("type")) not in _USUAL:
            part = as_part(part)
            kind = str(part.get("type"))
            if "approval" in kind and note_approval(span, part, items, latest=item is items[-1]):
                continue
        if kind in _RESULTS:
            messages.append(_result(part))
            current = None
            continue
        if current is None:
            messages.append(current := Message(role))
        _add_part(span, current, kind, part)
    return messages if item["parts"] else [_empty(role)]


def _empty(role: Role) -> Message:
    return Message(role, "" if role == "assistant" else None)


def _add_part(span: Span, message: Message, kind: str, part: dict[str, Any]) -> None:
    text = text_or_none(part.get("content", part.get("text")))
    if kind in _CALLS:
        arguments = part.get("arguments", part.get("server_tool_call"))
        name, call_id = part.get("name"), text_or_none(part.get("id"))
        if name is None:
            span.gaps["steps"] = f"span {span.id} has a tool call with no name"
        else:
            message.tool_calls.append(ToolRequest(str(name), arguments, call_id))
    elif kind in _THINKING:
        message.thinking = _joined(message.thinking, text)
    elif kind in ("text", "refusal"):
        if text and text.startswith(RESPONSE_ITEMS) and message.role == "assistant":
            for item in response_parts(text):
                _add_part(span, message, item["type"], item)
        else:
            message.content = _joined(message.content, text)
    elif "call" in kind or "tool" in kind or "approval" in kind:
        span.gaps["steps"] = f"span {span.id} has a message part of the unknown type {kind!r}"


def _result(part: dict[str, Any]) -> Message:
    keys = ("response", "result", "server_tool_call_response")
    response, status = next((part[key] for key in keys if key in part), None), part.get("status")
    if isinstance(response, dict) and response.get("denied") is True:  # the Vercel AI SDK's
        status = "denied" if response.keys() <= {"denied", "reason"} else status
    return Message(
        "tool",
        text_or_none(response),
        tool_call_id=text_or_none(part.get("id")),
        name=text_or_none(part.get("name")),
        status=status if status in ("ok", "error", "denied") else None,
    )


def _joined(text: str | None, more: str | None) -> str | None:
    return text if more is None else more if text is None else f"{text}\n{more}"
