"""The providers' own payloads, as Logfire keeps them in a span's attributes."""

from typing import Any

from heeler.plugin import Message, Span, as_text, parse_json
from heeler_openai._items import read_items, unknown_calls
from heeler_otel._attributes import is_withheld, text_or_none

Json = dict[str, Any]
_CONTENT_TYPES = ("input_text", "input_image", "input_file", "input_audio", "refusal")


def take_json(span: Span, key: str, shape: type) -> Any:
    """Remove an attribute and decode it. Parts of it may be scrubbed, but it may not be cut off."""
    value = parse_json(span.attributes.pop(key, None))
    if isinstance(value, shape):
        return value
    if value not in (None, "null") and not str(value).startswith("[Scrubbed"):
        span.gaps["steps"] = (
            f"the {key} of span {span.id} is cut off or not in Logfire's form; if it is cut off, "
            "raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
        )
    return None


def read_events(span: Span, events: list[Json], *, replied: bool) -> None:
    """Read a call to the Responses API, whose prompt and reply are in one list."""
    split = len(events)
    while replied and split and events[split - 1].get("role") == "assistant":
        split -= 1
    items = [_item(event) for event in events]
    span.input_messages = read_items(items[:split])
    span.output_messages = read_items(items[split:]) or None
    if unknown := unknown_calls(items[split:]):
        span.gaps["steps"] = f"span {span.id} has an item of the unknown type {unknown[0]!r}"


def forget_scrubbed(span: Span) -> None:
    """What Logfire has masked counts as not recorded."""
    messages: list[Message] = [*(span.input_messages or ()), *(span.output_messages or ())]
    for message in messages:
        message.content, message.thinking = map(text_or_none, (message.content, message.thinking))
        for call in message.tool_calls:
            call.arguments = unless_scrubbed(call.arguments)


def unless_scrubbed(value: Any) -> Any:
    return None if is_withheld(as_text(value)) else value


def _item(event: Json) -> Json:
    """Return the item of the Responses API that an event was made of."""
    if isinstance(data := event.get("data"), dict):
        if data.get("type") not in _CONTENT_TYPES:
            return data
        return {"role": "assistant" if event["role"] == "assistant" else "user", "content": [data]}
    if event.get("role") == "tool":
        result = {"call_id": event.get("id"), "output": event.get("content")}
        return {"type": "function_call_output", **result}
    return event
