"""Protobuf's wire format, and the OTLP messages in it, decoded into their JSON form.

This is no job for the protobuf library, for two reasons. The bare install must read these files.
And a file that is cut off or corrupt must give up the spans that are whole, whereas the library
parses a message entirely or not at all.
"""

import struct
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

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
