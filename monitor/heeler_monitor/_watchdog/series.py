"""The calls of one action, and the part of them that one kind of check is to judge."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import NamedTuple, Protocol

from heeler_monitor._watchdog.incidents import Incident

MEMORY = timedelta(days=28)
STILL_RUNNING = timedelta(minutes=15)  # the outermost span is the last to be sent
LONG_MS = 5 * 60_000, MEMORY // timedelta(milliseconds=1)
"""A call whose duration is in this range is placed by its end: its start may be in no window."""
# History is sampled from each of the last days, so that one bad or busy day cannot set the norm.
DAYS_SAMPLED, CALLS_A_DAY = 7, 125
_MOST_IGNORED = 200  # each becomes a term of a query
_TIME = attrgetter("time")
_EVER = datetime(1, 1, 2, tzinfo=UTC)

Span = tuple[datetime, datetime]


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

    def by_its_start(self) -> "Call":
        if self.duration_ms and LONG_MS[0] <= self.duration_ms <= LONG_MS[1]:
            return self._replace(time=self.time - timedelta(milliseconds=self.duration_ms))
        return self


class Action(NamedTuple):
    agent: str
    name: str
    is_tool: bool


class Archive(Protocol):
    """What the sample leaves out. It is slow to ask.

    Figures are of all of an action's good calls before a time, but for some spans.
    """

    def extremes(self, figure: str, before: datetime, ignored: Sequence[Span]) -> list[float]:
        """Return the figure's least and greatest values, if it has any."""

    def sizes_by_input(self, before: datetime, ignored: Sequence[Span]) -> list[tuple[int, int]]:
        """Return the least and greatest output length of each input that has had several."""

    def active_since(self, time: datetime) -> set[str]:
        """Return the ids of the runs that have called a tool since then."""


@dataclass(frozen=True)
class Series:
    action: Action
    calls: list[Call]
    """Oldest first: a sample of history, and then all since ``start``."""
    start: datetime
    now: datetime
    archive: Archive

    def since(self, time: datetime) -> list[Call]:
        return self.calls[bisect_left(self.calls, time, key=_TIME) :]


class Evidence:
    """A series, less what ``past`` incidents have already dealt with."""

    def __init__(self, series: Series, past: Sequence[Incident]) -> None:
        self._archive, self.is_tool, calls = series.archive, series.action.is_tool, series.calls
        self.now = series.now
        self.was_accepted = any(incident.accepted for incident in past)
        self._ignored = [
            (_EVER, i.began_at - timedelta.resolution)
            if i.accepted
            else (i.began_at, i.judged_until)
            for i in past[-_MOST_IGNORED:]
            if i.sustained
        ]
        judged = (bisect_right(calls, incident.judged_until, key=_TIME) for incident in past)
        cut = max([bisect_left(calls, series.start, key=_TIME), *judged])
        self.history, self.recent = calls[:cut], calls[cut:]
        for start, end in self._ignored:
            self.history = [call for call in self.history if not start <= call.time <= end]

    def extremes(self, figure: str) -> list[float]:
        return self._archive.extremes(figure, self.recent[0].time, self._ignored)

    def still_active(self) -> set[str]:
        return self._archive.active_since(self.now - STILL_RUNNING)

    def sizes_by_input(self) -> list[tuple[int, int]]:
        return self._archive.sizes_by_input(self.recent[0].time, self._ignored)
