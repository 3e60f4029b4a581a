"""Logs that tell a conversation piece by piece: a graph's stream, or one message on each line."""

from collections.abc import Hashable, Iterable
from typing import Any

from heeler import HeelerError
from heeler_langchain._executor import is_result
from heeler_langchain._saved import (
    Saved,
    find_saved,
    identity,
    is_message,
    is_snapshot,
    lists_of_records,
    session_in,
)
from heeler_payloads.langchain import fields_of, join_pieces
from heeler_payloads.values import Json, listed, mapping

INTERRUPT = "__interrupt__"
_MODES = ("values", "updates", "messages")
_NO_STEPS = ("custom", "metadata", "end")
_ROW_KEYS = ("message", "data")


def piece_in(record: Any) -> Saved | None:
    """Return what a record adds to a conversation, or None if it is not such a piece."""
    match record:
        case (
            [str(mode), dict() | list() as payload]
            | [list(), str(mode), payload]
            | {"type": str(mode), "ns": _, "data": payload}
            | {"event": str(mode), "data": payload}
        ) if mode in (*_MODES, *_NO_STEPS):
            return _streamed(mode, payload)
        case [list(namespace), payload] if all(isinstance(name, str) for name in namespace):
            return piece_in(payload) or find_saved(payload)
        case [message, {"langgraph_node": _} as metadata] if is_message(message):
            return Saved([message], session_id=session_in(metadata))
        case dict() if is_message(record):
            return Saved([record], session_id=session_in(record))
        case dict():
            return _row(record) or _update(record)
    return None


def starts_another(stream: Saved, known_ids: set[str], piece: Saved) -> bool:
    """A whole conversation under one key looks like an update, but shares no id with the rest."""
    is_whole = bool(piece.state) and len(piece.messages) > 1 and _has_user(piece)
    return is_whole and bool(stream.messages) and known_ids.isdisjoint(ids_in(piece))


def ids_in(saved: Saved) -> set[str]:
    ids = (mapping(fields_of(message)).get("id") for message in saved.messages)
    return {found for found in ids if isinstance(found, str)}


def extend(stream: Saved, piece: Saved) -> None:
    if piece.messages:
        stream.state.pop(INTERRUPT, None)
    stream.messages += piece.messages
    stream.state |= piece.state
    stream.unread = stream.unread or piece.unread


def joined(raw: Iterable[Any], *, repeats: bool) -> list[Any]:
    """Return the messages in order. With ``repeats``, a later copy replaces an earlier one."""
    messages: dict[Hashable, Any] = {}
    streams: dict[Hashable, list[Json]] = {}
    key: Hashable = None
    for position, item in enumerate(raw):
        fields = fields_of(item) or {}
        own_id = fields.get("id") if isinstance(fields.get("id"), str) else None
        if fields.get("type") == "AIMessageChunk":
            key = _stream_of(own_id, key if key in streams else None, streams) or position
            if key in streams or key not in messages:
                messages[key] = None
                streams.setdefault(key, []).append(fields)
        elif fields.get("type") != "remove":  # what was dropped from the state still happened
            key = own_id if repeats and own_id else position
            if messages.get(key) is not None and identity(messages[key]) != identity(item):
                key = position  # some servers give every reply the same id
            messages[key] = item
            streams.pop(key, None)
    return [join_pieces(streams[key]) if key in streams else item for key, item in messages.items()]


def _stream_of(own_id: str | None, latest: Hashable, streams: dict[Hashable, list[Json]]) -> Any:
    """On the Responses API, only a stream's first chunk has the provider's id."""
    if latest is None or own_id in streams:
        return own_id
    first, last = streams[latest][0], streams[latest][-1]
    only_opened = len(streams[latest]) == 1 and not (
        first.get("content") or first.get("tool_calls")
    )
    if own_id in (None, last.get("id")) or (only_opened and own_id.startswith(("lc_run", "run-"))):
        return latest
    return own_id


def _streamed(mode: str, payload: Any) -> Saved:
    if mode in _NO_STEPS:
        return Saved()
    if piece := (None if mode == "values" else piece_in(payload)) or find_saved(payload):
        return piece
    if not isinstance(payload, dict):
        raise HeelerError(f"it is not what a graph streams as {mode!r}")
    return Saved(state=payload)


def _row(record: Json) -> Saved | None:
    """A chat history's table has one message in each row, beside its session."""
    session = session_in(record)
    if session and any(key in record for key in _ROW_KEYS) and (saved := find_saved(record)):
        return Saved(saved.messages, session_id=session) if len(saved.messages) == 1 else None
    return None


def _update(record: Json) -> Saved | None:
    """An update has one key, the name of the node that wrote it."""
    if list(record) == [INTERRUPT]:
        return Saved(state={INTERRUPT: record[INTERRUPT] or True})  # a breakpoint has no value
    if len(record) != 1:
        return None
    [written] = record.values()
    updates = listed(written) or [{} if written is None else written]
    if not all(isinstance(update, dict) and not is_message(update) for update in updates):
        return None
    pieces = [find_saved(update) or Saved(state=update) for update in updates]
    if isinstance(written, list) and any(_has_user(piece) for piece in pieces):
        return None  # a list of conversations
    if any(
        is_result(update) or is_snapshot(update) or lists_of_records(update) for update in updates
    ):
        return None
    for piece in pieces[1:]:
        extend(pieces[0], piece)
    return pieces[0]


def _has_user(saved: Saved) -> bool:
    return any(mapping(fields_of(message)).get("role") == "user" for message in saved.messages)
