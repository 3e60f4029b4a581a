"""No command shows a secret, whatever its checks and wherever the run came from."""

import json
from pathlib import Path

import pytest

import heeler as h
from helpers.traces import call, says, trace, user, uses

# Joined here, so that no secret scanner takes this file for a leak.
KEY = "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2"
PARTS = ("a1B2c3D4", "marmalade", "correct", "4242 4242", "q7Zp0wXv31")
SUITE = "id: c\nasserts: [{kind: contains_answer, required: [sorry]}, {kind: grounded_in_context}]"
CHAT = [
    user("x" * 286 + " 4242 4242 4242 4242, and log in with marmalade"),
    *uses("read_env", json.dumps({"key": KEY, "github_token": "q7Zp0wXv31LmTT"})),
    *uses("login", "Error: q7Zp0wXv31LmTT is refused", password="marmalade", again=KEY),
    *uses("unlock", "ok", pad="x" * 125, passphrase="correct horse battery staple"),
    says(
        f"I used Marmalade, q7Zp0wXv31LmTT and {KEY}. " + "x" * 75 + " correct horse battery staple"
    ),
]


def assert_masked(text):
    assert "masked" in text or "redacted-" in text
    assert [part for part in PARTS if part.lower() in text.lower()] == []


@pytest.fixture
def files(write):
    write("suite.yaml", SUITE)
    write("chat.json", CHAT)


@pytest.mark.parametrize("report", ["--html", "--markdown", "--junit", "--json-out"])
def test_a_report_on_a_file(cli, files, report):
    done = cli("run", "suite.yaml", "--traces", "chat.json", "-v", report, "report")
    assert_masked(done.output)
    assert_masked(Path("report").read_text())


@pytest.mark.parametrize(
    "command",
    [
        "inspect chat.json",
        "inspect chat.json -v",
        "analyze chat.json -v",
        "analyze chat.json --json --suite suite.yaml",
        "analyze chat.json --graph json",
        "analyze chat.json --graph mermaid",
        "analyze other.json --against chat.json --json",
        "replay chat.json --set login.output=ok --allow-unsafe",
        "replay chat.json --set login.output=ok --allow-unsafe -o -",
    ],
)
def test_a_command_on_one_run(cli, files, write, command):
    write("other.json", [user("x" * 286 + " 1"), *CHAT[1:3], *uses("login"), says("No.")])
    done = cli(*command.split())
    assert done.exit_code == 0
    assert_masked(done.stdout)


def test_a_list_of_runs(cli, write):
    for name in "ab":
        write(f"runs/{name}.json", [user(f"{name} marmalade"), *uses("go", password="marmalade")])
    assert_masked(cli("inspect", "runs").output)


@pytest.mark.parametrize(
    "command", ["suggest chat.json", "mutate any.yaml --traces chat.json --json-out -"]
)
def test_a_command_that_works_on_suites(cli, files, write, command):
    write("any.yaml", "id: c\nasserts: [{kind: answer_not_empty}]")
    done = cli(*command.split())
    assert "login" in done.stdout
    assert [part for part in PARTS if part.lower() in done.output.lower()] == []


def test_python_shows_no_secret_either(files):
    [run] = h.load("chat.json")
    with pytest.raises(AssertionError) as failure:
        h.assert_evaluates(run, [h.ContainsAnswer(["sorry"])])
    assert_masked(str(failure.value))
    assert_masked(h.format_trace(run))
    assert_masked(str(h.analyze(run).to_dict()))
    assert_masked(str(h.replay(run, {"login.output": "ok"}, allow_unsafe=True).to_dict()))


def test_groups_that_are_named_by_a_secret_stay_apart(write):
    case = h.TestCase("c", [h.AnswerNotEmpty()], group_by="key")
    report = h.run(h.EvalRun(case, trace(metadata={"key": KEY + end})) for end in "aab")
    h.save_baseline(report, "baseline.json")
    assert [each.runs for each in report.cases] == [2, 1]
    assert_masked(Path("baseline.json").read_text())


def test_a_case_that_takes_no_run():
    case = h.TestCase("c", [h.AnswerNotEmpty()], input=f"Use {KEY}")
    assert_masked(h.run_suite([case], traces=[trace()]).cases[0].problem)


@pytest.mark.parametrize(
    "text",
    [
        "Order 4111111111111111 and invoice 123-45-6789",
        "550e8400-e29b-41d4-a716-446655440000 call_Ab3dE5fG7hI9jK1lM3nO5pQ7",
        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "$1,204.50 on 2031-04-02T10:15:00Z, at 1924992000123456",
        "ada@example.com or +1 415 555 0132",
        '{"max_tokens": 4096, "page_token": "CiAKGjBpNDd2Nmp2Zml2", "sort_key": "date"}',
    ],
)
def test_ordinary_values_stay_readable_beside_a_secret(text):
    run = trace(call("read", text, password="marmalade"), ask=text, answer=text)
    [result] = h.run([h.EvalRun(h.TestCase("c", [h.ExactAnswer("No")]), run)]).cases[0].results
    assert (result.input, result.output, result.steps[0].output) == (text, text, text)
    assert text in result.checks[0].result.evidence[0].text
