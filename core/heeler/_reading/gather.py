"""Bringing together the parts of each run, from anywhere in any file, with the parts on disk.

Memory holds only a few numbers for each part.
"""

import pickle
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any, NamedTuple

from heeler._errors import HeelerError
from heeler._reading.limits import MIB
from heeler._reading.sources import File, Record

_IN_PLACE, _BYTES, _PICKLED = range(3)


class Part(NamedTuple):
    """A converter's part of a run: its own bytes, or any other object, pickled."""

    where: str
    data: bytes
    pickled: bool

    def value(self) -> Any:
        return pickle.loads(self.data) if self.pickled else self.data


class Gathering(ExitStack):
    """Parts by key. One that is a record's text is left in its file, and others are spooled."""

    def __init__(self) -> None:
        from tempfile import SpooledTemporaryFile

        super().__init__()
        self._spool = self.enter_context(SpooledTemporaryFile(8 * MIB))  # noqa: SIM115
        self._opened = self.enter_context(ExitStack())
        self._stream: tuple[File, IO[bytes]] | None = None
        self._keys: dict[str, list[int]] = {}
        self._origins: list[tuple[File, int | str]] = []
        self._offsets, self._sizes, self._forms = array("q"), array("q"), bytearray()

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, key: str, value: Any, record: Record) -> None:
        pickled = not isinstance(value, bytes)
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL) if pickled else value
        if data is record.text and record._offset is not None:
            offset, form = record._offset, _IN_PLACE
        else:
            offset, form = self._spool.tell(), _PICKLED if pickled else _BYTES
            try:
                self._spool.write(data)
            except OSError as error:
                problem = f"a temporary file cannot be written: {error.strerror}"
                raise HeelerError(f"{problem}; point TMPDIR at a larger disk") from None
        self._keys.setdefault(key, []).append(len(self._origins))
        self._origins.append((record.file, record.place))
        self._offsets.append(offset)
        self._sizes.append(len(data))
        self._forms.append(form)

    def groups(self) -> Iterator[tuple[str, list[Part]]]:
        """Yield each key's parts, in the order in which the keys first came."""
        for key, indexes in self._keys.items():
            yield key, [self._part(index) for index in indexes]

    def _part(self, index: int) -> Part:
        (file, place), form = self._origins[index], self._forms[index]
        stream = self._open(file) if form == _IN_PLACE else self._spool
        stream.seek(self._offsets[index])
        return Part(file._where(place), stream.read(self._sizes[index]), form == _PICKLED)

    def _open(self, file: File) -> IO[bytes]:
        if self._stream is None or self._stream[0] is not file:
            self._opened.close()
            self._stream = file, self._opened.enter_context(file.open())
        return self._stream[1]
