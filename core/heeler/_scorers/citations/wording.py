"""Finding a quotation's words in a text.

Case, spacing and punctuation are ignored. Words and numbers are not: a near match is a mismatch,
since the one word that differs is often the figure or the "not".
"""

import re
from bisect import bisect_left

from heeler._language.text import normalise

_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = (
    r"(?:(?<![\w-])-)?\d++(?:\.\d++)*|[$€£¥%≤≥]|[<>](?= ?\d)"
    rf"|[{_UNSPACED}]|[^\W\d_{_UNSPACED}]++(?:'t\b)?"
)
_EDIT = r"\[([^\[\]]{0,40})\]"
# Words may be left out at an ellipsis, at an editor's brackets and between sentences.
_OMISSION = r"\.\.\.|(?:\b[A-Za-z]++)?\[\]|\n|[.!?] (?=[A-Z.])"
_NEGATIONS = frozenset({"no", "not", "never", "cannot", "non", "neither", "nor", "without"})
_SHORT_OMISSION = 3

Words = list[str]


def tokens(text: str) -> Words:
    return re.findall(_TOKEN, re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", normalise(text)))


def pieces_of(quotation: str) -> list[Words]:
    """Return the runs of words that the source must have, in order."""

    def edited(edit: re.Match[str]) -> str:
        """An editor may supply a word or change a capital, but not a figure or a "not"."""
        is_initial = len(edit[1]) == 1 and quotation[edit.end() : edit.end() + 1].isalpha()
        matters = any(word[-1].isdecimal() or _negates(word) for word in tokens(edit[1]))
        return edit[1] if is_initial or matters else "[]"

    pieces = re.split(_OMISSION, re.sub(_EDIT, edited, quotation))
    return list(filter(None, map(tokens, pieces)))


class IndexedText:
    """A source's words and their places, so that it is read once for any number of quotations."""

    def __init__(self, text: str) -> None:
        self._words = tokens(text)
        self._places: dict[str, list[int]] = {}
        for place, word in enumerate(self._words):
            self._places.setdefault(word, []).append(place)

    def holds(self, pieces: list[Words]) -> bool:
        end = None
        for piece in pieces:
            end = self._end_of(piece, after=end)
            if end is None:
                return False
        return True

    def _end_of(self, piece: Words, after: int | None) -> int | None:
        offset, rarest = min(enumerate(piece), key=lambda at: len(self._places.get(at[1], ())))
        places = self._places.get(rarest, [])
        for index in range(bisect_left(places, (after or 0) + offset), len(places)):
            start = places[index] - offset
            end = start + len(piece)
            if self._words[start:end] == piece and not (after and self._drops_a_not(after, start)):
                return end
        return None

    def _drops_a_not(self, start: int, end: int) -> bool:
        """In a long omission, only the last word is sure to bear on what is quoted next."""
        first = start if end - start <= _SHORT_OMISSION else end - 1
        return any(map(_negates, self._words[first:end]))


def _negates(word: str) -> bool:
    return word in _NEGATIONS or word.endswith("n't")
