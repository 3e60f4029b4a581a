"""Times that a spreadsheet wrote as a number of days, which were first read as seconds since 1970.

One such number could as well be from a clock that counts seconds since the machine started. But
all the times of a run lie within one day, and seldom within one second.
"""

from datetime import UTC, datetime, timedelta

from heeler._reading.mapping.facts import Findings

_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)
_FIRST, _LAST = 36526, 73051  # the years 2000 and 2100
_FIELDS = ("started_at", "ended_at")


def correct_serial_dates(parts: list[Findings]) -> None:
    """Read a run's times again as days, if all of them can be."""
    facts = [fact for part in parts for fact in part.facts]
    times = (time for fact in facts for time in (fact.time, *map(fact.values.get, _FIELDS)))
    numbers = [time.timestamp() for time in times if time]
    if not numbers or not _FIRST <= min(numbers) <= max(numbers) < min(min(numbers) + 1, _LAST):
        return
    for part in parts:
        part.time = _as_days(part.time)
    for fact in facts:
        fact.time = _as_days(fact.time)
        fact.values |= {key: _as_days(fact.values[key]) for key in _FIELDS if key in fact.values}


def _as_days(misread: datetime | None) -> datetime | None:
    """The first reading kept a millionth of a day, which is nearly a tenth of a second."""
    if misread is None:
        return None
    return _DAY_ZERO + timedelta(milliseconds=round(misread.timestamp() * 86_400_000, -2))
