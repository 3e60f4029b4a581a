"""Looking for dumps under any key of a record."""

from typing import Any

from heeler.plugin import Unwrapped, unwrap
from heeler_llamaindex._dumps.shapes import is_store, kind_of

_IDS = {"run_id", "session_id", "conversation_id", "thread_id"}
_OWN_SCALARS = {"response", "is_dummy_stream"}


def dumps_in(record: Any) -> Unwrapped:
    found = unwrap(record, _is_dump)
    if isinstance(record, dict) and "" in found.found:  # a log may add to a dump's own fields
        scalars = {
            key: value for key, value in record.items() if isinstance(value, str | int | float)
        }
        kept = scalars.keys() - _OWN_SCALARS if kind_of(record) == "engine" else _IDS
        found.metadata.update({key: value for key, value in scalars.items() if key in kept})
    found.metadata.pop("__is_pydantic", None)
    return found


def items_of(value: Any) -> list[Any]:
    """Return a list's dumps, each out of any wrapper that names its class, or else the one dump."""
    items = value if isinstance(value, list) else [value]
    return [
        next(iter(unwrap(item, lambda v: bool(kind_of(v))).found.values()), item) for item in items
    ]


def _is_dump(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and kind_of(items_of(value[:1])[0]) is not None
    return is_store(value) or kind_of(value) is not None
