"""The commands, with cassettes and mocks."""

import re
import shlex
import sys
from pathlib import Path

import pytest

AGENT = """
    from helpers.refund_agent import RefundAgent

    print("imported")
    reply = RefundAgent()
"""
SUITE = """
    asserts: [{kind: contains_answer, required: [refunded]}]
    cases:
      - {id: first, input: Refund one}
      - {id: the user's second, input: Refund two}
      - {id: third, input: Refund three}
"""
RUN = ("run", "evals", "--agent", "app.py:reply", "--cassettes", "evals/my tapes")


@pytest.fixture(autouse=True)
def _project(write):
    write("app.py", AGENT)
    write("evals/suite.yaml", SUITE)


def really_did():
    return sys.modules["heeler_suite_app"].reply.really_did


def command_in(output):
    return shlex.split(re.search(r"record(?: again)?: heeler (.*)", output)[1])


def test_every_unusable_cassette_is_named_before_the_import_with_a_command_that_works(cli):
    assert cli(*RUN, "--mode", "record").exit_code == 0
    first, second, third = sorted(Path("evals/my tapes").iterdir())
    kept = third.stat().st_mtime_ns
    first.unlink()
    second.write_text(second.read_text()[:100])
    done = cli(*RUN)
    assert (done.exit_code, "imported" in done.output) == (2, False)
    assert [path.name in done.stderr for path in (first, second, third)] == [True, True, False]

    assert "recorded 2 cassettes" in cli(*command_in(done.stderr)).stdout
    assert third.stat().st_mtime_ns == kept
    done = cli(*RUN)
    assert (done.exit_code, really_did()) == (0, [])
    assert "replayed 3 cassettes" in done.stdout


def test_a_miss_is_shown_whole_with_a_command_that_keeps_the_number_of_runs(cli, write):
    cli(*RUN, "--mode", "record", "--runs", "2")
    write("evals/suite.yaml", SUITE.replace("Refund two", "Refund twenty"))
    reports = ["--html", "r.html", "--junit", "r.xml", "--markdown", "r.md"]
    done = cli(*RUN, "--allow-inconclusive", *reports)
    assert (done.exit_code, really_did()) == (1, [])
    assert "inconclusive contains_answer" not in done.stdout
    for text in (done.stdout, *(Path(name).read_text() for name in reports[1::2])):
        assert "- Refund two" in text
        assert "+ Refund twenty" in text
        assert "allowed" not in re.sub(r"(?s)<style.*</style>", "", text)
    assert "recorded 2 cassettes" in cli(*command_in(done.stdout)).stdout
    assert "6 of 6 passed" in cli(*RUN).stdout


def test_the_projects_settings_serve_all_three_commands(cli, write):
    write(
        "pyproject.toml",
        """
        [tool.heeler]
        agent = "app.py:reply"
        cassettes = "tapes"
        live-tools = ["get_order"]
        ignore = ['Refund \\w+']
        match = {refund = ["order"]}
        """,
    )
    assert cli("baseline", "--mode", "record").exit_code == 0
    write("evals/suite.yaml", SUITE.replace("Refund two", "Refund twenty"))
    assert (cli("check", "--save-traces", "runs").exit_code, really_did()) == (0, ["get_order"] * 3)
    assert cli("run", "--live-tool", "refund").exit_code == 0
    assert set(really_did()) == {"get_order", "refund"}
    assert cli("run", "--traces", "runs").exit_code == 0


@pytest.mark.parametrize(
    ("setting", "message"),
    [('mode = "play"', "did you mean 'replay'"), ("match = {a = 1}", "match: expected a list")],
)
def test_a_bad_setting_is_named(cli, write, setting, message):
    write("pyproject.toml", f"[tool.heeler]\n{setting}")
    done = cli(*RUN)
    assert (done.exit_code, message in done.stderr) == (2, True)


@pytest.mark.parametrize("command", ["run", "baseline"])
def test_a_mock_for_no_tool_is_exit_2(cli, write, command):
    write("evals/suite.yaml", SUITE.replace("one}", "one, mocks: [{tool: refnud, returns: 1}]}"))
    done = cli(command, *RUN[1:4])
    assert (done.exit_code, Path("heeler.baseline.json").exists()) == (2, False)
    assert "error: first: a mock is for a tool that the agent does not have" in done.stderr


def test_a_recording_that_is_not_written_is_exit_2(cli, write):
    write("app.py", "def reply(message): raise KeyError('OPENAI_API_KEY')")
    done = cli(*RUN, "--mode", "record")
    assert (done.exit_code, "first.json was not written" in done.stderr) == (2, True)
    assert "recorded" not in done.stdout.split("Checks")[1]


def test_a_cassette_is_taken_for_no_trace_and_replaced_by_no_report(cli):
    cli(*RUN, "--mode", "record", "--save-traces", "evals/my tapes")
    assert cli("run", "evals", "--traces", "evals/my tapes").exit_code == 0
    cassette = "evals/my tapes/first.json"
    assert "a Heeler cassette" in cli("run", "evals", "--traces", cassette).stderr
    assert "it is a cassette" in cli(*RUN, "--json-out", cassette).stderr


def test_suggest_and_mutate_count_the_replays_of_one_recording_once(cli):
    cli(*RUN, "--mode", "record")
    outputs = []
    for _ in range(2):
        cli(*RUN, "--save-traces", "runs")
        mutated = cli("mutate", "evals", "--traces", "runs")
        assert mutated.exit_code == 0
        outputs.append((cli("suggest", "runs").stdout, re.findall(r"\d+ of \d+", mutated.stdout)))
    assert outputs[0] == outputs[1]
    assert "3 runs" in outputs[0][0]


@pytest.mark.parametrize("folder", [(), ("my evals",)])
def test_the_commands_that_init_prints_work(cli, folder):
    Path("evals/suite.yaml").unlink()
    commands = re.findall(r"(?m)^  heeler (.*)", cli("init", *folder).stderr)
    done = [cli(*shlex.split(command)) for command in commands]
    assert [(each.exit_code, "really ran" in each.output) for each in done] == [
        (0, False),
        (0, True),
        (0, False),
    ]


def test_a_live_tool_with_no_cassette_does_not_let_every_tool_run(cli):
    done = cli("run", "--agent", "app.py:reply", "--live-tool", "get_order")
    assert (done.exit_code, really_did()) == (2, [])
    assert "there is no cassette" in done.output
