"""OTLP in protobuf: a request, or a file of several, whole or damaged.

opentelemetry-proto decodes each span and log record. The framing around those is walked here, for
three reasons. The library decodes a message entirely or not at all, whereas a damaged file must
give up the spans that are whole. A file does not say whether it holds spans, logs or metrics. And
it may hold requests back to back, or each after its length: the Collector's file exporter writes
that in four bytes, and protobuf's libraries as a varint.

A request is only a list of *groups*, one for each resource, so a file is read a group at a time.
Writers differ in the order of their fields, so nothing here depends on it.
"""

import io
import re
from collections.abc import Iterator
from functools import cache
from typing import IO, Any, NamedTuple

from heeler_otel._envelopes import otlp
from heeler_otel._envelopes.entries import MALFORMED, Entry, Lost

HEAD_BYTES = 1024
"""How much of a file ``is_protobuf`` looks at."""

# Protobuf's wire types.
VARINT = 0
FIXED64 = 1
SIZED = 2
FIXED32 = 5
_WIDTHS = {FIXED64: 8, FIXED32: 4}

# The numbers of the fields around the items, which are the same for every signal.
_REQUEST_GROUP = 1
_GROUP_RESOURCE = 1
_GROUP_SCOPES = (2, 1000)  # the second is the field that scopes had under their former name
_SCOPE_INSTRUMENTATION = 1
_SCOPE_ITEM = 2
# The numbers of the fields by which a span and a metric are told from a log record.
_SPAN_TIMES = (7, 8)
_METRIC_DATA = (5, 7, 9, 10, 11)

_CUT_OFF = "it is cut off"
_MOST_DEPTH = 100  # the library's own limit
_MOST_BYTES = 512 << 20
_SEARCH_BLOCK = 1 << 20
_GROUP_TAG = b"\n"

# Patterns for finding things in bytes that cannot be decoded.
_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_SCHEMA_URL = rb"(?:\x1a%b[ -~]{0,127})?" % _LENGTH
_ATTRIBUTE = rb"\n%b\n%b(?:\n%b[ -~]{1,256})?\x12" % (_LENGTH, _LENGTH, _LENGTH)
_SCOPE = rb"(?:\n\x00|\n\x02\x10\x00)?(?:\x12|\xc2\x3e)%b%b[\n\x12]" % (_LENGTH, _SCHEMA_URL)
# A group opens with its resource's first attribute, or else with a scope.
_GROUP_START = rb"\n%b%b(?:%b|%b)" % (_LENGTH, _SCHEMA_URL, _ATTRIBUTE, _SCOPE)
# A file opens with a group, perhaps after an empty request and after a length in either form.
_FILE_START = rb"(?s)(?:\x00{4})?(?:[\x00-\x1f].{3}|%b)?%b" % (_LENGTH, _GROUP_START)
# The trace id field of a span or of a log record.
_TRACE_ID = rb"(?s)[\x0a\x4a]\x10(?=(.{16}))"
# A trace id field and a span id field, one after the other.
_SPAN_START = rb"(?s)\x0a\x10.{16}\x12\x08.{8}"
# A lone surrogate: JavaScript encodes half an emoji as if it were a character.
_HALF_EMOJI = rb"\xed[\xa0-\xbf][\x80-\xbf]"


class WireError(ValueError):
    """The bytes are not valid protobuf, or not valid OTLP."""


class Field(NamedTuple):
    """One field of an encoded message."""

    number: int
    wire_type: int
    value: Any
    """A whole number, or else a view of the bytes, so that a false length allocates nothing."""
    is_cut_off: bool


def is_protobuf(head: bytes) -> bool:
    return b"\x12" in head[:HEAD_BYTES] and re.match(_FILE_START, head) is not None


def read_request(data: bytes) -> Iterator[Entry]:
    """Yield the spans and GenAI events of one request, and what cannot be read as ``Lost``."""
    try:
        for field in fields(memoryview(data)):
            if field.number == _REQUEST_GROUP and field.wire_type == SIZED:
                yield from _read_group(field.value)
            else:
                _check_holds_no_span(field)
            if field.is_cut_off:
                raise WireError(_CUT_OFF)
    except WireError as error:
        yield _lost(error, data)


def read_file(stream: IO[bytes]) -> Iterator[tuple[int, list[Entry]]]:
    """Yield each group's offset and entries. After damage, go on from the next group."""
    size = stream.seek(0, io.SEEK_END)
    position = request_end = 0
    while position < size:
        start = position
        try:
            if position >= request_end:
                position, request_end = _request_at(stream, position)
            if position == request_end > start:  # an empty request
                continue
            position, end = _group_at(stream, position)
        except WireError as error:
            position = _find_group(stream, start + 1, size)
            request_end = 0
            yield start, [_lost(error, _read(stream, start, position))]
            continue
        data = _read(stream, position, min(end, size))
        entries = _read_group(memoryview(data))
        if end > size and not _has_loss(entries):
            entries.append(_lost(_CUT_OFF, data))
        yield start, entries
        if _has_loss(entries):
            # The length may be wrong: a writer may have died here, and another one appended.
            end = min(end, _find_group(stream, position, size))
            request_end = 0
        position = end
    if request_end > size:
        yield size, [_lost(_CUT_OFF, b"")]


def _has_loss(entries: list[Entry]) -> bool:
    return any(isinstance(entry, Lost) for entry in entries)


def _lost(why: object, remains: bytes | memoryview, *, alone: bool = False) -> Lost:
    """Return a ``Lost`` that names every trace whose id may be in the undecodable bytes."""
    trace_ids = {found.hex() for found in re.findall(_TRACE_ID, remains)}
    return Lost(f"not valid OTLP protobuf: {why}", tuple(trace_ids), alone)


def _read(stream: IO[bytes], start: int, end: int) -> bytes:
    stream.seek(start)
    return stream.read(min(end - start, _MOST_BYTES))


def _request_at(stream: IO[bytes], position: int) -> tuple[int, int]:
    """Return where a request starts, and where it ends if a length says so, or else 0."""
    head = _read(stream, position, position + 16)
    if head.startswith(_GROUP_TAG):
        return position, 0
    if head.startswith(bytes(8)):
        raise WireError("a stretch of it is all zeros")
    if head[0] < 0x20 and len(head) >= 4:  # it may be a four-byte length under ``_MOST_BYTES``
        length = int.from_bytes(head[:4])
        if not length or head.startswith(_GROUP_TAG, 4):
            return position + 4, position + 4 + length
    length, width = varint(head, 0)
    return position + width, position + width + length


def _group_at(stream: IO[bytes], position: int) -> tuple[int, int]:
    """Return where the content of a group starts and ends."""
    head = _read(stream, position, position + 11)
    if not head.startswith(_GROUP_TAG):
        raise WireError("no request starts here" if head else _CUT_OFF)
    length, width = varint(head, 1)
    if length > _MOST_BYTES:
        raise WireError(f"a request is larger than {_MOST_BYTES >> 20} MiB")
    return position + width, position + width + length


def _find_group(stream: IO[bytes], position: int, size: int) -> int:
    """Return where the next group seems to start, or the end of the file."""
    while position < size:
        block = _read(stream, position, position + _SEARCH_BLOCK + HEAD_BYTES)
        if found := re.search(_GROUP_START, block):
            return position + found.start()
        position += _SEARCH_BLOCK
    return size


def _read_group(data: memoryview) -> list[Entry]:
    """Read one resource's items. Those before a break in the framing are kept."""
    entries: list[Entry] = []
    resource: dict[str, Any] = {}  # the spans share it, since its field may come after them
    try:
        for field in fields(data):
            is_sized = field.wire_type == SIZED
            if is_sized and field.number in _GROUP_SCOPES:
                for entry in _read_scope(field.value, resource):
                    entries.append(entry)
            elif is_sized and field.number == _GROUP_RESOURCE and not field.is_cut_off:
                resource |= otlp.read_attributes(_decode("Resource", field.value).attributes)
            else:
                _check_holds_no_span(field)
            if field.is_cut_off:
                raise WireError(_CUT_OFF)
    except WireError as error:
        entries.append(_lost(error, data))
    return entries


def _read_scope(data: memoryview, resource: dict[str, Any]) -> Iterator[Entry]:
    """Yield one instrumentation's items, and then raise WireError if their framing broke."""
    scope = ""
    items = []
    damage = None
    try:
        for field in fields(data):
            if field.is_cut_off:
                raise WireError(_CUT_OFF)
            if field.number == _SCOPE_ITEM and field.wire_type == SIZED:
                items.append(field.value)
                continue
            _check_holds_no_span(field)
            if field.number == _SCOPE_INSTRUMENTATION and field.wire_type == SIZED:
                scope = _decode("InstrumentationScope", field.value).name
    except WireError as error:
        damage = error
    for item in items:
        if entry := _read_item(item, scope, resource):
            yield entry
    if damage:
        raise damage


def _read_item(item: memoryview, scope: str, resource: dict[str, Any]) -> Entry | None:
    """Read a span or a log record. Return None for a metric, or a log that is no GenAI event."""
    try:
        message = _message_name(item)
        if message is None:
            return None
        raw = _decode(message, item)
    except WireError as error:
        return _lost(error, item, alone=True)
    try:
        entry = otlp.read_span(raw, scope, resource) if message == "Span" else otlp.read_log(raw)
    except MALFORMED as error:
        return otlp.lost_item(error, raw.trace_id)
    if entry and otlp.may_hold_binary(bytes(item)):
        otlp.remove_binary(entry)
    return entry


def _check_holds_no_span(field: Field) -> None:
    """Raise WireError if an unknown field holds a span, which means that its tag is corrupt."""
    if field.wire_type != VARINT and re.search(_SPAN_START, field.value):
        raise WireError("a span is in the wrong field")


def _message_name(item: memoryview) -> str | None:
    """Tell a span from a log record by the fields that it has. Return None for a metric."""
    sized = {}
    for field in fields(item):
        if field.number in _SPAN_TIMES and field.wire_type == FIXED64:
            return "Span"
        if field.wire_type == SIZED:
            sized[field.number] = field.value
    if 1 not in sized:  # a span's trace id, or a metric's name
        return "LogRecord"
    is_name = bytes(sized[1]).isascii() and str(sized[1], "ascii").isprintable()
    is_metric = is_name and any(number in sized for number in _METRIC_DATA)
    return None if is_metric else "Span"


@cache
def _message_classes() -> dict[str, Any]:
    """Import the classes only when they are needed, so that JSON input never loads protobuf."""
    from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
    from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
    from opentelemetry.proto.resource.v1.resource_pb2 import Resource
    from opentelemetry.proto.trace.v1.trace_pb2 import Span

    return {kind.__name__: kind for kind in (InstrumentationScope, LogRecord, Resource, Span)}


def _decode(name: str, data: memoryview) -> Any:
    """Decode one whole message with the library, or raise WireError."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    message = _message_classes()[name]
    try:
        return message.FromString(bytes(data))
    except (DecodeError, UnicodeError):
        repaired = bytearray(data)
    _repair_strings(memoryview(repaired), message.DESCRIPTOR)
    try:
        return message.FromString(bytes(repaired))
    except DecodeError:
        raise WireError(f"a {name} is corrupt") from None


def _repair_strings(data: memoryview, descriptor: Any, depth: int = 0) -> None:
    """Overwrite each half of an emoji with U+FFFD, since the library refuses the whole message.

    Any other fault that is met raises WireError with its cause, which the library's error lacks.
    """
    if depth > _MOST_DEPTH:
        raise WireError(f"it is nested too deeply: the limit is {_MOST_DEPTH} levels")
    for field in fields(data):
        if field.is_cut_off:
            raise WireError(f"a field runs past the end of its {descriptor.name}")
        declared = descriptor.fields_by_number.get(field.number)
        if declared is None or field.wire_type != SIZED:
            continue
        if declared.message_type:
            _repair_strings(field.value, declared.message_type, depth + 1)
        elif declared.type == declared.TYPE_STRING:
            field.value[:] = re.sub(_HALF_EMOJI, "\ufffd".encode(), field.value)
            try:
                str(field.value, "utf-8")
            except UnicodeError:
                raise WireError("a string is not UTF-8") from None


def fields(data: memoryview) -> Iterator[Field]:
    """Yield the fields of an encoded message, without looking inside them."""
    position = 0
    while position < len(data):
        tag, position = varint(data, position)
        number, wire_type = divmod(tag, 8)
        if not number or wire_type not in (VARINT, FIXED64, SIZED, FIXED32):
            raise WireError(f"{tag} is not a field's tag")
        if wire_type == VARINT:
            value, position = varint(data, position)
            yield Field(number, wire_type, value, False)
            continue
        if wire_type == SIZED:
            length, position = varint(data, position)
        else:
            length = _WIDTHS[wire_type]
        end = position + length
        yield Field(number, wire_type, data[position:end], end > len(data))
        position = end


def varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """Return a number, and the position after it."""
    number = shift = 0
    while position < len(data):
        byte = data[position]
        number |= (byte & 0x7F) << shift
        position += 1
        if byte < 0x80:
            return number % 2**64, position
        shift += 7
        if shift > 63:
            raise WireError("a number is longer than 64 bits")
    raise WireError("it ends inside a number")


def encode_field(number: int, value: int | str | bytes) -> bytes:
    """Write one field, which is all that a receiver's responses need."""
    if isinstance(value, int):
        return _encode_varint(number << 3 | VARINT) + _encode_varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _encode_varint(number << 3 | SIZED) + _encode_varint(len(data)) + data


def _encode_varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
