"""What a report keeps of what a run did: enough to compare it with other runs, and to draw it.

A report may hold any number of runs, so each text is shortened and a long run loses steps. A run
that did not pass keeps its whole timeline. One that passed keeps only its tool calls, and the other
steps that were replayed or mocked.
"""

from collections.abc import Container, Iterator
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from heeler._json import as_text
from heeler._schema.spans import TOOL_KINDS, Span
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._text import counted, shorten
from heeler_toolkit._reports.stand_ins import mark_of, recording_of

MOST_STEPS = 100
_LONGEST_TEXT = 300
_SPAN_KINDS_SHOWN = ("llm", "retrieval", "guardrail", "memory")

# The order of steps that belong to one span: the user speaks, the model replies, and tools run.
_USER, _SPAN, _TOOL = range(3)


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
    stand_in: str | None = None
    """It is "replayed" or "mocked" if the step did not really happen."""
    recording: str | None = None
    """The id of the recording that a step is from, if its run is a replay."""


def brief_text(value: object) -> str | None:
    return None if value is None else shorten(as_text(value), _LONGEST_TEXT)


def tool_steps_of(trace: AgentTrace) -> list[Step]:
    """Return the first tool calls, with only what is needed to compare one run with another.

    Other steps are among them if they were replayed or mocked.
    """
    if not any(map(mark_of, trace.spans)):
        return [_tool_step(call) for call in trace.tool_calls[:MOST_STEPS]]
    return [
        replace(step, output=None, span_id=None, start_ms=None, end_ms=None)
        for step in timeline_of(trace, ())
        if step.kind == "tool" or step.stand_in
    ]


def timeline_of(
    trace: AgentTrace, cited: Container[str | None], most: int = MOST_STEPS
) -> list[Step]:
    """Return the steps in order.

    Of a long run, the first ``most`` steps are kept. After those come only the rest of the first
    ``most`` tool calls, and the steps whose span ids are ``cited``, up to twice ``most`` in all.
    The first replayed step and the first mocked one count as cited.
    """
    steps = [step for _, step in sorted(_ranked_steps(trace), key=lambda ranked: ranked[0])]
    calls = sum(step.kind == "tool" for step in steps[:most])
    marks = {None, *(step.stand_in for step in steps[:most])}
    later = []
    for step in steps[most:]:
        if step.kind == "tool" and calls < most:
            calls += 1
            later.append(step)
        elif step.stand_in not in marks or (step.span_id and step.span_id in cited):
            later.append(step)
        marks.add(step.stand_in)
    return steps[:most] + later[: 2 * most]


def _ranked_steps(trace: AgentTrace) -> Iterator[tuple[tuple[int, int], Step]]:
    """Yield each step after its sort key, which starts with its span's position in the trace."""
    positions = {span.id: position for position, span in enumerate(trace.spans)}
    marked = {span.id: span for span in trace.spans if mark_of(span)}
    latest = -1  # calls keep their own order, whatever the order of their spans
    for call in trace.tool_calls:
        step = _tool_step(call)
        step.output = brief_text(call.error or call.output)
        step.span_id = call.span_id
        _set_times(step, call, trace.started_at)
        own_span = marked.get(call.span_id or "")
        if own_span and own_span.kind in TOOL_KINDS:  # or else it is the model call that asked
            _mark(step, own_span, trace)
        latest = max(latest, positions.get(call.span_id or "", -1))
        yield (latest, _TOOL), step
    for span in trace.spans:
        if span.kind in _SPAN_KINDS_SHOWN:
            step = _span_step(span)
            _set_times(step, span, trace.started_at)
            _mark(step, span, trace)
            yield (positions[span.id], _SPAN), step
    first_model_call = next((positions[span.id] for span in trace.spans if span.kind == "llm"), 0)
    for message in trace.messages:
        position = positions.get(message.span_id or "", -1)
        if message.role == "user" and position > first_model_call:  # an earlier one is the input
            yield (position, _USER), Step("user", "", "ok", output=brief_text(message.content))


def _tool_step(call: ToolCall) -> Step:
    arguments = brief_text(call.raw_arguments or call.arguments)
    return Step("tool", call.name, call.status, arguments, iteration=call.iteration)


def _span_step(span: Span) -> Step:
    if span.usage and span.usage.total_tokens:
        input: object = counted(span.usage.total_tokens, "token")
    else:
        input = span.attributes.get("query")
    replies = [message.content for message in span.output_messages or () if message.content]
    output = span.error or (replies[-1] if replies else None)
    name = span.model or span.name
    return Step(
        span.kind, name, span.status, brief_text(input), brief_text(output), span_id=span.id
    )


def _mark(step: Step, span: Span, trace: AgentTrace) -> None:
    step.stand_in = mark_of(span)
    if step.stand_in == "replayed":
        step.recording = recording_of(trace)


def _set_times(step: Step, timed: Span | ToolCall, run_start: datetime | None) -> None:
    if run_start and timed.started_at:
        step.start_ms = _ms_between(run_start, timed.started_at)
        if timed.ended_at:
            step.end_ms = _ms_between(run_start, timed.ended_at)


def _ms_between(start: datetime, end: datetime) -> float:
    return round((end.timestamp() - start.timestamp()) * 1000, 1)
