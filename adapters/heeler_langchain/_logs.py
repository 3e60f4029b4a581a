"""The runs of one file, whose records may each be a run, a later state of one, or a piece.

A graph's state repeats all that went before, so a conversation stays open until a record shows that
it has ended. One state is open at a time, and one stream for each session.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from heeler import HeelerError
from heeler.plugin import File, Record, Run
from heeler_langchain import _streams
from heeler_langchain._saved import (
    SavedRun,
    find_saved,
    is_conversation,
    is_snapshot,
    is_span,
    lists_of_records,
    message_key,
    named_snapshot,
    saved_id,
    saved_role,
)
from heeler_langchain._transcripts import run_of


@dataclass
class _OpenConversation:
    """A conversation that a later record may add to."""

    saved: SavedRun
    record: Record
    merged: bool = False
    """It was put together from several records."""
    ids: set[str] = field(default_factory=set)


class LogReader:
    """Reads one file, and yields each run as soon as it is known to be whole."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._state: _OpenConversation | None = None
        self._streams: dict[str | None, _OpenConversation] = {}
        self._ready: list[Run] = []

    def runs(self) -> Iterator[Run]:
        for record in self._file.records():
            for _ in self._read(record):
                yield from self._ready
                self._ready.clear()
        self._close_state()
        for session in list(self._streams):
            self._close_stream(session)
        yield from self._ready

    def _read(self, record: Record) -> Iterator[None]:
        """Take in a record, and yield after each conversation in it, so that few runs pile up."""
        inner: list[Record] = []
        with record.guard():
            value = named_snapshot(record.value)
            if is_span(value):
                raise HeelerError("it is one step of a run, and not a conversation or a state")
            if piece := _streams.piece_in(value):
                self._add_piece(piece, record)
            elif isinstance(value, list) and not is_conversation(value):
                inner = list(record.items())
            elif saved := find_saved(value):
                self._add_state(saved, record)
            else:
                inner = _records_in(record)
                if not inner:
                    raise HeelerError("it has no LangChain messages")
        yield
        for item in inner:
            yield from self._read(item)

    def _add_piece(self, piece: SavedRun, record: Record) -> None:
        session = piece.session_id or None
        if session is None and len(self._streams) == 1:  # most pieces name no session
            [session] = self._streams
        stream = self._streams.get(session)
        if stream and _streams.starts_another(stream.saved, stream.ids, piece):
            self._close_stream(session)
            stream = None
        if stream is None:
            stream = self._streams[session] = _OpenConversation(piece, record)
        else:
            _streams.extend(stream.saved, piece)
            stream.merged = True
        stream.ids |= _streams.ids_in(piece)

    def _add_state(self, saved: SavedRun, record: Record) -> None:
        """Let a later state replace the open one. If it adds a user's turn, it starts a new run."""
        before = self._state
        if before and _are_one_thread(before.saved, saved):
            if _progress(saved) >= _progress(before.saved):
                before.saved = saved
            before.merged = True
            return
        if before and _continues(before, saved):
            known = len(before.saved.messages)
            added = saved.messages[known : known + 1]
            if not (added and saved_role(added[0]) == "user"):
                saved.earlier = before.saved.earlier
                before.saved = saved
                before.merged = True
                return
            saved.earlier = known
        self._close_state()
        self._state = _OpenConversation(saved, record)

    def _close_state(self) -> None:
        if self._state:
            self._close(self._state, is_stream=False)
        self._state = None

    def _close_stream(self, session: str | None) -> None:
        self._close(self._streams.pop(session), is_stream=True)

    def _close(self, conversation: _OpenConversation, *, is_stream: bool) -> None:
        def read(record: Record) -> list[Run]:
            saved = conversation.saved
            own = _streams.join_messages(saved.messages[saved.earlier :], repeats=is_stream)
            messages = [*saved.messages[: saved.earlier], *own]
            return [run_of(replace(saved, messages=messages), record.id)]

        if conversation.merged or is_stream:
            with conversation.record.guard():
                self._ready += read(conversation.record)
        else:
            # This marks the run as wholly in one record, so damage elsewhere gives it no gap.
            self._ready += conversation.record.runs(read)


def _records_in(record: Record) -> list[Record]:
    """Return the records in a wrapper such as ``{"results": [...]}``."""
    lists = lists_of_records(record.value).items()
    return [Record(items, record.file, f"{record.place}: {path}") for path, items in lists]


def _are_one_thread(first: SavedRun, second: SavedRun) -> bool:
    """Recognise two snapshots from one thread's history, which has one for every step."""
    return (
        is_snapshot(first.state)
        and is_snapshot(second.state)
        and first.session_id == second.session_id
        and _begin_alike(first, second)
        and (first.session_id is not None or bool(_streams.ids_in(first) & _streams.ids_in(second)))
    )


def _progress(saved: SavedRun) -> tuple[int, str]:
    """Return a key that puts a thread's snapshots in order."""
    return len(saved.messages), str(saved.state.get("created_at") or saved.state.get("ts") or "")


def _continues(before: _OpenConversation, saved: SavedRun) -> bool:
    """Say whether a state extends the open one. Without ids, the same words prove nothing."""
    known = before.saved.messages
    now = saved.messages
    last_id = saved_id(known[-1]) if known else None
    grew = len(now) > len(known) or (len(now) == len(known) and before.merged)
    return bool(last_id) and grew and _begin_alike(before.saved, saved)


def _begin_alike(first: SavedRun, second: SavedRun) -> bool:
    """Say whether the shorter conversation is the start of the longer."""
    return all(
        saved_id(a) == saved_id(b) and (a == b or message_key(a) == message_key(b))
        for a, b in zip(first.messages, second.messages, strict=False)
    )
