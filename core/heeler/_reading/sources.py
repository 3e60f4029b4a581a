"""WRITE THIS DOCSTRING."""

import codecs
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from heeler._errors import HeelerError, describe
from heeler._json import as_text, dumps
from heeler._reading.decoding import TOO_DEEP
from heeler._reading.losses import BadRecord, Losses
from heeler._reading.paths import STDIN
from heeler._reading.pieces import Damage, Found, Piece
from heeler._reading.scan import scan
from heeler._reading.tables import PARQUET, csv_delimiter, csv_rows, parquet_rows
from heeler._reading.unpack import Content
from heeler._schema.spans import Run

# FORMER MODULE records: One decoded value of a file, and what becomes of it when a converter cannot read it.

if TYPE_CHECKING:
    pass

_LEVEL_KEYS = {"level", "levelname", "severity", "lvl", "log.level"}
_MESSAGE_KEYS = {"message", "msg", "event"}


class Record:
    """One decoded value, and its ``place`` in its file: a line's number, or words such as "byte 9".

    ``text`` is the JSON that it was decoded from, where that is at hand.
    """

    __slots__ = ("_offset", "_position", "_whole", "file", "place", "text", "value")

    def __init__(self, value: Any, file: "File", place: int | str, text: bytes = b"") -> None:
        self.value, self.file, self.place, self.text = value, file, place, text
        self._position = str(place)
        self._offset: int | None = None
        self._whole = True

    @property
    def where(self) -> str:
        """The file and the place, for messages."""
        return self.file._where(self.place)

    @property
    def id(self) -> str:
        """An id for a run that has none: a hash of the file's content and this position."""
        import hashlib

        return hashlib.sha256(self.file._digest + self._position.encode()).hexdigest()[:16]

    def items(self) -> Iterator["Record"]:
        """Yield each item of an array, or else this record."""
        if not isinstance(self.value, list):
            yield self
            return
        for index, value in enumerate(self.value):
            item = Record(value, self.file, f"{self.place}: item {index + 1}")
            item._position = f"{self._position}.{index}"
            yield item

    def _json(self) -> str:
        return self.text.decode(errors="replace") or as_text(self.value)

    def guard(self) -> AbstractContextManager[None]:
        """Within this block, an exception reports the record as bad and goes no further."""
        return _Guard(self)

    def runs(self, read: Callable[["Record"], Iterable[Run]]) -> list[Run]:
        """Return the runs that ``read`` finds here, or none if it raises, as under ``guard``.

        This also says that they lie wholly in this record, so damage elsewhere leaves them be.
        """
        runs: list[Run] = []
        if self._whole:  # what is left of a broken array is no whole run, and has been reported
            with self.guard():
                runs = list(read(self))
        self.file._source._self_contained.update((id(run), run) for run in runs)
        return runs


class _Guard(AbstractContextManager[None]):
    def __init__(self, record: Record) -> None:
        self._record = record

    def __enter__(self) -> None:
        self._record.file._source._latest = self._record

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        record = self._record
        if not is_log_message(record.value):
            record.file.lose(record.place, why_unreadable(error, record.where), record._json())
        return True


def is_log_message(value: Any) -> bool:
    """Recognise a structured logger's line that holds nothing but words and figures."""
    return (
        isinstance(value, dict)
        and not (_LEVEL_KEYS.isdisjoint(value) or _MESSAGE_KEYS.isdisjoint(value))
        and not any(isinstance(v, dict | list) or '{"' in str(v) for v in value.values())
        and not any("role" in key or "tool" in key for key in value)
    )


def why_unreadable(error: BaseException, where: str = "") -> str:
    if isinstance(error, HeelerError):
        return str(error).removeprefix(f"{where}: ")
    return TOO_DEEP if isinstance(error, RecursionError) else f"cannot be read: {describe(error)}"


# FORMER MODULE sources: What a converter reads: files, or an object in memory, as a source of records.


class File:
    """One input. A binary format decodes it from ``open()``, and makes its own records."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = "standard input" if path == STDIN else str(path)
        self._source = Source([self])
        self._damaged = False
        self._has_runs = False

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Open the content, decompressed."""
        return self._content.open()

    def records(self, shape: Any = None) -> Iterator[Record]:
        """Yield each JSON document or table row. What cannot be decoded is reported for you.

        A document that fits ``shape``, a msgspec type, is decoded as one. That is much faster.
        """
        source, position = self._source, -1
        for piece in self._pieces(shape):
            position += isinstance(piece, Found | Damage)
            if isinstance(piece, Found):
                record = Record(piece.value, self, piece.line, piece.text)
                record._offset = piece.offset
            elif isinstance(piece, Damage):
                self.lose(piece.line, piece.why, piece.text)
                if piece.items is None:
                    continue
                record = Record(piece.items, self, piece.line)
                record._whole = False
            else:
                continue
            record._position = str(position)
            source._latest = record
            if source._on_record:
                source._on_record()
            yield record
        if problem := self._problem():
            self.lose(None, problem)

    def lose(self, place: int | str | None, why: str, remains: str = "") -> None:
        """Report a record that cannot be read.

        The runs whose ids are in its ``remains`` get a gap, or if none is, all those of the file.
        """
        self._damaged = True
        self._source._losses.add(BadRecord(self._where(place), why), self.name, remains)

    def _where(self, place: int | str | None) -> str:
        if place is None:
            return self.name
        return f"{self.name}:{place}" if str(place)[:1].isdigit() else f"{self.name}: {place}"

    def _pieces(self, shape: Any) -> Iterator[Piece]:
        with self.open() as stream:
            head = stream.read(4)
            stream.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
            if head == PARQUET:
                yield from parquet_rows(stream, self.name)
            elif delimiter := csv_delimiter(stream, self.name):
                yield from csv_rows(stream, delimiter)
            else:
                yield from scan(stream, shape)

    def _problem(self) -> str | None:
        return self._content.problem

    @cached_property
    def _content(self) -> Content:
        return Content(self.path, self.name)

    @cached_property
    def _digest(self) -> bytes:
        import hashlib

        with self.open() as stream:
            digest = hashlib.sha256()
            while block := stream.read(1 << 20):
                digest.update(block)
        return digest.digest()


class BytesInMemory(File):
    """JSON or JSON Lines, read as if it were a file."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(Path())
        self._data, self.name = data, name

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(BytesIO(self._data))

    def _pieces(self, shape: Any) -> Iterator[Piece]:
        for piece in scan(BytesIO(self._data), shape):
            yield piece._replace(offset=None) if isinstance(piece, Found) else piece

    def _problem(self) -> None:
        return None


class ObjectInMemory(BytesInMemory):
    """An object, read as if it had been written to a JSON file."""

    def __init__(self, value: Any) -> None:
        name = "the object given"
        try:
            super().__init__(dumps(value), name)
        except RecursionError:
            raise HeelerError(f"{name} holds itself, or is nested too deeply") from None

    def _where(self, place: int | str | None) -> str:
        return self.name + str(place or "").removeprefix("1")


class Source:
    """Every input that is in one converter's format. A run may be spread over several."""

    def __init__(self, files: Sequence[File], losses: Losses | None = None) -> None:
        self.files = files
        self._losses = Losses() if losses is None else losses
        self._latest: Record | None = None
        self._on_record: Callable[[], None] | None = None
        self._runs: int | None = None
        self._self_contained: dict[int, object] = {}
        for file in files:
            file._source, file._damaged = self, False

    def records(self, shape: Any = None) -> Iterator[Record]:
        """Yield the records of each file in turn."""
        for file in self.files:
            yield from file.records(shape)


# FORMER MODULE sample: The start of an input, by which a converter recognises its format.

_SAMPLE_BYTES = 4096
_SAMPLE_RECORDS = 8


class Sample:
    """The start of one input: ``head``, its first bytes, and ``values``, its first records.

    A top-level array gives its first items. ``values`` is empty unless the input holds JSON or a
    table.
    """

    def __init__(self, file: File) -> None:
        with file.open() as stream:
            self.head = stream.read(_SAMPLE_BYTES)
        self._losses = Source([file])._losses
        # JSON may be found inside a binary format, such as in protobuf's strings. It is no record.
        binary = not self.head.startswith(PARQUET) and is_binary(self.head)
        items = (item.value for record in file.records() for item in record.items())
        records = (value for value in items if not is_log_message(value))
        self.values: list[Any] = [] if binary else list(islice(records, _SAMPLE_RECORDS))


def is_binary(head: bytes) -> bool:
    """Text has few control characters, though a crash can leave a run of zeros in it."""
    if head.lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith((b'{"', b'[{"')):
        return False
    return any(0 < byte < 7 or 13 < byte < 27 for byte in head[:256])
