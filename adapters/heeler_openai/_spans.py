"""The spans of a chat: a root, and one model call under it per reply."""

from datetime import UTC, datetime
from typing import NamedTuple

from heeler.plugin import Message, Run, Span
from heeler_openai._completions import read_completion
from heeler_openai._items import Json
from heeler_openai._logged import RUN_KEYS, Logged
from heeler_openai._messages import label, read_usage
from heeler_openai._responses import error_text, read_response
from heeler_openai._stream_logs import CUT_OFF

_ROOT = "run"
_LAST_SECOND = 2**33
MID_LOOP = "the log starts in the middle of a tool loop; log every request"


class ModelCall(NamedTuple):
    """A model call, and the steps that the provider took inside it."""

    span: Span
    steps: list[Span]


def new_run(logged: Logged, fallback_id: str) -> Run:
    """Return a run with only its root span."""
    fields = logged.fields
    root = Span(id=_ROOT, kind="agent", name="conversation", model=label(fields, "model"))
    root.usage = read_usage(fields.get("usage"))
    if error := fields.get("error"):
        root.status, root.error = "error", error_text(error)
    run = Run(
        id=label(fields, *RUN_KEYS, "custom_id", "id") or fallback_id,
        spans=[root],
        name=label(fields, "name"),
        session_id=logged.session_id,
        metadata=logged.metadata,
    )
    if why := why_unread(logged):
        run.gaps["steps"] = why
    return run


def why_unread(logged: Logged) -> str | None:
    if logged.unread:
        return f"the record has {logged.unread}, so tool calls may be missing"
    if logged.reply_unread:
        return "the record's response is not a completion, a response, a message or text"
    return None


def instructions_of(logged: Logged) -> list[Message]:
    instructions = logged.parameter("instructions")
    return [Message("system", instructions)] if isinstance(instructions, str) else []


def model_call(reply: list[Message] | None = None) -> ModelCall:
    return ModelCall(Span(id="", kind="llm", name="chat", output_messages=reply), [])


def failed_call(logged: Logged) -> ModelCall:
    call = model_call()
    call.span.status, call.span.error = "error", error_text(logged.fields["error"])
    return call


def read_reply(reply: Json) -> ModelCall:
    """Read a completion or a response. Of several choices, the first is the reply."""
    span, steps = call = model_call()
    if "choices" in reply:
        steps += read_completion(span, reply)
    else:
        span.name = "responses"
        steps += read_response(span, reply)
    if reply.get(CUT_OFF) or reply.get("status") in ("queued", "in_progress"):
        span.status = "incomplete"
        span.gaps["steps"] = "a reply was logged before its end, so it may have called more tools"
    created = reply.get("created") or reply.get("created_at")
    if isinstance(created, int | float) and 0 < created < _LAST_SECOND * 1000:
        seconds = created if created < _LAST_SECOND else created / 1000  # as some gateways have it
        span.started_at = datetime.fromtimestamp(seconds, UTC)
    return call


def add_calls(run: Run, calls: list[ModelCall]) -> None:
    for number, (span, steps) in enumerate(calls, 1):
        span.id, span.parent_id = f"call-{number}", _ROOT
        span.model = span.model or run.spans[0].model
        for index, step in enumerate(steps, 1):
            step.id, step.parent_id = f"{span.id}-{index}", span.id
        run.spans += [span, *steps]
