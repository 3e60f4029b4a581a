"""Cutting files into entries, each of which is a transcript, or a request with its replies.

An entry may be spread over many records: the pieces of a stream, a request and its reply on lines
or in files of their own, or messages one to a line. A record that cannot be read is reported, and
the rest of the file is still read.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from heeler import HeelerError
from heeler.plugin import SESSION_KEYS, File, Record, as_text
from heeler_logs._records import (
    RUN_KEYS,
    Logged,
    failure_in,
    is_conversation,
    logged_stream,
    scalars_of,
)
from heeler_logs._services import holds_no_chat, read_record, records_in
from heeler_logs._streams import Stream, Streams, may_open_a_stream
from heeler_payloads import is_by_model, read_messages, stream_provider_of
from heeler_payloads.values import Json, first, label, mapping

# This many streams are kept after they end. A stream's usage comes after its last words, and other
# streams may be logged in between.
_OPEN_STREAMS = 128
_REQUEST_ID_KEYS = ("request_id", "requestId", "correlation_id", "call_id")
# These keys tell a request from a transcript that happens to end on the user's words.
_REQUEST_KEYS = ("model", "modelId", "max_tokens", "generationConfig")


class Entry(NamedTuple):
    """A transcript, or a request with its replies. ``id`` is for a run that has no other."""

    logged: Logged
    record: Record
    id: str
    is_whole: bool = True
    """It is all in one record. If not, an unreadable record may have been part of it."""


def entries_in(files: Sequence[File]) -> Iterator[Entry]:
    """Yield the entries of some files, with each request and its reply joined into one."""
    entries: Iterable[Entry] = (entry for file in files for entry in _FileReader().entries(file))
    entries = _paired_by_custom_id(entries, several_files=len(files) > 1)
    entries = _paired_by_place(_paired_by_request_id(entries))
    for _, file_entries in groupby(entries, lambda entry: entry.record.file):
        yield from _with_lines_joined(file_entries)


def piece_in(record: Any, streams: Streams[Any]) -> Json | None:
    """Return the piece of a stream that a record is, or holds beside only scalar fields."""
    if streams.is_piece(record) or may_open_a_stream(record):
        return dict(record)
    inner = [value for value in mapping(record).values() if isinstance(value, dict | list)]
    return dict(inner[0]) if len(inner) == 1 and streams.is_piece(inner[0]) else None


def group_by_label(entries: list[Any], labels: list[str | None]) -> dict[str | None, list[int]]:
    """Return the indexes of a conversation's messages by their labels, such as the ids of runs.

    A user's message with no label joins the next labelled message, and so do those between the
    two. Any other message with no label joins the one before it.
    """
    groups: dict[str | None, list[int]] = {}
    waiting: list[int] = []
    latest = None
    for index, (entry, name) in enumerate(zip(entries, labels, strict=True)):
        waiting.append(index)
        if name or (latest and len(waiting) == 1 and not _is_by_user(entry)):
            latest = name or latest
            groups.setdefault(latest, []).extend(waiting)
            waiting = []
    groups.setdefault(latest, []).extend(waiting)
    return groups


class _FileReader:
    """Reads the records of one file, and keeps the pieces of its streams until they are whole."""

    def __init__(self) -> None:
        self._streams: Streams[Entry] = Streams()

    def entries(self, file: File) -> Iterator[Entry]:
        for document in file.records():
            records = [document] if _is_one_conversation(document.value) else document.items()
            for record in records:
                yield from self._read(record, record.id, {})
            if isinstance(document.value, list):
                yield from _entries_of_streams(self._streams.take_all())
        yield from _entries_of_streams(self._streams.take_all())

    def _read(self, record: Record, entry_id: str, around: Json) -> Iterator[Entry]:
        """Read a record and those inside it. ``around`` has the fields of those that wrap it."""
        value = record.value
        logged = None
        inner = []
        with record.guard():
            if piece := piece_in(value, self._streams):
                labels = {} if stream_provider_of(value) or piece == value else scalars_of(value)
                origin = Entry(Logged(fields=around | labels), record, entry_id, is_whole=False)
                self._streams.add(piece, origin, label(labels, *_REQUEST_ID_KEYS))
            elif not holds_no_chat(value):
                logged = read_record(value)
                inner = [] if logged else records_in(value)
                if not logged and not inner:
                    logged = _failed_request(value)
        yield from _entries_of_streams(
            self._streams.take_ended(keep=0 if logged else _OPEN_STREAMS)
        )
        if logged:
            logged.fields = around | logged.fields
            yield Entry(logged, record, entry_id)
        # The wrapper's own id and error are not those of each run inside it.
        shared = {k: v for k, v in scalars_of(value).items() if k not in ("id", "object", "error")}
        for index, item in enumerate(Record(inner, record.file, record.place).items()):
            yield from self._read(item, f"{entry_id}-{index}", around | shared)


def _is_one_conversation(value: Any) -> bool:
    """Say whether an array is one conversation, and not a table of several sessions' messages."""
    return is_conversation(value) and len({label(row, *SESSION_KEYS) for row in value} - {None}) < 2


def _failed_request(record: Any) -> Logged:
    if error := failure_in(record):
        return Logged(fields=record, error=error)
    raise HeelerError("it has no chat messages and no response of a model")


def _entries_of_streams(streams: list[Stream[Entry]]) -> Iterator[Entry]:
    for stream in streams:
        logged = None
        with stream.origin.record.guard():
            logged = logged_stream([stream.response()], stream.origin.logged.fields)
        if logged:
            yield stream.origin._replace(logged=logged)


def _paired_by_custom_id(entries: Iterable[Entry], *, several_files: bool) -> Iterator[Entry]:
    """Join the requests of a batch to their replies.

    Batches reuse ids, so only at the end is it known that an id names one request.
    """
    halves: dict[str, list[Entry]] = {}
    echoed: set[tuple[str, int]] = set()  # some batches repeat each request in their output
    for entry in entries:
        logged = entry.logged
        key = label(logged.fields, "custom_id")
        is_request = logged.is_batched and _is_unanswered(logged)
        is_reply = not logged.messages and (several_files or key in halves)
        if key and (is_request or is_reply):
            halves.setdefault(key, []).append(entry)
            continue
        if key and logged.is_batched and several_files:
            echoed.add((key, hash(as_text(logged.messages))))
        yield entry
    for key, same_id in halves.items():
        with_prompt = [entry for entry in same_id if entry.logged.messages]
        requests = [e for e in with_prompt if (key, hash(as_text(e.logged.messages))) not in echoed]
        replies = [entry for entry in same_id if not entry.logged.messages]
        prompts = [request.logged.messages for request in requests]
        if requests and replies and all(prompt == prompts[0] for prompt in prompts):
            yield from (_join_reply(requests[0], reply) for reply in replies)
        else:
            yield from [*requests, *replies]


def _paired_by_request_id(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Join each reply to the earlier request that was logged with the same id."""
    asked: dict[str, Entry] = {}
    for entry in entries:
        key = label(entry.logged.fields, *_REQUEST_ID_KEYS)
        if key and _is_unanswered(entry.logged):
            if key in asked:
                yield asked.pop(key)
            asked[key] = entry
        elif key and key in asked and not entry.logged.messages:
            yield _join_reply(asked.pop(key), entry)
        else:
            yield entry
    yield from asked.values()


def _paired_by_place(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Join each reply to the request on the line before it, unless others are unanswered too."""
    for _, file_entries in groupby(entries, lambda entry: entry.record.file):
        request: Entry | None = None
        unanswered = 0
        for entry in file_entries:
            logged = entry.logged
            has_id = label(logged.fields, "custom_id", *_REQUEST_ID_KEYS)
            is_reply = not logged.messages and not has_id
            if request and is_reply and unanswered == 1:
                entry = _join_reply(request, entry)
            elif request:
                yield request
            is_request = logged.is_request or first(logged.fields, *_REQUEST_KEYS) is not None
            request = entry if is_request and _is_unanswered(logged) and not has_id else None
            if request:
                unanswered += 1
            else:
                if is_reply:
                    unanswered = max(unanswered - 1, 0)
                yield entry
        if request:
            yield request


def _is_unanswered(logged: Logged) -> bool:
    if logged.replies or logged.error or logged.is_line or not logged.messages:
        return False
    return logged.is_request or not is_by_model(logged.messages[-1])


def _join_reply(request: Entry, reply: Entry) -> Entry:
    reply_fields = {key: value for key, value in reply.logged.fields.items() if value}
    logged = replace(
        reply.logged,
        messages=request.logged.messages,
        fields=request.logged.fields | reply_fields,
        unread=request.logged.unread or reply.logged.unread,
        is_request=True,
    )
    return Entry(logged, reply.record, request.id, request.is_whole and reply.is_whole)


def _with_lines_joined(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Make one transcript of the messages that were logged one to a line.

    There is one for each session, or else for each run. A reply without its request counts as such
    a message if it follows one, or names its run.
    """
    lines: list[Entry] = []
    for entry in entries:
        logged = entry.logged
        is_one_reply = len(logged.replies) == 1 and isinstance(logged.replies[0], dict)
        is_bare_reply = is_one_reply and not (logged.messages or logged.is_batched)
        if logged.is_line or (is_bare_reply and (lines or label(logged.fields, *RUN_KEYS))):
            lines.append(entry)
        else:
            yield entry
    if not lines:
        return
    messages = [_message_of(line.logged) for line in lines]
    labels = [label(message, *SESSION_KEYS, *RUN_KEYS) for message in messages]
    for indexes in group_by_label(messages, labels).values():
        logged = _transcript_of([lines[i].logged for i in indexes], [messages[i] for i in indexes])
        yield lines[indexes[0]]._replace(logged=logged, is_whole=False)


def _transcript_of(lines: list[Logged], messages: list[Json]) -> Logged:
    """Join some lines' messages. The transcript has the metadata on which all the lines agree."""
    shared = {
        key: value
        for key, value in lines[0].metadata.items()
        if key != "id" and all(line.metadata.get(key) == value for line in lines)
    }
    labelled = next((m for m in messages if label(m, *SESSION_KEYS, *RUN_KEYS)), {})
    session = label(labelled, *SESSION_KEYS)
    ids = {"session_id": session} if session else {"id": label(labelled, *RUN_KEYS)}
    unread = next((line.unread for line in lines if line.unread), None)
    return Logged(messages, fields=shared | ids, error=lines[-1].error, unread=unread)


def _message_of(line: Logged) -> Json:
    """Return a line's message, with the ids and the usage that were logged beside it."""
    [message] = line.messages or line.replies
    beside = {k: line.fields[k] for k in (*SESSION_KEYS, *RUN_KEYS, "usage") if k in line.fields}
    return beside | mapping(message)


def _is_by_user(entry: Any) -> bool:
    roles = {message.role for message in read_messages([entry]).messages}
    return bool(roles) and roles <= {"user", "system"}
