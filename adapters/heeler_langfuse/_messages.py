"""Messages in whichever shape an SDK, a framework or a user gave to Langfuse."""

from typing import Any

from heeler.plugin import Message, Span
from heeler_langchain import _serialised as langchain
from heeler_langchain._fields import fields_of
from heeler_langfuse._blocks import respelt
from heeler_langfuse._fields import mapping
from heeler_openai._items import read_items, unknown_calls
from heeler_otel import _genai_messages as genai

_ITEM_TYPES = ("_call", "_call_output", "_request", "_response", "reasoning")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    spoken = "role" in value and any(key in value for key in ("content", "parts"))
    return spoken or _is_item(value) or fields_of(value) is not None


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value[:3]))


def is_genai(value: Any) -> bool:
    """The GenAI conventions' parts have a type. Gemini's do not."""
    if not isinstance(value, list) or not value:
        return False
    parts = [item.get("parts") if isinstance(item, dict) else None for item in value]
    return all(
        isinstance(listed, list) and all(isinstance(p, dict) and "type" in p for p in listed)
        for listed in parts
    )


def read_conversation(raw: list[Any]) -> tuple[list[Message], str | None]:
    """Return the messages, and why they may hide a step, if they may."""
    raw = [item for item in raw if not _is_tool_definition(item)]
    if is_genai(raw):
        notes = Span(id="of a generation", kind="llm", name="")
        return genai.read_messages(notes, raw) or [], notes.gaps.get("steps")
    if any(map(_is_item, raw)):
        unknown = unknown_calls(raw)
        why = f"a reply has an item of the unknown type {unknown[0]!r}" if unknown else None
        return read_items(raw), why
    plain = [message for item in raw for message in _plain(item)]
    return langchain.read_messages(plain), langchain.unread(plain)


def _plain(item: Any) -> list[Any]:
    if not isinstance(item, dict):
        return [item]
    messages = respelt(item)
    if fields_of(messages[-1]) is None and "additional_kwargs" in item and "role" in item:
        # The JavaScript handler gives a tool's result the tool's name as its role.
        return [item | {"role": "tool", "name": item["role"]}]
    return messages


def _is_item(value: Any) -> bool:
    """Recognise what only the Responses API lists among messages."""
    if not isinstance(value, dict) or "role" in value or value.get("type") == "tool_call":
        return False
    return str(value.get("type")).endswith(_ITEM_TYPES)


def _is_tool_definition(item: Any) -> bool:
    """The LangChain handler lists the tools on offer as if they were results."""
    if not isinstance(item, dict) or item.get("role") != "tool" or item.get("tool_call_id"):
        return False
    offered = mapping(item.get("content"))
    return "type" in offered or bool(
        offered.keys() & {"parameters", "input_schema", "function_declarations", "toolSpec"}
    )
