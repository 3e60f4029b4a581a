"""How a graph's last turn ended, from its state as JSON."""

from typing import Any

from heeler.plugin import OUTPUT_TOOL, Event, Message, Span, ToolRequest, as_text, parse_json
from heeler_langchain._conventions import GAVE_UP
from heeler_langchain._fields import Json, arguments_of

_STRUCTURED = "Returning structured response"


def turn_start(messages: list[Message]) -> int:
    """Return where the messages after the user's last one begin."""
    return max((i + 1 for i, message in enumerate(messages) if message.role == "user"), default=0)


def unanswered(messages: list[Message]) -> list[ToolRequest]:
    """Return the calls of the last reply that have no result yet."""
    answered = set()
    for message in reversed(messages):
        if message.role != "tool":
            return [call for call in message.tool_calls if call.id not in answered]
        answered.add(message.tool_call_id)
    return []


def note_calls(span: Span, event: str, calls: list[ToolRequest]) -> None:
    span.events += [Event(event, {"name": call.name, "id": call.id}) for call in calls]


def read_structured_response(span: Span, state: Json, messages: list[Message]) -> None:
    """Take it for the answer, unless an earlier turn left it in the state."""
    response = arguments_of(state.get("structured_response", state.get("structuredResponse")))
    calls = [call for message in messages for call in message.tool_calls]
    returned = {message.tool_call_id for message in messages if _is_receipt(message)}
    answers = [call for call in _last_calls(messages) if call.id in returned] or [
        call
        for call in _last_calls(messages)
        if response and parse_json(call.arguments) == response
    ]
    names = {call.name for call in calls if call.id in returned or call in answers}
    # Attempts that failed validation are no tool calls either.
    note_calls(span, OUTPUT_TOOL, [call for call in calls if call.name in names])
    start = turn_start(messages)
    if response is None:  # the messages may have been saved without their state
        span.output = answers[0].arguments if answers else None
    elif _carries(messages[start:], response) or not _carries(messages[:start], response):
        span.output = response


def failure_in(messages: list[Message]) -> str | None:
    """Return the last reply if it only says that the model could not be reached."""
    last = messages[-1] if messages else None
    gave_up = last and last.role == "assistant" and (last.content or "").startswith(GAVE_UP)
    return last.content if last and gave_up else None


def _last_calls(messages: list[Message]) -> list[ToolRequest]:
    return next((m.tool_calls for m in reversed(messages) if m.role == "assistant"), [])


def _is_receipt(message: Message) -> bool:
    return message.role == "tool" and as_text(message.content).startswith(_STRUCTURED)


def _carries(messages: list[Message], response: Any) -> bool:
    return any(
        _is_receipt(message)
        or parse_json(message.content) == response
        or any(parse_json(call.arguments) == response for call in message.tool_calls)
        for message in messages
        if message.role != "user"
    )
