"""Making one trace of the runs of a conversation.

Runs that have spans are assembled again as one run, so that a call that was asked for before a
pause meets the result that came after it. Runs without spans are simply put end to end.
"""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import TypeVar

from msgspec.structs import replace

from heeler._assembly.assemble import assemble, tools_offered_in
from heeler._assembly.gaps import MID_TURN, NO_STEPS, REASONS
from heeler._errors import HeelerError
from heeler._schema.digests import has_only_hashes
from heeler._schema.spans import Message, Run, Span
from heeler._schema.trace import AgentTrace, ToolCall

_Number = TypeVar("_Number", int, float)


def join(traces: Iterable[AgentTrace]) -> AgentTrace:
    """Return the runs of one conversation as one trace, across a pause and its resumption too.

    Runs are taken in start order if they all have one, and as given otherwise. Latency is the sum
    of theirs, so it leaves out the time spent waiting for a person.
    """
    runs = list(traces)
    if not runs:
        raise HeelerError("join() needs at least one trace")
    if len(runs) == 1:
        return runs[0]
    runs = in_start_order(runs)
    has_spans = all(run.spans and not has_only_hashes(run) for run in runs)
    joined = _reassemble(runs) if has_spans else _concatenate(runs)

    first = runs[0]
    joined.session_id = next((run.session_id for run in runs if run.session_id), None)
    joined.id = joined.session_id or first.id
    joined.name = first.name
    joined.metadata = {key: value for run in runs for key, value in run.metadata.items()}
    joined.citations = [citation for run in runs for citation in run.citations]
    joined.total_latency_ms = _total([run.total_latency_ms for run in runs])
    if failed := next((run for run in runs if run.status == "error"), None):
        joined.status = "error"
        joined.error = failed.error
    elif runs[-1].status != "ok":
        joined.status = runs[-1].status
    return joined


def in_start_order(runs: list[AgentTrace]) -> list[AgentTrace]:
    """Sort runs by their start, unless one of them has none."""
    if not all(run.started_at for run in runs):
        return runs
    return sorted(runs, key=lambda run: run.started_at.timestamp() if run.started_at else 0)


def _reassemble(runs: Sequence[AgentTrace]) -> AgentTrace:
    """Assemble all the runs' spans. Where ids clash, a run's are prefixed with its number."""
    spans: list[Span] = []
    taken: set[str] = set()
    for number, run in enumerate(runs, 1):
        copies = deepcopy(run.spans)
        if any(span.id in taken for span in copies):
            for span in copies:
                span.id = f"{number}:{span.id}"
                span.parent_id = span.parent_id and f"{number}:{span.parent_id}"
        taken.update(span.id for span in copies)
        spans += copies
    joined = assemble(Run(id="", spans=spans))
    # Assembly has just looked for these gaps again, since another run can fill them.
    # Any other gap of a run is still a gap of the whole.
    rechecked = {MID_TURN, *REASONS.values()}
    for index, run in enumerate(runs):
        # A resumption may have nothing left to do. Any other run with no steps may have lost them.
        resumes = index > 0 and runs[index - 1].status == "paused"
        ignored = rechecked | {NO_STEPS} if resumes else rechecked
        joined.gaps |= {gap: why for gap, why in run.gaps.items() if why not in ignored}
    return joined


def _concatenate(runs: Sequence[AgentTrace]) -> AgentTrace:
    """Join runs that were written by hand, and so have no spans to assemble."""
    messages: list[Message] = []
    calls: list[ToolCall] = []
    model_calls = 0
    for run in runs:
        start = len(messages)
        messages += run.messages or [Message("user", run.input), Message("assistant", run.output)]
        for call in run.tool_calls:
            before = call.messages_before
            if before is None:  # after all its messages, or after the user's one made above
                before = len(run.messages) or 1
            iteration = None if call.iteration is None else model_calls + call.iteration
            calls.append(replace(call, iteration=iteration, messages_before=start + before))
        model_calls += 1 + max((call.iteration or 0 for call in run.tool_calls), default=0)
    return AgentTrace(
        runs[0].input,
        runs[-1].output,
        tool_calls=calls,
        retrieved_context=[text for run in runs for text in run.retrieved_context],
        total_tokens=_total([run.total_tokens for run in runs]),
        total_cost_usd=_total([run.total_cost_usd for run in runs]),
        num_retries=sum(run.num_retries for run in runs),
        status=runs[-1].status,
        started_at=runs[0].started_at,
        input_tokens=_total([run.input_tokens for run in runs]),
        output_tokens=_total([run.output_tokens for run in runs]),
        messages=messages,
        documents=[document for run in runs for document in run.documents],
        history=runs[0].history,
        tools_offered=tools_offered_in(runs),
        gaps={gap: why for run in runs for gap, why in run.gaps.items()},
    )


def _total(parts: Sequence[_Number | None]) -> _Number | None:
    """Return the sum, unless some part is unknown."""
    known = [part for part in parts if part is not None]
    return sum(known) if len(known) == len(parts) else None
