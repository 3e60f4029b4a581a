"""Cutting the bytes of a body into JSON: one document, or the pieces of a stream.

The first bytes say which it is, since mocks and gateways often give the wrong content type.

A stream comes out as *events*. Each has its ``data``, which is JSON or else text, and perhaps the
name of its ``event`` and an ``id``. ``framed`` turns events back into bytes.
"""

import codecs
import struct
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from typing import Any, Literal

from heeler.plugin import as_text, parse_json
from heeler_payloads.values import Json, first, label, mapping

END_OF_STREAM = "[DONE]"

Framing = Literal["sse", "lines", "aws", "array"]
"""Server-sent events, lines of JSON, Amazon's event stream, or one JSON array."""

_GZIP = b"\x1f\x8b"
_EVENT_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
_PRELUDE = struct.Struct(">III")  # the lengths of a message and of its headers, and a checksum
_CHECKSUM_SIZE = 4
# A header's value in Amazon's event stream has its own length, or a size that its type fixes.
_TEXT_HEADER_TYPE = 7
_SIZED_HEADER_TYPES = (6, _TEXT_HEADER_TYPE)
_HEADER_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def json_in(data: bytes | bytearray) -> Any:
    """Return the object or the list that some bytes hold, or else None."""
    # An upload may be large, so nothing is decoded unless it starts like JSON.
    if data[:64].removeprefix(codecs.BOM_UTF8).lstrip()[:1] not in (b"{", b"[", b""):
        return None
    value = parse_json(data.decode("utf-8-sig", "replace"))
    return value if isinstance(value, dict | list) else None


class Framer:
    """Takes a body chunk by chunk, and gives the events in it."""

    def __init__(self, content_type: str) -> None:
        self._has_lines = "ndjson" in content_type or "jsonl" in content_type
        self._unread = bytearray()
        self._inflater: Any = None
        self._splitter: Callable[[], Iterator[Any]] | None = None
        self._data: list[bytes] = []
        self._fields: Json = {}
        self.framing: Framing | None = None

    @property
    def is_stream(self) -> bool:
        return self._splitter not in (None, self._no_pieces)

    def feed(self, chunk: bytes) -> Iterator[Any]:
        """Yield the events that are whole with this chunk."""
        self._unread += self._inflater.decompress(chunk) if self._inflater else chunk
        if self._splitter is None and self._inflater is None and self._unread.startswith(_GZIP):
            # The reader has asked for the raw bytes, and decompresses them itself.
            self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)  # 16 means gzip
            self._unread = bytearray(self._inflater.decompress(self._unread))
        self._splitter = self._splitter or self._choose_splitter()
        return self._splitter() if self._splitter else iter(())

    def finish(self) -> Iterator[Any]:
        """Yield the last event of a stream that does not end with a blank line."""
        if self._splitter in (self._server_sent_events, self._json_lines):
            self._unread += b"\n\n"
            yield from self._splitter()

    def document(self) -> Any:
        """Return a body that was no stream. Lines of JSON come back as a list."""
        whole = json_in(self._unread)
        if whole is None and self._unread.startswith(b"{"):
            lines = [json_in(line) for line in self._unread.splitlines() if line.strip()]
            return None if None in lines else lines
        return whole

    def _choose_splitter(self) -> Callable[[], Iterator[Any]] | None:
        """Choose by the first bytes how to cut the body. Return None until there are enough."""
        start = self._unread.removeprefix(codecs.BOM_UTF8).lstrip()
        if len(start) < len(b"event:"):
            return None
        self._unread = start
        if start.startswith(b"\x00"):  # the high byte of a message's length
            self.framing = "aws"
            return self._aws_events
        if start.startswith(_EVENT_FIELDS):
            self.framing = "sse"
            return self._server_sent_events
        if self._has_lines:
            self.framing = "lines"
            return self._json_lines
        return self._no_pieces

    def _no_pieces(self) -> Iterator[Any]:
        return iter(())

    def _whole_lines(self) -> list[bytearray]:
        end = self._unread.rfind(b"\n") + 1
        lines = self._unread[:end].splitlines()
        del self._unread[:end]
        return lines

    def _json_lines(self) -> Iterator[Any]:
        return ({"data": _json_or_text(line)} for line in self._whole_lines() if line.strip())

    def _server_sent_events(self) -> Iterator[Any]:
        for line in self._whole_lines():
            if line.startswith(b"data:"):
                self._data.append(bytes(line[len(b"data:") :].removeprefix(b" ")))
            elif line.startswith((b"event:", b"id:")):
                name, _, value = line.decode(errors="replace").partition(":")
                self._fields[name] = value.strip()
            elif not line and (self._data or self._fields):
                event = self._fields | {"data": _json_or_text(b"\n".join(self._data))}
                self._data = []
                self._fields = {}
                yield event

    def _aws_events(self) -> Iterator[Any]:
        """Read Amazon's binary event stream. The client itself verifies the checksums."""
        while len(self._unread) >= _PRELUDE.size:
            size, headers_size, _ = _PRELUDE.unpack_from(self._unread)
            if size < _PRELUDE.size + headers_size + _CHECKSUM_SIZE:
                self._splitter = self._no_pieces
                yield {"data": None}
                return
            if len(self._unread) < size:
                return
            message = bytes(self._unread[_PRELUDE.size : size - _CHECKSUM_SIZE])
            del self._unread[:size]
            yield _aws_event(dict(_aws_headers(message[:headers_size])), message[headers_size:])


def _json_or_text(data: bytes | bytearray) -> Any:
    value = json_in(data)
    return data.decode(errors="replace") if value is None else value


def _aws_headers(data: bytes) -> Iterator[tuple[str, str]]:
    """Yield the headers that have text. Each is a name's length, the name, a type and a value."""
    while data:
        end = 1 + data[0]
        name = data[1:end]
        kind = data[end]
        data = data[end + 1 :]
        if kind in _SIZED_HEADER_TYPES:
            end = 2 + int.from_bytes(data[:2])
            yield name.decode(errors="replace"), data[2:end].decode(errors="replace")
        else:
            end = _HEADER_SIZES[kind]
        data = data[end:]


def _aws_event(headers: Json, payload: bytes) -> Json:
    """Return an AWS message as an event whose data is a piece of the model's stream.

    InvokeModel wraps the model's own piece in base64. Converse names the event in a header.
    """
    fields = mapping(json_in(payload))
    if failure := first(headers, ":exception-type", ":error-code"):
        message = label(fields, "message", "Message") or headers.get(":error-message")
        error = {"type": failure, "message": message}
        return {"event": "exception", "data": {"type": "error", "error": error}}
    if headers.get(":event-type") == "chunk" and "bytes" in fields:
        data = _json_or_text(b64decode(fields.pop("bytes")))
        return {"event": "chunk", **fields, "data": data}
    return {"data": {headers.get(":event-type"): fields}}


def framed(events: list[Json], framing: Framing) -> bytes:
    """Return the body of a stream that has these events."""
    if framing == "array":
        return as_text([event["data"] for event in events]).encode()
    frame = {"sse": _as_server_sent_event, "lines": _as_line, "aws": _as_aws_message}[framing]
    return b"".join(map(frame, events))


def _as_line(event: Json) -> bytes:
    return f"{as_text(event['data'])}\n".encode()


def _as_server_sent_event(event: Json) -> bytes:
    data = as_text(event["data"]).replace("\n", "\ndata: ")
    name = f"event: {event['event']}\n" if "event" in event else ""
    number = f"id: {event['id']}\n" if "id" in event else ""
    return (f"{name}{number}data: {data}\n\n" if data else f"{name}{number}\n").encode()


def _as_aws_message(event: Json) -> bytes:
    data = event["data"]
    message_type = "event"
    if event.get("event") == "exception":
        message_type = "exception"
        name = data["error"]["type"]
        fields = {"message": data["error"]["message"]}
    elif event.get("event") == "chunk":
        name = "chunk"
        fields = {key: value for key, value in event.items() if key not in ("event", "data")}
        fields["bytes"] = b64encode(as_text(data).encode()).decode()
    else:
        [(name, fields)] = data.items()
    headers = (
        _as_aws_header(f":{message_type}-type", name)
        + _as_aws_header(":content-type", "application/json")
        + _as_aws_header(":message-type", message_type)
    )
    payload = as_text(fields).encode()
    size = _PRELUDE.size + len(headers) + len(payload) + _CHECKSUM_SIZE
    sizes = struct.pack(">II", size, len(headers))
    return _with_checksum(_with_checksum(sizes) + headers + payload)


def _as_aws_header(name: str, value: str) -> bytes:
    text = value.encode()
    kind_and_size = struct.pack(">BH", _TEXT_HEADER_TYPE, len(text))
    return bytes([len(name)]) + name.encode() + kind_and_size + text


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CHECKSUM_SIZE)
