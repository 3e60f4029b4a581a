"""The queue in which writes wait, so that an overloaded server says so in good time."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import BusyError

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
