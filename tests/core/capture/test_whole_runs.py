"""A capture has every step of its run, or the gap `steps`, wherever the work was done."""

import asyncio
import contextlib
import contextvars
import gc
import logging
import multiprocessing
import os
import queue
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path

import pytest

import heeler as h
from helpers.child_jobs import compute, serve, use

# Python warns of a fork once any test has left a thread behind.
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def tools(captured):
    return [call.name for call in captured.trace.tool_calls]


def gap(captured):
    return captured.trace.gaps.get("steps")


@contextlib.contextmanager
def older_thread(jobs):
    """Run each function that is put on `jobs`. The block gets a way to do that, and to wait."""
    done = queue.SimpleQueue()
    thread = threading.Thread(target=lambda: [done.put(job()) for job in iter(jobs.get, None)])
    thread.start()
    try:
        yield lambda job: (jobs.put(job), done.get(timeout=30))
    finally:
        jobs.put(None)
        thread.join()


@pytest.mark.parametrize("kind", [queue.Queue, queue.SimpleQueue, queue.LifoQueue])
def test_a_step_on_an_older_thread_is_a_gap(kind):
    with older_thread(kind()) as run, h.capture() as captured:
        use("look_up")
        run(lambda: use("refund"))
    assert "ThreadPoolExecutor" in gap(captured)
    assert h.AvoidedTools(["refund"]).score(captured.trace).status == "inconclusive"


def test_a_worker_that_makes_no_step_leaves_the_capture_whole():
    def query():
        with h.span("select", kind="database"):
            pass

    with older_thread(queue.Queue()) as run, h.capture() as captured:
        use("look_up")
        run(query)
    assert gap(captured) is None


def test_a_queues_worker_is_followed_though_it_has_worked_for_others():
    with older_thread(queue.Queue()) as run:
        run(lambda: use("refund"))
        with h.capture() as captured:
            use("look_up")
            run(lambda: use("refund"))
    assert "took work from the run's queue" in gap(captured)


def test_a_worker_that_has_only_made_other_steps_is_still_suspected():
    with older_thread(queue.SimpleQueue()) as run:
        run(lambda: use("warm_up"))
        with h.capture() as captured:
            use("look_up")
            run(lambda: use("refund"))
    assert gap(captured)


def test_only_the_capture_that_queued_the_work_has_the_gap():
    def other_request():
        with h.capture() as other:
            use("look_up")
            run(lambda: use("refund"))
        return other

    with older_thread(queue.Queue()) as run, older_thread(queue.SimpleQueue()) as elsewhere:
        with h.capture() as bystander:
            use("search")
            _, other = elsewhere(other_request)
        assert (gap(bystander), bool(gap(other))) == (None, True)


@pytest.mark.parametrize("kind", [queue.Queue, queue.SimpleQueue])
def test_a_worker_that_an_earlier_capture_started_is_outside_a_later_one(kind):
    with contextlib.ExitStack() as stack:
        with h.capture() as first:
            run = stack.enter_context(older_thread(kind()))
            run(lambda: use("refund"))
        with h.capture() as second:
            use("look_up")
            run(lambda: use("refund"))
    assert (tools(first), gap(first)) == (["refund"], None)
    assert gap(second)


def test_a_thread_that_was_already_busy_spoils_nothing():
    with older_thread(queue.SimpleQueue()) as tick:
        tick(lambda: use("poll"))
        with h.capture() as captured:
            use("look_up")
            tick(lambda: use("poll"))
    assert (tools(captured), gap(captured)) == (["look_up"], None)


@pytest.mark.parametrize("by", ["thread", "pool", "queue", "capture"])
def test_another_request_in_a_server_spoils_nothing(by):
    def on_a_thread():
        thread = threading.Thread(target=use, args=["other"])
        thread.start()
        thread.join()

    def in_its_own_capture():
        with h.capture():
            use("other")

    with ThreadPoolExecutor(1) as pool, older_thread(queue.Queue()) as worker:
        serve_a_request = {
            "thread": on_a_thread,
            "pool": lambda: pool.submit(use, "other").result(),
            "queue": lambda: worker(lambda: use("other")),
            "capture": in_its_own_capture,
        }[by]
        with older_thread(queue.SimpleQueue()) as server, h.capture() as captured:
            use("look_up")
            server(serve_a_request)
    assert (tools(captured), gap(captured)) == (["look_up"], None)


def test_an_older_task_is_a_gap_only_for_the_capture_that_gave_it_work():
    async def work(jobs):
        while True:
            await asyncio.gather(asyncio.to_thread(use, await jobs.get()))
            jobs.task_done()

    async def request(jobs, job):
        async with h.capture() as captured:
            use("look_up")
            await asyncio.sleep(0)
            if job:
                jobs.put_nowait(job)
            await asyncio.sleep(0)
            await jobs.join()
        return gap(captured)

    async def uncaptured():
        use("other")

    async def main():
        jobs = asyncio.Queue()
        worker = asyncio.create_task(work(jobs))
        gaps = await asyncio.gather(request(jobs, "refund"), request(jobs, None), uncaptured())
        worker.cancel()
        return gaps

    asked, bystander, _ = asyncio.run(main())
    assert ("took work from the run's queue" in asked, bystander) == (True, None)


def test_a_job_for_an_older_thread_pool_is_recorded():
    with ThreadPool(1) as pool, h.capture() as captured:
        pool.apply(use, ["look_up"])
        pool.map(func=use, iterable=["refund"])
    assert (tools(captured), gap(captured)) == (["look_up", "refund"], None)


def in_a_process(method):
    def run(job):
        process = multiprocessing.get_context(method).Process(target=job, args=["refund"])
        process.start()
        process.join()
        assert process.exitcode == 0

    return run


def in_a_bare_fork(job):
    if (child := os.fork()) == 0:
        job("refund")
        os._exit(0)
    os.waitpid(child, 0)


def in_a_script(job):
    script = f"from helpers import child_jobs; child_jobs.{job.__name__}('refund')"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    "run", [in_a_process("fork"), in_a_process("spawn"), in_a_bare_fork, in_a_script]
)
def test_a_child_process_is_a_gap_only_if_it_makes_a_step(run, temporary):
    with h.capture() as outer:
        with h.capture() as computing:
            use("look_up")
            run(compute)
        with h.capture() as acting:
            use("look_up")
            run(use)
    assert gap(computing) is None
    assert "a child process made a step" in gap(acting)
    assert gap(outer) == gap(acting)
    assert not list(temporary.glob("heeler*"))


@pytest.mark.parametrize("kind", [ProcessPoolExecutor, multiprocessing.Pool])
def test_a_job_for_an_older_process_pool_is_a_gap_only_if_it_makes_a_step(kind):
    with kind(1) as pool:
        assert list(pool.map(compute, ["start"])) == ["START"]
        with h.capture() as computing:
            use("look_up")
            assert list(pool.map(compute, ["a", "b"])) == ["A", "B"]
        with h.capture() as acting:
            use("look_up")
            list(pool.map(use, ["refund"]))
    assert (gap(computing), bool(gap(acting))) == (None, True)


def test_work_on_a_queue_to_an_older_process_is_a_gap_and_a_log_record_is_not():
    jobs = multiprocessing.JoinableQueue()
    worker = multiprocessing.Process(target=serve, args=[jobs], daemon=True)
    worker.start()
    gaps = []
    for item in (logging.makeLogRecord({}), "refund"):
        with h.capture() as captured:
            use("look_up")
            in_a_script(compute)
            jobs.put(item)
            jobs.join()
        gaps.append(gap(captured))
    jobs.put(None)
    worker.join()
    assert (gaps[0], "another process" in gaps[1]) == (None, True)


def test_an_environment_that_the_agent_chose_is_left_as_it_is():
    with h.capture():
        shown = subprocess.run(["/usr/bin/env"], env={"A": "1"}, capture_output=True, check=True)
    assert shown.stdout == b"A=1\n"


def stream(user, captures):
    with h.capture() as captures[user]:
        use(f"greet_{user}")
        yield "Working"
        with h.span(f"closing_{user}"):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(use, f"refund_{user}").result()
            yield "Nearly"
            use(f"thank_{user}")
        yield "Done"


async def async_stream(user, captures):
    async with h.capture() as captures[user]:
        use(f"greet_{user}")
        yield "Working"
        with h.span(f"closing_{user}"):
            await asyncio.to_thread(use, f"refund_{user}")
            yield "Nearly"
            use(f"thank_{user}")
        yield "Done"


def in_turn(captures):
    list(zip(stream("ann", captures), stream("ben", captures), strict=True))


def from_any_thread(captures):
    async def respond(items):
        while await asyncio.to_thread(next, items, None):
            pass

    async def main():
        await asyncio.gather(*(respond(stream(user, captures)) for user in ("ann", "ben")))

    asyncio.run(main())


def from_one_worker(captures):
    streams = [stream(user, captures) for user in ("ann", "ben")]
    with ThreadPoolExecutor(1) as pool:
        while [items for items in streams if pool.submit(next, items, None).result()]:
            pool.submit(use, "other").result()


def from_any_task(captures):
    async def step(items):
        return await anext(items, None)

    async def main():
        streams = [async_stream(user, captures) for user in ("ann", "ben")]
        while any(await asyncio.gather(*map(step, streams))):
            pass

    asyncio.run(main())


def in_turn_on_one_task(captures):
    async def main():
        streams = [async_stream(user, captures) for user in ("ann", "ben")]
        while any([await anext(items, None) for items in streams]):
            pass

    asyncio.run(main())


@pytest.mark.parametrize(
    "read", [in_turn, from_any_thread, from_one_worker, from_any_task, in_turn_on_one_task]
)
def test_a_capture_in_a_generator_has_its_own_steps_however_it_is_read(read):
    read(captures := {})
    for user, captured in captures.items():
        assert tools(captured) == [f"greet_{user}", f"refund_{user}", f"thank_{user}"]
        assert gap(captured) is None
        spans = {span.name: span for span in captured.trace.spans}
        assert spans[f"thank_{user}"].parent_id == spans[f"closing_{user}"].id
    assert len(captures) == 2


def test_a_capture_around_several_generators_has_them_all():
    with h.capture() as outer:
        in_turn(captures := {})
    assert sorted(tools(outer)) == sorted(tools(captures["ann"]) + tools(captures["ben"]))


@pytest.mark.parametrize("around", [contextlib.nullcontext, h.capture])
def test_a_step_between_the_items_of_two_generators_is_a_gap_in_both(around):
    captures = {}
    with around() as outer:
        for _ in zip(stream("ann", captures), stream("ben", captures), strict=True):
            use("whose")
    assert all(
        "several generators" in gap(c) and "whose" not in tools(c) for c in captures.values()
    )
    assert outer is None or tools(outer).count("whose") == 3


def test_a_step_between_the_items_of_a_lone_generator_is_recorded():
    captures = {}
    for _ in stream("ann", captures):
        use("act_on_it")
    assert tools(captures["ann"]).count("act_on_it") == 3


def test_a_capture_in_a_context_manager_holds_the_body():
    @contextlib.contextmanager
    def recorded():
        with h.capture() as captured:
            yield captured

    with recorded() as outer, recorded() as inner:
        use("look_up")
        list(stream("ann", {}))
    assert tools(outer) == tools(inner) == ["look_up", "greet_ann", "refund_ann", "thank_ann"]


def test_an_abandoned_generator_ends_its_capture():
    items = stream("ann", captures := {})
    next(items)
    del items
    gc.collect()
    assert tools(captures["ann"]) == ["greet_ann"]


GEVENT_SERVER = """
from gevent import monkey; monkey.patch_all()
import queue, gevent, heeler
from helpers.child_jobs import use

def has_gap(work):
    with heeler.capture() as captured:
        use("look_up")
        work()
    return "steps" in captured.trace.gaps

def serve():
    while True:
        use(jobs.get())
        jobs.task_done()

jobs = queue.Queue()
gevent.spawn(serve)
hand_over = lambda: (jobs.put("refund"), jobs.join())
hand_over()
spawn_from_the_hub = lambda: gevent.get_hub().loop.run_callback(gevent.spawn, use, "other")
another_request = lambda: (spawn_from_the_hub(), gevent.sleep(0.05))
print(*map(has_gap, [lambda: gevent.spawn(use, "refund").join(), hand_over, another_request]))
"""


def test_a_greenlets_step_is_a_gap_unless_the_server_spawned_it():
    command = [sys.executable, "-c", GEVENT_SERVER]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.stdout == "True True False\n", done.stderr


def copies_the_context_first(user, captures):
    """As LangGraph does, this copies the context for a job before any hook has run."""
    with h.capture() as captures[user], ThreadPoolExecutor(1) as pool:
        use("look_up")
        yield "Working"
        pool.submit(contextvars.copy_context().run, use, f"refund_{user}").result()
        yield "Done"


@pytest.mark.parametrize("resume", [next, lambda items: contextvars.Context().run(next, items)])
def test_a_generators_job_is_its_own_whichever_context_it_runs_in(resume):
    captures = {}
    streams = [copies_the_context_first(user, captures) for user in ("ann", "ben")]
    for items in streams * 2:
        resume(items)
    assert not [item for items in streams for item in items]
    for user, captured in captures.items():
        assert (tools(captured), gap(captured)) == (["look_up", f"refund_{user}"], None)


def test_a_job_that_enters_an_older_context_is_a_gap():
    older = contextvars.copy_context()
    with h.capture() as captured, ThreadPoolExecutor(1) as pool:
        use("look_up")
        pool.submit(older.run, use, "refund").result()
    assert gap(captured)


def test_a_task_of_a_generator_that_moves_between_tasks_is_a_gap():
    async def refund():
        use("refund")

    async def items(captures):
        async with h.capture() as captures["ann"]:
            use("look_up")
            yield "Working"
            await asyncio.create_task(refund())

    async def main(stream):
        async def step():
            return await anext(stream, None)

        first = asyncio.create_task(step())
        await first
        await asyncio.create_task(step())

    asyncio.run(main(items(captures := {})))
    assert "several tasks" in gap(captures["ann"])


def test_a_run_whose_worker_takes_another_runs_work_has_a_gap_too():
    def other_request():
        with h.capture() as other:
            run(lambda: use("refund"))
        return other

    with (
        older_thread(queue.SimpleQueue()) as elsewhere,
        h.capture() as first,
        older_thread(queue.Queue()) as run,
    ):
        _, other = elsewhere(other_request)
    assert (bool(gap(first)), bool(gap(other))) == (True, True)


def test_clients_that_are_pooled_in_a_queue_spoil_nothing():
    async def borrow(pool):
        client = await pool.get()
        use("look_up")
        await asyncio.sleep(0)
        pool.put_nowait(client)

    async def request(pool):
        async with h.capture() as captured:
            await asyncio.gather(borrow(pool), borrow(pool))
        return gap(captured)

    async def main():
        pool = asyncio.Queue()
        pool.put_nowait(object())
        return await asyncio.gather(request(pool), request(pool))

    assert asyncio.run(main()) == [None, None]
