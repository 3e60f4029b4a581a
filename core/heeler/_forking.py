"""Holding a fork back while another thread does what must not be copied half done.

A child that inherits an open SQLite file believes that it holds its parent's locks, and can lose
what it writes. One that inherits an import in progress waits on it for ever.
"""

import logging  # noqa: F401 - its own fork hook takes a lock, so it must run after this one
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LONGEST_WAIT = 5.0


class _Gate:
    """A fork waits until no other thread is inside. It may be entered again from inside."""

    _forks: int

    def __init__(self) -> None:
        self.before_each_fork: list[Callable[[], None]] = []
        self._reset()

    def __enter__(self) -> None:
        me = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: not self._forks or me in self._inside)
            self._inside.append(me)

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            if (me := threading.get_ident()) in self._inside:
                self._inside.remove(me)
            self._changed.notify_all()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Let forks go on during a wait that is harmless to copy, as for a server's answer."""
        depth = self._inside.count(threading.get_ident())
        for _ in range(depth):
            self.__exit__()
        try:
            yield
        finally:
            for _ in range(depth):
                self.__enter__()

    def _close(self) -> None:
        me = threading.get_ident()
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: set(self._inside) <= {me}, _LONGEST_WAIT)
        for prepare in self.before_each_fork:
            prepare()

    def _open(self) -> None:
        with self._changed:
            self._forks = max(0, self._forks - 1)
            self._changed.notify_all()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._inside: list[int] = []
        self._forks = 0


def in_each_child(function: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


gate = _Gate()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=gate._close, after_in_parent=gate._open, after_in_child=gate._reset)
