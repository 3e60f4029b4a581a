"""Whole messages out of a log that streams them in chunks, or repeats them."""

from collections.abc import Hashable, Iterable
from typing import Any

from heeler_langchain._fields import Json, fields_of, listed, mapping
from heeler_langchain._saved import identity

_GROWING = (
    "text",
    "thinking",
    "reasoning",
    "reasoning_content",
    "partial_json",
    "args",
    "arguments",
)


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
    return [_whole(streams[key]) if key in streams else item for key, item in messages.items()]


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


def _whole(chunks: list[Json]) -> Json:
    if len(chunks) == 1:
        return chunks[0]
    content = [part for chunk in chunks for part in _parts(chunk.get("content"))]
    calls = [call for chunk in chunks for call in listed(chunk.get("tool_call_chunks"))]
    unchunked = (chunk for chunk in chunks if not chunk.get("tool_call_chunks"))
    usage: Json = {}
    for chunk in chunks:
        _add_counts(usage, mapping(chunk.get("usage_metadata")))
    return {
        "type": "ai",
        "content": _by_index(content),
        "tool_calls": [
            *_by_index(calls),
            *(call for chunk in unchunked for call in listed(chunk.get("tool_calls"))),
        ],
        "usage_metadata": usage,
        "additional_kwargs": _grown([mapping(c.get("additional_kwargs")) for c in chunks]),
        "response_metadata": _grown([mapping(c.get("response_metadata")) for c in chunks]),
    }


def _parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content] if content else []


def _by_index(parts: list[Any]) -> list[Any]:
    """Some providers give every call the index 0, so a new id starts a new one."""
    groups: list[Any] = []
    latest: dict[str, list[Json]] = {}
    for part in parts:
        if mapping(part).get("index") is None:
            groups.append(part)
            continue
        group = latest.get(index := str(part["index"]))
        if group is None or (part.get("id") and group[0].get("id") not in (None, part["id"])):
            groups.append(group := [])
            latest[index] = group
        group.append(part)
    return [_grown(group) if isinstance(group, list) else group for group in groups]


def _grown(parts: list[Json]) -> Json:
    whole = {key: value for part in reversed(parts) for key, value in part.items() if value}
    for key in _GROWING:
        if pieces := [part[key] for part in parts if isinstance(part.get(key), str)]:
            whole[key] = "".join(pieces)
    return whole


def _add_counts(total: Json, counts: Json) -> None:
    for key, count in counts.items():
        if isinstance(count, dict):
            _add_counts(total.setdefault(key, {}), count)
        elif isinstance(count, int | float):
            total[key] = total.get(key, 0) + count
