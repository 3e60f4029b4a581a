"""A Dask cluster as a pool of workers.

Records travel with their tasks, so workers need no access to the files, and Dask runs a task
again elsewhere if its worker dies.
"""

import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib import import_module, metadata
from typing import Any

from heeler import HeelerError

_SECONDS_TO_CONNECT = 20
_SECONDS_WITHOUT_WORKERS = 60
_POLL_SECONDS = 2


@contextmanager
def connect(address: str, packed_function: bytes) -> Iterator["_Cluster"]:
    """Give a pool that calls a pickled function on the workers of a scheduler."""
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise HeelerError(
            'a scheduler needs Dask; install the `dask` extra (in a clone: pip install ".[dask]")'
        ) from None
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise HeelerError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield _Cluster(client, address, packed_function)


class _Cluster:
    """The pool. ``submit`` starts a task, and returns a function that waits for its result."""

    def __init__(self, client: Any, address: str, packed_function: bytes) -> None:
        self._client = client
        self._address = address
        self._function = packed_function
        self._threads = 0
        self._next_count_at = 0.0

    @property
    def size(self) -> int:
        """The number of worker threads, which changes as workers come and go."""
        if time.monotonic() > self._next_count_at:
            with self._explaining_failures():
                self._threads = sum(self._client.nthreads().values())
            self._next_count_at = time.monotonic() + _POLL_SECONDS
        return self._threads

    def submit(self, argument: Any) -> Callable[[], Any]:
        # The argument is sent as bytes, or Dask would search the whole batch for futures.
        task = _installation(), self._function, pickle.dumps(argument)
        with self._explaining_failures():
            future = self._client.submit(_call_on_worker, *task, pure=False)
        return lambda: self._wait(future)

    def _wait(self, future: Any) -> Any:
        """Wait for as long as the cluster has workers. Dask itself would wait for ever."""
        last_had_workers = time.monotonic()
        while time.monotonic() - last_had_workers < _SECONDS_WITHOUT_WORKERS:
            with self._explaining_failures():
                try:
                    return pickle.loads(future.result(timeout=_POLL_SECONDS))
                except TimeoutError:
                    if self.size:
                        last_had_workers = time.monotonic()
        raise HeelerError(
            f"the cluster at {self._address} has had no worker for {_SECONDS_WITHOUT_WORKERS} s"
        )

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        from concurrent.futures import CancelledError

        try:
            yield
        except HeelerError:
            raise
        except (Exception, CancelledError) as error:
            raise HeelerError(
                f"the cluster at {self._address} failed ({type(error).__name__}: {error}); "
                "its scheduler and workers need the same Heeler as this machine"
            ) from error


def _call_on_worker(installation: frozenset[str], function: bytes, argument: bytes) -> bytes:
    if different := installation ^ _installation():
        raise HeelerError(
            "a worker has another Heeler or other plugins, so its verdicts could differ: "
            + ", ".join(sorted(different))
        )
    return pickle.dumps(_unpickled(function)(pickle.loads(argument)))


@lru_cache(maxsize=4)
def _unpickled(function: bytes) -> Any:
    return pickle.loads(function)


@cache
def _installation() -> frozenset[str]:
    """Return what must be the same on every worker: Heeler's version and its dialects."""
    dialects = (point.value for point in metadata.entry_points(group="heeler.dialects"))
    return frozenset([f"heeler {metadata.version('heeler')}", *dialects])
