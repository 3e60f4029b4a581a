"""Where a command's data goes: to a file, or to standard output for ``-``."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from heeler._errors import HeelerError
from heeler._files import check_writable, descriptor_named_by, is_stream, write_whole
from heeler._reading.paths import STDIN, StrPath, expand
from heeler._reading.stored import is_path
from heeler_toolkit._cli.streams import STDOUT, reserve_stdout

_SQLITE = b"SQLite format 3\0"


def is_stdout(target: str | None) -> bool:
    return target is not None and (target == "-" or descriptor_named_by(Path(target)) == STDOUT)


def write_out(target: str, chunks: Iterable[bytes]) -> None:
    if is_stdout(target):
        stream = reserve_stdout().buffer
        try:
            stream.writelines(chunks)
            stream.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise HeelerError(f"standard output cannot be written: {error.strerror}") from None
    else:
        write_whole(Path(target), chunks)


def refuse_unwritable(target: str | None) -> None:
    """Find out now, and not once the runs have been paid for."""
    if target is None or is_stdout(target):
        return
    if os.path.isdir(target or "."):  # noqa: PTH112 - it never raises
        raise HeelerError(f"{target!r} is a folder; name a file")
    if file := next(filter(os.path.isfile, Path(target).parents), None):
        raise HeelerError(f"{target}: cannot be written, since {file} is a file")
    check_writable(Path(target))


def refuse_to_overwrite(target: str | None, inputs: Iterable[StrPath]) -> None:
    """Refuse whatever cannot be written, and whatever must not be."""
    refuse_unwritable(target)
    protect_inputs(target, inputs)


def protect_inputs(target: str | None, inputs: Iterable[StrPath]) -> None:
    """Refuse a target that is an input, or a database."""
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
    if target is None or target == "-" or force:
        return
    if Path(target).is_file() and not is_stream(Path(target)):
        raise HeelerError(f"{target}: it exists already; pass --force to replace it")


def _is_same(source: Path, target: str) -> bool:
    try:
        known = os.fstat(sys.stdin.fileno()) if source == STDIN else source.stat()
    except OSError:
        return False
    return os.path.samestat(known, Path(target).stat())
