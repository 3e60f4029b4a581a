"""Worker processes on this machine."""

import multiprocessing
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Self

from heeler._errors import HeelerError
from heeler._parallel.packing import pack

_function: Callable[[Any], Any]


class LocalPool:
    """Forked workers inherit the function, so a check may be any code. Others get it pickled."""

    def __init__(self, function: Callable[[Any], Any], size: int) -> None:
        self.size = size
        can_fork = sys.platform == "linux" and threading.active_count() == 1
        self._executor = ProcessPoolExecutor(
            size,
            multiprocessing.get_context("fork" if can_fork else "spawn"),
            initializer=_adopt,
            initargs=(function if can_fork else pack(function),),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._executor.shutdown(cancel_futures=True)

    def submit(self, argument: Any) -> Callable[[], Any]:
        future = _unless_broken(lambda: self._executor.submit(_call, argument))
        return lambda: _unless_broken(future.result)


def _unless_broken(action: Callable[[], Any]) -> Any:
    try:
        return action()
    except BrokenProcessPool:
        raise HeelerError("a worker process died, perhaps for want of memory") from None


def _adopt(function: Callable[[Any], Any] | bytes) -> None:
    global _function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    sys.stdout = sys.stderr  # whatever a check prints is not the report
    _function = pickle.loads(function) if isinstance(function, bytes) else function


def _call(argument: Any) -> Any:
    return _function(argument)
