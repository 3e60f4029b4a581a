"""What the commands do with bad records, standard input, secrets and many runs."""

import gzip
import json
import os
import pickle
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import heeler as h
from heeler import _spill_buffer
from helpers.traces import asks, result, says, user

GOOD = json.dumps({"messages": [user("Hi"), asks("search"), result("search"), says("Done.")]})
SUITE = "{id: greet, asserts: [{kind: used_tools, required: [search]}]}"
KEY = "sk-" + "a1" * 16


def heeler(*arguments, **options):
    command = [sys.executable, "-m", "heeler", *arguments]
    return subprocess.run(command, **{"capture_output": True, **options}, check=False)


def test_a_bad_record_fails_the_run_and_the_rest_is_checked(cli, write):
    write("suite.yaml", SUITE)
    write("runs.jsonl", f"{GOOD}\n{GOOD[:40]}\n{GOOD}\n")
    command = "run", "suite.yaml", "--traces", "runs.jsonl", "--json-out", "report.json"
    done = cli(*command)
    report = json.loads(Path("report.json").read_text())
    assert (done.exit_code, report["passed"], report["cases"][0]["passing_runs"]) == (2, False, 2)
    assert [bad["where"] for bad in report["bad_records"]] == ["runs.jsonl:2"]
    assert "error: runs.jsonl:2: not valid JSON" in done.stderr
    assert "FAILED" in done.stdout

    done = cli(*command, "--skip-bad")
    assert done.exit_code == 0
    assert "warning: skipped runs.jsonl:2" in done.stderr
    assert "1 bad record: skipped" in done.stdout


def test_convert_writes_the_rest_and_does_not_exit_0(cli, write):
    write("runs.jsonl", f"{GOOD}\n{GOOD[:40]}")
    assert cli("convert", "runs.jsonl", "-o", "out.jsonl").exit_code == 2
    assert [trace.output for trace in h.load("out.jsonl")] == ["Done."]
    assert cli("convert", "runs.jsonl", "--skip-bad").exit_code == 0


def test_standard_input_may_be_compressed(write):
    write("suite.yaml", SUITE)
    done = heeler("run", "suite.yaml", "--traces", "-", input=gzip.compress(GOOD.encode()))
    assert done.returncode == 0, done.stderr
    assert b"standard input:1:" in heeler("convert", "-", input=GOOD[:40].encode()).stderr


def test_the_output_is_not_the_file_behind_standard_input(write):
    with write("runs.jsonl", GOOD).open() as runs:
        assert b"also an input" in heeler("convert", "-", "-o", "runs.jsonl", stdin=runs).stderr
    assert Path("runs.jsonl").read_text() == GOOD


def test_no_temporary_file_is_left(write):
    write("runs.gz", gzip.compress(GOOD.encode()))
    (scratch := Path("scratch")).mkdir()
    assert heeler("convert", "runs.gz", env={**os.environ, "TMPDIR": "scratch"}).returncode == 0
    assert not list(scratch.iterdir())


def test_results_that_went_to_disk_are_the_same(write, monkeypatch):
    write("runs.jsonl", f"{GOOD}\n{GOOD.replace('search', 'wipe')}\n" * 20)
    in_memory = h.run_suite(write("suite.yaml", SUITE), traces="runs.jsonl")
    monkeypatch.setattr(_spill_buffer, "_IN_MEMORY", 2000)
    on_disk = h.run_suite("suite.yaml", traces="runs.jsonl")
    assert on_disk.to_dict() == in_memory.to_dict() == pickle.loads(pickle.dumps(on_disk)).to_dict()
    runs = on_disk.cases[0].results
    assert [run.status for run in (runs[0], runs[-1], *runs[2:4])] == ["pass", "fail"] * 2
    assert runs[0].checks[0].result.evidence[0].text == "search({})"


def test_progress_shows_on_a_terminal_only(write):
    write("runs.jsonl", f"{GOOD}\n" * 3)
    write(
        "suite.py",
        """
        import time, heeler
        slow = heeler.scorer(lambda trace: time.sleep(0.3) is None)
        def evals():
            return [heeler.TestCase("slow", [slow], traces="runs.jsonl")]
        """,
    )
    assert heeler("run", "suite.py").stderr == b""
    ours, theirs = pty.openpty()
    terminal = {"stderr": theirs, "stdout": subprocess.PIPE, "capture_output": False}
    heeler("run", "suite.py", env={**os.environ, "TERM": "xterm"}, **terminal)
    os.close(theirs)
    assert b"3 runs" in os.read(ours, 1 << 16)
    os.close(ours)


def redacted(cli, write, *messages, patterns=(), **fields):
    write("run.json", {"messages": list(messages), **fields})
    options = [word for pattern in patterns for word in ("--redact-pattern", pattern)]
    assert cli("convert", "run.json", "--redact", *options, "-o", "safe.jsonl").exit_code == 0
    [trace] = h.load("safe.jsonl")
    return trace, Path("safe.jsonl").read_text()


def test_redaction_reaches_every_copy_of_a_secret(cli, write):
    trace, text = redacted(
        cli,
        write,
        user(f"My key is {KEY}, my password is correct horse, and I am ada@example.com"),
        asks("login", password="correct horse", card=4242424242424242, max_tokens=5),
        result("login", json.dumps({"headers": json.dumps({"Authorization": "Basic YWRhOnB3"})})),
        says("Signed in, ada@example.com."),
        patterns=[r"\w+@example\.com"],
        api_key="short",
    )
    for secret in (KEY, "correct horse", "4242", "YWRh", "ada@", "short"):
        assert secret not in text
    [call] = trace.tool_calls
    assert (call.name, call.status, call.arguments["max_tokens"]) == ("login", "ok", 5)
    assert "Authorization" in json.loads(json.loads(call.output)["headers"])


def test_redaction_keeps_calls_alike_or_not(cli, write):
    keys = (KEY, KEY + "b", KEY)
    steps = [message for key in keys for message in (asks("get", key=key), result("get"))]
    trace, _ = redacted(cli, write, user("Hi"), *steps, says("Done."))
    first, second, third = (call.arguments["key"] for call in trace.tool_calls)
    assert first == third != second


def test_a_leak_does_not_pass_for_having_been_redacted(cli, write):
    trace, _ = redacted(cli, write, user("Hi"), says(f"It is {KEY}"))
    assert h.NoSensitiveDataLeaked().score(trace).status == "fail"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--redact-pattern (", "--redact-pattern"),
        ("--workers 0", "1 or more"),
        ("--workers 2 --scheduler x", "not both"),
        ("--from openai --map m.yaml", "not both"),
    ],
)
def test_bad_options_are_named(cli, write, options, message):
    done = cli("convert", write("run.json", GOOD), *options.split())
    assert done.exit_code == 2
    assert message in done.stderr
