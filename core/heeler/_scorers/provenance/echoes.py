"""Whether a call was sent a value that its result has, in that form or in another."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from heeler._json import as_text
from heeler._schema.trace import ToolCall
from heeler._scorers.provenance.forms import MIDNIGHT, Forms
from heeler._scorers.provenance.index import TextIndex

_MOST_SCANNED = 20
_LEAST_TELLING = 3  # digits; a smaller number is in most texts by chance


class Sent:
    """The values in one call's arguments."""

    def __init__(self, call: ToolCall, forms_of: Callable[[str], Forms]) -> None:
        texts = _texts(call.raw_arguments if call.arguments is None else call.arguments)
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
        if value.kind == "words":
            found += self._by_characters.get(_characters(value), ())
        if value.prefixed and len(number := value.prefixed[1].lstrip("0")) >= _LEAST_TELLING:
            found += self._by_characters.get(number, ())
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
            found.setdefault(_characters(value), []).append(value)
        return found


def is_by_chance(value: Forms, argument: Forms) -> bool:
    """Say whether an argument may just happen to have the value, as a query has ``LIMIT 10``."""
    is_small = value.kind == "amount" and len(_characters(value)) < _LEAST_TELLING
    return is_small and len(argument.words) > 2


def _characters(value: Forms) -> str:
    """A tool may tidy what it was sent: "xx 9" comes back as "XX9"."""
    return "".join(value.words)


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
