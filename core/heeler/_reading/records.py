"""One decoded value of a file, and what becomes of it when a converter cannot read it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from heeler._errors import HeelerError, describe
from heeler._json import as_text
from heeler._reading.decoding import TOO_DEEP
from heeler._schema.spans import Run

if TYPE_CHECKING:
    from heeler._reading.sources import File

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
