"""WRITE THIS DOCSTRING."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import groupby

from msgspec import Struct

from heeler._assembly.tree import SpanTree
from heeler._json import parse_json
from heeler._schema.sharing import role_reader
from heeler._schema.spans import OUTPUT_TOOL, PLAIN_CHAIN, TOOL_KINDS, Message, Role, Span

# FORMER MODULE asides: Model calls that an app makes after its agent has answered, such as one for a ticket's title.
#
# They count in usage, but are no part of the conversation, and the last of them is not the answer.


def calls_after_the_agent(calls: list[Span], tree: SpanTree) -> list[Span]:
    """Return the bare calls at the end of a run's main calls, if an agent had finished before.

    The agent is an agent span, or else a tool loop that such a call does not go on from.
    """
    if len(calls) < 2 or calls[-1].continues:
        return []
    roles_in = role_reader()
    # A plain chain is a bare call after an agent, and is itself the agent before a bare call.
    for chains_are_bare in (True, False):
        start = len(calls)
        while start and _is_bare(calls[start - 1], tree, chains_are_bare, roles_in):
            start -= 1
        if 0 < start < len(calls):
            return calls[start:] if _has_finished(calls[start - 1], calls[start], tree) else []
    return []


def _is_bare(
    call: Span, tree: SpanTree, chains_are_bare: bool, roles_in: Callable[[Span], set[Role]]
) -> bool:
    """Say whether a model call is in no agent, and has nothing to do with tools."""
    if call.continues or not call.input_messages:
        return False
    around = list(tree.ancestors(call))
    agents = (span for span in around if span.kind == "agent")
    if not all(chains_are_bare and _is_plain_chain(agent, tree) for agent in agents):
        return False
    # A tool that only carries structured output is offered and asked for, but never run.
    if any(event.name == OUTPUT_TOOL for span in (call, *around) for event in span.events):
        return True
    asks_for_tools = any(message.tool_calls for message in call.output_messages or ())
    return not (call.tools_offered or asks_for_tools or "tool" in roles_in(call))


def _is_plain_chain(agent: Span, tree: SpanTree) -> bool:
    if PLAIN_CHAIN not in agent.attributes:
        return False
    steps = (span for span in tree.spans if span.kind in ("retrieval", *TOOL_KINDS))
    return not any(agent in tree.ancestors(step) for step in steps)


def uses_tools(call: Span) -> bool:
    return bool(call.tools_offered) or any(m.role == "tool" for m in call.input_messages or ())


def _has_finished(last: Span, following: Span, tree: SpanTree) -> bool:
    """Say whether an agent's last call gave its answer before the following call began."""
    agents = [span for span in tree.ancestors(last) if span.kind == "agent"]
    ending = agents[-1] if agents else last
    if ending.ended_at and following.started_at and following.started_at < ending.ended_at:
        return False
    if ending.status == "error":
        return False
    reply = (last.output_messages or [Message("assistant")])[-1]
    has_results = any(message.role == "tool" for message in last.input_messages or ())
    if not has_results and _is_a_label(reply):
        return False  # a router chose what the following call was to answer
    if agents:
        return True
    is_answer = bool(reply.content) and not reply.tool_calls
    return uses_tools(last) and is_answer and not _is_repeated_in(following, reply)


def _is_a_label(reply: Message) -> bool:
    """Say whether a reply is for a program: one bare word, or structured output."""
    text = (reply.content or "").strip()
    is_one_word = text.replace("_", "").replace("-", "").isalnum() and text.isascii()
    return is_one_word or isinstance(parse_json(text), dict) or bool(reply.tool_calls)


def _is_repeated_in(call: Span, reply: Message) -> bool:
    prompt = call.input_messages or ()
    return any(m.role == "assistant" and m.content == reply.content for m in prompt)


# FORMER MODULE outline: Which model calls talk to the user, and which work inside some other step.

# A model call inside one of these is a sub-agent, a judge or a query rewriter. Its prompt was not
# written by the user, and its reply is not the answer.
_DELEGATING = (*TOOL_KINDS, "guardrail", "evaluation", "retrieval", "reranking", "memory")


class Stretch(Struct):
    """The main conversation's model calls under one top span. Most runs are one stretch."""

    calls: list[Span]
    around_first: list[Span]
    around_last: list[Span]
    """The spans around the last call, outermost first."""


class Outline:
    """Sorts model calls into threads: the main conversation, and one per delegating span."""

    def __init__(self, tree: SpanTree) -> None:
        self.tree = tree
        self.places = {span.id: index for index, span in enumerate(tree.spans)}
        self.model_calls = [span for span in tree.spans if span.kind == "llm"]
        self.iterations = {call.id: index for index, call in enumerate(self.model_calls)}
        self._delegators = tree.nearest(lambda span: span.kind in _DELEGATING)
        lone_top = len(tree.tops) == 1
        self._tops = {} if lone_top else tree.nearest(lambda span: tree.parent(span) is None)
        self.threads: dict[str | None, list[Span]] = {}
        for call in self.model_calls:
            self.threads.setdefault(self.thread_of(call), []).append(call)
        self.main = self._main_thread()
        agents = [span for span in tree.spans if span.kind == "agent"]
        inner = tree.nearest(lambda span: span.kind == "agent") if len(agents) > 1 else {}
        self.agents = [span for span in agents if not (span.id in inner or self.thread_of(span))]
        """The agents that no other span started, in start order."""
        if asides := calls_after_the_agent(self.threads.get(None, []), tree):
            self._set_aside(asides)
        self.stretches = self._stretches()
        if agent := self._later_agent(self.stretches[-1]):
            path = [*self._around(agent), agent]
            self.stretches.append(Stretch([], path, path))

    def thread_of(self, span: Span) -> str | None:
        delegator = self._delegators.get(span.id)
        return delegator.id if delegator else None

    def top_of(self, span: Span) -> Span:
        tops = self.tree.tops
        return tops[0] if len(tops) == 1 else self._tops.get(span.id, span)

    def follows(self, span: Span, other: Span) -> bool:
        """Say whether a span began once another had ended, or without times, is listed later."""
        if span.started_at and other.ended_at:
            return span.started_at >= other.ended_at
        return self.places[span.id] > self.places[other.id]

    def model_call_before(self, span_id: str, thread: str | None) -> Span | None:
        """Return the last model call of a thread to start before the given span."""
        calls = self.threads.get(thread, [])
        index = bisect_left(calls, self.places[span_id], key=lambda call: self.places[call.id])
        return calls[index - 1] if index else None

    def _main_thread(self) -> str | None:
        """Return None, unless the whole agent was served as a tool."""
        if None in self.threads or not self.model_calls:
            return None
        first = self.model_calls[0]
        top = self.top_of(first)
        return self.thread_of(first) if top.kind in TOOL_KINDS and not top.parent_id else None

    def _set_aside(self, calls: list[Span]) -> None:
        """Move the last calls to a thread of their own. A chain around one is then no agent."""
        del self.threads[None][-len(calls) :]
        self.threads[calls[0].id] = calls
        self._delegators |= {call.id: calls[0] for call in calls}
        around = {span.id for call in calls for span in self.tree.ancestors(call)}
        self.agents = [agent for agent in self.agents if agent.id not in around]

    def _stretches(self) -> list[Stretch]:
        if calls := self.threads.get(self.main):
            by_top = groupby(calls, lambda call: self.top_of(call).id)
            groups = [calls] if len(self.tree.tops) == 1 else [list(group) for _, group in by_top]
            return [Stretch(g, self._around(g[0]), self._around(g[-1])) for g in groups]
        # With no model call to lead the way, the outermost agent speaks for the run.
        outermost: dict[str, Span] = {}
        for agent in self.agents:
            outermost.setdefault(self.top_of(agent).id, agent)
        speakers = [
            outermost.get(top.id, top) for top in self.tree.tops if top.kind not in _DELEGATING
        ]
        paths = [[*self._around(span), span] for span in speakers]
        return [Stretch([], path, path) for path in paths] or [Stretch([], [], [])]

    def _later_agent(self, last: Stretch) -> Span | None:
        """Return the agent that ran last, if it came after the last stretch and called no model.

        It may be a second turn that failed early, or the resumption of a pause.
        """
        speaker = next((span for span in last.around_last if span.kind == "agent"), None)
        if speaker is None and last.calls:
            speaker = last.calls[-1]
        if speaker is None or not self.agents or (agent := self.agents[-1]) is speaker:
            return None
        return agent if self.follows(agent, speaker) else None

    def _around(self, span: Span) -> list[Span]:
        return list(self.tree.ancestors(span))[::-1]
