"""The server's threads: those that write what is sent, and the one that indexes it afterwards.

Writes come first, since a sender soon gives up, while runs that wait to be indexed lose nothing. An
overloaded server refuses a write in good time, so that its sender can try again.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import BusyError
from heeler_monitor._store.indexing import count_due, diagnose, index
from heeler_monitor._store.tables import runs
from heeler_monitor._store.unended import file_unended
from heeler_toolkit.internals import describe, warn

_Result = TypeVar("_Result")
_MOST_BYTES_WAITING = 256 << 20

_BATCH_SIZE = 50
_LARGE_BACKLOG = 10_000
"""With more runs than this lacking figures, findings wait, so that lists catch up sooner."""
_BURST_GAP_SECONDS = 0.2
"""Writes that are closer together than this are a burst, which the indexer waits out."""
_LONGEST_WAIT_SECONDS = 10.0
_IDLE_SECONDS = 0.5
_SECONDS_AFTER_A_FAULT = 30.0
_PAUSE_PER_SECOND_OF_WORK = 10
_BETWEEN_FILINGS = timedelta(seconds=10)
_QUIET = timedelta(seconds=30)
"""The findings of a run that has not ended wait until nothing has come for this long."""


class WriteQueue:
    """Runs writes on threads of its own. Use it from the event loop."""

    def __init__(self, database: Database) -> None:
        # SQLite takes one writer at a time, and any others would only poll for the lock.
        self._threads = ThreadPoolExecutor(1 if database.is_sqlite else 4, "heeler-write")
        self._timeout = database.timeout
        self._bytes_waiting = 0
        self.last_write = float("-inf")
        """When the latest write was queued, on the monotonic clock."""

    async def write(self, size: int, work: Callable[[], _Result]) -> _Result:
        """Run ``work``, which writes ``size`` bytes. Raise BusyError if it would wait too long."""
        if self._bytes_waiting > _MOST_BYTES_WAITING:
            raise BusyError("the server has too many writes waiting")
        queued_at = time.monotonic()
        self.last_write = queued_at

        def work_unless_late() -> _Result:
            if time.monotonic() - queued_at > self._timeout:
                raise BusyError("the server is busy with earlier writes")
            return work()

        self._bytes_waiting += size
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work_unless_late)
        finally:
            self._bytes_waiting -= size

    def close(self) -> None:
        self._threads.shutdown()


class Indexer(threading.Thread):
    """Derives figures and findings in the background, when senders leave time for it."""

    def __init__(self, database: Database, writes: WriteQueue) -> None:
        super().__init__(name="heeler-indexer", daemon=True)
        self._database = database
        self._writes = writes
        self._stopping = threading.Event()
        self._caught_up_at = time.monotonic()
        self._filed_at = datetime.now(UTC)

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                pause = self._work()
            except BusyError:
                pause = _IDLE_SECONDS
            except Exception as error:
                warn(f"runs cannot be indexed: {describe(error)}")
                pause = _SECONDS_AFTER_A_FAULT

    def _work(self) -> float:
        """Do one batch of what is due, and return how many seconds to wait before the next."""
        began = time.monotonic()
        in_a_burst = began - self._writes.last_write < _BURST_GAP_SECONDS
        if in_a_burst and began - self._caught_up_at < _LONGEST_WAIT_SECONDS:
            return _BURST_GAP_SECONDS

        with_findings = count_due(self._database) <= _LARGE_BACKLOG
        if index(self._database, limit=_BATCH_SIZE, with_findings=with_findings) == _BATCH_SIZE:
            return 0.0
        self._caught_up_at = time.monotonic()
        # A growing run is assembled anew each time, so the longer that takes, the longer the pause.
        pause = min(_PAUSE_PER_SECOND_OF_WORK * (self._caught_up_at - began), _LONGEST_WAIT_SECONDS)

        self._file_unended()
        is_quiet = runs.c.changed_at < datetime.now(UTC) - _QUIET
        is_ready = (runs.c.status != "incomplete") | is_quiet
        if diagnose(self._database, is_ready, limit=_BATCH_SIZE) == _BATCH_SIZE:
            return 0.0
        return max(_IDLE_SECONDS, pause)

    def _file_unended(self) -> None:
        """File the unended runs now and then.

        Each look overlaps the one before, to catch the runs that had no figures at that time.
        """
        now = datetime.now(UTC)
        if now - self._filed_at >= _BETWEEN_FILINGS:
            file_unended(self._database, self._filed_at - _BETWEEN_FILINGS)
            self._filed_at = now
