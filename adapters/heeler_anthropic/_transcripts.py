"""Transcripts, in which each assistant message is one model call."""

from collections.abc import Iterator
from typing import Any

from heeler.plugin import Run
from heeler_anthropic._agent_logs import agent_runs
from heeler_anthropic._blocks import text_at
from heeler_anthropic._chat import Chat, fail, new_run
from heeler_anthropic._exchanges import attach_responses
from heeler_anthropic._lines import Line, is_agent_line, read_agent_line, whole_messages
from heeler_anthropic._records import Logged


def transcript_runs(logged: Logged) -> Iterator[Run]:
    """Read a record that holds a whole conversation."""
    runs = _agent_runs(logged) if any(map(is_agent_line, logged.messages)) else [_run(logged)]
    for run in runs:
        if logged.error:
            fail(run.spans[0], logged.error)
        if logged.unread:
            run.gaps["steps"] = logged.unread
        yield run


def line_runs(lines: list[Line]) -> Iterator[Run]:
    """Read the messages of one session, or of one file, that were logged one to a line."""
    if any(line.of_agent for line in lines):
        yield from agent_runs(lines, {})
        return
    shared = {
        key: value
        for key, value in lines[0].fields.items()
        if all(line.fields.get(key) == value for line in lines)
    }
    whole = whole_messages(lines)
    # Responses with no prompt between them answer separate requests, unless a run id says not.
    apart = all(text_at(line.message, "role") == "assistant" for line in whole)
    if not apart or text_at(shared, "run_id", "trace_id"):
        yield _run(Logged(lines[0].id, shared, messages=[line.message for line in whole]))
        return
    seen = set()
    for line in whole:
        own_id = text_at(line.message, "id") or line.id
        if (said := (own_id, str(line.message), str(line.fields))) not in seen:
            seen.add(said)
            yield _run(Logged(own_id, line.fields, messages=[line.message]))


def _run(logged: Logged) -> Run:
    chat = Chat(new_run(logged.metadata, logged.id))
    chat.hear({"role": "system", "content": logged.request.get("system")})
    chat.follow(attach_responses(logged))
    run = chat.close(logged.usage)
    if _has_unasked_result(run):
        run.gaps["steps"] = "a tool's result is recorded, but not its call; log every message"
    return run


def _agent_runs(logged: Logged) -> list[Run]:
    def line(item: Any) -> Line:
        if is_agent_line(item):
            return read_agent_line(item, logged.id)
        if not isinstance(item, dict) or "role" not in item:
            logged.unread = "the conversation has an item that is not a message"
        return Line(logged.id, item if isinstance(item, dict) and "role" in item else None)

    return list(agent_runs(list(map(line, logged.messages)), logged.metadata))


def _has_unasked_result(run: Run) -> bool:
    parts = (part for span in run.spans for part in (span.input_messages, span.output_messages))
    messages = [message for part in parts for message in part or ()]
    asked = {request.id for message in messages for request in message.tool_calls}
    answered = {message.tool_call_id for message in messages if message.tool_call_id}
    return None not in asked and not answered <= asked
