"""Whether a call was sent a value that its result has, in that form or in another."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from heeler._json import as_text
from heeler._language.actions import action_of
from heeler._language.words import key_words
from heeler._schema.trace import ToolCall
from heeler_toolkit._prose.provenance.forms import MIDNIGHT, Forms
from heeler_toolkit._prose.provenance.index import TextIndex

_PAGING = frozenset(
    {"limit", "offset", "page", "page size", "per page", "max results", "num results", "top k", "k"}
)
_LONGEST_PAGE = 100
_MOST_SCANNED = 20
_LEAST_TELLING = 3  # digits; a smaller number is in most texts by chance


class Sent:
    """The values in one call's arguments."""

    def __init__(self, call: ToolCall, forms_of: Callable[[str], Forms]) -> None:
        texts = _texts(call.raw_arguments if call.arguments is None else _without_paging(call))
        self._values = [forms_of(text) for text in dict.fromkeys(texts)]
        self._words = {value.words for value in self._values}

    def has_the_words_of(self, value: Forms) -> bool:
        return value.words in self._words

    def holding(self, value: Forms) -> list[Forms]:
        """Return the arguments that have the value, or that have it between them."""
        if not self._values or (value.prefixed and not self._may_have(value.prefixed[1])):
            return []
        if value.kind == "moment":
            # A date often comes back with a time of 00:00, which adds nothing to it.
            groups = [group for group in value.figures if group != MIDNIGHT] or [MIDNIGHT]
            parts = [self._index.with_figure(value, group) for group in groups]
            places = set().union(*parts) if all(parts) else set()
        else:
            places = self._index.holding(value)
        found = [self._values[place] for place in sorted(places)]
        for spelling in _tidied_from(value):
            found += self._by_characters.get(spelling, ())
        return found

    def _may_have(self, number: str) -> bool:
        """Most ids are settled by this, which is far quicker than an index for each call."""
        return len(self._values) > _MOST_SCANNED or any(
            number.lstrip("0") in _characters(value) for value in self._values
        )

    @cached_property
    def _index(self) -> TextIndex:
        return TextIndex((unquote(value.text) for value in self._values), lambda _: True)

    @cached_property
    def _by_characters(self) -> dict[str, list[Forms]]:
        found: dict[str, list[Forms]] = {}
        for value in self._values:
            for spelling in {_characters(value).lstrip("0"), _in_any_order(value)}:
                found.setdefault(spelling, []).append(value)
        return found


def is_by_chance(value: Forms, argument: Forms) -> bool:
    """Say whether an argument may just happen to have the value, as a query has ``LIMIT 10``."""
    is_small = value.kind == "amount" and len(_characters(value)) < _LEAST_TELLING
    return is_small and len(argument.words) > 2


def _tidied_from(value: Forms) -> Iterator[str]:
    """Yield the characters of what a tool may have been sent, had it tidied that into the value."""
    if value.kind == "words":
        yield _characters(value).lstrip("0")  # "xx 9" as "XX9"
        yield _in_any_order(value)  # "Jon Doe" as "DOE, JON"
    if value.prefixed and len(number := value.prefixed[1].lstrip("0")) >= _LEAST_TELLING:
        yield number  # 1042 as "ORD-001042"
    if value.ungrouped and value.text.startswith("+"):  # a phone number, with its country's code
        yield from (value.ungrouped[digits:] for digits in (1, 2, 3))


def _characters(value: Forms) -> str:
    return "".join(value.words)


def _in_any_order(value: Forms) -> str:
    return " ".join(sorted(value.words))


def _without_paging(call: ToolCall) -> dict[str, Any]:
    """A lookup that is asked for 10 rows, or for page 1, may well find the id 10 or 1."""
    arguments = call.arguments or {}
    paging = [
        name
        for name, value in arguments.items()
        if isinstance(value, int) and value <= _LONGEST_PAGE and key_words(str(name)) in _PAGING
    ]
    if not paging or action_of(call).surely_changes:
        return arguments
    return {name: value for name, value in arguments.items() if name not in paging}


def _texts(arguments: Any) -> Iterator[str]:
    """Yield each text and number, and each key that is data, as in ``{"SKU-7": 2}``."""
    stack = [arguments]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            stack += item.values()
            stack += (key for key in map(str, item) if any(map(str.isdigit, key)))
        elif isinstance(item, list | tuple):
            stack += item
        elif item is not None and not isinstance(item, bool):
            yield as_text(item)
