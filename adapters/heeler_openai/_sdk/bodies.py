"""Seeing the body of an HTTP response as its owner reads it. Nothing is ever read ahead."""

import re
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from heeler.plugin import parse_json
from heeler_openai._sdk.calls import ModelCall

_AFTER_EVENT = re.compile(rb"(?<=\n\n)|(?<=\r\n\r\n)")


def observe(response: Any, call: ModelCall, *, streamed: bool) -> None:
    """Shadow the response's methods for reading and closing, until its body has ended."""

    def restore() -> None:
        for name in shadows:
            vars(response).pop(name, None)

    def relayed(read: Callable[..., Any], relay: type[_Relay]) -> Callable[..., Any]:
        return lambda chunk_size=None: relay(read(chunk_size), body, chunk_size)

    def noticed(close: Callable[[], Any]) -> Callable[[], Any]:
        def notice_and_close() -> Any:
            body.closed()
            return close()

        return notice_and_close

    shadows: dict[str, Callable[..., Any]] = {}
    body = _Body(call, restore, streamed=streamed)
    if hasattr(response, "_content"):  # httpx has no public way to ask whether it has been read
        body.feed(response.content)
        body.end()
        return
    shadows["iter_bytes"] = relayed(response.iter_bytes, _Chunks)
    shadows["aiter_bytes"] = relayed(response.aiter_bytes, _AsyncChunks)
    shadows["close"], shadows["aclose"] = noticed(response.close), noticed(response.aclose)
    vars(response).update(shadows)


class _Body:
    """Turns bytes into one JSON reply, or into the JSON of server-sent events."""

    def __init__(self, call: ModelCall, on_end: Callable[[], None], *, streamed: bool) -> None:
        self._call, self._on_end, self.streamed = call, on_end, streamed
        self._unread = bytearray()
        self._data: list[bytes] = []
        self._ended = False
        self.reading = False

    def feed(self, chunk: bytes) -> None:
        if self._ended:
            return
        with self._call.recorder.guard():
            self._unread += chunk
            if self.streamed and b"\n" in chunk:
                *lines, self._unread = self._unread.split(b"\n")
                for line in lines:
                    self._take_line(bytes(line).rstrip(b"\r"))

    def end(self, error: BaseException | None = None) -> None:
        if error is None and not self._ended:
            with self._call.recorder.guard():
                if self.streamed:
                    self.feed(b"\n\n")
                else:
                    self._call.take_reply(_json_object(self._unread))
        self._ended = True
        self._unread.clear()
        self._on_end()
        self._call.close(error)

    def closed(self) -> None:
        # httpx closes a response inside the read that reaches its end, before the last bytes.
        if not self.reading:
            self.end(GeneratorExit())

    def _take_line(self, line: bytes) -> None:
        if line.startswith(b"data:"):
            self._data.append(line[5:].strip())
        elif not line and self._data:
            data, self._data = b"\n".join(self._data), []
            if data.startswith(b"[DONE]"):
                self._call.take_end_of_stream()
            elif data:
                self._call.take_piece(_json_object(data))


def _json_object(data: bytes | bytearray) -> dict[str, Any]:
    value = parse_json(data.decode("utf-8-sig", "replace"))
    if not isinstance(value, dict):
        raise ValueError("the server's reply is not a JSON object")
    return value


class _Relay:
    """Passes chunks on one event at a time, so that what is recorded is what the reader took.

    These are classes because a second generator would have a finaliser to race with the first's.
    """

    def __init__(self, source: Any, body: _Body, chunk_size: int | None) -> None:
        self._source, self._body = source, body
        self._splits = body.streamed and chunk_size is None
        self._ready: deque[bytes] = deque()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The SDK closes its source only if that passes for a generator."""
        return type(self._source)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def _arrived(self, chunk: bytes) -> None:
        parts = _AFTER_EVENT.split(chunk) if self._splits and chunk else [chunk]
        self._ready.extend(part for part in parts if part or not chunk)

    def _next_ready(self) -> bytes:
        self._body.feed(chunk := self._ready.popleft())
        return chunk

    def _stopped(self, error: BaseException) -> None:
        self._body.end(None if isinstance(error, StopIteration | StopAsyncIteration) else error)


class _Chunks(_Relay, Generator[bytes, None, None]):
    def send(self, value: None) -> bytes:
        if not self._ready:
            self._body.reading = True
            try:
                self._arrived(next(self._source))
            except BaseException as error:
                self._stopped(error)
                raise
            finally:
                self._body.reading = False
        return self._next_ready()

    def throw(self, *error: Any) -> Any:
        self._ready.clear()
        return self._source.throw(*error)


class _AsyncChunks(_Relay, AsyncGenerator[bytes, None]):
    async def asend(self, value: None) -> bytes:
        if not self._ready:
            self._body.reading = True
            try:
                self._arrived(await anext(self._source))
            except BaseException as error:
                self._stopped(error)
                raise
            finally:
                self._body.reading = False
        return self._next_ready()

    async def athrow(self, *error: Any) -> Any:
        self._ready.clear()
        return await self._source.athrow(*error)

    async def aclose(self) -> None:
        self._ready.clear()
        await self._source.aclose()
