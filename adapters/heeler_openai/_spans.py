"""The spans of a chat: a root, and one model call under it per reply."""

from datetime import UTC, datetime
from typing import Any

from heeler.plugin import Message, Run, Span, as_text
from heeler_openai._log_records import RUN_KEYS, SESSION_KEYS, Logged
from heeler_openai._messages import label, read_messages, read_usage

_ROOT = "run"
_LAST_SECOND = 2**33


def new_run(logged: Logged, fallback_id: str) -> Run:
    """Return a run with only its root span."""
    fields, metadata = logged.fields, logged.metadata
    root = Span(id=_ROOT, kind="agent", name="conversation", model=label(fields, "model"))
    root.usage = read_usage(fields.get("usage"))
    if error := fields.get("error"):
        root.status, root.error = "error", as_text(error)
    run = Run(
        id=label(fields, *RUN_KEYS, "id", "custom_id") or fallback_id,
        spans=[root],
        name=label(fields, "name"),
        session_id=label(metadata, *SESSION_KEYS),
        metadata=metadata,
    )
    note_unread(run, logged)
    return run


def note_unread(run: Run, logged: Logged) -> None:
    if logged.unread:
        run.gaps["steps"] = f"the record has {logged.unread}, which is not Chat Completions"
    elif logged.reply_unread:
        run.gaps["steps"] = "the record's response is not a chat completion, a message or text"


def add_model_call(run: Run, prompt: list[Message], reply: list[Message] | None) -> Span:
    call = Span(
        id=f"call-{len(run.spans)}",
        parent_id=_ROOT,
        kind="llm",
        name="chat",
        model=run.spans[0].model,
        input_messages=prompt or None,
        output_messages=reply,
    )
    run.spans.append(call)
    return call


def reply_of(completion: dict[str, Any]) -> list[Message]:
    """Of several choices, the first is the reply."""
    return read_messages([completion["choices"][0]["message"]])


def describe_call(call: Span, completion: dict[str, Any]) -> None:
    call.model = label(completion, "model") or call.model
    call.response_id = label(completion, "id")
    call.finish_reason = label(completion["choices"][0], "finish_reason")
    call.usage = read_usage(completion.get("usage"))
    created = completion.get("created")
    if isinstance(created, int | float) and 0 < created < _LAST_SECOND:
        call.started_at = datetime.fromtimestamp(created, UTC)
