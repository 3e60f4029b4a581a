"""WRITE THIS DOCSTRING."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

from heeler._language.text import folded
from heeler._language.words import Words, words
from heeler_toolkit._prose.provenance.forms import (
    Figure,
    Forms,
    amounts_in,
    amounts_in_record,
    bare_numbers,
    grouped_in,
    introduces,
    moments_in,
)
from heeler_toolkit._prose.provenance.values import (
    addresses,
    fields,
    value_words,
    without_zero_decimals,
)

_PATH = re.compile(r"(?:~|\.{0,2})/.*|\S*\*\S*")
_IN_A_NAME = "[a-z0-9_]"  # not \w, as Chinese and Japanese put no space around one
_QUOTES = "\"'`"
_JOINED_ID = re.compile(r"#?(?=.*\d)[a-z0-9]+(?:(?:[-_]|(?<=\d)\.(?=\d))[a-z0-9]+)+")
_JOINT = re.compile(r"[-_](?<=[a-z0-9].)(?=[a-z0-9])|\.(?<=\d\.)(?=\d)")
_NAME_ENDS = rf"(?!{_IN_A_NAME}|[.-]{_IN_A_NAME})"

# What must be so at the start and at the end of each kind of value.
_Bounds = tuple[re.Pattern[str], re.Pattern[str]]
_AROUND_MARKS = (
    re.compile(rf"(?<![^\s(\[={_QUOTES}])"),
    re.compile(rf"[.,;?!]?(?:[\s)\]{_QUOTES}]|\Z)"),
)
_AROUND_A_PATH = (
    re.compile(rf"(?<![/.~])(?<!{_IN_A_NAME})"),
    re.compile(rf"{_NAME_ENDS}(?!/{_IN_A_NAME})"),
)
_AROUND_AN_ADDRESS = (
    re.compile(rf"(?<=\bwww\.)|(?<!{_IN_A_NAME})(?<!{_IN_A_NAME}[.+-])"),
    re.compile(_NAME_ENDS),
)


class Spelling:
    """What a text must have as written: a value's addresses, or the path or marks that it is.

    The value and the texts are in lower case.
    """

    def __init__(self, value: str, *, has_words: bool) -> None:
        self._parts: list[tuple[str, _Bounds]] = []
        if not has_words:
            self._parts = [(value, _AROUND_MARKS)]
        elif _PATH.fullmatch(value):
            self._parts = [(value.rstrip("/"), _AROUND_A_PATH)]
        elif "." in value:
            self._parts = [(part, _AROUND_AN_ADDRESS) for part in addresses(value) if "." in part]

    def is_in(self, text: str) -> bool:
        return all(
            any(start.match(text, at) and end.match(text, at + len(part)) for at in _at(part, text))
            for part, (start, end) in self._parts
        )


def is_joined_id(value: str) -> bool:
    """Such an id must stand alone: ``AB-1042`` is not ``AB-1042-7``, nor ``v1.2`` ``v1.2.3``."""
    return _JOINED_ID.fullmatch(value) is not None


def joints(text: str) -> set[int]:
    """Return the positions, among a text's words, of those that are joined to the one before."""
    parts = _JOINT.split(without_zero_decimals(text))
    return set(accumulate(len(words(part)) for part in parts[:-1]))


def _at(part: str, text: str) -> Iterator[int]:
    position = text.find(part)
    while position >= 0:
        yield position
        position = text.find(part, position + 1)


_Reader = Callable[[str], Iterable[Figure]]


class TextIndex:
    """Texts are known by their places in the list.

    In those that a person or a model ``wrote``, any bare number may be an id without its prefix.
    In the others, which are records full of numbers, the word before it must say that it is,
    and the parts of a timestamp are no amounts.
    """

    def __init__(self, texts: Iterable[str], wrote: Callable[[int], bool]) -> None:
        self._texts = [folded(" ; ".join(fields(text))) for text in texts]
        self._wrote = wrote
        self._words: list[str] = []
        self._starts: list[int] = []
        for text in self._texts:
            self._starts.append(len(self._words))
            self._words += value_words(text)
            self._words.append("")  # so that no phrase runs from one text into the next
        self._offsets: dict[str, list[int]] = defaultdict(list)
        for offset, word in enumerate(self._words):
            self._offsets[word].append(offset)
        self._phrases: dict[Words, dict[int, list[int]]] = {}
        self._figures: dict[_Reader, dict[Figure, list[int]]] = {}
        self._joints: dict[int, set[int]] = {}
        self._bare_numbers: dict[int, dict[str, set[str]]] = {}

    def holding(self, value: Forms) -> set[int]:
        """Return the places of the texts that have the value."""
        if value.figures:
            places = set.intersection(*(self.with_figure(value, group) for group in value.figures))
        elif value.prefixed:
            places = self._with_id(*value.prefixed)
        else:
            places = self._with_words(value)
        if value.ungrouped:
            places.update(self._read_by(grouped_in).get(value.ungrouped, ()))
            if value.kind == "words":
                places.update(self.occurrences((value.ungrouped,)))
        return places

    def with_figure(self, value: Forms, group: Iterable[Figure]) -> set[int]:
        """Return the places of the texts that have any of a group of the value's figures."""
        found = self._read_by(amounts_in if value.kind == "amount" else moments_in)
        return {place for figure in group for place in found.get(figure, ())}

    def occurrences(self, phrase: Words) -> dict[int, list[int]]:
        """Map each text that has these words in a row to where, among its words, they start."""
        if phrase not in self._phrases:
            found = self._phrases[phrase] = {}
            lists = [self._offsets.get(word, []) for word in phrase]
            rarest = min(lists, key=len, default=[])
            lead = lists.index(rarest) if rarest else 0
            for start in (offset - lead for offset in rarest):
                if start >= 0 and tuple(self._words[start : start + len(phrase)]) == phrase:
                    place = bisect_right(self._starts, start) - 1
                    found.setdefault(place, []).append(start - self._starts[place])
        return self._phrases[phrase]

    def _with_words(self, value: Forms) -> set[int]:
        places: Iterable[int] = range(len(self._texts))  # bare punctuation may be in any
        if is_joined_id(value.text):
            places = self._standing_alone(value.words)
        elif value.words:
            places = self.occurrences(value.words)
        spelling = Spelling(value.text, has_words=bool(value.words))
        return {place for place in places if spelling.is_in(self._texts[place])}

    def _with_id(self, prefix: str, number: str) -> set[int]:
        places = set(self.occurrences((prefix + number,)))
        if number not in self._offsets:
            return places
        places |= self._standing_alone((prefix, number))
        for place in self.occurrences((number,)).keys() - places:
            if place not in self._bare_numbers:
                self._bare_numbers[place] = bare_numbers(self._texts[place])
            before = self._bare_numbers[place].get(number)
            if before is None:
                continue
            if self._wrote(place) or any(introduces(word, prefix) for word in before):
                places.add(place)
        return places

    def _standing_alone(self, phrase: Words) -> set[int]:
        """Return the texts in which the words are not only a part of a longer id."""
        places = set()
        for place, starts in self.occurrences(phrase).items():
            if place not in self._joints:
                self._joints[place] = joints(self._texts[place])
            if any(self._joints[place].isdisjoint((at, at + len(phrase))) for at in starts):
                places.add(place)
        return places

    def _read_by(self, reader: _Reader) -> dict[Figure, list[int]]:
        if reader not in self._figures:
            found = self._figures[reader] = {}
            for place, text in enumerate(self._texts):
                is_record = reader is amounts_in and not self._wrote(place)
                for figure in set(amounts_in_record(text) if is_record else reader(text)):
                    found.setdefault(figure, []).append(place)
        return self._figures[reader]
