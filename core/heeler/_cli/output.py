"""Where a command's data goes: to a file, or to standard output for ``-``."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from heeler._errors import HeelerError
from heeler._files import write_whole
from heeler._reading.paths import STDIN, StrPath, expand
from heeler._reading.stored import is_path

_SQLITE = b"SQLite format 3\0"


def write_out(target: str, chunks: Iterable[bytes]) -> None:
    if target == "-":
        try:
            sys.stdout.buffer.writelines(chunks)
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise HeelerError(f"standard output cannot be written: {error.strerror}") from None
    else:
        write_whole(Path(target), chunks)


def refuse_to_overwrite(target: str | None, inputs: Iterable[StrPath]) -> None:
    if target is None or target == "-" or not Path(target).is_file():
        return
    if any(_is_same(found.path, target) for found in expand(filter(is_path, inputs))):
        raise HeelerError(f"{target}: it is also an input; write somewhere else")
    with suppress(OSError), Path(target).open("rb") as file:
        if file.read(len(_SQLITE)) == _SQLITE:
            raise HeelerError(f"{target}: it is a database; write somewhere else")


def refuse_to_replace(target: str | None, inputs: Iterable[StrPath], *, force: bool) -> None:
    """Any file that exists is kept, unless ``force``. An input is kept even then."""
    refuse_to_overwrite(target, inputs)
    if target not in (None, "-") and Path(target or "").is_file() and not force:
        raise HeelerError(f"{target}: it exists already; pass --force to replace it")


def _is_same(source: Path, target: str) -> bool:
    try:
        known = os.fstat(sys.stdin.fileno()) if source == STDIN else source.stat()
    except OSError:
        return False
    return os.path.samestat(known, Path(target).stat())
