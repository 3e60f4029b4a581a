"""Getting at a file's content: gzip, UTF-16 and pipes are unpacked into a temporary copy.

Everything later can then seek, and read an input more than once.
"""

import codecs
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from heeler._errors import HeelerError
from heeler._files import wide_encoding
from heeler._reading import limits
from heeler._reading.paths import STDIN
from heeler._reading.spool import Copy

_GZIP = b"\x1f\x8b"
_MOST_LAYERS = 3


class Content:
    """What an input holds, as plain bytes. ``problem`` says why some is missing."""

    def __init__(self, path: Path, name: str) -> None:
        self._path = path
        self._copy: Copy | None = None
        self.problem: str | None = None
        self._name = name
        if path == STDIN:
            with self._failures():
                self._copy = Copy(_blocks(sys.stdin.buffer))
        elif not path.is_file():
            with self.open() as pipe:
                self._copy = Copy(_blocks(pipe))
        with self._failures():
            limit = limits.most_unpacked(self._copy.size if self._copy else path.stat().st_size)
        for _ in range(_MOST_LAYERS):
            with self.open() as stream:
                head = stream.read(8)
                stream.seek(0)
                if not head.startswith(_GZIP):
                    if encoding := wide_encoding(head):
                        texts = codecs.iterdecode(_blocks(stream), encoding, "replace")
                        self._copy = Copy(text.encode() for text in texts)
                    return
                self._copy = Copy(self._unzipped(stream, limit))

    @contextmanager
    def open(self, *, buffered: bool = True) -> Iterator[IO[bytes]]:
        with self._failures(), self._open(buffering=buffered << 18) as stream:
            yield stream

    def _open(self, buffering: int) -> IO[bytes]:
        return self._copy.open(buffering) if self._copy else self._path.open("rb", buffering)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HeelerError(f"{self._name}: cannot be read: {error.strerror}") from None

    def _unzipped(self, stream: IO[bytes], limit: int) -> Iterator[bytes]:
        import gzip
        import zlib

        size = 0
        try:
            with gzip.open(stream) as unzipped:
                while block := unzipped.read1(limits.MIB):
                    if (size := size + len(block)) > limit:
                        raise HeelerError(
                            f"{self._name}: it unpacks to more than {limit // limits.MIB} MiB, "
                            "the limit for a file of its size; if it is genuine, unpack it first"
                        )
                    yield block
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            self.problem = f"the gzip data is cut off or corrupt: {error}"


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    while block := stream.read(limits.MIB):
        yield block
