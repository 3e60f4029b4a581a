"""Where a command's data goes: to a file, or to standard output for ``-``.

Standard output holds that data and nothing else, whatever the user's code prints. An output file is
checked before the work starts, so that a bad path costs no model calls and no input is written
over.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import TextIO

import click

from heeler._errors import HeelerError
from heeler._files import check_writable, descriptor_named_by, is_stream, write_whole
from heeler._reading.paths import STDIN, StrPath, expand
from heeler_toolkit._inputs.reader import is_path

_STDOUT = 1
_STDERR = 2
_RESERVED = "heeler.stdout"  # the key under which the command's context keeps the real stdout
_SQLITE_HEADER = b"SQLite format 3\0"
_HEAD_BYTES = 40


def write_out(target: str, chunks: Iterable[bytes]) -> None:
    """Write to a file, whole or not at all, or to standard output."""
    if not is_stdout(target):
        write_whole(Path(target), chunks)
        return
    stream = reserve_stdout().buffer
    try:
        stream.writelines(chunks)
        stream.flush()
    except BrokenPipeError:  # the reader has left, which is for the caller to judge
        raise
    except OSError as error:
        raise HeelerError(f"standard output cannot be written: {error.strerror}") from None


def is_stdout(target: str | None) -> bool:
    """Say whether a target is ``-``, or a path such as ``/dev/stdout``."""
    return target is not None and (target == "-" or descriptor_named_by(Path(target)) == _STDOUT)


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
        else:  # the command is being called from another program, such as a test
            context.meta[_RESERVED] = sys.stdout
            context.with_resource(redirect_stdout(sys.stderr))
    reserved: TextIO = context.meta[_RESERVED]
    return reserved


def _take_descriptor() -> TextIO:
    """Return a private copy of standard output, and point the original at standard error."""
    sys.stdout.flush()
    copy = open(os.dup(_STDOUT), "w", encoding=sys.stdout.encoding)  # noqa: SIM115, PTH123
    os.dup2(_STDERR, _STDOUT)
    sys.stdout = sys.stderr
    return copy


def _close(stream: TextIO) -> None:
    with suppress(OSError):  # every write was flushed, so this failure has been seen before
        stream.close()


def refuse_to_replace(target: str | None, inputs: Iterable[StrPath], *, force: bool) -> None:
    """Do as ``refuse_to_overwrite`` does. Without ``force``, also raise if the file exists."""
    refuse_to_overwrite(target, inputs)
    if target is None or target == "-" or force:
        return
    if Path(target).is_file() and not is_stream(Path(target)):
        raise HeelerError(f"{target}: it exists already; pass --force to replace it")


def refuse_to_overwrite(target: str | None, inputs: Iterable[StrPath]) -> None:
    """Raise if a target cannot be written, or is an input or a database."""
    refuse_unwritable(target)
    protect_inputs(target, inputs)


def refuse_unwritable(target: str | None) -> None:
    if target is None or is_stdout(target):
        return
    if os.path.isdir(target or "."):  # noqa: PTH112 - it never raises
        raise HeelerError(f"{target!r} is a folder; name a file")
    for parent in Path(target).parents:
        if os.path.isfile(parent):  # noqa: PTH113
            raise HeelerError(f"{target}: cannot be written, since {parent} is a file")
    check_writable(Path(target))


def protect_inputs(target: str | None, inputs: Iterable[StrPath]) -> None:
    """Raise if a target is one of the inputs, a database or a cassette."""
    if target is None or target == "-" or not Path(target).is_file():
        return
    if any(_is_same_file(found.path, target) for found in expand(filter(is_path, inputs))):
        raise HeelerError(f"{target}: it is also an input; write somewhere else")
    with suppress(OSError), Path(target).open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if head.startswith(_SQLITE_HEADER):
            raise HeelerError(f"{target}: it is a database; write somewhere else")
        if b'"heeler_cassette"' in head:
            raise HeelerError(f"{target}: it is a cassette; write somewhere else")


def _is_same_file(source: Path, target: str) -> bool:
    try:
        source_stat = os.fstat(sys.stdin.fileno()) if source == STDIN else source.stat()
    except OSError:
        return False
    return os.path.samestat(source_stat, Path(target).stat())
