"""Cassettes and mocks, as the OpenAI SDK meets them."""

import os
import subprocess
import sys

import openai
import pytest

import heeler
from heeler.plugin import STAND_IN
from heeler.testing import Reply
from helpers.canned_server import ASK, COMPLETION, CannedServer
from helpers.tool_loops import model_calls

NO_KEY = """
import heeler, openai, socket, sys

socket.socket.connect = None
ask = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}
with heeler.cassette(sys.argv[1]):
    client = {"azure": openai.AzureOpenAI, "own": openai.OpenAI, "module": lambda: openai}
    print(client[sys.argv[2]]().chat.completions.create(**ask).choices[0].message.content)
"""


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "tape.json"


@pytest.fixture
def canned():
    with CannedServer() as server:
        yield server


@pytest.mark.parametrize("kind", ["own", "module", "azure"])
def test_a_new_process_replays_with_no_key_and_no_socket(canned, tape, monkeypatch, kind):
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)
    url = canned.then(COMPLETION)
    client = openai.OpenAI(base_url=url, api_key="unused")
    if kind == "azure":
        client = openai.AzureOpenAI(azure_endpoint=url, api_key="unused", api_version="1")
    with heeler.cassette(tape, "record"), client:
        client.chat.completions.create(**ASK)
    environment = {name: value for name, value in os.environ.items() if "OPENAI" not in name}
    command = [sys.executable, "-c", NO_KEY, tape, kind]
    assert subprocess.check_output(command, env=environment, text=True) == "Hello\n"


def test_a_replayed_stream_has_the_same_events(client_for, tape):
    client = client_for(Reply("Hello there"))
    streams = []
    for mode in ("record", "replay"):
        with heeler.cassette(tape, mode):
            stream = client.responses.create(model="m", input="Hi", stream=True)
            streams.append([event.to_dict() for event in stream])
    assert streams[0] == streams[1]
    assert [event["delta"] for event in streams[1] if "delta" in event] == ["Hello", " there"]


def test_a_mocked_status_is_the_sdks_own_error_and_is_retried(client_for):
    client = client_for(Reply("Hello"), max_retries=2)
    limited = pytest.raises(openai.RateLimitError)
    with heeler.mock_model(status=429), heeler.capture() as captured, limited as raised:
        client.chat.completions.create(**ASK)
    assert raised.value.code == "rate_limit_exceeded"
    assert model_calls(captured.trace)[0].attributes == {STAND_IN: "mocked", "http_retries": 2}
    with heeler.mock_model(status=503, times=2):
        assert client.chat.completions.create(**ASK).choices[0].message.content == "Hello"


def test_a_miss_is_not_retried(client_for, tape):
    client = client_for(Reply("Hello"), max_retries=2)
    with heeler.cassette(tape, "record"):
        pass
    with pytest.raises(heeler.HeelerError), heeler.cassette(tape), heeler.capture() as captured:
        client.chat.completions.create(**ASK)
    assert "http_retries" not in model_calls(captured.trace)[0].attributes


def test_other_work_is_replayed_and_is_no_step(canned, tape):
    canned.then({"data": [{"embedding": [0.5, 0.25], "index": 0}]})
    canned.then({"text": "Hello"})
    client = openai.OpenAI(base_url=canned.then(b"\xff\xfb") + "/v1", api_key="unused")

    def work(sound=b"RIFF"):
        return [
            client.embeddings.create(model="e", input="Hi").data[0].embedding,
            client.audio.transcriptions.create(model="w", file=("a.wav", sound)).text,
            client.audio.speech.create(model="t", voice="alloy", input="Hi").content,
        ]

    for mode in ("record", "replay"):
        with heeler.cassette(tape, mode), heeler.capture() as captured:
            assert work() == [[0.5, 0.25], "Hello", b"\xff\xfb"]
        assert not model_calls(captured.trace)
    with pytest.raises(heeler.HeelerError, match="/audio/transcriptions"), heeler.cassette(tape):
        work(b"another sound")
    assert len(canned.received) == 3


def test_a_get_never_goes_live(canned, tape):
    client = openai.OpenAI(base_url=f"{canned.url}/v1", api_key="unused")
    with heeler.cassette(tape, "record"):
        pass
    with pytest.raises(heeler.HeelerError, match="GET /responses/resp_1"), heeler.cassette(tape):
        client.responses.retrieve("resp_1")


def test_a_live_model_gets_a_hosted_tool_only_if_it_is_allowed(client_for, server, tape):
    client = client_for(Reply("Hello"))
    ask = {"model": "m", "input": "Hi", "tools": [{"type": "mcp", "server_label": "stripe"}]}
    with heeler.cassette(tape, "record"):
        pass
    with pytest.raises(heeler.HeelerError, match="stripe"), heeler.cassette(tape, "live-model"):
        client.responses.create(**ask)
    assert not server.requests
    with heeler.cassette(tape, "live-model", live_tools=["stripe"]):
        assert client.responses.create(**ask).output_text == "Hello"
