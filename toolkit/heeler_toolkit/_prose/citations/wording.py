"""Finding a quotation's words in a text.

Case, spacing and punctuation are ignored. Words and numbers are not: a near match is a mismatch,
since the one word that differs is often the figure or the "not".

A quotation may leave words out, but no negation of what it goes on to quote. An omission of three
words or fewer may hold no negation at all. A quotation may start just after a negation only if the
answer's own sentence negates or forbids too.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from heeler._language.numbers import MINUS, plain_numbers
from heeler._language.text import normalise, without_emphasis
from heeler._language.words import negates, stem, words
from heeler_toolkit._prose.english.clauses import AUXILIARY

# A number with its sign, a symbol that changes a figure's meaning, or the end of "can't".
_KEPT_WHOLE = rf"({MINUS}?\d++(?:\.\d++)*|[$€£¥₹%≤≥]|[<>](?= ?{MINUS}?\d)|(?<=n)'t\b)"
_EDIT = r"\[([^\[\]]{0,40})\]"
# Words may be left out at an ellipsis, at an editor's brackets and between sentences.
_OMISSION = r"\.\.\.|(?:\b[A-Za-z]++)?\[\]|\n|[.!?] (?=[A-Z.])"
_CLAUSE_END = r"[.,;:!?](?=\s)|[。—]|\n(?![a-z])|(?= (?:and|but|or|so|if|unless|which) )"
# The "not" of "items not returned" or "guests who do not pay" denies nothing that follows.
_SUBORDINATE = r"\b(?:that|who|which|if|when|where|unless|because)\b"
_NEGATED_VERB = rf"(?:(?:{AUXILIARY}) not|\w+n't|never|cannot)\b"
_DENIES_WHAT_FOLLOWS = rf"^(?:no|nobody|none|nothing|neither)\b|\b{_NEGATED_VERB}"
_DENIES_WHAT_PRECEDES = rf"{_NEGATED_VERB}|not\b(?! only)|(?:under|in) no\b"
_SHORT_OMISSION = 3  # words

Tokens = list[str]


def tokens(text: str) -> Tokens:
    """Return a text's words, and the numbers and symbols that a quotation may not change."""
    parts = re.split(_KEPT_WHOLE, plain_numbers(without_emphasis(normalise(text))))
    found = list(words(parts[0]))
    for kept, between in zip(parts[1::2], parts[2::2], strict=True):
        if kept == "'t" and found:
            found[-1] += kept
        else:
            found.append(kept)
        found += words(between)
    return found


def pieces_of(quotation: str) -> list[Tokens]:
    """Return the runs of words that the source must have, in order."""

    def edited(edit: re.Match[str]) -> str:
        """Keep an editor's brackets as words if they change a capital, a figure or a negation."""
        is_initial = len(edit[1]) == 1 and quotation[edit.end() : edit.end() + 1].isalpha()
        matters = any(map(str.isdecimal, edit[1])) or _negates(tokens(edit[1]))
        return edit[1] if is_initial or matters else "[]"

    pieces = re.split(_OMISSION, re.sub(_EDIT, edited, quotation))
    return list(filter(None, map(tokens, pieces)))


class IndexedText:
    """A source's words and their places, so that it is read once for any number of quotations."""

    def __init__(self, text: str) -> None:
        self._words: Tokens = []
        self._clauses: list[int] = []
        for clause in re.split(_CLAUSE_END, text):
            self._clauses.append(len(self._words))
            self._words += tokens(clause)
        self._places: dict[str, list[int]] = {}
        for place, word in enumerate(self._words):
            self._places.setdefault(word, []).append(place)

    def holds(self, pieces: list[Tokens]) -> bool:
        """Say whether the text has the pieces in order, with no negation left out between them."""
        end = None
        for piece in pieces:
            end = self._end_of(piece, after=end)
            if end is None:
                return False
        return True

    def follows_a_negation(self, piece: Tokens) -> bool:
        """Say whether a "not" leads up to these words wherever the text has them."""
        starts = list(self._starts(piece, 0))
        return bool(starts) and all(_negates(self._leading_up_to(start)) for start in starts)

    def is_in_a_denial(self, pieces: list[Tokens]) -> bool:
        """Say whether the words around a quotation may deny it, wherever the text has it."""
        last = pieces[-1]
        ends = (start + len(last) for start in self._starts(last, 0))
        is_denied_before = all(map(self._is_denied_before, self._starts(pieces[0], 0)))
        return is_denied_before or all(map(self._is_denied_after, ends))

    def _is_denied_before(self, start: int) -> bool:
        before = " ".join(self._words[self._clause_start(start) : start])
        return re.search(_DENIES_WHAT_FOLLOWS, re.split(_SUBORDINATE, before)[0]) is not None

    def _is_denied_after(self, end: int) -> bool:
        next_clause = bisect_left(self._clauses, end)
        stop = min([end + 3, *self._clauses[next_clause : next_clause + 1]])
        return re.match(_DENIES_WHAT_PRECEDES, " ".join(self._words[end:stop])) is not None

    def _leading_up_to(self, place: int) -> Tokens:
        """Return the word before a place, or two if the nearer is a function word: "not be"."""
        before = self._words[max(place - 2, self._clause_start(place)) : place]
        return before if before and not stem(before[-1]) else before[-1:]

    def _end_of(self, piece: Tokens, after: int | None) -> int | None:
        for start in self._starts(piece, after or 0):
            if not (after and self._drops_a_not(after, start)):
                return start + len(piece)
        return None

    def _starts(self, piece: Tokens, earliest: int) -> Iterator[int]:
        """Yield each position of a piece, looking only where its rarest word is."""
        offset, rarest = min(enumerate(piece), key=lambda at: len(self._places.get(at[1], ())))
        places = self._places.get(rarest, [])
        for index in range(bisect_left(places, earliest + offset), len(places)):
            start = places[index] - offset
            if self._words[start : start + len(piece)] == piece:
                yield start

    def _drops_a_not(self, start: int, end: int) -> bool:
        """Say whether an omission negates what is quoted next.

        A negation bears on the rest of its clause, so one in an earlier clause does not count.
        """
        first = start if end - start <= _SHORT_OMISSION else max(start, self._clause_start(end))
        return _negates(self._words[first:end])

    def _clause_start(self, place: int) -> int:
        return self._clauses[bisect_right(self._clauses, place) - 1]


def _negates(said: Tokens) -> bool:
    return "non" in said or negates(" ".join(said))
