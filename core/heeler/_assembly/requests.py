"""WRITE THIS DOCSTRING."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable

from msgspec import Struct

from heeler._assembly.conversation import Conversation
from heeler._assembly.outline import Outline
from heeler._schema.failures import reports_error
from heeler._schema.spans import Event, Message, Span
from heeler._schema.trace import ToolCall, frozen_arguments, read_arguments

# FORMER MODULE requests: The tool calls that a conversation shows: what was asked for, and what came back.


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


# FORMER MODULE pairing: Deciding which request each tool span carried out.


class Execution(Struct):
    span: Span
    call: ToolCall


_Key = Callable[[ToolCall, str | None], Hashable]


def _by_id(call: ToolCall, thread: str | None) -> Hashable:
    return (call.name, call.id) if call.id else None


def _by_arguments(call: ToolCall, thread: str | None) -> Hashable:
    return thread, call.name, frozen_arguments(call)


def _by_name(call: ToolCall, thread: str | None) -> Hashable:
    return thread, call.name


def pair(
    requests: list[Request], executions: list[Execution], outline: Outline
) -> tuple[dict[Request, list[Execution]], list[Execution]]:
    """Return each request's attempts in order, and the executions that nobody is seen to ask for.

    Every span tries the strongest clue before any tries a weaker one, so that a guess cannot take
    a request that belongs to another span.
    """
    if (plain := _one_to_one(requests, executions)) is not None:
        return plain, []
    attempts: dict[Request, list[Execution]] = {}
    for key in (_by_id, _by_arguments, _by_name):
        if executions:
            executions = _pair_by(key, requests, executions, attempts, outline)
    for tried in attempts.values():
        tried.sort(key=lambda execution: outline.places[execution.span.id])
    return attempts, executions


def _one_to_one(
    requests: list[Request], executions: list[Execution]
) -> dict[Request, list[Execution]] | None:
    """Settle the usual case, in which each span has the id of one request, and no id repeats."""
    by_id = {request.call.id: request for request in requests if not request.replayed}
    if len(by_id) < len(requests) or None in by_id or "" in by_id:
        return None
    attempts = {}
    for execution in executions:
        request = by_id.pop(execution.call.id, None)
        if request is None or request.call.name != execution.call.name:
            return None
        attempts[request] = [execution]
    return attempts


def _pair_by(
    key: _Key,
    requests: list[Request],
    executions: list[Execution],
    attempts: dict[Request, list[Execution]],
    outline: Outline,
) -> list[Execution]:
    def place(request: Request) -> int:
        return outline.places[request.span_id]

    candidates: dict[Hashable, list[Request]] = {}
    for request in sorted(requests, key=place):
        guessable = not request.replayed and (key is _by_arguments or not _was_denied(request))
        if key is _by_id or guessable:
            candidates.setdefault(key(request.call, request.thread), []).append(request)
    candidates.pop(None, None)

    unpaired = []
    for execution in executions:
        alike = candidates.get(key(execution.call, outline.thread_of(execution.span)), [])
        split = bisect_left(alike, outline.places[execution.span.id], key=place)
        turn = (
            alike[bisect_left(alike, place(alike[split - 1]), key=place) : split] if split else []
        )
        turn = [request for request in turn if not (request.replayed and request.result)]
        if key is not _by_id and execution.call.status not in ("denied", "pending"):
            turn = [request for request in turn if not _was_denied(request)]
        found = next((request for request in turn if request not in attempts), None)
        if found is None and (key is not _by_name or execution.call.arguments is None):
            found = next((r for r in turn if _is_another_try(execution, attempts[r])), None)
        if found is None and key is _by_id and split < len(alike):
            # A resumed run shows its request only afterwards, and clocks can disagree.
            after = alike[split : bisect_right(alike, place(alike[split]), key=place)]
            found = next((r for r in reversed(after) if r not in attempts), None)
        if found is None:
            unpaired.append(execution)
        else:
            attempts.setdefault(found, []).append(execution)
    return unpaired


def _was_denied(request: Request) -> bool:
    return request.call.status == "denied"


def _is_another_try(execution: Execution, others: list[Execution]) -> bool:
    """One request runs again after a failure or a pause, but succeeds only once."""
    return execution.call.status != "ok" or all(other.call.status != "ok" for other in others)
