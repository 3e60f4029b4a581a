"""Figures that the evidence has, but for another record or under another key."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from heeler._language.numbers import Quantity
from heeler._language.words import key_words, sense_words, stem, stems
from heeler._scorers.grounding.fields import Record
from heeler._scorers.grounding.sources import MOST_CANDIDATES, Sources, Statement

_MONEY = (
    "amount",
    "balance",
    "charge",
    "cost",
    "fare",
    "fee",
    "payment",
    "price",
    "total",
    "value",
)


class Subject:
    """The records that a sentence names, given the holders of each of its figures."""

    def __init__(self, records: set[Record], holders: Iterable[Sequence[Statement]]) -> None:
        self._records = records
        self._lists = {number for number, _ in records}
        # Once it has given its subject's own value, a sentence may compare that with others.
        self._compared = {
            s.field.key for found in holders for s in found if s.field.record in records
        }

    def is_anothers(self, holders: Sequence[Statement]) -> bool:
        """Say whether a figure stands only in the subject's neighbours."""
        return all(
            record is not None and record[0] in self._lists and key not in self._compared
            for key, _, record, _ in (holder.field for holder in holders)
        )


class Attribution:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._has_records = any(field.record for field in sources.fields)

    def records_named(self, names: Iterable[str]) -> set[Record]:
        """Return the records that a name or a code singles out from the rest of their list."""
        named: set[Record] = set()
        for name in names if self._has_records else ():
            holders = self._sources.with_stem.get(stem(name.casefold()), [])
            records = {s.field.record for s in holders[:MOST_CANDIDATES] if s.field.record}
            lists = [number for number, _ in records]
            named |= {record for record in records if lists.count(record[0]) == 1}
        return named

    def has_wrong_key(self, number: Quantity, holders: Sequence[Statement]) -> bool:
        """Say whether the words beside a number name a key that holds some other number."""
        if not all(holder.field.key for holder in holders):
            return False
        before = [root for root in map(stem, sense_words(number.before.rpartition(",")[2])) if root]
        noun = stem(number.noun) if number.noun else ""
        fitting = {noun, *before, *stems(_MONEY if number.currency else ())}
        for holder in holders:
            if fitting & holder.stems or fitting & stems(
                sense_words(key_words(holder.field.parent))
            ):
                return False
        return not self._numeric.isdisjoint([noun, *before[-1:]])

    def restated(self, roots: set[str]) -> list[Statement]:
        """Return the sentences of prose that have all of these stems that the evidence has."""
        known = roots & self._sources.with_stem.keys()
        if len(known) < 2:
            return []
        rarest = min((self._sources.with_stem[root] for root in sorted(known)), key=len)
        return [s for s in rarest[:MOST_CANDIDATES] if known <= s.stems and not s.field.key]

    @cached_property
    def _numeric(self) -> set[str]:
        """The keys of one word that hold a number."""
        keys = {field.key for field in self._sources.fields if type(field.value) in (int, float)}
        named = (stems(sense_words(key_words(key))) for key in keys)
        return {roots.pop() for roots in named if len(roots) == 1}
