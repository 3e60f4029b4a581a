"""The forms in which a text may have a value.

Most values are known by their words. A number is known by its amount, and a date or a time by
what it means. An id may be written without its prefix, and a long number in groups. All but words
are *figures*: keys that are equal for every way of writing one thing.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from heeler._language import english
from heeler._language.numbers import Quantity, quantities
from heeler._language.text import folded
from heeler._language.words import Words, words
from heeler_toolkit._prose.english.moments import Day, Moment, extract_moments
from heeler_toolkit._prose.provenance.values import value_words

Figure = str | tuple[float, str | None]
"""A moment or a grouped number as text, or an amount with its currency."""

MIDNIGHT = ("minute 0",)

_PREFIXED = re.compile(r"#?([a-z]{1,12})[-_]?(\d{3,20})")
# A phone number or an IBAN: first as a whole value, and then as it is written in groups in a text.
_LONG_NUMBER = re.compile(r"[+(]{0,2}\d[\d ()-]{6,40}|[a-z]{2}\d\d[a-z\d ]{11,40}")
_IN_GROUPS = re.compile(
    r"\b(?:\d+(?:[ ()-]{1,2}\d+)+|[a-z]{2}\d\d(?: [a-z]{4})?(?: [a-z]*\d[a-z\d]*){2,8})"
)
_BEFORE_MORE_OF_A_VERSION = re.compile(r"(?<=\d)\.\d")
_IN_A_VERSION = re.compile(r"(?<=\d\.)")
# Digits in the middle of a code, such as the 42 of "a7-42-f9".
_INSIDE_A_CODE = re.compile(r"[-_](?<=[a-z\d].)\d+(?=[a-z]+\d|[-_][a-z]*\d)")
_NAMES_A_NUMBER = ("id", "ids", "number", "no", "ref", "reference")
# A number after one of these verbs may be a count. "Order" is left out, as it also names a record.
_TAKES_A_COUNT = r"\b(?:add|bought|buy|have|hold|need|ordered|own|remove|sell|send|sold|want) $"
_PLURAL = r"[a-z]{2,}[^\Wisu]s"
_NOT_COUNTED = frozenset(f"{english.FUNCTION_WORDS} {english.COURTESIES} cheers details".split())


class Forms(NamedTuple):
    """What to look for, to find one value."""

    kind: Literal["words", "amount", "moment"]
    text: str
    words: Words
    figures: tuple[tuple[Figure, ...], ...] = ()
    """A text has an amount or a moment if it has one figure from each of these groups."""
    prefixed: tuple[str, str] | None = None
    """The letters and the digits of an id such as ``ORD-1042``."""
    ungrouped: str | None = None
    """A long number, such as that of a phone or an account, with nothing between its digits."""


def forms_of(value: str) -> Forms:
    """Work out whether a value is an id, a date or a time, an amount, or only words."""
    text = folded(value).strip()
    own_words = value_words(text)
    if prefixed := _PREFIXED.fullmatch(text):
        return Forms("words", text, own_words, prefixed=(prefixed[1], prefixed[2]))
    moments, rest = extract_moments(text)
    if moments and not words(rest):
        return Forms("moment", text, own_words, tuple(map(_figures_of_moment, moments)))
    ungrouped = "".join(own_words) if _LONG_NUMBER.fullmatch(text) else None
    if amount := _whole_amount(text):
        # An amount with no currency may be in any.
        currencies = (amount.currency, None) if amount.currency else ("any",)
        figures = tuple((amount.signed, currency) for currency in currencies)
        return Forms("amount", text, own_words, (figures,), ungrouped=ungrouped)
    return Forms("words", text, own_words, ungrouped=ungrouped)


def amounts_in(text: str) -> Iterator[Figure]:
    """Yield the figures of the numbers in lower-case text. A version such as 1.20.3 has none."""
    for found in quantities(text):
        end = found.start + len(found.text)
        if _BEFORE_MORE_OF_A_VERSION.match(text, end) or _IN_A_VERSION.match(text, found.start):
            continue
        values = [found.signed]
        # "2 hours 15 minutes" is one quantity and two numbers, and so is "7,100" in a row of CSV.
        has_two_units = found.unit is not None and " " in found.text
        if has_two_units or ("," in found.text and _is_in_a_row(found, text)):
            parts = re.sub(", ?| ", " ; ", found.text)
            values += (part.value for part in quantities(parts))
        for value in values:
            yield value, "any"
            yield value, found.currency


def amounts_in_record(text: str) -> Iterator[Figure]:
    """Yield the figures of the numbers in a result, but not those in its timestamps and codes.

    Those have most small numbers by chance. Of a date, only the year counts as a number.
    """
    moments, rest = extract_moments(text)
    days = (day for moment in moments for day in moment.readings if isinstance(day, Day))
    yield from ((day.year, "any") for day in days if day.year)
    yield from amounts_in(_INSIDE_A_CODE.sub("_x", rest))


def moments_in(text: str) -> Iterator[str]:
    """Yield the figures of all that the dates and times in lower-case text may mean."""
    moments, _ = extract_moments(text)
    for moment in moments:
        for reading in moment.readings:
            if isinstance(reading, Day):
                yield _day_figure(reading, reading.year)
                yield _day_figure(reading, "any")
            else:
                yield f"minute {reading}"


def grouped_in(text: str) -> Iterator[str]:
    """Yield the numbers that are written in groups, each as one word."""
    return ("".join(words(found)) for found in _IN_GROUPS.findall(text))


def bare_numbers(text: str) -> dict[str, set[str]]:
    """Map each number that could be an id to the words that it follows.

    That is one which stands alone, with no sign, unit or currency, and is no count or part of a
    date.
    """
    found: dict[str, set[str]] = {}
    _, text = extract_moments(text)
    for number in quantities(text):
        end = number.start + len(number.text)
        is_joined = number.before.endswith(("-", "_", ".")) or text[end : end + 1] in ("-", "_")
        is_an_amount = number.unit or number.currency or _is_a_count(number)
        if number.text.isdigit() and not (is_joined or is_an_amount):
            found.setdefault(number.text, set()).update(words(number.before)[-1:])
    return found


def introduces(word: str, prefix: str) -> bool:
    """Say whether a number after this word is an id with that prefix, as "order" is for "ORD"."""
    return word.startswith(prefix) or word in _NAMES_A_NUMBER


def _whole_amount(text: str) -> Quantity | None:
    """Return the number that a text is, if it has nothing else but a sign or a currency."""
    found = next(quantities(text), None) if len(text) < 50 else None
    if found is None or found.is_spelled:
        return None
    before = text[: found.start]
    after = text[found.start + len(found.text) :].strip()
    is_alone = before in ("", "-") and (not after or (found.currency and after == found.noun))
    has_leading_zero = found.text[0] == "0" and found.text[1:2].isdigit()
    ends_in_a_letter = found.text[-1].isalpha() and not found.currency  # 12B may be a seat
    return found if is_alone and not (has_leading_zero or ends_in_a_letter) else None


def _is_a_count(number: Quantity) -> bool:
    """Say whether a number is a verb's object with a plural after it, as in "sell 100 shares".

    Elsewhere a word in -s may well be a verb, as in "1042 ships today".
    """
    is_plural = re.fullmatch(_PLURAL, number.noun) and number.noun not in _NOT_COUNTED
    return bool(is_plural and re.search(_TAKES_A_COUNT, number.before))


def _is_in_a_row(number: Quantity, text: str) -> bool:
    """Say whether a number stands in CSV or a list, where a comma is no thousands mark."""
    end = number.start + len(number.text)
    after = text[end : end + 2]
    return number.before.endswith((",", "[")) or (after[:1] == "," and bool(after[1:].strip()))


def _figures_of_moment(moment: Moment) -> tuple[str, ...]:
    """Return the figures by which a text may have a date or a time.

    A date with no year matches that day of any year. "7:30" alone is in the morning.
    """
    days = [reading for reading in moment.readings if isinstance(reading, Day)]
    if not days:
        return (f"minute {moment.readings[0]}",)
    figures = []
    for day in days:
        if day.year:
            figures += [_day_figure(day, day.year), _day_figure(day, None)]
        else:
            figures.append(_day_figure(day, "any"))
    return tuple(figures)


def _day_figure(day: Day, year: int | str | None) -> str:
    """Return a day's figure. The year is None where a text gives none, or "any" to match all."""
    return f"day {year} {day.month} {day.day}"
