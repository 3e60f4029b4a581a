"""Figures that stand somewhere in the evidence, while a source gives another for the same thing.

A figure is *misplaced* if it was taken from a neighbouring sentence: "returns take 14 days", where
the source has 14 for exchanges and 30 for returns. It is *overruled* if only the user said it, and
a source says otherwise. Prose has no records, so what a figure measures is judged by the words of
its clause.

A figure's *holders* are the statements that have it. Some are from a source, and others are the
user's.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal, NamedTuple

from heeler._language.actions import action_of_call
from heeler._language.numbers import CURRENCIES, UNITS, Quantity, quantities, with_digits
from heeler._language.words import NEGATIONS, key_words, sense_words, stem, stems
from heeler_toolkit._prose.english.lexicon import everyday_stems, is_participle
from heeler_toolkit._prose.english.moments import Moment, extract_moments
from heeler_toolkit._prose.grounding import vocabulary
from heeler_toolkit._prose.grounding.arithmetic import rounding_range
from heeler_toolkit._prose.grounding.claims import Fault
from heeler_toolkit._prose.grounding.figures import TEMPERATURE_SCALES, moments_like
from heeler_toolkit._prose.grounding.sources import (
    MOST_CANDIDATES,
    SourceIndex,
    Statement,
    first_and_last,
)

_CLAUSE_BREAK = r"(?<! );|,(?!\d)|、| (?:and|but|or|while|whereas) "
_REFERS_BACK = frozenset(["it", "its", "they", "their", "this", "that", "these", "he", "she"])
_BEFORE_A_VALUE = r"(?:\b(?:is|are|was|were|have|has|of)(?: now| still| currently)?|:) $"
_BEFORE_A_PRICE = r"\b(?:is|costs?|will be|comes to) $"
_ID_WORDS = ("id", "number", "code")
_YOU_HAVE = r"\byou (?:\w+ )?have (?:\w+ )?$"
_RELATIVE = r"\b(?:before|after|by|until|than|since) (?:\w+ )?$"
_LIMIT = (
    r"(?<![a-z])(?:(?P<least>over|above|more than|at least|exceed\w*|minimum(?: of)?)"
    r"|under|below|less than|fewer than|at most|up to|within|maximum(?: of)?) $"
)
_LONGEST_SENTENCE = 1000  # characters
_MOST_STEMS = 12
_LARGEST_SMALL_COUNT = 10
# These may stand beside any figure, and so do not say what it measures.
_GENERIC_STEMS = stems(
    [*UNITS, *CURRENCIES, "cents", "date", "time", "estimated", "expected", "right"]
)
_EMPTY_VERBS = stems(["get", "take", "make"])
_PRICES = stems(vocabulary.PRICES.split())


class _NumberInClause(NamedTuple):
    """A number in a sentence, with the words that say what it measures."""

    number: Quantity
    stems: set[str]
    """The stems of the content words in its clause, and the other numbers there."""
    counted: str
    """The stem of the word right after it, unless that is its unit."""


class CompetingFigures:
    """Looks for a source's figure that competes with a claimed one."""

    def __init__(self, sources: SourceIndex) -> None:
        self._sources = sources
        self._numbers_by_sentence: dict[str, list[_NumberInClause]] = {}

    def of_number(
        self, number: Quantity, holders: list[Statement], sentence: str, *, is_stated: bool
    ) -> Fault | None:
        """Return a fault if a source gives another number for what the sentence names."""
        from_sources = [holder for holder in holders if holder.is_from_source]
        if not all(holder.is_prose for holder in from_sources):
            return None  # a figure under a key is judged by its record, in ``attribution``
        mentions = self._numbers(sentence)
        claimed = next((m for m in mentions if m.number.start == number.start), None)
        if not claimed or len(claimed.stems) > _MOST_STEMS:
            return None
        if number.after != claimed.number.after:  # a temperature, put back in its source's scale
            claimed = claimed._replace(
                number=number, stems=claimed.stems - stems(TEMPERATURE_SCALES)
            )
        if from_user := [holder for holder in holders if not holder.is_from_source]:
            overruling = self._overruling(claimed, from_user, sentence) if is_stated else None
            if overruling is None:
                return None
            if not from_sources:
                return Fault("overruled", number.written, overruling)
        original = self._better_match(claimed, from_sources)
        return Fault("misplaced", number.written, original) if original else None

    def of_moment(
        self, moment: Moment, holders: list[Statement], sentence: str, *, is_stated: bool
    ) -> Iterator[Fault]:
        """Yield a fault if a source gives another date or time for what the sentence names."""
        from_sources = [holder for holder in holders if holder.is_from_source]
        if not all(holder.is_prose for holder in from_sources) or len(sentence) > _LONGEST_SENTENCE:
            return
        if not from_sources and not is_stated:
            return
        text = sentence.lower()
        if len(moments_like(moment, text)) > 1:
            return
        found = set(sense_words(extract_moments(text)[1]))
        is_relative = re.search(_RELATIVE, text.partition(moment.text)[0])
        if is_relative or not NEGATIONS.isdisjoint(found):
            return
        roots = stems(found) - vocabulary.REPORTING_STEMS
        # Only the statements with the rarest stem need to be tried.
        prose = self._sources.holders(min(roots, key=self._rarity)) if roots else []
        prose = [s for s in prose if s.is_prose and s not in holders and roots <= s.stems]
        if from_sources:
            # A competitor has all the words that tie the sentence to its holders, and more.
            linking = found & set[str]().union(*(holder.vocabulary for holder in holders))
            carried = set[str]().union(*map(_carried_over, from_sources)) & roots
            competing = [
                s for s in prose if linking < found & s.vocabulary and carried <= stems(linking)
            ]
        else:
            is_close = len(roots) > 1 or any(holder.text.endswith("?") for holder in holders)
            competing = [*self._under_keys(roots, roots, holders), *(prose if is_close else ())]
        for competitor in competing:
            if len(moments_like(moment, competitor.text[:_LONGEST_SENTENCE].lower())) == 1:
                yield Fault("misplaced" if from_sources else "overruled", moment.text, competitor)
                return

    def _numbers(self, sentence: str) -> list[_NumberInClause]:
        if sentence not in self._numbers_by_sentence:
            self._numbers_by_sentence[sentence] = _numbers_in(sentence)
        return self._numbers_by_sentence[sentence]

    def _rarity(self, root: str) -> tuple[int, str]:
        return len(self._sources.with_stem.get(root, ())), root

    def _better_match(self, claimed: _NumberInClause, holders: list[Statement]) -> Statement | None:
        """Find a clause with another figure that fits the claim better than the holders do.

        For "returns take 14 days", that is "returns take 30 days", where the holder is "exchanges
        take 14 days". It must have all the words that link the claim to its holders, and more.
        """
        own = [m for holder in holders for m in self._numbers(holder.text) if _agree(claimed, m)]
        if not own:
            return None
        context = set[str]().union(*(m.stems for m in own), *map(_carried_over, holders))
        linking = claimed.stems & context
        needed = linking | ((claimed.stems & self._sources.source_stems) - everyday_stems())
        in_holders = claimed.stems & _stems_of(holders)
        for statement, other in self._similar_figures(claimed):
            shared = claimed.stems & other.stems
            if statement in holders:
                # A later clause leaves out what it shares with the first, but must add something.
                is_apart = all(m.stems - claimed.stems - other.stems for m in own)
            else:
                is_apart = in_holders < claimed.stems & statement.stems
            is_close = 2 * len(shared) > len(claimed.stems) and (len(shared) > 1 or not linking)
            if is_apart and is_close and shared >= needed and shared > linking:
                return statement
        return None

    def _overruling(
        self, claimed: _NumberInClause, from_user: list[Statement], sentence: str
    ) -> Statement | None:
        """Find a source's figure that differs from the user's, which the claim repeats as fact."""
        number = claimed.number
        is_compared = not claimed.stems.isdisjoint(["ago", "enough"])
        if is_compared or not NEGATIONS.isdisjoint(sense_words(number.before)):
            return None
        if claimed.stems <= stems(["right", "correct"]):  # it agrees to what the user said
            theirs = (m for holder in from_user for m in self._numbers(holder.text))
            if agreed := next((mention for mention in theirs if _agree(claimed, mention)), None):
                claimed = agreed._replace(number=number)
        said = {mention.number.value for mention in self._numbers(sentence)}
        if _is_given_as_a_value(number) and not _limit_of(number):
            keyed = self._keyed_figures(claimed, from_user)
            if any(other.value in said for _, other in keyed):
                return None  # the sentence gives the source's figure too
            for statement, other in keyed:
                if _is_same_kind(number, other, statement):
                    return statement
            if len(said) == 1 and (price := self._price_of_its_subject(claimed)):
                return price
        return self._overruling_in_prose(claimed, from_user, said)

    def _keyed_figures(
        self, claimed: _NumberInClause, from_user: list[Statement]
    ) -> list[tuple[Statement, Quantity]]:
        """Return the figures under the keys that the words beside a claimed number name."""
        number = claimed.number
        noun = stems(sense_words(number.noun))
        stems_before = [root for root in map(stem, sense_words(number.before)) if root]
        beside = noun.union(stems_before[-1:])
        if number.currency:
            beside |= claimed.stems & _PRICES
        if number.unit:
            beside |= claimed.stems
        if number.currency and re.search(_YOU_HAVE, number.before):  # "You have $50"
            noun = beside = stems(["balance"])
        keyed = self._under_keys(claimed.stems | noun, beside, from_user)
        return [(statement, m.number) for statement in keyed for m in self._numbers(statement.text)]

    def _overruling_in_prose(
        self, claimed: _NumberInClause, from_user: list[Statement], said: set[float]
    ) -> Statement | None:
        """Find a sentence that shares most of the claim's words, and has a figure it lacks."""
        if self._only_the_users(claimed.stems, from_user) - everyday_stems():
            return None
        was_asked = any(holder.text.endswith("?") for holder in from_user)
        count = len(claimed.stems)
        for statement, other in self._similar_figures(claimed):
            shared = len(claimed.stems & other.stems)
            is_telling = shared > 1 or claimed.counted == other.counted != ""
            is_close = 2 * shared >= count if was_asked else (2 * shared > count and is_telling)
            is_no_conflict = other.number.value in said or _allows(other.number, claimed.number)
            if is_close and not is_no_conflict:
                return statement
        return None

    def _price_of_its_subject(self, claimed: _NumberInClause) -> Statement | None:
        """Find an amount, under any key, in the result that describes what the claim prices."""
        subject = claimed.stems - _PRICES - _GENERIC_STEMS
        if not (
            subject
            and claimed.number.currency
            and re.search(_BEFORE_A_PRICE, claimed.number.before)
        ):
            return None
        holders = [self._sources.holders(root) for root in sorted(subject)]
        results = [{id(s.given) for s in found if not s.is_prose} for found in holders]
        for statement in filter(_may_be_money, first_and_last(self._sources.statements)):
            is_its_name = statement.words[-1] in self._sources.gathered(_users_words)  # order 1042
            if not is_its_name and all(id(statement.given) in ids for ids in results):
                return statement
        return None

    def _only_the_users(self, roots: set[str], from_user: list[Statement]) -> set[str]:
        """Return those of the stems that the user's statements have, and no source does."""
        theirs = roots & _stems_of(from_user)
        return theirs - self._sources.source_stems - set[str]().union(*vocabulary.SAME_FIGURE_STEMS)

    def _under_keys(
        self, roots: set[str], beside: set[str], from_user: list[Statement]
    ) -> Iterator[Statement]:
        """Yield the fields whose keys a claim names, as "your balance is $50" names ``balance``.

        Every word of the key must be among ``roots``, and one among the stems ``beside`` the
        figure. There are none if the user's figure measures something that no source names, such as
        a budget.
        """
        if self._only_the_users(roots, from_user) - _GENERIC_STEMS:
            return
        named = vocabulary.with_synonyms(roots)
        for root in sorted(vocabulary.with_synonyms(beside) - _GENERIC_STEMS):
            for statement in self._sources.holders(root):
                key = stems(sense_words(key_words(statement.field.key))) - _GENERIC_STEMS
                if root in key and key <= named and not statement.is_prose:
                    yield statement

    def _similar_figures(
        self, claimed: _NumberInClause
    ) -> Iterator[tuple[Statement, _NumberInClause]]:
        """Yield the other figures of the same kind, in prose that shares words with the claim."""
        holders = (s for root in sorted(claimed.stems) for s in self._sources.holders(root))
        named = sum(not root.isdigit() for root in claimed.stems)
        for statement in dict.fromkeys(holders):
            if statement.is_prose and 2 * len(claimed.stems & statement.stems) >= named:
                for other in self._numbers(statement.text):
                    if _are_alike(claimed.number, other.number) and not _agree(claimed, other):
                        yield statement, other


def _numbers_in(sentence: str) -> list[_NumberInClause]:
    """Pair each number with its clause. Clauses with no number go with the next that has one."""
    if len(sentence) > _LONGEST_SENTENCE:
        return []
    text = extract_moments(with_digits(sentence.lower()))[1]
    numbers = list(quantities(text))[:MOST_CANDIDATES]
    ends = [*(found.end() for found in re.finditer(_CLAUSE_BREAK, text)), len(text)]
    # The end of each clause that has a number. The last takes the rest of the sentence.
    closing = sorted({ends[bisect_right(ends, number.start)] for number in numbers})
    closing[-1:] = [len(text)]
    found = []
    for number in numbers:
        at = bisect_right(closing, number.start)
        before = text[closing[at - 1] if at else 0 : number.start]
        after = text[number.start + len(number.text) : closing[at]].replace(number.noun, "", 1)
        words = sense_words(f"{before} {after}")
        roots = stems(words) - vocabulary.REPORTING_STEMS - _EMPTY_VERBS
        roots.update(filter(str.isdigit, words))
        following = sense_words(after) if after[1:2].isalpha() else []
        found.append(
            _NumberInClause(number, roots, counted=stem(following[0]) if following else "")
        )
    return found


def _is_given_as_a_value(number: Quantity) -> bool:
    """Tell "$20", "is 20" and "You scored 92" from a count such as "20 seats"."""
    if number.currency or number.unit or re.search(_BEFORE_A_VALUE, number.before):
        return True
    has_noun = bool(stems(sense_words(number.noun)))
    return not has_noun and any(map(is_participle, sense_words(number.before)[-1:]))


def _stems_of(statements: list[Statement]) -> set[str]:
    return {root for statement in statements for root in statement.stems}


def _users_words(statement: Statement) -> list[str]:
    return [] if statement.is_from_source else statement.words


def _may_be_money(statement: Statement) -> bool:
    """Say whether a field is a looked-up number that is no small count, measure or id."""
    value = statement.field.value
    call = statement.given.call
    if call is None or action_of_call(call).may_change:
        return False
    if not isinstance(value, int | float) or value <= _LARGEST_SMALL_COUNT:
        return False
    return not any(word in UNITS or word in _ID_WORDS for word in statement.words)


def _carried_over(statement: Statement) -> set[str]:
    """Return the stems that a sentence inherits from the one before it.

    It inherits from a heading or any other line with no figure, or by a pronoun such as "it".
    """
    previous = statement.previous
    if previous is None:
        return set()
    has_figure = any(map(str.isdigit, previous.words))
    refers_back = not _REFERS_BACK.isdisjoint(statement.words[:5])
    return previous.stems if refers_back or not has_figure else set()


def _agree(claimed: _NumberInClause, stated: _NumberInClause) -> bool:
    """Say whether the claimed number may be the stated one, rounded or in another unit."""
    least, most = rounding_range(claimed.number)
    value = stated.number.value
    if claimed.number.unit and stated.number.unit:
        value *= stated.number.unit.size / claimed.number.unit.size
    return least - 1e-9 <= value <= most + 1e-9


def _are_alike(first: Quantity, second: Quantity) -> bool:
    """Say whether two numbers are of one kind, by their currency, their unit or a word."""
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


def _is_same_kind(number: Quantity, value: Quantity, statement: Statement) -> bool:
    """Say whether a key's value is the same kind of figure, going by the key if it is bare."""
    if value.unit or value.currency:
        return _are_alike(number, value)
    unit = next((UNITS[word] for word in statement.words if word in UNITS), None)
    return not (unit and number.currency) and (unit is not None or number.unit is None)


def _allows(bound: Quantity, number: Quantity) -> bool:
    """Say whether a source's figure is only a bound that does not rule out the claimed number.

    "Within 30 days" allows 20 days. A threshold such as "over $100" rules out nothing.
    """
    limit = _limit_of(bound)
    if limit is None or _limit_of(number) is not None:
        return False
    return limit == "least" or number.value <= bound.value


def _limit_of(number: Quantity) -> Literal["least", "most"] | None:
    """Say whether a number is a bound, as in "over $100" or "within 30 days", and which."""
    if found := re.search(_LIMIT, number.before):
        return "least" if found["least"] else "most"
    return None
