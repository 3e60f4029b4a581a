"""The judge through the real clients, against a scripted server."""

import asyncio
import json
import pickle
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
from openai import AsyncOpenAI, OpenAI
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.providers.openai import OpenAIProvider

import heeler
from heeler import LLMJudge
from heeler_openai import OpenAIModel
from heeler_pydantic_ai import PydanticAIModel
from heeler_toolkit._judge import asking
from helpers.scripted_judge import NO, SILENCE, YES, JudgeServer, Raw
from helpers.traces import call, trace

KEY = "sk-the-users-own-key"
DIRECT = "openai:gpt-4o-mini"
CHAT = "openai" if version("pydantic-ai-slim") == "1.0.0" else "openai-chat"
either_client = pytest.mark.parametrize("model", [DIRECT, f"pydantic-ai:{CHAT}:gpt-4o-mini"])


@pytest.fixture(autouse=True)
def server(write, monkeypatch):
    with JudgeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.delenv("HEELER_JUDGE_CACHE", raising=False)
        yield server


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(asking, "time", SimpleNamespace(sleep=waited.append))
    return waited


def judged(model, run=None, **options):
    return LLMJudge("It books the flight.", model, **options).score(run or trace())


@either_client
def test_votes_are_cast_priced_and_cached(server, model):
    server.replies = [YES, NO, YES]
    verdict = judged(model, votes=3, temperature=0.3)
    assert verdict.passed
    cost = verdict.judging
    assert (cost.calls, cost.input_tokens, cost.output_tokens) == (3, 3000, 300)
    assert cost.estimated_usd == pytest.approx(3000 * 0.15e-6 + 300 * 0.6e-6)
    assert judged(model, votes=3, temperature=0.3).judging.cached == len(server.requests) == 3
    assert server.requests[0]["temperature"] == 0.3
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


@either_client
def test_scores_and_labels(server, model):
    server.replies = [{"reason": "Nearly.", "score": 0.6}, {"reason": "Kind.", "label": "warm"}]
    assert judged(model, passing_threshold=0.5).score == 0.6
    assert judged(model, labels=["warm", "rude"], passing_labels=["warm"]).passed


@either_client
def test_another_endpoint_does_not_share_the_cache(model, monkeypatch):
    assert judged(model).passed
    with JudgeServer() as other:
        other.replies = [NO]
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        assert judged(model).status == "fail"


@either_client
@pytest.mark.parametrize(
    "fault",
    [Raw(429), Raw(503), Raw(200, "<html>"), Raw(200, "{}"), None, "PASS", {**YES, "passed": "no"}],
    ids=str,
)
def test_a_fault_is_retried_and_then_is_an_error(server, model, fault):
    server.replies = [fault] * 4 + [YES]
    verdict = judged(model)
    assert (verdict.status, verdict.judging.calls, len(server.requests)) == ("error", 3, 3)
    assert judged(model).passed


@either_client
def test_a_server_that_never_answers_is_an_error(server, model):
    server.replies = [SILENCE]
    verdict = judged(model, timeout=0.2, retries=1)
    assert (verdict.status, verdict.judging.calls) == ("error", 2)
    assert "no reply within 0.2 s" in verdict.reason


@either_client
@pytest.mark.parametrize(
    ("status", "headers", "waited"),
    [
        (429, {"Retry-After": "7"}, [7]),
        (429, {"Retry-After-Ms": "1500", "Retry-After": "7"}, [1.5]),
        (429, {"retry-after-ms": "soon", "Retry-After": "7"}, [7]),
        (429, {"retry-after-ms": "-1", "Retry-After": "7"}, [7]),
        (429, {"retry-after-ms": "3600000"}, []),
        (400, {"X-Should-Retry": "true", "retry-after-ms": "20"}, [0.02]),
        (503, {"x-should-retry": "false", "Retry-After": "7"}, []),
    ],
    ids=str,
)
def test_the_server_says_whether_and_when_to_retry(server, model, waits, status, headers, waited):
    server.replies = [Raw(status, headers=list(headers.items())), YES]
    assert judged(model).status == ("pass" if waited else "error")
    assert (waits, len(server.requests)) == (waited, 1 + len(waited))


@either_client
def test_a_trace_that_is_too_long_is_an_error_whether_refused_or_cut(server, model):
    long = trace(call("search", "a flight to Rome, " * 200))
    server.replies = [Raw(400, '{"error": {"message": "maximum context length is 8 tokens"}}'), YES]
    assert "maximum context length" in judged(model, long).reason
    assert len(server.requests) == 1
    server.window = 4000
    assert "cut the trace" in judged(model, long).reason
    server.window = 8000
    assert judged(model, long).passed


@either_client
def test_it_works_under_an_event_loop_and_after_pickling(model):
    scorer = LLMJudge("It books the flight.", model, cache=False)

    async def score():
        return scorer.score(trace())

    verdicts = [asyncio.run(score()), scorer.score(trace()), asyncio.run(score())]
    verdicts.append(pickle.loads(pickled := pickle.dumps(scorer)).score(trace()))
    assert [(verdict.status, verdict.judging.calls) for verdict in verdicts] == [("pass", 1)] * 4
    assert KEY.encode() not in pickled


@either_client
def test_a_capture_sees_the_agents_calls_and_not_the_judges(model):
    with heeler.capture() as captured, OpenAI() as client:
        assert judged(model).passed
        client.chat.completions.create(model="agent", messages=[{"role": "user", "content": "Hi"}])
    assert [span.model for span in captured.trace.spans if span.kind == "llm"] == ["agent"]


@either_client
def test_workers_share_the_cache_and_the_bill_is_totalled(write, server, model):
    for number in range(4):
        turns = [
            {"role": "user", "content": "Book."},
            {"role": "assistant", "content": f"{number}"},
        ]
        write(f"runs/{number}.json", {"messages": turns})
    check = {"kind": "llm_judge", "criteria": "It books.", "model": model}
    write("suite.json", {"asserts": [{"kind": "all_of", "scorers": [check]}]})
    command = "-m heeler run suite.json --traces runs --workers 2 --json-out report.json"
    for calls, cached in ((4, 0), (0, 4)):
        output = subprocess.check_output([sys.executable, *command.split()], text=True)
        assert f"Judging {calls} calls, {cached} votes from the cache" in output
        report = json.loads(Path("report.json").read_text())
        assert report["judging"]["input_tokens"] == calls * 1000


def test_an_endpoint_that_a_suite_names_gets_none_of_the_users_credentials(write, monkeypatch):
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway-Key: {KEY}")
    with JudgeServer() as other:
        check = {"kind": "llm_judge", "criteria": "It books.", "model": f"openai:a:1b@{other.url}"}
        assert heeler.run_suite(write("suite.json", {"asserts": [check]}), traces=[trace()]).passed
        assert judged(OpenAIModel("b", base_url=other.url, api_key="its-own")).passed
    assert [request["model"] for request in other.requests] == ["a:1b", "b"]
    assert [headers.get("authorization") for headers in other.headers] == [None, "Bearer its-own"]
    assert KEY not in str(other.headers)


@either_client
def test_a_key_that_the_server_repeats_is_masked(server, model):
    server.replies = [Raw(401, json.dumps({"error": {"message": f"{KEY} is wrong"}}))]
    assert judged(model).reason.endswith("HTTP 401: [masked] is wrong")


def test_a_reply_that_was_cut_short_is_no_verdict(server):
    server.finish_reason = "length"
    assert "cut short" in judged(DIRECT).reason


def test_the_schema_is_strict_and_is_dropped_for_a_server_that_refuses_it(server):
    server.replies = [Raw(400, '{"error": {"message": "response_format is unavailable"}}'), YES]
    assert judged(DIRECT).passed
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (["reason", "passed"], False)
    assert "response_format" not in server.requests[1]


def test_a_pydantic_ai_model_may_be_an_object_or_a_function(server):
    def make():
        # Heeler leaves a user's own client open, so this one keeps no connection.
        client = AsyncOpenAI(base_url=server.url, default_headers={"Connection": "close"})
        return OpenAIChatModel("mine", provider=OpenAIProvider(openai_client=client))

    assert judged(PydanticAIModel(make()), cache=False).passed
    assert judged(PydanticAIModel(make), cache=False).passed
    statuses = [judged(PydanticAIModel(TestModel(custom_output_args=v))).status for v in (YES, NO)]
    assert statuses == ["pass", "fail"]


def test_stand_ins_behind_a_fallback_do_not_share_a_cached_verdict(server):
    models = [FallbackModel(TestModel(custom_output_args=v), TestModel()) for v in (YES, NO)]
    assert [judged(PydanticAIModel(model)).status for model in models] == ["pass", "fail"]


def test_an_unknown_pydantic_ai_model_is_an_error_that_names_it():
    verdict = judged("pydantic-ai:nobody:nothing")
    assert verdict.status == "error"
    assert "nobody" in verdict.reason
