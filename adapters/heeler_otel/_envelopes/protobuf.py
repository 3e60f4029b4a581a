"""WRITE THIS DOCSTRING."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import IO, Any

from heeler_otel._envelopes import otlp
from heeler_otel._envelopes.entries import Entry, Lost

# FORMER MODULE wire: Protobuf's wire format, and the OTLP messages in it, decoded into their JSON form.
#
# This is no job for the protobuf library, for two reasons. The bare install must read these files.
# And a file that is cut off or corrupt must give up the spans that are whole, whereas the library
# parses a message entirely or not at all.

VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5
_WIDTHS = {FIXED64: 8, FIXED32: 4}
_MOST_DEPTH = 200

# For each field that is read: its number, its JSON name and its type. "*" marks a repeated one.
_ATTRIBUTES = ("attributes", "*KeyValue")
_MESSAGES: dict[str, dict[int, tuple[str, str]]] = {
    "Resource": {1: _ATTRIBUTES},
    "InstrumentationScope": {1: ("name", "string")},
    "Span": {
        1: ("traceId", "id"),
        2: ("spanId", "id"),
        4: ("parentSpanId", "id"),
        5: ("name", "string"),
        7: ("startTimeUnixNano", "fixed64"),
        8: ("endTimeUnixNano", "fixed64"),
        9: _ATTRIBUTES,
        10: ("droppedAttributesCount", "int"),
        11: ("events", "*Event"),
        12: ("droppedEventsCount", "int"),
        15: ("status", "Status"),
        16: ("flags", "fixed32"),
    },
    "Event": {
        1: ("timeUnixNano", "fixed64"),
        2: ("name", "string"),
        3: _ATTRIBUTES,
        4: ("droppedAttributesCount", "int"),
    },
    "Status": {2: ("message", "string"), 3: ("code", "int")},
    "LogRecord": {
        1: ("timeUnixNano", "fixed64"),
        5: ("body", "AnyValue"),
        6: _ATTRIBUTES,
        9: ("traceId", "id"),
        10: ("spanId", "id"),
        11: ("observedTimeUnixNano", "fixed64"),
        12: ("eventName", "string"),
    },
    "KeyValue": {1: ("key", "string"), 2: ("value", "AnyValue")},
    "AnyValue": {
        1: ("stringValue", "string"),
        2: ("boolValue", "bool"),
        3: ("intValue", "int"),
        4: ("doubleValue", "double"),
        5: ("arrayValue", "ArrayValue"),
        6: ("kvlistValue", "KeyValueList"),
        7: ("bytesValue", "bytes"),
    },
    "ArrayValue": {1: ("values", "*AnyValue")},
    "KeyValueList": {1: ("values", "*KeyValue")},
}


class WireError(ValueError):
    """The bytes are not what they should be."""


def _text(data: memoryview) -> str:
    try:
        return str(data, "utf-8")
    except UnicodeError:
        pass
    try:  # JavaScript encodes half an emoji as if it were a character
        halves = str(data, "utf-8", "surrogatepass").encode("utf-16", "surrogatepass")
    except UnicodeError:
        raise WireError("a string is not UTF-8") from None
    return halves.decode("utf-16", "replace")


_SCALARS: dict[str, tuple[int, Callable[[Any], Any]]] = {
    "int": (VARINT, lambda number: number - 2**64 if number >= 2**63 else number),
    "bool": (VARINT, bool),
    "fixed32": (FIXED32, lambda data: int.from_bytes(data, "little")),
    "fixed64": (FIXED64, lambda data: int.from_bytes(data, "little")),
    "double": (FIXED64, lambda data: struct.unpack("<d", data)[0]),
    "string": (SIZED, _text),
    "id": (SIZED, memoryview.hex),
    "bytes": (SIZED, lambda data: ""),  # no check reads them
}


def decode(message: str, data: memoryview, depth: int = 0) -> dict[str, Any]:
    """Decode one whole message. Fields that are not in its table are passed over."""
    if depth > _MOST_DEPTH:
        raise WireError(f"it is nested too deeply: the limit is {_MOST_DEPTH} levels")
    table = _MESSAGES[message]
    decoded: dict[str, Any] = {}
    for number, wire_type, value, missing in fields(data):
        if missing:
            raise WireError(f"a field runs past the end of its {message}")
        if number not in table:
            continue
        name, kind = table[number]
        expected, convert = _SCALARS.get(kind, (SIZED, None))
        if wire_type != expected:
            raise WireError(f"the {name} of a {message} has the wrong type")
        if convert:
            decoded[name] = convert(value)
        elif kind == "*KeyValue" and (pair := _text_pair(value)):
            decoded.setdefault(name, []).append(pair)
        elif kind.startswith("*"):
            decoded.setdefault(name, []).append(decode(kind[1:], value, depth + 1))
        else:
            decoded[name] = decode(kind, value, depth + 1)
    return decoded


def _text_pair(data: memoryview) -> dict[str, Any] | None:
    """Most of an export is attributes of a short key and then some text, so those go first."""
    if len(data) < 6 or data[0] != 0x0A or (key_end := data[1] + 2) > 129:
        return None
    framing = _framing_of_text(len(data) - key_end)
    if not framing or data[key_end : (start := key_end + len(framing))] != framing:
        return None
    return {"key": _text(data[2:key_end]), "value": {"stringValue": _text(data[start:])}}


@lru_cache(maxsize=8192)
def _framing_of_text(size: int) -> bytes | None:
    """Return the bytes that open a value's field of this size, if all that it holds is text."""
    for width in range(4, min(size, 8) + 1):
        inner = b"\x0a" + _encode_varint(size - width)
        if len(framing := b"\x12" + _encode_varint(len(inner) + size - width) + inner) == width:
            return framing
    return None


def fields(data: memoryview) -> Iterator[tuple[int, int, Any, bool]]:
    """Yield each field's number, wire type and value, and whether the value's end is missing.

    A value is a view of ``data``, so a length that lies allocates nothing.
    """
    position, size = 0, len(data)
    while position < size:
        if (tag := data[position]) < 0x80:  # nearly all numbers are short, and a call is slow
            position += 1
        else:
            tag, position = varint(data, position)
        number, wire_type = tag >> 3, tag & 7
        if not number or wire_type not in (VARINT, FIXED64, SIZED, FIXED32):
            raise WireError(f"{tag} is not a field's tag")
        if wire_type == VARINT:
            value, position = varint(data, position)
            yield number, wire_type, value, False
            continue
        if wire_type != SIZED:
            length = _WIDTHS[wire_type]
        elif position < size and (length := data[position]) < 0x80:
            position += 1
        else:
            length, position = varint(data, position)
        yield number, wire_type, data[position : position + length], position + length > size
        position += length


def varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """Return a number, and the position after it."""
    number = shift = 0
    try:
        while (byte := data[position]) & 0x80:
            number, shift, position = number | (byte & 0x7F) << shift, shift + 7, position + 1
            if shift > 63:
                raise WireError("a number is longer than 64 bits")
    except IndexError:
        raise WireError("it ends inside a number") from None
    return (number | byte << shift) % 2**64, position + 1


def encode_field(number: int, value: int | str | bytes) -> bytes:
    """Write one field, which is all that a receiver's responses need."""
    if isinstance(value, int):
        return _encode_varint(number << 3 | VARINT) + _encode_varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _encode_varint(number << 3 | SIZED) + _encode_varint(len(data)) + data


def _encode_varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


# FORMER MODULE protobuf: OTLP requests in protobuf: spans, log records and metrics, which share one outer shape.
#
# Writers differ in the order of their fields, so nothing here depends on it.

CUT_OFF = "it is cut off"
_GROUPS = _RESOURCE = _INSTRUMENTATION = 1
_SCOPES = (2, 1000)  # the second is the field that scopes had under their former name
_ITEMS = 2
_LISTS = {"Span": "spans", "LogRecord": "logRecords"}
_METRIC_DATA = {5, 7, 9, 10, 11}
_TRACE_ID = rb"(?s)[\x0a\x4a]\x10(?=(.{16}))"


def read_request(data: bytes) -> Iterator[Entry]:
    """Yield the spans and GenAI events of one request, and what cannot be read as ``Lost``."""
    try:
        for group in _sized(memoryview(data), (_GROUPS,)):
            yield from read_group(group)
    except WireError as error:
        yield lost(error, data)


def read_group(data: memoryview) -> Iterator[Entry]:
    """Read one resource's items. Those before a break in the framing are kept."""
    scopes: list[dict[str, Any]] = []
    resource: dict[str, Any] = {}
    try:
        for number, wire_type, value, missing in fields(data):
            if number in _SCOPES and wire_type == SIZED:
                scopes.append({"spans": [], "logRecords": []})
                yield from _decode_items(value, scopes[-1])
            elif number == _RESOURCE and wire_type == SIZED and not missing:
                resource = decode("Resource", value)
            else:
                _check_passed_over(value)
            if missing:
                raise WireError(CUT_OFF)
    except WireError as error:
        yield lost(error, data)
    group = {"resource": resource, "scopeSpans": scopes, "scopeLogs": scopes}
    yield from otlp.read_request({"resourceSpans": [group], "resourceLogs": [group]})


def lost(why: object, remains: bytes | memoryview, *, alone: bool = False) -> Lost:
    """Name every trace whose id may be among the remains."""
    trace_ids = {found.hex() for found in re.findall(_TRACE_ID, remains)}
    return Lost(f"not valid OTLP protobuf: {why}", tuple(trace_ids), alone)


def _sized(data: memoryview, numbers: tuple[int, ...]) -> Iterator[memoryview]:
    for number, wire_type, value, missing in fields(data):
        if number in numbers and wire_type == SIZED:
            yield value
        else:
            _check_passed_over(value)
        if missing:
            raise WireError(CUT_OFF)


def _decode_items(scope: memoryview, into: dict[str, Any]) -> Iterator[Lost]:
    for number, wire_type, item, missing in fields(scope):
        if missing:
            raise WireError(CUT_OFF)
        if number != _ITEMS or wire_type != SIZED:
            _check_passed_over(item)
            if number == _INSTRUMENTATION and wire_type == SIZED:
                into["scope"] = decode("InstrumentationScope", item)
            continue
        try:
            if message := _message_of(item):
                into[_LISTS[message]].append(decode(message, item))
        except WireError as error:
            yield lost(error, item, alone=True)


def _check_passed_over(value: int | memoryview) -> None:
    """Unknown fields are to be ignored, but one that holds a span had its tag corrupted."""
    if isinstance(value, memoryview) and re.search(rb"(?s)\x0a\x10.{16}\x12\x08.{8}", value):
        raise WireError("a span is in the wrong field")


def _message_of(item: memoryview) -> str | None:
    """A file does not say which signal it holds, but their fields differ. None is a metric."""
    present = {}
    for number, wire_type, value, _ in fields(item):
        if number in (7, 8) and wire_type == FIXED64:
            return "Span"
        present[number, wire_type] = value
    if (first := present.get((1, SIZED))) is None:
        return "LogRecord"
    is_name = bytes(first).isascii() and str(first, "ascii").isprintable()
    return None if is_name and any((n, SIZED) in present for n in _METRIC_DATA) else "Span"


# FORMER MODULE protobuf_files: Files of protobuf requests: one, several back to back, or each after its length.
#
# A request is only a list of groups, one for each resource, so a file is read a group at a time.
# The Collector's file exporter writes a length in four bytes, and protobuf's libraries as a varint.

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
