"""What the API and the pages share: reading a request's body, and an error's HTTP status.

FastAPI would read a body of any size, so every route that takes one uses ``read_body``. It stops as
soon as the limit is passed, whether by the bytes that were sent or by what they decompress to.
"""

import zlib

from fastapi import Request

from heeler import HeelerError
from heeler_monitor._store.errors import BusyError, StoreError
from heeler_toolkit.internals import NoSuchTraceError

MEBIBYTE = 1 << 20
JSON = "application/json"
PROTOBUF = "application/x-protobuf"
_PLAIN_ENCODINGS = ("", "identity")
_COMPRESSED_ENCODINGS = ("gzip", "x-gzip", "deflate")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_SLICE_BYTES = 1 << 16
# An error gets the status of the first class here that it is an instance of.
_STATUS_CODES = {NoSuchTraceError: 404, BusyError: 503, StoreError: 500, HeelerError: 400}


class RefusedError(HeelerError):
    """A request that is answered with this status and message."""

    def __init__(self, status_code: int, message: str) -> None:
        super().__init__(message)
        self.status_code = status_code


def status_of(error: HeelerError) -> int:
    if isinstance(error, RefusedError):
        return error.status_code
    return next(code for kind, code in _STATUS_CODES.items() if isinstance(error, kind))


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_body(request: Request, limit: int) -> bytes:
    """Return the body, decompressed. Refuse one of more than ``limit`` bytes."""
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in (*_PLAIN_ENCODINGS, *_COMPRESSED_ENCODINGS):
        raise RefusedError(415, f"the content encoding {encoding!r} is not supported; use gzip")
    if int(request.headers.get("content-length") or 0) > limit:
        raise _too_large(limit)
    decompressor = _Decompressor() if encoding in _COMPRESSED_ENCODINGS else None
    parts = []
    bytes_sent = 0
    size = 0
    async for chunk in request.stream():
        part = decompressor.decompress(chunk, limit - size) if decompressor else chunk
        parts.append(part)
        bytes_sent += len(chunk)
        size += len(part)
        if max(bytes_sent, size) > limit:
            raise _too_large(limit)
    if decompressor and decompressor.is_inside_a_member:
        raise RefusedError(400, "the compressed body is cut off")
    return b"".join(parts)


def _too_large(limit: int) -> RefusedError:
    return RefusedError(413, f"the body is larger than {limit:,} bytes")


class _Decompressor:
    """Decompresses a gzip stream, which may have several members, one after another."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
        self.is_inside_a_member = False

    def decompress(self, data: bytes, room: int) -> bytes:
        """Decompress the next piece, but stop one byte past ``room``, to show an overflow."""
        output = bytearray()
        # The end of each member copies all the data after it, so the data goes in small slices.
        for start in range(0, len(data), _SLICE_BYTES):
            rest = data[start : start + _SLICE_BYTES]
            while rest and len(output) <= room:
                try:
                    output += self._member.decompress(rest, room + 1 - len(output))
                except zlib.error as error:
                    raise RefusedError(400, f"the body is not valid gzip: {error}") from None
                rest = self._member.unused_data
                self.is_inside_a_member = not self._member.eof
                if self._member.eof:
                    self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
        return bytes(output)
