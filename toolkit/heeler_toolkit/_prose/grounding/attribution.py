"""Figures that the evidence has, but for another record, under another key or under another label.

Finding a figure somewhere is not enough: "AZ2 costs $120" is wrong if $120 is the price of AZ1. The
records that a sentence speaks of are found by its names and codes. A figure's *holders* are the
statements of the evidence that have it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from heeler._language.numbers import Quantity
from heeler._language.words import key_words, negates, sense_words, stem, stems, words
from heeler_toolkit._prose.english.moments import Day, Moment
from heeler_toolkit._prose.grounding import vocabulary
from heeler_toolkit._prose.grounding.figures import moments_like
from heeler_toolkit._prose.grounding.sources import Record, SourceIndex, Statement, first_and_last

_MONEY = stems([*vocabulary.PRICES.split(), "balance", "payment", "value"])
_TEMPERATURE = stems(vocabulary.TEMPERATURES.split())
# The word that leads up to a date or a time, as in "check-in time is at ".
_LABEL = (
    r"\b(?!time|date)(?P<word>[a-z]+)(?:[ -](?P<particle>in|out|up|off))?"
    r"(?: (?:time|date|is|are|was|will|be|at|on))*:? $"
)
_LONGEST_SENTENCE = 400  # characters


class Subject:
    """The records that a sentence names, given the holders of each of its figures."""

    def __init__(self, records: set[Record], holders: Iterable[Sequence[Statement]]) -> None:
        self._records = records
        self._lists = {record.list_id for record in records}
        # Once it has given its subject's own value, a sentence may compare that with others.
        self._compared = {
            s.field.key for found in holders for s in found if s.field.record in records
        }

    def belongs_to_another(self, holders: Sequence[Statement]) -> bool:
        """Say whether a figure stands only in other records of the subject's list."""
        return all(
            field.record and field.record.list_id in self._lists and field.key not in self._compared
            for field in (holder.field for holder in holders)
        )


class Attribution:
    """Finds the records and the keys that a sentence names."""

    def __init__(self, sources: SourceIndex) -> None:
        self._sources = sources

    def records_named(self, names: Iterable[str], others: list[list[Statement]]) -> set[Record]:
        """Return the records that a name or a code singles out from the rest of their list.

        ``others`` has the holders of whatever else may name one, such as the 1042 of "order 1042".
        """
        with_stem = self._sources.with_stem
        by_name = (first_and_last(with_stem.get(stem(name.casefold()), [])) for name in names)
        candidates = [
            {holder.field.record for holder in holders if holder.field.record}
            for holders in (*by_name, *others)
        ]
        singled_out: set[Record] = set()
        for records in filter(None, candidates):
            counts = Counter(record.list_id for record in records)
            singled_out |= {record for record in records if counts[record.list_id] == 1}
        # A name that several records share, and the one singled out lacks, is a second subject.
        lists = {record.list_id for record in singled_out}
        unrelated = [found for found in candidates if found.isdisjoint(singled_out)]
        second = {record for found in unrelated for record in found}
        return singled_out | {record for record in second if record.list_id in lists}

    def values_in(self, label: str) -> list[Statement]:
        """Return the holders of a label that is a value, as "Bookshelf" is and "Price" is not."""
        roots = sorted(stems(sense_words(label)))
        holders = self._sources.holders(roots[0]) if roots else []
        return [s for s in holders if s.text.lower().endswith(f": {label.lower()}")]

    def has_wrong_key(self, number: Quantity, holders: Sequence[Statement]) -> bool:
        """Say whether the words beside a number name a key that holds some other number."""
        if not all(holder.field.key for holder in holders):
            return False
        before = [root for root in map(stem, sense_words(number.before.rpartition(",")[2])) if root]
        noun = stem(number.noun) if number.noun else ""
        is_temperature = number.noun in ("°", "degrees")
        fitting = {noun, *before}  # the stems that the right key may have
        if number.currency:
            fitting |= _MONEY
        if is_temperature:
            fitting |= _TEMPERATURE
        for holder in holders:
            if fitting & (holder.stems | stems(sense_words(key_words(holder.field.parent)))):
                return False
        if is_temperature and not self._sources.words.isdisjoint(["temp", "temperature"]):
            return not any(holder.is_prose or "°" in holder.text for holder in holders)
        return not self._sources.gathered(_numeric_key).isdisjoint([noun, *before[-1:]])


def is_in_another_record(statement: Statement, about: set[Record]) -> bool:
    """Say whether a statement is in another record of the list that a sentence speaks of."""
    record = statement.field.record
    if record is None or record in about:
        return False
    return any(subject.list_id == record.list_id for subject in about)


def mislabelled(
    moment: Moment, holders: list[Statement], sentence: str, sources: SourceIndex
) -> Statement | None:
    """Find a statement that gives another date or time under this one's label.

    This catches a check-out time that is given as the check-in time. The two must stand in one
    sentence of the evidence, or in one record.
    """
    text = sentence[:_LONGEST_SENTENCE].lower()
    label = _label_of(moment, text)
    if not label or negates(text) or not all(holder.is_from_source for holder in holders):
        return None
    clause = next((part for part in text.split(" and ") if moment.text in part), text)
    found = words(clause)
    named = vocabulary.with_synonyms(stems(found)) | {" ".join(pair) for pair in pairwise(found)}
    for holder in dict.fromkeys(holders):
        own = [name for name, is_it in _labels_in(holder, moment) if is_it]
        if not own or any(not name or name in named for name in own):
            return None
    word, *particle = label.split()
    for statement in sources.holders(stem(word) if particle else word):
        is_beside = any(_are_side_by_side(statement, holder) for holder in holders)
        if is_beside and (label, False) in _labels_in(statement, moment):
            return statement
    return None


def _label_of(moment: Moment, text: str) -> str:
    """Return the stem of "opens" in "opens at 9 am", or "check in" for "check-in time: 3 pm"."""
    found = re.search(_LABEL, text[: max(text.find(moment.text), 0)][-80:])
    if not found or not stem(found["word"]) or moment.text.startswith(("until", "till")):
        return ""
    return f"{found['word']} {found['particle']}" if found["particle"] else stem(found["word"])


def _labels_in(statement: Statement, moment: Moment) -> list[tuple[str, bool]]:
    """Return the label of each date (or time) in a statement, and whether it is ``moment``."""
    text = statement.text[:_LONGEST_SENTENCE].lower()
    others = dict.fromkeys(moments_like(moment, text))
    return [(_label_of(other, text), _may_be_the_same(other, moment)) for other in others]


def _may_be_the_same(stated: Moment, claimed: Moment) -> bool:
    """Say whether two moments may be the same. The claimed one may leave out the year."""
    days = [day._replace(year=None) for day in stated.readings if isinstance(day, Day)]
    return not {*stated.readings, *days}.isdisjoint(claimed.readings)


def _are_side_by_side(one: Statement, other: Statement) -> bool:
    if one.is_prose or other.is_prose:
        return one is other
    is_one_record = (one.field.record, one.field.parent) == (other.field.record, other.field.parent)
    return one.given is other.given and is_one_record


def _numeric_key(statement: Statement) -> set[str]:
    """Return the stem of a key of one word that holds a number."""
    is_numeric = type(statement.field.value) in (int, float)
    return statement.stems if is_numeric and len(statement.stems) == 1 else set()
