"""Bringing together the parts of each run, from anywhere in any file, with the parts on disk.

Memory holds only a few numbers for each part.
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
    pickled: bool

    def value(self) -> Any:
        return pickle.loads(self.data) if self.pickled else self.data


class _Location(Struct, gc=False):
    """A part lies in its file at ``offset``, or else on the shelf under that number."""

    file: File
    place: int | str
    offset: int
    size: int
    is_shelved: bool = False
    pickled: bool = False


class LargeParts:
    """The parts of one large run. Each is read as it is come to, while its gathering is open."""

    def __init__(self, locations: list[_Location], fetch: Callable[[_Location], Part]) -> None:
        self._locations, self._fetch = locations, fetch

    def __iter__(self) -> Iterator[Part]:
        return map(self._fetch, self._locations)


class Gathering(ExitStack):
    """Parts by key. One that is a record's own text is left in its file."""

    def __init__(self) -> None:
        super().__init__()
        self._shelf = SpillBuffer()
        self._locations: dict[str, list[_Location]] = {}
        self._opened: tuple[File, IO[bytes]] | None = None

    def __len__(self) -> int:
        return len(self._locations)

    def keys(self) -> Iterable[str]:
        return self._locations

    def files_of(self, key: str) -> list[str]:
        return [location.file.name for location in self._locations[key]]

    def add(self, key: str, value: Any, record: Record) -> None:
        if value is record.text and record._offset is not None:
            location = _Location(record.file, record.place, record._offset, len(value))
        else:
            pickled = not isinstance(value, bytes)
            data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL) if pickled else value
            number = self._shelf.put(data)
            location = _Location(record.file, record.place, number, len(data), True, pickled)
        self._locations.setdefault(key, []).append(location)

    def groups(self) -> Iterator[tuple[str, list[Part] | LargeParts]]:
        """Yield each key's parts, in the order in which the keys first came."""
        for key, locations in self._locations.items():
            if sum(location.size for location in locations) > _LARGE_BYTES:
                yield key, LargeParts(locations, self._fetch)
            else:
                yield key, list(map(self._fetch, locations))

    def _fetch(self, at: _Location) -> Part:
        if at.is_shelved:
            return Part(at.file._where(at.place), self._shelf.get(at.offset), at.pickled)
        if self._opened is None or self._opened[0] is not at.file:
            self.close()
            self._opened = at.file, self.enter_context(at.file._content.open(buffered=False))
        stream = self._opened[1]
        stream.seek(at.offset)
        return Part(at.file._where(at.place), stream.read(at.size), pickled=False)
