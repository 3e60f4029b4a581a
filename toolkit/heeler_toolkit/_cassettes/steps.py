"""Marking a step that did not really happen, and putting back the steps that were inside it.

A tool that is stood in for makes no retrieval and runs no agent. Checks need those steps all the
same, so a cassette keeps their spans. It keeps only the order of their times, and numbers their
ids, so that recording the same run again gives the same text.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any, Literal

import msgspec

from heeler._capture.generators import current_place
from heeler._capture.recorder import snapshot
from heeler._capture.recording import Recording, new_id, now
from heeler._capture.standing_in import ToolUse
from heeler._schema.spans import STAND_IN, TOOL_KINDS, Span

Step = dict[str, Any]

REFUSED_KEY = "heeler.refused_at"
"""In a run's metadata, when a call was first refused. What follows is not the agent's doing."""

_KINDS = {"tool": TOOL_KINDS, "retrieval": ("retrieval", "vector_db")}
_MOST_SEARCHED = 1000


def span_of(use: ToolUse, recording: Recording) -> Span | None:
    """Find the open span that a hook has started for a call.

    It is usually the one that the running code is inside. Of parallel calls to one tool, it is
    otherwise the one with the call's id or arguments.
    """

    def could_be(span: Span) -> bool:
        has_the_name = span.name == use.name or use.kind == "retrieval"
        return span.ended_at is None and span.kind in _KINDS[use.kind] and has_the_name

    place = current_place()
    entered = place.entered if place else None
    while entered and entered.span.ended_at:
        entered = entered.outer
    # What is stood in for may be another kind of step, such as a reranker.
    if entered and (could_be(entered.span) or entered.span.name == use.name):
        return entered.span
    latest = islice(reversed(list(recording.spans.values())), _MOST_SEARCHED)
    candidates = [span for span in latest if could_be(span) and STAND_IN not in span.attributes]
    arguments = snapshot(use.arguments)
    with_the_id = [span for span in candidates if use.call_id and span.call_id == use.call_id]
    with_the_arguments = [span for span in candidates if span.input == arguments]
    return next(iter(with_the_id or with_the_arguments or candidates), None)


def mark(span: Span | None, source: Literal["replayed", "mocked"]) -> None:
    if span is not None:
        span.attributes[STAND_IN] = source


def steps_inside(tool: Span, spans: Iterable[Span], since: datetime | None = None) -> list[Step]:
    """Return the spans inside a tool's, as a cassette keeps them. Parents must come first.

    The call has run ``since`` some time. An earlier span is the framework's, and a replay makes it.
    """
    numbers = {tool.id: ""}
    inside = []
    for span in spans:
        if span.parent_id not in numbers or span is tool:
            continue
        started = span.started_at
        # A coarse clock may give the same time to the call and to its first step, which has ended.
        if since and started and (started < since or (started == since and not span.ended_at)):
            numbers[span.id] = ""
        else:
            numbers[span.id] = str(len(numbers))
            inside.append(span)
    times = sorted({time for span in inside for time in _times_of(span) if time})
    rank = {time: number for number, time in enumerate(times, 1)}

    steps = []
    for span in inside:
        step: Step = snapshot(span)
        step |= {"id": numbers[span.id], "parent_id": numbers[span.parent_id or ""]}
        for (holder, key), time in zip(_places_of_times(step), _times_of(span), strict=True):
            holder[key] = rank.get(time) if time else None
        steps.append({key: value for key, value in step.items() if value not in ("", None)})
    return steps


def spans_of(steps: list[Step], parent_id: str | None, start: datetime) -> list[Span]:
    """Make spans of recorded steps, with new ids, and with times between ``start`` and now."""
    steps = snapshot(steps)
    places = [place for step in steps for place in _places_of_times(step)]
    last = max((holder.get(key) or 0 for holder, key in places), default=0)
    tick = (now() - start) / (last + 1)
    for holder, key in places:
        holder[key] = holder.get(key) and start + tick * holder[key]
    spans = msgspec.convert(steps, list[Span])
    ids = {span.id: new_id() for span in spans}
    for span in spans:
        span.id = ids[span.id]
        span.parent_id = ids.get(span.parent_id or "", parent_id)
        span.attributes.setdefault(STAND_IN, "replayed")
    return spans


def _times_of(span: Span) -> list[datetime | None]:
    return [span.started_at, span.ended_at, *(event.time for event in span.events)]


def _places_of_times(step: Step) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each mapping and key that may hold a time, in the order of ``_times_of``."""
    yield step, "started_at"
    yield step, "ended_at"
    for event in step.get("events", ()):
        yield event, "time"
