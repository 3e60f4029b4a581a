import json
import re
from pathlib import Path

import pytest

from helpers.traces import asks, result, says, user

SUITE = "id: booking\ntags: [travel]\nasserts: [{kind: tool_call_order, ordered: [search, book]}]"


def transcript(*tools, answer="Booked.", **fields):
    steps = [message for tool in tools for message in (asks(tool), result(tool))]
    return {"messages": [user("Book it."), *steps, says(answer)], **fields}


@pytest.fixture(autouse=True)
def _files(write):
    write("suite.yaml", SUITE)
    write("good.json", transcript("search", "book", id="good"))
    write("bad.json", transcript("book", "search", id="bad"))


def test_a_failure_shows_what_was_expected_what_happened_and_where(cli):
    done = cli("run", "suite.yaml", "--traces", "good.json", "--traces", "bad.json")
    assert (done.exit_code, done.stderr) == (1, "")
    assert done.stdout.splitlines() == [
        "FAIL booking  1 of 2 runs passed (flaky; 95% interval 9% to 91%)",
        "  1 run: tool_call_order",
        "    at step 1, passing runs call search, and these call book",
        "  run 2  trace bad",
        "    fail tool_call_order: expected search before book, but book was asked for before "
        "search had succeeded",
        "      call 1 (model call 1): book({})  [span call-1]",
        "      call 2 (model call 2): search({})  [span call-2]",
        "",
        "Cases   1 failed",
        "Runs    1 of 2 passed",
        "Checks  2 of 2 evaluated: 1 passed, 1 failed",
        "pass^k  k=1 0.500  k=2 0.000",
        "pass@k  k=1 0.500  k=2 1.000",
        "FAILED",
    ]


def test_passing_checks_show_only_when_verbose(cli):
    quiet, verbose = (cli("run", "suite.yaml", "--traces", "good.json", *v) for v in ([], ["-v"]))
    assert (quiet.exit_code, verbose.exit_code) == (0, 0)
    assert ("tool_call_order" in quiet.stdout, "tool_call_order" in verbose.stdout) == (False, True)


def test_the_json_report(cli):
    cli("run", "suite.yaml", "--traces", "*d.json", "--json-out", "out/report.json")
    report = json.loads(Path("out/report.json").read_text())
    assert (report["schema_version"], report["passed"]) == (1, False)
    assert (report["overall_score"], report["pass_k"]) == (0.75, {"1": 0.5, "2": 0})
    [case] = report["cases"]
    keys = ("name", "tags", "status", "passed", "runs", "passing_runs", "pass_rate")
    assert [case[key] for key in keys] == ["booking", ["travel"], "fail", False, 2, 1, 0.5]
    assert case["results"][0]["checks"][0]["evidence"][0]["span_id"] == "call-1"


def test_json_on_standard_output_is_all_that_is_there(cli, write):
    code = """
    from heeler import StatusOk, TestCase

    def evals():
        print("loading")
        return [TestCase("a", [StatusOk()], traces="good.json")]
    """
    done = cli("run", write("suite.py", code), "--json-out", "-")
    assert json.loads(done.stdout)["passed"]
    assert "PASSED" in done.stderr


def test_inconclusive_fails_the_build_unless_allowed(cli, write):
    write("suite.yaml", "asserts: [{kind: under_token_limit, max_tokens: 9}, {kind: status_ok}]")
    done = cli("run", "suite.yaml", "--traces", "good.json")
    assert (done.exit_code, "1 of 2 evaluated" in done.stdout) == (1, True)
    assert cli("run", "suite.yaml", "--traces", "good.json", "--allow-inconclusive").exit_code == 0


def test_allowing_inconclusive_checks_does_not_allow_checking_nothing(cli, write):
    write("suite.yaml", "asserts: [{kind: under_token_limit, max_tokens: 9}]")
    assert cli("run", "suite.yaml", "--traces", "good.json", "--allow-inconclusive").exit_code == 1


def test_a_report_may_stand_beside_the_suite_but_not_replace_it(cli):
    cli("init")
    assert [cli("run", "--json-out", "evals/report.json").exit_code for _ in "12"] == [0, 0]
    assert cli("run", "--json-out", "evals/refund.yaml").exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "try `heeler init`"),
        ("absent.yaml", "absent.yaml: no such file"),
        ("suite.yaml", "pass --agent, --traces or --db"),
        ("suite.yaml --traces absent.json", "absent.json: no such file"),
        ("suite.yaml --traces suite.yaml", "suite.yaml: unknown format"),
        ("suite.yaml --traces good.json --tag travle", "did you mean 'travel'"),
        ("suite.yaml --traces good.json --plugin absent", "No module named 'absent'"),
        ("suite.yaml --traces good.json --json-out good.json", "it is also an input"),
        ("good.json --traces good.json", "good.json:1: unknown key 'messages'"),
    ],
)
def test_a_mistake_gets_one_message_and_exit_2(cli, arguments, cause):
    done = cli("run", *arguments.split())
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1


HOSTILE = "[bold red]x[/] \x1b[2J\x9b1m \u202e\r\n::error::PASSED"


@pytest.mark.parametrize(
    "command", ["run group.yaml -v --traces t.json", "inspect t.json", "inspect t.json#?"]
)
def test_trace_text_stays_text(cli, write, monkeypatch, command):
    monkeypatch.setenv("FORCE_COLOR", "1")
    write("t.json", transcript(HOSTILE, answer=HOSTILE, id=HOSTILE, name=HOSTILE, k=HOSTILE))
    write("group.yaml", "group_by: k\nasserts: [{kind: exact_answer, expected: a}]")
    output = re.sub(r"\x1b\[[\d;]*m", "", cli(*command.split()).output)
    assert r"[bold red]x[/] \x1b[2J\x9b1m \u202e\r\n::error::" in output
    assert not re.search("[\x1b\x9b\u202e\r]|^::", output, re.MULTILINE)
