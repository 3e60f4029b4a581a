"""Figures that the evidence has, but for another record or under another key."""

from collections import Counter
from collections.abc import Iterable, Sequence

from heeler._language import english
from heeler._language.numbers import Quantity
from heeler._language.words import key_words, sense_words, stem, stems
from heeler_toolkit._prose.grounding.fields import Record
from heeler_toolkit._prose.grounding.sources import Sources, Statement, few

_MONEY = stems([*english.PRICES.split(), "balance", "payment", "value"])
_TEMPERATURE = stems(english.TEMPERATURES.split())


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

    def records_named(self, names: Iterable[str], others: list[list[Statement]]) -> set[Record]:
        """Return the records that a name or a code singles out from the rest of their list.

        ``others`` has the holders of whatever else may name one, such as the 1042 of "order 1042".
        """
        by_name = (few(self._sources.with_stem.get(stem(name.casefold()), [])) for name in names)
        named: set[Record] = set()
        shared = []
        for holders in (*by_name, *others):
            records = {holder.field.record for holder in holders if holder.field.record}
            lists = Counter(number for number, _ in records)
            named |= {record for record in records if lists[record[0]] == 1}
            shared.append(records)
        # A name that several records share, and the one singled out lacks, is a second subject.
        singled = {number for number, _ in named}
        second = [records for records in shared if records.isdisjoint(named)]
        return named | {record for records in second for record in records if record[0] in singled}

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
        fitting = {noun, *before, *(_MONEY if number.currency else ())}
        is_temperature = number.noun in ("°", "degrees")
        fitting |= _TEMPERATURE if is_temperature else set()
        for holder in holders:
            if fitting & holder.stems or fitting & stems(
                sense_words(key_words(holder.field.parent))
            ):
                return False
        if is_temperature and not self._sources.words.isdisjoint(["temp", "temperature"]):
            return not any(holder.is_prose or "°" in holder.text for holder in holders)
        return not self._sources.gathered(_numeric_key).isdisjoint([noun, *before[-1:]])


def is_a_neighbours(statement: Statement, about: set[Record]) -> bool:
    """Say whether a statement is in another record of the list that a sentence speaks of."""
    record = statement.field.record
    if record is None or record in about:
        return False
    return any(number == record[0] for number, _ in about)


def _numeric_key(statement: Statement) -> set[str]:
    """Return the stem of a key of one word that holds a number."""
    is_numeric = type(statement.field.value) in (int, float)
    return statement.stems if is_numeric and len(statement.stems) == 1 else set()
