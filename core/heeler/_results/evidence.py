"""Pointing at the parts of a trace."""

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


class TraceText(NamedTuple):
    """Some text of a trace, and where it stands."""

    where: str
    text: str
    span_id: str | None = None
    location: Location | None = None

    def evidence(self, text: str) -> Evidence:
        """Point at this passage, with a remark on it."""
        return Evidence(self.where, text, self.span_id, self.location)


def at_answer(trace: AgentTrace, text: str | None = None) -> Evidence:
    return answer_of(trace).evidence(quote(trace.output if text is None else text))


def answer_of(trace: AgentTrace) -> TraceText:
    return TraceText("answer", trace.output or "", answer_span(trace), Location("answer"))


def message_at(trace: AgentTrace, position: int) -> TraceText:
    message, location = trace.messages[position], Location("message", position)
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
    places = _places(trace)
    return [places[id(call)].evidence(call_text(call)) for call in calls]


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
    arguments = call.raw_arguments or "?" if call.arguments is None else as_text(call.arguments)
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
    places = _places(trace)
    for position, call in enumerate(trace.tool_calls):
        arguments = {"arguments": call.raw_arguments} if call.arguments is None else call.arguments
        for key, value in arguments.items():
            where = f"{places[id(call)].where}, {call.name}.{key}"
            location = Location("call", position, str(key))
            for text in searchable_texts({key: value}):
                yield TraceText(where, text, call.span_id, location)


def unless_emitted_is_missing(trace: AgentTrace, result: ScoreResult) -> ScoreResult:
    """Return a pass that rests on ``emitted``, if all of that was recorded."""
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
    places = _places(trace)
    results = set()
    for position, call in enumerate([*trace.history, *trace.tool_calls], -len(trace.history)):
        where = f"{places[id(call)].where}, result of {call.name}"
        location = Location("result", position) if position >= 0 else None
        for result in (call.output, call.error):
            if result is not None:
                results.add(text := as_text(result))
                yield TraceText(where, text, call.span_id, location)
    for position, message in enumerate(trace.messages):
        if message.role == "tool" and message.content and message.content not in results:
            yield message_at(trace, position)


def _places(trace: AgentTrace) -> dict[int, TraceText]:
    places = {id(call): TraceText("earlier run", "", call.span_id) for call in trace.history}
    for position, call in enumerate(trace.tool_calls):
        turn = "" if call.iteration is None else f" (turn {call.iteration + 1})"
        where = f"call {position + 1}{turn}"
        places[id(call)] = TraceText(where, "", call.span_id, Location("call", position))
    return places
