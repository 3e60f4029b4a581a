"""Taking values out of JSON whose shape nobody has checked.

Each function takes a value of any type, and treats one of the wrong type as empty. So a reader
needs no checks of its own: ``label(mapping(reply).get("usage"), "tier")`` cannot raise.
"""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from heeler.plugin import as_text

Json = dict[str, Any]

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
# A list this long is taken for a conversation. A shorter one, such as a function's arguments, may
# have the conversation inside it.
_LONG_LIST = 8


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def objects(value: Any) -> list[Json]:
    """Return the objects in a list. Any other value has none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def first(fields: Any, *keys: str) -> Any:
    """Return the first of the fields that is there and is not null."""
    if isinstance(fields, dict):
        for key in keys:
            if (value := fields.get(key)) is not None:
                return value
    return None


def label(fields: Any, *keys: str) -> str | None:
    """Return, as text, the first of the fields that is a name or a whole number."""
    if isinstance(fields, dict):
        for key in keys:
            if key in fields:
                value = fields[key]
                if (isinstance(value, str) and value) or type(value) is int:
                    return f"{value}"
    return None


def time_of(value: Any) -> datetime | None:
    """Read ISO 8601 text, in UTC unless it names a zone, or seconds since 1970.

    Anything else is a time that was not recorded.
    """
    try:
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value, UTC) if value else None
        time = datetime.fromisoformat(value)
    except (TypeError, ValueError, OverflowError, OSError):
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@lru_cache(maxsize=1024)
def snake_case(key: str) -> str:
    return _WORD_START.sub("_", key).lower()


def in_snake_case(value: Any) -> Json:
    """Return an object's fields that are not null, with their keys in snake case.

    An API writes ``functionCall`` where its Python SDK dumps ``function_call``, beside a null for
    every other field. Nested values are left alone, since they may be the user's data.
    """
    return {snake_case(str(k)): v for k, v in mapping(value).items() if v is not None}


class RepeatedItems:
    """Saves memory on a long run, whose records each repeat the same raw messages.

    It remembers each object that it meets in a long list, and replaces equal objects with that one.
    """

    def __init__(self) -> None:
        self._known: dict[str, Any] = {}

    def share(self, value: Any) -> Any:
        """Return an equal value whose repeated items are shared, and so must not be changed."""
        if isinstance(value, dict):
            return {key: self.share(item) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        return list(map(self.share if len(value) < _LONG_LIST else self._known_equal, value))

    def _known_equal(self, item: Any) -> Any:
        return self._known.setdefault(as_text(item), item) if isinstance(item, dict) else item
