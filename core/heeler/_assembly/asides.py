"""Model calls that an app makes after its agent has answered, such as one for a ticket's title.

They count in usage, but are no part of the conversation, and the last of them is not the answer.
"""

from collections.abc import Callable

from heeler._assembly.tree import SpanTree
from heeler._json import parse_json
from heeler._schema.sharing import role_reader
from heeler._schema.spans import OUTPUT_TOOL, PLAIN_CHAIN, TOOL_KINDS, Message, Role, Span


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
