"""Reading a small text file, and writing output files."""

import codecs
import os
from collections.abc import Iterable
from pathlib import Path

from heeler._errors import HeelerError


def wide_encoding(head: bytes) -> str | None:
    """Name the encoding of text that starts so, if it is UTF-16 or UTF-32, as Windows writes."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for encoding in ("utf-16-le", "utf-16-be"):  # with no mark, only JSON's opening gives it away
        start = head[:4].decode(encoding, "replace")
        if len(start) == 2 and start[0] in "{[" and start[1] in '{["\r\n ':
            return encoding
    return None


def read_utf8(path: Path) -> bytes:
    """Return a text file as UTF-8, without a byte order mark."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise HeelerError(f"{path}: cannot be read: {error.strerror}") from None
    if encoding := wide_encoding(data):
        return data.decode(encoding, "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    """Write ``path`` completely or, if anything goes wrong, leave it as it was."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            with path.open("wb") as stream:
                stream.writelines(chunks)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as stream:
                stream.writelines(chunks)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise HeelerError(f"{path}: cannot be written: {error.strerror}") from error
