"""Standard output, which holds only a command's data, and standard error, which may be lost."""

import io
import os
import sys
from contextlib import redirect_stdout, suppress
from functools import partial
from typing import Any, TextIO

import click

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
