"""Holding a fork back while another thread does what must not be copied half done.

A child that inherits an open SQLite file believes that it holds its parent's locks, and can lose
what it writes. One that inherits an import in progress finds half a module, or waits for ever.
"""

import logging  # noqa: F401 - its own fork hook takes a lock, so it must run after this one
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LONGEST_WAIT = 5.0
_LONGEST_IMPORT = 120.0
"""Seconds. An import never ends if it needs a module that the waiting thread is importing."""


class Deadline:
    """A time limit on waiting for the fork lock's holders, which restarts while one is importing.

    A store's first import takes a second, or many on a busy machine that has no compiled files.
    That says nothing about whether the store answers.
    """

    def __init__(self) -> None:
        self._began = self._renewed = time.monotonic()

    def renew(self) -> None:
        self._renewed = time.monotonic()

    def has_passed(self, seconds: float) -> bool:
        if time.monotonic() - self._began < _LONGEST_IMPORT and fork_lock.is_importing():
            self.renew()
        return time.monotonic() - self._renewed >= seconds


class _ForkLock:
    """Any number of threads may hold this, even twice. A fork waits until no other thread does."""

    _pending_forks: int

    def __init__(self) -> None:
        self.before_each_fork: list[Callable[[], None]] = []
        self.reset()

    def __enter__(self) -> None:
        this_thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: not self._pending_forks or this_thread in self._holders)
            self._holders.append(this_thread)

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            if (this_thread := threading.get_ident()) in self._holders:
                self._holders.remove(this_thread)
            self._changed.notify_all()

    @contextmanager
    def released(self) -> Iterator[None]:
        """Let forks go on during a wait that is harmless to copy, as for a server's answer."""
        depth = self._holders.count(threading.get_ident())
        for _ in range(depth):
            self.__exit__()
        try:
            yield
        finally:
            for _ in range(depth):
                self.__enter__()

    def is_importing(self) -> bool:
        """Say whether another thread that holds the lock is in the middle of an import."""
        others = set(self._holders) - {threading.get_ident()}
        return any(
            frame.f_code.co_filename == "<frozen importlib._bootstrap>"
            for thread, innermost in sys._current_frames().items()
            if thread in others
            for frame, _ in traceback.walk_stack(innermost)
        )

    def before_fork(self) -> None:
        this_thread = threading.get_ident()
        with self._changed:
            self._pending_forks += 1
            deadline = Deadline()
            while set(self._holders) - {this_thread} and not deadline.has_passed(_LONGEST_WAIT):
                self._changed.wait(0.05)
        for prepare in self.before_each_fork:
            prepare()

    def after_fork(self) -> None:
        with self._changed:
            self._pending_forks = max(0, self._pending_forks - 1)
            self._changed.notify_all()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._holders: list[int] = []
        self._pending_forks = 0


def in_each_child(function: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


fork_lock = _ForkLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=fork_lock.before_fork,
        after_in_parent=fork_lock.after_fork,
        after_in_child=fork_lock.reset,
    )
