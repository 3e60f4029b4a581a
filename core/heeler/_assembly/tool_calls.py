"""Reconciling the calls that models asked for with the calls that ran.

Either record can be missing: an unknown or denied tool has no span, and with content capture off
there are no requests. A call counts, once, if either shows it.
"""

from collections.abc import Hashable
from itertools import chain, pairwise
from operator import attrgetter, itemgetter
from typing import NamedTuple

from heeler._assembly.conversation import Conversation
from heeler._assembly.finish_reasons import ending_of
from heeler._assembly.outline import Outline
from heeler._assembly.requests import (
    Execution,
    Request,
    deny,
    infer_outcome,
    noted,
    pair,
    requests_in,
)
from heeler._json import as_text
from heeler._schema.failures import reports_error, reports_own_failure
from heeler._schema.spans import DENIED, OUTPUT_TOOL, PENDING, TOOL_KINDS, Span, SpanStatus
from heeler._schema.trace import (
    CallStatus,
    ToolCall,
    arguments_recorded,
    is_retry,
    mark_reported_failure,
    read_arguments,
    signature,
)

_EVENTS = attrgetter("events")
_STATUSES: dict[SpanStatus, CallStatus] = {
    "ok": "ok",
    "error": "error",
    "denied": "denied",
    "paused": "pending",
    "incomplete": "requested",
}


class Calls(NamedTuple):
    own: list[ToolCall]
    history: list[ToolCall]
    outcome_inferred: bool
    """Some call's outcome was read from its result's text, for want of a flag."""
    unasked: int
    """How many tool spans no request accounts for."""


def reconcile(outline: Outline, threads: dict[str | None, Conversation]) -> Calls:
    """Return the run's calls in the order in which they were asked for."""
    requests = [r for thread, talk in threads.items() for r in requests_in(talk, thread)]
    executions = [Execution(s, _executed(s)) for s in outline.tree.spans if s.kind in TOOL_KINDS]
    _split_namespaces(executions, requests)
    attempts, unasked = pair(requests, executions, outline)
    requests = _without_repeats(requests, attempts, threads)
    requests = _apply_notes(requests, attempts, outline.tree.spans)
    heard: dict[str, int] = {}
    ranked: list[tuple[int, ToolCall]] = []

    def add(call: ToolCall, span_id: str, *, located: bool) -> None:
        if not located:
            if not heard:
                heard.update(_messages_heard(outline, threads[outline.main]))
            before = outline.model_call_before(span_id, outline.main)
            call.messages_before = heard[before.id] if before else 0
        ranked.append((outline.places[span_id], call))

    history, inferred = [], False
    for request in requests:
        in_main = request.thread == outline.main
        if request in attempts:
            tries = [execution.call for execution in attempts[request]]
            if tries[-1].status in ("pending", "requested"):  # its span does not say how it ended
                inferred |= infer_outcome(request)
            for call in _combine(request, tries):
                asked_here = request.call.iteration is not None
                add(call, request.span_id if asked_here else call.span_id or "", located=in_main)
        elif not request.replayed:
            add(request.call, request.span_id, located=in_main)
            inferred |= infer_outcome(request)
        elif in_main:
            infer_outcome(request)
            history.append(request.call)
    for execution in unasked:
        span, call = execution.span, execution.call
        call.iteration = _silent_asker(span, outline) if outline.model_calls else span.iteration
        add(call, span.id, located=False)
    ranked.sort(key=itemgetter(0))
    own = [call for _, call in ranked]
    for call in chain(own, history):
        mark_reported_failure(call)
    return Calls(own, history, inferred, len(unasked))


def count_retries(calls: list[ToolCall], outline: Outline) -> int:
    """Count the tool and model calls that repeat one that had just failed."""
    retries = sum(
        outline.follows(following, failed)
        for thread in outline.threads.values()
        for failed, following in pairwise(thread)
        if failed.status == "error"
    )
    if "error" in [call.status for call in calls]:
        latest: dict[Hashable, ToolCall] = {}
        for call in calls:
            previous = latest.get(key := signature(call))
            retries += previous is not None and is_retry(previous, call)
            latest[key] = call
    return retries


def _split_namespaces(executions: list[Execution], requests: list[Request]) -> None:
    """A span has one name for ``billing.delete``, where its request has a name and a namespace."""
    if qualified := {r.call.names[-1]: r.call for r in requests if r.call.namespace}:
        for execution in executions:
            if asked := qualified.get(execution.call.name):
                execution.call.name, execution.call.namespace = asked.name, asked.namespace


def _without_repeats(
    requests: list[Request],
    attempts: dict[Request, list[Execution]],
    threads: dict[str | None, Conversation],
) -> list[Request]:
    """Drop a request that a log has twice, under two message ids, and that was carried out once.

    Some providers use an id again, but only after its call has been answered.
    """
    if len({request.call.id for request in requests}) == len(requests):
        return requests
    alike: dict[Hashable, list[Request]] = {}
    for request in requests:
        if request.call.id and not request.replayed:
            alike.setdefault((request.thread, request.call.id), []).append(request)
    repeats = set()
    for earlier, later in chain.from_iterable(map(pairwise, alike.values())):
        start, end = earlier.call.messages_before or 0, later.call.messages_before or 0
        between = threads[earlier.thread].entries[start:end]
        is_same = signature(earlier.call) == signature(later.call)
        if not (between and is_same and all(m.role == "assistant" for m, _ in between)):
            continue
        if earlier in attempts and later not in attempts:  # the result went to the later one
            earlier.result, earlier.call.output = later.result, later.call.output
            earlier.call.status, earlier.call.error = later.call.status, later.call.error
            repeats.add(later)
        elif earlier not in attempts and earlier.result is None:
            repeats.add(earlier)
    return [request for request in requests if request not in repeats]


def _apply_notes(
    requests: list[Request], attempts: dict[Request, list[Execution]], spans: list[Span]
) -> list[Request]:
    """Mark the calls that wait or were denied, and drop the answers. One that ran is no such."""
    if not any(map(_EVENTS, spans)):
        return requests
    pending, denied, answers = (noted(spans, event) for event in (PENDING, DENIED, OUTPUT_TOOL))
    kept = []
    for request in requests:
        key, tries = (request.call.id, request.call.name), attempts.get(request, ())
        # A note with no id cannot be trusted to mean a call that came back with a plain result.
        may_be_meant = request.call.id is not None or request.call.status != "ok"
        if key in denied and may_be_meant and all(t.call.status == "pending" for t in tries):
            deny(request)
        elif key in pending and request.result is None:
            request.call.status = "pending"
        if tries or key not in answers:
            kept.append(request)
    return kept


def _executed(span: Span) -> ToolCall:
    arguments, raw = read_arguments(span.input)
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
        raw_arguments=raw,
        span_id=span.id,
        namespace=span.namespace,
    )
    # The result is set afterwards, to be judged once the call's request has completed it.
    call.output = output
    has_no_flag = "tool_errors" in span.gaps and call.status in ("ok", "requested")
    if has_no_flag and output and (reports_error(output) or reports_own_failure(call)):
        call.status, call.error = "error", output
    return call


def _combine(request: Request, tries: list[ToolCall]) -> list[ToolCall]:
    """Complete the executed calls from their request. What really ran outranks what was asked."""
    asked, last = request.call, tries[-1]
    calls = [call for call in tries if call.status != "pending" or call is last]
    for call in calls:
        call.id = call.id or asked.id
        call.namespace = call.namespace or asked.namespace
        call.iteration, call.messages_before = asked.iteration, asked.messages_before
        if not call.arguments and arguments_recorded(asked):
            call.arguments, call.raw_arguments = asked.arguments, asked.raw_arguments
    if result := request.result:
        if last.output is None:
            last.output = asked.output
        if last.status in ("pending", "requested") or result.status == "error":
            last.status, last.error = asked.status, last.error or asked.error
        if result.status == "denied":
            last.approved = False
    return calls


def _silent_asker(span: Span, outline: Outline) -> int | None:
    """Return the model call before a tool span, if it may have asked without our seeing it."""
    call = outline.model_call_before(span.id, outline.thread_of(span))
    if call and (call.output_messages is None or ending_of(call) == "tools"):
        return outline.iterations[call.id]
    return None


def _messages_heard(outline: Outline, main: Conversation) -> dict[str, int]:
    """Map each main model call to the length of the conversation once it had replied."""
    ends = {message.span_id: index + 1 for index, (message, _) in enumerate(main.entries)}
    heard, length = {}, 0
    for call in outline.threads.get(outline.main, []):
        heard[call.id] = length = ends.get(call.id, length)
    return heard
