"""What the run was asked, what it answered, and how it ended."""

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
    """Prefer what the agent was given: its first prompt may wrap that in a template."""
    first = outline.stretches[0]
    for span in [*first.around_first, *first.calls[:1]]:
        for message in reversed(span.input_messages or ()):
            if message.role == "user":
                return message.content
        if span.kind == "agent" and span.input is not None:
            return as_text(span.input)
    return None


def find_output(outline: Outline, main: Conversation) -> str | None:
    """Prefer what the agent returned: its last model call may be a router or a reviewer."""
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
    """Read the spans around the last model call. An error beside them was handled.

    Assembly makes an ``ok`` run ``incomplete`` if it also finds that the run was cut off.
    """
    last = outline.stretches[-1]
    path = [*last.around_last, *last.calls[-1:]]
    answered = False
    for span in path:
        if span.status == "error":
            return "error", span.error
        answered = answered or (span.kind != "llm" and returned_by(span) is not None)
        if _dealt_with_errors(span):
            break
    if failed := _unrecovered_agent(outline, last):
        return "error", failed.error
    since = outline.places[path[-1].id] if path else 0
    statuses = [span.status for span in (*path, *outline.tree.spans[since:])]
    if "paused" in statuses or "pending" in [call.status for call in calls]:
        return "paused", None
    if "incomplete" in statuses[: len(path)]:
        return "incomplete", None
    if last.calls:
        final, iteration = last.calls[-1], outline.iterations[last.calls[-1].id]
        asked = [call for call in calls if call.iteration == iteration]
        if asked and not answered and _last_answer(final.output_messages or ()) is None:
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
    loop = [call for call in last.calls[-1:] if uses_tools(call)]
    is_spanless = not any(span.kind == "agent" for span in last.around_last)
    latest = loop if loop and is_spanless else outline.agents[-1:]
    return next((a for a in failed if a is latest[0] or not outline.follows(latest[0], a)), None)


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
    """Commentary is no answer, nor are words that introduce tool calls, even in their own message.

    If the last answer's text was withheld, an earlier one does not stand in for it.
    """
    introduces = False
    for message in reversed(messages):
        introduces = message.role == "assistant" and (introduces or bool(message.tool_calls))
        is_aside = introduces or message.is_commentary
        if message.role == "assistant" and not is_aside and not message.replayed:
            return without_thinking(message).content
    return None
