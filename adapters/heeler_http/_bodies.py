"""Seeing the body of an HTTP response as its owner reads it. Nothing is ever read ahead.

The response keeps its class. Its methods for reading and closing are shadowed on the object
itself, until the body has ended.
"""

import re
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from functools import partial
from typing import Any, Self

from heeler.plugin import Method
from heeler_http._calls import ModelCall
from heeler_http._framing import END_OF_STREAM, Framer
from heeler_payloads.values import Json

_AFTER_EVENT = re.compile(rb"(?<=\n\n)|(?<=\r\n\r\n)")
"""The point after the blank line that ends a server-sent event."""


class Body:
    """Passes a response's body to its model call. Use ``with body:`` around each read."""

    def __init__(self, call: ModelCall, content_type: str) -> None:
        self._call = call
        self._framer: Framer | None = Framer(content_type)
        self._shadowed: list[tuple[Any, str]] = []
        self.has_events = "event-stream" in content_type
        self.is_reading = False
        """True during a read. Read methods call each other, and only the outermost counts."""

    def __enter__(self) -> Self:
        self.is_reading = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.is_reading = False
        if error is not None:
            self.end(None if isinstance(error, StopIteration | StopAsyncIteration) else error)

    def take_whole(self, content: bytes) -> None:
        self.feed(content)
        self.end()

    def feed(self, chunk: bytes) -> None:
        if self._framer is not None and chunk:
            with self._call.recorder.guard():
                self._give_to_call(self._framer.feed(chunk))

    def end(self, error: BaseException | None = None) -> None:
        """End the call, once. ``GeneratorExit`` says that the reader stopped early."""
        framer = self._framer
        self._framer = None
        if framer is None:
            return
        with self._call.recorder.guard():
            for response, name in self._shadowed:
                vars(response).pop(name, None)
            if error is None:
                self._give_to_call(framer.finish())
            # A reader that knows the length may close the response without ever reaching its end.
            if not framer.is_stream:
                document = framer.document()
                if document or error is None:
                    self._call.take_reply(document)
        self._shadowed = []
        self._call.close(error)

    def shadow(self, response: Any, wrap: Callable[[Method, "Body"], Method], *names: str) -> None:
        """Wrap methods on one response object, until the body ends."""
        for name in names:
            if method := getattr(response, name, None):
                vars(response)[name] = wrap(method, self)
                self._shadowed.append((response, name))

    def _give_to_call(self, events: Iterable[Json]) -> None:
        for event in events:
            data = event["data"]
            if not isinstance(data, str):
                self._call.take_piece(data)
            elif data.strip() == END_OF_STREAM:
                self._call.take_end_of_stream()
            elif data.strip():
                self._call.take_piece(None)  # it is not JSON


def wrap_close(close: Method, body: Body) -> Method:
    def notice_and_close(*args: Any, **kwargs: Any) -> Any:
        # Libraries close a response inside the read that reaches its end, before the last bytes.
        if not body.is_reading:
            body.end(GeneratorExit())
        return close(*args, **kwargs)

    return notice_and_close


def wrap_read(read: Method, body: Body, *, is_at_end: Callable[[], bool]) -> Method:
    """Observe a method of a file, which returns bytes or fills a buffer."""

    def read_and_feed(*args: Any, **kwargs: Any) -> Any:
        if body.is_reading:
            return read(*args, **kwargs)
        with body:
            result = read(*args, **kwargs)
        body.feed(bytes(args[0][:result]) if isinstance(result, int) else result)
        if is_at_end() or (not result and args != (0,)):  # read(0) returns nothing at any point
            body.end()
        return result

    return read_and_feed


def wrap_iterate(iterate: Method, body: Body) -> Method:
    """Observe a method that returns a generator of chunks, sync or async."""

    def relayed(*args: Any, **kwargs: Any) -> Any:
        chunks = iterate(*args, **kwargs)
        if body.is_reading:
            return chunks
        relay = _AsyncChunks if hasattr(chunks, "__anext__") else _Chunks
        has_chunk_size = any((*args, *kwargs.values()))
        return relay(chunks, body, splits=body.has_events and not has_chunk_size)

    return relayed


class _Proxy:
    """Forwards to the object that it observes, and passes ``isinstance`` checks for its class.

    The OpenAI SDK makes such a check before it closes a stream.
    """

    def __init__(self, source: Any, body: Body) -> None:
        self._source = source
        self._body = body

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._source)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)


class _Relay(_Proxy):
    """Passes chunks on one event at a time, so that only what the reader took is recorded.

    A relay is a class and not a generator, because the finaliser of a second generator would race
    with that of the library's own.
    """

    def __init__(self, source: Any, body: Body, *, splits: bool) -> None:
        super().__init__(source, body)
        self._splits = splits
        self._ready: deque[bytes] = deque()

    def _enqueue(self, chunk: bytes) -> None:
        if self._splits and chunk:
            self._ready.extend(filter(None, _AFTER_EVENT.split(chunk)))
        else:
            self._ready.append(chunk)

    def _next_ready(self) -> bytes:
        chunk = self._ready.popleft()
        self._body.feed(chunk)
        return chunk


class _Chunks(_Relay, Generator[bytes, None, None]):
    def send(self, value: None) -> bytes:
        if not self._ready:
            with self._body:
                self._enqueue(next(self._source))
        return self._next_ready()

    def throw(self, *error: Any) -> Any:
        self._ready.clear()
        return self._source.throw(*error)


class _AsyncChunks(_Relay, AsyncGenerator[bytes, None]):
    async def asend(self, value: None) -> bytes:
        if not self._ready:
            with self._body:
                self._enqueue(await anext(self._source))
        return self._next_ready()

    async def athrow(self, *error: Any) -> Any:
        self._ready.clear()
        return await self._source.athrow(*error)

    async def aclose(self) -> None:
        self._ready.clear()
        await self._source.aclose()


class ObservedStreamReader(_Proxy):
    """Replaces aiohttp's ``response.content``, whose methods cannot be shadowed: it has slots."""

    _READS = ("read", "readany", "readchunk", "readexactly", "readline", "readuntil")
    _ITERATORS = ("iter_any", "iter_chunked", "iter_chunks")

    def __getattr__(self, name: str) -> Any:
        if name in self._READS:
            return partial(self._read, getattr(self._source, name))
        if name in self._ITERATORS:  # they then read through this object
            return partial(getattr(type(self._source), name), self)
        return getattr(self._source, name)

    def __aiter__(self) -> Any:
        return type(self._source).__aiter__(self)

    def read_nowait(self, n: int = -1) -> Any:
        return self._feed(self._source.read_nowait(n))

    async def _read(self, read: Method, *args: Any, **kwargs: Any) -> Any:
        with self._body:
            result = await read(*args, **kwargs)
        return self._feed(result)

    def _feed(self, result: Any) -> Any:
        self._body.feed(result[0] if isinstance(result, tuple) else result)
        if self._source.at_eof():
            self._body.end()
        return result
