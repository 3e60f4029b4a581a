"""Temporary copies of inputs, in files that have no name, and so vanish however the process ends.

Such a file must stay open, and a folder may hold more inputs than a process can have open files.
So small copies share one file, which is closed when the last of them is no longer used.
"""

import io
import os
import threading
import weakref
from collections.abc import Iterable
from typing import IO, Any

_FULL = 64 << 20
_thread = threading.local()


class _Spool:
    """A file to which one thread adds copies, and from which any may read."""

    def __init__(self) -> None:
        from tempfile import TemporaryFile

        self.size = 0
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._file = TemporaryFile(prefix="heeler-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    def with_room(cls) -> "_Spool":
        spool: _Spool | None = _thread.spool() if hasattr(_thread, "spool") else None
        if spool is None or spool.size >= _FULL or spool._pid != os.getpid():
            spool = cls()
            _thread.spool = weakref.ref(spool)
        return spool

    def append(self, block: bytes) -> None:
        start = self.size
        with self._lock:
            self._file.seek(start)
            while (written := self.size - start) < len(block):
                self.size += self._file.write(block[written:])

    def read_into(self, buffer: memoryview, offset: int) -> int:
        with self._lock:
            self._file.seek(offset)
            return self._file.readinto(buffer)


class Copy:
    """Some bytes on disk, which any number of streams may read at once."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._spool = _Spool.with_room()
        self._start = self._spool.size
        for block in blocks:
            self._spool.append(block)
        self.size = self._spool.size - self._start

    def open(self, buffering: int) -> IO[bytes]:
        raw: Any = _CopyReader(self)
        stream: IO[bytes] = io.BufferedReader(raw, buffering) if buffering else raw
        return stream

    def read_into(self, buffer: memoryview, position: int) -> int:
        left = max(0, self.size - position)
        return self._spool.read_into(buffer[:left], self._start + position)


class _CopyReader(io.RawIOBase):
    def __init__(self, copy: Copy) -> None:
        self._copy = copy
        self._position = 0

    def readinto(self, buffer: Any) -> int:
        count = self._copy.read_into(memoryview(buffer), self._position)
        self._position += count
        return count

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._copy.size}
        if origins[whence] + offset < 0:
            raise ValueError("cannot seek before the start")
        self._position = origins[whence] + offset
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
