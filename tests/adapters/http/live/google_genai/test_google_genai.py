"""Google's Gen AI SDK, which sends async requests with aiohttp if that is installed."""

import asyncio
import io
import ssl

import pytest
from google import genai
from google.genai import _api_client, errors
from google.oauth2.credentials import Credentials

import heeler
from heeler.testing import Call, Reply
from helpers.tool_loops import GeminiLoop, conformance_of, model_calls, run_example

MODEL = "gemini-2.5-flash"
# Making a client would otherwise load every root certificate.
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
FAST = {"client_args": {"verify": TLS}, "async_client_args": {"verify": TLS, "ssl": TLS}}


def client_at(url, **options):
    return genai.Client(api_key="unused", http_options={"base_url": url, **FAST, **options})


def parts_in(*pieces):
    return [
        part.model_dump(exclude_none=True) for p in pieces for part in p.candidates[0].content.parts
    ]


def generate(task):
    client = client_at(task.base_url)
    return GeminiLoop(task).run(lambda request: parts_in(client.models.generate_content(**request)))


def stream(task):
    client = client_at(task.base_url)
    return GeminiLoop(task).run(lambda r: parts_in(*client.models.generate_content_stream(**r)))


def async_driver(*, streamed, with_aiohttp):
    async def drive(task):
        async def ask(request):
            if not streamed:
                return parts_in(await client.aio.models.generate_content(**request))
            pieces = await client.aio.models.generate_content_stream(**request)
            return parts_in(*[piece async for piece in pieces])

        client = client_at(task.base_url)
        client._api_client._use_aiohttp = lambda: with_aiohttp
        try:
            return await GeminiLoop(task).run_async(ask)
        finally:
            await client.aio.aclose()

    return drive


assert _api_client.has_aiohttp
TestConformance = conformance_of(
    "google-genai",
    {
        "generate": generate,
        "stream": stream,
        "httpx": async_driver(streamed=False, with_aiohttp=False),
        "httpx-stream": async_driver(streamed=True, with_aiohttp=False),
        "aiohttp": async_driver(streamed=False, with_aiohttp=True),
        "aiohttp-stream": async_driver(streamed=True, with_aiohttp=True),
    },
)


def book(seat: int) -> str:
    """Book a seat."""
    if seat == 1:
        raise ValueError("taken")
    return "Booked"


BOOKING = [Reply(calls=[Call("book", {"seat": 1}), Call("book", {"seat": 2})]), Reply("Seat 2.")]


@pytest.mark.parametrize("streamed", [False, True])
def test_automatic_function_calling_in_a_chat(server, streamed):
    client = client_at(server.script(*BOOKING, Reply("You are welcome.")))
    chat = client.chats.create(model=MODEL, config={"tools": [book]})
    with heeler.capture() as captured:
        for words in ("A seat, please.", "Thanks."):
            list(chat.send_message_stream(words)) if streamed else chat.send_message(words)
    trace = captured.trace
    assert [(call.arguments, call.status) for call in trace.tool_calls] == [
        ({"seat": 1}, "error"),
        ({"seat": 2}, "ok"),
    ]
    assert [m.content for m in trace.messages if m.role != "tool" and m.content] == [
        "A seat, please.",
        "Seat 2.",
        "Thanks.",
        "You are welcome.",
    ]
    assert (trace.total_tokens, trace.tools_offered, "steps" in trace.gaps) == (
        330,
        ["book"],
        False,
    )
    assert {(call.model, call.provider) for call in model_calls(trace)} == {(MODEL, "google")}
    assert heeler.UnderCostLimit(0.001).score(trace).passed


@pytest.mark.parametrize("awaited", [False, True])
def test_the_clients_own_retries_are_one_model_call(server, awaited):
    url = server.script(Reply("Hello", error=503, failures=2))
    client = client_at(url, retry_options={"attempts": 3, "initial_delay": 0.01, "max_delay": 0.01})

    async def ask():
        await client.aio.models.generate_content(model=MODEL, contents="Hi")
        await client.aio.aclose()

    with heeler.capture() as captured:
        if awaited:
            asyncio.run(ask())
        else:
            client.models.generate_content(model=MODEL, contents="Hi")
    [call] = model_calls(captured.trace)
    assert (call.attributes, call.status) == ({"http_retries": 2}, "ok")


def test_a_retry_by_the_agent_is_counted(server):
    client = client_at(server.script(Reply("Hello", error=503, failures=1)))
    with heeler.capture() as captured:
        with pytest.raises(errors.ServerError):
            client.models.generate_content(model=MODEL, contents="Hi")
        client.models.generate_content(model=MODEL, contents="Hi")
    assert (captured.trace.status, captured.trace.num_retries) == ("ok", 1)
    assert model_calls(captured.trace)[0].error == "HTTP 503: scripted failure"


def test_embedding_counting_and_caching_are_no_model_calls(server, canned):
    canned.then({"embeddings": [{"values": [0.5]}]})
    canned.then({"totalTokens": 2})
    other = client_at(
        canned.then({"name": "cachedContents/1", "usageMetadata": {"totalTokenCount": 2}})
    )
    client = client_at(server.script(Reply("Hello")))
    with heeler.capture() as captured:
        client.models.generate_content(model=MODEL, contents="Hi")
        other.models.embed_content(model="gemini-embedding-001", contents="Hi")
        other.models.count_tokens(model=MODEL, contents="Hi")
        tools = [{"function_declarations": [{"name": "book"}]}]
        other.caches.create(model=MODEL, config={"contents": "Hi", "tools": tools})
    assert (len(model_calls(captured.trace)), "steps" in captured.trace.gaps) == (1, False)


def test_the_interactions_api_is_a_gap(canned):
    step = {"type": "function_call", "id": "c", "name": "refund", "arguments": {}}
    client = client_at(canned.then({"id": "i", "status": "requires_action", "steps": [step]}))
    if not hasattr(type(client), "interactions"):
        pytest.skip("this version has no Interactions API")
    with heeler.capture() as captured:
        client.interactions.create(model=MODEL, input="Hi")
    assert "a form that Heeler does not read" in captured.trace.gaps["steps"]


def test_the_example():
    assert "19 degrees" in run_example("google_genai_sdk.py")


def test_a_mocked_status_is_the_sdks_own_error(server):
    client = client_at(server.script(Reply("Hello")))
    with heeler.mock_model(status=429), pytest.raises(errors.ClientError, match="RESOURCE_EXH"):
        client.models.generate_content(model=MODEL, contents="Hi")


def test_vertex_is_replayed_with_no_credentials_in_another_project(server, tmp_path, monkeypatch):
    def ask(**options):
        http_options = {"base_url": url, **FAST}
        client = genai.Client(vertexai=True, http_options=http_options, **options)
        return client.models.generate_content(model=MODEL, contents="Hi").text

    url = server.script(Reply("Hello"))
    with heeler.cassette(tmp_path / "tape.json", "record"):
        ask(project="mine", location="europe-west4", credentials=Credentials("unused"))
    # Should the real search for credentials ever run, it ends at this missing file.
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "none.json"))
    with heeler.cassette(tmp_path / "tape.json"):
        assert ask(project="other", location="us-central1") == "Hello"
    assert len(server.requests) == 1


def test_an_upload_is_replayed(canned, tmp_path):
    canned.then(b"", {"X-Goog-Upload-URL": f"{canned.url}/upload/v1beta/files?upload_id=1"})
    client = client_at(
        canned.then({"file": {"name": "files/a"}}, {"X-Goog-Upload-Status": "final"})
    )
    for mode in ("record", "replay"):
        with heeler.cassette(tmp_path / "tape.json", mode):
            file = client.files.upload(file=io.BytesIO(b"Hi"), config={"mime_type": "text/plain"})
        assert file.name == "files/a"
