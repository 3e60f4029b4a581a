"""The stored form of a trace: one line of JSON, with the trace's fields and a version.

A long run is written with each message once. Where a list repeats messages of an earlier span, it
holds ``[span, start, stop]`` in their place. That stands for the items from ``start`` up to
``stop`` of the list at the same path in the span with that index. Beside the spans, ``repeats``
names each list that is written so, as the index of its span followed by its path. No other list is
looked into, so a user's data needs no escaping.
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from functools import reduce
from operator import getitem
from typing import Any

import msgspec

from heeler._errors import HeelerError, unknown
from heeler._json import dumps, loads
from heeler._schema.sharing import (
    PROMPT,
    MessagePool,
    Path,
    conversations_in,
    is_worth_sharing,
    set_at,
    share_messages,
    with_value,
)
from heeler._schema.spans import Message, Run, Span
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._shared_list import BLOCK, blocks_of, common_length, concatenate

SCHEMA_VERSION = 3
# Each version only added optional fields, so one reader serves all.
_READABLE = (1, 2, SCHEMA_VERSION)

Repeats = list[list[int | str]]
_MOST_MESSAGES = 1_000_000
"""The limit on one restored list. A few damaged numbers could otherwise exhaust the memory."""


def to_line(trace: AgentTrace) -> bytes:
    """Return a trace in its stored form, with a newline."""
    return dumps({"schema_version": SCHEMA_VERSION, **_abridged(trace)}) + b"\n"


def pack_run(run: Run) -> bytes:
    """Return a run that is yet to be assembled as JSON, for ``unpack_run``."""
    return dumps(_abridged(run))


def unpack_run(data: bytes) -> Run:
    fields = loads(data)
    run = msgspec.convert(fields | {"spans": []}, Run)
    run.spans = restore(fields["spans"], fields.get("repeats", []))
    return run


def _abridged(record: AgentTrace | Run) -> dict[str, Any]:
    fields = msgspec.structs.asdict(record)
    fields["spans"], repeats = abridge(record.spans)
    return fields | {"repeats": repeats} if repeats else fields


def is_stored(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and "schema_version" in value
        and ("tool_calls" in value or {"input", "output"} <= value.keys())
    )


def from_stored(value: Any) -> AgentTrace:
    """Return the trace that a decoded line holds, in any version up to today's."""
    if not is_stored(value):
        raise HeelerError("not a stored trace: it needs schema_version, input and output")
    if (version := value["schema_version"]) not in _READABLE:
        raise HeelerError(
            f"the trace has schema version {version!r}, and this Heeler reads up to version "
            f"{SCHEMA_VERSION}; a higher one needs a newer Heeler"
        )
    try:
        if "repeats" in value:
            trace = msgspec.convert(value | {"spans": []}, AgentTrace)
            trace.spans = restore(value.get("spans"), value["repeats"])
        else:
            trace = msgspec.convert(value, AgentTrace)
            share_messages(trace.spans)
    except (msgspec.ValidationError, ValueError) as error:
        raise HeelerError(f"not a valid trace: {error}") from None
    # A misspelt `tool_calls` or `error` would otherwise read as a run that did no harm.
    _refuse_unknown(value, ("schema_version", "repeats", *AgentTrace.__struct_fields__))
    for call in value.get("tool_calls", ()):
        _refuse_unknown(call, ToolCall.__struct_fields__)
    return trace


def _refuse_unknown(record: dict[str, Any], fields: tuple[str, ...]) -> None:
    for key in record:
        if key not in fields:
            raise HeelerError(f"not a valid trace: {unknown('field', key, fields)}")


def abridge(spans: Sequence[Span]) -> tuple[list[Span], Repeats]:
    """Return the spans as they are to be written, and where they refer to earlier ones."""
    if not is_worth_sharing(spans):
        return list(spans), []
    pool = MessagePool()
    abridgers: defaultdict[Path, _ListAbridger] = defaultdict(_ListAbridger)
    written = list(spans)
    repeats: Repeats = []
    for index, span in enumerate(spans):
        for path, messages in conversations_in(span):
            parts = abridgers[path].parts_of(pool.share(messages, path), index)
            if any(type(part) is tuple for part in parts):
                written[index] = copy(written[index])
                set_at(written[index], path, parts)
                repeats.append([index, *path])
    return written, repeats


class _ListAbridger:
    """Abridges the lists at one path, span after span, by where their messages were last seen."""

    def __init__(self) -> None:
        self._lists: dict[int, Sequence[Any]] = {}
        self._last_seen: dict[int, tuple[int, int]] = {}
        """By the identity of a message: the index of a span, and the position in its list."""
        self._seen_blocks: dict[int, tuple[Any, ...]] = {}

    def parts_of(self, messages: Sequence[Any], index: int) -> list[Any]:
        """Return the list of the span at ``index``, as new messages and references to old ones."""
        parts: list[Any] = []
        seen_here: dict[int, tuple[int, int]] = {}
        position = 0
        while position < len(messages):
            message = messages[position]
            seen_here.setdefault(id(message), (index, position))
            if id(message) in self._last_seen:
                source, start = self._last_seen[id(message)]
                length = common_length(messages, self._lists[source], position, start)
                parts.append((source, start, start + length))
                position += length
            else:
                parts.append(message)
                position += 1
        self._note_new_blocks(messages, index)
        self._last_seen |= seen_here
        self._lists[index] = messages
        return parts

    def _note_new_blocks(self, messages: Sequence[Any], index: int) -> None:
        """Note where every message is, since a prompt that drops its oldest can start at any."""
        for number, block in enumerate(blocks_of(messages)):
            if id(block) not in self._seen_blocks:
                self._seen_blocks[id(block)] = block
                for position, message in enumerate(block, number * BLOCK):
                    self._last_seen[id(message)] = index, position


def restore(written: Any, repeats: Any) -> list[Span]:
    """Return the spans that decoded JSON holds. Raise ValueError if they are not valid."""
    records = msgspec.convert(written, list[dict[str, Any]])
    abridged: dict[tuple[int, Path], Any] = {}
    try:
        for index, *keys in repeats:
            if index not in range(len(records)):
                raise IndexError
            abridged[index, tuple(keys)] = reduce(getitem, keys, records[index])
            records[index] = with_value(records[index], keys, None)
        spans = msgspec.convert(records, list[Span])
        for (index, path), parts in sorted(abridged.items()):
            set_at(spans[index], path, _whole_list(parts, path, spans, index))
    except (LookupError, TypeError, AttributeError):
        raise ValueError("`repeats` names a list that its spans do not have") from None
    return spans


def _whole_list(parts: Any, path: Path, spans: list[Span], index: int) -> Sequence[Any]:
    """Expand the abridged list of the span at ``index``, from the spans before it."""
    stretches: list[tuple[Sequence[Any], int, int]] = []
    for part in msgspec.convert(parts, list[tuple[int, int, int] | dict[str, Any]]):
        if isinstance(part, dict):
            stretches.append(([msgspec.convert(part, Message) if path == PROMPT else part], 0, 1))
            continue
        source, start, stop = part
        earlier = _list_at(spans[source], path) if 0 <= source < index else ()
        if not 0 <= start < stop <= len(earlier):
            raise ValueError(f"span {index} repeats messages that no earlier span has: {[*part]}")
        stretches.append((earlier, start, stop))
    if sum(stop - start for _, start, stop in stretches) > _MOST_MESSAGES:
        raise ValueError(f"span {index} has more than {_MOST_MESSAGES:,} messages")
    return concatenate(stretches)


def _list_at(span: Span, path: Path) -> Sequence[Any]:
    found: Sequence[Any] | None = reduce(getitem, path[1:], getattr(span, path[0]))
    return found or ()
