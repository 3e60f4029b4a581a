"""Cutting a file into chats, some of which are spread over many records."""

from collections.abc import Iterator
from typing import Any

from heeler import HeelerError
from heeler.plugin import File, Record, parse_json
from heeler_openai._items import Json, first_foreign
from heeler_openai._log_records import failure, find_chat, nested_chats
from heeler_openai._logged import RUN_KEYS, SESSION_KEYS, Entry, Logged, scalars_of
from heeler_openai._messages import label
from heeler_openai._shapes import get, is_conversation, is_piece, is_reply, is_said, output_of
from heeler_openai._stream_logs import Stream, Streams

# Usage follows a stream's last words, and other streams may be logged in between.
_OPEN_STREAMS = 128
_MESSAGE_KEYS = ("message", "item", "message_data", "payload", "data")


class Entries:
    """The chats of one file. A record that cannot be read is reported, and costs only itself."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._streams: Streams[Record] = Streams()
        self._loose: dict[str | None, Entry] = {}

    def __iter__(self) -> Iterator[Entry]:
        for document in self._file.records():
            for record in [document] if _is_one_chat(document.value) else document.items():
                yield from self._read(record, record.id, {})
            if isinstance(document.value, list):
                yield from self._replies(self._streams.rest())
        yield from self._replies(self._streams.rest())
        for entry in self._loose.values():
            entry.logged.unread = first_foreign(entry.logged.messages)
            yield entry

    def _read(self, record: Record, fallback_id: str, around: Json) -> Iterator[Entry]:
        value = record.value
        logged, inner = None, []
        with record.guard():
            if (piece := unwrap_piece(value)) or self._streams.takes(value):
                self._streams.add(piece or value, record)
            elif message := loose_message(value):
                self._gather(record, fallback_id, message)
            elif not (logged := find_chat(value)) and not (inner := _inner_records(value)):
                logged = _failed_request(value)
        yield from self._replies(self._streams.ended(spare=0 if logged else _OPEN_STREAMS))
        if logged:
            logged.fields = around | logged.fields
            yield Entry(logged, record, fallback_id)
        if inner:
            # The wrapper's own id, name and total are not those of each run inside it.
            shared = scalars_of(value) if isinstance(value, dict) else {}
            shared = {k: v for k, v in shared.items() if k not in ("id", "object", "error")}
            for index, item in enumerate(Record(inner, record.file, record.place).items()):
                yield from self._read(item, f"{fallback_id}-{index}", around | shared)

    def _replies(self, streams: list[Stream[Record]]) -> Iterator[Entry]:
        for stream in streams:
            record, logged = stream.origin, None
            with record.guard():
                reply = stream.reply()
                around = {} if is_piece(record.value) else scalars_of(record.value)
                fields = around | {"id": reply.get("id")}
                logged = Logged([], [reply], fields, first_foreign(output_of(reply)))
            if logged:
                yield Entry(logged, record, record.id, whole=False)

    def _gather(self, record: Record, fallback_id: str, message: Json) -> None:
        session, run_id = label(message, *SESSION_KEYS), label(message, *RUN_KEYS)
        if (key := session or run_id) not in self._loose:
            ids = {"session_id": session} if session else {"id": run_id}
            self._loose[key] = Entry(Logged(fields=ids), record, fallback_id, whole=False)
        self._loose[key].logged.messages.append(message)


def unwrap_piece(value: Any) -> Json | None:
    """Return the piece of a stream that a record is, or holds with nothing but labels."""
    if is_piece(value):
        return dict(value)
    inner = _sole_object(value)
    return inner if is_piece(inner) and not is_reply(inner) else None


def loose_message(value: Any) -> Json | None:
    """Return the message or item that a record is, or holds as a row of a session's table does."""
    if is_said(value):
        return dict(value)
    for key in _MESSAGE_KEYS:
        if is_said(message := parse_json(get(value, key))):
            if any(isinstance(item, list | dict) for name, item in value.items() if name != key):
                return None  # the rest of the conversation may be there
            ids = {name: value[name] for name in (*SESSION_KEYS, *RUN_KEYS) if name in value}
            return {**ids, **message}
    return None


def _sole_object(value: Any) -> Json | None:
    held = value.values() if isinstance(value, dict) else ()
    inner = [item for item in held if isinstance(item, dict | list)]
    return inner[0] if len(inner) == 1 and isinstance(inner[0], dict) else None


def _is_one_chat(value: Any) -> bool:
    """An array of messages is one conversation, unless it is a table of several sessions."""
    if not is_conversation(value):
        return False
    return len({label(row, *SESSION_KEYS) for row in value if isinstance(row, dict)} - {None}) < 2


def _inner_records(value: Any) -> list[Any]:
    return value if isinstance(value, list) else nested_chats(value)


def _failed_request(value: Any) -> Logged:
    if error := failure(value):
        return Logged(fields={**value, "error": error})
    raise HeelerError("it has no chat messages, no completion and no response")
