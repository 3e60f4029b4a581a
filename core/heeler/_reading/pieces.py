"""What a file is cut into: documents, damage, and lines that hold neither."""

from typing import Any, NamedTuple

from heeler._reading import limits


class Found(NamedTuple):
    """One JSON document. ``offset`` is where ``text`` lies in the stream, if that is known."""

    value: Any
    text: bytes
    line: int
    offset: int | None = None


class Damage(NamedTuple):
    """What could not be decoded. Of a broken array, ``items`` has those that are whole."""

    why: str
    text: str
    line: int
    items: list[Any] | None = None


class Noise(NamedTuple):
    """A line of text that holds no JSON."""

    line: int


Piece = Found | Damage | Noise


def too_large(start: bytes | str, line: int) -> Damage:
    why = (
        f"the record is larger than {limits.RECORD_BYTES // limits.MIB} MiB, so the file was "
        "read no further; export smaller records, one to a line"
    )
    head = start[: limits.MIB]
    return Damage(why, head if isinstance(head, str) else text_of(head), line)


def text_of(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
