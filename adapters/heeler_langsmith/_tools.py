"""An uploaded ``tool`` run. LangChain wraps its arguments, and its result too."""

from typing import Any

from heeler.plugin import Span
from heeler_langchain._documents import retrieval_of
from heeler_langchain._fields import Json, fields_of, is_own_message, listed, mapping
from heeler_langchain._serialised import read_messages
from heeler_langsmith import _runs
from heeler_langsmith._chains import updates_in
from heeler_langsmith._literals import decoded

_NO_OUTCOME = (
    "a tool run has no outputs, which is where LangChain shows a handled error; export them, and "
    "do not hide them"
)


def read_call(span: Span, run: Json) -> list[Span]:
    """Fill in a tool call, and return a span for the documents that it handed back."""
    extra, outputs = run["extra"], run["outputs"]
    call_id = extra.get("tool_call_id") or extra["metadata"].get("tool_call_id")
    span.call_id = call_id if isinstance(call_id, str) else None
    message = _result_in(mapping(outputs).get("output", outputs), span.call_id)
    is_langchain = bool(call_id or message or "color" in extra)
    _read_arguments(span, run, is_langchain=is_langchain)
    if message is None:
        _runs.read_outputs(span, run)
        if not outputs and span.status == "ok" and (is_langchain or "status" not in run):
            span.gaps["tool_errors"] = _NO_OUTCOME
        return []
    [result] = read_messages([message])
    span.output, span.call_id = result.content, span.call_id or result.tool_call_id
    if result.status == "error" and span.status == "ok":
        span.status, span.error = "error", result.content
    artifact = mapping(fields_of(message)).get("artifact")
    return retrieval_of(artifact, f"{span.id}:documents", span.name, span)


def _read_arguments(span: Span, run: Json, *, is_langchain: bool) -> None:
    """Older releases have the arguments as they print, under "input", and JS has them as JSON."""
    is_function = run["extra"]["metadata"].get("ls_method") == "traceable" and not is_langchain
    if list(mapping(span.input)) == ["input"] and not is_function:
        given = decoded(span.input["input"])
        if is_langchain or isinstance(given, dict):
            span.input = given
    match span.input:
        case {"type": "tool_call", "args": arguments, "id": str(call_id)}:
            span.input, span.call_id = arguments, span.call_id or call_id


def _result_in(output: Any, call_id: str | None) -> Any:
    """A tool that steers the graph returns a Command, with its result among the updates."""
    commands = [item for item in listed(output) or [output] if "update" in mapping(item)]
    written = (m for update in updates_in(commands) for m in listed(update.get("messages")))
    for message in reversed([output] if is_own_message(output) else list(written)):
        fields = mapping(fields_of(message))
        if fields.get("role") == "tool" and call_id in (None, fields.get("tool_call_id")):
            return message
    return None
