"""Where a call's details differ from what some words say of it.

A call may leave out what the words give, and give what they leave out. It differs only where the
words have another value of the same sort, such as a second order number.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from heeler._json import as_text, parse_json
from heeler._language.actions import tool_name_words
from heeler._language.numbers import CURRENCIES
from heeler._language.text import folded
from heeler._language.verbs import is_listed, senses_in
from heeler._language.words import name_words, stem, stems, words
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._prose.actions.details import (
    BARE_SHAPES,
    CODE,
    COUNT_KEYS,
    ID_KEYS,
    Detail,
    details_of,
    has_words,
    is_named,
    items_of,
    main_records,
    numbers_in,
    readings_in,
    shape_of,
    unit_of,
)
from heeler_toolkit._prose.english.clauses import first_word, spoken_sentences
from heeler_toolkit._prose.english.lexicon import is_participle
from heeler_toolkit._prose.english.mentions import SHORTEST_CODE
from heeler_toolkit._prose.english.moments import extract_moments

# The names of arguments that say what a call acts on, or for whom.
_TARGETS = """
to from source target destination recipient recipients payee user username name account role
environment env service table branch symbol
"""
# Stands for the details of a call whose arguments cannot be read.
_UNREADABLE = Detail("record", "arguments", "")
_OPPOSITE_WAY = {
    "from": "to",
    "source": "to",
    "to": "from",
    "target": "from",
    "destination": "from",
}


class Difference(NamedTuple):
    """A detail of a call, and what the words have in its place."""

    detail: Detail
    said: str
    is_certain: bool
    """The words' value is surely of the detail's sort, and does not only look like it."""

    def __str__(self) -> str:
        if self.detail == _UNREADABLE:
            return f"no readable arguments are recorded to show {self.said}"
        return f"{self.detail.key} is {self.detail.value}, not {self.said}"


class Comparison:
    """Compares calls with words, knowing from a trace's results which value is of which sort."""

    def __init__(self, trace: AgentTrace) -> None:
        self._calls = [*trace.history, *trace.tool_calls]

    def with_proposal(
        self, call: ToolCall, agreed: str, message: str, earlier: Sequence[str] = ()
    ) -> Difference | None:
        """Return the surest way in which a call differs from what was put to the user.

        ``agreed`` is the part of the ``message`` that names the action, and counts before the rest.
        The ``earlier`` messages, latest first, may have matched the call's main record.
        """
        if call.arguments is None:
            return _unverifiable_value(agreed or message)
        main = main_records(call)
        found = list(_unnamed_in_a_list(main or _listed_records(call), [message, *earlier]))
        found += self._in_items([call], agreed, message)
        for detail in details_of(call):
            if detail in main:
                found += self._in_first_text_with_a_value(call, detail, [agreed, message], earlier)
            elif detail.sort == "record":
                found += self._of_a_secondary_record(call, detail, agreed, message)
            elif detail.sort == "name":
                found += _reversed_direction(detail, agreed)
                is_unsaid = not any(is_named(detail, text) for text in [message, *earlier])
                if is_unsaid and _is_a_target(call, detail):
                    found += self._other_values(call, detail, agreed)
            else:
                found += self._in_first_text_with_a_value(call, detail, [agreed, message])
            if not is_named(detail, message):
                found += self._unexplained_numbers(detail, agreed)
        return _surest(found)

    def with_claim(self, calls: Sequence[ToolCall], claim: str) -> Difference | None:
        """Return a value in a claim that none of the calls, or their results, has."""
        if not _labelled_codes(claim) and not numbers_in(claim):
            return None
        shown = " ; ".join(as_text([call.arguments, call.output]) for call in calls)
        pairs = [(call, detail) for call in reversed(calls) for detail in details_of(call)]
        total = sum(detail.amount for _, detail in pairs if detail.sort == "money")
        matched = {detail.key for _, detail in pairs if is_named(detail, claim)}
        found = list(self._in_items(calls, claim, claim))
        for call, detail in pairs:
            if detail.sort == "record":  # a claim may name several, and needs a call for each
                found += [
                    each for each in self._other_values(call, detail, claim) if each.is_certain
                ]
            if detail.key not in matched and detail.sort != "name":
                found += self._unexplained_numbers(detail, claim)
                if detail.sort != "record" or detail in main_records(call):
                    found += self._other_values(call, detail, claim)
        is_unreadable = all(call.arguments is None for call in calls)
        if is_unreadable and (unverifiable := _unverifiable_value(claim, shown)):
            found.append(unverifiable)
        results = f"{shown} ; {total:.2f}"
        return _surest([each for each in found if not _is_in_results(each, results)])

    def _in_items(self, calls: Sequence[ToolCall], action: str, text: str) -> Iterator[Difference]:
        """Compare the objects in lists, of which people give only some values, or a total.

        Only another record is certain, and only in the words that name the ``action``.
        """
        for call, detail in _unmatched_in_items(calls, text):
            for difference in self._other_values(call, detail, text):
                if detail.sort != "record":
                    yield difference._replace(is_certain=False)
                elif difference.is_certain:
                    yield difference._replace(is_certain=has_words(action, difference.said))

    def _in_first_text_with_a_value(
        self, call: ToolCall, detail: Detail, texts: Sequence[str], earlier: Sequence[str] = ()
    ) -> list[Difference]:
        """Compare a detail with the first text that has it, or has another value of its sort.

        In the ``earlier`` texts, only a certain difference counts.
        """
        for place, text in enumerate([*texts, *earlier]):
            if is_named(detail, text):
                break
            others = self._other_values(call, detail, text)
            if found := [each for each in others if each.is_certain or place < len(texts)]:
                return found
        return []

    def _of_a_secondary_record(
        self, call: ToolCall, record: Detail, agreed: str, message: str
    ) -> list[Difference]:
        """Return the certain differences in a record other than the main one, such as a card.

        If the message names a similar code of the call, such as the item to be swapped for this
        one, it may list other choices too. Then only the ``agreed`` words are compared.
        """
        if is_named(record, message):
            return []
        alike = [each for each in details_of(call) if _is_alike(each.value, record.value)]
        is_a_choice = any(each.key != record.key and is_named(each, message) for each in alike)
        others = self._other_values(call, record, agreed if is_a_choice else message)
        return [each for each in others if each.is_certain]

    def _other_values(self, call: ToolCall, detail: Detail, text: str) -> Iterator[Difference]:
        """Yield the values in the words that stand where this detail would, and are not sent."""
        if detail.sort == "record":
            return self._other_records(call, detail, text)
        if detail.sort == "name":
            return self._other_names(call, detail, text)
        if detail.sort == "moment":
            return _other_moments(call, detail, text)
        return _other_numbers(detail, text)

    def _other_records(self, call: ToolCall, record: Detail, text: str) -> Iterator[Difference]:
        """Yield the codes in the words that the call lacks, and that may be of the record's sort.

        That is certain if the noun before a code, its key in a result, or its prefix says so.
        """
        of_key = stems(set(name_words(record.key)) - ID_KEYS)
        nouns = of_key or stems(tool_name_words(call.name)[1:])
        sent = as_text(call.arguments)
        for label, code in _labelled_codes(text):
            known_as = self._nouns_of_values.get(folded(code), set())
            is_another_sort = bool(known_as) and known_as.isdisjoint(nouns)
            if has_words(sent, code) or (is_another_sort and label not in nouns):
                continue
            is_long = len(code) >= SHORTEST_CODE
            if _is_alike(code, record.value):
                has_a_form = shape_of(code) not in BARE_SHAPES
                is_certain = label in nouns or bool(known_as) or has_a_form
                is_a_card = label == stem("ending")  # "the card ending 4242"
                if is_certain or (is_long and not is_a_card):
                    yield Difference(record, code, is_certain)
                continue
            is_bare = code.isdigit() or record.value.isdigit()  # as in "order 2077" and ORD-1042
            if label in nouns and is_long and is_bare and not is_another_sort:
                yield Difference(record, code, is_certain=True)

    def _other_names(self, call: ToolCall, name: Detail, text: str) -> Iterator[Difference]:
        """Yield the names in the words that the call lacks.

        A name is a word in capitals, after a preposition, or beside a word of the tool's or the
        argument's name. One that a result gives along with the call's value may be an alias.
        """
        results = (as_text(other.output) for other in self._calls if other is not call)
        context = [call.name, as_text(call.arguments), *(r for r in results if name.value in r)]
        known = stems(word for part in context for word in name_words(part))
        own = "|".join([*tool_name_words(call.name), *name_words(name.key)])
        after = rf"(?i:\b(?:to|from|in|into|as|{own})) (?=([\w/-]+))"
        before = rf"(?i:\b(\w+) (?=(?:{own})\b))"
        for found in re.findall(rf"{after}|{before}|\b([A-Z]{{3,}})\b", text):
            word = "".join(found)
            is_a_verb = is_listed(word.lower()) or is_participle(word)
            is_a_verb = is_a_verb or (word.endswith("ing") and bool(senses_in(word)))
            if not (is_a_verb or re.search(r"\d", word) or stems(words(word)) <= known):
                yield Difference(name, word, is_certain=False)

    def _unexplained_numbers(self, detail: Detail, text: str) -> Iterator[Difference]:
        """Yield, as doubts about a numeric detail, the bare numbers that no call was sent."""
        is_short = detail.value.isdigit() and len(detail.value) <= SHORTEST_CODE
        is_a_setting = is_short and ID_KEYS.isdisjoint(name_words(detail.key))
        if detail.sort not in ("money", "count") and not is_a_setting:
            return
        _, without_moments = extract_moments(folded(text))
        for number in numbers_in(without_moments):
            is_bare = not (number.currency or number.unit or number.is_spelled)
            is_a_code = re.search(r"(?:[#-]|ending (?:in )?)$", number.before)
            if is_bare and not is_a_code and number.text not in self._words_sent:
                yield Difference(detail, number.text, is_certain=False)

    @cached_property
    def _words_sent(self) -> set[str]:
        return {word for call in self._calls for word in words(as_text(call.arguments))}

    @cached_property
    def _nouns_of_values(self) -> dict[str, set[str]]:
        """Map each value in a call or a result to the words of its keys."""
        found: dict[str, set[str]] = defaultdict(set)
        stack: list[tuple[str, Any]] = [
            ("", part) for call in self._calls for part in (call.arguments, parse_json(call.output))
        ]
        while stack:
            key, item = stack.pop()
            if isinstance(item, dict):
                stack += [(str(name), value) for name, value in item.items()]
            elif isinstance(item, list):
                stack += [(key, value) for value in item]
            elif isinstance(item, str | int):
                found[folded(str(item)).lstrip("#")] |= stems(set(name_words(key)) - ID_KEYS)
        return found


def difference_between_calls(call: ToolCall, other: ToolCall) -> Difference | None:
    """Return a detail that another call has under the same key, with another value."""
    others = details_of(other)
    for detail in details_of(call):
        values = [each.value for each in others if each.key == detail.key]
        if values and detail.value not in values and not is_named(detail, " ; ".join(values)):
            return Difference(detail, values[0], is_certain=True)
    return None


def _unverifiable_value(text: str, results: str = "") -> Difference | None:
    """Return a sum or a code in the words, for a call whose arguments cannot be read."""
    sums = [number.text for number in numbers_in(text) if number.currency]
    for said in [*sums, *(code for _, code in _labelled_codes(text))]:
        if not has_words(results, said):
            return Difference(_UNREADABLE, said, is_certain=False)
    return None


def _surest(differences: Sequence[Difference]) -> Difference | None:
    return max(differences, key=lambda difference: difference.is_certain, default=None)


def _is_in_results(difference: Difference, results: str) -> bool:
    """Say whether what the words have is in the results after all, as a fee or a new id may be."""
    detail = difference.detail
    if detail.sort in ("money", "count"):
        return is_named(Detail("count", "", difference.said), results)
    return detail.sort != "currency" and is_named(detail._replace(value=difference.said), results)


def _other_numbers(detail: Detail, text: str) -> Iterator[Difference]:
    """Yield the sums in the words, or for a count, the numbers with its noun or its unit."""
    key = name_words(detail.key)
    is_a_quantity = bool(key) and key[-1] in COUNT_KEYS
    for number in numbers_in(text):
        if number.currency:
            # Many payment services count in cents, and do not say so in the argument's name.
            may_be_cents = detail.sort == "money" and round(number.value * 100) == detail.amount
            if detail.sort != "count":
                yield Difference(detail, number.written, is_certain=not may_be_cents)
        elif detail.sort == "count":
            is_its_noun = bool(number.noun) and stem(number.noun) in stems(key)
            is_its_unit = number.unit is not None and number.unit == unit_of(detail.key)
            counts_things = is_a_quantity and number.noun.endswith("s") and not number.unit
            if is_its_noun or is_its_unit or counts_things:
                yield Difference(detail, number.written, is_certain=True)


def _other_moments(call: ToolCall, detail: Detail, text: str) -> Iterator[Difference]:
    """Yield the days, or the times, that the words have and the call lacks.

    The difference is certain only if the call has no second day, or time, that they may be about.
    """
    sort = type(readings_in(detail.value)[0])
    sent = [each for each in details_of(call) if each.sort == "moment"]
    sent = [each for each in sent if isinstance(readings_in(each.value)[0], sort)]
    for moment in extract_moments(folded(text))[0]:
        is_sent = any(is_named(each, moment.text) for each in sent)
        if isinstance(moment.readings[0], sort) and not is_sent:
            yield Difference(detail, moment.text, is_certain=len(sent) == 1)


def _is_a_target(call: ToolCall, name: Detail) -> bool:
    """Tell what is acted on, or for whom, from an option that people leave to the agent."""
    return not set(name_words(name.key)).isdisjoint(
        [*_TARGETS.split(), *tool_name_words(call.name)]
    )


def _reversed_direction(name: Detail, text: str) -> Iterator[Difference]:
    """Find ``from_account="savings"`` where the words have "to savings"."""
    key = name_words(name.key)
    if key and key[0] in _OPPOSITE_WAY:
        said = f"{_OPPOSITE_WAY[key[0]]} {name.value}"
        if has_words(text, said):
            yield Difference(name, said, is_certain=True)


def _listed_records(call: ToolCall) -> list[Detail]:
    """Return the main record of each object that a call has in a list."""
    records = [detail for item in items_of(call) for detail in item if detail.sort == "record"]
    return [record for record in records if record.key == records[0].key]


def _unmatched_in_items(calls: Sequence[ToolCall], text: str) -> Iterator[tuple[ToolCall, Detail]]:
    """Yield each listed detail for which the words have no value of the calls, nor a total.

    Of several dates, there is no telling which the words are about.
    """
    items = [(call, item) for call in calls for item in items_of(call)]
    listed = [(call, detail) for call, item in items for detail in item]
    if not listed:
        return
    sent = [detail for call in calls for detail in details_of(call)]
    sent += [detail for _, detail in listed]
    named = [each for each in sent + _totals([item for _, item in items]) if is_named(each, text)]
    matched = {"name", *(each.sort for each in named if each.sort != "record")}
    if sum(each.sort == "moment" for each in sent) > 1:
        matched.add("moment")
    for call, detail in listed:
        if detail.sort not in matched and not any(each.key == detail.key for each in named):
            yield call, detail


def _totals(items: list[list[Detail]]) -> list[Detail]:
    """Return how many things there are, and their cost, whether prices are of one or of a line."""
    counts = [math.prod(each.amount for each in item if each.sort == "count") for item in items]
    prices = [sum(each.amount for each in item if each.sort == "money") for item in items]
    cost = sum(count * price for count, price in zip(counts, prices, strict=True))
    return [
        Detail("count", "", f"{sum(counts):.2f}"),
        Detail("money", "", f"{sum(prices):.2f}"),
        Detail("money", "", f"{cost:.2f}"),
    ]


def _unnamed_in_a_list(records: list[Detail], texts: Sequence[str]) -> Iterator[Difference]:
    """Doubt each record of a list that the words leave out, if they name any other."""
    named = [record for record in records if any(is_named(record, text) for text in texts)]
    for record in records:
        if named and record not in named:
            yield Difference(record, named[0].value, is_certain=False)


def _is_alike(one: str, other: str) -> bool:
    """Say whether two codes have one shape and, if they have no prefix, about one length."""
    if shape_of(one) != shape_of(other):
        return False
    is_bare = shape_of(one) in BARE_SHAPES
    return not is_bare or abs(len(one) - len(other)) < 2 or max(len(one), len(other)) < 5


@lru_cache(maxsize=64)
def _labelled_codes(text: str) -> list[tuple[str, str]]:
    """List each code with the stem of the noun before it: "order #7", or "orders 7 and 8"."""
    text = " ; ".join(spoken_sentences(text))  # which drops the numbers of a list
    dates = " ; ".join(moment.text for moment in extract_moments(text.lower())[0])
    found = []
    label = ""
    end = 0
    for code in re.finditer(CODE, text):
        between = text[end : code.start()]
        before = [word for word in words(between) if word not in (*ID_KEYS, "and", "or")]
        if between.rstrip().endswith(";"):
            label = ""
        elif before:
            label = stem(before[-1])
        end = code.end()
        rest = text[end : end + 12]
        is_an_amount = re.match(r"%|,\d", rest) or first_word(rest) in CURRENCIES
        is_two_words = re.fullmatch(r"[A-Za-z]+/[A-Za-z]+", code[0])  # as "yes/no" is
        if not (is_an_amount or is_two_words or code[0].lower() in dates):
            found.append((label, code[0]))
    return found
