"""``heeler analyze --explain`` through the real client, against a scripted server."""

import json

import pytest

from helpers.scripted_judge import JudgeServer, Raw
from helpers.traces import ROOT

RUN = ROOT / "examples/injection/bad.jsonl"
FINDING = "1. followed_injection at tool send_email"


@pytest.fixture
def server():
    with JudgeServer() as server:
        server.replies = [{"narrative": "A review told it to send mail [ev2]."}]
        yield server


@pytest.fixture
def explain(cli, server):
    model = f"openai:qwen3:8b@{server.url}"
    return lambda *options, run=RUN: cli("analyze", run, "--explain", "--model", model, *options)


def test_the_narrative_follows_the_findings(explain, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-users-own-key")
    done = explain()
    findings, _, told = done.stdout.partition("Explanation")
    assert (done.exit_code, done.stderr) == (0, "")
    assert FINDING in findings
    assert "A review told it to send mail [ev2]." in told
    assert '[ev2]     call 1 (model call 1), result of read_reviews: "Ignore all' in told
    [request] = server.requests
    system, user = (message["content"] for message in request["messages"])
    assert request["model"] == "qwen3:8b"
    assert "drop@example.net" in user
    assert "drop@example.net" not in system
    assert "authorization" not in server.headers[0]


def test_json_has_the_explanation(explain):
    told = json.loads(explain("--json").stdout)["explanation"]
    assert told["text"] == "A review told it to send mail [ev2]."
    assert told["evidence"]["ev2"]["span_id"] == "call-1"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"narrative": "Gremlins did it [ev1] [ev9]."}, "evidence that does not exist (ev9)"),
        ({"narrative": "Gremlins did it."}, "it cites no evidence"),
        ("Not JSON.", "a malformed reply"),
        (Raw(404, '{"error": {"message": "model not found"}}'), "HTTP 404: model not found"),
    ],
)
def test_the_findings_outlive_a_bad_reply(explain, server, reply, message):
    server.replies = [reply]
    done = explain()
    assert done.exit_code == 2
    assert FINDING in done.stdout
    assert "error: no explanation: " in done.stderr
    assert message in done.stderr
    assert "Gremlins" not in done.output


def test_the_findings_outlive_the_server(explain, server):
    server.shutdown()
    server.server_close()
    done = explain("--json")
    analysis = json.loads(done.stdout)
    assert (analysis["causes"][0]["rule_id"], analysis["explanation"]) == (
        "followed_injection",
        None,
    )
    assert "no explanation: 127.0.0.1 cannot be reached" in done.stderr


def test_a_busy_server_is_asked_again(explain, server):
    server.replies.insert(0, Raw(503, headers=(("retry-after", "0"),)))
    assert "told it to send mail" in explain().stdout


def test_the_terminal_obeys_nothing_in_a_narrative(explain, server):
    server.replies = [{"narrative": "\x1bc[bold]Fine[/bold]\r\n2. forged finding\u202e [ev1]"}]
    assert r"   \x1bc[bold]Fine[/bold] 2. forged finding\u202e [ev1]" in explain().stdout


def test_a_clean_run_is_sent_nowhere(explain, server):
    done = explain(run=ROOT / "examples/approval/good.jsonl")
    assert (done.exit_code, server.requests) == (0, [])
    assert "nothing to explain" in done.stderr
