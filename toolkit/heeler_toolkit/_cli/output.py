"""WRITE THIS DOCSTRING."""

import io
import os
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click

from heeler._errors import HeelerError
from heeler._files import check_writable, descriptor_named_by, is_stream, write_whole
from heeler._reading.paths import STDIN, StrPath, expand
from heeler_toolkit._inputs.reader import is_path

# FORMER MODULE streams: Standard output, which holds only a command's data, and standard error, which may be lost.

STDOUT, STDERR = 1, 2
_RESERVED = "heeler.stdout"


def reserve_stdout() -> TextIO:
    """Return standard output. All else that is written there now goes to standard error.

    That includes what C code and child processes write. It lasts until the process ends, since
    the user's threads and exit handlers may print after the command has returned.
    """
    context = click.get_current_context()
    if _RESERVED not in context.meta:
        if sys.stdout is sys.__stdout__:
            context.meta[_RESERVED] = _take_descriptor()
            context.call_on_close(partial(_close, context.meta[_RESERVED]))
        else:  # the command is a guest in another program, such as a test
            context.meta[_RESERVED] = sys.stdout
            context.with_resource(redirect_stdout(sys.stderr))
    reserved: TextIO = context.meta[_RESERVED]
    return reserved


def _take_descriptor() -> TextIO:
    sys.stdout.flush()
    copy = open(os.dup(STDOUT), "w", encoding=sys.stdout.encoding)  # noqa: SIM115, PTH123
    os.dup2(STDERR, STDOUT)
    sys.stdout = sys.stderr
    return copy


def _close(stream: TextIO) -> None:
    with suppress(OSError):  # every write was flushed, so this failure has been seen before
        stream.close()


def tolerate_lost_streams() -> None:
    """Let the command go on if a stream is closed from the start, or standard error fails later.

    Otherwise an agent's ``print`` would raise, and a good run would fail.
    """
    for descriptor, name in ((STDOUT, "stdout"), (STDERR, "stderr")):
        if getattr(sys, name) is None:
            _discard(descriptor)
            setattr(sys, name, open(descriptor, "w", closefd=False))  # noqa: SIM115
    unbuffered = getattr(sys.stderr, "write_through", False)
    raw: Any = _TolerantStderr()
    sys.stderr = io.TextIOWrapper(
        raw if unbuffered else io.BufferedWriter(raw),
        sys.stderr.encoding,
        "backslashreplace",
        line_buffering=True,
        write_through=unbuffered,
    )


class _TolerantStderr(io.RawIOBase):
    name = "<stderr>"

    def __init__(self) -> None:
        self._file = open(STDERR, "wb", buffering=0, closefd=False)  # noqa: SIM115

    def write(self, data: Any) -> int:
        with suppress(OSError):
            return self._file.write(data) or len(data)
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return STDERR

    def isatty(self) -> bool:
        return self._file.isatty()


def _discard(descriptor: int) -> None:
    """Point a closed descriptor at the null device, before some other file is given its number."""
    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    os.set_inheritable(descriptor, True)


# FORMER MODULE output: Where a command's data goes: to a file, or to standard output for ``-``.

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
