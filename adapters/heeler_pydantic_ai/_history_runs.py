"""One run of a saved history, as spans: an agent, and a model call for each response.

Some things do not show as plain messages. A run may begin with the results of calls at which the
run before it paused. Code mode keeps the calls that its code made beside its result. A sub-agent
leaves no messages, but may have added its usage to the run's. And a pause looks like a crash, until
the next run supplies the results.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from heeler.plugin import (
    DENIED,
    OUTPUT_TOOL,
    PENDING,
    Event,
    Message,
    Run,
    Span,
    as_text,
    parse_json,
)
from heeler_payloads import Reading, Transcript
from heeler_payloads.values import Json, first, mapping, time_of
from heeler_pydantic_ai._histories import SavedRun, has_prompt, parts_of, results_in
from heeler_pydantic_ai._messages import (
    ACCEPTED,
    CUT_SHORT,
    arguments,
    deferred_calls,
    is_output_tool,
    label,
    outcome,
    read_message,
    read_response,
    read_result,
    read_usage,
)

_FAILED_CODE = (
    "code that the model wrote failed, and a history leaves out the tools that it had called by "
    "then; record the run with heeler.capture()"
)
_SUB_AGENT = (
    "the run used more tokens than its messages did, so a tool ran a sub-agent, whose steps a "
    "history leaves out; record the run with heeler.capture()"
)

_TRIMMED = "the history lacks some of the run's messages; save it before it is trimmed"


def to_run(key: str, saved: SavedRun) -> Run:
    opening = saved.messages[0]
    labels = saved.labels
    name = labels.metadata.get("agent_name")
    agent = Span(id="run", kind="agent", name=name if isinstance(name, str) else "agent")
    conversations = (message.get("conversation_id") for message in saved.messages)
    session = labels.session_id or next((str(found) for found in conversations if found), None)
    run = Run(id=key, spans=[agent], session_id=session, metadata=dict(labels.metadata))
    if labels.run_id and saved.is_last and not opening.get("run_id"):
        run.id = labels.run_id
    run.spans += _resumed_calls(agent, saved)
    _add_messages(Transcript(run), saved)
    _read_ending(agent, saved)
    _report_sub_agents(agent, saved)
    _set_times(agent, [span for span in run.spans[1:] if span.kind != "retrieval"], saved.messages)
    if opening["kind"] == "response" and not saved.history:
        agent.gaps["steps"] = _TRIMMED
    return run


def _resumed_calls(agent: Span, saved: SavedRun) -> Iterator[Span]:
    """Yield the calls at which the previous run paused. Their results open this run."""
    for number, part in enumerate(results_in(saved.messages[:1])):
        if outcome(part) == "denied":
            agent.events.append(Event(DENIED, _id_and_name(part)))
        elif outcome(part) not in ("skipped", "interrupted") and not _is_of_output_tool(part):
            yield _tool_span(f"tool-{number}", agent.id, part)


def _add_messages(transcript: Transcript, saved: SavedRun) -> None:
    instructions = saved.messages[0].get("instructions")
    asked_at = None
    earlier = Reading()  # what it cannot read is a gap in an earlier run, and not in this one
    for message in saved.history:
        read_message(message, earlier)
    system = [Message("system", as_text(instructions))] if instructions else []
    transcript.add_to_prompt([*system, *earlier.messages])
    for index, message in enumerate(saved.messages):
        if message["kind"] == "response":
            _add_response(transcript, f"response-{index}", message, asked_at)
            asked_at = None
            continue
        if (given := message.get("instructions")) and given != instructions:
            instructions = given
            transcript.add_to_prompt([Message("system", as_text(instructions))])
        read_message(message, transcript.reading)
        transcript.run.spans += _calls_by_code(transcript.parent, message, f"request-{index}")
        asked_at = message.get("timestamp")
    transcript.close()


def _add_response(transcript: Transcript, span_id: str, response: Json, asked_at: Any) -> None:
    """Add the attempts that failed, and then the call that gave the response."""
    for number, attempt in enumerate([*(response.get("failed_attempts") or ()), response]):
        call = transcript.add_call(span_id=f"{span_id}.{number}")
        call.model = label(attempt, "model_name")
        call.provider = label(attempt, "provider_name")
        call.name = f"chat {call.model or ''}".strip()
        call.continues = True
        if attempt is not response:
            call.status = "error"
            call.error = attempt.get("error") or "the response was rejected"
            call.usage = read_usage(attempt.get("usage"))
    transcript.run.spans += read_response(call, response)
    if call.status == "ok" and response.get("state") in (*CUT_SHORT, "suspended"):
        call.status = "incomplete"
    # In releases whose requests have no time, a response's time is not that of its end.
    if started := time_of(response.get("request_timestamp") or asked_at):
        call.started_at = started
        call.ended_at = time_of(response.get("timestamp"))


def _calls_by_code(agent: Span, request: Json, prefix: str) -> Iterator[Span]:
    """Yield a span for each piece of code that a request answers, and for each call inside it."""
    for number, part in enumerate(results_in([request])):
        metadata = mapping(part.get("metadata"))
        if metadata.get("code_mode") and isinstance(metadata.get("tool_calls"), dict):
            code = _tool_span(f"{prefix}-code-{number}", agent.id, part)
            for span in (code, *_nested_calls(code, metadata)):
                span.started_at = span.ended_at = time_of(part.get("timestamp"))
                yield span
        elif part["tool_name"] == "run_code" and outcome(part) not in ("success", "denied"):
            agent.gaps["steps"] = _FAILED_CODE


def _nested_calls(code: Span, metadata: Json) -> Iterator[Span]:
    for call_id, call in metadata["tool_calls"].items():
        result = first(metadata.get("tool_returns"), call_id) or call | {"outcome": "skipped"}
        span = _tool_span(f"{code.id}-{call_id}", code.id, result)
        span.input = arguments(call)
        yield span


def _tool_span(span_id: str, parent_id: str, part: Json) -> Span:
    """Return the span of the call that a part is the result of."""
    span = Span(id=span_id, parent_id=parent_id, kind="tool", name=part["tool_name"])
    span.call_id = label(part, "tool_call_id")
    span.status = "incomplete"
    for result in read_result(part):
        span.output = result.content
        span.status = result.status if result.status in ("error", "denied") else "ok"
        span.error = result.content if result.status == "error" else None
    return span


def _read_ending(agent: Span, saved: SavedRun) -> None:
    """Set the run's error, pause or answer, from its result or else from its last reply."""
    messages = saved.messages
    output = saved.result.get("output")
    output_tools = _note_output_tools(agent, saved)
    responses = (index for index, message in enumerate(messages) if message["kind"] == "response")
    last = max(responses, default=-1)
    reply = list(parts_of(messages[last : last + 1]))
    after_reply = messages[last + 1 :]
    calls = [part for part in reply if part.get("part_kind") == "tool-call"]
    results = {part.get("tool_call_id"): part for part in results_in(after_reply)}
    # A call that the next run answers is one at which this run paused.
    resumed = {
        part.get("tool_call_id")
        for part in results_in(saved.following)
        if outcome(part) != "interrupted" and not _is_of_output_tool(part)
    }.difference(results)
    waiting = deferred_calls(output) or [c for c in calls if c.get("tool_call_id") in resumed]
    if output is None and (results or not any(map(has_prompt, after_reply))):
        output = _answer(reply, results, output_tools)

    if error := saved.result.get("error"):
        agent.status = "error"
        agent.error = as_text(error)
    elif waiting:
        agent.status = "paused"
        agent.events += [Event(PENDING, _id_and_name(call)) for call in waiting]
    elif output is not None:
        agent.output = as_text(output)
        if calls:  # no reply has the answer as its text
            answer = Message("assistant", agent.output)
            agent.output_messages = [*(agent.output_messages or ()), answer]
            agent.continues = True
    elif any(parts_of(after_reply)) and not _only_has_results(after_reply, output_tools):
        agent.status = "incomplete"


def _note_output_tools(agent: Span, saved: SavedRun) -> set[str]:
    """Mark the calls to tools that only carry the answer, and return those tools' names."""
    parts = parts_of([*saved.history, *saved.messages, *saved.following])
    named = [part for part in parts if part.get("tool_name")]
    names = {part["tool_name"] for part in named if _is_of_output_tool(part)}
    agent.events += [
        Event(OUTPUT_TOOL, _id_and_name(part))
        for part in named
        if part.get("part_kind") == "tool-call" and part["tool_name"] in names
    ]
    return names


def _answer(reply: list[Json], results: dict[Any, Json], output_tools: set[str]) -> Any:
    """Return the answer in a last reply that calls tools, if it has one."""
    for call in (part for part in reply if part.get("tool_name") in output_tools):
        result = results.get(call.get("tool_call_id"), {"content": ACCEPTED})
        if result.get("content") == ACCEPTED:
            output = parse_json(arguments(call))
            # Pydantic AI wraps an output that is no object in one. It never wraps text.
            if list(mapping(output)) == ["response"] and not isinstance(output["response"], str):
                return output["response"]
            return output
    if results and all(outcome(part) == "skipped" for part in results.values()):
        texts = (part.get("content") or "" for part in reply if part.get("part_kind") == "text")
        return "".join(texts) or None  # a stream's text was taken before the calls beside it
    return None


def _only_has_results(after_reply: Sequence[Json], output_tools: set[str]) -> bool:
    """Say whether a run ends on the results of tools.

    Such a run needs no status: assembly sees that it has no answer. Marking it incomplete here
    would also say that it was cut off.
    """
    results = [
        part for part in results_in(after_reply) if part.get("tool_name") not in output_tools
    ]
    return bool(results) and not any(map(has_prompt, after_reply))


def _report_sub_agents(agent: Span, saved: SavedRun) -> None:
    """Report a sub-agent if the run's result counts more tokens than its responses do.

    A caller may also carry one count through a whole conversation, or from an earlier agent. So
    only a run that called a tool is reported.
    """
    total = read_usage(saved.result.get("usage"))
    called_tool = any(part.get("part_kind") == "tool-call" for part in parts_of(saved.messages))
    if total is None or not called_tool:
        return
    stated = total.input_tokens or 0
    own = sum(map(_input_tokens, saved.messages))
    earlier = sum(map(_input_tokens, saved.history))
    if 0 < own < stated and stated != own + earlier:
        agent.gaps["steps"] = _SUB_AGENT
        agent.usage = total
        agent.usage_is_total = True


def _input_tokens(message: Json) -> int:
    attempts = (message, *(message.get("failed_attempts") or ()))
    used = (read_usage(attempt.get("usage")) for attempt in attempts)
    return sum(usage.input_tokens or 0 for usage in used if usage)


def _set_times(agent: Span, steps: list[Span], messages: Sequence[Json]) -> None:
    """Keep the times only if they are all there and in order, since they then set the order."""
    starts = (time_of(holder.get("timestamp")) for holder in (messages[0], *messages[0]["parts"]))
    agent.started_at = min(filter(None, starts), default=None)
    times = [
        agent.started_at,
        *(time for step in steps for time in (step.started_at, step.ended_at)),
    ]
    times.append(time_of(messages[-1].get("timestamp")) or times[-1])
    if steps and all(earlier and later and earlier <= later for earlier, later in pairwise(times)):
        agent.ended_at = times[-1]
        return
    for step in steps:
        step.started_at = step.ended_at = None


def _id_and_name(part: Json) -> Json:
    return {"id": part.get("tool_call_id"), "name": part["tool_name"]}


def _is_of_output_tool(part: Json) -> bool:
    marked = part.get("tool_kind") == "output"
    return marked or is_output_tool(part["tool_name"], part.get("content"))
