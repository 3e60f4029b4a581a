"""What LangChain's chains and LangGraph's states mean, once they are JSON.

Saved states, LangSmith, Langfuse and several OpenTelemetry instrumentors all record these.
"""

from datetime import datetime
from typing import Any

from heeler.plugin import (
    APPROVAL,
    DENIED,
    OUTPUT_TOOL,
    PENDING,
    Event,
    Message,
    Span,
    ToolRequest,
    as_text,
    ending_of,
    parse_json,
)
from heeler_payloads.langchain import arguments_of, document_of, fields_of, reply_of
from heeler_payloads.messages import is_entry, read_messages
from heeler_payloads.values import Json, first, listed, mapping

NODE_TAG = "graph:step:"
"""Begins a tag that LangGraph gives to the run of each node."""
REVIEW_NODE = "HumanInTheLoopMiddleware.after_model"
"""The node that holds calls for a person, before any of them has run."""
STOPPED = "Agent stopped due to"
"""Begins the output of an AgentExecutor that ran out of iterations or of time."""

_GAVE_UP = "Model call failed after "  # ModelRetryMiddleware words its failure as an answer
# Begins the result of a call that only carries the answer.
_OUTPUT_TOOL_RESULT = "Returning structured response"


def raw_messages(state: Any) -> list[Any]:
    """Return the messages of a state, or the value itself if it is messages."""
    if isinstance(state, list):
        return state if state and _is_message_object(state[-1]) else []
    if _is_message_object(state):
        return [state]
    messages = mapping(state).get("messages")
    # A list of two texts may be a single message, as its role and its words.
    if isinstance(messages, list) and fields_of(messages) is None:
        return messages
    return [] if messages is None else [messages]


def messages_in(state: Any) -> list[Message]:
    return read_messages(raw_messages(state)).messages


def _is_message_object(value: Any) -> bool:
    return not isinstance(value, str) and (fields_of(value) is not None or is_entry(value))


def updates_in(output: Any) -> list[Json]:
    """Return the changes to the state that a node's output, or the Commands in it, ask for."""
    items = map(mapping, listed(output) or [output])
    return [
        mapping(item["update"]) if "goto" in item and "update" in item else item for item in items
    ]


def tool_message_in(output: Any, call_id: str | None = None) -> Json | None:
    """Return the fields of the ToolMessage that a tool returned, alone or in a Command."""
    written = []
    for command in listed(output) or [output]:
        written += listed(first(first(command, "update"), "messages"))
    for raw in reversed(written or [output]):
        fields = fields_of(raw) or {}
        answered_id = fields.get("tool_call_id")
        if fields.get("role") == "tool" and answered_id and call_id in (None, answered_id):
            return fields
    return None


def retrieval_of(value: Any, span_id: str, name: str, parent: Span) -> list[Span]:
    """Return a span for a list of documents, such as a tool's artifact, if the value is one."""
    documents = list(map(document_of, value)) if isinstance(value, list) else []
    if not documents or None in documents:
        return []
    found = Span(id=span_id, kind="retrieval", name=name, parent_id=parent.id)
    found.started_at = found.ended_at = parent.ended_at
    found.attributes["documents"] = documents
    return [found]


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
    """Give a span an event of this name, such as ``PENDING``, for each call."""
    span.events += [Event(event, {"name": call.name, "id": call.id}) for call in calls]


def notes_in(state: Any) -> list[Event]:
    """Read from a state which calls a person refused, and which only carried the answer."""
    events = []
    for result in messages_in(state):
        call = {"id": result.tool_call_id, "name": result.name}
        if result.tool_call_id and result.status == "denied":
            events.append(Event(DENIED, call))
        elif result.tool_call_id and _is_output_tool_result(result):
            events.append(Event(OUTPUT_TOOL, call))
    return events


def held_for_review(state: Any) -> list[Event]:
    """Return a ``PENDING`` event for each call of a state's last reply that has no result."""
    return [Event(PENDING, {"id": c.id, "name": c.name}) for c in unanswered(messages_in(state))]


def decision_events(call: Json, decision: Json, time: datetime | None) -> list[Event]:
    """Return what a person's answer to HumanInTheLoopMiddleware means for one call."""
    kind = decision.get("type")
    events = []
    tool_to_run = decision["edited_action"]["name"] if kind == "edit" else call["name"]
    if kind in ("approve", "edit"):
        events.append(
            Event(APPROVAL, {"name": tool_to_run, "id": call["id"], "approved": True}, time)
        )
    # A person who answers in the tool's place, or picks another tool, has not let this one run.
    if kind in ("reject", "respond") or tool_to_run != call["name"]:
        events.append(Event(DENIED, {"name": call["name"], "id": call["id"]}, time))
    return events


def read_structured_response(span: Span, state: Json, messages: list[Message]) -> None:
    """Take a state's structured response for the answer, unless an earlier turn left it there."""
    response = arguments_of(state.get("structured_response", state.get("structuredResponse")))
    calls = [call for message in messages for call in message.tool_calls]
    returned = {message.tool_call_id for message in messages if _is_output_tool_result(message)}
    last_calls = _last_calls(messages)
    answers = [call for call in last_calls if call.id in returned]
    if response and not answers:
        answers = [call for call in last_calls if parse_json(call.arguments) == response]
    names = {call.name for call in calls if call.id in returned or call in answers}
    # Attempts that failed validation are no tool calls either.
    note_calls(span, OUTPUT_TOOL, [call for call in calls if call.name in names])
    start = turn_start(messages)
    if response is None:  # the messages may have been saved without their state
        span.output = answers[0].arguments if answers else None
    elif _has_response(messages[start:], response) or not _has_response(messages[:start], response):
        span.output = response


def read_bad_ending(span: Span, state: Any) -> None:
    """Note a reply that was cut off. Some tracers keep its finish reason only in the state."""
    fields = next(map(fields_of, raw_messages(state)[-1:]), None)
    if fields and fields["role"] == "assistant" and span.finish_reason is None:
        span.finish_reason = reply_of(fields).finish_reason
        if ending_of(span) not in ("limit", "filter", "failed"):
            span.finish_reason = None


def failure_in(messages: list[Message]) -> str | None:
    """Return the last reply if it only says that the model could not be reached."""
    if not messages or messages[-1].role != "assistant":
        return None
    reply = messages[-1].content or ""
    return reply if reply.startswith(_GAVE_UP) else None


def _last_calls(messages: list[Message]) -> list[ToolRequest]:
    return next((m.tool_calls for m in reversed(messages) if m.role == "assistant"), [])


def _is_output_tool_result(message: Message) -> bool:
    return message.role == "tool" and as_text(message.content).startswith(_OUTPUT_TOOL_RESULT)


def _has_response(messages: list[Message], response: Any) -> bool:
    """Say whether a structured response was given in some messages."""
    return any(
        _is_output_tool_result(message)
        or parse_json(message.content) == response
        or any(parse_json(call.arguments) == response for call in message.tool_calls)
        for message in messages
        if message.role != "user"
    )
