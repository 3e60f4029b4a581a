"""What a converter reads: a ``Source``, each ``File`` in it, and each ``Record`` in those.

A converter only says what it finds in a record. Where it has got to, and what it could not read,
is noted for it in a ``Tracker``, so that Heeler can name the line of a bad record and tell which
runs may have lost a step. The tracker and a file's ``content`` are no part of the plugin contract.
"""

import codecs
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar

from heeler._errors import HeelerError
from heeler._json import as_text, dumps
from heeler._reading.content import Content
from heeler._reading.documents import Damage, Decoded, json_documents
from heeler._reading.losses import BadRecord, Losses, may_lack_steps, why_unreadable
from heeler._reading.paths import STDIN
from heeler._reading.tables import PARQUET, csv_delimiter, csv_rows, parquet_rows

_SAMPLE_BYTES = 4096
_SAMPLE_RECORDS = 8
_LEVEL_KEYS = {"level", "levelname", "severity", "lvl", "log.level"}
_MESSAGE_KEYS = {"message", "msg", "event"}

_Run = TypeVar("_Run")


@dataclass
class Tracker:
    """What Heeler notes while one converter reads."""

    losses: Losses = field(default_factory=Losses)
    current: "Record" = field(init=False)
    """The record that the converter is reading. Whatever it yields is taken to come from there."""
    self_contained: dict[int, object] = field(default_factory=dict)
    """By ``id()``, the runs and parts that have been said to lie wholly in one record."""
    files_with_runs: set["File"] = field(default_factory=set)
    run_count: int | None = None
    on_record: Callable[[], None] | None = None


class Source:
    """Every input that is in one converter's format. A run may be spread over several."""

    def __init__(self, files: Sequence["File"], tracker: Tracker | None = None) -> None:
        self.files = files
        tracker = tracker or Tracker()
        for file in files:
            file.tracker = tracker

    def records(self, shape: Any = None) -> Iterator["Record"]:
        """Yield the records of each file in turn."""
        for file in self.files:
            yield from file.records(shape)


class File:
    """One input. A binary format decodes it from ``open()``, and makes its own records."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = "standard input" if path == STDIN else str(path)
        self.tracker = Tracker()

    @cached_property
    def content(self) -> Content:
        return Content(self.path, self.name)

    @property
    def damage(self) -> str | None:
        """If a record of the file has been lost so far, the words for a run's gap ``steps``."""
        lost = self.tracker.losses.of_file(self.name)
        return may_lack_steps(lost[-1]) if lost else None

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Open the content, decompressed."""
        return self.content.open()

    def records(self, shape: Any = None) -> Iterator["Record"]:
        """Yield each JSON document or table row. What cannot be decoded is reported for you.

        A document that fits ``shape``, a msgspec type, is decoded as one. That is much faster.
        """
        tracker = self.tracker
        with self.open() as stream:
            for position, piece in enumerate(self._cut(stream, shape)):
                if isinstance(piece, Decoded):
                    record = Record(piece.value, self, piece.line, piece.text)
                    record.offset = piece.offset
                else:
                    self.lose(piece.line, piece.why, piece.text.decode(errors="replace"))
                    if piece.items is None:
                        continue
                    record = Record(piece.items, self, piece.line)
                    record.is_whole = False
                record.position = position
                tracker.current = record
                if tracker.on_record:
                    tracker.on_record()
                yield record
        if self.content.problem:
            self.lose(None, self.content.problem)

    def lose(self, place: int | str | None, why: str, remains: str = "") -> None:
        """Report a record that cannot be read.

        The runs whose ids are in its ``remains`` get a gap, or if none is, all those of the file.
        """
        self.tracker.losses.add(BadRecord(self.where(place), why), self.name, remains)

    def where(self, place: int | str | None) -> str:
        """Name a place for a message, as in ``runs.jsonl:3`` or ``runs.pb: byte 9``."""
        if place is None:
            return self.name
        return f"{self.name}:{place}" if str(place)[:1].isdigit() else f"{self.name}: {place}"

    def _cut(self, stream: IO[bytes], shape: Any) -> Iterator[Decoded | Damage]:
        if stream.read(len(PARQUET)) == PARQUET:
            return parquet_rows(stream, self.name)
        if delimiter := csv_delimiter(stream, self.name):
            return csv_rows(stream, delimiter)
        stream.seek(0)
        return json_documents(stream, shape)


class BytesInMemory(File):
    """JSON or JSON Lines, read as if it were a file."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(Path())
        self.name = name
        self.content = Content(data, name)

    def _cut(self, stream: IO[bytes], shape: Any) -> Iterator[Decoded | Damage]:
        return json_documents(stream, shape)


class ObjectInMemory(BytesInMemory):
    """An object, read as if it had been written to a JSON file."""

    def __init__(self, value: Any) -> None:
        name = "the object given"
        try:
            super().__init__(dumps(value), name)
        except RecursionError:
            raise HeelerError(f"{name} holds itself, or is nested too deeply") from None

    def where(self, place: int | str | None) -> str:
        """Leave out the line, which is always the first."""
        return self.name + str(place or "").removeprefix("1")


class Record:
    """One decoded value, and its ``place`` in its file: a line's number, or words such as "byte 9".

    ``text`` is the JSON that it was decoded from, where that is at hand. ``is_whole`` is false of
    what is left of a broken array, whose damage has been reported already.
    """

    __slots__ = ("file", "is_whole", "offset", "place", "position", "text", "value")

    def __init__(self, value: Any, file: File, place: int | str, text: bytes = b"") -> None:
        self.value = value
        self.file = file
        self.place = place
        self.text = text
        self.is_whole = True
        self.offset: int | None = None  # where ``text`` lies in the file, if it lies there
        self.position = place  # a File counts records here, so that blank lines change no id

    @property
    def where(self) -> str:
        """The file and the place, for messages."""
        return self.file.where(self.place)

    @property
    def id(self) -> str:
        """An id for a run that has none: a hash of the file's content and this position."""
        import hashlib

        hashed = self.file.content.digest + str(self.position).encode()
        return hashlib.sha256(hashed).hexdigest()[:16]

    @property
    def is_log_message(self) -> bool:
        """Whether this is a structured logger's line that holds nothing but words and figures."""
        value = self.value
        return (
            isinstance(value, dict)
            and not (_LEVEL_KEYS.isdisjoint(value) or _MESSAGE_KEYS.isdisjoint(value))
            and not any(isinstance(v, dict | list) or '{"' in str(v) for v in value.values())
            and not any("role" in key or "tool" in key for key in value)
        )

    def items(self) -> Iterator["Record"]:
        """Yield each item of an array, or else this record."""
        if not isinstance(self.value, list):
            yield self
            return
        for index, value in enumerate(self.value):
            item = Record(value, self.file, f"{self.place}: item {index + 1}")
            item.position = f"{self.position}.{index}"
            yield item

    def guard(self) -> AbstractContextManager[None]:
        """Within this block, an exception reports the record as bad and goes no further.

        A log message is not reported, since no converter is expected to read it.
        """
        return _Guard(self)

    def runs(self, read: Callable[["Record"], Iterable[_Run]]) -> list[_Run]:
        """Return the runs that ``read`` finds here, or none if it raises, as under ``guard``.

        This also says that they lie wholly in this record, so damage elsewhere leaves them be. A
        splitting converter may say the same of its parts.
        """
        runs: list[_Run] = []
        if self.is_whole:
            with self.guard():
                runs = list(read(self))
        self.file.tracker.self_contained.update((id(run), run) for run in runs)
        return runs


def json_of(record: Record) -> str:
    """Return a record as text, in which the id of its run can be looked for."""
    return record.text.decode(errors="replace") or as_text(record.value)


class _Guard(AbstractContextManager[None]):
    def __init__(self, record: Record) -> None:
        self._record = record

    def __enter__(self) -> None:
        self._record.file.tracker.current = self._record

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        record = self._record
        if not record.is_log_message:
            record.file.lose(record.place, why_unreadable(error, record.where), json_of(record))
        return True


class Sample:
    """The start of one input: ``head``, its first bytes, and ``values``, its first records.

    A top-level array gives its first items. ``values`` is empty unless the input holds JSON or a
    table.
    """

    def __init__(self, file: File) -> None:
        file.tracker = Tracker()  # what is lost here will be reported when the file is read
        with file.open() as stream:
            self.head = stream.read(_SAMPLE_BYTES)
        items = (item for record in file.records() for item in record.items())
        values = (item.value for item in items if not item.is_log_message)
        # JSON may be found inside a binary format, such as in protobuf's strings. It is no record.
        self.values = [] if _is_binary(self.head) else list(islice(values, _SAMPLE_RECORDS))


def _is_binary(head: bytes) -> bool:
    """Say whether a file opens with control characters, other than zeros that a crash leaves."""
    if head.lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith((b'{"', b'[{"', PARQUET)):
        return False
    return any(0 < byte < 7 or 13 < byte < 27 for byte in head[:256])
