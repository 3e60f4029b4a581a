"""From a script to a trace again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy

from msgspec.structs import replace

from heeler._assembly.assemble import assemble
from heeler._assembly.outline import Outline
from heeler._assembly.tree import SpanTree
from heeler._schema.spans import Message, Run, Span
from heeler._schema.trace import AgentTrace
from heeler_toolkit._mutation.script.model import Script, Turn
from heeler_toolkit._mutation.script.reading import script_of
from heeler_toolkit._mutation.script.timing import retime


def trace_of(script: Script) -> AgentTrace | None:
    """Use the script up. Return None if its trace would show something other than it says."""
    meant = script.trace
    if not meant.spans:
        return _flat(script)
    trace = assembled(script)
    is_faithful = (
        (trace.input, trace.output) == (meant.input, meant.output)
        and trace.gaps.keys() <= {*meant.gaps, "tool_errors"}
        and trace.status in (meant.status, "ok")
        and len(trace.history) == len(meant.history)
        and list(map(Counter, script_of(trace).shape())) == list(map(Counter, script.shape()))
    )
    return trace if is_faithful else None


def assembled(script: Script) -> AgentTrace:
    meant = script.trace
    _write_prompts(script)
    has_model_calls = any(turn.model for turn in script.turns)
    for iteration, turn in enumerate(turn for turn in script.turns if turn.steps):
        for step in turn.steps:
            if step.moved and step.spans:
                step.spans[0].parent_id = turn.home
            if not has_model_calls and (span := step.span):
                span.iteration = iteration
    retime(script)
    return assemble(
        Run(
            id=meant.id or "",
            spans=list(script.spans()),
            name=meant.name,
            session_id=meant.session_id,
            metadata=meant.metadata,
            latency_ms=meant.total_latency_ms,
            retries=meant.num_retries,
            lists_all_calls="steps" not in meant.gaps,
            gaps=meant.gaps,
        )
    )


def without_history(trace: AgentTrace) -> AgentTrace:
    """Return a later run of a conversation, with no copy in its prompts of the earlier ones."""
    script = script_of(trace)
    first = next((turn for turn in script.turns if turn.model), None)
    if first is None or first.model is None or not any(m.replayed for m in first.heard):
        return trace
    first.heard = first.heard[max(n for n, m in enumerate(first.heard) if m.replayed) + 1 :]
    trace = assembled(script)
    for span in trace.spans:
        span.continues |= span.id == first.model.id
    return trace


def _reply(turn: Turn) -> list[Message]:
    requests = [step.request for step in turn.steps if step.request]
    if not requests:
        return turn.said
    *before, last = turn.said or [Message("assistant")]
    before = [m for m in before if m.content or m.thinking or m.tool_calls]
    return [*before, replace(last, tool_calls=[*last.tool_calls, *requests])]


def _exchanges(script: Script) -> Iterator[tuple[Turn | None, list[Message], list[Message]]]:
    """Yield each turn with the messages that are new to it, and its reply. The rest come last."""
    new: list[Message] = []
    for turn in script.turns:
        new += turn.heard
        if not turn.dropped:
            yield turn, new, _reply(turn)
            new = [step.result for step in turn.steps if step.result]
    yield None, [*new, *script.tail], []


def _write_prompts(script: Script) -> None:
    around_last = Outline(SpanTree(script.trace.spans)).stretches[-1].around_last
    conversation: list[Message] = []
    delivered, opening = 0, None
    for turn, new, reply in _exchanges(script):
        conversation += _as_recorded(new)
        if turn is None or (model := turn.model) is None:
            continue
        if model.input_messages is not None or 0 < delivered < len(conversation):
            model.input_messages = conversation[0 if turn.replays else delivered :]
            model.continues = bool(delivered) and not turn.replays
        if model.output_messages is not None:
            model.output_messages = _as_recorded(reply)
        for wrapper in (span for span in turn.spans if span is not model):
            if _tells_of_tools(wrapper.input_messages):
                wrapper.input_messages = list(conversation)
            if _tells_of_tools(wrapper.output_messages):
                wrapper.output_messages = _as_recorded(reply)
        opening = len(conversation) if opening is None else opening
        conversation += _as_recorded(reply)
        delivered = len(conversation)
    closer = next((span for span in around_last if span.output_messages), None)
    if closer and opening is not None:
        _close(closer, conversation[opening:], conversation[delivered:])


def _close(closer: Span, whole_run: list[Message], unheard: list[Message]) -> None:
    """The span around a run may repeat all that it said, or hold what no prompt came to."""
    if closer.continues:
        closer.output_messages = unheard or None
    elif _tells_of_tools(closer.output_messages):
        closer.output_messages = whole_run


def _tells_of_tools(messages: Sequence[Message] | None) -> bool:
    return any(message.role == "tool" or message.tool_calls for message in messages or ())


def _as_recorded(messages: list[Message]) -> list[Message]:
    return [replace(message, span_id=None, replayed=False) for message in messages]


def _flat(script: Script) -> AgentTrace:
    """Calls that were written by hand ran one after another. Two in one turn need numbers."""
    trace = copy(script.trace)
    is_rearranged = any(step.moved for turn in script.turns for step in turn.steps)
    has_turns = any(call.iteration is not None for call in trace.tool_calls)
    has_turns |= any(len(turn.steps) > 1 for turn in script.turns)
    trace.tool_calls, trace.messages = [], []
    for iteration, (turn, new, reply) in enumerate(_exchanges(script)):
        trace.messages += new
        for step in turn.steps if turn else ():
            call = replace(step.call, iteration=iteration if has_turns else None)
            if call.messages_before is not None:
                call.messages_before = len(trace.messages)
            if is_rearranged:  # or the old times would contradict the new order
                call.started_at = call.ended_at = None
            trace.tool_calls.append(call)
        trace.messages += reply
    return trace
