"""Carrying a capture into threads, which unlike tasks inherit no context.

Only Heeler's own variable is carried, so the agent's code sees no difference.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from typing import Any

from heeler._capture.recording import Place, here


@cache
def follow_threads() -> None:
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(start)
    def start_here(thread: threading.Thread) -> None:
        if (place := here.get()) is not None:
            thread.run = _at(place, thread.run)  # type: ignore[method-assign]
        start(thread)

    @wraps(submit)
    def submit_here(pool: ThreadPoolExecutor, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (place := here.get()) is None:
            return submit(pool, fn, *args, **kwargs)
        # A worker that this call starts will serve other callers too, so it must inherit nothing.
        token = here.set(None)
        try:
            return submit(pool, _at(place, fn), *args, **kwargs)
        finally:
            here.reset(token)

    threading.Thread.start = start_here  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_here  # type: ignore[method-assign, assignment]


def _at(place: Place, function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        token = here.set(place)
        try:
            return function(*args, **kwargs)
        finally:
            here.reset(token)

    return run
