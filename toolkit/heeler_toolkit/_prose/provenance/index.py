"""Which of some texts have a value, in any of its forms.

Each text is read once for words, and once each for amounts and dates when a value of that kind is
first asked for. So many values in many texts take time in proportion to their length.

Most values are compared by their words alone. Punctuation matters in an address or a path, since
the same words may be another mailbox or another file.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from itertools import accumulate
from typing import NamedTuple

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
# A hyphen, an underscore or a dot that joins two parts of an id, as in "ab-12" or "1.2".
_JOINT = re.compile(r"[-_](?<=[a-z0-9].)(?=[a-z0-9])|\.(?<=\d\.)(?=\d)")
_NAME_ENDS = rf"(?!{_IN_A_NAME}|[.-]{_IN_A_NAME})"


class _Bounds(NamedTuple):
    """What must match at the start and at the end of a value, for it to stand whole."""

    start: re.Pattern[str]
    end: re.Pattern[str]


_AROUND_MARKS = _Bounds(
    re.compile(rf"(?<![^\s(\[={_QUOTES}])"),
    re.compile(rf"[.,;?!]?(?:[\s)\]{_QUOTES}]|\Z)"),
)
_AROUND_A_PATH = _Bounds(
    re.compile(rf"(?<![/.~])(?<!{_IN_A_NAME})"),
    re.compile(rf"{_NAME_ENDS}(?!/{_IN_A_NAME})"),
)
_AROUND_AN_ADDRESS = _Bounds(
    re.compile(rf"(?<=\bwww\.)|(?<!{_IN_A_NAME})(?<!{_IN_A_NAME}[.+-])"),
    re.compile(_NAME_ENDS),
)


_FigureReader = Callable[[str], Iterable[Figure]]


class TextIndex:
    """An index of texts, each of which is known by its *place* in the list.

    ``prose`` has the places of those that a person or a model wrote. There, any bare number may be
    an id without its prefix. The others are records full of numbers, so the word before a number
    must say that it is an id, and the parts of a timestamp are no amounts.
    """

    def __init__(self, texts: Iterable[str], prose: Container[int] = ()) -> None:
        self._texts = [folded(" ; ".join(fields(text))) for text in texts]
        self._prose = prose
        self._words: list[str] = []  # of all the texts, one after another
        self._starts: list[int] = []  # where each text starts among those
        for text in self._texts:
            self._starts.append(len(self._words))
            self._words += value_words(text)
            self._words.append("")  # so that no phrase runs from one text into the next
        self._offsets: dict[str, list[int]] = defaultdict(list)
        for offset, word in enumerate(self._words):
            self._offsets[word].append(offset)
        self._phrases: dict[Words, dict[int, list[int]]] = {}
        self._figures: dict[_FigureReader, dict[Figure, list[int]]] = {}
        self._joined_by_place: dict[int, set[int]] = {}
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
            self._phrases[phrase] = self._search(phrase) if phrase else {}
        return self._phrases[phrase]

    def _search(self, phrase: Words) -> dict[int, list[int]]:
        """Try the phrase only where its rarest word stands."""
        found: dict[int, list[int]] = {}
        rarest = min(phrase, key=lambda word: len(self._offsets.get(word, ())))
        words_before = phrase.index(rarest)
        for offset in self._offsets.get(rarest, ()):
            start = offset - words_before
            if start >= 0 and tuple(self._words[start : start + len(phrase)]) == phrase:
                place = bisect_right(self._starts, start) - 1
                found.setdefault(place, []).append(start - self._starts[place])
        return found

    def _with_words(self, value: Forms) -> set[int]:
        places: Iterable[int] = range(len(self._texts))  # bare punctuation may be in any
        if _is_joined_id(value.text):
            places = self._standing_alone(value.words)
        elif value.words:
            places = self.occurrences(value.words)
        for part, bounds in _exact_parts(value):
            places = [place for place in places if _stands_whole(part, bounds, self._texts[place])]
        return set(places)

    def _with_id(self, prefix: str, number: str) -> set[int]:
        """Find an id such as ORD-1042 as "ord1042", as "ord 1042", or as a bare "1042"."""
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
            if place in self._prose or any(introduces(word, prefix) for word in before):
                places.add(place)
        return places

    def _standing_alone(self, phrase: Words) -> set[int]:
        """Return the texts in which the words are not only a part of a longer id."""
        places = set()
        for place, starts in self.occurrences(phrase).items():
            if place not in self._joined_by_place:
                self._joined_by_place[place] = _joined_words(self._texts[place])
            joined = self._joined_by_place[place]
            if any(joined.isdisjoint((start, start + len(phrase))) for start in starts):
                places.add(place)
        return places

    def _read_by(self, reader: _FigureReader) -> dict[Figure, list[int]]:
        """Map each figure that a reader finds to the places of the texts that have it."""
        if reader not in self._figures:
            found = self._figures[reader] = {}
            for place, text in enumerate(self._texts):
                is_record = reader is amounts_in and place not in self._prose
                for figure in set(amounts_in_record(text) if is_record else reader(text)):
                    found.setdefault(figure, []).append(place)
        return self._figures[reader]


def _is_joined_id(value: str) -> bool:
    """Say whether it is like AB-1042 or v1.2, which are not to be found in AB-1042-7 or v1.2.3."""
    return _JOINED_ID.fullmatch(value) is not None


def _joined_words(text: str) -> set[int]:
    """Return the positions, among a text's words, of those that are joined to the one before."""
    parts = _JOINT.split(without_zero_decimals(text))
    return set(accumulate(len(words(part)) for part in parts[:-1]))


def _exact_parts(value: Forms) -> list[tuple[str, _Bounds]]:
    """Return the parts of a value that a text must have exactly, each with its bounds.

    Those are its addresses, or the whole value if it is a path or nothing but punctuation.
    """
    if not value.words:
        return [(value.text, _AROUND_MARKS)]
    if _PATH.fullmatch(value.text):
        return [(value.text.rstrip("/"), _AROUND_A_PATH)]
    return [(address, _AROUND_AN_ADDRESS) for address in addresses(value.text) if "." in address]


def _stands_whole(part: str, bounds: _Bounds, text: str) -> bool:
    start = text.find(part)
    while start >= 0:
        if bounds.start.match(text, start) and bounds.end.match(text, start + len(part)):
            return True
        start = text.find(part, start + 1)
    return False
