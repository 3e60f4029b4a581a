"""Giving each recorded decision of a person to the one call that it is about.

A decision is an ``APPROVAL`` event with a tool's name and perhaps a call's id. It is about the
call whose span it is inside, or else about the next such call to run. It covers that call and its
retries, and never a call that had already run: approving afterwards must not earn a pass.
"""

import re
from collections import Counter

from heeler._assembly.outline import Outline
from heeler._schema.spans import APPROVAL, Event, Span
from heeler._schema.trace import ToolCall

# Left as text, since few runs need it compiled.
_SAYS_REFUSED = (
    r"(?i)\b(?:den[iy]|declin|reject|refus|cancel|block|skip|unapproved|error|no\b|not\b)|n't\b"
)


def apply_decisions(outline: Outline, calls: list[ToolCall]) -> None:
    """Set ``approved`` on the calls that were decided on, and deny those that were held back."""
    decisions = [
        (span, event)
        for span in outline.tree.spans
        for event in span.events
        if event.name == APPROVAL
    ]
    if not decisions:
        return
    decisions.sort(key=lambda pair: pair[1].time.timestamp() if pair[1].time else 0)
    counts = Counter(
        (event.attributes.get("name"), _iteration_before(span, outline))
        for span, event in decisions
    )
    for span, event in decisions:
        name = event.attributes.get("name")
        call_id = event.attributes.get("id")
        candidates = [call for call in calls if call.name == name and call_id in (None, call.id)]
        enclosing = _call_around(span, candidates, outline)
        if enclosing is None and call_id is None:
            count = counts[name, _iteration_before(span, outline)]
            candidates = _candidates_without_id(span, candidates, outline, count)
        subject = enclosing or _next_to_run(span, event, candidates, outline)
        if subject is None:
            continue
        approved = event.attributes.get("approved") is True
        for call in candidates:
            is_retry = call.id and (call.id, call.iteration) == (subject.id, subject.iteration)
            if call is subject or is_retry:
                call.approved = approved
        if not approved and _was_held_back(subject, asked_inside=subject is enclosing):
            subject.status = "denied"
            subject.error = None


def _iteration_before(span: Span, outline: Outline) -> int:
    """Return the index of the last model call before a span, or -1."""
    call = outline.model_call_before(span.id, outline.thread_of(span))
    return outline.iterations[call.id] if call else -1


def _call_around(span: Span, calls: list[ToolCall], outline: Outline) -> ToolCall | None:
    """Return the call, if any, that was running this span."""
    span_ids = {span.id, *(above.id for above in outline.tree.ancestors(span))}
    return next((call for call in calls if call.started_at and call.span_id in span_ids), None)


def _candidates_without_id(
    span: Span, calls: list[ToolCall], outline: Outline, decision_count: int
) -> list[ToolCall]:
    """Leave out the calls that a decision with no id cannot be trusted to mean."""
    iteration = _iteration_before(span, outline)
    untimed = [call for call in calls if call.iteration == iteration and call.started_at is None]
    if len(untimed) > decision_count:
        return []  # nothing shows which of the reply's calls were asked about
    agents = [above for above in outline.tree.ancestors(span) if above.kind == "agent"]
    end = agents[-1].ended_at if agents else None
    if end is None:
        return calls
    return [call for call in calls if call.started_at is None or call.started_at <= end]


def _next_to_run(
    span: Span, event: Event, calls: list[ToolCall], outline: Outline
) -> ToolCall | None:
    """Return the first call still to run. Within one reply, prefer one with no decision yet."""
    iteration = _iteration_before(span, outline)

    def is_still_to_run(call: ToolCall) -> bool:
        if call.started_at is not None and _has_run(call):
            return event.time is None or call.started_at >= event.time
        return call.status == "pending" or call.iteration is None or call.iteration >= iteration

    waiting = [call for call in calls if is_still_to_run(call)]
    if not waiting:
        return None
    first = waiting[0]
    together = [c for c in waiting if c.iteration is not None and c.iteration == first.iteration]
    return next((call for call in together if call.approved is None), first)


def _was_held_back(call: ToolCall, *, asked_inside: bool) -> bool:
    """Say whether a refused call did not go ahead. One that ran anyway must stay visible."""
    if _has_run(call):
        return asked_inside and call.status == "error"
    return call.status != "ok" or bool(re.search(_SAYS_REFUSED, str(call.output)))


def _has_run(call: ToolCall) -> bool:
    return call.started_at is not None and call.status != "pending"
