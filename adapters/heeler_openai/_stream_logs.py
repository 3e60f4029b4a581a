"""Sorting the logged pieces of several streams, so that each adds up to one reply."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, TypeVar

from heeler import HeelerError
from heeler.plugin import parse_json
from heeler_openai import _streams
from heeler_openai._items import Json
from heeler_openai._messages import label
from heeler_openai._shapes import get, is_completion, is_event, is_piece

CUT_OFF = "heeler.cut_off"
"""Set on a reply whose stream has no end."""

_Origin = TypeVar("_Origin")


@dataclass(eq=False)
class Stream(Generic[_Origin]):
    origin: _Origin
    id: str | None
    of_events: bool
    pieces: list[Json] = field(default_factory=list)
    ended: bool = False

    def reply(self) -> Json:
        if self.of_events:
            reply = _streams.join_events(self.pieces) | {"object": "response"}
        elif any(piece.get("choices") or piece.get("error") for piece in self.pieces):
            reply = _streams.join_chunks(self.pieces)
        else:
            raise HeelerError("it is a chunk of a stream whose reply is not in the file")
        return reply if self.ended else reply | {CUT_OFF: True}


class Streams(Generic[_Origin]):
    """The streams that may yet get more pieces, oldest first."""

    def __init__(self) -> None:
        self._open: dict[Stream[_Origin], None] = {}
        self._ended: dict[Stream[_Origin], None] = {}
        self._by_id: dict[str | None, Stream[_Origin]] = {}
        self._latest: Stream[_Origin] | None = None

    def takes(self, value: Any) -> bool:
        """An error in mid-stream comes as a piece with nothing else."""
        running = self._latest is not None and not self._latest.ended
        return is_piece(value) or (running and isinstance(value, dict) and set(value) == {"error"})

    def add(self, piece: Json, origin: _Origin) -> None:
        of_events = is_event(piece)
        named = piece.get("response") if of_events else piece
        stream_id = label(named, "id") if isinstance(named, dict) else None
        stream = self._by_id.get(stream_id) if stream_id else self._latest
        if stream is None and self._latest and not (self._latest.id or self._latest.ended):
            stream = self._latest
        if stream is None or _opens_another(stream, piece):
            if "prompt_filter_results" in piece and not piece.get("choices"):
                return  # Azure's preamble, which has no id
            stream = Stream(origin, stream_id, of_events)
            self._open[stream] = None
        stream.id = stream.id or stream_id
        stream.pieces.append(piece)
        stream.ended = stream.ended or _is_last(piece, of_events=stream.of_events)
        self._latest = stream
        if stream.id:
            self._by_id[stream.id] = stream
        if stream.ended:
            self._ended[stream] = None

    def ended(self, *, spare: int = 0) -> list[Stream[_Origin]]:
        """Give up the streams that have ended, but for the ``spare`` latest."""
        return self._release(list(islice(self._ended, max(len(self._ended) - spare, 0))))

    def rest(self) -> list[Stream[_Origin]]:
        return self._release(list(self._open))

    def _release(self, streams: list[Stream[_Origin]]) -> list[Stream[_Origin]]:
        for stream in streams:
            del self._open[stream]
            self._ended.pop(stream, None)
            if self._by_id.get(stream.id) is stream:
                del self._by_id[stream.id]
            if self._latest is stream:
                self._latest = None
        return streams


def streamed_replies(value: Any) -> list[Json]:
    """Return the replies in a list of pieces, or in the text of server-sent events."""
    if isinstance(value, str) and value.startswith(("data:", "event:")):
        value = list(_sent_events(value))
    if not (isinstance(value, list) and value and is_piece(value[0])):
        return []
    if all(is_completion(piece) and piece.get("usage") for piece in value):
        return []
    streams: Streams[None] = Streams()
    for piece in value:
        if not streams.takes(piece):
            raise HeelerError("its stream has a piece that is no chunk and no event")
        streams.add(piece, None)
    return [stream.reply() for stream in streams.rest()]


def _sent_events(text: str) -> Iterator[Any]:
    for line in text.split("\n"):
        if line.startswith("data:") and (data := line[5:].strip()) != "[DONE]":
            yield parse_json(data)


def _opens_another(stream: Stream[Any], piece: Json) -> bool:
    """Some servers give every stream the same id, or none."""
    if is_event(piece):
        return piece["type"] == "response.created" or not stream.of_events
    if stream.of_events:
        return "choices" in piece
    return stream.ended and any(map(_says_something, piece.get("choices") or ()))


def _says_something(choice: Json) -> bool:
    delta = choice.get("delta")
    said = choice.get("text") or any(get(delta, key) for key in ("content", "tool_calls"))
    return bool(said) and not choice.get("index")


def _is_last(piece: Json, *, of_events: bool) -> bool:
    if of_events:
        return _streams.is_last_event(piece)
    return _streams.is_last_chunk(piece) or bool(piece.get("usage") and not piece.get("choices"))
