"""What the API and the pages share: a request's body within a limit, and an error's status."""

import zlib

from fastapi import Request

from heeler import HeelerError
from heeler_monitor._store.errors import BusyError, NoSuchTraceError, StoreError

MEBIBYTE = 1 << 20
JSON, PROTOBUF = "application/json", "application/x-protobuf"
_PLAIN, _COMPRESSED = ("", "identity"), ("gzip", "x-gzip", "deflate")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_PIECE = 1 << 16
_STATUS_CODES = {NoSuchTraceError: 404, BusyError: 503, StoreError: 500, HeelerError: 400}


class RefusedError(HeelerError):
    def __init__(self, status_code: int, message: str) -> None:
        super().__init__(message)
        self.status_code = status_code


def status_of(error: HeelerError) -> int:
    if isinstance(error, RefusedError):
        return error.status_code
    return next(code for kind, code in _STATUS_CODES.items() if isinstance(error, kind))


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_body(request: Request, most: int) -> bytes:
    """The limit also holds once the body is decompressed."""
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in (*_PLAIN, *_COMPRESSED):
        raise RefusedError(415, f"the content encoding {encoding!r} is not supported; use gzip")
    if int(request.headers.get("content-length") or 0) > most:
        raise _too_large(most)
    inflater = _Inflater() if encoding in _COMPRESSED else None
    parts, sent, size = [], 0, 0
    async for chunk in request.stream():
        parts.append(inflater.inflate(chunk, most - size) if inflater else chunk)
        sent, size = sent + len(chunk), size + len(parts[-1])
        if max(sent, size) > most:
            raise _too_large(most)
    if inflater and inflater.is_midway:
        raise RefusedError(400, "the compressed body is cut off")
    return b"".join(parts)


def _too_large(most: int) -> RefusedError:
    return RefusedError(413, f"the body is larger than {most:,} bytes")


class _Inflater:
    """A gzip stream may have several members, one after another."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
        self.is_midway = False

    def inflate(self, data: bytes, room: int) -> bytes:
        """Return at most one byte more than there is room for."""
        inflated = bytearray()
        for start in range(0, len(data), _PIECE):  # each member's end copies all that follows it
            rest = data[start : start + _PIECE]
            while rest and len(inflated) <= room:
                try:
                    inflated += self._member.decompress(rest, room + 1 - len(inflated))
                except zlib.error as error:
                    raise RefusedError(400, f"the body is not valid gzip: {error}") from None
                rest, self.is_midway = self._member.unused_data, not self._member.eof
                if self._member.eof:
                    self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
        return bytes(inflated)
