"""WRITE THIS DOCSTRING."""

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


class Source(NamedTuple):
    """Some text that reached the agent, and what is known of when it did."""

    kind: Literal["system", "user", "document", "result"]
    where: str
    text: str
    span_id: str | None = None
    call: ToolCall | None = None
    position: int = -1
    """Among the messages, or for a result among the run's calls; -1 is before them all."""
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
    return without_pasted(found, list(documents(trace)))


def without_pasted(prompts: list[Source], retrieved: list[Source]) -> list[Source]:
    """Take out what was pasted into a prompt from a document, and so is not its author's word."""
    lines = (line.strip() for document in retrieved for line in document.text.splitlines())
    pasted = {value_key(line): line for line in lines if len(line) >= _LEAST_PASTED}
    split = [prompt.text.splitlines() for prompt in prompts]
    own = {line: line for part in split for line in part}
    written = list(own)
    for opening, positions in texts_holding(pasted, written).items():
        for line in (written[position] for position in positions):
            own[line] = own[line].replace(pasted[opening], "")
    return [
        prompt._replace(text="\n".join(own[line] for line in part))
        for prompt, part in zip(prompts, split, strict=True)
    ]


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
    for position, (call, place) in enumerate(
        zip(calls, at_calls(trace, calls), strict=True), -len(trace.history)
    ):
        parts = (as_text(part) for part in (call.output, call.error) if part is not None)
        for text in dict.fromkeys(parts):  # a result that reports a failure is its error too
            seen.add(text)
            where = f"{place.where}, result of {call.name}"
            yield Source("result", where, text, call.span_id, call, max(position, -1))
    for position, message in enumerate(trace.messages):
        if message.role == "tool" and message.content and message.content not in seen:
            where = f"message {position + 1}"
            yield Source("result", where, message.content, message.span_id, None, position)


_STORES = ("memory", "database", "api")

# How many messages and how many calls came before, and the rank among what arrived with that call.
_Time = tuple[float, int, int]


class Timeline:
    """The ``sources``, with what only spans record. What a tool fetched is tied to its call."""

    def __init__(self, trace: AgentTrace) -> None:
        self._heard = _messages_heard(trace)
        starts = (c.started_at.timestamp() if c.started_at else inf for c in trace.tool_calls)
        self._started = list(accumulate(starts, max))
        fetched = _with_their_calls(trace, [*_documents(trace), *_stored(trace)])
        found = [*_instructions(trace), *prompts(trace), *fetched, *results(trace)]
        self.sources = sorted(found, key=self._time)
        self._times = [self._time(source) for source in self.sources]

    def count_before(self, position: int) -> int:
        """Return how many sources came before the result of a call. It saw none of the rest."""
        return bisect_left(self._times, (self._heard[position], position, 0))

    def _time(self, source: Source) -> _Time:
        if source.call and source.position >= 0:
            return self._heard[source.position], source.position, int(source.kind == "document")
        if source.call:  # of an earlier run
            heard = source.call.messages_before
            return min(-1 if heard is None else heard, self._heard[0]), -1, 0
        if source.kind != "document":
            return source.position, -2, 0
        later = (
            bisect_left(self._started, source.arrived_at.timestamp()) if source.arrived_at else 0
        )
        return self._heard[later], later, -1


def every_document(trace: AgentTrace) -> list[Document]:
    """List the trace's documents, and then any retrieved text that is not one of them."""
    contents = {document.content for document in trace.documents}
    others = (Document(text) for text in trace.retrieved_context if text not in contents)
    return [*trace.documents, *others]


def _messages_heard(trace: AgentTrace) -> list[float]:
    """Return the most messages that may have come before each call, and before the run's end."""
    heard = [inf]
    for call in reversed(trace.tool_calls):
        heard.append(heard[-1] if call.messages_before is None else call.messages_before)
    return list(accumulate(reversed(heard), max))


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
    return without_pasted(found, list(documents(trace))) if found else []


def _documents(trace: AgentTrace) -> Iterator[Source]:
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


def _stored(trace: AgentTrace) -> Iterator[Source]:
    for span in trace.spans:
        if span.kind in _STORES and span.output is not None:
            text = as_text(span.output)
            yield Source("document", span.kind, text, span.id, arrived_at=span.ended_at)


def _with_their_calls(trace: AgentTrace, fetched: list[Source]) -> Iterator[Source]:
    if not fetched:
        return
    parents = {span.id: span.parent_id for span in trace.spans}
    calls = {call.span_id: (n, call) for n, call in enumerate(trace.tool_calls) if call.span_id}
    for source in fetched:
        span_id, visited = source.span_id, set()
        while span_id and span_id not in calls and span_id not in visited:
            visited.add(span_id)
            span_id = parents.get(span_id)
        if span_id and span_id in calls:
            position, call = calls[span_id]
            yield source._replace(call=call, position=position, arrived_at=None)
        else:
            yield source
