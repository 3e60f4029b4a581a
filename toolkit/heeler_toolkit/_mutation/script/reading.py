"""From a trace to its script. The trace is left as it is."""

from collections.abc import Iterable
from copy import copy

from msgspec.structs import replace

from heeler._assembly.conversation import Entry, conversations
from heeler._assembly.outline import Outline
from heeler._assembly.tree import SpanTree
from heeler._schema.spans import TOOL_KINDS, Message, Span
from heeler._schema.trace import AgentTrace
from heeler_toolkit._mutation.script.model import Script, Step, Turn
from heeler_toolkit._mutation.script.requests import without_steps

_WRAPPERS = ("agent", "custom", "prompt")


def script_of(original: AgentTrace) -> Script:
    """A call inside another step, such as a sub-agent's, stays a part of that step."""
    trace = copy(original)
    trace.spans = [replace(span, usage=copy(span.usage)) for span in original.spans]
    steps = {place: Step(copy(call)) for place, call in enumerate(trace.tool_calls)}
    script = _from_spans(trace, steps) if trace.spans else _from_calls(trace, steps)
    placed = {step for turn in script.turns for step in turn.steps}
    script.steps = {place: step for place, step in steps.items() if step in placed}
    return script


def _from_calls(trace: AgentTrace, steps: dict[int, Step]) -> Script:
    entries: list[Entry] = [(message, None) for message in trace.messages]
    messages = without_steps(entries, steps.values(), any_speaker=True)
    turns: dict[object, Turn] = {}
    for step in steps.values():
        key = step if step.call.iteration is None else step.call.iteration
        turns.setdefault(key, Turn()).steps.append(step)
    done = 0
    for turn in turns.values():
        first = turn.steps[0]
        if (position := first.call.messages_before) is not None and position >= done:
            done = position + bool(first.request)
            turn.heard, turn.said = _taken(messages, 0, position), _taken(messages, position, done)
    answered = len(messages) - any(m.role == "assistant" for m in trace.messages[-1:])
    last = Turn(heard=_taken(messages, 0, answered), said=_taken(messages, 0, len(messages)))
    return Script(trace, [*turns.values(), last])


def _taken(messages: list[Message | None], start: int, end: int) -> list[Message]:
    taken = messages[start:end]
    messages[start:end] = [None] * len(taken)
    return [message for message in taken if message]


def _from_spans(trace: AgentTrace, steps: dict[int, Step]) -> Script:
    outline = Outline(tree := SpanTree(trace.spans))
    entries = conversations(outline)[outline.main].entries
    blocks = _Blocks(outline)
    turns = {m.id: Turn(m, spans=blocks.of(m)) for m in outline.threads.get(outline.main, [])}
    own = _assign(steps.values(), turns, outline, blocks)
    script = Script(trace, sorted(turns.values(), key=lambda t: outline.places[_lead(t).id]))
    messages = without_steps(entries, own, any_speaker=False)
    heard: list[Message] = []
    for position, (message, (_, iteration)) in enumerate(zip(messages, entries, strict=True)):
        if message and iteration is None:
            heard.append(message)
        elif message and (turn := turns.get(message.span_id or "")) and turn.model:
            turn.replays |= not turn.model.continues and (
                len(turn.model.input_messages or ()) == position
            )
            turn.heard, turn.said, heard = [*turn.heard, *heard], [*turn.said, message], []
    script.tail = heard
    _place_spans(script, tree)
    return script


def _assign(
    steps: Iterable[Step], turns: dict[str, Turn], outline: Outline, blocks: "_Blocks"
) -> list[Step]:
    """Put each step in the turn that asked for it, or in a new one if none is known to have."""
    ran = {span.id: span for span in outline.tree.spans if span.kind in TOOL_KINDS}
    inner = outline.tree.nearest(lambda span: span.kind == "llm")
    own = []
    for step in steps:
        span, iteration = ran.get(step.call.span_id or ""), step.call.iteration
        if span and (outline.thread_of(span) != outline.main or span.id in inner):
            continue
        if iteration is not None and outline.model_calls:
            turn = turns.get(outline.model_calls[iteration].id)
        elif span:
            turn = turns.setdefault(span.id if iteration is None else f"turn {iteration}", Turn())
        else:
            continue
        if turn and not _is_hosted(step, turn):
            step.spans = blocks.of(span) if span else []
            turn.steps.append(step)
            own.append(step)
    return own


def _is_hosted(step: Step, turn: Turn) -> bool:
    """The provider ran it, so its result is a part of the model's reply."""
    reply = (turn.model and turn.model.output_messages) or ()
    return any(m.role == "tool" and m.tool_call_id == step.call.id for m in reply)


def _lead(turn: Turn) -> Span:
    return turn.model or turn.steps[0].spans[0]


def _place_spans(script: Script, tree: SpanTree) -> None:
    owners: dict[str, Turn] = {}
    for turn in script.turns:
        tools = [span for step in turn.steps for span in step.spans]
        spans = [*turn.spans, *tools]
        owners |= {span.id: turn for span in spans}
        turn.home = (tools or spans)[0].parent_id
        if times := [time for s in spans for time in (s.started_at, s.ended_at) if time]:
            turn.period = min(times), max(times)
    for span in tree.spans:
        if owner := owners.get(span.id):
            owner.earlier, script.later = [*owner.earlier, *script.later], []
        else:
            script.later.append(span)
    if not script.turns:
        script.turns.append(Turn(earlier=script.later, home=tree.tops[0].id))
        script.later = []


class _Blocks:
    """Finds what goes with a step: the spans inside it, and the wrappers that hold nothing else."""

    def __init__(self, outline: Outline) -> None:
        self._tree = tree = outline.tree
        self._inside = {span.id: [span] for span in tree.spans}
        for span in tree.spans:
            for above in tree.ancestors(span):
                self._inside[above.id].append(span)
        self._work = {
            span_id: sum(span.kind not in _WRAPPERS for span in spans)
            for span_id, spans in self._inside.items()
        }

    def of(self, span: Span) -> list[Span]:
        outermost = span
        for above in self._tree.ancestors(span):
            if self._work[above.id] > self._work[span.id]:
                return list(self._inside[outermost.id])
            outermost = above
        return list(self._inside[span.id])  # whatever holds a run's only step is the run itself
