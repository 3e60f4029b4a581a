"""Standard output holds only the data, and no report depends on a stream."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from helpers.heeler_process import SUITE, heeler
from helpers.traces import says, user

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs descriptors")
RUN = ("run", "suite.yaml", "--agent", "agent:reply")
NOISE = """
    import atexit, ctypes, os, subprocess

    def make_noise():
        print("from Python")
        subprocess.run(["echo", "from a child"], check=True)
        ctypes.CDLL(None).puts(b"from C")
        atexit.register(print, "at exit")
"""


@pytest.fixture(autouse=True)
def _project(write):
    write("suite.yaml", SUITE)
    write("agent.py", "def reply(message):\n    print('thinking')\n    return 'Done.'")
    write("run.json", [user("Hello"), says("Done.")])
    write("noise.py", NOISE)
    write("noisy_plugin.py", "import noise\nnoise.make_noise()")


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("target", ["-", "/dev/stdout"])
def test_nothing_that_an_agent_prints_reaches_the_report(write, target):
    write("agent.py", "import noise\ndef reply(message):\n    return noise.make_noise() or 'Done.'")
    done = heeler(*RUN, "--json-out", target)
    assert json.loads(done.stdout)["passed"]
    for text in ("from Python", "from a child", "from C", "at exit", "PASS"):
        assert text in done.stderr


@pytest.mark.parametrize(
    "command", [["schema"], ["mutate", "suite.yaml", "--traces", "run.json", "--json-out", "-"]]
)
def test_nothing_that_a_plugin_prints_reaches_the_data(command):
    done = heeler(*command, "--plugin", "noisy_plugin.py")
    assert json.loads(done.stdout)
    assert "from a child" in done.stderr


def test_what_a_worker_starts_does_not_reach_the_report(write):
    write(
        "suite.py",
        """
        import heeler, noise
        check = heeler.scorer(lambda trace: noise.make_noise() is None)
        def evals():
            return [heeler.TestCase("c", [check], traces="run.json")]
        """,
    )
    done = heeler("run", "suite.py", "--workers", "2", "--json-out", "-")
    assert json.loads(done.stdout)["passed"]
    assert "from a child" in done.stderr


@pytest.mark.parametrize(("required", "status"), [("Done", 0), ("sorry", 1)])
def test_a_reader_that_has_left_changes_nothing(write, closed_pipe, required, status):
    write("suite.yaml", SUITE.replace("Done", required))
    done = heeler(*RUN, "--json-out", "r.json", stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (status, "thinking\n")
    assert json.loads(Path("r.json").read_text())["passed"] == (status == 0)


def test_a_reader_that_has_left_does_not_fail_a_command_that_only_prints(closed_pipe):
    done = heeler("inspect", "run.json", stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_run_with_no_terminal_imports_neither_rich_nor_what_other_commands_need(monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.delenv("TTY_COMPATIBLE", raising=False)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = heeler("run", "suite.yaml", "--traces", "run.json", "--json-out", "r.json")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "PASSED" in done.stdout
    assert "heeler_toolkit._reports.report" in imported
    unused = {"rich", "jinja2", "heeler_toolkit._gate", "heeler_toolkit._suggesting"}
    assert not imported & unused


def test_an_agent_may_print_when_both_streams_are_lost(closed_pipe):
    streams = {"stdout": closed_pipe, "stderr": closed_pipe}
    assert heeler(*RUN, "--json-out", "-", "--markdown", "r.md", **streams).returncode == 0
    assert "passed" in Path("r.md").read_text()


def test_a_baseline_is_written_when_both_streams_are_closed():
    done = heeler("baseline", *RUN[1:], preexec_fn=lambda: os.closerange(1, 3))
    assert done.returncode == 0
    assert json.loads(Path("heeler.baseline.json").read_text())["baseline"]["c"]["passing_runs"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
@pytest.mark.parametrize(("more", "status"), [([], 0), (["--json-out", "-"], 2)])
def test_a_full_disk_is_an_error_only_if_it_loses_a_report(more, status):
    with Path("/dev/full").open("w") as full:
        done = heeler(*RUN, "--markdown", "r.md", *more, stdout=full)
    assert done.returncode == status
    assert done.stderr.endswith("standard output cannot be written: No space left on device\n")
    assert "passed" in Path("r.md").read_text()


@pytest.mark.parametrize("name", ["stdout", "stderr"])
def test_a_redirected_stream_is_added_to(write, name):
    inode = (log := write("log", "before\n")).stat().st_ino
    with log.open("a") as stream:
        assert heeler(*RUN, "--markdown", f"/dev/{name}", **{name: stream}).returncode == 0
    assert log.stat().st_ino == inode
    assert log.read_text().startswith("before\n")
    assert "Heeler: passed" in log.read_text()


def test_what_the_shell_writes_later_follows_the_report():
    with Path("log").open("wb", buffering=0) as log:
        target = f"/dev/fd/{log.fileno()}"
        heeler(*RUN, "--markdown", target, pass_fds=[log.fileno()], stdout=subprocess.DEVNULL)
        log.write(b"after")
    assert Path("log").read_text().startswith("## ✅ Heeler: passed")
    assert Path("log").read_text().endswith("after")


def test_the_summary_of_a_ci_step_is_added_to(cli, write, monkeypatch):
    inode = (summary := write("summary", "| a table |")).stat().st_ino
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary.resolve()))
    for _ in range(2):
        assert (
            cli("run", "suite.yaml", "--traces", "run.json", "--markdown", summary).exit_code == 0
        )
    assert summary.read_text().startswith("| a table |\n\n## ✅ Heeler: passed")
    assert summary.read_text().count("Heeler: passed") == 2
    assert summary.stat().st_ino == inode


@pytest.mark.parametrize(
    "command", [["analyze", "--json"], ["replay", "--set", "llm.output=Done", "-o", "-"]]
)
def test_nothing_that_a_suite_prints_reaches_one_runs_data(command):
    done = heeler(*command, "run.json", "--suite", "suite.yaml", "--plugin", "noisy_plugin.py")
    assert json.loads(done.stdout)
    assert "from a child" in done.stderr
