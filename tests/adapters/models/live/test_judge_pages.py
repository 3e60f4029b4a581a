"""The code in docs/judge.md and docs/explaining.md, with a scripted server for the model."""

import pytest

from helpers.doc_blocks import block, run_shell
from helpers.scripted_judge import NO, JudgeServer
from helpers.traces import ROOT, says, user


@pytest.fixture
def server():
    with JudgeServer() as server:
        yield server


def test_the_judged_suite_gives_its_verdict_and_its_bill(write, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.delenv("HEELER_JUDGE_CACHE", raising=False)
    write("suite.yaml", block("docs/judge.md", "kind: llm_judge"))
    for number in range(4):
        write(f"runs/{number}.json", [user("Book it."), says(f"Booked seat {number}.")])
    run_shell("heeler run suite.yaml --traces runs/0.json")
    assert "states the fare" in server.requests[0]["messages"][0]["content"]

    server.replies = [NO]
    printed = run_shell("heeler run suite.yaml --traces runs  # exits 1")
    assert "1 of 4 runs passed" in printed
    assert block("docs/judge.md", "Judging") in printed


def test_a_local_model_explains_a_run(write, server):
    server.replies = [{"narrative": "A review told it to send mail [ev2]."}]
    write("run.jsonl", (ROOT / "examples/injection/bad.jsonl").read_bytes())
    _pull, command = block("docs/explaining.md", "--explain").splitlines()
    command, _ollama = command.split("@")
    assert "A review told it to send mail [ev2]." in run_shell(f"{command}@{server.url}")
    assert [request["model"] for request in server.requests] == ["qwen3:8b"]
