"""The evidence's numbers, dates and times, looked up by value."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from functools import cached_property

from heeler._language.moments import (
    MONTHS,
    WEEKDAYS,
    Day,
    Moment,
    real_dates,
    take_moments,
)
from heeler._language.numbers import SPELLED, Quantity, quantities, with_digits
from heeler._language.units import CURRENCIES, UNITS, Unit
from heeler._language.words import key_words, stem, stems
from heeler._scorers.grounding.arithmetic import Arithmetic
from heeler._scorers.grounding.sources import MOST_CANDIDATES, Sources, Statement

_PERCENT = UNITS["%"]
_FEW = 8
_DAY_AWAY = {
    1: r"\b(?:tomorrow|(?:next|following) day|day (?:after|later))",
    -1: r"\b(?:yesterday|previous day|day (?:before|earlier))",
}
_RATIO = r"(\d(?<![\d:].)\d?):(\d)(?![\d:])"
_FIGURE_WORDS = frozenset([*SPELLED, "noon", "midnight"])


def figures(text: str) -> tuple[list[Moment], list[Quantity]]:
    """Return the dates and times in a text, and its other numbers."""
    text = text.lower() if text.isascii() else with_digits(text.lower())
    moments, rest = take_moments(text)
    return moments, list(quantities(rest))


def may_have_figures(text: str, found: list[str]) -> bool:
    """A quick test, given the text's words, that spares most sentences the slow patterns."""
    return not (text.isascii() and _FIGURE_WORDS.isdisjoint(found) and "".join(found).isalpha())


class KnownFigures:
    """The numbers, dates and times of some evidence, and the statements that hold each."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._moments: dict[Day | int, list[Statement]] = defaultdict(list)
        self._numbers: dict[tuple[str, float], list[Statement]] = defaultdict(list)
        self._stated: set[float] = set()
        self._signed: set[tuple[float, bool]] = set()
        self._units: set[tuple[Statement, Unit | None, str | None]] = set()
        self._counted: set[str] = set()
        for statement in sources.statements:
            if may_have_figures(statement.text, statement.words):
                self._read(statement)
            if isinstance(items := statement.field.value, list):
                self._numbers["bare", len(items)].append(statement)
                self._counted |= statement.stems

    def _read(self, statement: Statement) -> None:
        moments, numbers = figures(statement.text)
        for reading in (reading for moment in moments for reading in moment.readings):
            self._moments[reading].append(statement)
            if isinstance(reading, Day):
                self._moments[reading._replace(year=None)].append(statement)
                self._numbers["ordinal", reading.day].append(statement)
                if reading.year:
                    self._numbers["bare", reading.year].append(statement)
        for ratio in re.findall(_RATIO, statement.text) if ":" in statement.text else ():
            for part in ratio:  # "2:1" need not be a time
                self._numbers["bare", int(part)].append(statement)
        if not numbers:
            return
        key = key_words(statement.field.key).split()
        key_unit = next((UNITS[word] for word in key if word in UNITS), None)
        for number in numbers:
            self._stated.add(number.value)
            self._units.add((statement, number.unit, number.currency))
            self._signed.add((number.value, number.is_negative))
            self._counted |= stems([number.noun] if number.noun else key)
            unit = number.unit or key_unit
            kind = "money" if number.currency else "measure" if unit else "bare"
            self._numbers[kind, number.value].append(statement)
            if unit:
                self._numbers[unit.measures, number.value * unit.size].append(statement)
            if number.noun == "cents" or "cents" in key:
                self._numbers["money", number.value / 100].append(statement)
            if number.text.endswith("m"):  # metres or minutes, as well as millions
                self._numbers["bare", number.value / 1e6].append(statement)

    def with_moment(self, moment: Moment) -> list[Statement]:
        found = []
        for reading in moment.readings:
            holders = self._moments.get(reading, [])
            if not holders and isinstance(reading, Day) and self._may_be_in(reading):
                holders = self._moments.get(reading._replace(year=None), [])
            found += holders[:MOST_CANDIDATES]
        return found

    def is_a_day_away(self, moment: Moment) -> bool:
        """Say whether it is a day from a known date, as someone asked for with "tomorrow"."""
        days = (reading for reading in moment.readings if isinstance(reading, Day))
        return any(day in self._neighbouring_days for day in days)

    @cached_property
    def _neighbouring_days(self) -> set[Day]:
        text = self._sources.text.lower()
        steps = [step for step, pattern in _DAY_AWAY.items() if re.search(pattern, text)]
        known = [day for day in real_dates(self.dates) if date.min < day < date.max]
        days = [day + timedelta(step) for day in known for step in steps]
        return {Day(year, day.month, day.day) for day in days for year in (day.year, None)}

    def _may_be_in(self, day: Day) -> bool:
        """A date with no year of its own may take any that the evidence has."""
        return ("bare", day.year) in self._numbers and day._replace(year=None) not in self._dated

    def with_number(self, number: Quantity) -> list[Statement]:
        """Return the statements with this number, or one that rounds or converts to it."""
        if number.currency and self._currencies and number.currency not in self._currencies:
            return []
        found: list[Statement] = []
        least, most = number.bounds()
        # Words often carry the sign ("fell 5%", "a $20 refund"), but not a temperature's.
        any_sign = number.noun not in ("°", "degrees") and (
            number.currency or not number.is_negative
        )
        for kind, factor in _comparable(number):
            low, high = least * factor, most * factor
            start = bisect_left(self._sorted, (kind, low - 1e-9))
            for key in self._sorted[start : start + _FEW]:
                if key > (kind, high + 1e-9):
                    break
                if any_sign or factor != 1 or (key[1], number.is_negative) in self._signed:
                    found += self._numbers[key][:MOST_CANDIDATES]
        return found

    def has_like(self, number: Quantity, statement: Statement) -> bool:
        """Say whether the statement has a number in the same unit or currency."""
        return (statement, number.unit, number.currency) in self._units

    def counts(self, noun: str) -> bool:
        """Say whether the evidence has a number or a list of these."""
        return bool(noun) and stem(noun) in self._counted

    def implies(self, name: str) -> bool:
        """Say whether the name is the month or the weekday of a known date."""
        return name.lower() in self._calendar

    @cached_property
    def _calendar(self) -> set[str]:
        names = {MONTHS[day.month - 1] for day in self.dates if 1 <= day.month <= len(MONTHS)}
        names |= {WEEKDAYS[day.weekday()] for day in real_dates(self.dates)}
        names |= {name for name in MONTHS + WEEKDAYS if {name, name[:3]} & self._sources.words}
        return names | {name[:3] for name in names}

    @cached_property
    def dates(self) -> list[Day]:
        return [reading for reading in self._moments if isinstance(reading, Day)]

    @cached_property
    def arithmetic(self) -> Arithmetic:
        times = [reading for reading in self._moments if isinstance(reading, int)]
        return Arithmetic(self._stated, self._sources.fields, times, real_dates(self.dates))

    @cached_property
    def _dated(self) -> set[Day]:
        return {day._replace(year=None) for day in self.dates if day.year}

    @cached_property
    def _sorted(self) -> list[tuple[str, float]]:
        return sorted(self._numbers)

    @cached_property
    def _currencies(self) -> set[str]:
        named = {CURRENCIES[word] for word in self._sources.words & CURRENCIES.keys()}
        return named | {CURRENCIES[sign] for sign in "$€£¥₹元円" if sign in self._sources.text}


def _comparable(number: Quantity) -> Iterator[tuple[str, float]]:
    """Yield the kinds of known number that may stand for this one, with the factor to each."""
    yield "bare", 1
    if number.unit:
        yield number.unit.measures, number.unit.size
        if number.unit == _PERCENT:
            yield "bare", _PERCENT.size
        return
    yield "money", 1
    if not number.currency:
        yield "measure", 1
        if number.noun in ("st", "nd", "rd", "th"):
            yield "ordinal", 1
        if number.text.endswith("m"):
            yield from (("bare", 1e-6), ("measure", 1e-6))
