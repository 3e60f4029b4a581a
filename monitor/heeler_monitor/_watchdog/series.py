"""The calls of one action, which are what a check judges.

An action is one job of an agent, or one of its tools, and a call is one run of it. A series holds
every call in the watch window, after a sample of earlier calls that shows what is usual.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import NamedTuple, Protocol

from heeler_monitor._watchdog.incidents import LOOKBACK, Incident

STILL_RUNNING = timedelta(minutes=15)
"""A run with no root span may be running for this long, since that span is the last to be sent."""

# A call whose duration is between these is placed by its end, since its start may be in no window.
LONG_CALL_MS = 5 * 60_000
LONGEST_CALL_MS = LOOKBACK // timedelta(milliseconds=1)

# History is sampled from each of the last days, so that one bad or busy day cannot set the norm.
DAYS_SAMPLED = 7
CALLS_A_DAY = 125

_MOST_IGNORED = 200  # each range of time becomes a term of a query
_EARLIEST = datetime(1, 1, 2, tzinfo=UTC)
_by_time = attrgetter("time")

TimeRange = tuple[datetime, datetime]


class Action(NamedTuple):
    agent: str
    name: str
    is_tool: bool


class Call(NamedTuple):
    """A run, or a tool call that has ended. What was not recorded is None."""

    time: datetime
    """Its start, or its end if it was long."""
    trace_id: str
    failed: bool | None
    """None for a run that is incomplete: it was cut short, or has not ended."""
    error: str | None
    input_hash: str | None
    output_length: int | None
    duration_ms: float | None
    tokens: int | None = None
    cost_usd: float | None = None

    def placed_by_start(self) -> "Call":
        if self.duration_ms and LONG_CALL_MS <= self.duration_ms <= LONGEST_CALL_MS:
            return self._replace(time=self.time - timedelta(milliseconds=self.duration_ms))
        return self


class Archive(Protocol):
    """Answers questions that the sample cannot, from all stored calls. It is slow to ask.

    Figures are of an action's good calls before a time, except in the ``ignored`` ranges.
    """

    def extremes(self, figure: str, before: datetime, ignored: Sequence[TimeRange]) -> list[float]:
        """Return the figure's least and greatest values, if it has any."""

    def sizes_by_input(
        self, before: datetime, ignored: Sequence[TimeRange]
    ) -> list[tuple[int, int]]:
        """Return the least and greatest output length of each input that has had several."""

    def active_since(self, time: datetime) -> set[str]:
        """Return the ids of the runs that have called a tool since then."""


@dataclass(frozen=True)
class Series:
    action: Action
    calls: list[Call]
    """Oldest first: a sample of history, and then all since ``start``."""
    start: datetime
    """The start of the watch window."""
    now: datetime
    archive: Archive

    def since(self, time: datetime) -> list[Call]:
        return self.calls[bisect_left(self.calls, time, key=_by_time) :]


class Observations:
    """A series as one check sees it, given the ``past`` incidents of that check.

    ``recent`` has the calls in the window that no incident has judged yet, and ``history`` those
    before them. History leaves out the calls of a sustained incident. After an accepted incident
    it leaves out all that came before that one instead, so that the change is the new usual.
    """

    def __init__(self, series: Series, past: Sequence[Incident]) -> None:
        self._archive = series.archive
        self.is_tool = series.action.is_tool
        self.now = series.now
        self.was_accepted = any(incident.accepted for incident in past)
        self._ignored = [
            _range_to_ignore(incident) for incident in past[-_MOST_IGNORED:] if incident.sustained
        ]

        first_recent = bisect_left(series.calls, series.start, key=_by_time)
        for incident in past:
            first_unjudged = bisect_right(series.calls, incident.judged_until, key=_by_time)
            first_recent = max(first_recent, first_unjudged)
        self.recent = series.calls[first_recent:]
        self.history = series.calls[:first_recent]
        for start, end in self._ignored:
            self.history = [call for call in self.history if not start <= call.time <= end]
        self.calls = self.history + self.recent

    def extremes(self, figure: str) -> list[float]:
        return self._archive.extremes(figure, self.recent[0].time, self._ignored)

    def still_active(self) -> set[str]:
        return self._archive.active_since(self.now - STILL_RUNNING)

    def sizes_by_input(self) -> list[tuple[int, int]]:
        return self._archive.sizes_by_input(self.recent[0].time, self._ignored)


def _range_to_ignore(incident: Incident) -> TimeRange:
    if incident.accepted:
        return _EARLIEST, incident.began_at - timedelta.resolution
    return incident.began_at, incident.judged_until
