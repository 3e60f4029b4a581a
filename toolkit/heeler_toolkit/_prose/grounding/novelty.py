"""How much of a claim's wording is in no source.

A content word that the evidence lacks weighs 1. It weighs a half if it is an everyday word, as any
paraphrase has those, and a quarter if only the user said it. Two neighbouring words weigh a quarter
if prose has both, but never in one sentence. The words of figures are left to ``facts``.

The weight is then divided by the sentence's length: its content words, two for each figure, and two
more. ``support`` and ``claims`` do that.

Chinese, Japanese, Korean and Thai are compared in pairs of characters. In Cyrillic, Greek, Arabic
and Hindi, words match if they differ only in their last two letters.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from heeler._language.numbers import CURRENCIES, SCALES, SPELLED, UNITS
from heeler._language.scripts import is_unspaced
from heeler._language.words import stem, stems
from heeler_toolkit._prose.english.lexicon import everyday_stems
from heeler_toolkit._prose.english.moments import MONTHS, WEEKDAYS
from heeler_toolkit._prose.grounding import vocabulary
from heeler_toolkit._prose.grounding.sources import MOST_CANDIDATES, SourceIndex, Statement
from heeler_toolkit._prose.grounding.vocabulary import script_of

_NEW = 1.0
_EVERYDAY = 0.5
_SLIGHT = 0.25
_ALLOWANCE = 0.45  # the mean weight of a claim's words at which it has too little support
_SHORTEST_PROSE = 6  # words
_SAME_FAMILY = 5  # opening letters, as in "manager" and "management"
# In letters, for a script that has no stemmer.
_SHORTEST_ROOT = 3
_LONGEST_ENDING = 2
# The words of a figure are judged by its value, and words about the agent's work not at all.
_OF_FIGURES = stems([*SPELLED, *SCALES, *UNITS, *CURRENCIES, *MONTHS, *WEEKDAYS, "pm"])
_UNWEIGHED = {
    "",
    *_OF_FIGURES,
    *vocabulary.REPORTING_STEMS,
    *stems(vocabulary.WORDS_FOR_ITS_WORK.split()),
}


class Novelty(NamedTuple):
    weight: float
    """The weight of the wording that no source has, divided by the allowance for one word."""
    size: int
    """How many content words were weighed."""
    new_words: list[str]
    is_translated: bool


class KnownStems:
    """The stems that a sentence may use though no source has them.

    They are those of its ``names`` that were checked already, and those that the agent's own calls
    vouch for. The second are slow to find, so ``find_vouched`` is called only if they are needed.
    """

    def __init__(self, names: set[str], find_vouched: Callable[[], set[str]]) -> None:
        self._names = names
        self._find_vouched = find_vouched
        self._vouched: set[str] | None = None

    def __contains__(self, root: str) -> bool:
        if root in self._names:
            return True
        if self._vouched is None:
            self._vouched = self._find_vouched()
        return root in self._vouched


class NoveltyMeter:
    """Weighs wording against the sources as they stand."""

    def __init__(self, sources: SourceIndex) -> None:
        self._sources = sources

    def novelty(self, words: list[str], known: KnownStems, *, has_figures: bool) -> Novelty:
        """Weigh the words that no source has, except those whose stems are ``known``."""
        pairs = zip(map(stem, words), words, strict=True)
        content = {root: word for root, word in pairs if root not in _UNWEIGHED}
        told = self._sources.source_stems
        new = [root for root in content if root not in told and root not in known]
        foreign = {root for root in new if is_foreign(root, self._sources)}
        weights = {root: self._weight(root) for root in new}
        if unspaced := [root for root in new if is_unspaced(root)]:
            weights |= self._weights_of_pairs(unspaced, list(content))
        if has_figures:  # a translation can be checked only by its figures, so its words weigh less
            weights |= dict.fromkeys(foreign, _EVERYDAY)
        newly_joined = sum(self._are_apart(*pair) for pair in pairwise(content))
        weight = (sum(weights.values()) + _SLIGHT * newly_joined) / _ALLOWANCE
        new_words = [content[root] for root in weights if weights[root] > _SLIGHT]
        return Novelty(weight, len(content), new_words, 2 * len(foreign) > len(content))

    def _weight(self, root: str) -> float:
        if root in self._sources.with_stem:  # only the user said it, perhaps as a question
            return _SLIGHT
        if not root.isascii() and script_of(root) != "LATIN":
            return 0 if has_another_form(root, self._sources) else _NEW
        if len(root) >= _SAME_FAMILY and root[:_SAME_FAMILY] in self._sources.gathered(_families):
            return 0
        return _EVERYDAY if root in everyday_stems() else _NEW

    def _are_apart(self, one: str, other: str) -> bool:
        """Say whether prose has two neighbouring words, but never in one sentence.

        A false statement can be made of true parts. Data has a field for each fact, so that any
        sentence about it joins several.
        """
        first = self._sources.with_stem.get(one, [])
        second = self._sources.with_stem.get(other, [])
        if not first or not second or len(first) + len(second) > MOST_CANDIDATES:
            return False
        is_prose = all(len(each.words) >= _SHORTEST_PROSE for each in (*first, *second))
        return is_prose and not is_unspaced(one) and set(first).isdisjoint(second)

    def _weights_of_pairs(self, new: list[str], content: list[str]) -> dict[str, float]:
        """Weigh each pair of characters by how much of it is new.

        Many pairs only straddle two known words, or put a source's characters in another order.
        """
        known = [root for root in content if root in self._sources.with_stem]
        if script_of(new[0]) in ("CJK", "HANGUL"):
            nearest = self._sources.nearest(" ".join(known))
            covered = set("".join(known) + (nearest.text if nearest else ""))
            share = {root: sum(map(covered.__contains__, root)) / len(root) for root in new}
        else:  # any text has most of an alphabet, so only the pairs on either side tell
            is_known = [False, *(root in self._sources.with_stem for root in content), False]
            share = {root: (is_known[at] + is_known[at + 2]) / 2 for at, root in enumerate(content)}
        share |= dict.fromkeys(known, 1.0)
        return {root: max(1 - share[root], _SLIGHT) for root in new}


def has_another_form(root: str, sources: SourceIndex) -> bool:
    """Say whether the evidence has the word with another ending, in a script with no stemmer."""
    return not sources.gathered(_openings).isdisjoint(_possible_roots(root))


def is_foreign(word: str, sources: SourceIndex) -> bool:
    """Say whether there are sources, and none of them has a sentence in the word's script."""
    if word.isascii() and sources.gathered(_has_ascii):
        return False
    known = sources.gathered(_scripts)
    return bool(known) and script_of(word) not in known


def _possible_roots(word: str) -> list[str]:
    """Return the beginnings of a word that may be what is left of it without an ending."""
    at_least = _SHORTEST_ROOT + 1 if len(word) > 4 else _SHORTEST_ROOT
    shortest = max(min(len(word) - _LONGEST_ENDING, _SAME_FAMILY + 1), at_least)
    longest = min(len(word), 2 * _SAME_FAMILY)
    return [word[:length] for length in range(shortest, longest + 1)]


def _openings(statement: Statement) -> Iterator[str]:
    return (
        part for root in statement.stems if not root.isascii() for part in _possible_roots(root)
    )


def _families(statement: Statement) -> list[str]:
    return [word[:_SAME_FAMILY] for word in statement.words]


def _has_ascii(statement: Statement) -> Iterable[bool]:
    return [True] if statement.is_from_source and statement.text.isascii() else ()


def _scripts(statement: Statement) -> Iterable[str]:
    return map(script_of, statement.stems) if statement.is_from_source else ()
