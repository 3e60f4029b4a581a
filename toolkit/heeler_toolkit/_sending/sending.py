"""Sending runs to stores, off the caller's thread. Nothing here raises into an agent."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from heeler._capture.capture import Destination
from heeler._capture.keeping import Keep
from heeler._errors import describe
from heeler._forking import in_each_child
from heeler._registry import warn
from heeler._schema.spans import Run
from heeler._stores import Location, Store, connect, resolve_location
from heeler._text import counted
from heeler_toolkit._sending.outbox import Outbox
from heeler_toolkit._sending.termination import Termination

_SECONDS_BETWEEN_WARNINGS = 60.0
_PATIENCE = 3.0  # seconds to wait for a store that is failing
_LONGEST_ATTEMPT = 60.0  # seconds to wait for a store that has not answered
_LONGEST_LAST_ATTEMPT = 8.0
"""Docker kills a process 10 seconds after SIGTERM, and what is lost must be logged by then."""


class Tally(NamedTuple):
    """The runs that this process has recorded."""

    stored: int
    waiting: int
    dropped: int


class _OpenRun(NamedTuple):
    run_so_far: Callable[[], Run]
    store: Destination
    keep: Keep


class _Sender:
    """A process's outboxes and open runs. A forked child starts with none of its parent's."""

    def __init__(self) -> None:
        self._termination = Termination(self._has_waiting_runs, self._finish_quickly)
        self.reset()
        # Python does not call an exit handler that is registered by another exit handler.
        self._waits_for_each_run = not threading.main_thread().is_alive()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._outboxes: dict[object, Outbox] = {}
        self._open_runs: dict[str, _OpenRun] = {}
        self._stored = 0
        self._dropped = 0
        self._reported = 0  # how many of the dropped runs a warning has told of
        self._warned_at = -_SECONDS_BETWEEN_WARNINGS
        self._why_dropped = ""
        self._waits_for_each_run = False

    def begin(
        self, run_id: str, run_so_far: Callable[[], Run], store: Destination, keep: Keep
    ) -> None:
        """Note a run that has begun, so that it is stored as it stands if the process ends."""
        if not sys.is_finalizing():
            self._termination.expect_work()
            self._open_runs[run_id] = _OpenRun(run_so_far, store, keep)

    def claim(self, run_id: str) -> bool:
        """Take a run that is ending off the open runs. Say whether the caller should send it.

        It should not if the run has already been queued because the process is ending.
        """
        if sys.is_finalizing():  # a thread that Python has stopped may hold the lock
            return False
        with self._lock:
            return self._open_runs.pop(run_id, None) is not None

    def send(self, run: Run, store: Destination, keep: Keep) -> None:
        if sys.is_finalizing():  # starting a thread now would hang
            return
        try:
            outbox = self._outbox_of(store)
            outbox.put(run, keep)
            self._termination.note_work()
            if self._waits_for_each_run:
                outbox.drain(0, _LONGEST_ATTEMPT)
                self._termination.note_idle()
        except Exception as error:
            self.count(1, describe(error))

    def flush(
        self, patience: float = _PATIENCE, longest_attempt: float = _LONGEST_ATTEMPT
    ) -> Tally:
        outboxes = list(self._outboxes.values())
        for outbox in outboxes:
            outbox.drain(patience, longest_attempt)
        self._termination.note_idle()
        return Tally(self._stored, sum(map(len, outboxes)), self._dropped)

    def count(self, runs: int, why_dropped: str | None) -> None:
        """Count runs as stored, or else as dropped, with a warning at most once a minute."""
        with self._lock:
            if why_dropped is None:
                self._stored += runs
                return
            self._dropped += runs
            self._why_dropped = why_dropped
            if time.monotonic() - self._warned_at < _SECONDS_BETWEEN_WARNINGS:
                return
        self._report()

    def close(self) -> None:
        """Write all that waits. A run that a later exit handler records is written at once."""
        self._waits_for_each_run = True
        self.flush()
        self._give_up()
        self._termination.note_idle()

    def close_at_exit(self) -> None:
        """Store open runs too. Python has joined its threads by now, so those will never end."""
        self._queue_open_runs()
        self.close()

    def _finish_quickly(self, is_certain_end: bool) -> None:
        """Write the queued runs before the process is killed.

        A second pass writes the runs that ended meanwhile, and the open runs too if the end is
        certain.
        """
        outboxes = list(self._outboxes.values())
        failing = [box for box in outboxes if not box.drain(_PATIENCE, _LONGEST_LAST_ATTEMPT)]
        if is_certain_end:
            self._queue_open_runs()
        for outbox in list(self._outboxes.values()):
            if outbox not in failing:
                outbox.drain(_PATIENCE, _LONGEST_LAST_ATTEMPT)
        self._give_up()

    def _queue_open_runs(self) -> None:
        for run_id, (run_so_far, store, keep) in list(self._open_runs.items()):
            try:
                with self._lock:  # the run cannot end while it is being copied
                    run = run_so_far() if run_id in self._open_runs else None
                    self._open_runs.pop(run_id, None)
                if run is not None:
                    self._outbox_of(store).put(run, keep)
            except Exception as error:
                self.count(1, describe(error))

    def _has_waiting_runs(self) -> bool:
        return any(map(len, list(self._outboxes.values())))

    def _give_up(self) -> None:
        """Count every run that is still queued as dropped, and warn of those not yet reported."""
        outboxes = self._outboxes
        self._outboxes = {}
        for outbox in filter(len, outboxes.values()):
            self.count(len(outbox), outbox.last_error or "the store did not answer")
        if self._dropped > self._reported:
            self._report()

    def _report(self) -> None:
        self._warned_at = time.monotonic()
        self._reported = self._dropped
        warn(f"{counted(self._dropped, 'run')} could not be stored: {self._why_dropped}")

    def _outbox_of(self, store: Destination) -> Outbox:
        if isinstance(store, bool | str | os.PathLike):
            location = _absolute_location(store)
            return self._outbox(location, lambda: connect(location))
        return self._outbox(id(store), lambda: store)

    def _outbox(self, key: object, open_store: Callable[[], Store]) -> Outbox:
        if (outbox := self._outboxes.get(key)) is None:
            if not self._outboxes:
                self._close_with_child_process()
            outbox = self._outboxes.setdefault(key, Outbox(open_store, self.count))
        return outbox

    def _close_with_child_process(self) -> None:
        """In a multiprocessing child, which runs no exit handlers, close when the child ends.

        A pool's worker is killed without warning, so there each run is written at once.
        """
        if "multiprocessing" in sys.modules:
            from multiprocessing import current_process, parent_process, util

            if parent_process() is not None:
                util.Finalize(None, self.close, exitpriority=0)
                self._waits_for_each_run |= current_process().daemon


def _absolute_location(store: Location | bool) -> str | None:
    """Resolve a path now, since the working folder may change before the writer opens it."""
    location = resolve_location(None if isinstance(store, bool) else store)
    if location is None or "://" in location or location.startswith("/"):
        return location
    return os.path.abspath(os.path.expanduser(location))  # noqa: PTH100, PTH111


sender = _Sender()
atexit.register(sender.close_at_exit)
in_each_child(sender.reset)
