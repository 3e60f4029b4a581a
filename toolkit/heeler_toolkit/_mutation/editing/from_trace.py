"""Splitting a trace into exchanges that can be edited. The trace itself is left as it is.

Only the main conversation is split. A call inside another step, such as a sub-agent's, stays a
part of that step, and a call that the provider ran stays a part of the model's reply. A trace
with no spans, such as one written by hand, is split by its calls' ``iteration``.
"""

from collections import defaultdict
from collections.abc import Iterable
from copy import copy

from msgspec.structs import replace

from heeler._assembly.conversation import Conversation, Entry, conversations
from heeler._assembly.outline import Outline
from heeler._assembly.requests import Request, requests_in
from heeler._assembly.tree import SpanTree
from heeler._schema.spans import TOOL_KINDS, Message, Span, ToolRequest
from heeler._schema.trace import AgentTrace, ToolCall, signature
from heeler_toolkit._mutation.editing.run import EditableRun, Exchange, Period, ToolStep, times_of

_WRAPPER_KINDS = ("agent", "custom", "prompt")


def editable(original: AgentTrace) -> EditableRun:
    """Return a copy of a trace as a run that can be edited."""
    trace = copy(original)
    trace.spans = [replace(span, usage=copy(span.usage)) for span in original.spans]
    steps = [ToolStep(copy(call)) for call in trace.tool_calls]
    run = _split_by_spans(trace, steps) if trace.spans else _split_by_calls(trace, steps)
    placed = {step for exchange in run.exchanges for step in exchange.steps}
    run.steps = {position: step for position, step in enumerate(steps) if step in placed}
    return run


def _split_by_calls(trace: AgentTrace, steps: list[ToolStep]) -> EditableRun:
    """Split a trace that has no spans. Calls with the same ``iteration`` share an exchange."""
    entries: list[Entry] = [(message, None) for message in trace.messages]
    messages = _move_into_steps(entries, steps, has_model_calls=False)
    exchanges: dict[object, Exchange] = {}
    for step in steps:
        key = step if step.call.iteration is None else step.call.iteration
        exchanges.setdefault(key, Exchange()).steps.append(step)

    def between(start: int, end: int) -> list[Message]:
        return [message for message in messages[start:end] if message]

    used = 0  # how many messages have been given to an exchange
    for exchange in exchanges.values():
        first = exchange.steps[0]
        asked_at = first.call.messages_before
        if asked_at is not None and asked_at >= used:
            exchange.new_messages = between(used, asked_at)
            used = asked_at + 1 if first.request else asked_at
            exchange.reply = between(asked_at, used)
    answered_at = len(messages)
    if used < answered_at and trace.messages[-1].role == "assistant":
        answered_at -= 1
    answer = Exchange(
        new_messages=between(used, answered_at), reply=between(answered_at, len(messages))
    )
    return EditableRun(trace, [*exchanges.values(), answer])


def _split_by_spans(trace: AgentTrace, steps: list[ToolStep]) -> EditableRun:
    """Split a trace into an exchange for each model call of its main conversation."""
    outline = Outline(SpanTree(trace.spans))
    entries = conversations(outline)[outline.main].entries
    groups = _SpanGroups(outline.tree)
    exchanges = {
        model_call.id: Exchange(model_call, spans=groups.around(model_call))
        for model_call in outline.threads.get(outline.main, [])
    }
    placed = _place_steps(steps, exchanges, outline, groups)
    in_order = sorted(exchanges.values(), key=lambda each: outline.places[_first_span(each).id])
    run = EditableRun(trace, in_order)
    messages = _move_into_steps(entries, placed, has_model_calls=True)
    waiting: list[Message] = []  # for the next model call to reply to
    for position, (message, (_, iteration)) in enumerate(zip(messages, entries, strict=True)):
        if message is None:
            continue
        exchange = exchanges.get(message.span_id or "")
        if iteration is None:
            waiting.append(message)
        elif exchange and exchange.model_call:
            prompt = exchange.model_call.input_messages or ()
            if len(prompt) == position and not exchange.model_call.continues:
                exchange.has_full_prompt = True
            exchange.new_messages += waiting
            exchange.reply.append(message)
            waiting = []
    run.messages_after = waiting
    _place_other_spans(run, outline.tree)
    return run


def _first_span(exchange: Exchange) -> Span:
    return exchange.model_call or exchange.steps[0].spans[0]


class _SpanGroups:
    """Finds the spans that must move, or go, with a model call or a tool call."""

    def __init__(self, tree: SpanTree) -> None:
        self._tree = tree
        self._subtrees = {span.id: [span] for span in tree.spans}
        for span in tree.spans:
            for ancestor in tree.ancestors(span):
                self._subtrees[ancestor.id].append(span)
        self._work_inside = {
            span_id: sum(span.kind not in _WRAPPER_KINDS for span in spans)
            for span_id, spans in self._subtrees.items()
        }

    def around(self, span: Span) -> list[Span]:
        """Return a span, those inside it, and the wrappers that hold nothing else."""
        outermost = span
        for ancestor in self._tree.ancestors(span):
            if self._work_inside[ancestor.id] > self._work_inside[span.id]:
                return list(self._subtrees[outermost.id])
            outermost = ancestor
        return list(self._subtrees[span.id])  # what wraps a run's only step is the run itself


def _place_steps(
    steps: list[ToolStep], exchanges: dict[str, Exchange], outline: Outline, groups: _SpanGroups
) -> list[ToolStep]:
    """Put each step in the exchange that asked for it, and return those that were placed.

    If no model call is known to have asked for a step, an exchange is added for it.
    """
    tool_spans = {span.id: span for span in outline.tree.spans if span.kind in TOOL_KINDS}
    inside_a_model_call = outline.tree.nearest(lambda span: span.kind == "llm")
    placed = []
    for step in steps:
        span = tool_spans.get(step.call.span_id or "")
        iteration = step.call.iteration
        if span and (outline.thread_of(span) != outline.main or span.id in inside_a_model_call):
            continue
        if iteration is not None and outline.model_calls:
            exchange = exchanges.get(outline.model_calls[iteration].id)
        elif span:
            key = span.id if iteration is None else f"iteration {iteration}"
            exchange = exchanges.setdefault(key, Exchange())
        else:
            continue
        if exchange and not _was_run_by_the_provider(step.call, exchange.model_call):
            step.spans = groups.around(span) if span else []
            exchange.steps.append(step)
            placed.append(step)
    return placed


def _was_run_by_the_provider(call: ToolCall, model_call: Span | None) -> bool:
    if model_call is None:
        return False
    reply = model_call.output_messages or ()
    return any(message.role == "tool" and message.tool_call_id == call.id for message in reply)


def _place_other_spans(run: EditableRun, tree: SpanTree) -> None:
    """Note when and where each exchange ran, and put each other span before the next exchange."""
    owners: dict[str, Exchange] = {}
    for exchange in run.exchanges:
        tool_spans = [span for step in exchange.steps for span in step.spans]
        spans = exchange.spans + tool_spans
        owners |= {span.id: exchange for span in spans}
        exchange.tool_parent_id = (tool_spans or spans)[0].parent_id
        if times := times_of(spans):
            exchange.period = Period(min(times), max(times))
    waiting: list[Span] = []
    for span in tree.spans:
        if span.id in owners:
            owners[span.id].spans_before += waiting
            waiting = []
        else:
            waiting.append(span)
    if run.exchanges:
        run.spans_after = waiting
    else:
        run.exchanges.append(Exchange(spans_before=waiting, tool_parent_id=tree.tops[0].id))


def _move_into_steps(
    entries: list[Entry], steps: Iterable[ToolStep], *, has_model_calls: bool
) -> list[Message | None]:
    """Give each step its request and its result, and return the messages without them.

    A result's place holds None, so that the other messages keep their positions.
    """
    conversation = Conversation()
    conversation.entries = entries
    as_written = (request for message, _ in entries for request in message.tool_calls)
    open_requests: dict[str, list[tuple[Request, ToolRequest]]] = defaultdict(list)
    for request, written in zip(requests_in(conversation, None), as_written, strict=True):
        if not request.replayed and (request.call.iteration is not None or not has_model_calls):
            open_requests[written.name].append((request, written))
    moved_results = set()
    moved_requests = set()
    # Where one request was tried again, it belongs to the attempt that the model was told of.
    for step in sorted(steps, key=lambda step: step.call.status == "error"):
        candidates = open_requests[step.call.name]
        index = _best_match(step.call, [request.call for request, _ in candidates])
        if index is not None:
            request, step.request = candidates.pop(index)
            step.result = request.result
            step.call.messages_before = request.call.messages_before
            moved_results.add(id(step.result))
            moved_requests.add((request.call.messages_before, id(step.request)))
    remaining: list[Message | None] = []
    for position, (message, _) in enumerate(entries):
        kept = [each for each in message.tool_calls if (position, id(each)) not in moved_requests]
        remaining.append(
            None if id(message) in moved_results else replace(message, tool_calls=kept)
        )
    return remaining


def _best_match(call: ToolCall, requested: list[ToolCall]) -> int | None:
    """Return which request a call answers: by its id, else by its arguments, else the first."""
    mismatches = {}
    for index, request in enumerate(requested):
        ids_conflict = request.id and call.id and request.id != call.id
        if call.messages_before in (None, request.messages_before) and not ids_conflict:
            mismatches[index] = (request.id != call.id, signature(request) != signature(call))
    return min(mismatches, key=lambda index: mismatches[index], default=None)
