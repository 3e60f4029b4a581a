"""A call that is still running when its process ends is stored once, as incomplete."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

import heeler

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and forks")

KILLED = -signal.SIGTERM
KEY = "sk-ant-api03-" + "aB3dE5gH7j" * 9
PREAMBLE = """
import atexit, ctypes, multiprocessing, os, signal, sys, threading, time
last_of_all = []
atexit.register(lambda: [function() for function in last_of_all])
import heeler
from heeler._schema.stored import to_line
from heeler_monitor import log_action, watched

class Printing:
    def save(self, traces):
        time.sleep(0.05)
        for trace in traces:
            os.write(1, to_line(trace).rstrip() + b"\\n")

store = Printing()
release = threading.Event()

def hang(question="Where is my parcel?", first=lambda: None, **options):
    began = threading.Event()

    @watched("agent", **{"store": store, **options})
    def answer(question):
        first()
        with heeler.span("look_up", kind="tool"):
            began.set()
            release.wait()
        return "Here."

    thread = threading.Thread(target=answer, args=[question], daemon=True)
    thread.start()
    began.wait()
    return thread

def slow():
    return threading.Thread(target=watched("agent", store=store)(time.sleep), args=[0.5])

def terminate_from_outside():
    ctypes.CDLL(None).kill(os.getpid(), signal.SIGTERM)
"""


@pytest.fixture
def stored_by(tmp_path):
    def stored_by(main, status=0):
        command = [sys.executable, "-W", "ignore", "-c", PREAMBLE + textwrap.dedent(main)]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        assert (ended.stderr, ended.returncode) == ("", status)
        (tmp_path / "runs.jsonl").write_text(ended.stdout)
        traces = list(heeler.load(tmp_path / "runs.jsonl")) if ended.stdout else []
        assert len(traces) == len(ended.stdout.splitlines())
        return traces

    return stored_by


ENDINGS = {
    "exit": ("", 0),
    "os._exit": ("os._exit(7)", 7),
    "as uvicorn ends": ("signal.raise_signal(signal.SIGTERM)", KILLED),
    "SIGTERM while runs wait": (
        "log_action('other', 'act', store=store); terminate_from_outside(); time.sleep(100)",
        KILLED,
    ),
    "the call ends too late": (
        "last_of_all.extend([release.set, thread.join])",
        0,
    ),
    "children exit first": (
        """
for end in (sys.exit, os._exit):
    if os.fork() == 0:
        log_action("other", "act", store=store)
        end(0)
    os.wait()
""",
        0,
    ),
}


@pytest.mark.parametrize(("ending", "status"), ENDINGS.values(), ids=ENDINGS)
def test_it_is_stored_once_with_its_steps_so_far(stored_by, ending, status):
    [trace] = [t for t in stored_by(f"thread = hang()\n{ending}", status) if t.name == "agent"]
    assert (trace.status, trace.input, trace.output) == ("incomplete", "Where is my parcel?", None)
    assert ([call.name for call in trace.tool_calls], trace.total_latency_ms) == (["look_up"], None)
    assert "the process ended" in trace.gaps["steps"]


def test_a_store_that_is_first_opened_at_exit_gets_it_masked(stored_by, db, request):
    stored_by(f"hang({{'text': 'Use {KEY}'}}, store=True)")
    store = request.getfixturevalue("store")
    [row] = store.list_traces()
    trace = store.get_trace(row.id)
    assert (trace.status, "Use" in trace.input, KEY in repr(trace)) == ("incomplete", True, False)


INNER = "log_action('inner', 'act', store=store, keep='hashes')"


@pytest.mark.parametrize(
    "options",
    ["keep='hashes'", f"first=lambda: {INNER}", "first=in_a_child"],
    ids=["its own", "an inner run's", "a child's"],
)
def test_it_is_bound_by_keep(stored_by, options):
    traces = stored_by(f"""
        def in_a_child():
            child = multiprocessing.get_context("fork").Process(target=lambda: {INNER})
            child.start()
            child.join()
        hang({options})
    """)
    [trace] = [trace for trace in traces if trace.name == "agent"]
    assert (trace.status, "parcel" in repr(trace)) == ("incomplete", False)


FINISHING = {
    "on a thread that Python waits for": "slow().start()",
    "in an exit handler": "atexit.register(hang().join); atexit.register(release.set)",
    "after the target of a child process": """
        work = lambda: (log_action("other", "act", store=store), slow().start())
        multiprocessing.get_context("fork").Process(target=work).start()
    """,
    "in a container's first process, which outlives the signal": """
        signal.raise_signal = lambda number: None
        os.getpid = lambda: 1
        thread = hang()
        signal.raise_signal(signal.SIGTERM)
        release.set()
        thread.join()
    """,
}


@pytest.mark.parametrize("main", FINISHING.values(), ids=FINISHING)
def test_a_call_that_can_still_finish_is_stored_whole(stored_by, main):
    traces = stored_by(main)
    assert [trace.status for trace in traces if trace.name == "agent"] == ["ok"]


def test_a_call_that_keeps_the_gil_does_not_keep_the_process_from_its_signal(stored_by):
    main = """
        @watched("agent", store=store)
        def stuck():
            time.sleep(0.1)
            ctypes.PyDLL(None).system(f"kill {os.getpid()}".encode())
            ctypes.PyDLL(None).sleep(100)
        stuck()
    """
    assert stored_by(main, KILLED) == []
