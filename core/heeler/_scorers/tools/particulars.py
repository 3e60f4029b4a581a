"""Whether a call is about the record, the amount and the day that some words name.

A call may leave out what the words give, and give what they leave out. It differs only where the
words name a rival: another value of the same sort, such as a second order number.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

from heeler._json import as_text, parse_json
from heeler._language.actions import action_of
from heeler._language.moments import Day, take_moments
from heeler._language.numbers import Quantity, quantities
from heeler._language.text import canonical, folded
from heeler._language.units import CURRENCIES
from heeler._language.words import name_words, stem, stems, words
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.provenance.values import value_words

_MONEY_KEYS = frozenset({"amount", "total", "price", "sum", "cost", "fee", "cents", *CURRENCIES})
_COUNT_KEYS = frozenset({"quantity", "qty", "count", "units"})
_ID_KEYS = frozenset({"id", "ids", "number", "no", "ref", "reference", "code"})
_PARTY_KEYS = frozenset({"to", "recipient", "recipients", "payee", "user", "username", "name"})
# An address, a path, a file's name, anything with a digit, or a word in capitals.
_CODE = r"(?<![\w.,$€£¥₹])(?=[\w./@+-]*(?:[\d@/]|\w\.[a-z])|[A-Z]{5})[\w/](?:[\w./@+-]{0,200}\w)?"
_MOST_VALUES = 50


class Particular(NamedTuple):
    """An argument that says which thing a call is about, or how much."""

    sort: Literal["record", "money", "count", "day", "party", "currency"]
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
    """List the call's own arguments. What is nested deeper is detail that people seldom repeat."""
    found = []
    for key, given in (call.arguments or {}).items():
        for value in given[:_MOST_VALUES] if isinstance(given, list) else [given]:
            is_plain = isinstance(value, str | int | float) and not isinstance(value, bool)
            if is_plain and (particular := _particular(str(key), as_text(value).strip())):
                found.append(particular)
    return found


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
    if "@" in value or "/" in value:
        return (
            re.search(rf"(?<![\w.+-]){re.escape(folded(value))}(?![\w@/-]|\.\w)", folded(text))
            is not None
        )
    spoken = f" {' '.join(value_words(text))} "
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
        looked at last, and only for a record.
        """
        found = []
        for particular in particulars_of(call):
            for text in [*texts, *earlier] if particular.sort == "record" else texts:
                if is_named(particular, text):
                    break
                rivals = [
                    r for r in self.rivals(call, particular, text) if r.is_certain or text in texts
                ]
                if rivals:
                    found += [Difference(particular, rival) for rival in rivals]
                    break
        return max(found, key=lambda difference: difference.rival.is_certain, default=None)

    def rivals(self, call: ToolCall, particular: Particular, text: str) -> Iterator[Rival]:
        """Yield the values in the words that stand where this argument would, and are not sent."""
        sort, _, value = particular
        if sort == "record":
            yield from self._rival_records(call, particular, text)
        elif sort == "party":
            yield from self._rival_names(call, value, text)
        elif sort == "day":
            others = [p for p in particulars_of(call) if p.sort == "day"]
            for moment in take_moments(folded(text))[0]:
                if _days(moment.text) and not any(is_named(p, moment.text) for p in others):
                    yield Rival(moment.text, is_certain=len(others) == 1)
        else:
            yield from _rival_numbers(particular, text)

    def _rival_records(self, call: ToolCall, particular: Particular, text: str) -> Iterator[Rival]:
        nouns = stems(set(name_words(particular.key)) - _ID_KEYS) or action_of(call).objects
        sent = f" {' '.join(value_words(as_text(call.arguments)))} "
        for label, code in _labelled_codes(text):
            if f" {' '.join(value_words(code))} " in sent:
                continue
            known_as = self._nouns_of_values.get(folded(code), set())
            has_its_shape = _shape(code) == _shape(particular.value)
            is_labelled = label in nouns and (has_its_shape or len(code) > 2)
            if is_labelled or (has_its_shape and (known_as & nouns or "@" in code)):
                yield Rival(code, is_certain=True)
            elif has_its_shape and not known_as and len(code) > 2:
                yield Rival(code, is_certain=False)

    def _rival_names(self, call: ToolCall, value: str, text: str) -> Iterator[Rival]:
        """A name is no rival if some result that has the argument's value has the name too."""
        results = (as_text(other.output) for other in self._calls if other is not call)
        context = [as_text(call.arguments), *(result for result in results if value in result)]
        known = {word for part in context for word in words(part)}
        for name in re.findall(r"\b(?:to|for|with|[Ee]mail|[Pp]ay|[Mm]essage) ([A-Z][a-z]+)", text):
            if name.lower() not in known and stem(name.lower()):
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


def _particular(key: str, value: str) -> Particular | None:
    name = name_words(key) or ("",)
    is_a_number = [number.text for number in _numbers(value)] == [value.lstrip("-")]
    if is_a_number and (name[-1] in _MONEY_KEYS or "amount" in name):
        return Particular("money", key, value)
    if is_a_number and (name[-1] in _COUNT_KEYS or name[0] == "num" or _is_a_plural(name)):
        return Particular("count", key, value)
    if name[-1] == "currency" and value.lower() in CURRENCIES:
        return Particular("currency", key, value)
    if _days(value) and len(words(take_moments(value.lower())[1])) < 2:
        return Particular("day", key, value)
    is_a_code = re.fullmatch(_CODE, value.lstrip("#")) and not take_moments(value.lower())[0]
    if is_a_code and (not is_a_number or value.isdigit()):
        return Particular("record", key, value.lstrip("#"))
    if name[-1] in _PARTY_KEYS and 0 < len(words(value)) < 5:
        return Particular("party", key, value)
    return None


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
        elif sort == "count" and not number.currency and stem(number.noun or "a"):
            is_of_that = stem(number.noun) in stems(name_words(key))
            if is_of_that or (name_words(key)[-1] in _COUNT_KEYS and not number.unit):
                yield Rival(number.text, is_certain=is_of_that or number.noun.endswith("s"))


def _labelled_codes(text: str) -> Iterator[tuple[str, str]]:
    """Yield each code with the stem of the noun before it: "order #7", or "orders 7 and 8"."""
    text = canonical(text)
    dates = [moment.text for moment in take_moments(text.lower())[0]]
    label, end = "", 0
    for code in re.finditer(_CODE, text):
        before = [word for word in words(text[end : code.start()]) if word not in _ID_KEYS]
        if before and before not in (["and"], ["or"]):
            label = stem(before[-1])
        end = code.end()
        after = next(iter(words(text[end : end + 12])), "")
        is_measured = text[end : end + 1] in ("%", ",") and text[end + 1 : end + 2].isdigit()
        if not (is_measured or after in CURRENCIES or any(code[0].lower() in d for d in dates)):
            yield label, code[0]


def _shape(code: str) -> str:
    """Return what codes of one sort have in common: ORD-17 and ORD-204 are both "ORD-9"."""
    if "@" in code or "/" in code:
        return "@" if "@" in code else "/"
    if re.fullmatch(r"[\w-]+\.[a-z]{1,5}", code):
        return "file"
    *prefix, last = re.split(r"([-_.])", code.upper())
    return "".join(prefix) + ("9" if last.isdigit() else "A")


def _numbers(text: str) -> list[Quantity]:
    return list(quantities(folded(text)))


def _amount(value: str) -> float:
    return _numbers(value)[0].signed


def _days(text: str) -> list[Day]:
    readings: Iterable[Day | int] = (r for m in take_moments(folded(text))[0] for r in m.readings)
    return [reading for reading in readings if isinstance(reading, Day)]


def _is_same_day(one: Day, other: Day) -> bool:
    return one[1:] == other[1:] and (one.year == other.year or None in (one.year, other.year))
