"""Worker processes on this machine."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Self

from heeler._errors import HeelerError
from heeler_toolkit._inputs.packing import pack

_function: Callable[[Any], Any]  # set in each worker


class LocalPool:
    """A pool that runs one function in worker processes.

    Where it is safe, the workers are forked and inherit the function, so a check may be any code.
    Otherwise they are spawned, and get the function pickled.
    """

    def __init__(self, function: Callable[[Any], Any], size: int) -> None:
        self.size = size
        can_fork = sys.platform == "linux" and threading.active_count() == 1
        self._executor = ProcessPoolExecutor(
            size,
            multiprocessing.get_context("fork" if can_fork else "spawn"),
            initializer=_start_worker,
            initargs=(function if can_fork else pack(function),),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            _kill_workers(self._executor)
        self._executor.shutdown(cancel_futures=True)

    def submit(self, argument: Any) -> Callable[[], Any]:
        future = _unless_broken(lambda: self._executor.submit(_call, argument))
        return lambda: _unless_broken(future.result)


def _kill_workers(executor: Any) -> None:
    """Kill the workers without waiting for their work. Python has a method for this from 3.14.

    This process's copies of the workers' ends of the pipes are closed first. Otherwise the
    executor's threads would wait for ever on a message that a worker had half read or half written.
    """
    executor._call_queue._reader.close()
    executor._result_queue._writer.close()
    for process in list(executor._processes.values()):
        process.kill()


def _unless_broken(action: Callable[[], Any]) -> Any:
    try:
        return action()
    except BrokenProcessPool:
        raise HeelerError("a worker process died, perhaps for want of memory") from None


def _start_worker(function: Callable[[Any], Any] | bytes) -> None:
    global _function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.stdout = sys.stderr  # whatever a check prints is not the report
    _function = pickle.loads(function) if isinstance(function, bytes) else function


def _end_with_parent() -> None:
    """Exit when the parent does, since a parent that is killed cannot stop its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(argument: Any) -> Any:
    return _function(argument)
