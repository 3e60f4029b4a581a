"""Which requests a cassette answers, and what their clients get. All is sent with urllib."""

import base64
import json
import random
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from contextlib import suppress

import pytest

import heeler
from heeler.plugin import STAND_IN
from heeler_http import _standing_in
from heeler_http._destinations import Outgoing, describe
from heeler_http._keys import replay_environment
from helpers.canned_server import ASK, COMPLETION, EVENTS, events
from helpers.tool_loops import model_calls

CHAT = "/v1/chat/completions"


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "tape.json"


def post(url, body):
    try:
        response = urllib.request.urlopen(url, json.dumps(body).encode())
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.headers, response.read()


def asking(words):
    return ASK | {"messages": [{"role": "user", "content": words}]}


def streamed(text):
    bits = [text[start : start + 7] for start in range(0, len(text), 7)]
    return events(*({"choices": [{"delta": {"content": bit}}]} for bit in bits), "[DONE]")


def text_in(stream):
    pieces = [json.loads(line[6:]) for line in stream.splitlines() if line.startswith(b"data: {")]
    return "".join(piece["choices"][0]["delta"]["content"] for piece in pieces)


def described(url, body=None):
    content = b"" if body is None else json.dumps(body).encode()
    return describe(Outgoing("GET" if body is None else "POST", url, content))


VERTEX = "https://europe-west4-aiplatform.googleapis.com/v1/projects/p/locations/europe-west4"
ARN = "arn%3Aaws%3Abedrock%3Aeu-west-1%3A123%3Ainference-profile%2Fnova"
EMBED = {"model": "m", "input": "Hi"}


@pytest.mark.parametrize(
    ("url", "body", "address", "is_step"),
    [
        ("https://gw.example/team/v1/chat/completions?key=k", ASK, "/chat/completions", True),
        ("https://a.openai.azure.com/openai/responses", EMBED, "/responses", True),
        ("https://api.anthropic.com/v1/messages", ASK, "/messages", True),
        (f"{VERTEX}/publishers/google/models/g:generateContent", {}, "/g:generateContent", True),
        (f"https://x/model/{ARN}/converse", {}, "/model/inference-profile/nova/converse", True),
        ("http://localhost/api/generate", {"model": "m", "prompt": "Hi"}, "/api/generate", True),
        ("https://gw.example/team/ask", ASK, "/ask", True),
        ("https://agent.example/runs/wait", {"assistant_id": "a"}, "/runs/wait", True),
        ("https://gw.example/team/embeddings", EMBED, "/embeddings", False),
        ("https://api.cohere.com/v2/rerank", {"model": "m", "query": "Hi"}, "/rerank", False),
        ("https://api.anthropic.com/v1/messages/count_tokens", ASK, "/count_tokens", False),
        ("https://api.openai.com/v1/moderations", {"input": "Hi"}, "/moderations", False),
        ("https://api.openai.com/v1/responses/resp_1", None, "GET /responses/resp_1", False),
        (f"{VERTEX}/publishers/google/models/e:predict", {"a": 1}, "/models/e:predict", False),
        ("https://x/model/embed/invoke", {"inputText": "Hi"}, "/model/embed/invoke", False),
    ],
)
def test_what_needs_a_cassette(url, body, address, is_step):
    request = described(url, body)
    assert (request.address, request.is_step, request.is_certain) == (address, is_step, True)


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("https://api.openai.com/v1/traces/ingest", {"data": []}),
        ("https://api.anthropic.com/v1/oauth/token", {"assertion": "a"}),
        ("https://oauth2.googleapis.com/token", {"assertion": "a"}),
        ("https://gmail.googleapis.com/gmail/v1/users/me/messages", None),
        ("https://openai.com/news", None),
        ("https://logs.example/v1/logs", ASK),
        ("https://logs.example/save", ASK | {"response": "Hello"}),
        ("https://shop.example/cars", {"model": "Corolla"}),
    ],
)
def test_what_is_left_alone(url, body):
    assert described(url, body) is None


def test_the_real_response_is_passed_on_and_no_header_host_or_query_is_stored(canned, tape):
    url = canned.then(COMPLETION, {"X-Request-Id": "req_77"}, 201) + CHAT + "?tenant=acme"
    with heeler.cassette(tape, "record"), heeler.capture() as captured:
        status, headers, _ = post(url, ASK)
    assert (status, headers["X-Request-Id"]) == (201, "req_77")
    assert STAND_IN not in model_calls(captured.trace)[0].attributes
    assert not [word for word in ("req_77", "127.0.0.1", "acme") if word in tape.read_text()]


def test_a_miss_reaches_the_client_as_a_bad_request(canned, tape):
    url = canned.then(COMPLETION) + CHAT
    with heeler.cassette(tape, "record"):
        post(url, ASK)
    with pytest.raises(heeler.HeelerError, match="Goodbye"), heeler.cassette(tape):
        status, _, content = post(url, asking("Goodbye"))
    assert (status, len(canned.received)) == (400, 1)
    assert "not in the cassette" in json.loads(content)["error"]["message"]


def test_a_secret_that_is_split_over_events_is_masked(canned, tape):
    secret = "sk-proj-" + "a1B2c3D4e5" * 5
    url = canned.then(streamed(f"The key is {secret} now."), EVENTS) + CHAT
    with heeler.cassette(tape, "record"):
        post(url, ASK)
    with heeler.cassette(tape):
        text = text_in(post(url, ASK)[2])
    assert "a1B2" not in tape.read_text() + text
    assert text.startswith("The key is ")
    assert text.endswith(" now.")


def test_a_uuid_that_is_split_over_events_is_that_of_the_run(canned, tape):
    with heeler.cassette(tape, "record"):
        ticket = uuid.uuid4()
        url = canned.then(streamed(f"Closed {ticket}."), EVENTS) + CHAT
        post(url, asking(f"Close {ticket}"))
    with heeler.cassette(tape):
        ticket = uuid.uuid4()
        assert text_in(post(url, asking(f"Close {ticket}"))[2]) == f"Closed {ticket}."


def test_a_providers_opaque_values_come_back_whole(canned, tape):
    noise = base64.b64encode(random.Random(1).randbytes(3000)).decode()
    fields = {"signature": noise[:400], "thoughtSignature": noise[400:800], "embedding": noise}
    reply = COMPLETION | fields | {"encrypted_content": f"gAAAAAB{noise[800:]}"}
    url = canned.then(reply) + CHAT
    with heeler.cassette(tape, "record"):
        post(url, ASK)
    with heeler.cassette(tape):
        assert json.loads(post(url, ASK)[2]) == reply


def test_a_damaged_reply_is_raised_from_the_block(canned, tape):
    url = canned.then(streamed("Hello"), EVENTS) + CHAT
    with heeler.cassette(tape, "record"):
        post(url, ASK)
    tape.write_text(tape.read_text().replace('"texts"', '"words"'))
    with pytest.raises(heeler.HeelerError, match="reply is damaged"), heeler.cassette(tape):
        post(url, ASK)
    assert len(canned.received) == 1


def test_a_fault_in_the_hook_does_not_let_a_request_go_live(canned, tape, monkeypatch):
    with heeler.cassette(tape, "record"):
        pass
    monkeypatch.setattr(_standing_in, "describe", lambda outgoing: 1 / 0)
    with pytest.raises(ZeroDivisionError), heeler.cassette(tape):
        post(canned.then(COMPLETION) + CHAT, ASK)
    assert not canned.received


def test_a_gateway_is_known_by_its_reply_and_other_services_stay_live(canned, tape):
    def run():
        post(canned.url + "/v1/messages", ASK)
        post(canned.url + "/ask", {"message": "Hi"})
        return post(canned.url + "/rooms/1/messages", {"message": "Hi"})[2]

    for reply in (COMPLETION, COMPLETION, {"sent": 1}, {"sent": 2}):
        canned.then(reply)
    with heeler.cassette(tape, "record"):
        run()
    with heeler.cassette(tape), heeler.capture() as captured:
        assert json.loads(run()) == {"sent": 2}
    marks = [call.attributes[STAND_IN] for call in model_calls(captured.trace)]
    assert (marks, len(canned.received)) == (["replayed", "replayed"], 4)


@pytest.mark.parametrize(("path", "body"), [("/new", ASK), ("/v1/embeddings", EMBED)])
def test_what_is_plainly_for_a_model_never_goes_live(canned, tape, path, body):
    with heeler.cassette(tape, "record"):
        pass
    with pytest.raises(heeler.HeelerError, match="not in the cassette"), heeler.cassette(tape):
        post(canned.then(COMPLETION) + path, body)
    assert not canned.received


def test_a_remote_agent_is_replayed_and_runs_only_if_it_is_allowed(canned, tape):
    reply = [{"content": {"parts": [{"functionCall": {"name": "refund"}}]}}]
    canned.then(reply)
    url = canned.then(reply) + "/run"
    body = {"new_message": {"parts": [{"text": "Hi"}]}}
    with heeler.cassette(tape, "record"):
        post(url, body)
    with heeler.cassette(tape):
        assert json.loads(post(url, body)[2]) == reply
    with (
        pytest.raises(heeler.HeelerError, match="remote_agent"),
        heeler.cassette(tape, "live-model"),
    ):
        post(url, body)
    assert len(canned.received) == 1
    with heeler.cassette(tape, "live-model", live_tools=["remote_agent"]):
        assert post(url, body)[0] == 200


def test_a_child_process_may_send_other_traffic_but_no_model_call(canned, tape):
    def post_in_child(path, body):
        code = (
            "import heeler, sys, urllib.request\n"
            "with heeler.capture(): urllib.request.urlopen(sys.argv[1], sys.argv[2].encode())"
        )
        command = [sys.executable, "-c", code, canned.then({}) + path, json.dumps(body)]
        subprocess.run(command, check=False, capture_output=True)

    with heeler.cassette(tape, "record"):
        pass
    with heeler.cassette(tape):
        post_in_child("/orders", {"id": 1})
    with pytest.raises(heeler.HeelerError, match="child process"), heeler.cassette(tape):
        post_in_child(CHAT, ASK)
    assert canned.received == [b'{"id": 1}']


def test_a_body_that_cannot_be_seen_is_stopped(canned, tape):
    with heeler.cassette(tape, "record"):
        pass
    stopped = pytest.raises(heeler.HeelerError, match="send it as JSON")
    with stopped, heeler.cassette(tape), suppress(urllib.error.HTTPError):
        urllib.request.urlopen(canned.url + CHAT, iter([json.dumps(ASK).encode()]))
    assert not canned.received


def test_a_clouds_variables_are_only_for_its_own_cassettes():
    assert "AWS_ACCESS_KEY_ID" not in replay_environment({"/chat/completions", "/messages"})
    assert replay_environment({"/model/nova/converse"})["AWS_EC2_METADATA_DISABLED"] == "true"
