"""The writer behind recording: its queue, its faults, exits and forks."""

import os
import subprocess
import sys
import textwrap
import threading
from contextlib import ExitStack
from uuid import uuid4

import pytest

import heeler
from heeler import HeelerError
from heeler._stores import StoreBusyError
from heeler_monitor import flush, log_action, watched
from heeler_toolkit._sending import outbox
from heeler_toolkit._sending.sending import sender
from helpers.long_runs import agent, page
from helpers.serving import serving

PREAMBLE = """
import atexit, multiprocessing, os, sys
from heeler_monitor import flush, log_action, watched

@watched("agent")
def act(text):
    return text

def work(name, calls=50):
    for number in range(calls):
        act(f"{name} {number}")

if __name__ == "__main__":
"""


@pytest.fixture(autouse=True)
def _fresh_counts():
    flush()
    sender.reset()
    yield
    sender.reset()


@pytest.fixture
def script(db, tmp_path):
    def start(main):
        path = tmp_path / f"agent_{uuid4().hex}.py"
        path.write_text(PREAMBLE + textwrap.indent(textwrap.dedent(main), "    "))
        command = [sys.executable, "-W", "ignore::DeprecationWarning", path]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    return start


def ended(process):
    said = process.communicate(timeout=240)[1]
    assert process.returncode == 0, said
    return said


class Scripted:
    """A store whose ``save`` first does as it is told."""

    def __init__(self, before):
        self.before = before
        self.inputs = []

    def save(self, traces):
        self.before(traces)
        self.inputs += [trace.input for trace in traces]


def test_a_full_queue_leaves_out_text_and_only_then_drops_without_blocking(monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MOST_BYTES", 10_000)
    monkeypatch.setattr(outbox, "RESERVE_BYTES", 4000)
    free = threading.Event()
    stuck = Scripted(lambda _: free.wait(60))
    for _ in range(20):
        log_action("agent", "act", input="x" * 4000, store=stuck)
    free.set()
    stored, waiting, dropped = flush()
    assert (stored + dropped, waiting) == (20, 0)
    assert stuck.inputs[:4] == ["x" * 4000, "x" * 4000, None, None]
    first, second = (record.message for record in caplog.records)
    assert "stored without its text" in first
    assert "the queue is full" in second


def test_a_long_run_is_stored_whole(store):
    watched("coder")(agent)(300)
    [trace] = store.list_traces()
    assert (len(trace.tool_calls), len(trace.spans[-2].input_messages)) == (300, 600)
    assert trace.tool_calls[-1].output == page(299)


@pytest.mark.parametrize("limited", ["queue", "server"])
def test_a_run_that_is_too_large_is_stored_without_its_text(db, store, monkeypatch, limited):
    def noise(_):
        return os.urandom(100_000).hex()  # the server refuses this before it has read it all

    with ExitStack() as stack:
        if limited == "queue":
            monkeypatch.setattr(outbox, "MOST_BYTES", 1 << 20)
        else:
            db = stack.enter_context(serving(db, "--max-body", "1")).url
        watched("coder", store=db)(agent)(40, result=noise)
        log_action("mailer", "send", input="Hello", store=db)
        assert flush() == (2, 0, 0)
    small, large = store.list_traces()
    assert (small.input, large.name, len(large.tool_calls)) == ("Hello", "coder", 40)
    assert heeler.ForbiddenContent(["Step"]).score(large).status == "inconclusive"
    assert "no room" in large.gaps["results"]
    assert heeler.MaxToolCalls(39).score(large).status == "fail"


def test_a_busy_store_is_tried_again_in_order():
    faults = [StoreBusyError("locked")] * 2

    def fail_at_first(_):
        if faults:
            raise faults.pop()

    busy = Scripted(fail_at_first)
    for text in "abc":
        log_action("agent", "act", input=text, store=busy)
    assert (flush(), busy.inputs) == ((3, 0, 0), ["a", "b", "c"])


def test_a_run_that_the_store_refuses_costs_only_itself(caplog):
    def refuse_b(traces):
        if any(trace.input == "b" for trace in traces):
            raise HeelerError("too large")

    picky = Scripted(refuse_b)
    for text in "abc":
        log_action("agent", "act", input=text, store=picky)
    assert (flush(), picky.inputs) == ((2, 0, 1), ["a", "c"])
    assert "1 run could not be stored: too large" in caplog.text


def test_a_bad_argument_of_log_action_is_logged(caplog):
    log_action("agent", "act", duration_ms="slow")
    assert (flush().dropped, "log_action" in caplog.text) == (1, True)


def test_a_corrupt_store_is_left_alone_and_the_agent_goes_on(script, tmp_path, monkeypatch):
    (corrupt := tmp_path / "corrupt.db").write_bytes(b"not a database" * 100)
    monkeypatch.setenv("HEELER_DB", str(corrupt))
    assert "50 runs could not be stored" in ended(script("work('main')"))
    assert corrupt.read_bytes() == b"not a database" * 100


def test_what_still_waits_at_exit_is_reported(script):
    said = ended(
        script("""
        from heeler._stores import StoreBusyError
        class Locked:
            def save(self, traces):
                raise StoreBusyError("it is locked")
        log_action("agent", "act", store=Locked())
    """)
    )
    assert "1 run could not be stored: it is locked" in said


@pytest.mark.parametrize(
    ("main", "calls"),
    [
        ("work('main')", 50),
        ("atexit.register(work, 'at exit')", 50),
        (
            """
            work('before')
            if os.fork() == 0:
                work('child')
                sys.exit()
            work('after')
            os.wait()
            """,
            150,
        ),
        *(
            (
                f"""
                work('main')
                context = multiprocessing.get_context({method!r})
                (child := context.Process(target=work, args=['child'])).start()
                with context.Pool(2) as pool:
                    pool.starmap(work, [('a', 10), ('b', 10)])
                child.join()
                """,
                120,
            )
            for method in ("fork", "spawn")
        ),
    ],
    ids=["exit", "exit handler", "fork", "multiprocessing by fork", "multiprocessing by spawn"],
)
def test_every_call_is_stored_once_however_the_process_ends(script, request, main, calls):
    assert ended(script(main)) == ""
    inputs = [trace.input for trace in request.getfixturevalue("store").list_traces()]
    assert len(inputs) == len(set(inputs)) == calls


def test_a_generator_that_is_left_open_does_not_hold_up_the_exit(script, existing_db):
    main = """
        @watched("agent")
        def stream():
            yield from "ab"
        next(left_open := stream())
    """
    assert ended(script(main)) == ""


def test_a_fork_does_not_wait_for_a_server_that_is_silent(script):
    main = """
        import socket
        from heeler import _forking
        _forking._LONGEST_WAIT = 600
        with socket.create_server(("127.0.0.1", 0)) as server:
            log_action("agent", "act", store=f"http://127.0.0.1:{server.getsockname()[1]}")
            with server.accept()[0] as waiting:
                if os.fork() == 0:
                    os._exit(0)
                waiting.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 15\\r\\n\\r\\n")
                waiting.sendall(b'{"problems":[]}')
                assert flush() == (1, 0, 0)
    """
    assert ended(script(main)) == ""


def test_a_fork_waits_out_the_writers_first_import_however_slow(script, request):
    main = """
        import threading, time
        from heeler import _forking
        _forking._LONGEST_WAIT = 0.3
        importing = threading.Event()
        def note(event, arguments):
            if event == "import" and arguments[0] == "sqlalchemy.engine":
                importing.set()
                time.sleep(0.6)
        sys.addaudithook(note)
        work('parent', 5)
        importing.wait()
        if os.fork() == 0:
            work('child', 5)
            sys.exit()
        os.wait()
    """
    assert ended(script(main)) == ""
    assert len(request.getfixturevalue("store").list_traces()) == 10


def test_eight_writers_that_start_at_once_lose_nothing(script, request):
    main = """
        import alembic.command, heeler_monitor._store.store  # once, so that they start together
        context = multiprocessing.get_context("fork")
        writers = [context.Process(target=work, args=[name, 250]) for name in range(8)]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
            assert writer.exitcode == 0
    """
    assert ended(script(main)) == ""
    counts = "SELECT count(*), count(DISTINCT input_hash) FROM actions"
    assert request.getfixturevalue("sql")(counts) == [(2000, 2000)]
