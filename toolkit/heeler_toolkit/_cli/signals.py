"""Stopping on SIGTERM and SIGHUP as on Ctrl-C, so that reports are written and nothing is left.

The signal raises ``KeyboardInterrupt``. If the command has not ended a few seconds later, as when
an agent swallows the exception, the process is ended by force.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from heeler._files import delete_unfinished_files

_SECONDS_TO_STOP = 5.0


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """After a signal, exit with 128 plus its number, even if an agent catches the interruption."""
    status = 0
    timer = threading.Timer(_SECONDS_TO_STOP, lambda: _end_now(status))
    timer.daemon = True

    def stop(number: int, _frame: object) -> None:
        nonlocal status
        if not status:  # `timeout` signals twice: the process, and its group
            status = 128 + number
            timer.start()
            raise KeyboardInterrupt

    def restore() -> None:
        for number in numbers:
            if signal.getsignal(number) is stop:
                signal.signal(number, signal.SIG_DFL)

    numbers = [signal.SIGTERM, signal.SIGHUP] if os.name == "posix" else []
    for number in numbers:
        if signal.getsignal(number) == signal.SIG_DFL:  # under `nohup`, SIGHUP stays ignored
            signal.signal(number, stop)
    if numbers:
        _restore_in_children(numbers, restore)
    try:
        yield
    finally:
        if status:
            timer.cancel()  # exit handlers get their time, since they store the agent's runs
            sys.exit(status)
        restore()


def _end_now(status: int) -> None:
    delete_unfinished_files()
    os._exit(status)


def _restore_in_children(numbers: list[signal.Signals], restore: Callable[[], None]) -> None:
    """Let the signals end a forked child at once, as the code that forked it expects.

    They are held back during the fork, since Python forgets those that a new child has caught.
    """
    thread = threading.local()

    def hold() -> None:
        thread.mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, thread.mask)

    def in_child() -> None:
        restore()
        release()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=in_child)
