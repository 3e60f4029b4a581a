"""WRITE THIS DOCSTRING."""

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
from heeler_payloads.values import Json, first, mapping
from heeler_pydantic_ai._histories import (
    Saved,
    deferred_calls,
    has_prompt,
    moment,
    parts_of,
    results_in,
)
from heeler_pydantic_ai._messages import (
    ACCEPTED,
    CUT_SHORT,
    arguments,
    is_output_tool,
    label,
    outcome,
    read_message,
    read_response,
    read_result,
    read_usage,
)

# FORMER MODULE _history_steps: Steps of a run that the messages of its saved history do not show as calls.
#
# Code mode keeps the calls that its code made beside its result. A sub-agent leaves no messages, but
# may have added its usage to the run's.

_FAILED_CODE = (
    "code that the model wrote failed, and a history leaves out the tools that it had called by "
    "then; record the run with heeler.capture()"
)
_SUB_AGENT = (
    "the run used more tokens than its messages did, so a tool ran a sub-agent, whose steps a "
    "history leaves out; record the run with heeler.capture()"
)


def tool_span(span_id: str, parent_id: str, part: Json) -> Span:
    """Return the span of the call that a part is the result of."""
    span = Span(id=span_id, parent_id=parent_id, kind="tool", name=part["tool_name"])
    span.call_id, span.status = label(part, "tool_call_id"), "incomplete"
    for result in read_result(part):
        span.output, span.status = result.content, "ok"
        if result.status == "error":
            span.status, span.error = "error", result.content
        elif result.status == "denied":
            span.status = "denied"
    return span


def calls_by_code(agent: Span, request: Json, prefix: str) -> Iterator[Span]:
    """Yield a span for each piece of code that a request answers, and for each call inside it."""
    for number, part in enumerate(results_in([request])):
        kept = mapping(part.get("metadata"))
        if kept.get("code_mode") and isinstance(kept.get("tool_calls"), dict):
            code = tool_span(f"{prefix}-code-{number}", agent.id, part)
            for span in (code, *_nested_calls(code, kept)):
                span.started_at = span.ended_at = moment(part.get("timestamp"))
                yield span
        elif part["tool_name"] == "run_code" and outcome(part) not in ("success", "denied"):
            agent.gaps["steps"] = _FAILED_CODE


def _nested_calls(code: Span, kept: Json) -> Iterator[Span]:
    for call_id, call in kept["tool_calls"].items():
        result = first(kept.get("tool_returns"), call_id) or call | {"outcome": "skipped"}
        span = tool_span(f"{code.id}-{call_id}", code.id, result)
        span.input = arguments(call)
        yield span


def note_sub_agents(agent: Span, saved: Saved) -> None:
    """Compare the usage of a run's result with that of its responses.

    A caller may also carry one count through a whole conversation, or from an earlier agent. So
    only a run that called a tool is doubted.
    """
    total = read_usage(saved.result.get("usage"))
    if total is None or not any(p.get("part_kind") == "tool-call" for p in parts_of(saved.own)):
        return
    own, earlier = (sum(map(_input_tokens, part)) for part in (saved.own, saved.history))
    if (stated := total.input_tokens or 0) > own > 0 and stated != own + earlier:
        agent.gaps["steps"] = _SUB_AGENT
        agent.usage, agent.usage_is_total = total, True


def _input_tokens(message: Json) -> int:
    used = (read_usage(a.get("usage")) for a in (message, *(message.get("failed_attempts") or ())))
    return sum(usage.input_tokens or 0 for usage in used if usage)


# FORMER MODULE _history_turns: How a run in a saved history took over from the one before it, and how it ended.


def resumed_calls(agent: Span, saved: Saved) -> Iterator[Span]:
    """A run that opens with results carried out the calls at which the run before it paused."""
    for number, part in enumerate(results_in(saved.own[:1])):
        if outcome(part) == "denied":
            agent.events.append(Event(DENIED, _named(part)))
        elif outcome(part) not in ("skipped", "interrupted") and not _is_answer(part):
            yield tool_span(f"tool-{number}", agent.id, part)


def read_ending(agent: Span, saved: Saved) -> None:
    own, output = saved.own, saved.result.get("output")
    output_tools = _note_output_tools(agent, saved)
    last = max((i for i, message in enumerate(own) if message["kind"] == "response"), default=-1)
    reply, after = list(parts_of(own[last : last + 1])), own[last + 1 :]
    calls = [part for part in reply if part.get("part_kind") == "tool-call"]
    results = {part.get("tool_call_id"): part for part in results_in(after)}
    # A pause and a crash look alike, until the next run supplies the results.
    resumed = {
        part.get("tool_call_id")
        for part in results_in(saved.following)
        if outcome(part) != "interrupted" and not _is_answer(part)
    }.difference(results)
    waiting = deferred_calls(output) or [c for c in calls if c.get("tool_call_id") in resumed]
    if output is None and (results or not any(map(has_prompt, after))):
        output = _answer(reply, results, output_tools)

    if error := saved.result.get("error"):
        agent.status, agent.error = "error", as_text(error)
    elif waiting:
        agent.status = "paused"
        agent.events += [Event(PENDING, _named(call)) for call in waiting]
    elif output is not None:
        agent.output = as_text(output)
        if calls:  # no reply has the answer as its text
            answer = Message("assistant", agent.output)
            agent.output_messages, agent.continues = [*(agent.output_messages or ()), answer], True
    elif any(parts_of(after)) and not _only_has_results(after, output_tools):
        agent.status = "incomplete"


def _only_has_results(after: Sequence[Json], output_tools: set[str]) -> bool:
    """Assembly finds such a run incomplete by itself, and does not take it to be cut off."""
    results = [part for part in results_in(after) if part.get("tool_name") not in output_tools]
    return bool(results) and not any(map(has_prompt, after))


def _note_output_tools(agent: Span, saved: Saved) -> set[str]:
    parts = parts_of([*saved.history, *saved.own, *saved.following])
    named = [part for part in parts if part.get("tool_name")]
    names = {part["tool_name"] for part in named if _is_answer(part)}
    agent.events += [
        Event(OUTPUT_TOOL, _named(part))
        for part in named
        if part.get("part_kind") == "tool-call" and part["tool_name"] in names
    ]
    return names


def _answer(reply: list[Json], results: dict[Any, Json], output_tools: set[str]) -> Any:
    """Return the answer in a last reply that calls tools, if it has one."""
    for call in (part for part in reply if part.get("tool_name") in output_tools):
        result = results.get(call.get("tool_call_id"), {"content": ACCEPTED})
        if result.get("content") == ACCEPTED:
            match parse_json(arguments(call)):
                # An output that is no object is wrapped in one. Text never needs a tool.
                case {"response": value, **others} if not others and not isinstance(value, str):
                    return value
                case value:
                    return value
    if results and all(outcome(part) == "skipped" for part in results.values()):
        texts = (part.get("content") or "" for part in reply if part.get("part_kind") == "text")
        return "".join(texts) or None  # a stream's text was taken before the calls beside it
    return None


def _named(part: Json) -> Json:
    return {"id": part.get("tool_call_id"), "name": part["tool_name"]}


def _is_answer(part: Json) -> bool:
    marked = part.get("tool_kind") == "output"
    return marked or is_output_tool(part["tool_name"], part.get("content"))


# FORMER MODULE _history_runs: One run of a saved history, as spans: an agent, and a model call for each response.

_TRIMMED = "the history lacks some of the run's messages; save it before it is trimmed"


def to_run(key: str, saved: Saved) -> Run:
    own, labels = saved.own, saved.labels
    name = labels.metadata.get("agent_name")
    agent = Span(id="run", kind="agent", name=name if isinstance(name, str) else "agent")
    conversations = (message.get("conversation_id") for message in own)
    session = labels.session_id or next((str(found) for found in conversations if found), None)
    run_id = key if own[0].get("run_id") or not saved.is_last else labels.run_id or key
    run = Run(id=run_id, spans=[agent], session_id=session, metadata=dict(labels.metadata))
    run.spans += resumed_calls(agent, saved)
    _follow(Transcript(run), saved)
    read_ending(agent, saved)
    note_sub_agents(agent, saved)
    _set_times(agent, [span for span in run.spans[1:] if span.kind != "retrieval"], own)
    if own[0]["kind"] == "response" and not saved.history:
        agent.gaps["steps"] = _TRIMMED
    return run


def _follow(transcript: Transcript, saved: Saved) -> None:
    instructions, asked_at = saved.own[0].get("instructions"), None
    earlier = Reading()  # what it cannot read is a gap in an earlier run, and not in this one
    for message in saved.history:
        read_message(message, earlier)
    system = [Message("system", as_text(instructions))] if instructions else []
    transcript.hear_messages([*system, *earlier.messages])
    for index, message in enumerate(saved.own):
        if message["kind"] == "response":
            _add_response(transcript, f"response-{index}", message, asked_at)
            asked_at = None
            continue
        if (given := message.get("instructions")) and given != instructions:
            transcript.hear_messages([Message("system", as_text(instructions := given))])
        read_message(message, transcript.reading)
        transcript.run.spans += calls_by_code(transcript.parent, message, f"request-{index}")
        asked_at = message.get("timestamp")
    transcript.close()


def _add_response(transcript: Transcript, span_id: str, response: Json, asked_at: Any) -> None:
    """Add the attempts that failed, and then the call that gave the response."""
    for number, attempt in enumerate([*(response.get("failed_attempts") or ()), response]):
        call = transcript.add_call(span_id=f"{span_id}.{number}")
        call.model, call.provider = label(attempt, "model_name"), label(attempt, "provider_name")
        call.name, call.continues = f"chat {call.model or ''}".strip(), True
        if attempt is not response:
            call.status, call.error = "error", attempt.get("error") or "the response was rejected"
            call.usage = read_usage(attempt.get("usage"))
    transcript.run.spans += read_response(call, response)
    if call.status == "ok" and response.get("state") in (*CUT_SHORT, "suspended"):
        call.status = "incomplete"
    # Until requests had times, a response's was the provider's, and was when it began.
    if started := moment(response.get("request_timestamp") or asked_at):
        call.started_at, call.ended_at = started, moment(response.get("timestamp"))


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
