"""Transcripts, in which each assistant message, or run of the model's items, is one model call."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from heeler.plugin import Message, Run
from heeler_openai._items import is_by_model, is_item, read_items
from heeler_openai._logged import RUN_KEYS, Logged
from heeler_openai._messages import fingerprint, label, read_message, read_usage
from heeler_openai._shapes import get
from heeler_openai._spans import (
    MID_LOOP,
    ModelCall,
    add_calls,
    failed_call,
    instructions_of,
    model_call,
    new_run,
    read_reply,
)

_CLIENT_RESULTS = ("function_call_output", "custom_tool_call_output")


def is_transcript(logged: Logged) -> bool:
    """Messages that already end with the last reply were logged after the run."""
    if not logged.replies:
        return True
    if not logged.messages or not is_by_model(logged.messages[-1]):
        return False
    said = read_reply(logged.replies[-1]).span.output_messages or []
    return bool(said) and fingerprint(read_items(logged.messages)[-1:]) == fingerprint(said[-1:])


def transcript_runs(logged: Logged, fallback_id: str) -> Iterator[Run]:
    """Yield a transcript as one run, or as one per run id if its messages carry them."""
    parts = _by_run_id(logged.messages)
    earlier = instructions_of(logged)
    for run_id, raw in parts.items():
        run = new_run(logged, fallback_id)
        if len(parts) > 1:
            run.id, run.session_id = run_id or run.id, run.session_id or run.id
            run.spans[0].usage = None
        calls, unanswered = _calls_in(raw, earlier)
        if run_id != next(reversed(parts)):
            earlier = [*earlier, *read_items(raw)]
        elif logged.reply_unread or (run.spans[0].error and not calls):
            calls.append(model_call() if logged.reply_unread else failed_call(logged))
            calls[-1].span.input_messages, unanswered = unanswered or None, []
        else:
            _attach(run, calls, logged)
        _finish(run, calls, unanswered)
        if why := _left_out(raw, logged):
            run.gaps.setdefault("steps", why)
        yield run


def is_rollout(logged: Logged) -> bool:
    """Training environments write a whole tool loop as the output of one response."""
    output = logged.replies[0].get("output") if len(logged.replies) == 1 else None
    return any(get(item, "type") in _CLIENT_RESULTS for item in output or ())


def rollout_run(logged: Logged, fallback_id: str) -> Run:
    [reply], run = logged.replies, new_run(logged, fallback_id)
    root, whole = run.spans[0], read_reply(reply).span
    root.model, root.usage = whole.model, whole.usage
    if root.status == "ok":
        root.status, root.error = whole.status, whole.error
    run.gaps["usage"] = (
        "one response holds a whole tool loop, and its usage may be that of the last model call "
        "alone; log each response"
    )
    prompt = [*instructions_of(logged), *read_items(logged.messages)]
    _finish(run, *_calls_in(reply["output"], prompt))
    return run


def _calls_in(raw: list[Any], earlier: list[Message]) -> tuple[list[ModelCall], list[Message]]:
    """Return the model calls, and the messages that follow the last."""
    calls, heard = [], list(earlier)
    has_items = any(is_item(item) or get(item, "type") == "message" for item in raw)
    for by_model, group in groupby(raw, is_by_model):
        if not by_model:
            heard += read_items(group)
            continue
        for call in [read_reply({"output": list(group)})] if has_items else map(_said, group):
            call.span.input_messages, heard = heard or None, []
            calls.append(call)
    return calls, heard


def _said(raw: dict[str, Any]) -> ModelCall:
    message = read_message(raw)
    call = model_call([message] if message else None)
    call.span.model, call.span.usage = label(raw, "model"), read_usage(raw.get("usage"))
    return call


def _finish(run: Run, calls: list[ModelCall], unanswered: list[Message]) -> None:
    root = run.spans[0]
    root.continues = True
    if not calls:
        root.input_messages = unanswered
    elif unanswered:
        root.output_messages = unanswered
    for call in calls[1:]:
        call.span.continues = True
    add_calls(run, calls)


def _attach(run: Run, calls: list[ModelCall], logged: Logged) -> None:
    """Give the last model calls the usage of the replies that were logged with them."""
    for index, reply in zip(reversed(range(len(calls))), reversed(logged.replies), strict=False):
        told, call = calls[index].span, read_reply(reply)
        if fingerprint(told.output_messages or []) != fingerprint(call.span.output_messages or []):
            run.gaps["steps"] = "the record has a reply that is not among its messages"
            return
        call.span.input_messages = told.input_messages
        calls[index] = call


def _left_out(raw: list[Any], logged: Logged) -> str | None:
    if any(get(item, "type") == "compaction" for item in raw):
        return "the conversation was compacted, which drops its earlier steps; log each request"
    points_back = logged.parameter("previous_response_id") or logged.conversation
    if points_back and [message.role for message in read_items(raw[:1])] == ["tool"]:
        return MID_LOOP
    return None


def _by_run_id(messages: list[Any]) -> dict[str | None, list[Any]]:
    """A message with no run id belongs with the next one that has one, or else with the last."""
    parts: dict[str | None, list[Any]] = {}
    waiting: list[Any] = []
    latest = None
    for item in messages:
        waiting.append(item)
        if isinstance(item, dict) and (run_id := label(item, *RUN_KEYS)):
            parts.setdefault(run_id, []).extend(waiting)
            waiting, latest = [], run_id
    parts.setdefault(latest, []).extend(waiting)
    return parts
