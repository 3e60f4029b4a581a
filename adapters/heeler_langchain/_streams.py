"""Logs that tell a conversation piece by piece: a graph's stream, or one message on each line.

A stream in several modes gives the same message more than once, and in "messages" mode gives a
reply as chunks. `join_messages` leaves one whole copy of each.
"""

from collections.abc import Hashable, Iterable
from typing import Any

from heeler import HeelerError
from heeler_langchain._saved import (
    SavedRun,
    find_saved,
    is_executor_result,
    is_message,
    is_snapshot,
    lists_of_records,
    message_key,
    saved_id,
    saved_role,
    session_in,
)
from heeler_payloads.langchain import fields_of, join_pieces
from heeler_payloads.values import Json, listed

_INTERRUPT = "__interrupt__"
_MODES = ("values", "updates", "messages")
_MODES_WITHOUT_STEPS = ("custom", "metadata", "end")
_ROW_KEYS = ("message", "data")


def piece_in(record: Any) -> SavedRun | None:
    """Return what a record adds to a conversation, or None if it is not such a piece."""
    match record:
        case (
            [str(mode), dict() | list() as payload]
            | [list(), str(mode), payload]
            | {"type": str(mode), "ns": _, "data": payload}
            | {"event": str(mode), "data": payload}
        ) if mode in (*_MODES, *_MODES_WITHOUT_STEPS):
            return _piece_of_mode(mode, payload)
        case [list(namespace), payload] if all(isinstance(name, str) for name in namespace):
            return piece_in(payload) or find_saved(payload)
        case [message, {"langgraph_node": _} as metadata] if is_message(message):
            return SavedRun([message], session_id=session_in(metadata))
        case dict() if is_message(record):
            return SavedRun([record], session_id=session_in(record))
        case dict():
            return _piece_of_row(record) or _piece_of_update(record)
    return None


def starts_another(stream: SavedRun, known_ids: set[str], piece: SavedRun) -> bool:
    """Say whether a piece is a whole new conversation, and not an update to the stream.

    The two look alike when the conversation is saved under a single key.
    """
    is_whole = bool(piece.state) and len(piece.messages) > 1 and _has_user(piece)
    return is_whole and bool(stream.messages) and known_ids.isdisjoint(ids_in(piece))


def ids_in(saved: SavedRun) -> set[str]:
    return {found for found in map(saved_id, saved.messages) if isinstance(found, str)}


def extend(stream: SavedRun, piece: SavedRun) -> None:
    if piece.messages:  # the graph has resumed
        stream.state.pop(_INTERRUPT, None)
    stream.messages += piece.messages
    stream.state |= piece.state
    stream.unread = stream.unread or piece.unread


def join_messages(raw: Iterable[Any], *, repeats: bool) -> list[Any]:
    """Return the messages in order, with each reply's chunks joined into one message.

    With ``repeats``, a later copy of a message replaces the earlier one.
    """
    messages: dict[Hashable, Any] = {}
    chunks: dict[Hashable, list[Json]] = {}
    key: Hashable = None
    for position, item in enumerate(raw):
        fields = fields_of(item) or {}
        own_id = fields.get("id") if isinstance(fields.get("id"), str) else None
        if fields.get("type") == "AIMessageChunk":
            latest = key if key in chunks else None
            key = _reply_of_chunk(own_id, latest, chunks) or position
            if key in chunks or key not in messages:  # or else the whole reply has been seen
                messages[key] = None  # keeps its place
                chunks.setdefault(key, []).append(fields)
        elif fields.get("type") != "remove":  # what was dropped from the state still happened
            key = own_id if repeats and own_id else position
            if messages.get(key) is not None and message_key(messages[key]) != message_key(item):
                key = position  # some servers give every reply the same id
            messages[key] = item
            chunks.pop(key, None)
    return [join_pieces(chunks[key]) if key in chunks else item for key, item in messages.items()]


def _reply_of_chunk(
    own_id: str | None, latest: Hashable, chunks: dict[Hashable, list[Json]]
) -> Hashable:
    """Return the key of the reply that a chunk belongs to: its own id, or the latest reply's."""
    if latest is None or own_id in chunks:
        return own_id
    if own_id is None or own_id == chunks[latest][-1].get("id"):
        return latest
    # On the Responses API, an empty first chunk has the provider's id, and the rest LangChain's.
    first = chunks[latest][0]
    has_only_empty_chunk = len(chunks[latest]) == 1 and not (
        first.get("content") or first.get("tool_calls")
    )
    return latest if has_only_empty_chunk and own_id.startswith(("lc_run", "run-")) else own_id


def _piece_of_mode(mode: str, payload: Any) -> SavedRun:
    if mode in _MODES_WITHOUT_STEPS:
        return SavedRun()
    if mode != "values" and (piece := piece_in(payload)):
        return piece
    if saved := find_saved(payload):
        return saved
    if not isinstance(payload, dict):
        raise HeelerError(f"it is not what a graph streams as {mode!r}")
    return SavedRun(state=payload)


def _piece_of_row(record: Json) -> SavedRun | None:
    """Read a row of a chat history's table, which has one message beside its session."""
    session = session_in(record)
    if session and any(key in record for key in _ROW_KEYS) and (saved := find_saved(record)):
        return SavedRun(saved.messages, session_id=session) if len(saved.messages) == 1 else None
    return None


def _piece_of_update(record: Json) -> SavedRun | None:
    """Read an update, whose one key is the name of the node that wrote it."""
    if list(record) == [_INTERRUPT]:
        return SavedRun(state={_INTERRUPT: record[_INTERRUPT] or True})  # a breakpoint has no value
    if len(record) != 1:
        return None
    [written] = record.values()
    updates = listed(written) or [{} if written is None else written]
    if not all(isinstance(update, dict) and not is_message(update) for update in updates):
        return None
    pieces = [find_saved(update) or SavedRun(state=update) for update in updates]
    if isinstance(written, list) and any(_has_user(piece) for piece in pieces):
        return None  # a list of conversations
    if any(
        is_executor_result(update) or is_snapshot(update) or lists_of_records(update)
        for update in updates
    ):
        return None
    for piece in pieces[1:]:
        extend(pieces[0], piece)
    return pieces[0]


def _has_user(saved: SavedRun) -> bool:
    return any(saved_role(message) == "user" for message in saved.messages)
