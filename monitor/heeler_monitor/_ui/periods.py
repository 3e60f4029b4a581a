"""The period that the agents' pages look back over, in slots of equal length."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from heeler import HeelerError
from heeler_toolkit.internals import moment, period, unknown

PERIODS = {
    "2h": ("5m", "30m"),
    "24h": ("30m", "6h"),
    "7d": ("4h", "2d"),
    "30d": ("1d", "7d"),
    "90d": ("3d", "21d"),
}
"""The periods to choose from, each with the length of its slots and the time between its ticks."""
_DEFAULT = "24h"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Period:
    """Its slots begin on round times, so the last one may still be going on."""

    def __init__(self, asked: Mapping[str, str]) -> None:
        self.name, self.until = asked.get("period") or _DEFAULT, asked.get("until") or None
        if self.name not in PERIODS:
            raise HeelerError(unknown("period", self.name, PERIODS))
        self.slot_name = PERIODS[self.name][0]
        self.slot, self._tick = map(period, PERIODS[self.name])
        self.slots = period(self.name) // self.slot
        last = moment(self.until) if self.until else datetime.now(UTC)
        try:
            self.end = last - (last - _EPOCH) % self.slot + self.slot
            self.start = self.end - self.slots * self.slot
        except OverflowError:
            raise HeelerError(f"{self.until!r} is too near the end of the calendar") from None

    @property
    def starts(self) -> list[datetime]:
        return [self.start + number * self.slot for number in range(self.slots)]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Return the place and the label of each."""
        form = "%b %d" if self._tick >= timedelta(days=1) else "%H:%M"
        times = [time for time in self.starts if not (time - _EPOCH) % self._tick]
        return [(self.share(time), time.strftime(form)) for time in times]

    def share(self, time: datetime) -> float:
        """Return how far through the period a time is, from 0 to 100."""
        return round(100 * max(0, min((time - self.start) / (self.end - self.start), 1)), 2)
