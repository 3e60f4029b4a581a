"""How a run in a saved history took over from the one before it, and how it ended."""

from collections.abc import Iterator, Sequence
from typing import Any

from heeler.plugin import DENIED, OUTPUT_TOOL, PENDING, Event, Message, Span, as_text, parse_json
from heeler_payloads.values import Json
from heeler_pydantic_ai._histories import Saved, has_prompt, parts_of, results_in
from heeler_pydantic_ai._history_steps import tool_span
from heeler_pydantic_ai._messages import ACCEPTED, arguments, is_output_tool, outcome
from heeler_pydantic_ai._results import deferred_calls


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
