"""Reconciling the calls that models asked for with the calls that ran.

Either record can be missing: an unknown or denied tool has no span, and with content capture off
there are no requests. A call counts, once, if either shows it.
"""

from collections.abc import Hashable
from functools import cached_property
from itertools import chain, pairwise
from operator import itemgetter
from typing import NamedTuple

from heeler._assembly.conversation import Conversation
from heeler._assembly.finish_reasons import ending_of
from heeler._assembly.outline import Outline
from heeler._assembly.requests import (
    Attempts,
    Execution,
    Request,
    calls_with_event,
    match_executions,
    requests_in,
)
from heeler._json import as_text
from heeler._schema.failures import reports_error, reports_own_failure
from heeler._schema.spans import DENIED, OUTPUT_TOOL, PENDING, TOOL_KINDS, Message, Span, SpanStatus
from heeler._schema.trace import (
    CallStatus,
    ToolCall,
    arguments_recorded,
    is_retry,
    mark_reported_failure,
    read_arguments,
    signature,
)

_STATUSES: dict[SpanStatus, CallStatus] = {
    "ok": "ok",
    "error": "error",
    "denied": "denied",
    "paused": "pending",
    "incomplete": "requested",
}


class ToolCalls(NamedTuple):
    """A run's own calls, and the calls of earlier runs that its prompts showed."""

    own: list[ToolCall]
    history: list[ToolCall]
    outcome_inferred: bool
    """Some call has no flag for failure, so its outcome was read from its result's text."""
    unrequested: int
    """How many tool spans no request accounts for."""


def find_tool_calls(outline: Outline, threads: dict[str | None, Conversation]) -> ToolCalls:
    """Return the run's calls in the order in which they were asked for."""
    spans = outline.tree.spans
    requests: list[Request] = []
    for thread, conversation in threads.items():
        requests += requests_in(conversation, thread)
    executions = [Execution(span, _call_of(span)) for span in spans if span.kind in TOOL_KINDS]
    _split_namespaces(executions, requests)
    attempts, unrequested = match_executions(requests, executions, outline)
    requests = _without_repeats(requests, attempts, threads)
    requests = _apply_events(requests, attempts, spans)

    own = _OrderedCalls(outline, threads[outline.main])
    history = []
    inferred = False
    for request in requests:
        in_main = request.thread == outline.main
        if request in attempts:
            tries = [execution.call for execution in attempts[request]]
            if tries[-1].status in ("pending", "requested"):  # its span does not say how it ended
                inferred |= _infer_outcome(request)
            asked_in_this_run = request.call.iteration is not None
            for call in _complete_from_request(request, tries):
                own.add(call, request.span_id if asked_in_this_run else call.span_id, in_main)
        elif not request.replayed:
            own.add(request.call, request.span_id, in_main)
            inferred |= _infer_outcome(request)
        elif in_main:
            _infer_outcome(request)
            history.append(request.call)
    for execution in unrequested:
        execution.call.iteration = _iteration_without_request(execution.span, outline)
        own.add(execution.call, execution.span.id, in_main=False)

    calls = own.in_order()
    for call in chain(calls, history):
        mark_reported_failure(call)
    return ToolCalls(calls, history, inferred, len(unrequested))


def count_retries(calls: list[ToolCall], outline: Outline) -> int:
    """Count the tool and model calls that repeat one that had just failed."""
    retries = 0
    for thread in outline.threads.values():
        for model_call, following in pairwise(thread):
            if model_call.status == "error" and outline.follows(following, model_call):
                retries += 1
    if "error" in [call.status for call in calls]:
        latest: dict[Hashable, ToolCall] = {}
        for call in calls:
            key = signature(call)
            if key in latest and is_retry(latest[key], call):
                retries += 1
            latest[key] = call
    return retries


class _OrderedCalls:
    """Collects calls, to list them in the order of the spans that asked for them or ran them."""

    def __init__(self, outline: Outline, main: Conversation) -> None:
        self._outline = outline
        self._main = main
        self._placed: list[tuple[int, ToolCall]] = []

    def add(self, call: ToolCall, span_id: str | None, in_main: bool) -> None:
        """Add a call at a span's place. Unless ``in_main``, set its ``messages_before`` too."""
        span_id = span_id or ""
        if not in_main:
            before = self._outline.model_call_before(span_id, self._outline.main)
            call.messages_before = self._length_after[before.id] if before else 0
        self._placed.append((self._outline.places[span_id], call))

    def in_order(self) -> list[ToolCall]:
        return [call for _, call in sorted(self._placed, key=itemgetter(0))]

    @cached_property
    def _length_after(self) -> dict[str, int]:
        """By a main model call's id, the length of the conversation once it had replied."""
        ends = {message.span_id: end for end, (message, _) in enumerate(self._main.entries, 1)}
        lengths = {}
        length = 0
        for call in self._outline.threads.get(self._outline.main, []):
            length = ends.get(call.id, length)
            lengths[call.id] = length
        return lengths


def _call_of(span: Span) -> ToolCall:
    """Return the call that a tool span shows."""
    arguments, raw_arguments = read_arguments(span.input)
    output = None if span.output is None else as_text(span.output)
    error = (span.error or "the tool reported an error") if span.status == "error" else None
    call = ToolCall(
        span.name,
        arguments,
        error=error,
        id=span.call_id,
        status=_STATUSES[span.status],
        started_at=span.started_at,
        ended_at=span.ended_at,
        approved=False if span.status == "denied" else span.approved,
        raw_arguments=raw_arguments,
        span_id=span.id,
        namespace=span.namespace,
    )
    # The constructor would judge the result, and that must wait for the request's arguments.
    call.output = output
    has_no_flag = "tool_errors" in span.gaps and call.status in ("ok", "requested")
    if has_no_flag and output and (reports_error(output) or reports_own_failure(call)):
        call.status = "error"
        call.error = output
    return call


def _split_namespaces(executions: list[Execution], requests: list[Request]) -> None:
    """Split a span's name ``billing.delete`` into the namespace and name that its request has."""
    by_full_name = {r.call.names[-1]: r.call for r in requests if r.call.namespace}
    for execution in executions:
        if asked := by_full_name.get(execution.call.name):
            execution.call.name = asked.name
            execution.call.namespace = asked.namespace


def _without_repeats(
    requests: list[Request], attempts: Attempts, threads: dict[str | None, Conversation]
) -> list[Request]:
    """Drop a request that a log has twice, under two message ids, and that was carried out once.

    Some providers use an id again, but only after its call has been answered.
    """
    if len({request.call.id for request in requests}) == len(requests):
        return requests
    by_id: dict[Hashable, list[Request]] = {}
    for request in requests:
        if request.call.id and not request.replayed:
            by_id.setdefault((request.thread, request.call.id), []).append(request)
    repeats = set()
    for earlier, later in chain.from_iterable(map(pairwise, by_id.values())):
        if not _is_logged_twice(earlier.call, later.call, threads[earlier.thread]):
            continue
        if earlier in attempts and later not in attempts:  # the result went to the later one
            earlier.result = later.result
            earlier.call.output = later.call.output
            earlier.call.status = later.call.status
            earlier.call.error = later.call.error
            repeats.add(later)
        elif earlier not in attempts and earlier.result is None:
            repeats.add(earlier)
    return [request for request in requests if request not in repeats]


def _is_logged_twice(earlier: ToolCall, later: ToolCall, conversation: Conversation) -> bool:
    """Say whether two requests are equal, in different messages with no result between them."""
    between = conversation.entries[earlier.messages_before or 0 : later.messages_before or 0]
    return (
        bool(between)
        and signature(earlier) == signature(later)
        and all(message.role == "assistant" for message, _ in between)
    )


def _apply_events(requests: list[Request], attempts: Attempts, spans: list[Span]) -> list[Request]:
    """Mark the requests that wait or were denied, and drop those that only carry the answer.

    A request that a span shows to have run is never denied or dropped.
    """
    spans = [span for span in spans if span.events]
    if not spans:
        return requests
    pending = calls_with_event(spans, PENDING)
    denied = calls_with_event(spans, DENIED)
    answers = calls_with_event(spans, OUTPUT_TOOL)
    kept = []
    for request in requests:
        call = request.call
        key = (call.id, call.name)
        tries = attempts.get(request, ())
        # An event with no id cannot be trusted to mean a call that came back with a plain result.
        may_be_meant = call.id is not None or call.status != "ok"
        if key in denied and may_be_meant and all(t.call.status == "pending" for t in tries):
            request.result = Message("tool", call.output, status="denied")
            call.status = "denied"
            call.error = None
            call.approved = False
        elif key in pending and request.result is None:
            call.status = "pending"
        if tries or key not in answers:
            kept.append(request)
    return kept


def _infer_outcome(request: Request) -> bool:
    """If a request's result has no flag for failure, judge it by its text, and return True."""
    result = request.result
    if result is None or result.status is not None:
        return False
    if result.content and reports_error(result.content):
        request.call.status = "error"
        request.call.error = result.content
    return True


def _complete_from_request(request: Request, tries: list[ToolCall]) -> list[ToolCall]:
    """Fill in what the spans' calls lack from their request. A span's own values are kept."""
    asked = request.call
    last = tries[-1]
    calls = [call for call in tries if call.status != "pending" or call is last]
    for call in calls:
        call.id = call.id or asked.id
        call.namespace = call.namespace or asked.namespace
        call.iteration = asked.iteration
        call.messages_before = asked.messages_before
        if not call.arguments and arguments_recorded(asked):
            call.arguments = asked.arguments
            call.raw_arguments = asked.raw_arguments
    if result := request.result:
        if last.output is None:
            last.output = asked.output
        if last.status in ("pending", "requested") or result.status == "error":
            last.status = asked.status
            last.error = last.error or asked.error
        if result.status == "denied":
            last.approved = False
    return calls


def _iteration_without_request(span: Span, outline: Outline) -> int | None:
    """Return the model call before a tool span, if it may have asked without that being seen."""
    if not outline.model_calls:
        return span.iteration
    call = outline.model_call_before(span.id, outline.thread_of(span))
    if call and (call.output_messages is None or ending_of(call) == "tools"):
        return outline.iterations[call.id]
    return None
