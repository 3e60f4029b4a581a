"""The evidence's numbers, dates and times, looked up by value.

A number is filed under its *kind*: "money", "measure", "ordinal", "bare", or what its unit
measures, in the base unit of that. A claimed number matches one of a comparable kind that rounds or
converts to it. Temperatures are kept apart, since no factor converts between their scales.
"""

import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import chain

from heeler._language.numbers import CURRENCIES, SPELLED, UNITS, Quantity, quantities, with_digits
from heeler._language.words import key_words, sense_words, stem, stems
from heeler_toolkit._prose.english.moments import (
    MONTHS,
    WEEKDAYS,
    Day,
    Moment,
    extract_moments,
    real_dates,
)
from heeler_toolkit._prose.grounding import vocabulary
from heeler_toolkit._prose.grounding.arithmetic import Arithmetic, rounding_range
from heeler_toolkit._prose.grounding.sources import SourceIndex, Statement, first_and_last

_PERCENT = UNITS["%"]
_MOST_MATCHES = 8
_DAY_AWAY = {
    1: r"\b(?:tomorrow|(?:next|following) day|day (?:after|later))",
    -1: r"\b(?:yesterday|previous day|day (?:before|earlier))",
}
# Such as "2:1", with one digit after the colon.
_RATIO = r"(\d(?<![\d:].)\d?):(\d)(?![\d:])"
_BEFORE_AN_HOUR = r"\b(?:at|until|till) $"
_FIGURE_WORDS = frozenset([*SPELLED, "noon", "midnight", "twice"])

TEMPERATURE_SCALES = {"c": "c", "celsius": "c", "centigrade": "c", "f": "f", "fahrenheit": "f"}
_SCALE_OF_SYSTEM = {"metric": "c", "imperial": "f"}
_TEMPERATURE_KEYS = frozenset(vocabulary.TEMPERATURES.split())
_OTHER_SCALE = {"c": "f", "f": "c"}
# The scale after a number, as in "°C". In "20-25 °C", the first number has it too.
_SCALE_AFTER = re.compile(
    r"(?:°? ?(?:[-\u2013]|to) ?-?[\d.]+)? ?(?:° ?|degrees? |(?=celsius|fahrenheit))([a-z]+)"
)


def figures(text: str) -> tuple[list[Moment], list[Quantity]]:
    """Return the dates and times in a text, and its other numbers."""
    moments, rest = extract_moments(with_digits(text.lower()))
    return moments, list(quantities(rest))


def as_an_hour(number: Quantity) -> Moment | None:
    """Return the time that a bare number may be, as in "at 9" or "until 5", in either half day."""
    has_a_noun = stems(sense_words(number.noun)) - {"o"}  # the "o" is that of "o'clock"
    is_bare = not (number.unit or number.currency or has_a_noun)
    if not is_bare or number.value not in range(1, 13) or "." in number.text:
        return None
    leading = re.search(_BEFORE_AN_HOUR, number.before)
    hour = int(number.value) % 12
    return Moment(leading[0] + number.text, (hour * 60, (hour + 12) * 60)) if leading else None


def moments_like(moment: Moment, text: str) -> list[Moment]:
    """Return the dates in lower-case text if ``moment`` is a date, and otherwise the times."""
    moments, rest = extract_moments(with_digits(text))
    if "at " in rest or "until " in rest or "till " in rest:  # without which there is no hour
        moments += filter(None, map(as_an_hour, quantities(rest)))
    return [other for other in moments if isinstance(other.readings[0], type(moment.readings[0]))]


def may_have_figures(text: str, found: list[str]) -> bool:
    """A quick test, given the text's words, that spares most sentences the slow patterns."""
    has_only_letters = text.isascii() and "".join(found).isalpha()
    return not has_only_letters or not _FIGURE_WORDS.isdisjoint(found)


class KnownFigures:
    """The numbers, dates and times of some evidence, and the statements that hold each."""

    def __init__(self, sources: SourceIndex) -> None:
        self._sources = sources
        self._moments: dict[Day | int, list[Statement]] = defaultdict(list)
        self._numbers: dict[tuple[str, float], list[Statement]] = defaultdict(list)
        self._signed: set[tuple[float, bool]] = set()
        self._counted: set[str] = set()  # the stems of what there is a number or a list of
        self._sorted: list[tuple[str, float]] = []  # the keys of _numbers
        self._dated: set[Day] = set()  # the days and months that came with a year
        self._neighbours: dict[int, set[Day]] = {step: set() for step in _DAY_AWAY}
        self._calendar: set[str] = set()  # the months and weekdays of the dates
        self._statements_read = 0
        self.arithmetic = Arithmetic()
        self.temperatures = _KnownTemperatures(sources)

    def catch_up(self) -> None:
        """Read the statements that have come since the last time."""
        statements = self._sources.statements[self._statements_read :]
        self._statements_read += len(statements)
        for statement in statements:
            self.arithmetic.add_field(statement.field)
            if may_have_figures(statement.text, statement.words):
                self._read(statement)
            if isinstance(statement.field.value, list):  # its length may be given too
                self._add("bare", len(statement.field.value), statement)
                self._counted |= statement.stems

    def _add(self, kind: str, value: float, statement: Statement) -> None:
        if (kind, value) not in self._numbers:
            insort(self._sorted, (kind, value))
        self._numbers[kind, value].append(statement)

    def _add_moment(self, reading: Day | int) -> None:
        if isinstance(reading, int):
            self.arithmetic.minutes.append(reading)
            return
        if reading.year:
            self._dated.add(reading._replace(year=None))
        self._calendar.update(MONTHS[reading.month - 1 : reading.month])
        for day in real_dates([reading]):
            self.arithmetic.dates.append(day)
            self._calendar.add(WEEKDAYS[day.weekday()])
            if day in (date.min, date.max):
                continue
            for step, days in self._neighbours.items():
                near = day + timedelta(step)
                days.update(Day(year, near.month, near.day) for year in (near.year, None))

    def _read(self, statement: Statement) -> None:
        moments, numbers = figures(statement.text)
        moments += filter(None, map(as_an_hour, numbers))
        for reading in (reading for moment in moments for reading in moment.readings):
            if reading not in self._moments:
                self._add_moment(reading)
            self._moments[reading].append(statement)
            if isinstance(reading, Day):
                self._moments[reading._replace(year=None)].append(statement)
                self._add("ordinal", reading.day, statement)
                if reading.year:
                    self._add("bare", reading.year, statement)
        if ":" in statement.text:
            for part in chain(*re.findall(_RATIO, statement.text)):  # "2:1" need not be a time
                self._add("bare", int(part), statement)
        key = key_words(statement.field.key).split()
        for number in numbers:
            self._add_number(number, statement, key)

    def _add_number(self, number: Quantity, statement: Statement, key: list[str]) -> None:
        """File a number under each kind that it may be of. ``key`` has the words of its key."""
        self.arithmetic.stated.add(number.value)
        self.temperatures.add(number, statement, key)
        self._signed.add((number.value, number.is_negative))
        self._counted |= stems([number.noun] if number.noun else key)
        unit = number.unit or next((UNITS[word] for word in key if word in UNITS), None)
        if number.currency:
            self._add("money", number.value, statement)
        else:
            self._add("measure" if unit else "bare", number.value, statement)
        if unit:
            self._add(unit.measures, number.value * unit.size, statement)
        if number.noun == "cents" or "cents" in key:
            self._add("money", number.value / 100, statement)
        if number.text.endswith("m"):  # metres or minutes, as well as millions
            self._add("bare", number.value / 1e6, statement)

    def with_moment(self, moment: Moment) -> list[Statement]:
        """Return the statements with any reading of this date or time."""
        found = []
        for reading in moment.readings:
            holders = self._moments.get(reading, [])
            if not holders and isinstance(reading, Day) and self._may_take_its_year(reading):
                holders = self._moments.get(reading._replace(year=None), [])
            found += first_and_last(holders)
        return found

    def is_a_day_away(self, moment: Moment) -> bool:
        """Say whether a date is next to a known one, where the evidence says "tomorrow" or such."""
        steps = self._sources.gathered(_steps_of_a_day)
        return any(day in self._neighbours[step] for step in steps for day in moment.readings)

    def _may_take_its_year(self, day: Day) -> bool:
        """Say whether the evidence has a date's year, and has that day with no year of its own."""
        return ("bare", day.year) in self._numbers and day._replace(year=None) not in self._dated

    def with_number(self, number: Quantity) -> list[Statement]:
        """Return the statements with this number, or one that rounds or converts to it."""
        currencies = self._sources.gathered(_currencies) if number.currency else None
        if currencies and number.currency not in currencies:
            return []
        found: list[Statement] = []
        least, most = rounding_range(number)
        # Words often carry the sign ("fell 5%", "a $20 refund"), but not a temperature's.
        is_temperature = number.noun in ("°", "degrees")
        any_sign = not is_temperature and (number.currency or not number.is_negative)
        for kind, factor in _comparable(number):
            start = bisect_left(self._sorted, (kind, least * factor - 1e-9))
            for key in self._sorted[start : start + _MOST_MATCHES]:
                if key > (kind, most * factor + 1e-9):
                    break
                if any_sign or factor != 1 or (key[1], number.is_negative) in self._signed:
                    found += first_and_last(self._numbers[key])
        unlike = self.temperatures.in_the_other_scale(number)
        return [statement for statement in found if statement not in unlike]

    def counts(self, noun: str) -> bool:
        """Say whether the evidence has a number or a list of these."""
        return bool(noun) and stem(noun) in self._counted

    def implies(self, name: str) -> bool:
        """Say whether the name is the month or the weekday of a known date."""
        word = name.lower()
        meant = {full for full in MONTHS + WEEKDAYS if word in (full, full[:3])}
        return any(
            full in self._calendar or not self._sources.words.isdisjoint([full, full[:3]])
            for full in meant
        )


def _steps_of_a_day(statement: Statement) -> list[int]:
    return [step for step, words in _DAY_AWAY.items() if re.search(words, statement.text.lower())]


def _currencies(statement: Statement) -> Iterator[str]:
    yield from (CURRENCIES[word] for word in statement.words if word in CURRENCIES)
    yield from (CURRENCIES[sign] for sign in re.findall("[$€£¥₹元円]", statement.text))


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


class _KnownTemperatures:
    """The evidence's temperatures. Each one's scale is in its text, in its key, or beside it."""

    def __init__(self, sources: SourceIndex) -> None:
        self._sources = sources
        self._holders: dict[str | None, dict[float, list[Statement]]] = defaultdict(dict)

    def add(self, number: Quantity, statement: Statement, key: list[str]) -> None:
        scale = _scale_of(number) or (TEMPERATURE_SCALES.get(key[-1]) if len(key) > 1 else None)
        if scale or not _TEMPERATURE_KEYS.isdisjoint(key):
            self._holders[scale].setdefault(number.signed, []).append(statement)

    def as_stated(self, number: Quantity) -> Quantity:
        """Undo a conversion: for a claimed 68 °F, return the evidence's 20 °C if it has that."""
        scale = _scale_of(number) if self._holders else None
        if scale is None:
            return number
        if any(_rounds_to(value, number) for value in self._in_scale(scale)):
            return number
        for value in self._in_scale(_OTHER_SCALE[scale]):
            if _rounds_to(value * 1.8 + 32 if scale == "f" else (value - 32) / 1.8, number):
                before = re.sub("(?:-|minus )$", "", number.before) + ("-" if value < 0 else "")
                after = f"°{_OTHER_SCALE[scale]}"
                return number._replace(value=abs(value), before=before, after=after)
        return number

    def in_the_other_scale(self, number: Quantity) -> list[Statement]:
        """Return the statements that have this figure only in the scale that it is not in."""
        scale = _scale_of(number) if self._holders else None
        if scale is None:
            return []
        if number.signed in self._in_scale(scale):
            return []
        return self._in_scale(_OTHER_SCALE[scale]).get(number.signed, [])

    def _in_scale(self, scale: str) -> dict[float, list[Statement]]:
        """Return the temperatures in a scale, with the bare ones if no other scale is stated."""
        if self._sources.gathered(_stated_scales) == {scale}:
            return self._holders[None] | self._holders[scale]
        return self._holders[scale]


def _scale_of(number: Quantity) -> str | None:
    """Return "c" or "f", if the words after a number say which."""
    found = _SCALE_AFTER.match(number.after)
    return TEMPERATURE_SCALES.get(found[1]) if found else None


def _rounds_to(value: float, number: Quantity) -> bool:
    """Say whether a temperature rounds to a number. Unlike other figures, 0.4 may become "0"."""
    least, most = rounding_range(number)
    is_near = abs(value - number.signed) <= number.precision / 2 + 1e-9
    return is_near or least <= (-value if number.is_negative else value) <= most


def _stated_scales(statement: Statement) -> Iterator[str]:
    """Read a field such as ``"unit": "celsius"``."""
    field = statement.field
    if isinstance(field.value, str) and key_words(field.key).endswith(("unit", "units", "scale")):
        name = field.value.lower().lstrip("°")
        if scale := TEMPERATURE_SCALES.get(name) or _SCALE_OF_SYSTEM.get(name):
            yield scale
