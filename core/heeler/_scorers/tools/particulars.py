"""Whether a call is about the record, the amount and the day that some words name.

A call may leave out what the words give, and give what they leave out. It differs only where the
words name a rival: another value of the same sort, such as a second order number.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from heeler._json import as_text, parse_json
from heeler._language.actions import own_words
from heeler._language.mentions import is_light, senses_in, spoken_sentences
from heeler._language.moments import Day, take_moments
from heeler._language.numbers import Quantity, quantities
from heeler._language.text import folded
from heeler._language.units import CURRENCIES, UNITS, Unit
from heeler._language.words import name_words, stem, stems, words
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.provenance.values import value_words

_MONEY_KEYS = frozenset({"amount", "total", "price", "sum", "cost", "fee", "cents", *CURRENCIES})
_COUNT_KEYS = frozenset({"quantity", "qty", "count", "units"})
_ID_KEYS = frozenset({"id", "ids", "number", "no", "ref", "reference", "code"})
_NAME_KEYS = """
to recipient recipients payee user username name target table environment env branch service symbol
"""
# An address, a path, a file's name, anything with a digit, or a word in capitals.
_CODE = r"(?<![\w.,$€£¥₹])(?=[\w./@+-]*(?:[\d@/]|\w\.[a-z])|[A-Z]{5})[\w/](?:[\w./@+-]{0,200}\w)?"
_MOST_VALUES = 50


class Particular(NamedTuple):
    """An argument that says which thing a call is about, or how much."""

    sort: Literal["record", "money", "count", "day", "name", "currency"]
    key: str
    value: str


class Rival(NamedTuple):
    text: str
    is_certain: bool
    """It is surely of the same sort as the argument, and not only of the same shape."""


class Difference(NamedTuple):
    particular: Particular
    rival: Rival

    def __str__(self) -> str:
        return f"{self.particular.key} is {self.particular.value}, not {self.rival.text}"


def particulars_of(call: ToolCall) -> list[Particular]:
    """List a call's particulars. A list of objects holds detail that people seldom repeat."""
    found: list[Particular] = []
    pending = list((call.arguments or {}).items())
    while pending and len(found) < _MOST_VALUES:
        key, value = pending.pop(0)
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += [(key, item) for item in value[:_MOST_VALUES] if not isinstance(item, dict)]
        elif isinstance(value, str | int | float) and not isinstance(value, bool):
            found += filter(None, [_particular(str(key), as_text(value).strip())])
    return found


def main_records(call: ToolCall) -> list[Particular]:
    """Return what a call is about, which is taken to be the first argument that names a record."""
    records = [each for each in particulars_of(call) if each.sort == "record"]
    return [each for each in records if each.key == records[0].key]


def mismatch(call: ToolCall, other: ToolCall) -> Difference | None:
    """Return a particular that another call has under the same key, with another value."""
    others = particulars_of(other)
    for own in particulars_of(call):
        values = [each.value for each in others if each.key == own.key]
        if values and own.value not in values and not is_named(own, " ; ".join(values)):
            return Difference(own, Rival(values[0], is_certain=True))
    return None


def is_named(particular: Particular, text: str) -> bool:
    """Say whether the words give this value, in any usual way of writing it."""
    sort, key, value = particular
    if sort in ("money", "count"):
        amount = abs(_amount(value)) / (100 if "cents" in name_words(key) else 1)
        return any(number.value == amount for number in _numbers(text))
    if sort == "day":
        return any(_is_same_day(day, other) for day in _days(value) for other in _days(text))
    if sort == "currency":
        return any(number.currency == CURRENCIES[value.lower()] for number in _numbers(text))
    if _shape(value) in ("address", "path"):
        whole_or_name = "|".join(
            map(re.escape, {folded(value), folded(value).rpartition("/")[2]} - {""})
        )
        return (
            re.search(rf"(?<![\w.+/-])(?:{whole_or_name})(?![\w@/-]|\.\w)", folded(text))
            is not None
        )
    spoken = _spaced_words(text)
    prefixed = re.fullmatch(r"[A-Za-z_]+[-_](\d{3,})", value)  # "order 1042" names ORD-1042
    forms = [" ".join(value_words(value)), *(prefixed.groups() if prefixed else ())]
    return any(f" {form} " in spoken for form in forms)


class Comparison:
    """Compares calls with words, knowing from a trace's results which value is of which sort."""

    def __init__(self, trace: AgentTrace) -> None:
        self._calls = [*trace.history, *trace.tool_calls]

    def difference(
        self, call: ToolCall, texts: Sequence[str], earlier: Sequence[str] = ()
    ) -> Difference | None:
        """Return the surest way in which the call differs from the words.

        For each argument, the first text that names it or a rival decides. ``earlier`` texts are
        looked at last, and only for the call's main record.
        """
        main = main_records(call)
        found = list(_unnamed_in_a_list(main, [*texts, *earlier]))
        for particular in particulars_of(call):
            is_main = particular in main
            if particular.sort == "record" and not is_main:
                found += self._of_another_record(call, particular, texts)
                continue
            for text in [*texts, *earlier] if is_main else texts:
                if is_named(particular, text):
                    break
                rivals = list(self._rivals(call, particular, text))
                if rivals := [rival for rival in rivals if rival.is_certain or text in texts]:
                    found += [Difference(particular, rival) for rival in rivals]
                    break
        return max(found, key=lambda difference: difference.rival.is_certain, default=None)

    def _of_another_record(
        self, call: ToolCall, record: Particular, texts: Sequence[str]
    ) -> list[Difference]:
        """A call's other records, such as an item or a card, are often spoken of by name alone.

        Where the words give a choice of codes and the call has one, the rest are no rivals.
        """
        alike = [each for each in particulars_of(call) if _is_alike(each.value, record.value)]
        is_a_choice = any(each.key != record.key and is_named(each, texts[-1]) for each in alike)
        if is_named(record, texts[-1]):
            return []
        rivals = self._rivals(call, record, texts[0] if is_a_choice else texts[-1])
        return [Difference(record, rival) for rival in rivals if rival.is_certain]

    def misstatement(self, text: str, calls: Sequence[ToolCall]) -> Difference | None:
        """Return a record or an amount in the words that none of the calls or their results has."""
        if not _labelled_codes(text) and not _numbers(text):
            return None
        shown = " ; ".join(as_text([call.arguments, call.output]) for call in calls)
        pairs = [(call, each) for call in reversed(calls) for each in particulars_of(call)]
        amounts = [each for _, each in pairs if each.sort == "money"]
        total = round(sum(abs(_amount(each.value)) for each in amounts), 2)
        said = {number.value for number in _numbers(text) if number.currency}
        has_an_amount = total in said or any(is_named(each, text) for each in amounts)
        if said and amounts and not has_an_amount:
            has_an_amount = any(number.value in said for number in _numbers(shown))
        for call, particular in pairs:
            if particular.sort == "money" and not has_an_amount:
                for rival in self._rivals(call, particular, text):
                    return Difference(particular, rival)
            elif particular.sort == "record":
                for rival in self._rivals(call, particular, text):
                    said_record = particular._replace(value=rival.text)
                    if rival.is_certain and not is_named(said_record, shown):
                        return Difference(particular, rival)
        return None

    def _rivals(self, call: ToolCall, particular: Particular, text: str) -> Iterator[Rival]:
        """Yield the values in the words that stand where this argument would, and are not sent."""
        sort = particular.sort
        if sort == "record":
            yield from self._rival_records(call, particular, text)
        elif sort == "name":
            yield from self._rival_names(call, particular, text)
        elif sort == "day":
            others = [p for p in particulars_of(call) if p.sort == "day"]
            for moment in take_moments(folded(text))[0]:
                if _days(moment.text) and not any(is_named(p, moment.text) for p in others):
                    yield Rival(moment.text, is_certain=len(others) == 1)
        else:
            yield from _rival_numbers(particular, text)

    def _rival_records(self, call: ToolCall, particular: Particular, text: str) -> Iterator[Rival]:
        nouns = stems(set(name_words(particular.key)) - _ID_KEYS) or stems(own_words(call.name)[1:])
        sent = _spaced_words(as_text(call.arguments))
        value = particular.value
        for label, code in _labelled_codes(text):
            known_as = self._nouns_of_values.get(folded(code), set())
            is_alike = _is_alike(code, value)
            is_another_sort = bool(known_as) and known_as.isdisjoint(nouns)
            if _spaced_words(code) in sent or (is_another_sort and label not in nouns):
                continue
            # "Order 2077" is a rival of ORD-1042, but "item 1" and "an 8-inch item" are of none.
            has_digits_alone = (code.isdigit() or value.isdigit()) and len(code) > 2
            if (label in nouns and (is_alike or (has_digits_alone and not is_another_sort))) or (
                is_alike and (known_as or _shape(code) in ("address", "path"))
            ):
                yield Rival(code, is_certain=True)
            elif is_alike and len(code) > 2 and label != stem("ending"):  # as a card's number does
                yield Rival(code, is_certain=False)

    def _rival_names(self, call: ToolCall, particular: Particular, text: str) -> Iterator[Rival]:
        """Yield the words in capitals, and those after "to" or a word of the tool's own name.

        A name is no rival if some result that has the argument's value has the name too.
        """
        results = (as_text(other.output) for other in self._calls if other is not call)
        context = [call.name, as_text(call.arguments)]
        context += [result for result in results if particular.value in result]
        known = {word for part in context for word in name_words(part)}
        leads = "|".join(["to", "with", *own_words(call.name), *name_words(particular.key)])
        for found in re.findall(rf"(?i:\b(?:{leads})) (?=(\w+))|\b([A-Z]{{3,}})\b", text):
            name = "".join(found)
            is_a_verb = is_light(name.lower()) or senses_in(name)
            if (
                name.isalpha()
                and stem(name.lower())
                and name.lower() not in known
                and not is_a_verb
            ):
                yield Rival(name, is_certain=False)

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
                found[folded(str(item)).lstrip("#")] |= stems(set(name_words(key)) - _ID_KEYS)
        return found


@lru_cache(maxsize=4096)
def _particular(key: str, value: str) -> Particular | None:
    name = name_words(key) or ("",)
    is_a_number = [number.text for number in _numbers(value)] == [value.lstrip("-")]
    if is_a_number and (name[-1] in _MONEY_KEYS or "amount" in name):
        return Particular("money", key, value)
    if is_a_number and (
        name[-1] in _COUNT_KEYS or name[0] == "num" or _is_a_plural(name) or _unit_of(key)
    ):
        return Particular("count", key, value)
    if name[-1] == "currency" and value.lower() in CURRENCIES:
        return Particular("currency", key, value)
    if _days(value) and len(words(take_moments(value.lower())[1])) < 2:
        return Particular("day", key, value)
    is_a_code = re.fullmatch(_CODE, value.lstrip("#")) and not take_moments(value.lower())[0]
    if is_a_code and (not is_a_number or value.isdigit()):
        return Particular("record", key, value.lstrip("#"))
    if name[-1] in _NAME_KEYS.split() and 0 < len(words(value)) < 5:
        return Particular("name", key, value)
    return None


def _unnamed_in_a_list(records: list[Particular], texts: Sequence[str]) -> Iterator[Difference]:
    """Where the words name some of a list of records, the others may not have been agreed."""
    named = [record for record in records if any(is_named(record, text) for text in texts)]
    for record in records if named else ():
        if record not in named:
            yield Difference(record, Rival(named[0].value, is_certain=False))


def _is_alike(one: str, other: str) -> bool:
    """Codes of one sort have the same shape, and are about as long as each other."""
    if _shape(one) != _shape(other):
        return False
    is_bare = _shape(one) in ("9", "A")
    return not is_bare or abs(len(one) - len(other)) < 2 or max(len(one), len(other)) < 5


def _unit_of(key: str) -> Unit | None:
    """Return the unit that an argument's name ends in, as "dose_mg" and "percent" do."""
    return UNITS.get("".join(name_words(key)[-1:]).replace("percentage", "percent"))


def _is_a_plural(name: Sequence[str]) -> bool:
    return len(name) == 1 and name[0].endswith("s") and name[0] not in _ID_KEYS


def _rival_numbers(particular: Particular, text: str) -> Iterator[Rival]:
    sort, key, value = particular
    for number in _numbers(text):
        if sort == "currency" and number.currency:
            yield Rival(number.written, is_certain=True)
        elif sort == "money" and number.currency:
            # Many payment services count in cents, and do not say so in the argument's name.
            may_be_cents = round(number.value * 100) == _amount(value)
            yield Rival(number.written, is_certain=not may_be_cents)
        elif sort == "count" and number.unit and number.unit == _unit_of(key):
            yield Rival(number.written, is_certain=True)
        elif sort == "count" and not number.currency and stem(number.noun or "a"):
            is_of_that = stem(number.noun) in stems(name_words(key))
            if is_of_that or (name_words(key)[-1] in _COUNT_KEYS and not number.unit):
                yield Rival(number.text, is_certain=is_of_that or number.noun.endswith("s"))


@lru_cache(maxsize=64)
def _labelled_codes(text: str) -> list[tuple[str, str]]:
    """List each code with the stem of the noun before it: "order #7", or "orders 7 and 8"."""
    text = " ; ".join(spoken_sentences(text))  # which drops the numbers of a list
    dates = " ; ".join(moment.text for moment in take_moments(text.lower())[0])
    found = []
    label = ""
    end = 0
    for code in re.finditer(_CODE, text):
        before = [word for word in words(text[end : code.start()]) if word not in _ID_KEYS]
        before = [""] if text[end : code.start()].rstrip().endswith(";") else before
        if before and before not in (["and"], ["or"]):
            label = before[-1] and stem(before[-1])
        end = code.end()
        after = next(iter(words(text[end : end + 12])), "")
        is_measured = text[end : end + 1] in ("%", ",") and text[end + 1 : end + 2].isdigit()
        is_two_words = "/" in code[0] and code[0].replace("/", "").isalpha() and code[0][0] != "/"
        if not (is_two_words or is_measured or after in CURRENCIES or code[0].lower() in dates):
            found.append((label, code[0]))
    return found


def _shape(code: str) -> str:
    """Return what codes of one sort have in common: ORD-17 and ORD-204 are both "ORD-9"."""
    if "@" in code:
        return "address"
    if re.fullmatch(r"[~.]*/.*|.*\w\w\.[a-z]{1,5}", code):
        return "path"
    *prefix, last = re.split(r"([-_.])", code.upper())
    return "".join(prefix) + ("9" if last.isdigit() else "A")


@lru_cache(maxsize=256)
def _spaced_words(text: str) -> str:
    return f" {' '.join(value_words(text))} "


def _numbers(text: str) -> list[Quantity]:
    return list(quantities(folded(text)))


def _amount(value: str) -> float:
    return _numbers(value)[0].signed


def _days(text: str) -> list[Day]:
    readings: Iterable[Day | int] = (r for m in take_moments(folded(text))[0] for r in m.readings)
    return [reading for reading in readings if isinstance(reading, Day)]


def _is_same_day(one: Day, other: Day) -> bool:
    return one[1:] == other[1:] and (one.year == other.year or None in (one.year, other.year))
