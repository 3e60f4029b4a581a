"""What is new in every run and so does not count: the current time, and fresh UUIDs.

A date or a UUID may as well be data, such as a deadline or an order's number, and a change to those
must be noticed. So the form of a value settles nothing. Two times are alike only if each showed the
clock when it was sent, and a UUID is fresh only if this process was seen to generate it.
"""

import calendar
import logging
import re
import uuid
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Self

from msgspec import Struct

from heeler._capture.patching import Method, patch

_WEEKDAYS = [*calendar.day_name, *calendar.day_abbr]
_MONTHS = [*calendar.month_name[1:], *calendar.month_abbr[1:]]
_WEEKDAY = rf"(?:{'|'.join(map(re.escape, _WEEKDAYS))})\b"
_MONTH = rf"(?:{'|'.join(map(re.escape, _MONTHS))})\b\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?(?![\d:])"
_DATE = "|".join((
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?",
    rf"{_MONTH} +{_DAY}(?:,? \d{{4}})?",
    rf"{_DAY}[ -](?:of )?{_MONTH}(?:,?[ -]\d{{4}})?",
    rf"{_MONTH} \d{{4}}",
))  # fmt: skip
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?(?: ?(?P<half>[AaPp])[Mm]\b)?"
    r"(?: ?(?:Z|UTC|[A-Z]{2,3}T)\b)?(?: ?[+-]\d\d:?\d\d(?![\d:]))?"
)
_PART = rf"(?:{_DATE}|{re.sub(r'P<[a-z]+>', ':', _TIME)}(?: \d{{4}}\b)?)"
_BETWEEN = r"(?:T|,? at |,? on | - |[ ,(]{1,3})"
_STAMP = "|".join((
    rf"(?:{_WEEKDAY}{_BETWEEN})?{_PART}(?:{_BETWEEN}(?:{_PART}|{_WEEKDAY})){{0,3}}",
    # A weekday or a year on its own is usually data, unless it is said to be the present one.
    rf"(?:(?<=day is )|(?<=day: )|(?<=[Ii]t is )|(?<=ear is )|(?<=ear: ))(?:{_WEEKDAY}|\d{{4}}\b)",
    r"[12]\d{9}(?:\d{3}|\.\d+)?(?![\da-f])",  # seconds or milliseconds since 1970
))  # fmt: skip
_UUID = r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}"
_PIECE_OF_UUID = r"(?<![a-fA-F])[\da-fA-F]{8,32}(?![\da-fA-F])"
_ADDRESS = r"(?<= at )0x[\da-fA-F]+"

VOLATILE = re.compile(rf"(?<!\d)(?:(?P<uuid>{_UUID})|{_ADDRESS}|{_STAMP}|{_PIECE_OF_UUID})")
"""Finds what may be volatile. The last part is for ids such as ``uuid4().hex[:8]``."""

_TIMES = re.compile(_TIME)
_DATE_WORDS = re.compile(rf"\d+|{_WEEKDAY}|{_MONTH}")
_SINCE_1970 = re.compile(r"(\d{10})(?:\d{3}|\.\d+)?")
_SLACK = timedelta(seconds=5)
_HOUR = timedelta(hours=1)
_ZONES = [timedelta(minutes=minutes) for minutes in range(-12 * 60, 14 * 60 + 1, 15)]

_MOST_UUIDS = 100_000
_fresh: OrderedDict[str, None] = OrderedDict()
"""The first eight digits of each UUID that was lately generated."""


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

    def shows(self, start: datetime, end: datetime, zone: timedelta) -> bool:
        """Say whether a clock in a zone showed this at some moment of a period."""
        first = start.astimezone(UTC) + zone - _SLACK
        last = end.astimezone(UTC) + zone + _SLACK
        return any(
            self._is_date_of(day)
            and all(
                first - length < datetime.combine(day, shown, UTC) <= last
                for shown, length in self.times
            )
            for day in {first.date(), last.date()}
        )

    def _is_date_of(self, day: date) -> bool:
        spellings: list[set[int | str]] = [
            {day.year, day.year % 100},
            {day.month, calendar.month_name[day.month], calendar.month_abbr[day.month]},
            {day.day},
            {calendar.day_name[day.weekday()], calendar.day_abbr[day.weekday()]},
        ]
        for written in self.date_words:
            word = int(written) if written.isdecimal() else written.rstrip(".")
            if (part := next((each for each in spellings if word in each), None)) is None:
                return False
            spellings.remove(part)
        return True


def both_current(recorded: str, live: str, then: Clock, now: Clock) -> bool:
    """Say whether two dates or times each told the time of their own run.

    The live one may also be from the recorded run, since a replayed tool may have told it.
    """
    first = _stamp_in(recorded)
    second = _stamp_in(live)
    if first is None or second is None or len(first.times) != len(second.times):
        return False
    for clock in (now, then):
        for zone_then, zone_now, is_usual in _zones(then, clock):
            since_then = then.program_started if is_usual else then.started
            since_now = clock.program_started if is_usual else clock.started
            if first.shows(since_then, then.ended, zone_then) and second.shows(
                since_now, clock.ended, zone_now
            ):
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
    if seconds := _SINCE_1970.fullmatch(text):
        text = datetime.fromtimestamp(int(seconds[1]), UTC).isoformat()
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


def is_fresh(text: str) -> bool:
    """Say whether a text is a UUID that this process has generated, or the start of one."""
    return text[:8].lower() in _fresh


@cache
def watch_uuids() -> None:
    """Note each random or time-based UUID from now on. Call it before importing an agent.

    The class is patched, since programs import ``uuid4`` itself before any patch could replace it.
    """
    patch(uuid.UUID, "__init__", _wrap_init)
    if hasattr(uuid.UUID, "_from_int"):  # how Python 3.14 and later make them
        patch(uuid.UUID, "_from_int", _wrap_from_int)
    with suppress(ImportError, AttributeError):  # LangChain's ids, which bypass the constructor
        patch(import_module("uuid_utils.compat"), "_from_int", _wrap_from_int)


def _wrap_init(original: Method) -> Method:
    def init(made: uuid.UUID, *args: Any, **kwargs: Any) -> None:
        original(made, *args, **kwargs)
        # A subclass, such as LangGraph's, has put the version into the number itself.
        has_version = kwargs.get("version") or (type(made) is not uuid.UUID and kwargs.get("int"))
        if has_version and not args and "hex" not in kwargs:  # text is only being checked
            _note(made)

    return init


def _wrap_from_int(original: Method) -> Method:
    def from_int(*args: Any) -> Any:
        made = original(*args)
        _note(made)
        return made

    return from_int


def _note(made: uuid.UUID) -> None:
    if made.version not in (3, 5):  # those are hashes of a name
        _fresh[made.hex[:8]] = None
        if len(_fresh) > _MOST_UUIDS:
            _fresh.popitem(last=False)
