"""Finding LlamaIndex's objects under any key of a record, and telling them apart.

A dump does not name its class, so its kind is known by its fields. A log may add fields of its own
to a dump, and those become the run's metadata.
"""

from typing import Any, Literal

from heeler.plugin import SESSION_KEYS, Unwrapped, unwrap
from heeler_llamaindex._message_parts import get

Kind = Literal["message", "input", "output", "stream", "call", "result", "stop", "pause", "engine"]
# A dump is of the first kind whose fields it has.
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
_ID_KEYS = {"run_id", *SESSION_KEYS}
_ENGINE_SCALARS = {"response", "is_dummy_stream"}


def dumps_in(record: Any) -> Unwrapped:
    """Return a record's dumps by their paths, with the other fields as metadata."""
    found = unwrap(record, _is_dump)
    if isinstance(record, dict) and "" in found.found:  # a log may add to a dump's own fields
        scalars = {
            key: value for key, value in record.items() if isinstance(value, str | int | float)
        }
        kept = scalars.keys() - _ENGINE_SCALARS if kind_of(record) == "engine" else _ID_KEYS
        found.metadata.update({key: value for key, value in scalars.items() if key in kept})
    _attach_raw_replies(record, found.found)
    found.metadata.pop("__is_pydantic", None)
    return found


def items_of(value: Any) -> list[Any]:
    """Return a list's dumps, or a lone dump as a list. Wrappers that name a class are removed."""
    items = value if isinstance(value, list) else [value]
    return list(map(_unwrapped, items))


def _unwrapped(item: Any) -> Any:
    found = unwrap(item, lambda value: kind_of(value) is not None).found
    return next(iter(found.values()), item)


def kind_of(value: Any) -> Kind | None:
    if not isinstance(value, dict):
        return None
    has_result = kind_of(value.get("result")) == "output"
    if has_result and (len(value) == 1 or "StopEvent" in value.values()):
        return "stop"
    # An InputRequiredEvent declares no fields. By convention, its question is in "prefix".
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
    """Say whether a dump can only be LlamaIndex's, and not another format with the same fields."""
    if isinstance(value, list):
        return any(map(is_own, value[:50]))
    if is_store(value):
        return "class_name" in value or any(map(is_own, value["store"].values()))
    if (kind := kind_of(value)) != "message":
        return kind not in (None, "pause")
    blocks = value["blocks"] if isinstance(value.get("blocks"), list) else []
    # LangChain's messages have additional_kwargs too, and a type.
    if "additional_kwargs" in value and "type" not in value:
        return True
    return any(isinstance(block, dict) and "block_type" in block for block in blocks)


def _is_dump(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and kind_of(items_of(value[:1])[0]) is not None
    return is_store(value) or kind_of(value) is not None


def _attach_raw_replies(record: Any, found: dict[str, Any]) -> None:
    """Move a ChatResponse's ``raw`` into its message, or it would be read as a second message."""
    for path, dump in list(found.items()):
        *outer, key = path.split(".")
        if key == "message" and isinstance(dump, dict) and (raw := get(record, *outer, "raw")):
            raw_path = [*outer, "raw"]
            for other in list(found):
                if other.split(".")[: len(raw_path)] == raw_path:
                    del found[other]
            found[path] = dump | {"raw": raw}
