"""The command as a process, which ends when the command does."""

import atexit
import gc
import os
import sys
import threading
from contextlib import nullcontext

from heeler_toolkit._cli.main import main as command
from heeler_toolkit._cli.output import tolerate_lost_streams
from heeler_toolkit._cli.signals import stopped_by_signals

_SECONDS_FOR_THREADS = 5.0
# A trace is thousands of objects with no cycle among them, which need no searching.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_HANDLE_THEIR_OWN_SIGNALS = ("serve", "watch", "mcp")


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    tolerate_lost_streams()
    is_service = any(name in _HANDLE_THEIR_OWN_SIGNALS for name in sys.argv[1:2])
    try:
        with nullcontext() if is_service else stopped_by_signals():
            command(prog_name="heeler")
    except SystemExit as leaving:
        if threading.active_count() > 1 and isinstance(leaving.code, int):
            _end_despite_threads(leaving.code)
        raise


def _end_despite_threads(status: int) -> None:
    """Python would wait for ever on a framework's pool in which a timed-out tool is stuck."""

    def end() -> None:
        sys.stderr.write("warning: threads that the agent left running were not waited for\n")
        sys.stderr.flush()
        os._exit(status)

    sys.stdout.flush()
    sys.stdout = sys.stderr  # what they print meanwhile is not the report
    timer = threading.Timer(_SECONDS_FOR_THREADS, end)
    timer.daemon = True
    timer.start()
    atexit.register(timer.cancel)  # exit handlers run once the threads have ended, and may be slow
