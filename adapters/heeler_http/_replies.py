"""The body of a response as a cassette keeps it, and as a client gets it back.

The stored form has one of these keys:

- ``json``: a body that is JSON, as most are.
- ``stream``: how a stream is framed. Its events are beside it, as ``_streams`` packs them.
- ``text`` or ``base64``: any other body.
"""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any, Self

from heeler import HeelerError
from heeler.plugin import as_text, snapshot
from heeler_http import _streams
from heeler_http._framing import Framer, Framing, framed, json_in
from heeler_payloads import failures, join_stream, stream_provider_of
from heeler_payloads.values import Json, objects

_STREAM_TYPES: dict[Framing, str] = {
    "sse": "text/event-stream; charset=utf-8",
    "lines": "application/x-ndjson",
    "aws": "application/vnd.amazon.eventstream",
    "array": "application/json",
}
_STARTS_OF_FILES = (b"\x00", b"\x1f\x8b")
"""How a video and a gzip file start. Both could be taken for streams."""


class DamagedReplyError(Exception):
    """What a cassette has for a reply is in none of the stored forms."""


@dataclass
class Document:
    """A body that is not a stream. Its value is JSON data, text or bytes."""

    value: Any

    @property
    def content_type(self) -> str:
        if isinstance(self.value, bytes):
            return "application/octet-stream"
        return "text/plain; charset=utf-8" if isinstance(self.value, str) else "application/json"

    def as_bytes(self) -> bytes:
        return self.value if isinstance(self.value, bytes) else as_text(self.value).encode()

    def stored(self) -> Json:
        if isinstance(self.value, bytes):
            return {"base64": b64encode(self.value).decode()}
        return {"text" if isinstance(self.value, str) else "json": self.value}

    def whole(self) -> Any:
        return self.value

    def cut_off(self) -> Self | None:
        value = snapshot(self.value)
        is_cut = isinstance(value, dict) and failures.cut_off_reply(value)
        return type(self)(value) if is_cut else None


@dataclass
class Stream:
    """A body that comes as events."""

    framing: Framing
    events: list[Json]

    @property
    def content_type(self) -> str:
        return _STREAM_TYPES[self.framing]

    @property
    def pieces(self) -> list[Json]:
        return objects([event["data"] for event in self.events])

    def as_bytes(self) -> bytes:
        return framed(self.events, self.framing)

    def stored(self) -> Json:
        return {"stream": self.framing, **_streams.packed(self.events)}

    def whole(self) -> Any:
        """Return the reply that the pieces add up to, or the pieces if their form is unknown."""
        try:
            return join_stream(self.pieces, is_whole=True)
        except (HeelerError, LookupError, TypeError, ValueError):
            return self.pieces

    def cut_off(self) -> Self | None:
        cut = type(self)(self.framing, snapshot(self.events))
        if not failures.cut_off_stream(cut.pieces):
            return None
        for event in cut.events:
            if event.get("event") == "response.completed":
                event["event"] = event["data"]["type"]
        return cut


def parsed(content: bytes, content_type: str) -> Document | Stream:
    """Read the body of a real response."""
    if not content.startswith(_STARTS_OF_FILES) or "eventstream" in content_type:
        framer = Framer(content_type)
        events = [*framer.feed(content), *framer.finish()]
        if events and framer.framing and framer.is_stream:
            return Stream(framer.framing, events)
        if isinstance(pieces := framer.document(), list):
            is_array = json_in(content) is not None
            if not is_array or (pieces and stream_provider_of(pieces[0])):
                return Stream("array" if is_array else "lines", [{"data": p} for p in pieces])
        if pieces is not None:
            return Document(pieces)
    try:
        return Document(content.decode())
    except UnicodeDecodeError:
        return Document(content)


def restored(stored: Any) -> tuple[Document | Stream, bytes]:
    """Return the body that a cassette has, and its bytes. Making those checks all of it."""
    try:
        body = _body_in(stored)
        return body, body.as_bytes()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise DamagedReplyError(f"{type(error).__name__}: {error}") from None


def _body_in(stored: Any) -> Document | Stream:
    match stored:
        case {"json": dict(value) | list(value)} | {"text": str(value)}:
            return Document(value)
        case {"base64": str(encoded)}:
            return Document(b64decode(encoded, validate=True))
        case {"stream": framing} if framing in _STREAM_TYPES:
            return Stream(framing, _streams.unpacked(stored))
    raise ValueError("it has none of json, stream, text and base64")
