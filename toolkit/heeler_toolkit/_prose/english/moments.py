"""Dates and times of day, by value: "3 May 2026" is "2026-05-03", and "7:30 pm" is "19:30".

Where the writing is ambiguous, as "3/4/2026" and "7:30" are, every reading is kept.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from heeler_toolkit._prose.english import lexicon

MONTHS = lexicon.MONTHS.split()
WEEKDAYS = lexicon.WEEKDAYS.split()
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(MONTHS, 1)}
_MONTH = rf"(?:{'|'.join([*MONTHS, 'sept', *_MONTH_NUMBERS])})\b"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_ORDINAL = rf"{_DAY}(?:st|nd|rd|th)?(?![a-z\d]|[:.,]\d)"
_DAYS = rf"{_ORDINAL}(?:(?: ?- ?| to | and ){_ORDINAL}(?! {_MONTH}| ?[ap]m))?"
_YEAR = r"(?: ?,? (?P<%s>[12]\d{3})(?!\d))?"
_AM_PM = r" ?[ap]\.?m\b"
# In order: 2026-05-03, 5月3日, 3/5/2026, 7:30 pm, 3 May 2026, May 3 2026, and noon.
_MOMENT = rf"""(?x)(?<![\d])(?:(?=\d)(?:
    (?P<iso>\d{{4}}[-/.][01]?\d[-/.]{_DAY})(?!\d)t?
  | (?P<unspaced>(?:\d{{4}}[年년]\ ?)?[01]?\d[月월]\ ?{_DAY})[日号일]
  | (?P<numeric>{_DAY}(?P<mark>[-/.]){_DAY}(?P=mark)(?:\d{{4}}|(?<=/)\d\d))(?!\d)
  | (?P<clock>[0-2]?\d(?::[0-5]?\d(?!\d)(?::\d\d(?:\.\d{{1,9}})?z?(?:[+-]\d\d:\d\d(?!:))?)?
        |(?:\.[0-5]\d)?(?=(?-x:{_AM_PM}|(?: ?- ?| to )\d\d?(?::\d\d)?{_AM_PM}))
        |[点時](?!間)(?:[0-5]?\d分|半)?))(?P<am_pm>(?-x:{_AM_PM}))?
  | (?-x:(?P<days>{_DAYS})(?: of|\.)?[ -](?P<month>{_MONTH}){_YEAR % "year"})
  )|\b(?=[adfjmnos])(?:
    (?-x:(?P<month2>{_MONTH})\.? (?:the )?(?P<days2>{_DAYS}){_YEAR % "year2"})
  | (?P<named>noon|midnight)\b))"""
# Every moment has one of these, which are far quicker to look for.
_IN_DIGITS = rf"\d(?:[-/.:]\d|[月월点時]|{_AM_PM})"
_IN_WORDS = ["noon", "midnight", *_MONTH_NUMBERS]


class Day(NamedTuple):
    year: int | None
    month: int
    day: int


class Moment(NamedTuple):
    """A date or a time, with all that it may mean. A time is in minutes after midnight."""

    text: str
    readings: tuple[Day | int, ...]


def extract_moments(text: str) -> tuple[list[Moment], str]:
    """Return the dates and times in lower-case text, and the text without them."""
    if not (re.search(_IN_DIGITS, text) or any(map(text.__contains__, _IN_WORDS))):
        return [], text
    found: list[Moment] = []

    def take(match: re.Match[str]) -> str:
        found.extend(Moment(match[0], readings) for readings in _readings(match))
        return " ; "

    return found, re.sub(_MOMENT, take, text)


def _readings(match: re.Match[str]) -> list[tuple[Day | int, ...]]:
    """Return the readings of each moment in a match. "3 to 5 May" has two moments."""
    if match["named"]:
        return [(12 * 60 if match["named"] == "noon" else 0,)]
    if match["clock"]:
        return [_minutes(match["clock"], match["am_pm"])]
    if name := match["month"] or match["month2"]:
        year = match["year"] or match["year2"]
        month = _MONTH_NUMBERS[name[:3]]
        days = _integers(match["days"] or match["days2"])
        return [(Day(int(year) if year else None, month, day),) for day in days]
    if not match["numeric"]:
        *years, month, day = _integers(match[0])
        return [(Day(years[0] if years else None, month, day),)]
    first, second, last = _integers(match[0])
    full_year = last + 2000 if last < 100 else last
    return [(Day(full_year, first, second), Day(full_year, second, first))]


def _minutes(clock: str, am_pm: str | None) -> tuple[int, ...]:
    """Return each time that a clock reading may mean, in minutes after midnight."""
    hour, *rest = _integers(clock)
    minute = rest[0] if rest else 0
    if "半" in clock:  # half past
        minute = 30
    if am_pm:
        hour = hour % 12 + (12 if "p" in am_pm else 0)
        return (hour * 60 + minute,)
    may_be_pm = 1 <= hour <= 12 and clock[0] != "0" and clock.count(":") < 2
    hours = (hour, hour + 12) if may_be_pm else (hour,)
    return tuple(hour % 24 * 60 + minute for hour in hours)


def _integers(text: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", text)))


def real_dates(days: Iterable[Day]) -> list[date]:
    """Return the days that have a year and are in the calendar."""
    found = []
    for year, month, day in days:
        with suppress(ValueError):
            found.append(date(year or 0, month, day))
    return found
