"""What a converter is given: a sample to recognise, and a source of records to read."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import IO, Any

from heeler._errors import HeelerError
from heeler._json import dumps, loads
from heeler._reading.decode import decode, open_content

_SAMPLE_BYTES = 4096
_SAMPLE_RECORDS = 8


class File:
    """One input file. A binary format decodes it from ``open()``."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return open_content(self.path)

    def records(self) -> Iterator["Record"]:
        for position, (value, line) in enumerate(decode(self.path)):
            yield Record(value, self, f"{self.name}:{line}", str(position))

    @cached_property
    def digest(self) -> bytes:
        import hashlib

        digest = hashlib.sha256()
        with self.open() as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
        return digest.digest()


class ObjectInMemory(File):
    """An object, read as if it had been written to a JSON file."""

    def __init__(self, value: Any) -> None:
        self.name = "the object given"
        try:
            self._data = dumps(value)
        except RecursionError:
            raise HeelerError(f"{self.name} holds itself, or is nested too deeply") from None

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(BytesIO(self._data))

    def records(self) -> Iterator["Record"]:
        yield Record(loads(self._data), self, self.name, "0")


class Record:
    """One decoded value. ``where`` says where it stands, for messages."""

    def __init__(self, value: Any, file: File, where: str, position: str) -> None:
        self.value = value
        self.file = file
        self.where = where
        self._position = position

    @property
    def id(self) -> str:
        """An id for a run that has none: a hash of the file's content and this position."""
        import hashlib

        return hashlib.sha256(self.file.digest + self._position.encode()).hexdigest()[:16]

    def items(self) -> Iterator["Record"]:
        """Yield each item of an array, or else this record."""
        if not isinstance(self.value, list):
            yield self
            return
        for index, item in enumerate(self.value):
            where = f"{self.where}: item {index + 1}"
            yield Record(item, self.file, where, f"{self._position}.{index}")


class Source:
    """Every input that is in one converter's format. A run may be spread over several."""

    def __init__(self, files: Sequence[File]) -> None:
        self.files = files
        self.where = files[0].name
        """The record read last."""

    def records(self) -> Iterator[Record]:
        for file in self.files:
            for record in file.records():
                self.where = record.where
                yield record


class Sample:
    """The start of one input: ``head``, its first bytes, and ``values``, its first JSON values.

    A top-level array gives its first items. ``values`` is empty if the input is not JSON.
    """

    def __init__(self, file: File) -> None:
        with file.open() as stream:
            self.head = stream.read(_SAMPLE_BYTES)
        self.values: list[Any] = []
        self.problem: HeelerError | None = None
        """Why no more of the input could be decoded."""
        items = (item for record in file.records() for item in record.items())
        try:
            for item in islice(items, _SAMPLE_RECORDS):
                self.values.append(item.value)
        except HeelerError as error:
            self.problem = error
