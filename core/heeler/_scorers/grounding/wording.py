"""How much of a claim's wording is its own, and how much of that is allowed."""

from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from heeler._language import english
from heeler._language.moments import MONTHS, WEEKDAYS
from heeler._language.numbers import SCALES, SPELLED
from heeler._language.units import CURRENCIES, UNITS
from heeler._language.words import (
    everyday_stems,
    is_unspaced,
    reporting_stems,
    stem,
    stems,
)
from heeler._scorers.grounding.sources import MOST_CANDIDATES, Sources

_NEW, _EVERYDAY, _SLIGHT = 1.0, 0.5, 0.25
_SAME_FAMILY = 5  # opening letters, as in "manager" and "management"
_OF_ONESELF = 2.0
_BRIEF = 40  # distinct content words
_ALLOWANCE, _ALLOWANCE_IF_BRIEF = 0.45, 0.3
_GLUE, _OF_ITS_WORK = frozenset(english.GLUE.split()), frozenset(english.OF_ITS_WORK.split())


class Novelty(NamedTuple):
    weight: float
    size: int
    """How many content words were weighed."""
    new_words: list[str]


class Wording:
    """A long source must be condensed, and data put into words. A brief text needs neither."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        told = [statement for statement in sources.statements if statement.is_told]
        self._told = set[str]().union(*(statement.stems for statement in told))
        is_data = sources.has_tool_results or any(statement.field.key for statement in told)
        self._is_brief = len(self._told) < _BRIEF and not is_data
        self._brief_words = {word for s in told for word in s.words} if self._is_brief else None
        self.allowance = _ALLOWANCE_IF_BRIEF if self._is_brief else _ALLOWANCE

    def novelty(self, words: list[str], known_names: set[str]) -> Novelty:
        pairs, unweighed = zip(map(stem, words), words, strict=True), _unweighed()
        content = {root: word for root, word in pairs if root not in unweighed}
        weights = {
            word: self._weight(root)
            for root, word in content.items()
            if root not in self._told and word not in known_names
        }
        weight = sum(weights.values())
        if not self._sources.has_tool_results:
            weight += _SLIGHT * sum(map(self._are_apart, pairwise(content)))
        if content and self._brief_words is not None:
            weight += _embellishment(words, self._brief_words)
        return Novelty(weight, len(content), [word for word in weights if weights[word] > _SLIGHT])

    def _weight(self, root: str) -> float:
        if root in self._sources.with_stem:  # only the user said it, perhaps as a question
            return _SLIGHT
        if len(root) >= _SAME_FAMILY and root[:_SAME_FAMILY] in self._families:
            return 0
        if is_unspaced(root):  # half of all pairs of characters straddle two words
            return _SLIGHT if self._characters.issuperset(root) else _EVERYDAY
        return _EVERYDAY if root in everyday_stems() else _NEW

    def _are_apart(self, pair: tuple[str, str]) -> bool:
        """Say whether the evidence has two neighbouring words, but never in one sentence."""
        first, second = map(self._sources.with_stem.get, pair)
        if not first or not second or len(first) + len(second) > MOST_CANDIDATES:
            return False
        return set(first).isdisjoint(second)

    @cached_property
    def _families(self) -> set[str]:
        return {word[:_SAME_FAMILY] for word in self._sources.words}

    @cached_property
    def _characters(self) -> set[str]:
        return set(self._sources.text)


def _embellishment(words: list[str], known: set[str]) -> float:
    """Weigh the small words added to a brief text, and any talk of the speaker's own life."""
    added = set(words) - known - _GLUE
    weight = _SLIGHT * sum(word.isalpha() and not stem(word) for word in added)
    is_personal = not added.isdisjoint(["i", "my"]) and _OF_ITS_WORK.isdisjoint(words)
    return weight + _OF_ONESELF * is_personal


@cache
def _unweighed() -> set[str]:
    """The words of a figure are judged by its value, and words about the sources not at all."""
    of_figures = stems([*SPELLED, *SCALES, *UNITS, *CURRENCIES, *MONTHS, *WEEKDAYS, "pm"])
    return {"", *of_figures, *reporting_stems()}
