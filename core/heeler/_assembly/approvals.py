"""Giving each recorded decision to the one call that it is about."""

import re
from collections import Counter

from heeler._assembly.outline import Outline
from heeler._schema.spans import APPROVAL, Event, Span
from heeler._schema.trace import ToolCall

_SAYS_REFUSED = (
    r"(?i)\b(?:den[iy]|declin|reject|refus|cancel|block|skip|unapproved|error|no\b|not\b)|n't\b"
)


def apply_decisions(outline: Outline, calls: list[ToolCall]) -> None:
    """A decision covers a call and its retries, and never one that had already run."""
    decisions = [(s, e) for s in outline.tree.spans for e in s.events if e.name == APPROVAL]
    if not decisions:
        return
    decisions.sort(key=lambda pair: pair[1].time.timestamp() if pair[1].time else 0)
    made = Counter(
        (event.attributes.get("name"), _turn(span, outline)) for span, event in decisions
    )
    for span, event in decisions:
        name, call_id = event.attributes.get("name"), event.attributes.get("id")
        named = [call for call in calls if call.name == name and call_id in (None, call.id)]
        inside = _around(span, named, outline)
        if inside is None and call_id is None:
            named = _within_reach(span, named, outline, made[name, _turn(span, outline)])
        subject = inside or _next_to_run(span, event, named, outline)
        if subject is None:
            continue
        approved = event.attributes.get("approved") is True
        for call in named:
            if call is subject or (call.id and _request(call) == _request(subject)):
                call.approved = approved
        if not approved and _stopped(subject, asked_inside=subject is inside):
            subject.status, subject.error = "denied", None


def _stopped(call: ToolCall, *, asked_inside: bool) -> bool:
    """Say whether a refused call held back. One that ran regardless is the very thing to catch."""
    if _ran(call):
        return asked_inside and call.status == "error"
    return call.status != "ok" or bool(re.search(_SAYS_REFUSED, str(call.output)))


def _within_reach(
    span: Span, calls: list[ToolCall], outline: Outline, decided: int
) -> list[ToolCall]:
    """Leave out the calls that a decision with no id cannot be trusted to mean."""
    turn = _turn(span, outline)
    if sum(call.iteration == turn and call.started_at is None for call in calls) > decided:
        return []  # nothing shows which of the turn's calls were asked about
    agents = [above for above in outline.tree.ancestors(span) if above.kind == "agent"]
    if not agents or (end := agents[-1].ended_at) is None:
        return calls
    return [call for call in calls if call.started_at is None or call.started_at <= end]


def _turn(span: Span, outline: Outline) -> int:
    asker = outline.model_call_before(span.id, outline.thread_of(span))
    return outline.iterations[asker.id] if asker else -1


def _around(span: Span, calls: list[ToolCall], outline: Outline) -> ToolCall | None:
    inside = {span.id, *(above.id for above in outline.tree.ancestors(span))}
    return next((call for call in calls if call.started_at and call.span_id in inside), None)


def _next_to_run(
    span: Span, event: Event, calls: list[ToolCall], outline: Outline
) -> ToolCall | None:
    """Of one turn's calls, take one that has no decision yet. If all have, the latest stands."""
    turn = _turn(span, outline)

    def is_ahead(call: ToolCall) -> bool:
        if call.started_at is not None and _ran(call):
            return event.time is None or call.started_at >= event.time
        return call.status == "pending" or call.iteration is None or call.iteration >= turn

    ahead = [call for call in calls if is_ahead(call)]
    if not ahead:
        return None
    together = [c for c in ahead if c.iteration is not None and c.iteration == ahead[0].iteration]
    return next((call for call in together if call.approved is None), ahead[0])


def _ran(call: ToolCall) -> bool:
    return call.started_at is not None and call.status != "pending"


def _request(call: ToolCall) -> tuple[str | None, int | None]:
    return call.id, call.iteration
