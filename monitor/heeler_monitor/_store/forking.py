"""Keeping connections from crossing a fork.

A child that inherits an open SQLite file believes that it holds its parent's locks, even on new
connections, and can lose what it writes. So a fork waits for transactions, and closes the files.
"""

import os
import threading
from weakref import WeakSet

from sqlalchemy import Engine

_LONGEST_WAIT = 5.0


class _Gate:
    """Every transaction happens inside this."""

    _inside: int

    def __init__(self) -> None:
        self.engines: WeakSet[Engine] = WeakSet()
        self._reset()

    def __enter__(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._inside = max(0, self._inside - 1)
            self._changed.notify_all()

    def before_fork(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._inside, _LONGEST_WAIT)
        for engine in list(self.engines):
            if engine.name == "sqlite":
                engine.dispose()

    def in_parent(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()

    def in_child(self) -> None:
        self._reset()
        for engine in list(self.engines):
            engine.dispose(close=False)  # a socket is still the parent's

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._inside = self._forks = 0


gate = _Gate()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=gate.before_fork, after_in_parent=gate.in_parent, after_in_child=gate.in_child
    )
