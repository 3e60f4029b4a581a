"""Containers: JSON, JSON Lines, documents back to back, and gzip around any of them.

Nothing here knows about agents, and nothing trusts a file's extension.
"""

import codecs
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from heeler._errors import HeelerError
from heeler._json import documents, loads

_GZIP = b"\x1f\x8b"
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@contextmanager
def open_content(path: Path) -> Iterator[IO[bytes]]:
    """Open a file's content, decompressed, and turn any failure to read it into a clear error."""
    import gzip
    import zlib

    try:
        with path.open("rb") as file:
            if file.peek(2).startswith(_GZIP):
                with gzip.open(file) as unzipped:
                    yield cast("IO[bytes]", unzipped)
            else:
                yield file
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise HeelerError(f"{path}: the gzip data is cut off or corrupt: {error}") from None
    except OSError as error:
        raise HeelerError(f"{path}: cannot be read: {error.strerror}") from None


def as_utf8(stream: IO[bytes]) -> IO[bytes]:
    """Skip a byte order mark, and transcode what Windows tools write as UTF-16."""
    head = stream.read(3)
    if head.startswith(_WIDE_BOMS):
        return io.BytesIO((head + stream.read()).decode("utf-16", "replace").encode())
    if head != codecs.BOM_UTF8:
        stream.seek(0)
    return stream


def decode(path: Path) -> Iterator[tuple[Any, int]]:
    """Yield each top-level JSON value with the line on which it starts."""
    with open_content(path) as content:
        stream = as_utf8(content)
        for number, line in enumerate(stream, 1):
            if line.isspace():
                continue
            try:
                value = loads(line)
            except (ValueError, RecursionError):
                # Not JSON Lines from here on, so the rest has to be read as a whole.
                yield from _decode_rest(path, line + stream.read(), number)
                return
            yield value, number


def _decode_rest(path: Path, data: bytes, first_line: int) -> Iterator[tuple[Any, int]]:
    line, seen = first_line, 0
    try:
        text = data.decode()
        for value, offset in documents(text):
            line, seen = line + text.count("\n", seen, offset), offset
            yield value, line
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
        raise HeelerError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        line = first_line + text.count("\n", 0, min(error.pos, len(text.rstrip())))
        problem = "it is cut off" if cut else f"{error.msg} at column {error.colno}"
        raise HeelerError(f"{path}:{line}: not valid JSON: {problem}") from None
    except RecursionError:
        raise HeelerError(f"{path}:{line}: the JSON is nested too deeply") from None
    except ValueError as error:
        raise HeelerError(f"{path}:{line}: not valid JSON: {error}") from None
