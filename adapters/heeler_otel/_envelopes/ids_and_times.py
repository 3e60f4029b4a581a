"""Ids and times, in every notation that envelopes use.

One trace may be split over files of different kinds, so its id must come out the same from each:
as lower-case hex. In OTLP, an id or a time of zero means that there is none.
"""

import base64
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from string import hexdigits
from typing import Any

TRACE_DIGITS = 32
SPAN_DIGITS = 16

_LOWER_HEX = "0123456789abcdef"
_WORDS_FOR_NO_ID = ("none", "null", "nan", "undefined")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MOST_MICROSECONDS = 2**64 // 1000
# A time's unit is guessed from its size: below 10**11 (the year 5138) it counts seconds, then
# milliseconds, then microseconds, and above all those nanoseconds. The values are in nanoseconds.
_UNIT_BELOW = {10**11: 10**9, 10**14: 10**6, 10**17: 10**3}


def read_id(written: Any, digits: int) -> str | None:
    """Return an id as lower-case hex, or None. An id in no known notation stays as it is."""
    if type(written) is str and len(written) == digits and not written.strip(_LOWER_HEX):
        return written if written.strip("0") else None
    if isinstance(written, bytes):
        written = written.hex()
    elif type(written) is int:
        written = f"{written % 16**digits:0{digits}x}"  # some databases have only signed integers
    elif not isinstance(written, str | None):
        raise ValueError(f"{written!r:.40} is not an id")
    if not written or written.lower() in _WORDS_FOR_NO_ID:
        return None
    text: str = written.removeprefix("0x")
    # Stock protobuf writes base64. Hex is valid base64 too, so only the length tells them apart.
    if len(text) in (12, 24) and text.endswith("="):
        text = base64.b64decode(text, altchars=b"-_").hex()
    elif len(text) > digits and text.isdecimal() and int(text) < 16**digits and text[0] != "0":
        text = f"{int(text):0{digits}x}"
    if not text.strip("0"):
        return None
    is_hex = not text.strip(hexdigits + "-")
    return text.lower() if is_hex else text


def required_id(written: Any, digits: int, name: str) -> str:
    """Read an id that must be there. ``name`` is the field's, for the ValueError."""
    identifier = read_id(written, digits)
    if identifier is None:
        raise ValueError(f"a span has no {name}")
    return identifier


def trace_ids_in(written: Any) -> tuple[str, ...]:
    """Return a broken item's trace id as a tuple for ``Lost``, which is empty if it has none."""
    try:
        return (required_id(written, TRACE_DIGITS, "trace id"),)
    except ValueError:
        return ()


def spellings(trace_id: str) -> list[str]:
    """Return the ways in which an export may have written a trace id."""
    if len(trace_id) != TRACE_DIGITS or trace_id.strip(hexdigits):
        return [trace_id]
    packed = base64.b64encode(bytes.fromhex(trace_id)).decode()
    return [trace_id, packed, str(int(trace_id, 16)), trace_id.lstrip("0"), trace_id[16:]]


def from_nanoseconds(nanoseconds: int | None) -> datetime | None:
    """Return the time that is so many nanoseconds after 1970, or None for zero."""
    microseconds = (nanoseconds or 0) // 1000
    if 0 < microseconds < _MOST_MICROSECONDS:
        return _EPOCH + _MICROSECOND * microseconds
    if microseconds:
        raise ValueError(f"{nanoseconds} is not a time in nanoseconds")
    return None


def nanoseconds_of(written: Any, unit: int | None = None) -> int:
    """Read a time or a duration, and return 0 if there is none.

    ``unit`` is the nanoseconds in one unit of a number. Without it, the number's size tells.
    """
    match written:
        case None | "" | "NaT" | "NaN":
            return 0
        case datetime():
            aware = written if written.tzinfo else written.replace(tzinfo=UTC)
            return (aware - _EPOCH) // _MICROSECOND * 1000
        case [seconds, nanoseconds]:
            return int(seconds) * 10**9 + int(nanoseconds)
        case {"seconds": seconds}:
            return int(seconds) * 10**9 + int(written.get("nanos") or 0)
    try:
        number = number_of(written)
        if number is None:
            return nanoseconds_of(datetime.fromisoformat(written.removesuffix(" UTC")))
    except (AttributeError, TypeError, ValueError):
        raise ValueError(f"{written!r:.60} is not a time") from None
    if unit is None:
        unit = next((unit for limit, unit in _UNIT_BELOW.items() if number < limit), 1)
    return int(number * unit)


def number_of(written: Any) -> Decimal | None:
    """Read a number as a decimal, since a float holds too few digits for nanoseconds."""
    try:
        number = Decimal(str(written))
    except InvalidOperation:
        return None
    return number if number.is_finite() and number.adjusted() < 30 else None
