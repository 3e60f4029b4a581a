"""Periods and moments as people type them."""

import re
from datetime import UTC, datetime, timedelta

from heeler._errors import HeelerError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_PERIOD = re.compile(r"(?P<amount>\d{1,9}(?:\.\d{1,9})?) ?(?P<unit>[smhdw])")
_LONGEST = timedelta(days=36_500)


def period(text: str) -> timedelta:
    """Read ``90s``, ``15m``, ``2h``, ``30d`` or ``1w``."""
    if not (found := _PERIOD.fullmatch(text.strip())):
        raise HeelerError(f"{text!r} is no period; write one as 90s, 15m, 2h, 30d or 1w")
    amount = float(found["amount"])
    unit = timedelta(**{_UNITS[found["unit"]]: 1})
    if amount > _LONGEST / unit:
        raise HeelerError(f"{text!r} is longer than a hundred years")
    return amount * unit


def moment(text: str) -> datetime:
    """Read a period, as that long ago, or an ISO date or time, which is UTC if it has no zone."""
    if _PERIOD.fullmatch(text.strip()):
        return datetime.now(UTC) - period(text)
    try:
        time = datetime.fromisoformat(text.strip())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise HeelerError(
            f"{text!r} is no time; write how long ago, as 2h or 7d, or a date, as 2026-03-14T09:00"
        ) from None
