"""A command that is stopped leaves no process, no temporary file and no old report."""

import gzip
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from helpers.heeler_process import SUITE, heeler, started, wait_until
from helpers.traces import says, user

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")
RUN = ("run", "suite.yaml", "--agent", "agent:reply")
TRANSCRIPT = json.dumps({"messages": [user("Hello"), says("Done.")]})
STALLS_IN_ITS_SECOND_RUN = """
    import pathlib, time
    calls = []

    def reply(message):
        if calls:
            pathlib.Path("stalled").touch()
            time.sleep(100)
        calls.append(message)
        return "Done."
"""


@pytest.fixture(autouse=True)
def scratch(write, monkeypatch):
    write("suite.yaml", SUITE)
    (folder := Path("scratch").resolve()).mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def stop(process, number):
    """The streams end only once every process that shares them has."""
    process.send_signal(number)
    _, errors = process.communicate(timeout=30)
    assert "Traceback" not in errors
    return process.returncode


@pytest.mark.parametrize(("name", "more"), [("SIGTERM", []), ("SIGHUP", ["--timeout", "99"])])
def test_the_runs_that_had_ended_are_reported(write, name, more):
    write("agent.py", STALLS_IN_ITS_SECOND_RUN)
    with started(*RUN, "--runs", "3", "--json-out", "r.json", *more) as process:
        wait_until(Path("stalled").exists)
        assert stop(process, signal.Signals[name]) == 128 + signal.Signals[name]
    report = json.loads(Path("r.json").read_text())
    assert (report["passed"], report["interrupted"], report["cases"][0]["runs"]) == (False, True, 1)


def test_what_the_agent_had_recorded_is_stored(write):
    write("agent.py", STALLS_IN_ITS_SECOND_RUN)
    write(
        "recording_agent.py",
        """
        import agent, heeler

        class Store:
            def save(self, traces):
                with open("stored", "a") as file:
                    file.write("." * len(list(traces)))

        def reply(message):
            with heeler.capture(store=Store()):
                return agent.reply(message)
        """,
    )
    with started("run", "suite.yaml", "--agent", "recording_agent:reply", "--runs", "2") as process:
        wait_until(Path("stalled").exists)
        assert stop(process, signal.SIGTERM) == 143
    assert Path("stored").read_text() == ".."


def test_a_command_that_is_killed_leaves_no_old_pass(write):
    write("agent.py", STALLS_IN_ITS_SECOND_RUN)
    assert heeler(*RUN, "--html", "r.html").returncode == 0
    with started(*RUN, "--runs", "2", "--html", "r.html") as process:
        wait_until(Path("stalled").exists)
        stop(process, signal.SIGKILL)
    assert "Passed" not in Path("r.html").read_text()


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGKILL", -9)])
def test_busy_workers_and_unpacked_inputs_go_too(write, scratch, name, status):
    write("runs.gz", gzip.compress(f"{TRANSCRIPT}\n".encode() * 600))
    write(
        "suite.py",
        """
        import heeler, pathlib, time
        check = heeler.scorer(lambda trace: pathlib.Path("stalled").touch() or time.sleep(100))
        def evals():
            return [heeler.TestCase("c", [check], traces="runs.gz")]
        """,
    )
    with started("run", "suite.py", "--workers", "2") as process:
        wait_until(Path("stalled").exists)
        assert stop(process, signal.Signals[name]) == status
    assert not list(scratch.iterdir())


def test_a_half_written_output_is_deleted_and_the_old_one_stays(write):
    os.mkfifo("input")
    old = write("out/runs.jsonl", "old")
    with started("convert", "input", "-o", str(old)) as process, Path("input").open("w"):
        assert len(list(old.parent.iterdir())) == 2
        assert stop(process, signal.SIGTERM) == 143
    assert (list(old.parent.iterdir()), old.read_text()) == ([old], "old")


def test_an_agent_that_catches_everything_is_stopped_all_the_same(write):
    write(
        "agent.py",
        """
        import contextlib, pathlib, time
        def reply(message):
            while True:
                with contextlib.suppress(BaseException):
                    pathlib.Path("stalled").touch()
                    time.sleep(100)
        """,
    )
    code = (
        "from heeler_toolkit._cli import process, signals;"
        "signals._SECONDS_TO_STOP = 0.1; process.main()"
    )
    with started(*RUN, command=[sys.executable, "-c", code]) as process:
        wait_until(Path("stalled").exists)
        assert stop(process, signal.SIGTERM) == 143


def test_a_signal_that_was_ignored_stays_so(write):
    write(
        "agent.py", "import os\ndef reply(message):\n    os.kill(os.getpid(), 1)\n    return 'Done'"
    )
    done = heeler(*RUN, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert done.returncode == 0


def test_an_agent_can_still_terminate_its_own_children(write):
    write(
        "agent.py",
        """
        import multiprocessing, time
        def reply(message):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[100])
            child.start()
            child.terminate()
            child.join()
            return "Done." if child.exitcode == -15 else str(child.exitcode)
        """,
    )
    assert heeler(*RUN, "--runs", "10").returncode == 0
