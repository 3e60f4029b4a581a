"""Bytes put aside for later: in memory while they are few, and then in a temporary file."""

import weakref
from array import array
from io import BytesIO
from typing import IO, Any

from heeler._errors import HeelerError

_IN_MEMORY = 4 << 20


class SpillBuffer:
    """A list of byte strings, each known by the number that ``put`` returns. It can be pickled."""

    def __init__(self) -> None:
        self._file: IO[bytes] = BytesIO()
        self._offsets = array("q", [0])
        self._at_end = True  # seeking flushes the file's buffer, so it is done only when needed

    def put(self, data: bytes) -> int:
        end = self._offsets[-1]
        try:
            if end <= _IN_MEMORY < end + len(data):
                self._spill()
            if not self._at_end:
                self._file.seek(end)
            self._file.write(data)
        except OSError as error:
            raise _no_room(error) from None
        self._at_end = True
        self._offsets.append(end + len(data))
        return len(self._offsets) - 2

    def get(self, number: int) -> bytes:
        start = self._offsets[number]
        self._at_end = False
        try:
            self._file.seek(start)
        except OSError as error:
            raise _no_room(error) from None
        return self._file.read(self._offsets[number + 1] - start)

    def _spill(self) -> None:
        from tempfile import TemporaryFile

        file = TemporaryFile(prefix="heeler-", buffering=1 << 16)  # noqa: SIM115
        weakref.finalize(self, file.close)
        self._file.seek(0)
        file.write(self._file.read())
        self._file = file
        self._at_end = True

    def __getstate__(self) -> list[bytes]:
        return [self.get(number) for number in range(len(self._offsets) - 1)]

    def __setstate__(self, items: Any) -> None:
        SpillBuffer.__init__(self)
        for data in items:
            self.put(data)


def _no_room(error: OSError) -> HeelerError:
    return HeelerError(
        f"a temporary file cannot be written: {error.strerror}; point TMPDIR at a larger disk"
    )
