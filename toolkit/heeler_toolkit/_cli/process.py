"""The command as a process, which runs the user's agent and must survive whatever it does.

The process carries on if a standard stream is lost, stops cleanly on a signal, and ends when the
command does, even if the agent has left threads running.
"""

import atexit
import gc
import io
import os
import sys
import threading
from contextlib import nullcontext, suppress
from typing import Any

from heeler_toolkit._cli.main import main as command
from heeler_toolkit._cli.signals import stopped_by_signals

_SECONDS_FOR_THREADS = 5.0
# A trace is thousands of objects with no cycles, so frequent garbage collection wastes time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_HANDLE_THEIR_OWN_SIGNALS = ("serve", "watch", "mcp")
_STDOUT = 1
_STDERR = 2


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    _tolerate_lost_streams()
    is_service = len(sys.argv) > 1 and sys.argv[1] in _HANDLE_THEIR_OWN_SIGNALS
    try:
        with nullcontext() if is_service else stopped_by_signals():
            command(prog_name="heeler")
    except SystemExit as leaving:
        if threading.active_count() > 1 and isinstance(leaving.code, int):
            _end_despite_threads(leaving.code)
        raise


def _end_despite_threads(status: int) -> None:
    """Give other threads a few seconds to end, and then exit without them.

    Python would wait for ever on a framework's pool in which a tool that timed out is stuck.
    """

    def end() -> None:
        sys.stderr.write("warning: threads that the agent left running were not waited for\n")
        sys.stderr.flush()
        os._exit(status)

    sys.stdout.flush()
    sys.stdout = sys.stderr  # what the threads print meanwhile is not the report
    timer = threading.Timer(_SECONDS_FOR_THREADS, end)
    timer.daemon = True
    timer.start()
    atexit.register(timer.cancel)  # exit handlers run once the threads have ended, and may be slow


def _tolerate_lost_streams() -> None:
    """Let the command go on if a stream is closed from the start, or standard error fails later.

    Otherwise an agent's ``print`` would raise, and a good run would fail.
    """
    if sys.stdout is None:
        sys.stdout = _reopen_on_null_device(_STDOUT)
    if sys.stderr is None:
        sys.stderr = _reopen_on_null_device(_STDERR)
    unbuffered = getattr(sys.stderr, "write_through", False)
    raw: Any = _TolerantStderr()
    sys.stderr = io.TextIOWrapper(
        raw if unbuffered else io.BufferedWriter(raw),
        sys.stderr.encoding,
        "backslashreplace",
        line_buffering=True,
        write_through=unbuffered,
    )


def _reopen_on_null_device(descriptor: int) -> io.TextIOWrapper:
    """Fill a closed descriptor, before some other file is given its number."""
    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    os.set_inheritable(descriptor, True)
    return open(descriptor, "w", closefd=False)


class _TolerantStderr(io.RawIOBase):
    """Standard error, on which a write that fails is dropped."""

    name = "<stderr>"

    def __init__(self) -> None:
        self._file = open(_STDERR, "wb", buffering=0, closefd=False)  # noqa: SIM115

    def write(self, data: Any) -> int:
        with suppress(OSError):
            return self._file.write(data) or len(data)
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return _STDERR

    def isatty(self) -> bool:
        return self._file.isatty()
