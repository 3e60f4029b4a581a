"""The runs that wait for one store, and the thread that writes them in batches.

The agent never waits for the store. If the queue grows too large, runs lose their text, and only
after that are they dropped. A run leaves the queue once it is stored or given up on.
"""

import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from contextvars import Context
from itertools import accumulate, islice
from typing import NamedTuple

from heeler._assembly.assemble import assemble
from heeler._capture.keeping import Keep, keeper, without_text
from heeler._errors import HeelerError, describe
from heeler._forking import Deadline, fork_lock
from heeler._json import loads
from heeler._registry import warn
from heeler._schema.digests import TOO_LARGE
from heeler._schema.spans import Run
from heeler._schema.stored import from_stored, pack_run, to_line, unpack_run
from heeler._schema.trace import AgentTrace
from heeler._stores import Store, StoreBusyError, TooLargeError

MOST_BYTES = 64 << 20
RESERVE_BYTES = 16 << 20
"""More room, for runs without their text."""
_BATCH_RUNS = 200
_BATCH_BYTES = 4 << 20
_BATCH_SECONDS = 0.2
_IDLE_SECONDS = 600.0
_LONGEST_PAUSE = 30.0


class QueuedRun(NamedTuple):
    """A run as JSON, whose size is known, and which its caller can no longer change."""

    run: bytes
    keep: Keep | None
    """What to keep of its text. None if ``run`` is already a finished trace, in the stored form."""

    def trace(self) -> AgentTrace:
        if self.keep is None:
            return from_stored(loads(self.run))
        return keeper(self.keep)(assemble(unpack_run(self.run)))

    def without_text(self) -> "QueuedRun":
        """Drop the text. It is not masked first, since this may be on the agent's thread."""
        trace = self.trace() if self.keep is None else assemble(unpack_run(self.run))
        return QueuedRun(to_line(without_text(trace, TOO_LARGE)), None)


class Outbox:
    """A store's queue. ``count_runs`` is told how many runs were stored, or dropped and why."""

    def __init__(
        self, connect: Callable[[], Store], count_runs: Callable[[int, str | None], None]
    ) -> None:
        self._connect = connect
        self._count_runs = count_runs
        self._store: Store | None = None
        self._changed = threading.Condition()
        self._queue: deque[QueuedRun] = deque()
        self._bytes = 0
        self._finished = 0
        """How many runs have left the queue, stored or dropped."""
        self._has_writer = False
        self._is_urgent = False
        """The writer is not to wait for more runs, as when someone is waiting for a flush."""
        self._has_warned = False
        self.last_error: str | None = None
        """Why the store failed the last attempt, which will be repeated."""

    def __len__(self) -> int:
        return len(self._queue)

    def put(self, run: Run, keep: Keep) -> None:
        queued = QueuedRun(pack_run(run), keep)
        if self._bytes + len(queued.run) > MOST_BYTES and self._has_room():
            self._warn_of_lost_text(self.last_error or "runs come too fast or large for the queue")
            queued = queued.without_text()
        with self._changed:
            is_full = not self._has_room()
            needs_writer = not self._has_writer
            if not is_full:
                self._queue.append(queued)
                self._bytes += len(queued.run)
                self._has_writer = True
                if len(self._queue) == 1:
                    self._changed.notify_all()
        # Outside the lock, since counting takes the sender's lock, and may log.
        if is_full:
            self._count_runs(1, f"the queue is full; {self.last_error or 'runs come too fast'}")
        elif needs_writer:
            self._start_writer()

    def drain(self, patience: float, longest_attempt: float) -> bool:
        """Wait until the runs now in the queue have left it, and say whether they all did.

        The wait goes on while runs are being written. It ends after ``patience`` seconds without
        progress if the store is failing, or ``longest_attempt`` seconds if the store has not
        answered.
        """
        with self._changed:
            target = self._finished + len(self._queue)
            deadline = Deadline()
            self._make_urgent()
            while self._finished < target:
                self._make_urgent()
                if deadline.has_passed(patience if self.last_error else longest_attempt):
                    return False
                done = self._finished
                self._changed.wait(0.1)
                if self._finished > done:
                    deadline.renew()
        return True

    def _has_room(self) -> bool:
        return self._bytes < MOST_BYTES + RESERVE_BYTES

    def _warn_of_lost_text(self, why: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"a run is stored without its text, as any later one like it will be: {why}")

    def _make_urgent(self) -> None:
        if self._has_writer and not self._is_urgent:
            self._is_urgent = True
            self._changed.notify_all()

    def _start_writer(self) -> None:
        writer = threading.Thread(target=self._write_batches, name="heeler-writer", daemon=True)
        try:
            Context().run(writer.start)  # or it would belong to the capture around this call
        except RuntimeError:  # Python is shutting down, or has no thread to spare
            self._is_urgent = True
            self._write_batches(retry=False)

    def _write_batches(self, *, retry: bool = True) -> None:
        pause = _BATCH_SECONDS
        while batch := self._next_batch(pause):
            try:
                with fork_lock:
                    self._save_or_drop(batch)
                pause = 0 if self._queue else _BATCH_SECONDS
            except StoreBusyError as error:
                if not retry:
                    self._finish(len(self._queue), str(error))
                elif not self.last_error:
                    warn(f"runs wait to be stored, and will be tried again: {error}")
                self.last_error = str(error)
                pause = min(2 * pause + _BATCH_SECONDS, _LONGEST_PAUSE)

    def _next_batch(self, pause: float) -> list[QueuedRun]:
        """Wait for a run, then ``pause`` seconds for more, and return the first runs in the queue.

        The batch is empty if nothing is queued at a flush, or after a long idle time. The writer
        then ends.
        """
        with self._changed:
            if self.last_error:
                self._is_urgent = False
            if not self._changed.wait_for(lambda: self._queue or self._is_urgent, _IDLE_SECONDS):
                self._is_urgent = True
            self._changed.wait_for(lambda: self._is_urgent, pause)
            if not self._queue:
                self._has_writer = self._is_urgent = False
                self._store = None
            first = list(islice(self._queue, _BATCH_RUNS))
        totals = list(accumulate(len(queued.run) for queued in first))
        return first[: max(1, bisect_right(totals, _BATCH_BYTES))]

    def _save_or_drop(self, batch: list[QueuedRun]) -> None:
        try:
            if self._store is None:
                self._store = self._connect()
            self._save(self._store, batch)
        except StoreBusyError:
            raise
        except Exception as error:
            if len(batch) == 1 or self._store is None:
                why = str(error) if isinstance(error, HeelerError) else describe(error)
                self._finish(len(batch), why)
                return
            for queued in batch:  # one at a time, so that only the bad run is dropped
                self._save_or_drop([queued])
        else:
            self._finish(len(batch), None)

    def _save(self, store: Store, batch: list[QueuedRun]) -> None:
        try:
            store.save([queued.trace() for queued in batch])
        except TooLargeError as error:
            if len(batch) > 1:
                raise
            self._warn_of_lost_text(str(error))
            store.save([batch[0].without_text().trace()])

    def _finish(self, count: int, why_dropped: str | None) -> None:
        self._count_runs(count, why_dropped)  # first, so that a flush that wakes has the new count
        with self._changed:
            for _ in range(count):
                self._bytes -= len(self._queue.popleft().run)
            self._finished += count
            self.last_error = None
            self._changed.notify_all()
