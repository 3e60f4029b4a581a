"""What is new in every run and so does not count: the current time, and what may be a fresh UUID.

A date may as well be data, such as a deadline, and a change to that must be noticed. So its form
settles nothing. Two times are alike only if each showed the clock when it was sent, and both have
the same parts in the same order.
"""

import calendar
import logging
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import product
from typing import NamedTuple, Self

from msgspec import Struct

_WEEKDAYS = [*calendar.day_name, *calendar.day_abbr]
_MONTHS = [*calendar.month_name[1:], *calendar.month_abbr[1:]]
_WEEKDAY = rf"(?<![A-Za-z])(?i:{'|'.join(map(re.escape, _WEEKDAYS))})\b"
_MONTH = rf"(?<![A-Za-z])(?i:{'|'.join(map(re.escape, _MONTHS))})\b\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?(?![\d:])"
_DATE = "|".join((
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?",
    r"\d{4}年\d\d?月\d\d?日",
    rf"(?:\d{{4}}-)?{_MONTH}[ -]+{_DAY}(?:,? \d{{4}})?",
    rf"{_DAY}\.?[ -](?:of )?{_MONTH}(?:,?[ -]\d{{4}})?",
    rf"{_MONTH},? \d{{4}}",
    r"(?:20\d\d-\d\d|\d\d?/\d\d?)\b",
))  # fmt: skip
_ZONE_NAME = r"(?:Z|UTC|[A-Z]{2,3}T)\b"
_OFFSET = r"[+-]\d\d:?\d\d(?![\d:])"
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+|,\d{3}\b)?)?"
    r"(?: ?(?P<half>[AaPp])(?:[Mm]\b|\.[Mm]\.))?"
    rf"(?: ?{_ZONE_NAME}| \({_ZONE_NAME}(?:{_OFFSET})?\))?(?: ?{_OFFSET})?"
)
_IN_NUMBERS = (
    r"(20\d\d)-?(\d\d)-?(\d\d)[-_T]?(\d\d)[-_]?(\d\d)(?:[-_]?(\d\d))?(?![\da-f])",  # a file's name
    r"(20\d\d)(\d\d)(\d\d)(?![\da-f])",
    r"date(?:time)?\((\d{4}), (\d+), (\d+)(?:, (\d+), (\d+)(?:, (\d+)(?:, \d+)?)?)?",  # a repr
)
"""Forms whose groups are the year, the month and the day, and perhaps the parts of a time."""
_SINCE_1970 = r"([12]\d{9})(?:(?:\d{3}){1,3}|\.\d+)?(?![\da-f])"  # in seconds or finer units
_LONE_WORD = rf"{_WEEKDAY}|{_MONTH}|20\d\d\b"
_PART = rf"(?:{_DATE}|{re.sub(r'P<[a-z]+>', ':', _TIME)}(?: \d{{4}}\b)?)"
_BETWEEN = r"(?:T|,? at |,? on | - |[ ,(]{1,3})"
_STAMP = "|".join((
    *_IN_NUMBERS,
    rf"(?:{_WEEKDAY}{_BETWEEN})?{_PART}(?:{_BETWEEN}(?:{_PART}|{_WEEKDAY})){{0,3}}",
    _SINCE_1970,
    _LONE_WORD,
))  # fmt: skip
_UUID = r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}"
_PIECE_OF_UUID = r"(?<![a-fA-F])[\da-fA-F]{8,32}(?![\da-fA-F])"
_ADDRESS = r"(?<= at )0x[\da-fA-F]+"

VOLATILE = re.compile(rf"(?<!\d)(?:(?P<uuid>{_UUID})|{_ADDRESS}|{_STAMP}|{_PIECE_OF_UUID})")
"""Finds what may be volatile. The last part is for ids such as ``uuid4().hex[:8]``."""

_TIMES = re.compile(_TIME)
_DATE_WORDS = re.compile(rf"\d+|{_WEEKDAY}|{_MONTH}")
_SAYS_IT_IS_NOW = re.compile(
    r"(?i)(?<![a-z])(?:today(?:'s date)?\W*(?:is\b[^.\n]{0,30})?|(?:it is|it's|now)\W+"
    r"|(?:current[\w ]{0,20}|(?-i:Date)|day|weekday|week|month|year)\W+(?:is )?)$"
)
_SLACK = timedelta(seconds=5)
_HOUR = timedelta(hours=1)
_ZONES = [timedelta(minutes=minutes) for minutes in range(-12 * 60, 14 * 60 + 1, 15)]


class Clock(Struct, forbid_unknown_fields=True):
    """When a run was made, in its local time. A prompt may have been written at import."""

    program_started: datetime
    started: datetime
    ended: datetime

    @classmethod
    def start(cls) -> Self:
        now = datetime.now().astimezone()
        # Every framework imports logging, which then notes the time.
        age = timedelta(milliseconds=logging.makeLogRecord({}).relativeCreated)
        started = now.replace(microsecond=0)
        return cls((now - max(age, timedelta())).replace(microsecond=0), started, started)

    def until_now(self) -> "Clock":
        return Clock(self.program_started, self.started, _now_in_zone_of(self.started))

    @property
    def zone(self) -> timedelta:
        return self.started.utcoffset() or timedelta()


def _now_in_zone_of(moment: datetime) -> datetime:
    return datetime.now(moment.tzinfo).replace(microsecond=0)


class _Stamp(NamedTuple):
    """A date, a time or both, in whichever order and zone they were written."""

    date_words: list[str]
    times: list[tuple[time, timedelta]]
    """Each time, and for how long a clock shows it."""

    def readings(self, start: datetime, end: datetime, zone: timedelta) -> set[tuple[str, ...]]:
        """Return each way to read this as what a clock in a zone showed during a period."""
        first = start.astimezone(UTC) + zone - _SLACK
        last = end.astimezone(UTC) + zone + _SLACK
        return {
            reading
            for day in {first.date(), last.date()}
            if all(
                first - length < datetime.combine(day, shown, UTC) <= last
                for shown, length in self.times
            )
            for reading in self._readings_as(day)
        }

    def _readings_as(self, day: date) -> Iterator[tuple[str, ...]]:
        """Yield which part of the day's date each word is. On May 5 there are two answers."""
        spellings: dict[str, list[int | str]] = {
            "year": [day.year, day.year % 100],
            "month": [day.month, calendar.month_name[day.month], calendar.month_abbr[day.month]],
            "day": [day.day],
            "weekday": [calendar.day_name[day.weekday()], calendar.day_abbr[day.weekday()]],
        }
        choices = []
        for written in self.date_words:
            word = int(written) if written.isdecimal() else written.rstrip(".").capitalize()
            choices.append([part for part, words in spellings.items() if word in words])
        return (parts for parts in product(*choices) if len(set(parts)) == len(parts))


def both_current(recorded: str, live: str, then: Clock, now: Clock, before: str = "") -> bool:
    """Say whether two dates or times each told the time of their own run.

    The live one may also be from the recorded run, since a replayed tool may have told it.

    Some values are usually data, and need the text ``before`` them to call them the present: a lone
    weekday, month or year, and a date that is today's only in some other zone, as tomorrow's is.
    """
    is_said_to_be_now = _SAYS_IT_IS_NOW.search(before) is not None
    if re.fullmatch(_LONE_WORD, recorded) and not is_said_to_be_now:
        return False
    first = _stamp_in(recorded)
    second = _stamp_in(live)
    if first is None or second is None or len(first.times) != len(second.times):
        return False
    for clock in (now, then):
        for zone_then, zone_now, is_usual in _zones(then, clock):
            if not (is_usual or first.times or is_said_to_be_now):
                break
            since_then = then.program_started if is_usual else then.started
            since_now = clock.program_started if is_usual else clock.started
            readings = first.readings(since_then, then.ended, zone_then)
            if readings and readings & second.readings(since_now, clock.ended, zone_now):
                return True
    return False


def _zones(then: Clock, now: Clock) -> Iterator[tuple[timedelta, timedelta, bool]]:
    """Yield the zone of each run that a program could mean, and whether it is local time or UTC.

    Any time is the current one somewhere, so other zones get no allowance for the time of import.
    """
    yield then.zone, now.zone, True
    yield timedelta(), timedelta(), True
    may_have_changed = abs(now.started - then.started) > 12 * _HOUR  # to or from summer time
    for zone in _ZONES:
        for shift in (0, 1, -1) if may_have_changed else (0,):
            yield zone, zone + shift * _HOUR, False


def _stamp_in(text: str) -> _Stamp | None:
    text = _in_a_usual_form(text)
    times = []
    for found in _TIMES.finditer(text):
        hour = int(found["hour"])
        if found["half"]:
            hour = hour % 12 + (12 if found["half"] in "Pp" else 0)
        try:
            shown = time(hour, int(found["minute"]), int(found["second"] or 0))
        except ValueError:
            return None
        times.append((shown, timedelta(seconds=1 if found["second"] else 60)))
    words = _DATE_WORDS.findall(_TIMES.sub(" ", text))
    is_an_id = re.fullmatch(rf"{_UUID}|{_PIECE_OF_UUID}|0x\w+", text)
    return _Stamp(words, times) if (words or times) and not is_an_id else None


def _in_a_usual_form(text: str) -> str:
    if seconds := re.fullmatch(_SINCE_1970, text):
        return datetime.fromtimestamp(int(seconds[1]), UTC).isoformat()
    for form in _IN_NUMBERS:
        if found := re.fullmatch(form, text):
            numbers = [number.zfill(2) for number in found.groups() if number]
            return f"{'-'.join(numbers[:3])} {':'.join(numbers[3:])}"
    return text
