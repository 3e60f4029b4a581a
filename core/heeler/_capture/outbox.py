"""The runs that wait for one store, and the thread that writes them."""

import threading
from collections import deque
from collections.abc import Callable
from contextvars import Context
from itertools import accumulate, islice, takewhile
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
_GATHERING = 0.2
_IDLE = 600.0
_LONGEST_PAUSE = 30.0


class QueuedRun(NamedTuple):
    """A run as JSON, whose size is known, and which its caller can no longer change."""

    run: bytes
    keep: Keep | None
    """None says that the run is already a trace in the stored form, as it is to be kept."""

    def trace(self) -> AgentTrace:
        if self.keep is None:
            return from_stored(loads(self.run))
        return keeper(self.keep)(assemble(unpack_run(self.run)))

    def without_text(self) -> "QueuedRun":
        """This may be on the agent's thread, so no time is spent on masking what will go."""
        trace = self.trace() if self.keep is None else assemble(unpack_run(self.run))
        return QueuedRun(to_line(without_text(trace, TOO_LARGE)), None)


class Outbox:
    """``settled`` is told how many runs were stored, or how many were dropped, and why."""

    def __init__(
        self, connect: Callable[[], Store], settled: Callable[[int, str | None], None]
    ) -> None:
        self._connect = connect
        self._settled = settled
        self._store: Store | None = None
        self._changed = threading.Condition()
        self._queue: deque[QueuedRun] = deque()
        self._bytes = self._done = 0
        self._has_writer = self._hurried = self._has_warned = False
        self.trouble: str | None = None

    def __len__(self) -> int:
        return len(self._queue)

    def put(self, run: Run, keep: Keep) -> None:
        queued = QueuedRun(pack_run(run), keep)
        if self._bytes + len(queued.run) > MOST_BYTES and self._has_room():
            self._warn_of_lost_text(self.trouble or "runs come too fast or large for the queue")
            queued = queued.without_text()
        with self._changed:
            if is_full := not self._has_room():
                starts = False
            else:
                self._queue.append(queued)
                self._bytes += len(queued.run)
                starts, self._has_writer = not self._has_writer, True
                if len(self._queue) == 1:
                    self._changed.notify_all()
        if is_full:
            self._settled(1, f"the queue is full; {self.trouble or 'runs come too fast'}")
        elif starts:
            self._start()

    def drain(self, patience: float, longest_attempt: float) -> bool:
        """Wait for what is there now, as long as runs are being written. Say if all were.

        A store that is failing gets ``patience`` seconds, and a silent one ``longest_attempt``.
        """
        with self._changed:
            target = self._done + len(self._queue)
            deadline = Deadline()
            self._hurry()
            while self._done < target:
                self._hurry()
                if deadline.has_passed(patience if self.trouble else longest_attempt):
                    return False
                done = self._done
                self._changed.wait(0.1)
                if self._done > done:
                    deadline.renew()
        return True

    def _has_room(self) -> bool:
        return self._bytes < MOST_BYTES + RESERVE_BYTES

    def _warn_of_lost_text(self, why: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"a run is stored without its text, as any later one like it will be: {why}")

    def _hurry(self) -> None:
        if self._has_writer and not self._hurried:
            self._hurried = True
            self._changed.notify_all()

    def _start(self) -> None:
        writer = threading.Thread(target=self._write, name="heeler-writer", daemon=True)
        try:
            Context().run(writer.start)  # or it would belong to the capture around this call
        except RuntimeError:  # Python is shutting down, or has no thread to spare
            self._hurried = True
            self._write(retry=False)

    def _write(self, *, retry: bool = True) -> None:
        pause = _GATHERING
        while batch := self._next_batch(pause):
            try:
                with fork_lock:
                    self._deliver(batch)
                pause = 0 if self._queue else _GATHERING
            except StoreBusyError as error:
                if not retry:
                    self._finish(len(self._queue), str(error))
                elif not self.trouble:
                    warn(f"runs wait to be stored, and will be tried again: {error}")
                self.trouble, pause = str(error), min(2 * pause + _GATHERING, _LONGEST_PAUSE)

    def _next_batch(self, pause: float) -> list[QueuedRun]:
        """With nothing left once it was hurried, or after a long quiet, the writer ends."""
        with self._changed:
            if self.trouble:
                self._hurried = False
            if not self._changed.wait_for(lambda: self._queue or self._hurried, _IDLE):
                self._hurried = True
            self._changed.wait_for(lambda: self._hurried, pause)
            if not self._queue:
                self._has_writer = self._hurried = False
                self._store = None
            first = list(islice(self._queue, _BATCH_RUNS))
        sizes = accumulate(len(queued.run) for queued in first)
        return first[: max(1, len(list(takewhile(_BATCH_BYTES.__ge__, sizes))))]

    def _deliver(self, batch: list[QueuedRun]) -> None:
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
            for queued in batch:  # so that a bad one costs only itself
                self._deliver([queued])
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
        self._settled(count, why_dropped)
        with self._changed:
            for _ in range(count):
                self._bytes -= len(self._queue.popleft().run)
            self._done += count
            self.trouble = None
            self._changed.notify_all()
