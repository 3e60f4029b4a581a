"""The script itself, and the edits that faults are made of."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from heeler._json import as_text
from heeler._schema.spans import TOOL_KINDS, Message, Span, ToolRequest
from heeler._schema.trace import AgentTrace, ToolCall, signature

Period = tuple[datetime, datetime]


@dataclass(eq=False)
class Step:
    """A tool call. Its ``spans`` are its own and those that serve it alone, outermost first."""

    call: ToolCall
    spans: list[Span] = field(default_factory=list)
    request: ToolRequest | None = None
    result: Message | None = None
    moved: bool = False

    @property
    def span(self) -> Span | None:
        return next((span for span in self.spans if span.id == self.call.span_id), None)


@dataclass(eq=False)
class Turn:
    """What the model newly ``heard``, what it ``said``, and the calls that it asked for.

    No message here holds a step's request or result. ``spans`` are the ``model`` call and those
    that serve it alone; ``earlier`` are spans that are listed before them and belong to no turn.
    """

    model: Span | None = None
    heard: list[Message] = field(default_factory=list)
    said: list[Message] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    earlier: list[Span] = field(default_factory=list)
    period: Period | None = None
    """When it was recorded, or for a new turn the moment at which it is put in."""
    home: str | None = None
    """The span under which its calls run."""
    replays: bool = False
    """Its prompt holds the whole conversation so far."""
    dropped: bool = False


@dataclass(eq=False)
class Script:
    """``trace`` is a copy of the original, with the answer, documents and totals as edited."""

    trace: AgentTrace
    turns: list[Turn]
    tail: list[Message] = field(default_factory=list)
    """The messages after the last turn."""
    later: list[Span] = field(default_factory=list)
    steps: dict[int, Step] = field(init=False)
    """The calls that may be edited, by their place among the original's."""

    def turn_of(self, step: Step) -> Turn:
        return next(turn for turn in self.turns if step in turn.steps)

    def loose_spans(self) -> list[Span]:
        return [*(span for turn in self.turns for span in turn.earlier), *self.later]

    def spans(self) -> Iterator[Span]:
        for turn in self.turns:
            yield from turn.earlier
            yield from () if turn.dropped else turn.spans
            yield from (span for step in turn.steps for span in step.spans)
        yield from self.later

    def shape(self) -> list[list[Hashable]]:
        """Return what was called in each turn, and what came of it."""
        calls = ([step.call for step in turn.steps] for turn in self.turns if turn.steps)
        return [[(signature(c), c.status, as_text(c.error or c.output)) for c in t] for t in calls]

    def remove(self, step: Step) -> None:
        """A model call that asked for nothing else goes too."""
        turn = self.turn_of(step)
        turn.steps.remove(step)
        hosts_a_call = any(span.kind in TOOL_KINDS for span in turn.spans)
        turn.dropped = not (turn.steps or hosts_a_call or any(m.tool_calls for m in turn.said))

    def move(self, step: Step, to: Turn) -> None:
        self.remove(step)
        to.steps.append(step)
        step.moved = True

    def swap(self, one: Step, other: Step) -> None:
        first, second = self.turn_of(one).steps, self.turn_of(other).steps
        first[first.index(one)], second[second.index(other)] = other, one
        one.moved = other.moved = True

    def add(self, name: str, arguments: Any, output: Any, *, after: Step | None = None) -> None:
        """Make one more call, in a turn of its own: after a step, or else before the answer."""
        beside = self.turn_of(after) if after else self.turns[-1]
        behind = bool(beside.steps)
        turn = Turn(home=beside.spans[0].parent_id if beside.spans else beside.home)
        if beside.period:
            turn.period = beside.period[behind], beside.period[behind]
        if not behind:
            turn.heard, turn.earlier = beside.heard, beside.earlier
            beside.heard, beside.earlier = [], []
        call = ToolCall(name, arguments, output, id=f"call_{len(self.trace.tool_calls)}_added")
        if beside.model:
            turn.model, turn.replays = _like(beside.model, turn.home), beside.replays
            turn.spans = [turn.model]
        step = Step(call, moved=True)
        if any(other.request for other in self.steps.values()) or (beside.model and beside.said):
            step.request = ToolRequest(name, arguments, call.id)
            step.result = Message("tool", as_text(output), tool_call_id=call.id, name=name)
            step.result.status = None if "tool_errors" in self.trace.gaps else "ok"
        if self.trace.spans and (beside.period or not step.request or self._records_tools()):
            call.span_id = "added-tool"
            ran = Span(id=call.span_id, kind="tool", name=name, input=arguments, output=output)
            step.spans = [replace(ran, call_id=call.id)]
        turn.steps = [step]
        self.turns.insert(self.turns.index(beside) + behind, turn)

    def _records_tools(self) -> bool:
        return any(step.spans for step in self.steps.values())


def _like(model: Span, parent_id: str | None) -> Span:
    """Return a model call that takes as long and costs as much, and asks for a tool."""
    has_to_say = model.finish_reason or model.output_messages is None
    return replace(
        model,
        id="added-model-call",
        parent_id=parent_id,
        output=None,
        finish_reason="tool_calls" if has_to_say else None,
        response_id=None,
        attributes={},
        events=[],
    )
