"""Giving an edited script's spans the times that they would have had."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from heeler._schema.spans import Span
from heeler_toolkit._mutation.script.model import Script, Turn

_MOMENT = timedelta(milliseconds=1)


def retime(script: Script) -> None:
    """A turn that grows, appears or goes moves all that comes after it."""
    offset, shifts = timedelta(), []
    for turn in script.turns:
        if turn.period:
            start, end = turn.period
            offset = (start + offset if turn.dropped else _lay_out(turn, start, offset)) - end
            shifts.append((end, offset))
    ends = [end for end, _ in shifts]

    def shifted(time: datetime | None) -> datetime | None:
        passed = bisect_right(ends, time) if time else 0
        return time + shifts[passed - 1][1] if time and passed else time

    for span in script.loose_spans():
        span.started_at, span.ended_at = shifted(span.started_at), shifted(span.ended_at)
        span.events = [replace(event, time=shifted(event.time)) for event in span.events]
    if any(step.moved for turn in script.turns for step in turn.steps):
        _enclose(list(script.spans()))


def _lay_out(turn: Turn, start: datetime, offset: timedelta) -> datetime:
    """Return when the turn now ends."""
    is_new = turn.period == (start, start) and any(step.moved for step in turn.steps)
    if is_new:
        _start_at(turn.spans, start + offset + _MOMENT)
    else:
        _shift(turn.spans, offset)
    asked = max(_times(turn.spans), default=start + offset)
    for step in turn.steps:
        if step.moved:
            _start_at(step.spans, asked + _MOMENT)
        else:
            _shift(step.spans, offset)
    ran = _times([span for step in turn.steps for span in step.spans])
    return max([asked, *ran]) + _MOMENT * is_new


def _times(spans: Sequence[Span]) -> list[datetime]:
    return [time for span in spans for time in (span.started_at, span.ended_at) if time]


def _start_at(spans: Sequence[Span], start: datetime) -> None:
    if times := _times(spans):
        _shift(spans, start - min(times))
        return
    for span in spans:
        span.started_at, span.ended_at = start, start + _MOMENT


def _shift(spans: Sequence[Span], by: timedelta) -> None:
    for span in spans if by else ():
        span.started_at = span.started_at and span.started_at + by
        span.ended_at = span.ended_at and span.ended_at + by
        span.events = [replace(e, time=e.time and e.time + by) for e in span.events]


def _enclose(spans: list[Span]) -> None:
    """Stretch each span around those that were moved into it."""
    by_id = {span.id: span for span in spans}
    for span in spans:
        while (above := by_id.get(span.parent_id or "")) and len(_times([above, span])) == 4:
            period = min(_times([above, span])), max(_times([above, span]))
            if period == (above.started_at, above.ended_at):
                break
            above.started_at, above.ended_at = period
            span = above
