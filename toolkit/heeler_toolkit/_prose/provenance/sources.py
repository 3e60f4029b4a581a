"""Where a value came from: the user, the system prompt, a document, or the result of a call."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from heeler._json import as_text
from heeler._schema.calls import finished_before
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.evidence import at_calls
from heeler._scorers.result import Location
from heeler_toolkit._prose.provenance.values import holders, key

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
    pasted = {key(line): line for line in lines if len(line) >= _LEAST_PASTED}
    split = [prompt.text.splitlines() for prompt in prompts]
    own = {line: line for part in split for line in part}
    written = list(own)
    for opening, positions in holders(pasted, written).items():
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
