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

_SECONDS_TO_CONNECT, _SECONDS_WITHOUT_WORKERS, _SECONDS_BETWEEN_LOOKS = 20, 60, 2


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
    def __init__(self, client: Any, address: str, packed_function: bytes) -> None:
        self._client, self._address, self._function = client, address, packed_function
        self._threads, self._next_look = 0, 0.0

    @property
    def size(self) -> int:
        if time.monotonic() > self._next_look:
            with self._failures():
                self._threads = sum(self._client.nthreads().values())
            self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        return self._threads

    def submit(self, argument: Any) -> Callable[[], Any]:
        # As bytes, or Dask would search the whole batch for futures.
        task = _installation(), self._function, pickle.dumps(argument)
        with self._failures():
            future = self._client.submit(_call, *task, pure=False)
        return lambda: self._wait(future)

    def _wait(self, future: Any) -> Any:
        staffed_at = time.monotonic()
        while time.monotonic() - staffed_at < _SECONDS_WITHOUT_WORKERS:
            with self._failures():
                try:
                    return pickle.loads(future.result(timeout=_SECONDS_BETWEEN_LOOKS))
                except TimeoutError:
                    staffed_at = time.monotonic() if self.size else staffed_at
        raise HeelerError(
            f"the cluster at {self._address} has had no worker for {_SECONDS_WITHOUT_WORKERS} s"
        )

    @contextmanager
    def _failures(self) -> Iterator[None]:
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


def _call(installation: frozenset[str], function: bytes, argument: bytes) -> bytes:
    if different := installation ^ _installation():
        raise HeelerError(
            "a worker has another Heeler or other plugins, so its verdicts could differ: "
            + ", ".join(sorted(different))
        )
    return pickle.dumps(_unpacked(function)(pickle.loads(argument)))


@lru_cache(maxsize=4)
def _unpacked(function: bytes) -> Any:
    return pickle.loads(function)


@cache
def _installation() -> frozenset[str]:
    dialects = (point.value for point in metadata.entry_points(group="heeler.dialects"))
    return frozenset([f"heeler {metadata.version('heeler')}", *dialects])
