"""Ending a child that the user's code has forked, before it can go on with Heeler's own work."""

import os
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

# A guard is entered for every check of every trace, and asking the system each time is slow.
_pid = os.getpid()


def _note_fork() -> None:
    global _pid
    _pid = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class ForkGuard:
    """A reusable ``with`` block that ends any forked child which tries to enter or leave it.

    A child ends as it would if the block were its whole program: with the status that it gave to
    ``sys.exit``, with 1 and a traceback if it raised, and with 0 if it returned. Exit handlers do
    not run, since they would delete its parent's files.
    """

    def __init__(self) -> None:
        self._pid = _pid

    def __enter__(self) -> None:
        if _pid != self._pid:
            _end(None)

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if _pid != self._pid:
            _end(error)


def _end(error: BaseException | None) -> NoReturn:
    """Exit as Python itself does when a program ends with this error."""
    code = error.code if isinstance(error, SystemExit) else error
    status = code if isinstance(code, int) else int(code is not None)
    try:
        with suppress(OSError):
            if isinstance(code, BaseException):
                traceback.print_exception(code)
            elif not isinstance(code, int | None):
                sys.stderr.write(f"{code}\n")
        if error is not None:
            traceback.clear_frames(error.__traceback__)  # which closes the files that it left open
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status & 0xFF)
