"""Bringing together the parts of each run, from anywhere in any file.

A run is complete only when every file has been read, so its parts wait on disk. Memory holds a few
numbers for each. A part that is a record's own text is left in its file, and read again from there.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any

from msgspec import Struct

from heeler._reading.sources import File, Record
from heeler._spill_buffer import SpillBuffer

_LARGE_BYTES = 8 << 20


class Part(Struct, gc=False):
    """A converter's part of a run: its own bytes, or any other object, pickled."""

    where: str
    data: bytes
    is_pickled: bool

    def value(self) -> Any:
        return pickle.loads(self.data) if self.is_pickled else self.data


class _Location(Struct, gc=False):
    """A part lies in its file at ``offset``, or else in the spill buffer under that number."""

    file: File
    place: int | str
    offset: int
    size: int
    is_spilled: bool = False
    is_pickled: bool = False


class LargeParts:
    """The parts of one large run. Each is read as it is come to, while its store is open."""

    def __init__(self, locations: list[_Location], fetch: Callable[[_Location], Part]) -> None:
        self._locations = locations
        self._fetch = fetch

    def __iter__(self) -> Iterator[Part]:
        return map(self._fetch, self._locations)


class PartStore(ExitStack):
    """Parts by the key of their run. It keeps one file open until its ``with`` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._spilled = SpillBuffer()
        self._locations: dict[str, list[_Location]] = {}
        self._open_file: File | None = None
        self._stream: IO[bytes]

    def __len__(self) -> int:
        return len(self._locations)

    def keys(self) -> Iterable[str]:
        return self._locations

    def files_of(self, key: str) -> list[str]:
        return [location.file.name for location in self._locations[key]]

    def add(self, key: str, value: Any, record: Record) -> None:
        if value is record.text and record.offset is not None:
            location = _Location(record.file, record.place, record.offset, len(value))
        else:
            is_pickled = not isinstance(value, bytes)
            data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL) if is_pickled else value
            number = self._spilled.put(data)
            location = _Location(
                record.file, record.place, number, len(data), is_spilled=True, is_pickled=is_pickled
            )
        self._locations.setdefault(key, []).append(location)

    def groups(self) -> Iterator[tuple[str, list[Part] | LargeParts]]:
        """Yield each key's parts, in the order in which the keys first came."""
        for key, locations in self._locations.items():
            if sum(location.size for location in locations) > _LARGE_BYTES:
                yield key, LargeParts(locations, self._fetch)
            else:
                yield key, list(map(self._fetch, locations))

    def _fetch(self, location: _Location) -> Part:
        where = location.file.where(location.place)
        if location.is_spilled:
            return Part(where, self._spilled.get(location.offset), location.is_pickled)
        if self._open_file is not location.file:
            self.close()
            self._stream = self.enter_context(location.file.content.open(buffering=0))
            self._open_file = location.file
        self._stream.seek(location.offset)
        return Part(where, self._stream.read(location.size), is_pickled=False)
