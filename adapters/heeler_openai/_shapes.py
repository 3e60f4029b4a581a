"""Telling OpenAI's objects apart by what they hold, since logs often drop the field ``object``."""

from typing import Any

from heeler_openai._items import is_item
from heeler_openai._messages import is_message


def get(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def output_of(reply: dict[str, Any]) -> list[Any]:
    return reply["output"] if isinstance(reply.get("output"), list) else []


def is_said(value: Any) -> bool:
    """Say whether a value is one entry of a conversation, in either API."""
    return is_message(value) or is_item(value)


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and is_said(value[0])


def is_completion(value: Any) -> bool:
    choice = _first_choice(value)
    if isinstance(message := choice.get("message"), dict):
        return "delta" not in choice and (is_message(message) or "finish_reason" in choice)
    return "text" in choice and value.get("object") == "text_completion"


def is_response(value: Any) -> bool:
    if get(value, "object") == "response":
        return True
    named = str(get(value, "id") or get(value, "response_id")).startswith("resp_")
    return named and is_conversation(value.get("output"))


def is_reply(value: Any) -> bool:
    return is_completion(value) or is_response(value)


def is_chunk(value: Any) -> bool:
    """The chunks of the older Completions API look like whole completions."""
    kind = str(get(value, "object"))
    if not isinstance(choices := get(value, "choices"), list):
        return kind == "chat.completion.chunk"
    if not choices:  # it brings usage, or the verdict of Azure's filter
        return kind != "chat.completion"
    return (
        "delta" in _first_choice(value)
        or kind in ("chat.completion.chunk", "text_completion")
        or "content_filter_offsets" in _first_choice(value)
    )


def is_event(value: Any) -> bool:
    kind = get(value, "type")
    is_ours = isinstance(kind, str) and kind.startswith("response.")
    return is_ours or (kind in ("error", "keepalive") and "sequence_number" in value)


def is_piece(value: Any) -> bool:
    return is_chunk(value) or is_event(value)


def _first_choice(value: Any) -> dict[str, Any]:
    choices = get(value, "choices")
    first = choices[0] if isinstance(choices, list) and choices else None
    return first if isinstance(first, dict) else {}
