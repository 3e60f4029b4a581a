"""The tool calls that a conversation asks for, and the spans that carried them out.

``requests_in`` reads the requests and their results from the messages. ``match_executions`` then
decides which request each tool span belongs to. Ids cannot always settle either: some providers
give none, and some use the same id again once its call has been answered.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable

from msgspec import Struct

from heeler._assembly.conversation import Conversation
from heeler._assembly.outline import Outline
from heeler._schema.spans import Message, Span
from heeler._schema.trace import ToolCall, frozen_arguments, read_arguments


class Request(Struct, eq=False):
    """A call as the messages show it, before it is compared with any tool span."""

    call: ToolCall
    span_id: str
    thread: str | None
    replayed: bool
    result: Message | None = None


class Execution(Struct):
    """A call as its tool span shows it."""

    span: Span
    call: ToolCall


Attempts = dict[Request, list[Execution]]
"""The executions of each request that has any, in order. All but the last were tried again."""
_Key = Callable[[ToolCall, str | None], Hashable]


def requests_in(conversation: Conversation, thread: str | None) -> list[Request]:
    """Return a conversation's requests, each with its result if it has one.

    A result that answers no request is noted in the conversation's ``unmatched_results``.
    """
    requests: list[Request] = []
    of_latest_reply: list[Request] = []
    open_by_id: dict[str, list[Request]] = {}
    for position, (message, iteration) in enumerate(conversation.entries):
        if message.role == "tool":
            if request := _request_answered_by(message, open_by_id, of_latest_reply):
                _record_result(request, message)
            elif message.tool_call_id not in open_by_id:
                conversation.unmatched_results.append(position)
        elif message.tool_calls:
            new = _requests_of(message, position, iteration, thread)
            # Each list is a stack, with the first call of the newest reply on top.
            for request in reversed(new):
                if request.call.id:
                    open_by_id.setdefault(request.call.id, []).append(request)
            if iteration is None or not requests or requests[-1].call.iteration != iteration:
                of_latest_reply = []
            of_latest_reply += new
            requests += new
    return requests


def calls_with_event(spans: Iterable[Span], event_name: str) -> set[tuple[str | None, str]]:
    """Return the id and the name of each call that has this event. Gemini's calls have no ids."""
    found = set()
    for span in spans:
        for event in span.events:
            if event.name == event_name:
                call_id = event.attributes.get("id")
                name = str(event.attributes.get("name"))
                found.add((None if call_id is None else str(call_id), name))
    return found


def _requests_of(
    message: Message, position: int, iteration: int | None, thread: str | None
) -> list[Request]:
    requests = []
    for asked in message.tool_calls:
        arguments, raw_arguments = read_arguments(asked.arguments)
        call = ToolCall(
            asked.name,
            arguments,
            id=asked.id,
            status="requested",
            iteration=iteration,
            raw_arguments=raw_arguments,
            span_id=message.span_id,
            messages_before=position,
            namespace=asked.namespace,
        )
        requests.append(Request(call, message.span_id or "", thread, message.replayed))
    return requests


def _request_answered_by(
    result: Message, open_by_id: dict[str, list[Request]], of_latest_reply: list[Request]
) -> Request | None:
    """Find a result's request by id, or else take the latest reply's first unanswered one."""
    with_same_id = open_by_id.get(result.tool_call_id or "", [])
    while with_same_id:
        if with_same_id[-1].result is None:
            return with_same_id[-1]
        with_same_id.pop()
    for request in of_latest_reply:
        ids_differ = request.call.id and result.tool_call_id  # equal ids were matched above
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


def match_executions(
    requests: list[Request], executions: list[Execution], outline: Outline
) -> tuple[Attempts, list[Execution]]:
    """Return each request's attempts, and the executions that no request accounts for.

    They are matched by id, then by arguments, and then by name alone. Every span tries the stronger
    clue before any tries a weaker one, so that a guess cannot take another span's request.
    """
    if (one_to_one := _match_one_to_one(requests, executions)) is not None:
        return one_to_one, []
    attempts: Attempts = {}
    for key in (_by_id, _by_arguments, _by_name):
        if executions:
            executions = _match_by(key, requests, executions, attempts, outline)
    for tries in attempts.values():
        tries.sort(key=lambda execution: outline.places[execution.span.id])
    return attempts, executions


def _by_id(call: ToolCall, thread: str | None) -> Hashable:
    return (call.name, call.id) if call.id else None


def _by_arguments(call: ToolCall, thread: str | None) -> Hashable:
    return thread, call.name, frozen_arguments(call)


def _by_name(call: ToolCall, thread: str | None) -> Hashable:
    return thread, call.name


def _match_one_to_one(requests: list[Request], executions: list[Execution]) -> Attempts | None:
    """Match the usual case, in which each span has the id of one request, and no id repeats."""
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


def _match_by(
    key: _Key,
    requests: list[Request],
    executions: list[Execution],
    attempts: Attempts,
    outline: Outline,
) -> list[Execution]:
    """Add to ``attempts`` the executions that share a key with a request, and return the rest."""

    def place(request: Request) -> int:
        return outline.places[request.span_id]

    candidates: dict[Hashable, list[Request]] = {}
    for request in sorted(requests, key=place):
        may_be_guessed = not request.replayed and (key is _by_arguments or not _is_denied(request))
        if key is _by_id or may_be_guessed:
            candidates.setdefault(key(request.call, request.thread), []).append(request)
    candidates.pop(None, None)

    unmatched = []
    for execution in executions:
        alike = candidates.get(key(execution.call, outline.thread_of(execution.span)), [])
        split = bisect_left(alike, outline.places[execution.span.id], key=place)
        found = None
        if split:  # look among the requests of the last reply before the span
            first = bisect_left(alike, place(alike[split - 1]), key=place)
            found = _choose_request(key, execution, alike[first:split], attempts)
        if found is None and key is _by_id and split < len(alike):
            # A resumed run shows its request only afterwards, and clocks can disagree.
            after = alike[split : bisect_right(alike, place(alike[split]), key=place)]
            found = next((request for request in reversed(after) if request not in attempts), None)
        if found is None:
            unmatched.append(execution)
        else:
            attempts.setdefault(found, []).append(execution)
    return unmatched


def _choose_request(
    key: _Key, execution: Execution, requests: list[Request], attempts: Attempts
) -> Request | None:
    """Take the first request that has not been run, or else one that this may be a retry of."""
    requests = [request for request in requests if not (request.replayed and request.result)]
    if key is not _by_id and execution.call.status not in ("denied", "pending"):
        requests = [request for request in requests if not _is_denied(request)]
    for request in requests:
        if request not in attempts:
            return request
    if key is _by_name and execution.call.arguments is not None:
        return None  # a retry would have had the same arguments
    return next((r for r in requests if _may_be_a_retry(execution, attempts[r])), None)


def _is_denied(request: Request) -> bool:
    return request.call.status == "denied"


def _may_be_a_retry(execution: Execution, others: list[Execution]) -> bool:
    """One request runs again after a failure or a pause, but succeeds only once."""
    return execution.call.status != "ok" or all(other.call.status != "ok" for other in others)
