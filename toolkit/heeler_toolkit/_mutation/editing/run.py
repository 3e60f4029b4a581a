"""A run as a list of exchanges with the model, and the edits that faults are made of.

An edit changes only the one place that holds a fact here. Prompts and times are worked out again
when the run is made into a trace.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from heeler._json import as_text, parse_json
from heeler._schema.spans import TOOL_KINDS, Message, Span, ToolRequest
from heeler._schema.trace import AgentTrace, ToolCall

_SHORTEST_QUOTE = 20  # characters; a shorter text may be inside another by chance
_USAGE_FIELDS = (
    "input_tokens", "output_tokens", "total_tokens", "cache_read_tokens", "cache_write_tokens",
    "reasoning_tokens", "cost_usd",
)  # fmt: skip
_TRACE_TOTALS = ("input_tokens", "output_tokens", "total_tokens", "total_cost_usd")


class Period(NamedTuple):
    start: datetime
    end: datetime


@dataclass(eq=False)
class ToolStep:
    """A tool call, with all that records it."""

    call: ToolCall
    spans: list[Span] = field(default_factory=list)
    """Its own span, those inside it, and the wrappers that hold nothing else; outermost first."""
    request: ToolRequest | None = None
    result: Message | None = None
    moved: bool = False
    """It is new or in a new place, so it needs new times."""

    @property
    def span(self) -> Span | None:
        return next((span for span in self.spans if span.id == self.call.span_id), None)


@dataclass(eq=False)
class Exchange:
    """One model call, which the source may not have recorded, and the tool calls that it asked for.

    No message here holds a step's request or result, since the step itself does.
    """

    model_call: Span | None = None
    new_messages: list[Message] = field(default_factory=list)
    """What the prompt adds to the conversation, such as a user's message."""
    reply: list[Message] = field(default_factory=list)
    steps: list[ToolStep] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    """The model call, the spans inside it, and the wrappers that hold nothing else."""
    spans_before: list[Span] = field(default_factory=list)
    """The spans that come just before these, and belong to no exchange."""
    period: Period | None = None
    """When it was recorded. For a new exchange, the moment at which it is put in."""
    tool_parent_id: str | None = None
    """The span under which its tools run."""
    has_full_prompt: bool = False
    """Its prompt holds the whole conversation so far, and not only what is new."""
    dropped: bool = False


@dataclass(eq=False)
class EditableRun:
    trace: AgentTrace
    """A copy of the original, with the answer, documents and totals as edited."""
    exchanges: list[Exchange]
    messages_after: list[Message] = field(default_factory=list)
    spans_after: list[Span] = field(default_factory=list)
    steps: dict[int, ToolStep] = field(default_factory=dict)
    """The calls that may be edited, by their positions in the original's ``tool_calls``."""

    def spans(self) -> Iterator[Span]:
        for exchange in self.exchanges:
            yield from exchange.spans_before
            if not exchange.dropped:
                yield from exchange.spans
            for step in exchange.steps:
                yield from step.spans
        yield from self.spans_after

    def other_spans(self) -> list[Span]:
        """Return the spans that belong to no exchange, such as the one around the whole run."""
        before = [span for exchange in self.exchanges for span in exchange.spans_before]
        return before + self.spans_after

    def exchange_of(self, step: ToolStep) -> Exchange:
        return next(exchange for exchange in self.exchanges if step in exchange.steps)

    def drop(self, position: int) -> None:
        """Leave a call out, and its result wherever that is repeated."""
        step = self.steps[position]
        self._replace_in_state(as_text(step.call.output), "")
        self._take_out(step)

    def ask_together(self, first: int, second: int) -> None:
        """Have the model call that asked for the first call ask for the second as well."""
        step = self.steps[second]
        self._take_out(step)
        self.exchange_of(self.steps[first]).steps.append(step)
        step.moved = True

    def _take_out(self, step: ToolStep) -> None:
        """Remove a step from its exchange. A model call that asked for nothing else goes too."""
        exchange = self.exchange_of(step)
        exchange.steps.remove(step)
        hosts_a_tool = any(span.kind in TOOL_KINDS for span in exchange.spans)
        asks_for_more = exchange.steps or any(message.tool_calls for message in exchange.reply)
        exchange.dropped = not (hosts_a_tool or asks_for_more)

    def swap(self, first: int, second: int) -> None:
        """Have two calls of different exchanges change places."""
        first_step = self.steps[first]
        second_step = self.steps[second]
        earlier = self.exchange_of(first_step).steps
        later = self.exchange_of(second_step).steps
        earlier[earlier.index(first_step)] = second_step
        later[later.index(second_step)] = first_step
        first_step.moved = second_step.moved = True

    def add(self, name: str, arguments: Any, output: Any, *, after: int | None = None) -> None:
        """Make one more call, in an exchange of its own: after a call, or before the answer."""
        neighbour = self.exchanges[-1] if after is None else self.exchange_of(self.steps[after])
        exchange = self._insert_exchange(neighbour)
        call = ToolCall(name, arguments, output, id=f"call_{len(self.trace.tool_calls)}_added")
        step = ToolStep(call, moved=True)
        exchange.steps.append(step)
        # The new call is recorded in the ways in which the source records its other calls.
        records_requests = any(other.request for other in self.steps.values())
        if records_requests or (neighbour.model_call and neighbour.reply):
            step.request = ToolRequest(name, arguments, call.id)
            step.result = Message("tool", as_text(output), tool_call_id=call.id, name=name)
            step.result.status = None if "tool_errors" in self.trace.gaps else "ok"
        records_tool_spans = any(other.spans for other in self.steps.values())
        if self.trace.spans and (records_tool_spans or neighbour.period or not step.request):
            call.span_id = "added-tool"
            span = Span(id=call.span_id, kind="tool", name=name, input=arguments, output=output)
            span.call_id = call.id
            step.spans.append(span)

    def _insert_exchange(self, neighbour: Exchange) -> Exchange:
        """Add an exchange that is recorded as its neighbour is.

        It goes after a neighbour that has tool calls, and before a neighbour that has none.
        """
        parent_id = neighbour.spans[0].parent_id if neighbour.spans else neighbour.tool_parent_id
        exchange = Exchange(tool_parent_id=parent_id)
        if neighbour.model_call:
            exchange.model_call = _model_call_like(neighbour.model_call, parent_id)
            exchange.spans = [exchange.model_call]
            exchange.has_full_prompt = neighbour.has_full_prompt
        if neighbour.period:
            moment = neighbour.period.end if neighbour.steps else neighbour.period.start
            exchange.period = Period(moment, moment)
        index = self.exchanges.index(neighbour)
        if neighbour.steps:
            index += 1
        else:  # what led up to the neighbour now leads up to the new exchange
            exchange.new_messages = neighbour.new_messages
            exchange.spans_before = neighbour.spans_before
            neighbour.new_messages = []
            neighbour.spans_before = []
        self.exchanges.insert(index, exchange)
        return exchange

    def set_arguments(self, position: int, arguments: dict[str, Any]) -> None:
        step = self.steps[position]
        for span in step.spans:
            if span.id == step.call.span_id or parse_json(span.input) == step.call.arguments:
                span.input = arguments
        step.call.arguments = arguments
        if step.request:
            step.request = replace(step.request, arguments=arguments)

    def set_result(self, position: int, result: Any) -> None:
        step = self.steps[position]
        if step.call.output is not None:
            old = as_text(step.call.output)
            _replace_in_outputs(step.spans, old, as_text(result))
            self._replace_in_state(old, as_text(result))
        step.call.output = result
        if step.span:
            step.span.output = result
        if step.result:
            step.result = replace(step.result, content=as_text(result))

    def _replace_in_state(self, old: str, new: str) -> None:
        """Replace a result in a framework's own spans, whose state may hold every result."""
        for span in self.other_spans():
            if span.kind == "custom" and span.output != self.trace.output:
                span.output = _replaced(span.output, old, new)

    def fail(self, position: int, error: str) -> None:
        """Make a call fail. Whatever the tool did inside, such as a retrieval, did not happen."""
        self.set_result(position, error)
        step = self.steps[position]
        _mark_failed(step.call, error)
        if span := step.span:
            _mark_failed(span, error)
            inside = _ids_inside(span, step.spans)
            step.spans = [other for other in step.spans if other.id not in inside]
        if step.result and (step.result.status or "tool_errors" not in self.trace.gaps):
            step.result.status = "error"

    def set_answer(self, answer: str) -> None:
        old = self.trace.output or ""
        self.trace.output = answer
        answering = [each for each in self.exchanges if each.reply and not each.steps]
        last = (answering or self.exchanges)[-1]
        _replace_in_outputs(last.spans + self.other_spans(), old, answer)
        for messages in (last.reply, self.messages_after):
            for index, message in enumerate(messages):
                if message.role == "assistant":
                    messages[index] = _replaced_in_message(message, old, answer)

    def set_document(self, old: str, new: str) -> None:
        """Replace a retrieved document, also in prompts and in the result that fetched it."""
        trace = self.trace
        trace.retrieved_context = _replaced(trace.retrieved_context, old, new)
        trace.documents = [
            replace(document, content=_replaced(document.content, old, new))
            for document in trace.documents
        ]
        for span in self.spans():
            if (documents := span.attributes.get("documents")) is not None:
                span.attributes = span.attributes | {"documents": _replaced(documents, old, new)}
        for exchange in self.exchanges:
            exchange.new_messages = [
                _replaced_in_message(message, old, new) for message in exchange.new_messages
            ]
        for position, step in self.steps.items():
            result = _replaced(step.call.output, old, new)
            if result != step.call.output:
                self.set_result(position, result)

    def add_instruction(self, text: str) -> None:
        self.exchanges[0].new_messages.insert(0, Message("system", text))

    def multiply_usage(self, factor: int) -> None:
        for span in self.spans():
            if span.usage:
                _multiply(span.usage, _USAGE_FIELDS, factor)
        _multiply(self.trace, _TRACE_TOTALS, factor)


def _model_call_like(model_call: Span, parent_id: str | None) -> Span:
    """Return a model call that takes as long and costs as much, and asks for a tool."""
    needs_a_finish_reason = model_call.finish_reason or model_call.output_messages is None
    return replace(
        model_call,
        id="added-model-call",
        parent_id=parent_id,
        output=None,
        finish_reason="tool_calls" if needs_a_finish_reason else None,
        response_id=None,
        attributes={},
        events=[],
    )


def _mark_failed(record: Span | ToolCall, error: str) -> None:
    record.status = "error"
    record.output = None
    record.error = error


def _ids_inside(outer: Span, spans: list[Span]) -> set[str]:
    ids = {outer.id}
    while children := {span.id for span in spans if span.parent_id in ids} - ids:
        ids |= children
    return ids - {outer.id}


def _multiply(record: object, fields: Iterable[str], factor: int) -> None:
    for name in fields:
        if figure := getattr(record, name):
            setattr(record, name, figure * factor)


def _replace_in_outputs(spans: Iterable[Span], old: str, new: str) -> None:
    for span in spans:
        span.output = _replaced(span.output, old, new)
        if span.output_messages:
            span.output_messages = [
                _replaced_in_message(message, old, new) for message in span.output_messages
            ]


def _replaced_in_message(message: Message, old: str, new: str) -> Message:
    # Structured output may travel as the arguments of a call.
    requests = [
        replace(request, arguments=_replaced(request.arguments, old, new))
        for request in message.tool_calls
    ]
    return replace(message, content=_replaced(message.content, old, new), tool_calls=requests)


def _replaced(value: Any, old: str, new: str) -> Any:
    """Return a value with new text in place of the old, at any depth, and in JSON text too."""
    if value is None:
        return None
    parsed = parse_json(value)
    if value == old or parsed == parse_json(old):
        return new
    changed: Any
    if isinstance(parsed, dict):
        changed = {key: _replaced(item, old, new) for key, item in parsed.items()}
    elif isinstance(parsed, list):
        changed = [_replaced(item, old, new) for item in parsed]
    elif isinstance(value, str) and len(old) >= _SHORTEST_QUOTE:
        return value.replace(old, new)
    else:
        return value
    if changed == parsed:
        return value
    return as_text(changed) if isinstance(value, str) else changed


def times_of(spans: Iterable[Span]) -> list[datetime]:
    """Return every start and end that the spans have."""
    return [time for span in spans for time in (span.started_at, span.ended_at) if time]
