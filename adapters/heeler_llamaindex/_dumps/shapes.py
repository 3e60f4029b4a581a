"""Telling LlamaIndex's objects apart. Their dumps do not name their classes."""

from typing import Any, Literal

Kind = Literal["message", "input", "output", "stream", "call", "result", "stop", "pause", "engine"]

# The first kind whose fields are all there is the one.
_FIELDS: tuple[tuple[Kind, set[str]], ...] = (
    ("result", {"tool_name", "tool_output"}),
    ("call", {"tool_name", "tool_kwargs"}),
    ("stream", {"delta", "current_agent_name"}),
    ("input", {"input", "current_agent_name"}),
    ("output", {"response", "current_agent_name"}),
    ("engine", {"response", "source_nodes"}),
    ("message", {"role", "blocks"}),
    ("message", {"role", "additional_kwargs"}),
    ("message", {"role", "content"}),
)


def kind_of(value: Any) -> Kind | None:
    if not isinstance(value, dict):
        return None
    if kind_of(value.get("result")) == "output" and (
        len(value) == 1 or "StopEvent" in value.values()
    ):
        return "stop"
    # This event declares no field. By custom, its question is its prefix.
    if isinstance(value.get("_data"), dict) and "prefix" in value["_data"]:
        return "pause"
    return next((kind for kind, fields in _FIELDS if fields <= value.keys()), None)


def is_store(value: Any) -> bool:
    """Recognise a SimpleChatStore, which has a conversation under each key."""
    store = value.get("store") if isinstance(value, dict) else None
    return isinstance(store, dict) and (
        value.get("class_name") == "SimpleChatStore" or any(map(is_history, store.values()))
    )


def is_history(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and kind_of(value[0]) == "message"


def is_own(value: Any) -> bool:
    """Say whether a value that has one of these shapes could be of no other format."""
    if isinstance(value, list):
        return any(map(is_own, value[:50]))
    if is_store(value):
        return "class_name" in value or any(map(is_own, value["store"].values()))
    if (kind := kind_of(value)) != "message":
        return kind not in (None, "pause")
    blocks = value["blocks"] if isinstance(value.get("blocks"), list) else []
    # LangChain's messages have additional_kwargs too, and a type.
    return ("additional_kwargs" in value and "type" not in value) or any(
        isinstance(block, dict) and "block_type" in block for block in blocks
    )
