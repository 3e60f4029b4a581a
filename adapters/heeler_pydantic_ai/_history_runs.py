"""One run of a saved history, as spans: an agent, and a model call for each response."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from heeler.plugin import (
    Message,
    Run,
    Span,
    as_text,
)
from heeler_pydantic_ai._histories import Json, Saved, moment, parts_of, results_in
from heeler_pydantic_ai._history_turns import read_ending, resumed_calls
from heeler_pydantic_ai._messages import (
    BINARY,
    CALLS,
    RETRIES,
    label,
    read_message,
)
from heeler_pydantic_ai._responses import CUT_SHORT, read_response, read_usage

_KNOWN_PARTS = (
    *CALLS, *RETRIES, "builtin-tool-return", "capability", "capability-load-delta", "compaction",
    "file", "instruction", "instruction-baseline", "instruction-delta", "instruction-digest",
    "model-settings-delta", "speech", "system-prompt", "text", "thinking",
    "tool-availability-delta", "tool-return", "user-prompt",
)  # fmt: skip
_TRIMMED = "the history lacks some of the run's messages; save it before it is trimmed"


def to_run(key: str, saved: Saved) -> Run:
    own, labels = saved.own, saved.labels
    name = labels.metadata.get("agent_name")
    agent = Span(id="run", kind="agent", name=name if isinstance(name, str) else "agent")
    spans = [agent, *resumed_calls(agent, saved)]
    prompt = [read for message in saved.history for read in read_message(message)]
    instructions, asked_at = None, None
    for index, message in enumerate(own):
        if message["kind"] == "response":
            calls = _model_calls(f"response-{index}", message, asked_at)
            calls[0].input_messages, prompt, asked_at = prompt, [], None
            spans += calls
            continue
        if (given := message.get("instructions")) and given != instructions:
            prompt.insert(0, Message("system", as_text(instructions := given)))
        prompt += read_message(message)
        asked_at = message.get("timestamp")
    if any(span.kind == "llm" for span in spans):
        agent.output_messages, agent.continues = prompt, True
    else:
        agent.input_messages = prompt
    read_ending(agent, saved)
    _set_times(agent, spans[1:], own)
    if why := _missing_steps(saved):
        agent.gaps["steps"] = why
    conversations = (message.get("conversation_id") for message in own)
    session = labels.session_id or next((str(found) for found in conversations if found), None)
    run_id = key if own[0].get("run_id") or not saved.is_last else labels.run_id or key
    return Run(id=run_id, spans=spans, session_id=session, metadata=dict(labels.metadata))


def _model_calls(span_id: str, response: Json, asked_at: Any) -> list[Span]:
    """Return the attempts that failed, and then the call that gave the response."""
    calls = []
    for number, attempt in enumerate([*(response.get("failed_attempts") or ()), response]):
        call = Span(id=f"{span_id}.{number}", parent_id="run", kind="llm", name="chat")
        call.model, call.provider = label(attempt, "model_name"), label(attempt, "provider_name")
        call.name, call.continues = f"chat {call.model or ''}".strip(), True
        if attempt is not response:
            call.status, call.error = "error", attempt.get("error") or "the response was rejected"
            call.usage = read_usage(attempt.get("usage"))
        calls.append(call)
    read_response(call, response)
    if call.finish_reason == "error":
        call.status, call.error = "error", "the provider reported an error"
    elif response.get("state") in (*CUT_SHORT, "suspended"):
        call.status = "incomplete"
    kinds = {part.get("part_kind") for part in response["parts"]}
    if "file" in kinds and call.output_messages and kinds <= {"file", "thinking"}:
        call.output_messages[-1].content = BINARY
    # Until requests had times, a response's was the provider's, and was when it began.
    if started := moment(response.get("request_timestamp") or asked_at):
        call.started_at, call.ended_at = started, moment(response.get("timestamp"))
    return calls


def _set_times(agent: Span, steps: list[Span], own: Sequence[Json]) -> None:
    """Keep the times only if they are all there and in order, since they then set the order."""
    opening = (moment(holder.get("timestamp")) for holder in (own[0], *own[0]["parts"]))
    agent.started_at = min(filter(None, opening), default=None)
    times = [agent.started_at, *(time for s in steps for time in (s.started_at, s.ended_at))]
    times.append(moment(own[-1].get("timestamp")) or times[-1])
    if steps and all(first and second and first <= second for first, second in pairwise(times)):
        agent.ended_at = times[-1]
        return
    for step in steps:
        step.started_at = step.ended_at = None


def _missing_steps(saved: Saved) -> str | None:
    for part in parts_of(saved.own):
        if (kind := part.get("part_kind")) not in _KNOWN_PARTS:
            return f"a message has a part of the unknown kind {kind!r}; upgrade Heeler"
    asked = {p.get("tool_call_id") for p in parts_of(saved.own) if p.get("part_kind") in CALLS}
    if any(part.get("tool_call_id") not in asked for part in results_in(saved.own[1:])):
        return _TRIMMED
    return _TRIMMED if saved.own[0]["kind"] == "response" and not saved.history else None
