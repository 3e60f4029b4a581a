"""Making an edited run into a trace again.

Every prompt is written afresh from the exchanges, the spans get the times that they would have
had, and the core assembles them as it does any run. The result is then checked against what was
meant, since a mutant that shows some other fault would be caught for the wrong reason.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from heeler._assembly.assemble import assemble
from heeler._assembly.outline import Outline
from heeler._assembly.tree import SpanTree
from heeler._json import as_text
from heeler._schema.spans import Message, Run, Span
from heeler._schema.trace import AgentTrace, signature
from heeler_toolkit._mutation.editing.from_trace import editable
from heeler_toolkit._mutation.editing.run import EditableRun, Exchange, Period, times_of

_MOMENT = timedelta(milliseconds=1)


def to_trace(run: EditableRun) -> AgentTrace | None:
    """Return the trace, or None if it would not show what was meant. The run is used up."""
    meant = run.trace
    if not meant.spans:
        return _trace_without_spans(run)
    trace = _assembled(run)
    is_faithful = (
        trace.input == meant.input
        and trace.output == meant.output
        and trace.gaps.keys() <= {*meant.gaps, "tool_errors"}
        and trace.status in (meant.status, "ok")
        and len(trace.history) == len(meant.history)
        and _calls_by_exchange(editable(trace)) == _calls_by_exchange(run)
    )
    return trace if is_faithful else None


def without_history(trace: AgentTrace) -> AgentTrace:
    """Return a later run of a conversation, with no copy in its prompts of the earlier ones."""
    run = editable(trace)
    first = next((exchange for exchange in run.exchanges if exchange.model_call), None)
    if first is None or first.model_call is None:
        return trace
    replayed = [index for index, message in enumerate(first.new_messages) if message.replayed]
    if not replayed:
        return trace
    del first.new_messages[: replayed[-1] + 1]
    trace = _assembled(run)
    for span in trace.spans:
        if span.id == first.model_call.id:
            span.continues = True
    return trace


def _calls_by_exchange(run: EditableRun) -> list[Counter[Hashable]]:
    """Return what was called in each exchange, in no order, and what came of it."""
    found: list[Counter[Hashable]] = []
    for exchange in run.exchanges:
        if calls := [step.call for step in exchange.steps]:
            found.append(
                Counter(
                    (signature(call), call.status, as_text(call.error or call.output))
                    for call in calls
                )
            )
    return found


def _assembled(run: EditableRun) -> AgentTrace:
    _write_prompts(run)
    has_model_calls = any(exchange.model_call for exchange in run.exchanges)
    for iteration, exchange in enumerate(each for each in run.exchanges if each.steps):
        for step in exchange.steps:
            if step.moved and step.spans:
                step.spans[0].parent_id = exchange.tool_parent_id
            if step.span and not has_model_calls:
                step.span.iteration = iteration
    _set_times(run)
    meant = run.trace
    return assemble(
        Run(
            id=meant.id or "",
            spans=list(run.spans()),
            name=meant.name,
            session_id=meant.session_id,
            metadata=meant.metadata,
            latency_ms=meant.total_latency_ms,
            retries=meant.num_retries,
            lists_all_calls="steps" not in meant.gaps,
            gaps=meant.gaps,
        )
    )


def _trace_without_spans(run: EditableRun) -> AgentTrace:
    """Write the flat fields directly.

    Calls with no ``iteration`` count as made one after another. So they get one only if they had
    it before, or if two of them are now asked for together.
    """
    trace = copy(run.trace)
    had_iterations = any(call.iteration is not None for call in trace.tool_calls)
    needs_iterations = had_iterations or any(len(each.steps) > 1 for each in run.exchanges)
    is_rearranged = _any_step_moved(run)
    trace.tool_calls = []
    trace.messages = []
    for iteration, (exchange, new_messages, reply) in enumerate(_conversation(run)):
        trace.messages += new_messages
        for step in exchange.steps:
            call = replace(step.call, iteration=iteration if needs_iterations else None)
            if call.messages_before is not None:
                call.messages_before = len(trace.messages)
            if is_rearranged:  # the old times would contradict the new order
                call.started_at = call.ended_at = None
            trace.tool_calls.append(call)
        trace.messages += reply
    return trace


def _any_step_moved(run: EditableRun) -> bool:
    return any(step.moved for exchange in run.exchanges for step in exchange.steps)


class _Messages(NamedTuple):
    """An exchange's messages in full.

    ``new`` starts with the results of the previous exchange's calls, and ``reply`` includes the
    requests for this exchange's calls.
    """

    exchange: Exchange
    new: list[Message]
    reply: list[Message]


def _conversation(run: EditableRun) -> Iterator[_Messages]:
    """Yield each exchange's messages, and last an empty exchange with the messages left over."""
    new: list[Message] = []
    for exchange in run.exchanges:
        new += exchange.new_messages
        if not exchange.dropped:
            yield _Messages(exchange, new, _reply_with_requests(exchange))
            new = [step.result for step in exchange.steps if step.result]
    yield _Messages(Exchange(), new + run.messages_after, [])


def _reply_with_requests(exchange: Exchange) -> list[Message]:
    requests = [step.request for step in exchange.steps if step.request]
    if not requests:
        return exchange.reply
    *earlier, last = exchange.reply or [Message("assistant")]
    earlier = [each for each in earlier if each.content or each.thinking or each.tool_calls]
    return [*earlier, replace(last, tool_calls=last.tool_calls + requests)]


def _write_prompts(run: EditableRun) -> None:
    """Give each span the messages that it would have, in the way in which it had them before."""
    around_last_call = Outline(SpanTree(run.trace.spans)).stretches[-1].around_last
    conversation: list[Message] = []
    seen_by_model = 0  # how much of the conversation the model calls so far have covered
    first_reply_at = None
    for exchange, new_messages, reply in _conversation(run):
        conversation += _as_recorded(new_messages)
        if exchange.model_call is None:
            continue
        _write_prompt(exchange.model_call, conversation, seen_by_model, exchange.has_full_prompt)
        for span in exchange.spans:
            if span is exchange.model_call:
                has_the_reply = span.output_messages is not None
            else:  # a wrapper, which may repeat the model call's messages
                has_the_reply = _mentions_tools(span.output_messages)
                if _mentions_tools(span.input_messages):
                    span.input_messages = list(conversation)
            if has_the_reply:
                span.output_messages = _as_recorded(reply)
        if first_reply_at is None:
            first_reply_at = len(conversation)
        conversation += _as_recorded(reply)
        seen_by_model = len(conversation)

    # The span around a run may hold what came after the last model call, or repeat the whole run.
    outer = next((span for span in around_last_call if span.output_messages), None)
    if outer is None or first_reply_at is None:
        return
    if outer.continues:
        outer.output_messages = conversation[seen_by_model:] or None
    elif _mentions_tools(outer.output_messages):
        outer.output_messages = conversation[first_reply_at:]


def _write_prompt(model_call: Span, conversation: list[Message], seen: int, is_full: bool) -> None:
    """Set a model call's prompt: the whole conversation, or the part after the ``seen`` messages.

    A model call that had no prompt gets one only if nothing else would hold the new messages.
    """
    if model_call.input_messages is not None or 0 < seen < len(conversation):
        model_call.input_messages = list(conversation) if is_full else conversation[seen:]
        model_call.continues = seen > 0 and not is_full


def _mentions_tools(messages: Sequence[Message] | None) -> bool:
    return any(message.role == "tool" or message.tool_calls for message in messages or ())


def _as_recorded(messages: list[Message]) -> list[Message]:
    """Return copies without the fields that assembly sets."""
    return [replace(message, span_id=None, replayed=False) for message in messages]


def _set_times(run: EditableRun) -> None:
    """Move all that comes after an exchange which has grown, appeared or gone."""
    old_ends: list[datetime] = []
    delays = [timedelta()]  # before any exchange, and after each
    for exchange in run.exchanges:
        if period := exchange.period:
            if exchange.dropped:
                new_end = period.start + delays[-1]
            else:
                new_end = _time_exchange(exchange, period, delays[-1])
            old_ends.append(period.end)
            delays.append(new_end - period.end)

    def delayed(time: datetime | None) -> datetime | None:
        return time + delays[bisect_right(old_ends, time)] if time else None

    for span in run.other_spans():
        span.started_at = delayed(span.started_at)
        span.ended_at = delayed(span.ended_at)
        span.events = [replace(event, time=delayed(event.time)) for event in span.events]
    if _any_step_moved(run):
        _stretch_parents(list(run.spans()))


def _time_exchange(exchange: Exchange, period: Period, delay: timedelta) -> datetime:
    """Delay an exchange's spans, start its moved steps after its model call, and return its end."""
    is_new = period.start == period.end and any(step.moved for step in exchange.steps)
    if is_new:
        _start_at(exchange.spans, period.start + delay + _MOMENT)
    else:
        _shift(exchange.spans, delay)
    asked_at = max(times_of(exchange.spans), default=period.start + delay)
    for step in exchange.steps:
        if step.moved:
            _start_at(step.spans, asked_at + _MOMENT)
        else:
            _shift(step.spans, delay)
    end = max([asked_at, *times_of(span for step in exchange.steps for span in step.spans)])
    return end + _MOMENT if is_new else end


def _start_at(spans: Sequence[Span], start: datetime) -> None:
    if times := times_of(spans):
        _shift(spans, start - min(times))
        return
    for span in spans:
        span.started_at = start
        span.ended_at = start + _MOMENT


def _shift(spans: Sequence[Span], by: timedelta) -> None:
    def shifted(time: datetime | None) -> datetime | None:
        return time + by if time else None

    for span in spans:
        span.started_at = shifted(span.started_at)
        span.ended_at = shifted(span.ended_at)
        span.events = [replace(event, time=shifted(event.time)) for event in span.events]


def _stretch_parents(spans: list[Span]) -> None:
    """Stretch each span around those that were moved into it."""
    by_id = {span.id: span for span in spans}
    for span in spans:
        child = span
        while parent := by_id.get(child.parent_id or ""):
            times = times_of([parent, child])
            if len(times) < 4:  # one of the two lacks a start or an end
                break
            if parent.started_at == min(times) and parent.ended_at == max(times):
                break
            parent.started_at = min(times)
            parent.ended_at = max(times)
            child = parent
