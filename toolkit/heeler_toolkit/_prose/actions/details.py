"""The details of a call that people put into words: which record, how much, and when.

An argument's sort is told from its name and its value. Free text, such as a reason or a message's
body, is no detail, since the model words that for itself.
"""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from heeler._json import as_text
from heeler._language.numbers import CURRENCIES, UNITS, Quantity, Unit, quantities
from heeler._language.text import folded
from heeler._language.words import name_words, words
from heeler._schema.trace import ToolCall
from heeler_toolkit._prose.english.moments import Day, extract_moments
from heeler_toolkit._prose.provenance.values import value_words

Sort = Literal["record", "money", "count", "moment", "name", "currency"]

CODE = r"(?<![\w.,$€£¥₹])(?=[\w./@+-]*(?:[\d@/]|\w\.[a-z])|[A-Z]{5})[\w/](?:[\w./@+-]{0,200}\w)?"
"""An address, a path, a file's name, anything with a digit, or a word in capitals."""

BARE_SHAPES = ("9", "A")
"""The shapes of codes that have no prefix, and are no address or path."""

COUNT_KEYS = frozenset({"quantity", "qty", "count", "units"})
ID_KEYS = frozenset({"id", "ids", "number", "no", "ref", "reference", "code"})
_MONEY_KEYS = frozenset({"amount", "total", "price", "sum", "cost", "fee", "cents", *CURRENCIES})
_FREE_TEXT = r"reason|note|comment|message|body|text|subject|title|description|summary|query"
_MOST_DETAILS = 50
_LONGEST_NAME = 4  # words


class Detail(NamedTuple):
    """An argument that says which thing a call is about, how much, or when."""

    sort: Sort
    key: str
    value: str

    @property
    def amount(self) -> float:
        """The size of a sum of money or a count. A key may say that it counts cents."""
        return numbers_in(self.value)[0].value / (100 if "cents" in name_words(self.key) else 1)


def details_of(call: ToolCall) -> list[Detail]:
    """List a call's details. A list of objects holds more than people repeat, and is left out."""
    details, _ = _details_and_items(call.arguments or {})
    return details


def items_of(call: ToolCall) -> list[list[Detail]]:
    """List the details of each object that a call has in a list, such as an order's lines."""
    found: list[list[Detail]] = []
    _, pending = _details_and_items(call.arguments or {})
    while pending and len(found) < _MOST_DETAILS:
        details, inner = _details_and_items(pending.pop(0))
        found.append(details)
        pending += inner
    return found


def _details_and_items(arguments: dict[str, Any]) -> tuple[list[Detail], list[dict[str, Any]]]:
    """Return the details, and the objects that are in lists."""
    found: list[Detail] = []
    objects: list[dict[str, Any]] = []
    pending = list(arguments.items())
    while pending and len(found) < _MOST_DETAILS:
        key, value = pending.pop(0)
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            objects += [item for item in value[:_MOST_DETAILS] if isinstance(item, dict)]
            pending += [(key, item) for item in value[:_MOST_DETAILS] if not isinstance(item, dict)]
        elif isinstance(value, str | int | float) and not isinstance(value, bool):
            text = as_text(value).strip().lstrip("#")
            if sort := _sort_of(str(key), text):
                found.append(Detail(sort, str(key), text))
    return found, objects


def main_records(call: ToolCall) -> list[Detail]:
    """Return what a call is about, which is taken to be the first argument that names a record."""
    records = [detail for detail in details_of(call) if detail.sort == "record"]
    return [record for record in records if record.key == records[0].key]


def is_named(detail: Detail, text: str) -> bool:
    """Say whether the words give this value, in any usual way of writing it."""
    value = detail.value
    if detail.sort in ("money", "count"):
        return any(number.value == detail.amount for number in numbers_in(text))
    if detail.sort == "moment":
        return any(
            _is_same_moment(own, said) for own in readings_in(value) for said in readings_in(text)
        )
    if detail.sort == "currency":
        return any(number.currency == CURRENCIES[value.lower()] for number in numbers_in(text))
    if shape_of(value) in ("address", "path"):
        forms = {folded(value), folded(value).rpartition("/")[2]} - {""}
        whole = rf"(?<![\w.+/-])(?:{'|'.join(map(re.escape, forms))})(?![\w@/-]|\.\w)"
        return re.search(whole, folded(text)) is not None
    prefixed = re.fullmatch(r"[A-Za-z_]+[-_](\d{3,})", value)  # "order 1042" names ORD-1042
    return has_words(text, value) or (prefixed is not None and has_words(text, prefixed[1]))


def has_words(text: str, value: str) -> bool:
    """Say whether a text has a value's words in a row, whatever their case and punctuation."""
    return _spaced_words(value) in _spaced_words(text)


def shape_of(code: str) -> str:
    """Return what codes of one sort have in common: ORD-17 and ORD-204 are both "ORD-9"."""
    if "@" in code:
        return "address"
    if re.fullmatch(r"[~.]*/.*|.*\w\w\.[a-z]{1,5}", code):
        return "path"
    *prefix, last = re.split(r"([-_.])", code.upper())
    return "".join(prefix) + ("9" if last.isdigit() else "A")


def unit_of(key: str) -> Unit | None:
    """Return the unit that an argument's name ends in, as "dose_mg" and "percent" do."""
    name = name_words(key)
    return UNITS.get(name[-1].replace("percentage", "percent")) if name else None


def numbers_in(text: str) -> list[Quantity]:
    return list(quantities(folded(text)))


def readings_in(text: str) -> list[Day | int]:
    """Return each day, and each minute of the day, that a text may mean."""
    return [reading for moment in extract_moments(folded(text))[0] for reading in moment.readings]


@lru_cache(maxsize=4096)
def _sort_of(key: str, value: str) -> Sort | None:
    """Return the sort of detail that an argument is, or None for free text."""
    name = name_words(key) or ("",)
    is_a_number = [number.text for number in numbers_in(value)] == [value.lstrip("-")]
    if is_a_number and (name[-1] in _MONEY_KEYS or "amount" in name):
        return "money"
    is_a_plural = len(name) == 1 and name[0].endswith("s") and name[0] not in ID_KEYS
    if is_a_number and (name[-1] in COUNT_KEYS or name[0] == "num" or is_a_plural or unit_of(key)):
        return "count"
    if name[-1] == "currency" and value.lower() in CURRENCIES:
        return "currency"
    moments, rest = extract_moments(value.lower())
    if moments:
        return "moment" if len(words(rest)) < 2 else None
    if re.fullmatch(CODE, value):
        return "count" if is_a_number and not value.isdigit() else "record"
    is_a_name = 0 < len(words(value)) <= _LONGEST_NAME and not re.search(_FREE_TEXT, key.lower())
    return "name" if is_a_name else None


def _is_same_moment(one: Day | int, other: Day | int) -> bool:
    """Compare two days or times. A day without a year matches that day of any year."""
    if isinstance(one, Day) and isinstance(other, Day) and None in (one.year, other.year):
        return one._replace(year=None) == other._replace(year=None)
    return one == other


@lru_cache(maxsize=256)
def _spaced_words(text: str) -> str:
    return f" {' '.join(value_words(text))} "
