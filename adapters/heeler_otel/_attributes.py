"""Taking values out of a span's attributes.

A dialect *takes* what it reads: the attribute is removed, so a trace does not hold it twice. An
instrumentation that hides content writes a mask in its place. A mask stands for text that nobody
can check, so it counts as not recorded.

Finding the keys under a prefix means looking at every key. An application's spans have only a few
different sets of keys, so the result is cached for each set.
"""

import re
from functools import lru_cache
from typing import Any

from heeler.plugin import Span, Usage, as_text
from heeler_payloads import read_usage
from heeler_payloads.values import Json

BINARY = "[binary]"
MASKS = ("__REDACTED__", "[REDACTED]", "<elided>")
_SCRUBBED = "[Scrubbed due to "
_ONLY_MASKS = re.compile(rf"(?:(?:{'|'.join(map(re.escape, MASKS))})\s*)+")
_DATA_URL = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[A-Za-z0-9+/=]{256,}")

_Keys = list[tuple[str, str]]
"""Some attributes' keys, each with what is left of it after its prefix."""


def take(attributes: Json, *keys: str) -> Any:
    """Remove all of ``keys``, and return the first value that is neither None nor masked."""
    found = None
    for key in keys:
        if key in attributes:
            value = attributes.pop(key)
            is_masked = type(value) is str and (value in MASKS or _SCRUBBED in value)
            if found is None and not is_masked:
                found = value
    return found


def take_text(attributes: Json, *keys: str) -> str | None:
    value = take(attributes, *keys)
    return value if value is None or type(value) is str else as_text(value)


class Table:
    """Maps each of Heeler's names to the attribute keys that may hold its value, best first.

    All of the keys are removed from a span, and a name gets the first value that is not masked.
    """

    def __init__(self, keys_by_name: dict[str, tuple[str, ...]]) -> None:
        self._names = {key: name for name, keys in keys_by_name.items() for key in keys}

    def move_to_fields(self, span: Span) -> None:
        """Move the values into the span's text fields. The table's names are the fields."""
        for field, value in self._take(span.attributes).items():
            setattr(span, field, value if type(value) is str else as_text(value))

    def rename(self, attributes: Json) -> None:
        """Move the values to other attributes, unless those are set. The names are their keys."""
        for key, value in self._take(attributes).items():
            attributes.setdefault(key, value)

    def _take(self, attributes: Json) -> Json:
        found: Json = {}
        for key in self._names:
            if key in attributes:
                value = attributes.pop(key)
                is_masked = type(value) is str and (value in MASKS or _SCRUBBED in value)
                if value is not None and not is_masked:
                    found.setdefault(self._names[key], value)
        return found


def rename_prefix(attributes: Json, old: str, new: str) -> None:
    for key, rest in _keys_under(old, *attributes):
        attributes.setdefault(new + rest, attributes.pop(key))


def take_usage(attributes: Json, prefix: str, cost_key: str) -> Usage | None:
    """Remove and read the keys under a prefix. Every vocabulary counts the cache as input."""
    stated = {}
    for key, rest in _keys_under(prefix, *attributes):
        stated[rest] = attributes.pop(key)
    if cost_key in attributes:
        stated.setdefault("cost", attributes.pop(cost_key))
    return read_usage(stated, includes_cache=True) if stated else None


@lru_cache(maxsize=256)
def _keys_under(prefix: str, *keys: str) -> _Keys:
    return [(key, key.removeprefix(prefix)) for key in keys if key.startswith(prefix)]


def take_list(attributes: Json, prefix: str) -> list[Json]:
    """Remove the keys ``prefix.N.rest``, and return them as a list in the order of N.

    So ``{"tools.0.name": "pay"}`` gives ``[{"name": "pay"}]`` for the prefix ``tools``.
    """
    return take_lists(attributes, (prefix,)).get(prefix, [])


def take_lists(attributes: Json, prefixes: tuple[str, ...]) -> dict[str, list[Json]]:
    """Do as ``take_list`` does for several prefixes at once. Leave out those that have no keys."""
    lists: dict[str, list[Json]] = {}
    for prefix, keys in _numbered_keys(prefixes, *attributes):
        item = {}
        for key, rest in keys:
            item[rest] = attributes.pop(key)
        lists.setdefault(prefix, []).append(item)
    return lists


@lru_cache(maxsize=1024)
def _numbered_keys(prefixes: tuple[str, ...], *keys: str) -> list[tuple[str, _Keys]]:
    """Return each item of each list, in order, as the list's prefix and the item's keys."""
    items: dict[tuple[str, int], _Keys] = {}
    for prefix in prefixes:
        for key in keys:
            if key.startswith(f"{prefix}."):
                number, _, rest = key.removeprefix(f"{prefix}.").partition(".")
                if number.isdecimal():
                    items.setdefault((prefix, int(number)), []).append((key, rest))
    return [(prefix, items[prefix, number]) for prefix, number in sorted(items)]


def text_or_none(value: Any) -> str | None:
    """Return a value as text, or None if it is missing or masked."""
    return None if value is None or is_withheld(value) else as_text(value)


def is_withheld(value: Any) -> bool:
    """Say whether a value is missing, scrubbed by Logfire, or nothing but masks."""
    if not isinstance(value, str):
        return value is None
    # The parts of one message are masked one by one.
    return _SCRUBBED in value or (value.startswith(MASKS) and bool(_ONLY_MASKS.fullmatch(value)))


def without_binary(value: Any) -> Any:
    """Return a copy with bytes and base64 data URLs, such as images, replaced by ``BINARY``."""
    if isinstance(value, str):
        return _DATA_URL.sub(BINARY, value) if ";base64," in value else value
    if isinstance(value, dict):
        return {key: without_binary(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_binary(item) for item in value]
    return BINARY if isinstance(value, bytes) else value
