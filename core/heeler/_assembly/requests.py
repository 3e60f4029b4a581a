"""The tool calls that a conversation shows: what was asked for, and what came back."""

from collections.abc import Iterable

from msgspec import Struct

from heeler._assembly.conversation import Conversation
from heeler._schema.failures import reports_error
from heeler._schema.spans import Event, Message, Span
from heeler._schema.trace import ToolCall, read_arguments


class Request(Struct, eq=False):
    """A call as the messages tell it, before any tool span has had its say."""

    call: ToolCall
    span_id: str
    thread: str | None
    replayed: bool
    result: Message | None = None


def requests_in(conversation: Conversation, thread: str | None) -> list[Request]:
    """Pair requests with results. An id names a call only until that call is answered.

    A result that answers no request is noted in the conversation's ``strays``.
    """
    requests: list[Request] = []
    latest_turn: list[Request] = []
    open_by_id: dict[str, list[Request]] = {}
    for position, (message, iteration) in enumerate(conversation.entries):
        if message.role == "tool":
            if request := _answered_by(message, open_by_id, latest_turn):
                _record_result(request, message)
            elif message.tool_call_id not in open_by_id:
                conversation.strays.append(position)
            continue
        if not message.tool_calls:
            continue
        turn = []
        for asked in message.tool_calls:
            arguments, raw = read_arguments(asked.arguments)
            call = ToolCall(
                asked.name,
                arguments,
                id=asked.id,
                status="requested",
                iteration=iteration,
                raw_arguments=raw,
                span_id=message.span_id,
                messages_before=position,
                namespace=asked.namespace,
            )
            turn.append(Request(call, message.span_id or "", thread, message.replayed))
        for request in reversed(turn):  # the last listed is taken first: newest turn, first call
            if request.call.id:
                open_by_id.setdefault(request.call.id, []).append(request)
        if iteration is None or not requests or requests[-1].call.iteration != iteration:
            latest_turn = []
        latest_turn += turn
        requests += turn
    return requests


def noted(spans: Iterable[Span], event_name: str) -> set[tuple[str | None, str]]:
    """Return the id and name of each call that has this event."""
    return {
        (_id_in(event), str(event.attributes.get("name")))
        for span in spans
        for event in span.events
        if event.name == event_name
    }


def _id_in(event: Event) -> str | None:
    """Gemini's calls have no ids."""
    call_id = event.attributes.get("id")
    return None if call_id is None else str(call_id)


def deny(request: Request) -> None:
    call = request.call
    request.result = Message("tool", call.output, status="denied")
    call.status, call.error, call.approved = "denied", None, False


def infer_outcome(request: Request) -> bool:
    """Judge by its text a result that has no flag, for want of a span. Say if it is such a one."""
    result = request.result
    if result is None or result.status is not None:
        return False
    if result.content and reports_error(result.content):
        request.call.status, request.call.error = "error", result.content
    return True


def _answered_by(
    result: Message, open_by_id: dict[str, list[Request]], latest_turn: list[Request]
) -> Request | None:
    waiting = open_by_id.get(result.tool_call_id or "", [])
    while waiting:
        if waiting[-1].result is None:
            return waiting[-1]
        waiting.pop()
    for request in latest_turn:
        ids_differ = request.call.id and result.tool_call_id
        if request.result is None and not ids_differ and result.name in (None, request.call.name):
            return request
    return None


def _record_result(request: Request, result: Message) -> None:
    call = request.call
    call.output = result.content
    if result.status == "running":
        return
    request.result = result
    call.status = result.status or "ok"
    if call.status == "error":
        call.error = result.content or "the tool reported an error"
    elif call.status == "denied":
        call.approved = False
