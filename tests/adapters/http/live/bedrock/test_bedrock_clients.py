"""Amazon Bedrock, through boto3 and aiobotocore."""

import asyncio
import io
import json
from functools import cache

import boto3
import pytest
from aiobotocore.session import get_session
from aiobotocore.stub import AioStubber
from botocore.config import Config
from botocore.exceptions import ClientError, EventStreamError
from botocore.stub import Stubber

import heeler
from heeler.testing import Reply
from heeler_payloads import join_stream
from heeler_toolkit._conformance.wire import aws_event
from helpers.tool_loops import ConverseLoop, MessagesLoop, conformance_of, model_calls, run_example

MODEL = "us.amazon.nova-lite-v1:0"
ASK = {"modelId": MODEL, "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
STREAM = {"Content-Type": "application/vnd.amazon.eventstream"}
SESSION = boto3.Session()
ASYNC_SESSION = get_session()


@cache
def client_at(url, service="bedrock-runtime", attempts=1):
    retries = {"mode": "standard", "total_max_attempts": attempts}
    return SESSION.client(service, endpoint_url=url, config=Config(retries=retries))


def blocks_in(response):
    return response["output"]["message"]["content"]


def converse(task):
    client = client_at(task.base_url)
    return ConverseLoop(task).run(lambda request: blocks_in(client.converse(**request)))


def converse_stream(task):
    def ask(request):
        return blocks_in(join_stream(list(client.converse_stream(**request)["stream"])))

    client = client_at(task.base_url)
    return ConverseLoop(task).run(ask)


def for_invoking(request):
    return {"modelId": request.pop("model"), "body": json.dumps(request)}


def invoke(task):
    client = client_at(task.base_url)
    return MessagesLoop(task).run(
        lambda r: json.load(client.invoke_model(**for_invoking(r))["body"])
    )


def invoke_stream(task):
    def ask(request):
        pieces = client.invoke_model_with_response_stream(**for_invoking(request))["body"]
        return join_stream([json.loads(piece["chunk"]["bytes"]) for piece in pieces])

    client = client_at(task.base_url)
    return MessagesLoop(task).run(ask)


def async_driver(loop, send):
    async def drive(task):
        async with ASYNC_SESSION.create_client(
            "bedrock-runtime", endpoint_url=task.base_url, verify=False
        ) as client:
            return await loop(task).run_async(lambda request: send(client, request))

    return drive


async def async_converse(client, request):
    return blocks_in(await client.converse(**request))


async def async_invoke(client, request):
    return json.loads(await (await client.invoke_model(**for_invoking(request)))["body"].read())


async def async_stream(client, request):
    response = await client.converse_stream(**request)
    return blocks_in(join_stream([event async for event in response["stream"]]))


client_at("http://127.0.0.1")  # a session is safe on threads only once it has made a client
TestConformance = conformance_of(
    "bedrock",
    {
        "converse": converse,
        "converse-stream": converse_stream,
        "invoke": invoke,
        "invoke-stream": invoke_stream,
        "awaited": async_driver(ConverseLoop, async_converse),
        "awaited-invoke": async_driver(MessagesLoop, async_invoke),
        "awaited-stream": async_driver(ConverseLoop, async_stream),
    },
)


def test_the_clients_own_retries_are_one_model_call_with_a_price(server):
    client = client_at(server.script(Reply("Hello", error=503, failures=1)), attempts=2)
    with heeler.capture() as captured:
        client.converse(**ASK)
    [call] = model_calls(captured.trace)
    assert (call.attributes, call.model, call.provider) == ({"http_retries": 1}, MODEL, "aws")
    assert heeler.UnderCostLimit(0.001).score(captured.trace).passed


def test_an_exception_in_mid_stream_fails_the_call(canned):
    delta = {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "He"}}}
    failure = {"throttlingException": {"message": "Slow down"}}
    client = client_at(canned.then((aws_event(delta), aws_event(failure)), STREAM))
    with heeler.capture() as captured, pytest.raises(EventStreamError):
        list(client.converse_stream(**ASK)["stream"])
    trace = captured.trace
    assert (trace.status, trace.error) == ("error", "throttlingException: Slow down")


def test_a_stream_closed_early_keeps_what_was_read(canned):
    deltas = [{"contentBlockIndex": 0, "delta": {"text": text}} for text in ("He", "llo")]
    client = client_at(
        canned.then(tuple(aws_event({"contentBlockDelta": d}) for d in deltas), STREAM)
    )
    with heeler.capture() as captured:
        stream = client.converse_stream(**ASK)["stream"]
        next(iter(stream))
        stream.close()
    trace = captured.trace
    assert (trace.status, trace.output, "steps" in trace.gaps) == ("incomplete", "He", False)


ARN = "arn:aws:bedrock:us-east-1:123456789012:provisioned-model/abc"


@pytest.mark.parametrize(
    ("model", "body", "reply", "is_gap"),
    [
        ("meta.llama3-8b-instruct-v1:0", {"prompt": "Hi"}, {"generation": "Hello"}, True),
        (
            "amazon.titan-text-lite-v1",
            {"inputText": "Hi"},
            {"results": [{"outputText": "Hi"}]},
            True,
        ),
        (ARN, {"text_inputs": "Hi"}, {"generated": "Hello"}, True),
        ("amazon.titan-embed-text-v2:0", {"inputText": "Hi"}, {"embedding": [0.5]}, False),
        (ARN, {"inputText": "Hi"}, {"embedding": [0.5]}, False),
        ("cohere.rerank-v3-5:0", {"query": "Hi"}, {"results": [{"index": 0}]}, False),
        ("stability.sd3-5-large-v1:0", {"prompt": "A cat"}, {"finish_reasons": [None]}, False),
    ],
)
def test_invoking_a_model_with_another_body(server, canned, model, body, reply, is_gap):
    with heeler.capture() as captured:
        client_at(server.script(Reply("Hello"))).converse(**ASK)
        response = client_at(canned.then(reply)).invoke_model(modelId=model, body=json.dumps(body))
        assert json.load(response["body"]) == reply
    trace = captured.trace
    assert ("steps" in trace.gaps, len(model_calls(trace))) == (is_gap, 1 + is_gap)


def test_a_bedrock_agent_is_a_gap(server, canned):
    agents = client_at(canned.then(b"", STREAM), "bedrock-agent-runtime")
    with heeler.capture() as captured:
        client_at(server.script(Reply("Hello"))).converse(**ASK)
        agents.invoke_agent(agentId="a", agentAliasId="b", sessionId="cc", inputText="Refund 7")
    assert "out of sight, by Bedrock" in captured.trace.gaps["steps"]


def test_other_services_are_no_model_calls(server, canned):
    with heeler.capture() as captured:
        client_at(server.script(Reply("Hello"))).converse(**ASK)
        client_at(canned.then({}), "lambda").invoke(FunctionName="f", Payload='{"input": "Hi"}')
        knowledge = client_at(canned.then({"retrievalResults": []}), "bedrock-agent-runtime")
        knowledge.retrieve(knowledgeBaseId="0123456789", retrievalQuery={"text": "Hi"})
    assert (len(model_calls(captured.trace)), "steps" in captured.trace.gaps) == (1, False)


REFUND = {"toolUse": {"toolUseId": "c1", "name": "refund", "input": {"order": 7}}}
STUBBED = {
    "output": {"message": {"role": "assistant", "content": [REFUND]}},
    "stopReason": "tool_use",
    "usage": {"inputTokens": 5, "outputTokens": 2, "totalTokens": 7},
    "metrics": {"latencyMs": 1},
}


def test_a_stubbed_reply_is_a_model_call():
    client = client_at("http://127.0.0.1")
    with Stubber(client) as stubber, heeler.capture() as captured:
        stubber.add_client_error("converse", "ThrottlingException", http_status_code=429)
        stubber.add_response("converse", STUBBED)
        with pytest.raises(ClientError):
            client.converse(**ASK)
        assert client.converse(**ASK) == STUBBED
    trace = captured.trace
    assert [call.status for call in model_calls(trace)] == ["error", "ok"]
    assert ([call.name for call in trace.tool_calls], trace.total_tokens) == (["refund"], 7)
    assert "steps" not in trace.gaps


def test_a_stubbed_reply_that_is_awaited_is_a_model_call():
    async def ask():
        async with ASYNC_SESSION.create_client(
            "bedrock-runtime", endpoint_url="http://127.0.0.1"
        ) as client:
            with AioStubber(client) as stubber:
                stubber.add_response("converse", STUBBED)
                await client.converse(**ASK)

    with heeler.capture() as captured:
        asyncio.run(ask())
    assert [call.name for call in captured.trace.tool_calls] == ["refund"]


def test_a_stubbed_body_is_left_for_the_agent_to_read_and_is_a_gap():
    client = client_at("http://127.0.0.1")
    with Stubber(client) as stubber, heeler.capture() as captured:
        stubber.add_response("invoke_model", {"body": io.BytesIO(b"{}"), "contentType": "json"})
        assert client.invoke_model(modelId=MODEL, body='{"prompt": "Hi"}')["body"].read() == b"{}"
    assert "a form that Heeler does not read" in captured.trace.gaps["steps"]


def test_the_example():
    assert "19 degrees" in run_example("bedrock_sdk.py")


def test_a_mocked_status_is_bedrocks_own_exception(server):
    client = client_at(server.script(Reply("Hello")))
    with heeler.mock_model(status=429), pytest.raises(client.exceptions.ThrottlingException):
        client.converse(**ASK)


def test_a_replay_needs_no_credentials_and_no_region(server, tmp_path, monkeypatch):
    url = server.script(Reply("Hello"))
    with heeler.cassette(tmp_path / "tape.json", "record"):
        client_at(url).converse(**ASK)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    with heeler.cassette(tmp_path / "tape.json"):
        client = boto3.Session().client("bedrock-runtime", endpoint_url=url)
        assert blocks_in(client.converse(**ASK)) == [{"text": "Hello"}]
    assert len(server.requests) == 1
