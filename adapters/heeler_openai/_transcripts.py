"""Transcripts, in which each assistant message is one model call."""

from collections.abc import Iterator
from typing import Any

from heeler.plugin import Message, Run
from heeler_openai._log_records import RUN_KEYS, Logged
from heeler_openai._messages import fingerprint, label, read_message, read_messages, read_usage
from heeler_openai._spans import add_model_call, describe_call, new_run, reply_of


def is_transcript(logged: Logged) -> bool:
    """Messages that already end with the last completion's reply were logged after the run."""
    if not logged.completions:
        return True
    last = read_messages(logged.messages[-1:])
    return bool(last) and fingerprint(last) == fingerprint(reply_of(logged.completions[-1]))


def transcript_runs(logged: Logged, fallback_id: str) -> Iterator[Run]:
    """Yield a transcript as one run, or as one per run id if its messages carry them."""
    parts = _by_run_id(logged.messages)
    earlier: list[Message] = []
    for run_id, raw in parts.items():
        run = new_run(logged, fallback_id)
        if len(parts) > 1:
            run.id, run.session_id = run_id or run.id, run.session_id or run.id
            run.spans[0].usage = None
        is_last = run_id == next(reversed(parts))
        _add_messages(run, raw, earlier, answered=is_last and logged.reply_unread)
        if is_last:
            _attach(run, logged.completions)
        else:
            earlier = [*earlier, *read_messages(raw)]
        yield run


def _add_messages(run: Run, raw: list[Any], earlier: list[Message], *, answered: bool) -> None:
    root, heard = run.spans[0], list(earlier)
    root.continues = True
    for item in raw:
        message = read_message(item)
        if message and message.role == "assistant":
            call = add_model_call(run, heard, [message])
            call.model = label(item, "model") or call.model
            call.usage = read_usage(item.get("usage"))
            heard = []
        elif message:
            heard.append(message)
    if answered:
        add_model_call(run, heard, None)
    elif len(run.spans) == 1:
        root.input_messages = heard
    elif heard:
        root.output_messages = heard
    for call in run.spans[2:]:
        call.continues = True


def _attach(run: Run, completions: list[dict[str, Any]]) -> None:
    """Give the last model calls the usage of the completions that were logged with them."""
    for call, completion in zip(run.spans[:0:-1], reversed(completions), strict=False):
        if fingerprint(call.output_messages or []) != fingerprint(reply_of(completion)):
            run.gaps["steps"] = "the record has a completion that is not among its messages"
            return
        describe_call(call, completion)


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
