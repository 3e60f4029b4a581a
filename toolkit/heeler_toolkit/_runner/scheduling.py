"""Running an agent many times: some at once, each within its time.

A run is written once, as a coroutine that is given a way to ``invoke`` the agent. ``run_here``
invokes it directly, with no event loop. ``run_together`` invokes an async agent in a task and a
plain one in a thread, and gives up on either at its deadline.
"""

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from heeler._capture import missed_steps
from heeler._fork_guard import ForkGuard
from heeler_toolkit._runner.agents import Invoke, TimedOutError, awaited, drained, is_pending

Attempt = Callable[[Invoke], Coroutine[Any, Any, None]]
"""One run, from the first call of the agent to its result."""
_SECONDS_TO_UNWIND = 1.0
_CANCELLED = "the agent was cancelled"


def run_here(attempts: Iterator[Attempt]) -> None:
    """Run the attempts one after another, in the calling thread.

    An agent's signal handlers, and connections that belong to a thread, work only there.
    """
    runner: asyncio.Runner | _RunnerInThread = _RunnerInThread()
    if _no_loop_runs():
        # With a factory, the runner does not replace the thread's loop, which an agent may use.
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    guard = ForkGuard()

    async def finish(returned: Any) -> Any:
        with guard:
            return await awaited(returned)

    async def invoke(call: Callable[[], Any], *, is_agent: bool = True) -> Any:
        if not is_agent:
            return call()
        try:
            with guard:
                returned = call()
                if is_pending(returned):
                    return runner.run(finish(returned), context=contextvars.copy_context())
                return drained(returned)
        except asyncio.CancelledError as error:
            raise RuntimeError(_CANCELLED) from error

    with closing(runner):
        for attempt in attempts:
            with suppress(StopIteration):
                attempt(invoke).send(None)  # nothing in it waits, so one step runs it all


async def run_together(
    attempts: Iterator[Attempt], *, concurrency: int, timeout: float | None, is_async: bool
) -> None:
    """Run up to ``concurrency`` attempts at once. The timeout is for all of a run's turns."""
    guard = ForkGuard()

    async def work() -> None:
        with closing(_AgentThread()) as thread:
            for attempt in attempts:
                await attempt(_timed(None if is_async else thread, guard, timeout))

    workers = [asyncio.create_task(work()) for _ in range(concurrency)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.wait(workers)


def run_to_end(job: Coroutine[Any, Any, None]) -> None:
    """Run a coroutine as ``asyncio.run`` does.

    Unlike that, it works under a running loop, and does not wait for a task that ignores its
    cancellation.
    """
    if not _no_loop_runs():
        in_thread(partial(run_to_end, job)).result()
        return
    loop = asyncio.new_event_loop()
    try:
        with ForkGuard():  # `sys.exit` in a task that the agent started comes out here
            loop.run_until_complete(job)
    finally:
        if tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.wait(tasks, timeout=_SECONDS_TO_UNWIND))
        loop.close()


def in_thread(call: Callable[[], Any]) -> "Future[Any]":
    """Call a function in a new thread that cannot keep the process alive."""
    with closing(_AgentThread()) as thread:
        return thread.submit(call)


class _AgentThread:
    """Runs calls one after another on one daemon thread.

    The thread is reused because an agent's event loop and connections belong to their thread. A
    ``ThreadPoolExecutor`` would not do: it keeps the process alive for an agent that never returns.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], None] | None] | None = None
        self._last: Future[Any] | None = None

    def submit(self, call: Callable[[], Any]) -> "Future[Any]":
        if self._last and not self._last.done():
            self.close()  # its thread is left to a call that timed out
        if self._calls is None:
            self._calls = SimpleQueue()
            threading.Thread(target=self._serve, args=[self._calls], daemon=True).start()
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(_safe_to_pass_on(error))

        self._last = future
        self._calls.put(partial(contextvars.copy_context().run, run))
        return future

    def close(self) -> None:
        if self._calls:
            self._calls.put(None)
        self._calls = None

    @staticmethod
    def _serve(calls: "SimpleQueue[Callable[[], None] | None]") -> None:
        # A judge's calls, and those of a run that timed out, are no part of the runs beside them.
        missed_steps.swap_worker(missed_steps.Worker(has_unrelated_job=True))
        while call := calls.get():
            call()


def _timed(thread: _AgentThread | None, guard: ForkGuard, timeout: float | None) -> Invoke:
    """Return the ``invoke`` of one run. Its clock runs only while the agent does."""
    seconds_used = 0.0

    async def invoke(call: Callable[[], Any], *, is_agent: bool = True) -> Any:
        nonlocal seconds_used
        if not is_agent:
            return await asyncio.wrap_future(in_thread(call))
        started = time.monotonic()
        deadline = None if timeout is None else started + timeout - seconds_used
        try:
            return await _invoke(
                call, thread=thread, guard=guard, deadline=deadline, timeout=timeout
            )
        finally:
            seconds_used += time.monotonic() - started

    return invoke


async def _invoke(
    call: Callable[[], Any],
    *,
    thread: _AgentThread | None,
    guard: ForkGuard,
    deadline: float | None,
    timeout: float | None,
) -> Any:
    """Call the agent, in ``thread`` if there is one, and raise TimedOutError at the deadline."""

    def in_its_thread() -> Any:
        with guard:
            return drained(call())

    async def finish() -> Any:
        try:
            with guard:
                if thread is None:
                    return await awaited(call())
                return await awaited(await asyncio.wrap_future(thread.submit(in_its_thread)))
        except SystemExit as error:  # in a task, it would stop the loop
            raise _safe_to_pass_on(error) from error

    task = asyncio.create_task(finish())
    try:
        seconds_left = None if deadline is None else max(0, deadline - time.monotonic())
        await asyncio.wait([task], timeout=seconds_left)
        # An agent that blocks the loop cannot be stopped in time, but is late all the same.
        late = not task.done() or (deadline is not None and time.monotonic() > deadline)
    finally:
        if task.cancel():
            await asyncio.wait([task], timeout=_SECONDS_TO_UNWIND)
    if late:
        # Read its exception, or else asyncio would log that nobody did.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        raise TimedOutError(f"timed out after {timeout:g} s")
    if task.cancelled():
        raise RuntimeError(_CANCELLED)
    return task.result()


def _safe_to_pass_on(error: BaseException) -> BaseException:
    """Wrap the exceptions that would stop an event loop, or that a future refuses to hold."""
    if isinstance(error, SystemExit | StopIteration):
        return RuntimeError(f"the agent raised {error!r}")
    return error


def _no_loop_runs() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return True
    return False


class _RunnerInThread:
    """Stands in for ``asyncio.Runner`` in a thread that has a running loop, as a notebook does."""

    def close(self) -> None:
        """There is nothing to close, since each job's loop is closed when the job ends."""

    def run(self, job: Coroutine[Any, Any, Any], *, context: contextvars.Context) -> Any:
        return context.run(in_thread, partial(asyncio.run, job)).result()
