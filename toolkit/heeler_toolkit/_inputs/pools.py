"""Where work can be sent: local processes, or a cluster that a plugin reaches."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Protocol

from heeler._errors import HeelerError
from heeler._registry import load_plugin
from heeler_toolkit._inputs.packing import pack

_MOST_ON_WINDOWS = 61  # ProcessPoolExecutor refuses more there


class Pool(Protocol):
    """Workers that have been given one function."""

    @property
    def size(self) -> int:
        """How many calls can run at once."""

    def submit(self, argument: Any) -> Callable[[], Any]:
        """Start a call. Return a function that waits for its result."""


def check_workers(workers: int, scheduler: str | None) -> None:
    if isinstance(workers, bool) or not isinstance(workers, int) or workers < 1:
        raise HeelerError(f"workers must be 1 or more, not {workers!r}")
    if scheduler == "":  # such as an unset variable, for which Dask would start a cluster here
        raise HeelerError("the scheduler's address is empty")
    if scheduler is not None and workers > 1:
        raise HeelerError("give a scheduler or a number of workers, not both")


def open_pool(
    function: Callable[[Any], Any], workers: int, scheduler: str | None
) -> AbstractContextManager[Pool]:
    """Give ``function`` to the cluster behind a scheduler, or else to local processes."""
    if scheduler is not None:
        connect = load_plugin("clusters", "dask")
        pool: AbstractContextManager[Pool] = connect(scheduler, pack(function))
        return pool
    from heeler_toolkit._inputs.local_pool import LocalPool

    if sys.platform == "win32":
        workers = min(workers, _MOST_ON_WINDOWS)
    return LocalPool(function, workers)


def in_order(pool: Pool, arguments: Iterable[Any]) -> Iterator[Any]:
    """Call the pool with each argument, and yield the results in the same order.

    About two calls for each worker are under way at once, which keeps the workers busy without
    reading all the input ahead.
    """
    waiting: deque[Callable[[], Any]] = deque()
    for argument in arguments:
        waiting.append(pool.submit(argument))
        while len(waiting) > 2 * max(pool.size, 1):
            wait_for_result = waiting.popleft()
            yield wait_for_result()
    while waiting:
        wait_for_result = waiting.popleft()
        yield wait_for_result()
