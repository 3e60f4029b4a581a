"""Outputs are checked before the first run, and no old report is taken for a new one."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

from helpers.heeler_process import SUITE
from helpers.traces import says, user

REPORTS = {"--json-out": "r.json", "--html": "r.html", "--junit": "r.xml", "--markdown": "r.md"}
ALL_REPORTS = [word for pair in REPORTS.items() for word in pair]
RECORDED = ("suite.yaml", "--traces", "run.json")
LIVE = ("suite.yaml", "--agent", "paid_agent:reply")


@pytest.fixture(autouse=True)
def _project(write, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    write("suite.yaml", SUITE)
    write("run.json", [user("Hello"), says("Done.")])
    write("paid_agent.py", "def reply(message):\n    open('paid', 'w').close()\n    return 'Done.'")


@pytest.mark.parametrize(
    "command",
    [
        ("run", "missing.yaml"),
        ("run", "suite.yaml", "--traces", "missing.json"),
        ("run", *RECORDED, "--runs", "0"),
        ("run", *RECORDED, "--no-such-option"),
        ("check", *RECORDED, "--baseline", "missing.json"),
        ("baseline", *RECORDED, "-o", "."),
    ],
)
def test_a_command_that_cannot_run_leaves_no_old_pass(cli, command):
    assert cli("run", *RECORDED, *ALL_REPORTS).exit_code == 0
    Path("r.html").chmod(0o600)
    assert cli(*command, *ALL_REPORTS).exit_code == 2
    assert json.loads(Path("r.json").read_text())["passed"] is False
    assert ElementTree.parse("r.xml").find(".//error") is not None
    for name in ("r.html", "r.md"):
        assert "passed" not in Path(name).read_text().lower()
        assert "no result" in Path(name).read_text()
    assert cli("run", *RECORDED, *ALL_REPORTS).exit_code == 0
    assert "Passed" in Path("r.html").read_text()
    assert os.name != "posix" or Path("r.html").stat().st_mode & 0o077 == 0


def test_mutate_voids_its_old_report_only_if_it_may_replace_it(cli):
    assert cli("mutate", *RECORDED, "--json-out", "m.json").exit_code == 0
    for more, passed in ([], True), (["--force"], False):
        assert cli("mutate", "missing.yaml", "--json-out", "m.json", *more).exit_code == 2
        assert json.loads(Path("m.json").read_text())["passed"] is passed


def test_asking_for_help_voids_no_report(cli):
    cli("run", *RECORDED, "--html", "r.html")
    assert cli("run", "--html", "r.html", "--help").exit_code == 0
    assert "Passed" in Path("r.html").read_text()


def test_data_outlives_a_command_that_cannot_run(cli):
    cli("baseline", *RECORDED, "-o", "base.json")
    cli("convert", "run.json", "-o", "runs.jsonl")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command in (
        ("baseline", "missing.yaml", "-o", "base.json"),
        ("convert", "missing.json", "-o", "runs.jsonl"),
        ("run", "missing.yaml", "--json-out", "base.json", "--html", "runs.jsonl"),
    ):
        assert cli(*command).exit_code == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.fixture(params=["locked", "too long", "loop"])
def unwritable(request):
    if request.param == "too long":
        return "n" * 300
    if request.param == "loop":
        Path("loop").symlink_to("loop")
        return "loop"
    if Path("/proc/self").exists():  # which even root cannot write to
        return "/proc/self/new/out"
    Path("locked").mkdir(0o500)
    return "locked/new/out"


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
@pytest.mark.parametrize(
    "command",
    [
        ("run", *LIVE, "--junit", "new/r.xml", "--html"),
        ("run", *LIVE, "--save-traces"),
        ("baseline", *LIVE, "-o"),
        ("mutate", *RECORDED, "--json-out"),
        ("suggest", "missing.json", "-o"),
        ("convert", "missing.json", "-o"),
    ],
)
def test_an_output_that_cannot_be_written_is_found_first(cli, command, unwritable):
    before = set(Path().iterdir())
    done = cli(*command, unwritable)
    assert done.exit_code == 2
    assert done.output.startswith(f"error: {unwritable}: ")
    assert set(Path().iterdir()) == before


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs a folder that is locked")
def test_a_folder_for_traces_may_exist_and_be_locked(cli):
    assert "traces cannot be saved there" in cli("run", *LIVE, "--save-traces", "/proc/self").output
    assert not Path("paid").exists()


def test_one_report_that_fails_does_not_cost_the_others(cli, write):
    write(
        "blocking.py", "import os\ndef reply(message):\n    os.mkdir('r.json')\n    return 'Done'"
    )
    done = cli("run", "suite.yaml", "--agent", "blocking:reply", *ALL_REPORTS)
    assert done.exit_code == 2
    assert "error: r.json: cannot be written" in done.output
    assert "Heeler: passed" in Path("r.md").read_text()


def test_a_baseline_does_not_go_to_standard_output(cli):
    assert "cannot go to standard output" in cli("baseline", *LIVE, "-o", "-").output
    assert not Path("paid").exists()
