"""Which model calls talk to the user, and which work inside some other step.

The model calls of a run are sorted into *threads*. The main thread is the conversation with the
user. A call inside a tool, a guardrail or a retrieval belongs to that step's thread: its prompt was
not written by the user, and its reply is not the answer. Nor is the reply to a call that an app
makes after its agent has answered, such as one for a ticket's title. All of them count in usage.
"""

from bisect import bisect_left
from itertools import groupby

from msgspec import Struct

from heeler._assembly.tree import SpanTree
from heeler._json import parse_json
from heeler._schema.sharing import role_reader
from heeler._schema.spans import OUTPUT_TOOL, PLAIN_CHAIN, TOOL_KINDS, Message, Span

# A model call inside one of these is a sub-agent, a judge or a query rewriter.
_DELEGATING = (*TOOL_KINDS, "guardrail", "evaluation", "retrieval", "reranking", "memory")


class Stretch(Struct):
    """The main thread's model calls under one top span. Most runs are one stretch."""

    calls: list[Span]
    around_first: list[Span]
    """The spans around the first call, outermost first."""
    around_last: list[Span]
    """The spans around the last call, outermost first."""


class Outline:
    """A run's model calls, by thread. A thread is named by the id of the span that it is inside."""

    def __init__(self, tree: SpanTree) -> None:
        self.tree = tree
        self.places = {span.id: index for index, span in enumerate(tree.spans)}
        """By a span's id, its index in ``tree.spans``."""
        self.model_calls = [span for span in tree.spans if span.kind == "llm"]
        self.iterations = {call.id: index for index, call in enumerate(self.model_calls)}
        """By a model call's id, its index in ``model_calls``."""
        self._delegators = tree.nearest(lambda span: span.kind in _DELEGATING)
        has_one_top = len(tree.tops) == 1
        self._tops = {} if has_one_top else tree.nearest(lambda span: tree.parent(span) is None)

        self.threads: dict[str | None, list[Span]] = {}
        for call in self.model_calls:
            self.threads.setdefault(self.thread_of(call), []).append(call)
        self.main = self._main_thread()
        self.agents = self._outermost_agents()
        """The agents that no other span started, in start order."""
        if afterwards := _calls_after_the_agent(self.threads.get(None, []), tree):
            self._move_to_own_thread(afterwards)
        self.stretches = self._stretches()
        if agent := self._agent_after(self.stretches[-1]):
            self.stretches.append(self._stretch_without_calls(agent))

    def thread_of(self, span: Span) -> str | None:
        """Return the id of the innermost delegating span around this one, if there is one."""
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
        """The main thread is named None, unless the whole agent was served as a tool."""
        if None in self.threads or not self.model_calls:
            return None
        first = self.model_calls[0]
        top = self.top_of(first)
        return self.thread_of(first) if top.kind in TOOL_KINDS and not top.parent_id else None

    def _outermost_agents(self) -> list[Span]:
        agents = [span for span in self.tree.spans if span.kind == "agent"]
        nested = self.tree.nearest(lambda span: span.kind == "agent") if len(agents) > 1 else {}
        return [agent for agent in agents if agent.id not in nested and not self.thread_of(agent)]

    def _move_to_own_thread(self, calls: list[Span]) -> None:
        """Take the last calls out of the main thread, and the chains around them out of agents."""
        del self.threads[None][-len(calls) :]
        self.threads[calls[0].id] = calls
        self._delegators |= {call.id: calls[0] for call in calls}
        around = {span.id for call in calls for span in self.tree.ancestors(call)}
        self.agents = [agent for agent in self.agents if agent.id not in around]

    def _stretches(self) -> list[Stretch]:
        calls = self.threads.get(self.main)
        if calls and len(self.tree.tops) == 1:
            return [self._stretch_of(calls)]
        if calls:
            by_top = groupby(calls, lambda call: self.top_of(call).id)
            return [self._stretch_of(list(group)) for _, group in by_top]
        # With no model call, the input and the answer are those of each top's outermost agent.
        agents: dict[str, Span] = {}
        for agent in self.agents:
            agents.setdefault(self.top_of(agent).id, agent)
        stretches = [
            self._stretch_without_calls(agents.get(top.id, top))
            for top in self.tree.tops
            if top.kind not in _DELEGATING
        ]
        return stretches or [Stretch([], [], [])]

    def _stretch_of(self, calls: list[Span]) -> Stretch:
        return Stretch(calls, self._around(calls[0]), self._around(calls[-1]))

    def _stretch_without_calls(self, span: Span) -> Stretch:
        path = [*self._around(span), span]
        return Stretch([], path, path)

    def _agent_after(self, last: Stretch) -> Span | None:
        """Return the agent that ran last, if it came after the last stretch and called no model.

        It may be a second turn that failed early, or the resumption of a pause.
        """
        if not self.agents:
            return None
        agent = self.agents[-1]
        agents_around = [span for span in last.around_last if span.kind == "agent"]
        earlier = agents_around[:1] or last.calls[-1:]  # the outermost agent, or the last call
        if not earlier or earlier[0] is agent:
            return None
        return agent if self.follows(agent, earlier[0]) else None

    def _around(self, span: Span) -> list[Span]:
        return list(self.tree.ancestors(span))[::-1]


def uses_tools(call: Span) -> bool:
    """Say whether a model call was offered tools, or was shown the result of one."""
    return bool(call.tools_offered) or any(m.role == "tool" for m in call.input_messages or ())


def _calls_after_the_agent(calls: list[Span], tree: SpanTree) -> list[Span]:
    """Return the bare calls at the end of the main thread, if an agent had finished before them.

    A bare call is in no agent, and has nothing to do with tools. The agent is an agent span, or
    else a tool loop that the bare calls do not go on from.
    """
    if len(calls) < 2 or not _is_outside_agents(calls[-1], tree, allow_chains=True):
        return []
    roles_in = role_reader()

    def is_bare(call: Span, allow_chains: bool) -> bool:
        if call.continues or not call.input_messages:
            return False
        if not _is_outside_agents(call, tree, allow_chains=allow_chains):
            return False
        # A tool that only carries structured output is offered and asked for, but never run.
        events = (event for span in (call, *tree.ancestors(call)) for event in span.events)
        if any(event.name == OUTPUT_TOOL for event in events):
            return True
        asks_for_tools = any(message.tool_calls for message in call.output_messages or ())
        return not (call.tools_offered or asks_for_tools or "tool" in roles_in(call))

    # A plain chain that follows an agent is a bare call. Before a bare call, it is the agent.
    for allow_chains in (True, False):
        start = len(calls)
        while start and is_bare(calls[start - 1], allow_chains):
            start -= 1
        if 0 < start < len(calls):
            return calls[start:] if _had_answered(calls[start - 1], calls[start], tree) else []
    return []


def _is_outside_agents(call: Span, tree: SpanTree, *, allow_chains: bool) -> bool:
    for span in tree.ancestors(call):
        if span.kind == "agent" and not (allow_chains and _is_plain_chain(span, tree)):
            return False
    return True


def _is_plain_chain(agent: Span, tree: SpanTree) -> bool:
    """Say whether an agent span is only a fixed chain, with no tool or retrieval in it."""
    if PLAIN_CHAIN not in agent.attributes:
        return False
    steps = (span for span in tree.spans if span.kind in ("retrieval", *TOOL_KINDS))
    return not any(agent in tree.ancestors(step) for step in steps)


def _had_answered(last: Span, following: Span, tree: SpanTree) -> bool:
    """Say whether an agent's last call gave its answer before the following call began."""
    agents = [span for span in tree.ancestors(last) if span.kind == "agent"]
    ending = agents[-1] if agents else last
    if ending.ended_at and following.started_at and following.started_at < ending.ended_at:
        return False
    if ending.status == "error":
        return False
    reply = last.output_messages[-1] if last.output_messages else Message("assistant")
    has_results = any(message.role == "tool" for message in last.input_messages or ())
    if not has_results and _is_for_a_program(reply):
        return False  # a router chose what the following call was to answer
    if agents:
        return True
    is_answer = bool(reply.content) and not reply.tool_calls
    return uses_tools(last) and is_answer and not _is_in_prompt(reply, following)


def _is_for_a_program(reply: Message) -> bool:
    """Say whether a reply is one bare word, structured output or a tool call."""
    text = (reply.content or "").strip()
    is_one_word = text.replace("_", "").replace("-", "").isalnum() and text.isascii()
    return is_one_word or isinstance(parse_json(text), dict) or bool(reply.tool_calls)


def _is_in_prompt(reply: Message, call: Span) -> bool:
    prompt = call.input_messages or ()
    return any(m.role == "assistant" and m.content == reply.content for m in prompt)
