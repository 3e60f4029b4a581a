"""Moments, in every unit and notation that envelopes use. Zero means not recorded."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_EXACT_AS_FLOAT = 2**32 * 10**6
# Each unit in nanoseconds, after the count that it reaches only in the year 5138.
_UNITS = ((10**11, 10**9), (10**14, 10**6), (10**17, 10**3))


def from_nanoseconds(nanoseconds: Any) -> datetime | None:
    microseconds = int(nanoseconds or 0) // 1000
    if 0 < microseconds < _EXACT_AS_FLOAT:
        return datetime.fromtimestamp(microseconds / 1e6, UTC)
    if not 0 <= microseconds < 2**64 // 1000:
        raise ValueError(f"{nanoseconds} is not a time in nanoseconds")
    return _EPOCH + timedelta(microseconds=microseconds) if microseconds else None


def nanoseconds_of(written: Any, unit: int | None = None) -> int:
    """Read a moment. Unless ``unit`` gives it in nanoseconds, a number's size tells its unit."""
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
        if (number := number_of(written)) is None:
            return nanoseconds_of(datetime.fromisoformat(written.removesuffix(" UTC")))
    except (AttributeError, TypeError, ValueError):
        raise ValueError(f"{written!r:.60} is not a time") from None
    return int(number * (unit or next((unit for most, unit in _UNITS if number < most), 1)))


def number_of(written: Any) -> Decimal | None:
    """A float holds too few digits for nanoseconds, so count in decimals."""
    try:
        number = Decimal(str(written))
    except InvalidOperation:
        return None
    return number if number.is_finite() and number.adjusted() < 30 else None
