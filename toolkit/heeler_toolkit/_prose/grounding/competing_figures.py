"""Figures that stand somewhere in the evidence, while a source gives another for the same thing.

One may have been taken from a neighbouring sentence, or from the user.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from heeler._language import english
from heeler._language.actions import action_of
from heeler._language.numbers import CURRENCIES, UNITS, Quantity, quantities, with_digits
from heeler._language.verbs import is_participle
from heeler._language.words import (
    NEGATIONS,
    everyday_stems,
    key_words,
    reporting_stems,
    sense_words,
    stem,
    stems,
)
from heeler_toolkit._prose.english.moments import Moment, extract_moments
from heeler_toolkit._prose.grounding.claims import Fault
from heeler_toolkit._prose.grounding.figures import SCALES, moments_like
from heeler_toolkit._prose.grounding.sources import (
    MOST_CANDIDATES,
    SourceIndex,
    Statement,
    first_and_last,
)

_BREAK = r"(?<! );|,(?!\d)|、| (?:and|but|or|while|whereas) "
_REFERS_BACK = frozenset(["it", "its", "they", "their", "this", "that", "these", "he", "she"])
_IS_ITS_VALUE = r"(?:\b(?:is|are|was|were|have|has|of)(?: now| still| currently)?|:) $"
_COSTS = r"\b(?:is|costs?|will be|comes to) $"
_OF_AN_ID = ("id", "number", "code")
_HAS = r"\byou (?:\w+ )?have (?:\w+ )?$"
_RELATIVE = r"\b(?:before|after|by|until|than|since) (?:\w+ )?$"
_LONGEST = 1000  # characters of a sentence
_MOST_STEMS = 12
_MOST_COUNTED = 10


class _Mention(NamedTuple):
    number: Quantity
    stems: set[str]
    """What its clause says it of: the content words and the other numbers there."""
    counted: str
    """The stem of the word right after it, unless that is its unit."""


class CompetingFigures:
    def __init__(self, sources: SourceIndex) -> None:
        self._sources = sources
        self._mentions = cache(_mentions)

    def of_number(
        self, number: Quantity, holders: list[Statement], sentence: str, *, is_stated: bool
    ) -> Fault | None:
        told = [holder for holder in holders if holder.is_told]
        if not all(holder.is_prose for holder in told):
            return None
        mentions = self._mentions(sentence)
        claimed = next((m for m in mentions if m.number.start == number.start), None)
        if not claimed or len(claimed.stems) > _MOST_STEMS:
            return None
        if number.after != claimed.number.after:  # a temperature, put back in its source's scale
            claimed = claimed._replace(number=number, stems=claimed.stems - stems(SCALES))
        overruling = None
        if len(told) < len(holders):
            asked = [holder for holder in holders if not holder.is_told]
            overruling = self._overruling(claimed, asked, sentence) if is_stated else None
            if not told or not overruling:
                return Fault("overruled", number.written, overruling) if overruling else None
        original = self._better_match(claimed, told)
        return Fault("misplaced", number.written, original) if original else None

    def of_moment(
        self, moment: Moment, holders: list[Statement], sentence: str, *, is_stated: bool
    ) -> Iterator[Fault]:
        """Yield a fault if a source gives another date or time for what the sentence names."""
        told = [holder for holder in holders if holder.is_told]
        if not all(holder.is_prose for holder in told) or len(sentence) > _LONGEST:
            return
        text = sentence.lower()
        if len(moments_like(moment, text)) > 1:
            return
        found = set(sense_words(extract_moments(text)[1]))
        is_relative = re.search(_RELATIVE, text.partition(moment.text)[0])
        if is_relative or not NEGATIONS.isdisjoint(found):
            return
        roots = stems(found) - reporting_stems()
        prose = self._sources.holders(min(roots, key=self._rarity)) if roots else []
        prose = [s for s in prose if s.is_prose and s not in holders and roots <= s.stems]
        if told:
            tied = found & set[str]().union(*(h.vocabulary for h in holders))
            carried = set[str]().union(*map(_carried_over, told)) & roots
            rivals = [s for s in prose if tied < found & s.vocabulary and carried <= stems(tied)]
        else:
            is_close = len(roots) > 1 or any(holder.text.endswith("?") for holder in holders)
            rivals = [*self._under_keys(roots, roots, holders), *(prose if is_close else ())]
        for rival in rivals if told or is_stated else ():
            if len(moments_like(moment, rival.text[:_LONGEST].lower())) == 1:
                yield Fault("misplaced" if told else "overruled", moment.text, rival)
                return

    def _rarity(self, root: str) -> tuple[int, str]:
        return len(self._sources.with_stem.get(root, ())), root

    def _better_match(self, claimed: _Mention, holders: list[Statement]) -> Statement | None:
        """Find a clause that has all that ties the claim to its holders, and more, and a figure."""
        own = [m for holder in holders for m in self._mentions(holder.text) if _agree(claimed, m)]
        if not own:
            return None
        context = set[str]().union(*(m.stems for m in own), *map(_carried_over, holders))
        tied = claimed.stems & context
        needed = tied | (claimed.stems & self._sources.told_stems) - everyday_stems()
        whole = claimed.stems & set[str]().union(*(holder.stems for holder in holders))
        for statement, other in self._like(claimed):
            shared = claimed.stems & other.stems
            if statement in holders:
                # A later clause leaves out what it shares with the first, but must add something.
                is_apart = all(m.stems - claimed.stems - other.stems for m in own)
            else:
                is_apart = whole < claimed.stems & statement.stems
            is_close = 2 * len(shared) > len(claimed.stems) and (len(shared) > 1 or not tied)
            if is_apart and is_close and shared >= needed and shared > tied:
                return statement
        return None

    def _overruling(
        self, claimed: _Mention, asked: list[Statement], sentence: str
    ) -> Statement | None:
        """Find a source's figure for the thing of which the claim gives the user's."""
        number, said = claimed.number, {m.number.value for m in self._mentions(sentence)}
        is_compared = not claimed.stems.isdisjoint(["ago", "enough"])
        if is_compared or not NEGATIONS.isdisjoint(sense_words(number.before)):
            return None
        if claimed.stems <= stems(["right", "correct"]):  # it agrees to what the user said
            theirs = (m for holder in asked for m in self._mentions(holder.text))
            claimed = next(
                (m._replace(number=number) for m in theirs if _agree(claimed, m)), claimed
            )
        is_value = bool(number.currency or number.unit or re.search(_IS_ITS_VALUE, number.before))
        if not is_value and not stems(sense_words(number.noun)):  # "You scored 92"
            is_value = any(map(is_participle, sense_words(number.before)[-1:]))
        if is_value and not number.limit:
            noun = stems(sense_words(number.noun))
            beside = noun.union([*filter(None, map(stem, sense_words(number.before)))][-1:])
            beside |= claimed.stems & stems(english.PRICES.split() if number.currency else ())
            beside |= claimed.stems if number.unit else set()
            if number.currency and re.search(_HAS, number.before):
                noun = beside = stems(["balance"])
            keyed = self._under_keys(claimed.stems | noun, beside, asked)
            rivals = [(s, m.number) for s in keyed for m in self._mentions(s.text)]
            if any(other.value in said for _, other in rivals):
                return None
            if rival := next((s for s, other in rivals if _fits(number, other, s)), None):
                return rival
            if len(said) == 1 and (rival := self._price_of_its_subject(claimed)):
                return rival
        was_asked = any(holder.text.endswith("?") for holder in asked)
        if self._only_the_users(claimed.stems, asked) - everyday_stems():
            return None
        for statement, other in self._like(claimed):
            shared, count = len(claimed.stems & other.stems), len(claimed.stems)
            is_telling = shared > 1 or claimed.counted == other.counted != ""
            is_close = 2 * shared >= count if was_asked else 2 * shared > count and is_telling
            if is_close and other.number.value not in said and not _allows(other.number, number):
                return statement
        return None

    def _price_of_its_subject(self, claimed: _Mention) -> Statement | None:
        """Find an amount, under any key, in the result that describes what the claim prices."""
        subject = claimed.stems - stems(english.PRICES.split()) - _of_any_figure()
        if not (subject and claimed.number.currency and re.search(_COSTS, claimed.number.before)):
            return None
        holders = [self._sources.holders(root) for root in sorted(subject)]
        results = [{id(s.given) for s in found if not s.is_prose} for found in holders]
        for statement in filter(_may_be_money, first_and_last(self._sources.statements)):
            is_its_name = statement.words[-1] in self._sources.gathered(_users_words)  # order 1042
            if not is_its_name and all(id(statement.given) in ids for ids in results):
                return statement
        return None

    def _only_the_users(self, roots: set[str], asked: list[Statement]) -> set[str]:
        theirs = roots & set[str]().union(*(holder.stems for holder in asked))
        return theirs - self._sources.told_stems - set[str]().union(*_same_figure())

    def _under_keys(
        self, roots: set[str], beside: set[str], asked: list[Statement]
    ) -> Iterator[Statement]:
        """Yield the values whose keys are among these stems, and have one that is ``beside`` it.

        There are none if the user's figure is of something that no source names, such as a budget.
        """
        if self._only_the_users(roots, asked) - _of_any_figure():
            return
        named = with_synonyms(roots)
        for root in sorted(with_synonyms(beside) - _of_any_figure()):
            for statement in self._sources.holders(root):
                key = stems(sense_words(key_words(statement.field.key))) - _of_any_figure()
                if root in key and key <= named and not statement.is_prose:
                    yield statement

    def _like(self, claimed: _Mention) -> Iterator[tuple[Statement, _Mention]]:
        """Yield the other figures of the same kind, in prose that shares words with the claim."""
        holders = (s for root in sorted(claimed.stems) for s in self._sources.holders(root))
        named = sum(not root.isdigit() for root in claimed.stems)
        for statement in dict.fromkeys(holders):
            if statement.is_prose and 2 * len(claimed.stems & statement.stems) >= named:
                for other in self._mentions(statement.text):
                    if _are_alike(claimed.number, other.number) and not _agree(claimed, other):
                        yield statement, other


def _mentions(sentence: str) -> list[_Mention]:
    """Pair each number with its clause. Clauses with no number go with the next that has one."""
    if len(sentence) > _LONGEST:
        return []
    text = extract_moments(with_digits(sentence.lower()))[1]
    numbers = list(quantities(text))[:MOST_CANDIDATES]
    ends = [*(found.end() for found in re.finditer(_BREAK, text)), len(text)]
    closing = sorted({ends[bisect_right(ends, number.start)] for number in numbers})
    closing[-1:] = [len(text)]
    found = []
    for number in numbers:
        at = bisect_right(closing, number.start)
        before = text[closing[at - 1] if at else 0 : number.start]
        after = text[number.start + len(number.text) : closing[at]].replace(number.noun, "", 1)
        words = sense_words(f"{before} {after}")
        roots = stems(words).union(filter(str.isdigit, words)) - reporting_stems() - _empty_verbs()
        counted = stem(following[0]) if (following := sense_words(after)) else ""
        found.append(_Mention(number, roots, counted if after[1:2].isalpha() else ""))
    return found


def _users_words(statement: Statement) -> list[str]:
    return [] if statement.is_told else statement.words


def _may_be_money(statement: Statement) -> bool:
    """Say whether its value is a number that was looked up, and no small count, measure or id."""
    value, call = statement.field.value, statement.given.call
    if call is None or action_of(call).may_change:
        return False
    if not isinstance(value, int | float) or value <= _MOST_COUNTED:
        return False
    return not any(word in UNITS or word in _OF_AN_ID for word in statement.words)


def with_synonyms(roots: set[str]) -> set[str]:
    return roots.union(*(group for group in _same_figure() if not group.isdisjoint(roots)))


def _carried_over(statement: Statement) -> set[str]:
    """A sentence may take its subject from a heading or, through a pronoun, from the one before."""
    previous = statement.previous
    if previous is None:
        return set()
    has_figure = any(map(str.isdigit, previous.words))
    refers_back = not _REFERS_BACK.isdisjoint(statement.words[:5])
    return previous.stems if refers_back or not has_figure else set()


def _agree(claimed: _Mention, stated: _Mention) -> bool:
    least, most = claimed.number.bounds()
    own, other = claimed.number.unit, stated.number.unit
    value = stated.number.value * (other.size / own.size if own and other else 1)
    return least - 1e-9 <= value <= most + 1e-9


def _are_alike(first: Quantity, second: Quantity) -> bool:
    if first.currency or second.currency:
        return first.currency == second.currency
    if first.unit and second.unit:
        return first.unit.measures == second.unit.measures
    if first.noun and second.noun and stem(first.noun) == stem(second.noun) != "":
        return True
    return not (first.unit or second.unit) and _word_before(first) == _word_before(second) != ""


def _word_before(number: Quantity) -> str:
    """Return the stem of "code" in "exit code 1"."""
    return stem(found[-1]) if (found := sense_words(number.before)) else ""


def _fits(number: Quantity, value: Quantity, statement: Statement) -> bool:
    """Say whether a key's value is the same kind of figure, going by the key if it is bare."""
    if value.unit or value.currency:
        return _are_alike(number, value)
    unit = next((UNITS[word] for word in statement.words if word in UNITS), None)
    return not (unit and number.currency) and (unit is not None or number.unit is None)


def _allows(bound: Quantity, number: Quantity) -> bool:
    """A particular figure is no rival of a bound that it keeps to, nor of a threshold."""
    if bound.limit is None or number.limit is not None:
        return False
    return bound.limit == "least" or number.value <= bound.value


@cache
def _same_figure() -> list[set[str]]:
    return [stems(group.split()) for group in english.SAME_FIGURE]


@cache
def _of_any_figure() -> set[str]:
    return stems([*UNITS, *CURRENCIES, "cents", "date", "time", "estimated", "expected", "right"])


@cache
def _empty_verbs() -> set[str]:
    return stems(["get", "take", "make"])
