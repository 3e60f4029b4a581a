"""Following a capture's work to other threads, which unlike tasks inherit no context.

A new thread and a pool's job are carried into the capture. Only Heeler's own variable is carried,
so the agent's code sees no difference. An item on a queue is only noted, since a worker may take
items from many captures before it acts on any.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from heeler._capture import missed_steps
from heeler._capture.generators import current_place, place_for_a_job, set_job_place
from heeler._capture.patching import Method, patch
from heeler._capture.recording import Place, here

_starting_a_worker: ContextVar[bool] = ContextVar("heeler.starting_a_worker", default=False)


@cache
def follow_threads() -> None:
    import asyncio
    import queue

    patch(threading.Thread, "start", _wrap_start)
    with suppress(RuntimeError):  # it cannot be imported once the interpreter is shutting down
        from concurrent.futures import ThreadPoolExecutor

        patch(ThreadPoolExecutor, "submit", _wrap_submit)
    # These private methods run inside `get`, so they also see a worker that is already waiting.
    # A LifoQueue is left alone: it is how connections are pooled.
    for kind in (queue.Queue, queue.PriorityQueue, asyncio.Queue, asyncio.PriorityQueue):
        if not kind.__module__.startswith("gevent"):  # its stand-ins cannot be changed
            patch(kind, "_put", _wrap_put)
            patch(kind, "_get", _wrap_get)


def _wrap_start(original: Method) -> Method:
    def start(thread: threading.Thread) -> None:
        # socketserver, and so Flask's and Django's own servers, start a thread for each request.
        target = getattr(getattr(thread, "_target", None), "__name__", None)
        run = carried(thread.run, is_job=False, serves_a_request=target == "process_request_thread")
        thread.run = run  # type: ignore[method-assign]
        original(thread)

    return start


def _wrap_submit(original: Method) -> Method:
    def submit(pool: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        job = carried(fn, is_job=True)
        # A worker that this call starts will serve other callers too, so it must inherit nothing.
        token = _starting_a_worker.set(True)
        try:
            return original(pool, job, *args, **kwargs)
        finally:
            _starting_a_worker.reset(token)

    return submit


def carried(
    function: Callable[..., Any], *, is_job: bool, serves_a_request: bool = False
) -> Callable[..., Any]:
    """Return a function that runs, on any thread, in the capture that the caller is in."""
    place: Place | None = None if _starting_a_worker.get() else current_place()
    if place is None or place.recording.is_process_wide:
        worker = missed_steps.new_worker(is_job=is_job or serves_a_request)
    elif is_job:  # it may enter a context from before the capture, and then its steps are missed
        worker = missed_steps.Worker(has_unrelated_job=True, asked_by=(place.recording,))
    else:
        worker = missed_steps.Worker()
    generator_place = place_for_a_job() if is_job else None

    def run(*args: Any, **kwargs: Any) -> Any:
        token = here.set(place)
        previous = missed_steps.swap_worker(worker)
        set_job_place(generator_place)
        try:
            return function(*args, **kwargs)
        finally:
            set_job_place(None)
            here.reset(token)
            missed_steps.swap_worker(previous)
            if not is_job:  # or the thread and its own method would keep each other alive
                vars(threading.current_thread()).pop("run", None)

    return run


def _wrap_put(original: Method) -> Method:
    def put(queue: Any, item: Any) -> Any:
        missed_steps.note_put(queue, item, current_place())
        return original(queue, item)

    return put


def _wrap_get(original: Method) -> Method:
    def get(queue: Any) -> Any:
        item = original(queue)
        is_asyncio_queue = not hasattr(queue, "mutex")
        missed_steps.note_taken(queue, item, current_place(), by_task=is_asyncio_queue)
        return item

    return get
