"""Sorting the logged pieces of several streams, so that each adds up to one reply.

The pieces of concurrent streams may be interleaved, and some servers give every stream the same id,
or none. So a piece belongs to the stream with its id, or else to the latest, unless it opens a
reply.
"""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, TypeVar

from heeler import HeelerError
from heeler.plugin import Message, ToolRequest
from heeler_payloads import (
    anthropic,
    gemini,
    is_reply,
    join_stream,
    pieces_in,
    read_messages,
    reply_in,
    stream_provider_of,
)
from heeler_payloads.providers import CUT_OFF, Streaming
from heeler_payloads.values import Json, first, label, listed, mapping

_HISTORY_KEYS = ("automatic_function_calling_history", "automaticFunctionCallingHistory")
_OPENING_EVENTS = ("response.created", "message_start")

_Origin = TypeVar("_Origin")


@dataclass(eq=False)
class Stream(Generic[_Origin]):
    """The pieces of one reply. ``origin`` is where the first of them was found."""

    origin: _Origin
    provider: Streaming
    id: str | None
    pieces: list[Json] = field(default_factory=list)
    has_ended: bool = False

    def response(self) -> Json:
        if all(piece.get("choices") == [] for piece in self.pieces):
            raise HeelerError("it is a chunk of a stream whose reply is not in the file")
        response = join_stream(self.pieces, is_whole=True)
        return response if self.has_ended else response | {CUT_OFF: True}


class Streams(Generic[_Origin]):
    """The streams that may yet get more pieces, oldest first."""

    def __init__(self) -> None:
        # These two are ordered sets. A stream that has ended is in both until it is taken.
        self._open: dict[Stream[_Origin], None] = {}
        self._ended: dict[Stream[_Origin], None] = {}
        self._by_id: dict[str, Stream[_Origin]] = {}
        self._latest: Stream[_Origin] | None = None

    def is_piece(self, value: Any) -> bool:
        """Say whether a value is a piece of a stream. An error is one only inside a stream."""
        latest = self._latest
        is_running = latest is not None and not latest.has_ended
        if provider := stream_provider_of(value):
            # The last piece of some streams has the form of a whole response.
            is_whole = provider.is_last_piece(value) and is_reply(value)
            return not is_whole or is_running or self._continues_tool_loop(value)
        if latest and latest.provider is anthropic and anthropic.is_echo(value):
            return True
        return is_running and _is_failure(value)

    def add(self, piece: Json, origin: _Origin, request_id: str | None = None) -> None:
        stream_id = request_id or _id_of(piece)
        stream = self._stream_of(piece, stream_id)
        if stream is None:
            provider = stream_provider_of(piece)
            if provider is None or ("prompt_filter_results" in piece and not piece["choices"]):
                return  # an echo, or Azure's preamble, which has no id
            stream = Stream(origin, provider, stream_id)
            self._open[stream] = None
        stream.id = stream.id or stream_id
        stream.pieces.append(piece)
        # A server that gives no finish reason may still send the usage last.
        brings_usage = piece.get("choices") == [] and bool(piece.get("usage"))
        if brings_usage or stream.provider.is_last_piece(piece):
            stream.has_ended = True
            self._ended[stream] = None
        self._latest = stream
        if stream.id:
            self._by_id[stream.id] = stream

    def take_ended(self, *, keep: int = 0) -> list[Stream[_Origin]]:
        """Remove and return the streams that have ended, except for the ``keep`` latest."""
        return self._release(list(islice(self._ended, max(len(self._ended) - keep, 0))))

    def take_all(self) -> list[Stream[_Origin]]:
        return self._release(list(self._open))

    def _stream_of(self, piece: Json, stream_id: str | None) -> Stream[_Origin] | None:
        """Return the stream that a piece belongs to, or None if it begins a new one."""
        latest = self._latest
        if latest and self._continues_tool_loop(piece):
            latest.has_ended = False
            self._ended.pop(latest, None)
            return latest
        stream = self._by_id.get(stream_id) if stream_id else latest
        if stream is None and latest and not (latest.id or latest.has_ended):
            stream = latest
        if stream is None or stream_provider_of(piece) not in (None, stream.provider):
            return None
        is_opening = label(piece, "type") in _OPENING_EVENTS or "messageStart" in piece
        return None if is_opening or (stream.has_ended and _messages_in([piece])) else stream

    def _continues_tool_loop(self, piece: Json) -> bool:
        """Say whether a piece follows the tool calls that ended the latest stream.

        Gemini's SDK runs the tools that a reply asks for, and streams the next reply after it.
        """
        if self._latest is None or not automatic_history(piece):
            return False
        if not self._latest.has_ended:
            return True
        pieces = self._latest.pieces
        so_far = len(automatic_history(pieces[-1]))
        last_reply = [_without_history(p) for p in pieces if len(automatic_history(p)) == so_far]
        asked = _calls_in(_messages_in(last_reply))
        ran = _calls_in(read_messages(automatic_history(piece)[so_far:]).messages)
        return bool(asked) and ran[-len(asked) :] == asked

    def _release(self, streams: list[Stream[_Origin]]) -> list[Stream[_Origin]]:
        for stream in streams:
            del self._open[stream]
            self._ended.pop(stream, None)
            if stream.id and self._by_id.get(stream.id) is stream:
                del self._by_id[stream.id]
            if self._latest is stream:
                self._latest = None
        return streams


def may_open_a_stream(value: Any) -> bool:
    """Recognise a Gemini response that asks for tools, which more pieces may follow."""
    return stream_provider_of(value) is gemini and bool(
        _calls_in(_messages_in([_without_history(value)]))
    )


def streamed_responses(value: Any) -> list[Json]:
    """Return the responses in a list of pieces, or in the text of server-sent events."""
    pieces = pieces_in(value)
    # Whole responses of the older Completions API look like its chunks.
    if all(is_reply(piece) and piece.get("usage") for piece in pieces):
        return []
    streams: Streams[None] = Streams()
    for piece in pieces:
        if not (stream_provider_of(piece) or streams.is_piece(piece)):
            raise HeelerError("its stream has a piece that is no chunk and no event")
        streams.add(piece, None)
    return [stream.response() for stream in streams.take_all()]


def automatic_history(response: Any) -> list[Any]:
    """Return the conversation that Gemini's SDK keeps in a response, if it ran the tools itself."""
    return listed(first(response, *_HISTORY_KEYS))


def _id_of(piece: Json) -> str | None:
    response = first(piece, "response", "message") or piece
    return label(response, "id", "responseId", "response_id")


def _is_failure(value: Any) -> bool:
    """Recognise an error in the middle of a stream, which comes as a piece with nothing else."""
    keys = mapping(value).keys() - {"type", "request_id"}
    return len(keys) == 1 and all(key == "error" or key.endswith("Exception") for key in keys)


def _messages_in(pieces: list[Json]) -> list[Message]:
    """Return the messages in some pieces that have words or calls."""
    reply = reply_in(pieces)
    messages = read_messages(reply.entries or (), "assistant").messages if reply else []
    return [message for message in messages if message.content or message.tool_calls]


def _calls_in(messages: list[Message]) -> list[ToolRequest]:
    return [call for message in messages for call in message.tool_calls]


def _without_history(piece: Json) -> Json:
    return {key: value for key, value in piece.items() if key not in _HISTORY_KEYS}
