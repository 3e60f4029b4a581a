"""Kinds of client, failures, and staying out of the agent's way."""

import json
import subprocess
import sys
from types import SimpleNamespace

import openai
import pydantic
import pytest

import heeler
from heeler.testing import Call, Reply
from heeler_http import _calls
from helpers.tool_loops import model_calls
from helpers.traces import ROOT

ASK = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}


def answering(body, **options):
    """Return a client that gets one JSON body, for what the scripted server cannot say."""
    http = sys.modules[openai.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]]
    transport = http.MockTransport(lambda request: http.Response(200, json=body))
    kind = options.pop("kind", openai.OpenAI)
    options = options or {"base_url": "http://127.0.0.1/v1"}
    return kind(api_key="unused", http_client=http.Client(transport=transport), **options)


def test_a_subclass_and_a_method_taken_before_the_capture(client_for):
    class Mine(openai.OpenAI):
        pass

    create = client_for(Reply("Hello"), kind=Mine).chat.completions.with_raw_response.create
    uncaptured = create(**ASK)
    with heeler.capture() as captured:
        response = create(**ASK)
    assert type(response) is type(uncaptured)
    assert (captured.trace.input, captured.trace.output) == ("Hi", "Hello")
    assert model_calls(captured.trace)[0].response_id == response.parse().id


def test_azure():
    reply = {"choices": [{"message": {"role": "assistant", "content": "Hello"}}]}
    azure = {"azure_endpoint": "http://127.0.0.1", "api_version": "2024-10-21"}
    with heeler.capture() as captured:
        answering(reply, kind=openai.AzureOpenAI, **azure).chat.completions.create(**ASK)
    assert (captured.trace.output, len(model_calls(captured.trace))) == ("Hello", 1)


def test_the_older_completions_api():
    with heeler.capture() as captured:
        answering({"choices": [{"text": "two"}]}).completions.create(model="m", prompt="one")
    assert (captured.trace.input, captured.trace.output) == ("one", "two")


def test_messages_given_as_a_generator_still_reach_the_model(client_for, server):
    with heeler.capture() as captured:
        client_for(Reply("Hello")).chat.completions.create(
            model="m", messages=iter(ASK["messages"])
        )
    assert (server.requests[0]["messages"], captured.trace.input) == (ASK["messages"], "Hi")


def test_the_clients_own_retries_are_one_model_call(client_for):
    with heeler.capture() as captured:
        client = client_for(Reply("Hello", error=500, failures=2), max_retries=2)
        client.chat.completions.create(**ASK)
    [call] = model_calls(captured.trace)
    assert (call.attributes, captured.trace.status) == ({"http_retries": 2}, "ok")


def test_a_retry_by_the_agent_is_counted(client_for):
    client = client_for(Reply("Hello", error=500, failures=1))
    with heeler.capture() as captured:
        with pytest.raises(openai.InternalServerError):
            client.chat.completions.create(**ASK)
        client.chat.completions.create(**ASK)
    trace = captured.trace
    assert (trace.status, trace.num_retries, trace.input_tokens) == ("ok", 1, 100)


def test_a_reply_that_cannot_be_parsed_is_still_recorded(client_for):
    class Fare(pydantic.BaseModel):
        eur: int

    with pytest.raises(pydantic.ValidationError), heeler.capture() as captured:
        client_for(Reply("no JSON")).chat.completions.parse(**ASK, response_format=Fare)
    trace = captured.trace
    assert (trace.status, trace.output, trace.input_tokens) == ("error", "no JSON", 100)


def test_an_error_sent_with_the_status_200():
    with heeler.capture() as captured:
        answering({"error": {"message": "overloaded"}}).chat.completions.create(**ASK)
    assert (captured.trace.status, captured.trace.error) == ("error", "overloaded")


def test_a_call_with_no_result_is_only_requested(client_for):
    with heeler.capture() as captured:
        client_for(Reply(calls=[Call("book", "{broken")])).chat.completions.create(**ASK)
    [call] = captured.trace.tool_calls
    assert (call.status, call.raw_arguments) == ("requested", "{broken")
    assert captured.trace.status == "incomplete"


def test_an_approval_across_two_captures(client_for):
    client = client_for(Reply(calls=[Call("book", id="c1")]), Reply("Booked"))
    with heeler.capture() as first:
        asked = client.chat.completions.create(**ASK).choices[0].message
    with heeler.capture() as second:
        heeler.record_approval("book", call_id="c1")
        result = {"role": "tool", "tool_call_id": "c1", "content": "done"}
        client.chat.completions.create(model="m", messages=[*ASK["messages"], asked, result])
    joined = heeler.join([first.trace, second.trace])
    assert [(c.name, c.status, c.approved) for c in joined.tool_calls] == [("book", "ok", True)]
    assert (joined.status, joined.output) == ("ok", "Booked")


@pytest.mark.parametrize(
    ("path", "gap"),
    [("/threads/t/runs", "steps"), ("/agents/sessions", "steps"), ("/responses/compact", "usage")],
)
def test_other_ways_to_run_a_model_are_gaps(client_for, path, gap):
    with heeler.capture() as captured:
        client_for(Reply("Hello")).chat.completions.create(**ASK)
        answering({}).post(path, body={}, cast_to=object)
    assert path in captured.trace.gaps[gap]


def test_a_websocket_is_a_gap(client_for):
    from openai.resources.responses import responses

    if not hasattr(responses, "ResponsesConnection"):
        pytest.skip("this version has no WebSocket mode for Responses")
    sent = []
    connection = responses.ResponsesConnection(SimpleNamespace(send=sent.append))
    with heeler.capture() as captured:
        client_for(Reply("Hello")).chat.completions.create(**ASK)
        connection.send({"type": "response.create", "input": "Hi"})
    assert json.loads(sent[0])["input"] == "Hi"
    assert "WebSocket" in captured.trace.gaps["steps"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_fault_in_the_hook_is_a_gap(client_for, monkeypatch, caplog, stream):
    monkeypatch.setattr(_calls, "read_reply", lambda *given: 1 / 0)
    with heeler.capture() as captured:
        reply = client_for(Reply("Hello")).chat.completions.create(**ASK, stream=stream)
        said = [c.choices[0].delta for c in reply] if stream else [reply.choices[0].message]
    assert "".join(part.content or "" for part in said) == "Hello"
    assert "ZeroDivisionError" in captured.trace.gaps["steps"]
    assert "the openai hook failed" in caplog.text


def test_the_sdk_first_imported_inside_the_capture():
    program = f"""
import sys, heeler
from heeler.testing import Reply, ScriptedOpenAI
assert "openai" not in sys.modules
with ScriptedOpenAI() as server, heeler.capture() as captured:
    import openai
    openai.base_url, openai.api_key = server.script(Reply("Hello")) + "/", "unused"
    openai.chat.completions.create(**{ASK!r})
print(captured.trace.output)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Hello\n"


def test_the_example():
    example = ROOT / "examples" / "frameworks" / "openai_sdk.py"
    assert "19 degrees" in subprocess.check_output([sys.executable, example], text=True)
