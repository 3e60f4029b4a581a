"""Taking values out of a span's attributes."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from heeler.plugin import Role, Usage, as_text

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "agent": "assistant",
    "tool": "tool",
    "function": "tool",
    "tool-call": "assistant",
    "tool-response": "tool",
}
BINARY = "[binary]"
MASKS = ("__REDACTED__", "[REDACTED]", "<elided>")
SCRUBBED = "[Scrubbed due to "
_DATA_URL = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[A-Za-z0-9+/=]{256,}")


def take(attributes: dict[str, Any], *keys: str) -> Any:
    """Remove all of ``keys``, and return the first value that was really recorded."""
    found = None
    for key in keys:
        if key in attributes:
            value = attributes.pop(key)
            # As `is_withheld`, whose call would be half of the time that this takes.
            if found is None and not (type(value) is str and (value in MASKS or SCRUBBED in value)):
                found = value
    return found


def take_text(attributes: dict[str, Any], *keys: str) -> str | None:
    value = take(attributes, *keys)
    return value if value is None or type(value) is str else as_text(value)


def take_usage(attributes: dict[str, Any], table: Mapping[str, Sequence[str]]) -> Usage | None:
    """Read usage, given the keys under which each of its fields may be."""
    found: dict[str, Any] = {}
    for name, keys in table.items():
        for key in keys:
            if key in attributes:
                number = attributes.pop(key)
                if type(number) is int and number >= 0 and name != "cost_usd":
                    found.setdefault(name, number)
                elif (number := _amount(number)) is not None:
                    found.setdefault(name, number if name == "cost_usd" else int(number))
    return Usage(**found) if found else None


def take_list(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Remove the keys ``prefix.N.rest``, and return them as a list in the order of N."""
    items: dict[int, dict[str, Any]] = {}
    opening = f"{prefix}."
    for key in [key for key in attributes if key.startswith(opening)]:
        index, _, rest = key[len(opening) :].partition(".")
        if index.isdecimal():
            items.setdefault(int(index), {})[rest] = attributes.pop(key)
    return [items[index] for index in sorted(items)]


def rename(attributes: dict[str, Any], table: Mapping[str, Sequence[str]]) -> None:
    """Move values to the keys of ``table`` from the others that it lists for each."""
    for key, others in table.items():
        if (value := take(attributes, *others)) is not None:
            attributes.setdefault(key, value)


def text_or_none(value: Any) -> str | None:
    return None if is_withheld(value) else as_text(value)


def is_withheld(value: Any) -> bool:
    """A mask stands for text that nobody can check, so it counts as not recorded."""
    return value is None or (isinstance(value, str) and (value in MASKS or SCRUBBED in value))


def without_binary(value: Any) -> Any:
    """Leave out images and the like, which no check reads."""
    if isinstance(value, str) and ";base64," in value:
        return _DATA_URL.sub(BINARY, value)
    return BINARY if isinstance(value, bytes) else value


def _amount(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and number >= 0 else None
