"""Files of protobuf requests: one, several back to back, or each after its length.

A request is only a list of groups, one for each resource, so a file is read a group at a time.
The Collector's file exporter writes a length in four bytes, and protobuf's libraries as a varint.
"""

import io
import re
from collections.abc import Iterator
from typing import IO

from heeler_otel._envelopes.entries import Entry, Lost
from heeler_otel._envelopes.protobuf import CUT_OFF, lost, read_group
from heeler_otel._envelopes.wire import WireError, varint

HEAD_BYTES = 1024
_BLOCK, _MOST_BYTES = 1 << 20, 512 << 20
_GROUP_TAG = b"\n"

_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_SCHEMA_URL = rb"(?:\x1a%b[ -~]{0,127})?" % _LENGTH
_ATTRIBUTE = rb"\n%b\n%b(?:\n%b[ -~]{1,256})?\x12" % (_LENGTH, _LENGTH, _LENGTH)
_SCOPE = rb"(?:\n\x00|\n\x02\x10\x00)?(?:\x12|\xc2\x3e)%b%b[\n\x12]" % (_LENGTH, _SCHEMA_URL)
# A group opens with its resource's first attribute, or else with a scope.
_GROUP = rb"\n%b%b(?:%b|%b)" % (_LENGTH, _SCHEMA_URL, _ATTRIBUTE, _SCOPE)
_FILE = rb"(?s)(?:\x00{4})?(?:[\x00-\x1f].{3}|%b)?%b" % (_LENGTH, _GROUP)


def is_protobuf(head: bytes) -> bool:
    return b"\x12" in head[:HEAD_BYTES] and re.match(_FILE, head) is not None


def read_file(stream: IO[bytes]) -> Iterator[tuple[int, list[Entry]]]:
    """Yield each group's offset and entries. After damage, go on from the next group."""
    size = stream.seek(0, io.SEEK_END)
    position = request_end = 0
    while position < size:
        start = position
        try:
            if position >= request_end:
                position, request_end = _past_prefix(stream, position)
            if position == request_end > start:
                continue
            position, end = _group_at(stream, position)
        except WireError as error:
            position, request_end = _next_group(stream, start + 1, size), 0
            yield start, [lost(error, _read(stream, start, position))]
            continue
        data = _read(stream, position, min(end, size))
        entries = list(read_group(memoryview(data)))
        if end > size and not any(isinstance(entry, Lost) for entry in entries):
            entries.append(lost(CUT_OFF, data))
        yield start, entries
        if any(isinstance(entry, Lost) for entry in entries):
            # Its length may be wrong: a writer that is killed has its successor append to it.
            end, request_end = min(end, _next_group(stream, position, size)), 0
        position = end
    if request_end > size:
        yield size, [lost(CUT_OFF, b"")]


def _read(stream: IO[bytes], start: int, end: int) -> bytes:
    stream.seek(start)
    return stream.read(min(end - start, _MOST_BYTES))


def _past_prefix(stream: IO[bytes], position: int) -> tuple[int, int]:
    """Return where a request starts, and where it ends if a prefix says so."""
    head = _read(stream, position, position + 16)
    if head.startswith(_GROUP_TAG):
        return position, 0
    if head.startswith(bytes(8)):
        raise WireError("a stretch of it is all zeros")
    if head[0] < 0x20 and len(head) >= 4:
        length, width = int.from_bytes(head[:4]), 4
        if not length or head.startswith(_GROUP_TAG, width):
            return position + width, position + width + length
    length, width = varint(head, 0)
    return position + width, position + width + length


def _group_at(stream: IO[bytes], position: int) -> tuple[int, int]:
    head = _read(stream, position, position + 11)
    if not head.startswith(_GROUP_TAG):
        raise WireError("no request starts here" if head else CUT_OFF)
    length, width = varint(head, 1)
    if length > _MOST_BYTES:
        raise WireError(f"a request is larger than {_MOST_BYTES >> 20} MiB")
    return position + width, position + width + length


def _next_group(stream: IO[bytes], position: int, size: int) -> int:
    while position < size:
        if found := re.search(_GROUP, _read(stream, position, position + _BLOCK + HEAD_BYTES)):
            return position + found.start()
        position += _BLOCK
    return size
