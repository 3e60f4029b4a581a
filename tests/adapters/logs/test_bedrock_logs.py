"""Bedrock's logs. fixtures/recorder/bedrock_logs_runs.py made the files.

Only the service writes invocation logs and batches, so recorded bodies are put in their layout.
"""

import json

import pytest

import heeler as h
from helpers.log_files import (
    ANSWER,
    FIXTURES,
    QUESTION,
    TOOLS,
    WHOLE_RUN,
    facts,
    format_of,
    lines,
    model_calls,
    records,
)

NOVA = "us.amazon.nova-lite-v1:0"
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
EXCHANGES = records("bedrock/exchanges.jsonl")


def invocation(request, response, model=NOVA, number=0, **fields):
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": f"2026-10-01T09:30:{number:02}Z",
        "identity": {"arn": "arn:aws:iam::111122223333:user/planner"},
        "requestId": f"request-{number}",
        "modelId": model,
        "input": {"inputBodyJson": request, "inputTokenCount": 20},
        "output": {"outputBodyJson": response, "outputTokenCount": 5},
    } | fields


def invocations(name, model):
    pairs = enumerate(records(name))
    return [invocation(line["request"], line["response"], model, n) for n, line in pairs]


@pytest.mark.parametrize(("name", "tokens"), [("exchanges.jsonl", 1508), ("messages.json", None)])
def test_every_form_gives_the_same_run(name, tokens):
    [trace] = h.load(path := FIXTURES / "bedrock" / name)
    assert (facts(trace), trace.total_tokens, format_of(path)) == (WHOLE_RUN, tokens, "bedrock")
    assert "tool_errors" not in trace.gaps


def test_a_request_gives_its_model_and_tools():
    [trace] = h.convert(EXCHANGES)
    assert {(call.provider, call.model) for call in model_calls(trace)} == {("aws.bedrock", NOVA)}
    assert (trace.tools_offered, trace.input_tokens) == (TOOLS, 1354)
    assert h.UnderCostLimit(0.01).score(trace).passed


def test_a_failed_request_ends_its_run():
    [trace] = h.load(FIXTURES / "bedrock/crash_exchanges.jsonl")
    assert (trace.status, trace.error) == ("error", "scripted failure")
    assert [call.name for call in trace.tool_calls] == ["get_time"]


def test_stream_events_give_parallel_calls_and_usage(write):
    events = records("bedrock/stream_events.jsonl")
    traces = list(h.load(path := write("log.jsonl", lines(events * 2))))
    found = [([call.arguments for call in t.tool_calls], t.total_tokens) for t in traces]
    assert found == [([{"to": "LIS"}, {"to": "OPO"}], 344)] * 2
    assert format_of(path) == "bedrock"


def test_a_stream_that_is_cut_off_or_fails():
    events = records("bedrock/stream_events.jsonl")[:3]
    [cut] = h.convert(events)
    assert (cut.status, "steps" in cut.gaps) == ("incomplete", True)
    [failed] = h.convert([*events, {"throttlingException": {"message": "slow down"}}])
    assert (failed.status, failed.error) == ("error", "throttlingException: slow down")


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("bedrock/exchanges.jsonl", NOVA),
        ("anthropic/api/standard_exchanges.jsonl", CLAUDE),
        ("openai/requests.jsonl", "openai.gpt-oss-120b-1:0"),
    ],
)
@pytest.mark.parametrize(
    "layout",
    [
        lines,
        lambda log: lines({"timestamp": 1, "message": json.dumps(entry)} for entry in log),
        lambda log: json.dumps({"events": [{"message": json.dumps(entry)} for entry in log]}),
    ],
    ids=["S3", "CloudWatch events", "CloudWatch page"],
)
def test_an_invocation_log_may_hold_any_providers_bodies(name, model, layout, write):
    arn = f"arn:aws:bedrock:us-east-1:111122223333:inference-profile/{model}"
    [trace] = h.load(path := write("log", layout(invocations(name, arn)[::-1])))
    assert (facts(trace), trace.total_tokens, format_of(path)) == (WHOLE_RUN, 1508, "bedrock")
    assert {call.model for call in model_calls(trace)} == {model}
    assert trace.started_at is not None


def test_a_streamed_invocation_lists_its_events():
    events = records("anthropic/api/stream_events.jsonl")
    request = {"messages": [{"role": "user", "content": QUESTION}]}
    [trace] = h.convert(invocation(request, events, CLAUDE, requestMetadata={"session_id": "s"}))
    assert (len(trace.tool_calls), trace.total_tokens, trace.session_id) == (2, 344, "s")


@pytest.mark.parametrize(
    ("request_body", "response"),
    [
        ({"prompt": "Where?"}, {"generation": "Rome.", "stop_reason": "stop"}),
        ({"inputText": "Where?"}, {"results": [{"outputText": "Rome."}]}),
        ({"prompt": "Where?"}, {"outputs": [{"text": "Rome."}]}),
        ({"message": "Where?"}, {"text": "Rome."}),
        ({"prompt": "Where?"}, [{"completion": "Ro"}, {"completion": "me."}]),
    ],
)
def test_a_model_that_takes_and_returns_text(request_body, response):
    [trace] = h.convert(invocation(request_body, response))
    assert (facts(trace), trace.total_tokens) == (("ok", "Where?", "Rome.", [], None), 25)


@pytest.mark.parametrize(
    "entry",
    [
        invocation({"message": "Go", "tools": [{"name": "pay"}]}, {"text": "", "tool_calls": [{}]}),
        invocation(EXCHANGES[0]["request"], {"reply": "in no known form"}),
        invocation(EXCHANGES[0]["request"], None),
        invocation(None, EXCHANGES[-1]["response"], input={"inputBodyS3Path": "s3://logs/1.gz"}),
        invocation(None, None),
    ],
)
def test_a_body_that_is_missing_or_unknown_cannot_clear_a_tool(entry):
    [trace] = h.convert(entry)
    assert h.AvoidedTools(["pay"]).score(trace).status == "inconclusive"


def test_a_throttled_request_is_a_retry_and_an_embedding_is_no_run():
    log = invocations("bedrock/exchanges.jsonl", NOVA)
    log.insert(1, log[1] | {"output": {}, "errorCode": "ThrottlingException"})
    log.insert(
        0, invocation({"inputText": "Oslo"}, {"embedding": [0.1]}, "amazon.titan-embed-text")
    )
    [trace] = h.convert(log)
    assert (trace.status, trace.num_retries, len(trace.tool_calls)) == ("ok", 2, 4)


def test_a_batchs_output_has_each_request():
    request = EXCHANGES[0]["request"]
    response = EXCHANGES[-1]["response"]
    error = {"errorCode": 400, "errorMessage": "too long"}
    done, failed = h.convert(
        [
            {"recordId": "a", "modelInput": request, "modelOutput": response},
            {"recordId": "b", "modelInput": request, "error": error},
        ]
    )
    assert (done.id, done.input, done.output) == ("a", QUESTION, ANSWER)
    assert (failed.id, failed.status, "too long" in failed.error) == ("b", "error", True)
    assert model_calls(done)[0].usage.price_context == {"processing": "batch"}


def test_a_batchs_input_adds_no_run_to_its_output(write, tmp_path):
    row = {"recordId": "a", "modelInput": EXCHANGES[0]["request"]}
    write("batch/in.jsonl", row)
    write("batch/in.jsonl.out", row | {"modelOutput": EXCHANGES[-1]["response"]})
    assert [trace.output for trace in h.load(tmp_path / "batch")] == [ANSWER]
