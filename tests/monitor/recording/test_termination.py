"""Every run that was answered is stored when SIGTERM or ``os._exit`` ends the process."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import urlopen

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

KILLED = -signal.SIGTERM
PREAMBLE = """
import asyncio, ctypes, multiprocessing, os, pickle, signal, sys, threading, time
import heeler
from heeler import _forking
from heeler_toolkit._sending import sending
from heeler._stores import StoreBusyError
from heeler_monitor import flush, log_action, watched

class Printing:
    def save(self, traces):
        time.sleep(0.05)
        os.write(1, b"stored\\n" * len(traces))

store = Printing()

def work():
    watched("agent", store=store)(str.upper)("text")
    log_action("agent", "act", store=store)
    with heeler.capture(store=store):
        pass

def terminate_from_outside():
    ctypes.CDLL(None).kill(os.getpid(), signal.SIGTERM)

def say(*_):
    os.write(1, b"handled\\n")
"""


def run(main):
    command = [sys.executable, "-W", "ignore", "-c", PREAMBLE + textwrap.dedent(main)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


ENDINGS = {
    "asleep": ("work(); terminate_from_outside(); time.sleep(100)", KILLED),
    "in a C call": ("work(); terminate_from_outside()\nwhile 1: ctypes.CDLL(None).pause()", KILLED),
    "about to exit": ("work(); terminate_from_outside()", KILLED),
    "recorded on a thread": (
        """
        threading.Thread(target=lambda: (work(), terminate_from_outside())).start()
        threading.Event().wait()
        """,
        KILLED,
    ),
    "by its own hand": ("work(); os.kill(os.getpid(), signal.SIGTERM); say()", KILLED),
    "os._exit": ("work(); pickle.loads(pickle.dumps(os._exit))(7)", 7),
    "a handler has come and gone": (
        """
        log_action("agent", "act", store=store)
        signal.signal(signal.SIGTERM, signal.signal(signal.SIGTERM, say))
        log_action("agent", "act", store=store)
        log_action("agent", "act", store=store)
        terminate_from_outside()
        time.sleep(100)
        """,
        KILLED,
    ),
    "multiprocessing's terminate": (
        """
        context = multiprocessing.get_context("fork")
        worked = context.Event()
        child = context.Process(target=lambda: (work(), worked.set(), time.sleep(100)))
        child.start()
        worked.wait()
        child.terminate()
        child.join()
        assert child.exitcode == -signal.SIGTERM
        """,
        0,
    ),
    "new children are terminated": (
        """
        _forking._LONGEST_WAIT = 0
        store.save = lambda traces, save=store.save: (forked.wait(), save(traces))
        forked = threading.Event()
        work()
        for _ in range(5):
            if (child := os.fork()) == 0:
                time.sleep(100)
            os.kill(child, signal.SIGTERM)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGTERM
        forked.set()
        """,
        0,
    ),
}


@pytest.mark.parametrize(("main", "status"), ENDINGS.values(), ids=ENDINGS)
def test_the_runs_are_stored_and_the_process_ends_as_it_would_have(main, status):
    ended = run(main)
    assert (ended.stdout.split(), ended.stderr, ended.returncode) == (["stored"] * 3, "", status)


HANDLERS = {
    "that raises the signal again": (
        """
        def handle(number, frame):
            say()
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
        signal.signal(signal.SIGTERM, handle)
        work()
        terminate_from_outside()
        time.sleep(100)
        """,
        KILLED,
    ),
    "that was set while runs waited": (
        """
        work()
        assert signal.signal(signal.SIGTERM, say) == signal.SIG_DFL
        flush()
        terminate_from_outside()
        """,
        0,
    ),
    "that ignores it": (
        """
        work()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        terminate_from_outside()
        flush()
        say()
        """,
        0,
    ),
    "of an event loop": (
        """
        async def main():
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
            work()
            terminate_from_outside()
            await stop.wait()
            say()
        asyncio.run(main())
        """,
        0,
    ),
}


@pytest.mark.parametrize(("main", "status"), HANDLERS.values(), ids=HANDLERS)
def test_the_applications_own_handler_is_called(main, status):
    ended = run(main)
    assert sorted(ended.stdout.split()) == ["handled", "stored", "stored", "stored"]
    assert (ended.stderr, ended.returncode) == ("", status)


def test_a_signal_at_any_instruction_of_busy_code_ends_it_the_same_way():
    ended = run("""
        def recurse(depth):
            return sum(map(recurse, range(depth)))
        for _ in range(10):
            if (child := os.fork()) == 0:
                work()
                threading.Timer(0.005, terminate_from_outside).start()
                recurse(100)
        for _ in range(10):
            assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGTERM
    """)
    assert (ended.stdout.split(), ended.stderr, ended.returncode) == (["stored"] * 30, "", 0)


def test_a_worker_loop_stops_at_the_first_run_that_ends_after_the_signal():
    ended = run("""
        threading.Timer(0.1, terminate_from_outside).start()
        while True:
            log_action("agent", "act", store=store)
            say()
            time.sleep(0.001)
    """)
    assert ended.stdout.count("stored") - ended.stdout.count("handled") in (0, 1)
    assert (ended.stderr, ended.returncode) == ("", KILLED)


@pytest.mark.parametrize("before", ["", "work(); flush()"], ids=["unused", "all is stored"])
def test_with_nothing_waiting_the_signal_kills_at_once(before):
    ended = run(f"{before}\nterminate_from_outside(); say()")
    assert ("handled" in ended.stdout, ended.returncode) == (False, KILLED)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise StoreBusyError('it is locked')", "it is locked"),
        ("time.sleep(100)", "the store did"),
    ],
)
def test_a_failing_store_is_given_up_on_and_the_loss_is_logged(fault, cause):
    ended = run(f"""
        sending._PATIENCE = sending._LONGEST_LAST_ATTEMPT = 0.3
        def save(traces):
            {fault}
        store.save = save
        work()
        terminate_from_outside()
        time.sleep(100)
    """)
    assert f"3 runs could not be stored: {cause}" in ended.stderr
    assert ended.returncode == KILLED


APP = """
import os, sys, time
import uvicorn
from fastapi import FastAPI

app = FastAPI()

@app.get("/")
def reply(wait: float = 0):
    from heeler_monitor import watched

    os.write(1, b"began\\n")
    return watched("web")(time.sleep)(wait)

if __name__ == "__main__":
    uvicorn.run(app, fd=int(sys.argv[2]), log_level="error")
"""
UVICORN = ["-m", "uvicorn", "app:app", "--log-level", "error"]


@contextmanager
def serving_app(folder, arguments):
    (folder / "app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        command = [sys.executable, *arguments, "--fd", str(listening.fileno())]
        with subprocess.Popen(
            command, cwd=folder, pass_fds=[listening.fileno()], stdout=subprocess.PIPE
        ) as server:
            try:
                yield server, f"http://127.0.0.1:{listening.getsockname()[1]}"
            finally:
                server.terminate()


def status_of(url):
    with urlopen(url, timeout=60) as answer:
        return answer.status


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(UVICORN, KILLED), (["app.py"], KILLED), ([*UVICORN, "--workers", "2"], 0)],
    ids=["command", "uvicorn.run", "workers"],
)
def test_uvicorn_stores_the_requests_that_it_drains(store, tmp_path, arguments, status):
    with serving_app(tmp_path, arguments) as (server, url), ThreadPoolExecutor(5) as pool:
        answers = pool.map(status_of, [f"{url}/?wait=0.5"] * 5)
        assert [server.stdout.readline() for _ in range(5)] == [b"began\n"] * 5
        server.terminate()
        assert (list(answers), server.wait(60)) == ([200] * 5, status)
    assert len(store.list_traces()) == 5
