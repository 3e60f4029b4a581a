"""What a report keeps of a run's course: enough to compare it with others and to draw it."""

from collections.abc import Container
from datetime import datetime

from msgspec import Struct

from heeler._json import as_text
from heeler._schema.trace import AgentTrace
from heeler._text import counted, shorten

MOST_STEPS = 100
_SHOWN_KINDS = ("llm", "retrieval", "guardrail", "memory")
_LONGEST = 300


class Step(Struct, omit_defaults=True, gc=False):
    """A call, a retrieval, or a user's later message. Times are in ms from the start of the run."""

    kind: str
    name: str
    status: str
    input: str | None = None
    output: str | None = None
    iteration: int | None = None
    span_id: str | None = None
    start_ms: float | None = None
    end_ms: float | None = None


def tool_steps_of(trace: AgentTrace) -> list[Step]:
    """Return the first tool calls, with only what tells one run's course from another's."""
    return [
        Step(
            "tool", c.name, c.status, brief_text(c.raw_arguments or c.arguments), None, c.iteration
        )
        for c in trace.tool_calls[:MOST_STEPS]
    ]


def timeline_of(
    trace: AgentTrace, cited: Container[str | None], most: int = MOST_STEPS
) -> list[Step]:
    """Return the steps in order. Of a long run, keep the first, and the spans that are cited."""
    places = {span.id: index for index, span in enumerate(trace.spans)}
    ranked: list[tuple[tuple[int, int], Step]] = []
    latest = -1
    first_call = next((places[span.id] for span in trace.spans if span.kind == "llm"), 0)
    for call in trace.tool_calls:
        arguments, result = call.raw_arguments or call.arguments, call.error or call.output
        step = Step("tool", call.name, call.status, brief_text(arguments), brief_text(result))
        step.iteration, step.span_id = call.iteration, call.span_id
        _time(step, trace, call.started_at, call.ended_at)
        latest = max(latest, places.get(call.span_id or "", -1))  # calls keep their own order
        ranked.append(((latest, 1), step))
    for span in trace.spans:
        if span.kind in _SHOWN_KINDS:
            tokens = span.usage and span.usage.total_tokens
            said = (message.content for message in reversed(span.output_messages or ()))
            output = span.error or next(filter(None, said), None)
            given = counted(tokens, "token") if tokens else span.attributes.get("query")
            step = Step(
                span.kind,
                span.model or span.name,
                span.status,
                brief_text(given),
                brief_text(output),
            )
            step.span_id = span.id
            _time(step, trace, span.started_at, span.ended_at)
            ranked.append(((places[span.id], 0), step))
    for message in trace.messages:
        place = places.get(message.span_id or "", -1)
        if message.role == "user" and place > first_call:  # an earlier one is the input
            ranked.append(((place, -1), Step("user", "", "ok", None, brief_text(message.content))))
    ranked.sort(key=lambda item: item[0])
    steps = [step for _, step in ranked]
    calls = {id(step) for step in [step for step in steps if step.kind == "tool"][:most]}
    later = [s for s in steps[most:] if id(s) in calls or (s.span_id and s.span_id in cited)]
    return steps[:most] + later[: 2 * most]


def brief_text(value: object) -> str | None:
    return None if value is None else shorten(as_text(value), _LONGEST)


def _time(step: Step, trace: AgentTrace, start: datetime | None, end: datetime | None) -> None:
    if trace.started_at and start:
        origin = trace.started_at.timestamp()
        step.start_ms = round((start.timestamp() - origin) * 1000, 1)
        step.end_ms = round((end.timestamp() - origin) * 1000, 1) if end else None
