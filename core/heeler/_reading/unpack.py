"""Getting at a file's content: gzip, UTF-16 and pipes are copied to a plain temporary file.

Everything later can then seek, and read an input more than once.
"""

import codecs
import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from heeler._errors import HeelerError
from heeler._files import wide_encoding
from heeler._reading import limits
from heeler._reading.paths import STDIN

_GZIP = b"\x1f\x8b"
_MOST_LAYERS = 3


class Content:
    """What an input holds, as a plain file at ``path``. ``problem`` says why some is missing."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.problem: str | None = None
        self._name = name
        if path == STDIN:
            with self._failures():
                self._replace(_blocks(sys.stdin.buffer))
        elif not path.is_file():
            with self.open() as pipe:
                self._replace(_blocks(pipe))
        with self._failures():
            limit = limits.most_unpacked(self.path.stat().st_size)
        for _ in range(_MOST_LAYERS):
            with self.open() as stream:
                head = stream.read(8)
                stream.seek(0)
                if not head.startswith(_GZIP):
                    if encoding := wide_encoding(head):
                        texts = codecs.iterdecode(_blocks(stream), encoding, "replace")
                        self._replace(text.encode() for text in texts)
                    return
                self._replace(self._unzipped(stream, limit))

    @contextmanager
    def open(self, *, buffered: bool = True) -> Iterator[IO[bytes]]:
        with self._failures(), self.path.open("rb", buffering=buffered << 18) as stream:
            yield stream

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HeelerError(f"{self._name}: cannot be read: {error.strerror}") from None

    def _replace(self, blocks: Iterable[bytes]) -> None:
        import tempfile

        descriptor, name = tempfile.mkstemp(prefix="heeler-")
        weakref.finalize(self, Path(name).unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as copy:
            copy.writelines(blocks)
        self.path = Path(name)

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
