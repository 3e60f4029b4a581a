"""Cutting a file into parts, each under the key of the run that it may belong to."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from heeler.plugin import File, Record, Run, Unwrapped, unwrap
from heeler_anthropic._blocks import Json, text_at
from heeler_anthropic._exchanges import repeats_its_reply
from heeler_anthropic._lines import Line, is_agent_line, read_agent_line
from heeler_anthropic._messages import is_message, is_response
from heeler_anthropic._records import (
    Logged,
    inner_records,
    is_api_error,
    is_conversation,
    is_wanted,
    read_record,
)
from heeler_anthropic._streams import Stream, is_echo, is_event
from heeler_anthropic._transcripts import transcript_runs

Part = tuple[str, Run | Line | Logged]
BATCH, EXCHANGE = "batch ", ""
"""A batch's key goes on with its custom id. An exchange's key depends on other files too."""

_RUN_KEYS = ("trace_id", "run_id")
_CALL_KEYS = ("request_id", "call_id")


def paired(request: Logged | None, answer: Logged) -> Logged:
    if request is None:
        return answer
    metadata = answer.metadata | request.metadata
    return replace(answer, metadata=metadata, request=request.request, messages=request.messages)


def parts_of(file: File) -> Iterator[Part]:
    lines = None
    for document in file.records():
        value = document.value
        if is_conversation(value) and not all(map(is_response, value)):
            yield from _whole(document, None)
        elif isinstance(value, list):
            items = _Splitter(document)
            for record in document.items():
                yield from items.add(record)
            yield from items.finish()
        else:
            lines = lines or _Splitter(document)
            yield from lines.add(document)
    yield from lines.finish() if lines else ()


def _whole(record: Record, logged: Logged | None) -> list[Part]:
    runs = record.runs(lambda _: transcript_runs(logged or read_record(record.value, record.id)))
    return [(logged.id if logged else record.id, run) for run in runs]


class _Splitter:
    """Reads records in turn, since a line may take its meaning from those before it."""

    def __init__(self, first: Record) -> None:
        self._record = first
        self._fallback_key = first.id
        self._key: str | None = None
        self._unplaced: list[Line] = []
        self._latest: Line | None = None
        self._requests: dict[str | None, tuple[Record, Logged]] = {}
        self._streams: dict[str | None, tuple[Stream, Logged]] = {}

    def add(self, record: Record) -> Iterator[Part]:
        self._record = record
        with record.guard():
            yield from self._read(record.value, record.id, {})

    def finish(self) -> Iterator[Part]:
        for call in list(self._streams):
            yield from self._end_stream(call)
        for call in list(self._requests):
            yield from self._unanswered(call)
        yield from ((self._fallback_key, line) for line in self._unplaced)

    def _read(self, value: Any, record_id: str, outer: Json) -> Iterator[Part]:
        if is_agent_line(value):
            line = read_agent_line(value, record_id)
            yield from self._line(line, line.session)
            return
        found, metadata = unwrap(
            value, lambda v: is_wanted(v) or (bool(self._streams) and is_echo(v))
        )
        only = next(iter(found.values())) if len(found) == 1 else None
        call = text_at(metadata, *_CALL_KEYS)
        if is_event(only) or is_echo(only) or (is_api_error(only) and call in self._streams):
            yield from self._event(only, call, Logged(record_id, outer | metadata))
        elif not found and (inner := inner_records(value)):
            around = {
                key: item for key, item in value.items() if isinstance(item, str | int | float)
            }
            for index, item in enumerate(inner):
                yield from self._read(item, f"{record_id}-{index}", outer | around)
        else:
            logged = read_record(value, record_id)
            if only is value and isinstance(value, dict):
                keys = (*_RUN_KEYS, "session_id", "conversation_id", "thread_id")
                logged.metadata = {key: value[key] for key in keys if key in value}
            logged.metadata = outer | logged.metadata
            yield from self._logged(logged, alone=is_message(only))

    def _logged(self, logged: Logged, *, alone: bool) -> Iterator[Part]:
        said, call = [*logged.messages, *logged.responses], text_at(logged.metadata, *_CALL_KEYS)
        batch = text_at(logged.metadata, "custom_id")
        answered = bool(logged.responses or logged.error)
        if batch and not (logged.messages and answered):
            yield BATCH + batch, logged
        elif not logged.messages and call in self._requests:
            yield EXCHANGE, paired(self._requests.pop(call)[1], logged)
        elif alone and len(said) == 1 and not (logged.error or logged.unread):
            line = Line(logged.id, {"usage": logged.usage} | said[0], logged.metadata)
            session = Unwrapped({}, logged.metadata).session_id
            yield from self._line(line, text_at(logged.metadata, *_RUN_KEYS) or session)
        elif not answered and text_at(said[-1], "role") == "user":
            yield from self._unanswered(call)
            self._requests[call] = self._record, logged
        elif not answered or _is_transcript(logged):
            yield from _whole(self._record, logged)
        else:
            yield EXCHANGE, logged

    def _unanswered(self, call: str | None) -> list[Part]:
        return _whole(*self._requests.pop(call)) if call in self._requests else []

    def _line(self, line: Line, key: str | None) -> Iterator[Part]:
        """A line that names no session is of the one before it, or else of the first after it."""
        if line.of_agent and self._latest and not line.message and key in (None, self._key):
            line.time = line.time or self._latest.time
        self._key, self._latest = key or self._key, line
        self._unplaced.append(line)
        if self._key:
            yield from ((f"session {self._key}", line) for line in self._unplaced)
            self._unplaced = []

    def _event(self, event: Any, call: str | None, logged: Logged) -> Iterator[Part]:
        if event["type"] == "message_start" and call in self._streams:
            yield from self._end_stream(call)
        if call in self._streams or not is_echo(event):
            self._streams.setdefault(call, (Stream(), logged))[0].add(event)
        if event["type"] in ("message_stop", "error"):
            yield from self._end_stream(call)

    def _end_stream(self, call: str | None) -> Iterator[Part]:
        stream, logged = self._streams.pop(call)
        logged.responses = [stream.response()]
        yield from self._logged(logged, alone=True)


def _is_transcript(logged: Logged) -> bool:
    """Say whether a record was written when the run was over, and not for one of its calls."""
    if logged.responses:
        return repeats_its_reply(logged)
    return bool(logged.messages) and text_at(logged.messages[-1], "role") == "assistant"
