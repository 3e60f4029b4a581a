"""The streams of ``codex exec --json``. Each turn of one is a run.

A stream has the steps that ran and what the agent said, but no model calls, and usually no prompt.
"""

from collections.abc import Iterator
from typing import Any

from heeler.plugin import Message, Run, Span, Usage
from heeler_codex._steps import NO_START, step_in, to_span
from heeler_payloads import error_text, read_usage
from heeler_payloads.usage import amount
from heeler_payloads.values import Json, first, label, mapping

_TURN_ENDS = ("turn.completed", "turn.failed", "task_complete")


def streamed_runs(thread_id: str, streams: list[list[Json]]) -> Iterator[Run]:
    """Yield the runs in the streams of one thread, of which each ``resume`` starts another."""
    previous_total: Json = {}
    for number, events in enumerate(_turns_in(streams), 1):
        run = Run(id=f"{thread_id}-{number}", spans=[], session_id=thread_id, lists_all_calls=True)
        _read_turn(run, events)
        if total := next((mapping(e["usage"]) for e in events if e.get("usage")), None):
            run.spans[0].usage = _usage_since(previous_total, total)
            previous_total = total
        yield run


def _turns_in(streams: list[list[Json]]) -> list[list[Json]]:
    """Return the events of each turn. A stream that was given twice is read once."""
    turns: list[list[Json]] = []
    for number, lines in enumerate(streams):
        if lines in streams[:number]:
            continue
        turns.append([])
        for line in lines:
            is_start = line.get("type") == "turn.started"
            if is_start and any(event.get("type") in _TURN_ENDS for event in turns[-1]):
                turns.append([])
            turns[-1].append(mapping(line.get("msg")) or line)
    return turns


def _usage_since(before: Json, total: Json) -> Usage | None:
    """Return a turn's usage. Codex states the thread's running total, even after ``resume``."""
    used = {key: (amount(total[key]) or 0) - (amount(before.get(key)) or 0) for key in total}
    is_running_total = min(used.values()) >= 0 and any(used.values())
    return read_usage(used if is_running_total else total, includes_cache=True)


def _read_turn(run: Run, events: list[Json]) -> None:
    root = Span(id="turn", kind="agent", name="codex", status="incomplete")
    steps: dict[Any, Json] = {}
    messages: list[Message] = []
    counts: list[Usage] = []
    error = None
    for event in events:
        item = mapping(event.get("item")) or event
        kind = first(item, "type", "item_type")
        if step := step_in(event):
            steps[step.get("id")] = steps.get(step.get("id"), {}) | step
            for message in messages:  # what the agent said before a step is not its answer
                message.is_commentary = True
        elif kind in ("agent_message", "assistant_message") and event.get("type") != "item.started":
            messages.append(Message("assistant", label(item, "text", "message")))
            messages[-1].is_commentary = item.get("phase") == "commentary"
        elif kind == "token_count":
            stated = mapping(event.get("info")).get("last_token_usage", event)
            if usage := read_usage(stated, includes_cache=True):
                counts.append(usage)
        elif kind == "turn.failed" or event.get("type") == "error":
            error = error_text(event)
        root.input = root.input or label(event, "prompt")
        root.model = root.model or label(event, "model")
    if counts:
        root.usage = Usage(input_tokens=0, output_tokens=0, additional=counts)
    run.spans = [root, *(to_span(step, root) for step in steps.values())]
    _read_ending(run, [event.get("type") for event in events], messages, error)


def _read_ending(run: Run, types: list[Any], messages: list[Message], error: str | None) -> None:
    root = run.spans[0]
    # The first releases do not mark the end, and later ones report errors that they recover from.
    has_answer = bool(messages) and not messages[-1].is_commentary
    if "turn.completed" in types or (has_answer and "turn.started" not in types):
        root.status = "ok"
        root.output_messages = messages or None
    elif error:
        root.status = "error"
        root.error = error
    if "turn.started" not in types and "task_started" not in types:
        run.gaps["steps"] = NO_START
    elif root.status == "incomplete":
        run.gaps["steps"] = "the stream stops before the end of the turn; keep all of its lines"
