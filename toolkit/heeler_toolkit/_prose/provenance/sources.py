"""All that an agent was given: prompts, documents and results, and the order in which they came.

A prompt often has retrieved text pasted into it. That is taken out, so that a document's words are
never taken for the user's. The agent's own replies are no source.

``sources`` lists them by kind. A ``Timeline`` orders them in time, and adds what only spans record.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate
from math import inf
from typing import Literal, NamedTuple

from heeler._json import as_text
from heeler._results.evidence import at_calls
from heeler._results.result import Location
from heeler._schema.trace import AgentTrace, Document, ToolCall, finished_before
from heeler_toolkit._prose.provenance.values import texts_holding, value_key

_LEAST_PASTED = 30  # characters; a shorter text may be in a prompt by chance
_STORE_KINDS = ("memory", "database", "api")


class Source(NamedTuple):
    """Some text that reached the agent, and what is known of when it did."""

    kind: Literal["system", "user", "document", "result"]
    where: str
    text: str
    span_id: str | None = None
    call: ToolCall | None = None
    position: int = -1
    """Its index among the messages, or for a result among the run's calls. -1 is before all."""
    arrived_at: datetime | None = None
    document: int | None = None
    """Which of the trace's documents it is, in a ``Timeline``."""

    @property
    def location(self) -> Location | None:
        if self.position < 0:
            return None
        return Location("message" if self.call is None else "result", self.position)

    @property
    def trusted(self) -> bool:
        return self.kind in ("system", "user")

    def precedes(self, call: ToolCall, position: int) -> bool:
        """Say whether the agent had this when it asked for ``call``, at that place in the run."""
        if self.arrived_at is not None and call.started_at is not None:
            return self.arrived_at <= call.started_at
        if self.position < 0:
            return True
        if self.call is None:
            return call.messages_before is None or self.position < call.messages_before
        return self.call is not call and finished_before(
            self.call, call, listed_first=self.position < position
        )


def sources(trace: AgentTrace) -> list[Source]:
    """List what the agent was given: the user's and system's words, documents, then results."""
    return [*prompts(trace), *documents(trace), *results(trace)]


def prompts(trace: AgentTrace) -> list[Source]:
    """List the user's and the system's own words."""
    found = []
    for position, message in enumerate(trace.messages):
        if message.content and message.role in ("system", "user"):
            where = f"message {position + 1}"
            found.append(
                Source(message.role, where, message.content, message.span_id, None, position)
            )
    if trace.input and all(source.text != trace.input for source in found):
        found.append(Source("user", "input", trace.input))
    return _without_pasted(found, list(documents(trace)))


def documents(trace: AgentTrace) -> Iterator[Source]:
    """Yield each distinct text that was retrieved."""
    span_ids = {document.content: document.span_id for document in reversed(trace.documents)}
    texts = dict.fromkeys([*trace.retrieved_context, *(d.content for d in trace.documents)])
    ends = {span.id: span.ended_at for span in trace.spans} if span_ids else {}
    for number, text in enumerate(filter(None, texts), 1):
        span_id = span_ids.get(text)
        yield Source(
            "document", f"document {number}", text, span_id, arrived_at=ends.get(span_id or "")
        )


def results(trace: AgentTrace) -> Iterator[Source]:
    """Yield what each call gave, in earlier runs too, and any result whose call is not known."""
    calls = [*trace.history, *trace.tool_calls]
    seen = set()
    places = zip(calls, at_calls(trace, calls), strict=True)
    for position, (call, place) in enumerate(places, start=-len(trace.history)):
        parts = (as_text(part) for part in (call.output, call.error) if part is not None)
        for text in dict.fromkeys(parts):  # a result that reports a failure is its error too
            seen.add(text)
            where = f"{place.where}, result of {call.name}"
            yield Source("result", where, text, call.span_id, call, max(position, -1))
    for position, message in enumerate(trace.messages):
        if message.role == "tool" and message.content and message.content not in seen:
            where = f"message {position + 1}"
            yield Source("result", where, message.content, message.span_id, None, position)


class _Time(NamedTuple):
    """When a source arrived, as a key to sort by."""

    messages_before: float
    calls_before: int
    """It is -1 for a result of an earlier run, and -2 for a message."""
    rank: int
    """A call's result is 0. Documents are -1 if they came before it, and 1 if it fetched them."""


class Timeline:
    """A run's ``sources`` in order of arrival. What a tool fetched is tied to its call."""

    def __init__(self, trace: AgentTrace) -> None:
        self._messages_before = _messages_before_each_call(trace)
        starts = (c.started_at.timestamp() if c.started_at else inf for c in trace.tool_calls)
        self._started = list(accumulate(starts, max))
        fetched = _with_their_calls(trace, [*_retrievals(trace), *_read_from_stores(trace)])
        found = [*_instructions(trace), *prompts(trace), *fetched, *results(trace)]
        self.sources = sorted(found, key=self._time)
        self._times = [self._time(source) for source in self.sources]

    def count_before(self, position: int) -> int:
        """Return how many sources came before a call's result. The call saw no later one."""
        return bisect_left(self._times, _Time(self._messages_before[position], position, 0))

    def _time(self, source: Source) -> _Time:
        if source.call and source.position >= 0:
            rank = 1 if source.kind == "document" else 0
            return _Time(self._messages_before[source.position], source.position, rank)
        if source.call:  # of an earlier run
            count = source.call.messages_before
            return _Time(min(-1 if count is None else count, self._messages_before[0]), -1, 0)
        if source.kind != "document":
            return _Time(source.position, -2, 0)
        next_call = 0
        if source.arrived_at:
            next_call = bisect_left(self._started, source.arrived_at.timestamp())
        return _Time(self._messages_before[next_call], next_call, -1)


def every_document(trace: AgentTrace) -> list[Document]:
    """List the trace's documents, and then any retrieved text that is not one of them."""
    contents = {document.content for document in trace.documents}
    others = (Document(text) for text in trace.retrieved_context if text not in contents)
    return [*trace.documents, *others]


def _messages_before_each_call(trace: AgentTrace) -> list[float]:
    """Return the most messages that may have come before each call, and before the run's end."""
    counts = [inf]
    for call in reversed(trace.tool_calls):
        counts.append(counts[-1] if call.messages_before is None else call.messages_before)
    return list(accumulate(reversed(counts), max))


def _instructions(trace: AgentTrace) -> list[Source]:
    """List the system prompts that are not in the conversation, such as a sub-agent's."""
    known = {message.content for message in trace.messages if message.role == "system"}
    spans = {
        message.content: span.id
        for span in trace.spans
        for message in (span.input_messages or ())[:1]
        if message.role == "system" and message.content and message.content not in known
    }
    found = [Source("system", "instructions", text, span_id) for text, span_id in spans.items()]
    return _without_pasted(found, list(documents(trace))) if found else []


def _retrievals(trace: AgentTrace) -> Iterator[Source]:
    """Yield a document each time that it was retrieved, with its id and its metadata."""
    names = {source.text: source.where for source in documents(trace)}
    ends = {span.id: span.ended_at for span in trace.spans} if trace.documents else {}
    for number, document in enumerate(every_document(trace)):
        yield Source(
            "document",
            names.get(document.content or "", f"the document {document.id or number + 1}"),
            as_text([document.content, document.id, document.metadata]),
            document.span_id,
            arrived_at=ends.get(document.span_id or ""),
            document=number,
        )


def _read_from_stores(trace: AgentTrace) -> Iterator[Source]:
    """Yield what the run read from a memory, a database or an API, other than through a tool."""
    for span in trace.spans:
        if span.kind in _STORE_KINDS and span.output is not None:
            text = as_text(span.output)
            yield Source("document", span.kind, text, span.id, arrived_at=span.ended_at)


def _with_their_calls(trace: AgentTrace, fetched: list[Source]) -> Iterator[Source]:
    """Tie each source to the tool call that it was fetched inside, if there is one."""
    if not fetched:
        return
    parents = {span.id: span.parent_id for span in trace.spans}
    calls = {call.span_id: (n, call) for n, call in enumerate(trace.tool_calls) if call.span_id}
    for source in fetched:
        span_id = source.span_id
        visited = set()
        while span_id and span_id not in calls and span_id not in visited:
            visited.add(span_id)
            span_id = parents.get(span_id)
        if span_id and span_id in calls:
            position, call = calls[span_id]
            yield source._replace(call=call, position=position, arrived_at=None)
        else:
            yield source


def _without_pasted(prompts: list[Source], retrieved: list[Source]) -> list[Source]:
    """Take out what was pasted into a prompt from a document, and so is not its author's word."""
    retrieved_lines = (line.strip() for source in retrieved for line in source.text.splitlines())
    pasted = {value_key(line): line for line in retrieved_lines if len(line) >= _LEAST_PASTED}
    cleaned = {line: line for prompt in prompts for line in prompt.text.splitlines()}
    lines = list(cleaned)
    for key, positions in texts_holding(pasted, lines).items():
        for position in positions:
            cleaned[lines[position]] = cleaned[lines[position]].replace(pasted[key], "")
    return [
        prompt._replace(text="\n".join(cleaned[line] for line in prompt.text.splitlines()))
        for prompt in prompts
    ]
