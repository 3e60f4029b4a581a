"""Values that are distinctive enough to follow from one step to another."""

import re
from collections.abc import Iterator
from typing import Any

from heeler._json import parse_json
from heeler._scorers.text import canonical, leaves

_TOKEN = re.compile(r"\w+(?:(?:[-.@+]|(?<=\d),(?=\d{3}\b))\w+)*")
_WHOLE_NUMBER = re.compile(r"(\d+)\.0+")
_LONGEST_PHRASE = 60


def spelling(value: object) -> str:
    """Return the one form under which a value is looked up."""
    text = canonical(str(value)).casefold().strip().lstrip("#$€£").replace(",", "")
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def offered_by(value: Any) -> set[str]:
    """Return all that a later step could take from a value: its tokens, and its short fields."""
    found: set[str] = set()
    is_structure = not isinstance(parse_json(value), str)
    for text in [*leaves(value), *_keys(value)]:
        found.update(map(spelling, set(_TOKEN.findall(text))))
        if is_structure and len(text) <= _LONGEST_PHRASE:
            found.add(spelling(text))
    return found


def taken_by(value: Any) -> dict[str, str]:
    """Return the distinctive values in arguments or an answer, as written, by their spelling."""
    found: dict[str, str] = {}
    is_structure = not isinstance(parse_json(value), str)
    for text in leaves(value):
        if is_structure and 3 <= len(text) <= _LONGEST_PHRASE and text not in ("true", "false"):
            found.setdefault(spelling(text), text)
        for token in _TOKEN.findall(text):
            if len(token) > 1 and ("@" in token or any(map(str.isdigit, token))):
                found.setdefault(spelling(token), token)
    return found


def _keys(value: Any) -> Iterator[str]:
    """Records are often listed under their ids."""
    stack = [parse_json(value)]
    while stack:
        if isinstance(item := stack.pop(), dict):
            yield from map(str, item)
            stack.extend(item.values())
        elif isinstance(item, list):
            stack.extend(item)
