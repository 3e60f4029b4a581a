"""The spans of a logged conversation: a root, and one model call under it for each reply.

A reply is usually one model call. The exceptions are a response that holds a whole tool loop, and a
prefill: the start of a reply, which the client wrote at the end of its prompt.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from heeler import HeelerError
from heeler.plugin import SESSION_KEYS, Run, Span, Usage, parse_json
from heeler_logs._files import group_by_label
from heeler_logs._records import RUN_KEYS, Logged, messages_of_reply
from heeler_logs._services import bedrock_model
from heeler_payloads import (
    Reading,
    Segment,
    Transcript,
    anthropic,
    as_reply,
    bedrock,
    describe_request,
    error_text,
    is_by_model,
    read_messages,
    read_reply,
    read_usage,
    role_of,
    segments_in,
    set_service_tier,
)
from heeler_payloads.model_calls import instructions_of
from heeler_payloads.values import Json, first, label, mapping, time_of

_MAX_SECONDS = 2**33  # in the year 2242
_CLIENT_RESULTS = ("function_call_output", "custom_tool_call_output")
_WHOLE_LOOP = (
    "one response holds a whole tool loop, and its usage may be that of the last model call "
    "alone; log each response"
)
_COMPACTED = "the conversation was compacted, which drops its earlier steps; log each request"


def new_run(metadata: Json, fallback_id: str) -> Run:
    """Return a run with only its root span. ``metadata`` has the fields of the user's log."""
    root = Span(id="run", kind="agent", name="conversation", model=label(metadata, "model"))
    return Run(
        id=label(metadata, *RUN_KEYS, "custom_id", "id") or fallback_id,
        spans=[root],
        name=label(metadata, "name"),
        session_id=label(metadata, *SESSION_KEYS),
        metadata=metadata,
    )


def transcript_runs(logged: Logged, fallback_id: str) -> Iterator[Run]:
    """Yield a transcript as one run, or as one for each run id if its messages carry them."""
    run_ids = [label(message, *RUN_KEYS) for message in logged.messages]
    groups = group_by_label(logged.messages, run_ids)
    history: list[Any] = []
    for number, (run_id, indexes) in enumerate(groups.items(), 1):
        messages = [logged.messages[index] for index in indexes]
        builder = RunBuilder(logged, fallback_id)
        builder.add_messages(history, list(segments_in(messages)))
        # The record's reply, or its error, is that of the last run.
        ending = logged if number == len(groups) else replace(logged, replies=[], error=None)
        builder.add_replies(ending)
        run = builder.close(ending.error)
        if len(groups) > 1:
            run.session_id = run.session_id or run.id
            run.id = run_id or run.id
            run.spans[0].usage = None  # the record's usage is the total of all its runs
        history += messages
        yield run


def raise_if_malformed(reading: Reading) -> None:
    """Raise for messages that are malformed, which makes their record a bad one."""
    if reading.fault:
        raise HeelerError(reading.fault)


class RunBuilder:
    """Builds the run of a transcript or a chain of requests. ``opening`` is its first record."""

    def __init__(self, opening: Logged, fallback_id: str) -> None:
        self.run = new_run(opening.metadata, fallback_id)
        # An id among the user's own metadata may be that of anything.
        self.run.id = label(opening.fields, *RUN_KEYS, "custom_id", "id") or fallback_id
        self.run.session_id = opening.session_id
        self._root = self.run.spans[0]
        self._root.usage = _usage_beside(opening)
        self._transcript = Transcript(self.run)
        self._instructions: list[Any] = []
        self._prefill: str | None = None
        self._first_record = opening
        self.add_instructions(opening, [])
        self._instructions += (e for e in opening.messages if role_of(e) == "system")

    def add_instructions(self, logged: Logged, messages: list[Any]) -> None:
        """Add a request's system prompt, if it has changed, as it does at a handoff."""
        instructions = [*instructions_of(logged.parameters), *messages]
        if instructions and instructions != self._instructions:
            self._transcript.read_into_prompt(*instructions)
            self._instructions = instructions

    def add_messages(self, history: list[Any], segments: list[Segment]) -> None:
        """Add the messages of earlier runs, and then those of this one."""
        if history:
            self._transcript.read_into_prompt(*history)
            self._transcript.reading.steps = []
            self._transcript.reading.events = []
        if segments and _is_prefill(segments[-1], self._first_record):
            self._prefill = messages_of_reply(segments[-1].reply)[-1].content
            segments = segments[:-1]
        for segment in segments:
            if segment.by_model:
                self._add_call(segment.reply)
            else:
                self._transcript.read_into_prompt(*segment.entries)
                if any(label(entry, "type") == "compaction" for entry in segment.entries):
                    self.run.gaps["steps"] = _COMPACTED

    def add_replies(self, logged: Logged, *, is_one_call: bool = False) -> None:
        """Add a record's replies. With ``is_one_call``, its usage and error are the call's."""
        calls = [self._add_reply(reply) for reply in logged.replies]
        if is_one_call and logged.error and not calls:
            calls = [self._transcript.add_call()]
            calls[0].status = "error"
            calls[0].error = error_text(logged.error)
        if is_one_call and len(calls) == 1:
            calls[0].usage = calls[0].usage or _usage_beside(logged)
            calls[0].started_at = calls[0].started_at or logged.time
            if logged is self._first_record and "usage" not in self.run.gaps:
                self._root.usage = None
        for call in calls if is_one_call else self._transcript.calls:
            self._describe(call, logged)
        if logged.unread:
            self.run.gaps["steps"] = logged.unread

    def close(self, error: Any = None) -> Run:
        raise_if_malformed(self._transcript.reading)
        if error:
            self._root.status = "error"
            self._root.error = error_text(error)
        if not self._transcript.calls:
            self._describe(self._root, self._first_record)
        self._root.continues = True
        return self._transcript.close()

    def _describe(self, call: Span, logged: Logged) -> None:
        describe_request(call, logged.parameters)
        if model := bedrock_model(logged.fields):
            call.provider = "aws.bedrock"
            call.model = model
        if logged.is_batched:
            set_service_tier(call.usage, "batch")

    def _add_reply(self, response: Any) -> Span:
        """Add the model calls of a response, and return the last.

        Training environments and Gemini's SDK write a whole tool loop as one response.
        """
        reply = as_reply(response)
        if reply is None or not any(map(_is_client_result, reply.entries or ())):
            return self._add_call(response)
        self._root.model = reply.model or self._root.model
        self.add_messages([], list(segments_in(reply.entries or ())))
        last = self._transcript.calls[-1] if self._transcript.calls else self._transcript.add_call()
        read_reply(last, replace(reply, entries=None))
        self._root.usage = last.usage
        last.usage = None
        self.run.gaps["usage"] = reply.gaps.get("usage", _WHOLE_LOOP)
        return last

    def _add_call(self, response: Any) -> Span:
        call = self._transcript.reply(response)
        call.started_at = _creation_time(response)
        if self._prefill and call.output_messages and response is self._first_record.replies[0]:
            opening = call.output_messages[0]
            opening.content = self._prefill + (opening.content or "")
        return call


def _usage_beside(logged: Logged) -> Usage | None:
    return read_usage(parse_json(first(logged.fields, "usage", "usage_metadata", "usageMetadata")))


def _is_client_result(entry: Any) -> bool:
    """Say whether an item of a response came from the client, and not from the model."""
    if label(entry, "type") in _CLIENT_RESULTS:
        return True
    return not is_by_model(entry) and role_of(entry) == "user" and "role" in mapping(entry)


def _is_prefill(segment: Segment, logged: Logged) -> bool:
    """Say whether a prompt ends with words that the reply continues, as Anthropic's API allows."""
    response = mapping(logged.replies[0]) if logged.replies else {}
    if not segment.by_model or not (anthropic.reply_in(response) or bedrock.reply_in(response)):
        return False
    messages = read_messages(segment.entries).messages
    return len(messages) == 1 and not messages[0].tool_calls


def _creation_time(response: Any) -> datetime | None:
    created = first(response, "created", "created_at")
    # Some gateways have it in milliseconds.
    is_in_milliseconds = isinstance(created, int | float) and created > _MAX_SECONDS
    return time_of(created / 1000 if is_in_milliseconds else created)
