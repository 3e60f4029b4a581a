"""A run's replies, and what the agent was given, by whom and when.

A model's own words are never evidence. A sub-agent's report is a claim like any other, so its words
are left out of the result that carries them, and what the sub-agent read stands in their place. The
same goes for a draft that one model call writes and a later one is shown.

The task that a sub-agent was set is no evidence either, since a model wrote it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from heeler._assembly.gaps import runs_a_sub_agent
from heeler._json import parse_json
from heeler._language.text import leaves
from heeler._language.words import key_words
from heeler._results.evidence import TraceText, replies
from heeler._schema.spans import TOOL_KINDS, Span
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._prose.provenance.sources import Source, documents, prompts, results

Origin = Literal["source", "user", "label"]

_ATTACHMENTS = ("(an image)", "(audio)", "(a video)", "(a document)", "(a file)")
_SHORTEST_COPY = 3  # words; a shorter text may stand in a prompt by chance
_RECENT = 20  # drafts and prompts; looking no further keeps the time linear


class GivenText(NamedTuple):
    """Some text that reached the agent."""

    trace_text: TraceText
    origin: Origin = "source"
    """A source is a document, a tool or the system prompt. A label only names one of those."""
    time: int = 0
    """The position of the first message that could draw on it."""
    call: ToolCall | None = None
    """The call whose result it is."""
    sub_agent_said: tuple[str, ...] = ()
    """What a sub-agent said. That part of the text is not evidence."""


class Reply(NamedTuple):
    """Something that the agent told the user. ``time`` is its position among the messages."""

    trace_text: TraceText
    time: int
    question: str
    """What the user said last."""
    is_remark: bool
    """It was said while calling a tool, or is marked as a remark on progress."""


class Exchange:
    """A run's replies to the user, and what they could draw on."""

    def __init__(self, trace: AgentTrace) -> None:
        self._trace = trace
        self._inside_tools = _spans_inside_tools(trace.spans)
        self._drafts = _drafts(trace)
        self.replies = self._replies()
        self.given: list[GivenText] = []
        self.unverified: list[GivenText] = []
        """The reports of sub-agents whose reading was not recorded."""
        self._add_received()
        self._add_messages()
        self.given += _labels(trace)

    def _replies(self) -> list[Reply]:
        trace = self._trace
        questions = [trace.input or ""]  # what the user had said last, before each message
        answered = len(trace.messages)  # the position of the answer
        for position, message in enumerate(trace.messages):
            questions.append((message.content or "") if message.role == "user" else questions[-1])
            is_own = message.role == "assistant" and not message.replayed
            if is_own and message.content == trace.output:
                answered = position
        found = []
        for trace_text in replies(trace):
            time = trace_text.location.position if trace_text.location else None
            if time is None:
                found.append(Reply(trace_text, answered, questions[answered], is_remark=False))
            elif time != answered and time not in self._drafts:
                message = trace.messages[time]
                is_remark = bool(message.tool_calls) or message.is_commentary
                found.append(Reply(trace_text, time, questions[time], is_remark))
        return sorted(found, key=lambda reply: reply.time)

    def _add_received(self) -> None:
        trace = self._trace
        self.given += (GivenText(_trace_text_of(source)) for source in documents(trace))
        by_id = {call.id: call for call in (*trace.history, *trace.tool_calls) if call.id}
        for source in results(trace):
            if call := source.call:
                time = 0 if source.position < 0 else (call.messages_before or 0)
            else:
                time = source.position
                call = by_id.get(trace.messages[time].tool_call_id or "")
            self._add_result(GivenText(_trace_text_of(source), "source", time, call))

    def _add_result(self, result: GivenText) -> None:
        call = result.call
        if call is None or call.status != "ok":
            self.given.append(result)
            return
        inside = self._inside_tools.get(call.span_id or "", [])
        text = result.trace_text.text
        if any(span.kind in ("agent", "llm") for span in inside):
            self._add_report(result, call, inside)
        elif runs_a_sub_agent(call):
            self.unverified.append(result)
        elif " " not in text or text not in leaves(call.arguments):
            # A result that only hands back the agent's own sentence is left out.
            self.given.append(result)

    def _add_report(self, result: GivenText, call: ToolCall, inside: list[Span]) -> None:
        """Add what a sub-agent read, and the parts of the result that are not its own words."""
        arguments = list(leaves(call.arguments))
        model_calls = [span for span in inside if span.kind == "llm"]
        agents = [span for span in inside if span.kind == "agent"]
        said: list[str] = []
        seen = set()
        for span in (*model_calls, *agents):  # an agent answers after its model calls
            for text in _read_by(span):
                if text not in seen:
                    seen.add(text)
                    read = _without(text, [*arguments, *said[-_RECENT:]])
                    trace_text = TraceText(f"what {call.name} was given", read, span.id)
                    self.given.append(GivenText(trace_text, "source", result.time))
            said += _said_by(span)
        if said:
            self.given.append(result._replace(sub_agent_said=tuple(dict.fromkeys(said))))
        if not said or not _all_it_read_is_recorded(inside):
            self.unverified.append(result)

    def _add_messages(self) -> None:
        """Add the user's and the system's messages, less any draft that was pasted into them."""
        drafts = sorted(self._drafts)
        seen = set()
        for source in prompts(self._trace):
            if (source.kind, source.text) not in seen:
                seen.add((source.kind, source.text))
                end = bisect_left(drafts, source.position)
                earlier = (self._trace.messages[at] for at in drafts[max(end - _RECENT, 0) : end])
                text = _without(source.text, (draft.content or "" for draft in earlier))
                trace_text = _trace_text_of(source)._replace(text=text)
                origin: Origin = "user" if source.kind == "user" else "source"
                self.given.append(GivenText(trace_text, origin, max(source.position, 0)))


def _trace_text_of(source: Source) -> TraceText:
    return TraceText(source.where, source.text, source.span_id, source.location)


def _spans_inside_tools(spans: list[Span]) -> dict[str, list[Span]]:
    """Map each tool span to the spans within it, at any depth."""
    inside: dict[str, list[Span]] = defaultdict(list)
    tools = {span.id for span in spans if span.kind in TOOL_KINDS}
    parents = {span.id: span.parent_id for span in spans}
    for span in spans:
        above = span.parent_id
        visited = set()
        while above is not None and above not in visited:
            visited.add(above)
            if above in tools:
                inside[above].append(span)
            above = parents.get(above)
    return inside


def _said_by(span: Span) -> Iterator[str]:
    """Yield the words of a model or an agent. An agent's state may also hold what it read."""
    if span.output_messages is None:
        yield from leaves(span.output)
    for message in span.output_messages or ():
        if message.role == "assistant":
            yield from leaves(message.content or None)
            yield from leaves([request.arguments for request in message.tool_calls])


def _read_by(span: Span) -> Iterator[str]:
    """Yield a model's prompt. The results of its tools are among the run's own."""
    if span.kind != "llm":
        return
    for message in span.input_messages or ():
        if message.role in ("system", "user") and message.content:
            yield message.content


def _all_it_read_is_recorded(inside: list[Span]) -> bool:
    """Say whether all that a sub-agent read is on record, given the spans inside its call."""
    models = [span for span in inside if span.kind == "llm"]
    if not models:
        return any(span.kind in (*TOOL_KINDS, "retrieval", "vector_db") for span in inside)
    read = (text for span in models for text in _read_by(span))
    has_attachment = any(mark in text for text in read for mark in _ATTACHMENTS)
    return all(span.input_messages for span in models) and not has_attachment


def _drafts(trace: AgentTrace) -> set[int]:
    """Return the positions of what a model wrote for the program, and not for the user.

    That is a message from which no later prompt carries on, if it is JSON, or is pasted into a
    later prompt, or comes from inside an agent that goes on to give an answer of its own.
    """
    speakers = dict.fromkeys(message.span_id for message in trace.messages)
    spans = {span.id: span for span in trace.spans}
    models = [spans[id] for id in speakers if id in spans and spans[id].kind == "llm"]
    following = {first.id: second for first, second in pairwise(models)}
    found = set()
    for position, message in enumerate(trace.messages):
        later = following.get(message.span_id or "")
        if message.role != "assistant" or message.tool_calls or not (message.content and later):
            continue
        text = message.content.strip()
        prompt = later.input_messages
        if not prompt or later.continues or message.replayed:
            continue
        if any(m.role == "assistant" and text in (m.content or "") for m in reversed(prompt)):
            continue
        is_pasted = _is_distinctive(text) and any(text in (m.content or "") for m in prompt)
        agent = _outermost_agent(spans[message.span_id or ""], spans)
        is_inner = agent is not None and agent is _outermost_agent(later, spans)
        if is_pasted or is_inner or isinstance(parse_json(text), dict | list):
            found.add(position)
    return found


def _outermost_agent(span: Span, spans: dict[str, Span]) -> Span | None:
    """Return the outermost agent around a span that has an answer on record."""
    agent = None
    visited = set()
    while span.parent_id in spans and span.id not in visited:
        visited.add(span.id)
        span = spans[span.parent_id]
        if span.kind == "agent" and (span.output is not None or span.output_messages):
            agent = span
    return agent


def _is_distinctive(text: str) -> bool:
    """Say whether a text is too long to stand in a prompt by chance."""
    return len(text.split(maxsplit=_SHORTEST_COPY)) >= _SHORTEST_COPY or not text.isascii()


def _without(prompt: str, copied: Iterable[str]) -> str:
    """Return a prompt without the texts that a model wrote and that were copied into it."""
    for text in filter(_is_distinctive, copied):
        prompt = prompt.replace(text.strip(), "\n")
    return prompt


def _labels(trace: AgentTrace) -> list[GivenText]:
    """Return the names of the tools that worked and of the documents, which a reply may use."""
    tools = dict.fromkeys(key_words(call.name) for call in trace.tool_calls if call.status == "ok")
    documents = [f"{d.id or ''} {' '.join(leaves(d.metadata))}" for d in trace.documents]
    return [
        *(GivenText(TraceText("tool name", name), "label") for name in tools),
        *(GivenText(TraceText("document label", label), "label") for label in documents),
    ]
