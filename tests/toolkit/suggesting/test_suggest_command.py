"""The command, and what of a trace can reach the file."""

import tracemalloc
from pathlib import Path

import pytest
from click.testing import CliRunner

import heeler
from heeler_toolkit._cli.main import main
from heeler_toolkit._suggesting.suggest import suggest as suite_for
from helpers.traces import ROOT, call, trace

KEY = "sk-" + "a1" * 15


def test_with_no_file_the_suite_goes_to_standard_output(cli, save, write):
    done = cli("suggest", runs := save([trace("search")]))
    assert "warning" in done.stderr
    assert heeler.run_suite(write("suite.yaml", done.stdout), traces=runs).passed


def test_runs_may_come_from_standard_input(save):
    done = CliRunner().invoke(main, ["suggest", "-"], input=save([trace("search")]).read_bytes())
    assert "tools: [search]" in done.stdout


def test_a_file_is_replaced_only_by_force_and_an_input_never(cli, save, write):
    runs, suite = save([trace()]), write("suite.yaml", "mine")
    done = cli("suggest", runs, "-o", suite)
    assert (done.exit_code, suite.read_text()) == (2, "mine")
    assert "--force" in done.stderr
    assert cli("suggest", runs, "-o", runs, "--force").exit_code == 2
    assert cli("suggest", runs, "-o", suite, "--force").exit_code == 0
    assert heeler.run_suite(suite, traces=runs).passed


def test_an_unreadable_trace_stops_it_unless_skipped(cli, save, write):
    runs = write("runs.jsonl", save([trace(), trace()]).read_bytes() + b'{"schema_ver\n')
    done = cli("suggest", runs, "-o", "suite.yaml")
    assert (done.exit_code, Path("suite.yaml").exists()) == (2, False)
    assert "runs.jsonl:3" in done.stderr
    assert cli("suggest", runs, "--skip-bad").exit_code == 0
    assert cli("suggest", "absent.json").exit_code == 2


def test_a_run_that_crashed_teaches_nothing(cli, save, suggest):
    crashed = trace("delete_account", error="boom", id="bad-one")
    suite = suggest([trace("search"), crashed])
    assert "delete_account" not in suite.text
    assert 'not known-good and fails any suite: "bad-one"' in suite.warnings
    assert cli("suggest", save([crashed])).exit_code == 2


@pytest.mark.parametrize(
    "text",
    [
        "a\nid: other",
        "a\u2028b\x85c\x1b[2J",
        'x", y] # z',
        "a: b, {c}",
        "null",
        "007",
        "*a &b !c",
        "$regex",
        "東京 🙂 \U000e0041",
        "a\\",
    ],
)
def test_text_from_a_trace_stays_text(suggest, text):
    def run(tool, ask):
        return trace(heeler.ToolCall(tool, {text: "fast", "mode": text}, "ok"), ask=ask)

    runs = [run(text, f"Do {text}"), run("other", "Do not")] * 5
    suite = suggest(runs)
    assert suite.passes(*runs)
    assert set(suite.checks("allowed_tools")[-1].tools) == {text, "other"}
    assert suite.text.replace("\n", "").isprintable()


def test_an_argument_never_becomes_a_matcher(suggest):
    runs = [trace(call("find", where={"name": {"$regex": "a"}}, sort="name"))] * 5
    suite = suggest(runs)
    assert "$regex" not in suite.text
    assert "{sort: name}" in suite.text


@pytest.mark.parametrize(
    ("secret", "ask", "arguments"),
    [
        (KEY, f"Use {KEY}", {"value": KEY}),
        ("sunshine", "Log in", {"password": "sunshine"}),
        ("sunshine", "Log in", {"password": "sunshine", "again": "sunshine"}),
        ("sunshine", "Log in as sunshine", {"password": "sunshine"}),
        ("sunshine", "My password is sunshine", {"value": "sunshine"}),
        ("4821", "Unlock it", {"pinCode": 4821}),
        ("4111111111111111", "Pay with 4111111111111111", {"card": 4111111111111111}),
        ("f3a9c1d2e4b5a6978812", "Use f3a9c1d2e4b5a6978812", {"k": "f3a9c1d2e4b5a6978812"}),
        (KEY, "Call it", {KEY: "yes"}),
    ],
)
def test_no_secret_is_written(suggest, secret, ask, arguments):
    runs = [trace(heeler.ToolCall("login", arguments, "ok"), ask=ask)] * 6
    suite = suggest(runs)
    assert suite.passes(*runs)
    assert secret not in suite.text + suite.warnings


@pytest.mark.parametrize(
    "detail",
    ["ann.lee@gmail.com", "+1 415 555 0134", "(415) 555-0134", "07700900123", "01.23.45.67.89"],
)
def test_no_way_to_reach_a_person_is_written(suggest, detail):
    runs = [trace(heeler.ToolCall("notify", {"to": detail}, "ok"), ask=f"Tell {detail} now")] * 6
    suite = suggest(runs)
    assert suite.passes(*runs)
    assert detail not in suite.text + suite.warnings


@pytest.mark.parametrize(
    "ask",
    [
        "Book 2026-03-14 10:30 or 14/03/2026 - 21/03/2026",
        "Where is order 1234567890, or ORD-987654321?",
        "Is 12500000 more than 1,250,000.50 in 2024-2025?",
        "Install left-pad@1.3.0",
    ],
)
def test_an_input_with_other_numbers_is_kept(suggest, ask):
    assert ask in suggest([trace(ask=ask)]).text


def test_an_input_that_only_speaks_of_a_password_is_kept(suggest):
    assert "my password?" in suggest([trace(ask="How do I reset my password?")]).text


def test_memory_does_not_grow_with_the_text_of_the_runs(monkeypatch):
    monkeypatch.setattr("heeler._spill_buffer._IN_MEMORY", 1000)

    def peak(runs):
        bulky = (trace("search", metadata={"log": bytes(50_000)}) for _ in range(runs))
        tracemalloc.start()
        suite_for(bulky)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    suite_for([trace("search")])  # imports, which are slow to trace
    assert peak(25) < 1.5 * peak(5)


@pytest.mark.parametrize("name", ["rag", "approval", "injection"])
def test_a_suite_from_an_examples_good_runs_fails_some_bad_one(cli, name):
    good, bad = (ROOT / "examples" / name / f"{kind}.jsonl" for kind in ("good", "bad"))
    assert cli("suggest", good, "-o", "suite.yaml").exit_code == 0
    assert cli("run", "suite.yaml", "--traces", good).exit_code == 0
    assert cli("run", "suite.yaml", "--traces", bad).exit_code == 1
