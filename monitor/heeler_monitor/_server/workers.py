"""WRITE THIS DOCSTRING."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import BusyError
from heeler_monitor._store.indexing import diagnose, index
from heeler_monitor._store.tables import runs
from heeler_monitor._store.unended import file_unended
from heeler_toolkit.internals import describe, warn

# FORMER MODULE intake: The queue in which writes wait, so that an overloaded server says so in good time.

_Result = TypeVar("_Result")
_MOST_BYTES_WAITING = 256 << 20


class Intake:
    """Use it from the event loop. ``last_write`` is on the monotonic clock."""

    def __init__(self, database: Database) -> None:
        # SQLite takes one writer at a time, and those that it makes wait go by polling.
        self._threads = ThreadPoolExecutor(1 if database.is_sqlite else 4, "heeler-intake")
        self._patience = database.patience
        self._bytes_waiting = 0
        self.last_write = float("-inf")

    async def write(self, size: int, work: Callable[[], _Result]) -> _Result:
        if self._bytes_waiting > _MOST_BYTES_WAITING:
            raise BusyError("the server has too many writes waiting")
        self._bytes_waiting += size
        try:
            return await self._in_turn(work)
        finally:
            self._bytes_waiting -= size

    def close(self) -> None:
        self._threads.shutdown()

    def _in_turn(self, work: Callable[[], _Result]) -> Awaitable[_Result]:
        arrived = self.last_write = time.monotonic()

        def unless_late() -> _Result:
            if time.monotonic() - arrived > self._patience:
                raise BusyError("the server is busy with earlier writes")
            return work()

        return asyncio.get_running_loop().run_in_executor(self._threads, unless_late)


# FORMER MODULE indexer: Deriving figures and findings in the background, when senders leave time for it.

_LULL, _IDLE, _AFTER_A_FAULT = 0.2, 0.5, 30.0
_LONGEST_DEFERRAL = 10.0
_AT_ONCE = 25
_BETWEEN_FILINGS = timedelta(seconds=10)
_RESTS_PER_WORK = 10
_QUIET = timedelta(seconds=30)
"""The findings of a run that has not ended wait until nothing has come for this long."""


class Indexer(threading.Thread):
    """A burst of writes comes first, since a sender gives up and the backlog keeps."""

    def __init__(self, database: Database, intake: Intake) -> None:
        super().__init__(name="heeler-indexer", daemon=True)
        self._database, self._intake = database, intake
        self._stopping = threading.Event()
        self._caught_up = time.monotonic()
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
                pause = _IDLE
            except Exception as error:
                warn(f"runs cannot be indexed: {describe(error)}")
                pause = _AFTER_A_FAULT

    def _work(self) -> float:
        """Do a little, and return how long to wait."""
        now = time.monotonic()
        in_a_burst = now - self._intake.last_write < _LULL
        if in_a_burst and now - self._caught_up < _LONGEST_DEFERRAL:
            return _LULL
        if index(self._database, limit=_AT_ONCE) == _AT_ONCE:
            return 0.0
        self._caught_up = time.monotonic()
        # A growing run is assembled anew each time, so the longer that takes, the longer the rest.
        rest = min(_RESTS_PER_WORK * (self._caught_up - now), _LONGEST_DEFERRAL)
        self._file_unended()
        is_quiet = runs.c.changed_at < datetime.now(UTC) - _QUIET
        is_settled = (runs.c.status != "incomplete") | is_quiet
        if diagnose(self._database, is_settled, limit=_AT_ONCE) == _AT_ONCE:
            return 0.0
        return max(_IDLE, rest)

    def _file_unended(self) -> None:
        """Look a little further back than the last time, for runs that had no figures then."""
        if (now := datetime.now(UTC)) - self._filed_at >= _BETWEEN_FILINGS:
            file_unended(self._database, self._filed_at - _BETWEEN_FILINGS)
            self._filed_at = now
