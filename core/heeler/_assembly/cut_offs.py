"""Whether a run was cut off before its end, and by what.

Every such run is ``incomplete``, but not every incomplete run was cut off. A transcript may just
end on a tool's result, or a single response on a request for a tool, with nothing to show that
anything went wrong. A reply that was cut off and then made good by a later one is no cut either,
and nor is a classifier that stops at one token after the answer. An answer that a framework forces
at its limit is known by the framework's fixed words.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from heeler._assembly.finish_reasons import ending_of
from heeler._assembly.gaps import root_is_missing
from heeler._assembly.outcome import returned_by
from heeler._assembly.outline import Outline
from heeler._assembly.tree import SpanTree
from heeler._schema.spans import Span
from heeler._schema.trace import AgentTrace
from heeler._text import quote

UNANSWERED = "heeler.unanswered"
"""Marks a span that is ``incomplete`` only because its log shows no answer."""

# At a limit, these frameworks raise nothing, and put words of their own in place of the answer.
_LIMIT_ANSWER = re.compile(
    r"Agent stopped due to (iteration limit|max iterations)"  # LangChain's AgentExecutor
    r"|Sorry, need more steps to process this request\.$"  # LangGraph's create_react_agent
    r"|Model call limits exceeded: (thread|run) limit"  # LangChain's middleware
    r"|('[^']+' tool|Tool) call limit reached: (thread|run) limit"
)
# LlamaIndex asks the model to make do with what it has.
_LIMIT_PROMPT = "You have reached the maximum number of iterations ("
_LIMIT_ERROR = re.compile(
    r"Max ?turns ?exceeded|Max iterations of|GraphRecursionError|MaxTokensReached"
    r"|(Usage|Calls?)LimitExceeded",
    re.IGNORECASE,
)


class CutOff(NamedTuple):
    """What cut a run off, and a phrase that says so.

    ``by`` is "record" if the run may have ended well, in a part that was not recorded.
    """

    by: Literal["limit", "filter", "stop", "record"]
    why: str


def cut_off_in(trace: AgentTrace) -> CutOff | None:
    """Say what cut a trace off, if anything did. With no spans, its status is all there is."""
    if trace.status == "ok":  # it may have been written by hand, or stored by an earlier version
        return _shown_by_answer(trace.output)
    if trace.status != "incomplete":
        return None
    if not trace.spans:
        return CutOff("stop", "its status is incomplete")
    return find_cut_off(Outline(SpanTree(trace.spans)), trace.output)


def cut_off_turn(turns: Sequence[AgentTrace]) -> CutOff | None:
    """Find a turn before a conversation's last that was cut off, and not tried again."""
    for number, (turn, following) in enumerate(pairwise(turns), 1):
        cut = cut_off_in(turn)
        if cut and cut.by != "record" and following.input not in (None, turn.input):
            return cut._replace(why=f"in turn {number}, {cut.why}")
    return None


def find_cut_off(outline: Outline, answer: str | None) -> CutOff | None:
    """Look at the answer, at the reply that gave it, and then at the spans around that reply."""
    last = outline.stretches[-1]
    reply = _call_that_answered(last.calls, answer)
    cut = _shown_by_answer(answer)
    if reply and not cut:
        cut = _shown_by_reply(reply)
    if cut and cut.by != "record":
        return cut
    for span in last.around_last:
        if found := _shown_by_span_around(span, reply):
            return found
    if cut:
        return cut
    if stopped := _stopped_span(last.around_last, reply):
        return CutOff("stop", f"{stopped.name} was stopped, or its record breaks off")
    if root_is_missing(outline):
        return CutOff("record", "its root span never arrived; export all of its spans")
    return None


def _call_that_answered(calls: list[Span], answer: str | None) -> Span | None:
    """Return the call whose reply is the answer, or else the last.

    A later one may only be a reviewer, or a classifier that is meant to stop after one token.
    """
    if len(calls) > 1 and answer and returned_by(calls[-1]):
        for call in reversed(calls):
            if (returned_by(call) or "").strip() == answer.strip():
                return call
    return calls[-1] if calls else None


def _shown_by_answer(answer: str | None) -> CutOff | None:
    if answer and _LIMIT_ANSWER.match(answer):
        return CutOff("limit", f"its framework stopped it at a limit, with {quote(answer)}")
    return None


def _shown_by_reply(call: Span) -> CutOff | None:
    ending = ending_of(call)
    if ending in ("limit", "filter"):
        return _shown_by_finish_reason(call)
    if ending == "paused":
        why = f"the provider broke off with {quote(call.finish_reason)}, and was not asked to go on"
        return CutOff("record", why)
    if call.status == "incomplete" and ending is None:  # with an ending, only usage may be lost
        return CutOff("stop", "the model's reply breaks off before its end")
    for message in (call.input_messages or ())[-1:]:
        if message.role == "system" and (message.content or "").startswith(_LIMIT_PROMPT):
            return CutOff("limit", "its framework made the model answer, at its limit on steps")
    return None


def _shown_by_finish_reason(span: Span) -> CutOff | None:
    reason = f"the finish reason is {quote(span.finish_reason)}"
    match ending_of(span):
        case "limit":
            return CutOff("limit", f"it reached a limit ({reason})")
        case "filter":
            return CutOff("filter", f"a content filter stopped the reply ({reason})")
        case "failed" if span.kind != "llm":  # a model call that ends so is an error
            return CutOff("stop", f"the reply was given up ({reason})")
    return None


def _shown_by_span_around(span: Span, reply: Span | None) -> CutOff | None:
    """A limit that was caught still ended the run, since no model call came after it.

    Some sources keep the finish reason only on the agent, and not on its model calls.
    """
    if span.error and _LIMIT_ERROR.search(span.error):
        return CutOff("limit", f"it reached a limit: {quote(span.error)}")
    if cut := _shown_by_answer(returned_by(span)):
        return cut
    if span.finish_reason is None or (reply is not None and ending_of(reply) == "done"):
        return None
    return _shown_by_finish_reason(span)


def _stopped_span(around: list[Span], reply: Span | None) -> Span | None:
    """Return the outermost span around the reply that was stopped before its end.

    Spans inside one that returned the whole reply do not count: a caller may well stop reading
    its agent once it has that.
    """
    if all(span.status != "incomplete" for span in around):
        return None
    for span in around:
        if span.status == "incomplete" and UNANSWERED not in span.attributes:
            return span
        answer = returned_by(span)
        if answer and reply and ending_of(reply) == "done" and answer == returned_by(reply):
            return None
    return None
