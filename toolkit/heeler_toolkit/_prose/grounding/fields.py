"""JSON as a flat list of keys and values, each of which remembers the record that it is in."""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from heeler._json import parse_json

Record = tuple[int, int]
"""A list's number, and a position in that list. The results of one tool count as a list."""


class Field(NamedTuple):
    key: str
    value: Any
    """A scalar, or the list or mapping whose own fields follow."""
    record: Record | None
    parent: str = ""
    """The key of the mapping that it is in."""


def structure(text: str) -> Any:
    """Return what the text holds if it is JSON or a printed Python dict, and else the text."""
    value = parse_json(text)
    if value is text and text.startswith(("{'", "[{'")):
        try:
            return ast.literal_eval(text)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return text
    return value


def fields(text: str, lists: Iterator[int], whole: Record | None = None) -> Iterator[Field]:
    """Yield every field in reading order; prose is one with no key.

    ``lists`` numbers the lists. A field that is in none belongs to the record ``whole``.
    """
    stack = [Field("", text, None)]
    while stack:
        key, value, record, parent = stack.pop()
        value = structure(value) if isinstance(value, str) else value
        yield Field(key, value, record or (whole if key else None), parent)
        if isinstance(value, dict):
            stack += [Field(str(name), item, record, key) for name, item in reversed(value.items())]
        elif isinstance(value, list):
            number = next(lists)
            for position, item in reversed(list(enumerate(value))):
                is_record = record is None and len(value) > 1 and isinstance(item, dict)
                stack.append(Field(key, item, (number, position) if is_record else record, parent))
