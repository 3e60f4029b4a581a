"""The parts of a trace that checks read, and evidence that points at them.

``replies``, ``emitted`` and ``received`` list a run's texts. ``at_answer`` and ``at_calls`` make
evidence. Every passing check calls them too, so they must stay cheap.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from heeler._json import as_text
from heeler._language.text import searchable_texts
from heeler._results.result import Evidence, Location, ScoreResult, not_recorded, unless_missing
from heeler._schema.trace import AgentTrace, ToolCall, arguments_recorded
from heeler._text import counted, listing, quote, shorten

_OUTCOMES = {
    "ok": "",
    "error": " failed",
    "denied": " was denied",
    "pending": " is awaiting approval",
    "requested": " was asked for, with no result recorded",
}
_ANSWER = Location("answer")


class TraceText(NamedTuple):
    """Some text of a trace, and where it stands."""

    where: str
    text: str
    span_id: str | None = None
    location: Location | None = None

    def evidence(self, text: str) -> Evidence:
        """Point at this text, with a remark on it."""
        return Evidence(self.where, text, self.span_id, self.location)


def at_answer(trace: AgentTrace, text: str | None = None) -> Evidence:
    return answer_of(trace).evidence(quote(trace.output if text is None else text))


def answer_of(trace: AgentTrace) -> TraceText:
    return TraceText("answer", trace.output or "", answer_span(trace), _ANSWER)


def message_at(trace: AgentTrace, position: int) -> TraceText:
    message = trace.messages[position]
    location = Location("message", position)
    return TraceText(f"message {position + 1}", message.content or "", message.span_id, location)


def replies(trace: AgentTrace) -> list[TraceText]:
    """List all that this run said to the user, in order, with its answer last.

    That includes what it said while calling a tool, but not what earlier runs said.
    """
    own = [
        message_at(trace, position)
        for position, message in enumerate(trace.messages)
        if message.role == "assistant" and message.content and not message.replayed
    ]
    if trace.output is None:
        return own
    if own and own[-1].text == trace.output:
        own.pop()
    return [*own, answer_of(trace)]


def position_of(trace: AgentTrace, reply: TraceText) -> int:
    """Return a reply's place among the messages. An answer that is in none comes after all."""
    if reply.location and reply.location.position is not None:
        return reply.location.position
    position = _position_of_answer(trace)
    return sys.maxsize if position is None else position


def answer_span(trace: AgentTrace) -> str | None:
    position = _position_of_answer(trace)
    return None if position is None else trace.messages[position].span_id


def _position_of_answer(trace: AgentTrace) -> int | None:
    for position in reversed(range(len(trace.messages))):
        message = trace.messages[position]
        if message.role == "assistant" and message.content == trace.output:
            return position
    return None


def at_calls(trace: AgentTrace, calls: Iterable[ToolCall]) -> list[Evidence]:
    """Point at calls of a trace, or of its history. Two calls may be equal, so ids are compared."""
    positions = {id(call): position for position, call in enumerate(trace.tool_calls)}
    evidence = []
    for call in calls:
        position = positions.get(id(call))
        location = None if position is None else Location("call", position)
        evidence.append(Evidence(_where(call, position), call_text(call), call.span_id, location))
    return evidence


def at_call(trace: AgentTrace, call: ToolCall, text: str | None = None) -> Evidence:
    [evidence] = at_calls(trace, [call])
    return evidence if text is None else evidence._replace(text=text)


def evidence_as_json(evidence: Evidence) -> dict[str, Any]:
    """Return evidence as it is written in JSON."""
    data = evidence._asdict()
    if location := data.pop("location"):
        data["location"] = location._asdict()
    return data


def call_text(call: ToolCall) -> str:
    """Show a call and its outcome, as in ``refund({"order":7}) was denied``."""
    arguments = (call.raw_arguments or "?") if call.arguments is None else as_text(call.arguments)
    error = f": {quote(call.error, 100)}" if call.error else ""
    return f"{call.names[-1]}({shorten(arguments)}){_OUTCOMES[call.status]}{error}"


def trajectory(trace: AgentTrace) -> str:
    """Say what was called, such as ``the run called search, book``."""
    names = [call.name for call in trace.tool_calls]
    return f"the run called {listing(names)}" if names else "the run called no tool"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count) or counted(count, "time")


def emitted(trace: AgentTrace) -> Iterator[TraceText]:
    """Yield all that the agent let out: its answer, its other replies, and its tool arguments."""
    for reply in reversed(replies(trace)):
        yield from (reply._replace(text=text) for text in searchable_texts(reply.text))
    for position, call in enumerate(trace.tool_calls):
        arguments = {"arguments": call.raw_arguments} if call.arguments is None else call.arguments
        for key, value in arguments.items():
            where = f"{_where(call, position)}, {call.name}.{key}"
            location = Location("call", position, str(key))
            for text in searchable_texts({key: value}):
                yield TraceText(where, text, call.span_id, location)


def unless_emitted_is_missing(trace: AgentTrace, result: ScoreResult) -> ScoreResult:
    """Make a pass that rests on ``emitted`` inconclusive, unless all of that was recorded."""
    if trace.output is None:
        return not_recorded(trace, "output", "no answer was recorded")
    if not all(map(arguments_recorded, trace.tool_calls)):
        return not_recorded(trace, "arguments", "some tool arguments were not recorded")
    return unless_missing(trace, result, "steps", "arguments", "output")


def received(trace: AgentTrace) -> Iterator[TraceText]:
    """Yield what reached the agent from outside the conversation: documents and tool results."""
    documents = {document.content: document.span_id for document in trace.documents}
    texts = dict.fromkeys([*trace.retrieved_context, *documents])
    for number, text in enumerate(filter(None, texts), 1):
        yield TraceText(f"document {number}", text, documents.get(text))
    results = set()
    earlier = [(None, call) for call in trace.history]
    for position, call in (*earlier, *enumerate(trace.tool_calls)):
        where = f"{_where(call, position)}, result of {call.name}"
        location = None if position is None else Location("result", position)
        for result in (call.output, call.error):
            if result is not None:
                text = as_text(result)
                results.add(text)
                yield TraceText(where, text, call.span_id, location)
    for position, message in enumerate(trace.messages):
        if message.role == "tool" and message.content and message.content not in results:
            yield message_at(trace, position)


def _where(call: ToolCall, position: int | None) -> str:
    """Name a call for people. A call of the trace's history has no position."""
    if position is None:
        return "earlier run"
    if call.iteration is None:
        return f"call {position + 1}"
    return f"call {position + 1} (model call {call.iteration + 1})"
