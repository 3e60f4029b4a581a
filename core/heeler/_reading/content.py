"""The bytes of one input, in a form that can be read more than once and at any offset.

A plain file is read where it is. A pipe, a gzipped file and a file in UTF-16 are first unpacked
into a temporary copy. Such a copy has no name, so it vanishes however the process ends, but it
must stay open. A folder may hold more inputs than a process can have open files, so small copies
share one temporary file.
"""

import codecs
import io
import os
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from heeler._errors import HeelerError
from heeler._files import encoding_of
from heeler._reading import limits
from heeler._reading.paths import STDIN

_GZIP = b"\x1f\x8b"
_MOST_LAYERS = 3
_BUFFER_BYTES = 1 << 18
_SPOOL_BYTES = 64 << 20
_thread = threading.local()


class Content:
    """What an input holds. ``problem`` says why some of it is missing, if any is."""

    def __init__(self, origin: Path | bytes, name: str) -> None:
        self.problem: str | None = None
        self._name = name
        self._origin: Path | bytes | _Copy = origin
        if isinstance(origin, Path):
            with self._read_errors():
                self._unpack(origin)

    @contextmanager
    def open(self, buffering: int = _BUFFER_BYTES) -> Iterator[IO[bytes]]:
        with self._read_errors(), self._open(buffering) as stream:
            yield stream

    @cached_property
    def digest(self) -> bytes:
        import hashlib

        digest = hashlib.sha256()
        with self.open() as stream:
            for block in _blocks(stream):
                digest.update(block)
        return digest.digest()

    def _open(self, buffering: int) -> IO[bytes]:
        if isinstance(self._origin, Path):
            return self._origin.open("rb", buffering)
        if isinstance(self._origin, _Copy):
            return self._origin.open(buffering)
        return io.BytesIO(self._origin)

    def _unpack(self, path: Path) -> None:
        if path == STDIN:
            self._origin = _Copy(_blocks(sys.stdin.buffer))
        elif not path.is_file():
            with self.open() as pipe:
                self._origin = _Copy(_blocks(pipe))
        size = self._origin.size if isinstance(self._origin, _Copy) else path.stat().st_size
        for _ in range(_MOST_LAYERS):
            with self.open() as stream:
                head = stream.read(4)
                stream.seek(0)
                if head.startswith(_GZIP):
                    self._origin = _Copy(self._unzipped(stream, limits.most_unpacked(size)))
                    continue
                # UTF-8 stays as it is, so that a bad byte is found in the record that has it.
                if not (encoding := encoding_of(head)).startswith("utf-8"):
                    texts = codecs.iterdecode(_blocks(stream), encoding, "replace")
                    self._origin = _Copy(text.encode() for text in texts)
                return

    def _unzipped(self, stream: IO[bytes], limit: int) -> Iterator[bytes]:
        import gzip
        import zlib

        size = 0
        try:
            with gzip.open(stream) as unzipped:
                while block := unzipped.read1(limits.MIB):
                    size += len(block)
                    if size > limit:
                        raise HeelerError(
                            f"{self._name}: it unpacks to more than {limit // limits.MIB} MiB, "
                            "the limit for a file of its size; if it is genuine, unpack it first"
                        )
                    yield block
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            self.problem = f"the gzip data is cut off or corrupt: {error}"

    @contextmanager
    def _read_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HeelerError(f"{self._name}: cannot be read: {error.strerror}") from None


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    while block := stream.read(limits.MIB):
        yield block


class _Copy:
    """Some bytes in a spool, which any number of streams may read at once."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._spool = _Spool.with_room()
        self._start = self._spool.size
        for block in blocks:
            self._spool.append(block)
        self.size = self._spool.size - self._start

    def open(self, buffering: int) -> IO[bytes]:
        raw: Any = _CopyReader(self._spool, self._start, self.size)
        stream: IO[bytes] = io.BufferedReader(raw, buffering) if buffering else raw
        return stream


class _Spool:
    """A temporary file to which one thread adds copies. It is closed when the last is dropped."""

    def __init__(self) -> None:
        from tempfile import TemporaryFile

        self.size = 0
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._file = TemporaryFile(prefix="heeler-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    def with_room(cls) -> "_Spool":
        """Return this thread's spool, or a new one if that is full or is a parent process's."""
        spool: _Spool | None = _thread.spool() if hasattr(_thread, "spool") else None
        if spool is None or spool.size >= _SPOOL_BYTES or spool._pid != os.getpid():
            spool = cls()
            _thread.spool = weakref.ref(spool)
        return spool

    def append(self, block: bytes) -> None:
        with self._lock:
            self._file.seek(self.size)
            while block:
                written = self._file.write(block)
                self.size += written
                block = block[written:]

    def read_into(self, buffer: memoryview, offset: int) -> int:
        with self._lock:
            self._file.seek(offset)
            return self._file.readinto(buffer)


class _CopyReader(io.RawIOBase):
    """A stream over the ``size`` bytes of a spool that begin at ``start``."""

    def __init__(self, spool: _Spool, start: int, size: int) -> None:
        self._spool = spool
        self._start = start
        self._size = size
        self._position = 0

    def readinto(self, buffer: Any) -> int:
        left = max(0, self._size - self._position)
        count = self._spool.read_into(memoryview(buffer)[:left], self._start + self._position)
        self._position += count
        return count

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        if origins[whence] + offset < 0:
            raise ValueError("cannot seek before the start")
        self._position = origins[whence] + offset
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
