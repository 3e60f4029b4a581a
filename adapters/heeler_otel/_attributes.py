"""Taking values out of a span's attributes.

A dialect *takes* what it reads: the attribute is removed, so a trace does not hold it twice. An
instrumentation that hides content writes a mask in its place. A mask stands for text that nobody
can check, so it counts as not recorded.

Finding the keys under a prefix means looking at every key. An application makes few kinds of span,
however many it makes, so that is done once for each set of keys.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from heeler.plugin import Span, Usage, as_text
from heeler_payloads import read_usage
from heeler_payloads.values import Json

Table = Mapping[str, tuple[str, ...]]
"""Where things live: each name, with the keys that may hold its value, the most trusted first."""

BINARY = "[binary]"
MASKS = ("__REDACTED__", "[REDACTED]", "<elided>")
_SCRUBBED = "[Scrubbed due to "
_ONLY_MASKS = re.compile(rf"(?:(?:{'|'.join(map(re.escape, MASKS))})\s*)+")
_DATA_URL = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[A-Za-z0-9+/=]{256,}")


def take(attributes: Json, *keys: str) -> Any:
    """Remove all of ``keys``, and return the first value that was really recorded."""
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


def take_all(attributes: Json, table: Table) -> Json:
    """Do as ``take`` does for each row of a table. Leave out the names that have no value."""
    found = {}
    for name, keys in table.items():
        for key in keys:
            if key in attributes:
                value = attributes.pop(key)
                is_masked = type(value) is str and (value in MASKS or _SCRUBBED in value)
                if value is not None and not is_masked and name not in found:
                    found[name] = value
    return found


def move_to_fields(span: Span, table: Table) -> None:
    """Move attributes into the text fields of a span that the table names."""
    for field, value in take_all(span.attributes, table).items():
        setattr(span, field, value if type(value) is str else as_text(value))


def rename(attributes: Json, table: Table) -> None:
    """Move attributes to the keys that the table names, unless those have values already."""
    for key, value in take_all(attributes, table).items():
        attributes.setdefault(key, value)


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
def _keys_under(prefix: str, *keys: str) -> list[tuple[str, str]]:
    """Return each key that has a prefix, with the rest of it."""
    return [(key, key.removeprefix(prefix)) for key in keys if key.startswith(prefix)]


def take_list(attributes: Json, prefix: str) -> list[Json]:
    """Remove the keys ``prefix.N.rest``, and return them as a list in the order of N.

    So ``{"tools.0.name": "pay"}`` gives ``[{"name": "pay"}]`` for the prefix ``tools``.
    """
    items = []
    for keys in _numbered_keys(prefix, *attributes):
        item = {}
        for key, rest in keys:
            item[rest] = attributes.pop(key)
        items.append(item)
    return items


@lru_cache(maxsize=1024)
def _numbered_keys(prefix: str, *keys: str) -> list[list[tuple[str, str]]]:
    """Return the keys of each item in a list, each with what follows its number."""
    items: dict[int, list[tuple[str, str]]] = {}
    for key in keys:
        if key.startswith(f"{prefix}."):
            number, _, rest = key.removeprefix(f"{prefix}.").partition(".")
            if number.isdecimal():
                items.setdefault(int(number), []).append((key, rest))
    return [items[number] for number in sorted(items)]


def text_or_none(value: Any) -> str | None:
    """Return a value as text, or None if it is missing or masked."""
    return None if value is None or is_withheld(value) else as_text(value)


def is_withheld(value: Any) -> bool:
    """Say whether a value is missing, scrubbed, or nothing but masks."""
    if not isinstance(value, str):
        return value is None
    # The parts of one message are masked one by one.
    return _SCRUBBED in value or (value.startswith(MASKS) and bool(_ONLY_MASKS.fullmatch(value)))


def without_binary(value: Any) -> Any:
    """Leave out images and the like, which no check reads."""
    if isinstance(value, str):
        return _DATA_URL.sub(BINARY, value) if ";base64," in value else value
    if isinstance(value, dict):
        return {key: without_binary(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_binary(item) for item in value]
    return BINARY if isinstance(value, bytes) else value
