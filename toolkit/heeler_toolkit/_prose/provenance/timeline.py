"""All that may have supplied a value in a run, in the order in which it arrived."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from math import inf

from heeler._json import as_text
from heeler._schema.trace import AgentTrace, Document
from heeler_toolkit._prose.provenance.sources import (
    Source,
    documents,
    prompts,
    results,
    without_pasted,
)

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
