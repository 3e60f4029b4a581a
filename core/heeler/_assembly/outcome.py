"""What the run was asked, what it answered, and how it ended.

The spans around the main model calls are believed before the calls themselves. A first prompt may
wrap the user's message in a template, and a last reply may be that of a router or a reviewer.
"""

from collections.abc import Sequence
from itertools import takewhile

from heeler._assembly.conversation import Conversation, without_thinking
from heeler._assembly.finish_reasons import ending_of
from heeler._assembly.outline import Outline, Stretch, uses_tools
from heeler._json import as_text
from heeler._schema.spans import Citation, Message, Span
from heeler._schema.trace import RunStatus, ToolCall

OUTSIDE_THE_RUN = "heeler.outside_the_run"
"""Marks a span that only notes what an app was asked and what it returned.

The app may have caught its agent's crash, so this span's answer does not make the run a success.
"""
_CHOICES = "gen_ai.request.choice.count"


def find_input(outline: Outline) -> str | None:
    """Return the user's message, from the outermost span that has one."""
    first = outline.stretches[0]
    for span in [*first.around_first, *first.calls[:1]]:
        for message in reversed(span.input_messages or ()):
            if message.role == "user":
                return message.content
        if span.kind == "agent" and span.input is not None:
            return as_text(span.input)
    return None


def find_output(outline: Outline, main: Conversation) -> str | None:
    """Return what the outermost agent returned, or else the last answer in the conversation."""
    last = outline.stretches[-1]
    for span in last.around_last:
        if (answer := returned_by(span)) is not None:
            return answer
        if "output" in span.gaps:
            return None  # it returned something that was cut off, and a draft does not stand in
    if not last.calls and any(span.status == "error" for span in last.around_last):
        return None  # an earlier agent's answer is not this one's
    if last.calls and last.calls[-1].output_messages is None and last.calls[-1].status != "error":
        return None  # an earlier reply is not the last answer
    if last.calls and ending_of(last.calls[-1]) == "failed":
        return None  # the provider says to discard such a reply
    return _last_answer([message for message, _ in main.entries])


def answer_is_one_of_several(outline: Outline) -> bool:
    """Say whether the last model call gave several choices, and nothing shows which was used."""
    last = outline.stretches[-1]
    if not last.calls or last.calls[-1].attributes.get(_CHOICES) in (None, 1, "1"):
        return False
    return all(span.kind == "llm" or returned_by(span) is None for span in last.around_last)


def find_citations(main: Conversation) -> list[Citation]:
    """Return what the last answer cites."""
    for message, _ in reversed(main.entries):
        if message.role == "assistant" and not message.replayed:
            return [] if message.tool_calls else message.citations
    return []


def find_status(outline: Outline, calls: list[ToolCall]) -> tuple[RunStatus, str | None]:
    """Return the run's status and its error, from the spans around the last model call.

    An error in a span beside those was handled, since the run went on.
    Assembly makes an ``ok`` run ``incomplete`` if it also finds that the run was cut off.
    """
    last = outline.stretches[-1]
    path = [*last.around_last, *last.calls[-1:]]
    answered = False
    for span in path:
        if span.status == "error":
            return "error", span.error
        if span.kind != "llm" and returned_by(span) is not None:
            answered = True
            if OUTSIDE_THE_RUN not in span.attributes:
                break  # a step that returns an answer has handled what failed inside it
    if failed := _unrecovered_agent(outline, last):
        return "error", failed.error
    since = outline.places[path[-1].id] if path else 0
    statuses = [span.status for span in (*path, *outline.tree.spans[since:])]
    if "paused" in statuses or "pending" in [call.status for call in calls]:
        return "paused", None
    if "incomplete" in statuses[: len(path)]:
        return "incomplete", None
    if last.calls and not answered:
        final = last.calls[-1]
        asked_for_tools = any(call.iteration == outline.iterations[final.id] for call in calls)
        if asked_for_tools and _last_answer(final.output_messages or ()) is None:
            return "incomplete", None
    return "ok", None


def _unrecovered_agent(outline: Outline, last: Stretch) -> Span | None:
    """Return an agent that failed beside the others, with none after it that may be a retry."""
    failed = [agent for agent in outline.agents if agent.status == "error"]
    if not failed:
        return None
    above = takewhile(lambda span: span.kind != "agent", last.around_last)
    if any(map(_dealt_with_errors, above)):
        return None
    # An agent on a plain client has no span, and shows as model calls that use tools.
    has_no_span = not any(span.kind == "agent" for span in last.around_last)
    is_plain_loop = has_no_span and last.calls and uses_tools(last.calls[-1])
    latest = last.calls[-1] if is_plain_loop else outline.agents[-1]
    for agent in failed:
        if agent is latest or not outline.follows(latest, agent):
            return agent
    return None


def _dealt_with_errors(span: Span) -> bool:
    """A step of the run that returns an answer has handled what failed inside it."""
    is_step = span.kind != "llm" and OUTSIDE_THE_RUN not in span.attributes
    return is_step and returned_by(span) is not None


def returned_by(span: Span) -> str | None:
    """Return the answer that an agent or a model call gave, if it gave one."""
    if span.output_messages is not None:
        return _last_answer(span.output_messages)
    return as_text(span.output) if span.kind == "agent" and span.output is not None else None


def _last_answer(messages: Sequence[Message]) -> str | None:
    """Return the text of this run's last reply that is an answer.

    Commentary is no answer, nor are words that introduce tool calls, even in their own message.
    If the last answer's text was withheld, an earlier one does not stand in for it.
    """
    introduces_calls = False
    for message in reversed(messages):
        if message.role != "assistant":
            introduces_calls = False
        elif message.tool_calls:
            introduces_calls = True
        elif not (introduces_calls or message.is_commentary or message.replayed):
            return without_thinking(message).content
    return None
