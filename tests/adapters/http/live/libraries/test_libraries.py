"""Each HTTP library, and each way in which it lets a reply be read."""

import asyncio
import gzip
import io
import json
import socket
import subprocess
import sys

import aiohttp
import httpx
import httpx2
import ollama
import pytest
import requests
import urllib3
import wrapt

import heeler
from heeler._schema.stored import to_line
from heeler.plugin import STAND_IN
from heeler.testing import Reply
from helpers.canned_server import ASK, CHUNKS, COMPLETION, EVENTS, events
from helpers.tool_loops import ChatLoop, conformance_of, model_calls

PATH = "/v1/chat/completions"


def with_requests(task):
    url = f"{task.base_url}/chat/completions"

    def ask(request):
        response = requests.post(url, json=request)
        response.raise_for_status()
        return response.json()

    return ChatLoop(task).run(ask)


async def with_aiohttp(task):
    async def ask(request):
        async with session.post(f"{task.base_url}/chat/completions", json=request) as response:
            return await response.json()

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        return await ChatLoop(task).run_async(ask)


TestConformance = conformance_of("http", {"requests": with_requests, "aiohttp": with_aiohttp})


def by_httpx(library, read):
    def send(url):
        with library.stream("POST", url, json=ASK, verify=False) as response:
            return read(response)

    return send


def by_async_httpx(library, method):
    async def send(url):
        async with (
            library.AsyncClient(verify=False) as client,
            client.stream("POST", url, json=ASK) as response,
        ):
            return [chunk async for chunk in getattr(response, method)()]

    return lambda url: asyncio.run(send(url))


def by_aiohttp(read, **options):
    async def send(url):
        async with (
            aiohttp.ClientSession(url.removesuffix(PATH), **options) as session,
            session.post(PATH, data=json.dumps(ASK)) as response,
        ):
            assert isinstance(response.content, aiohttp.StreamReader)
            got = read(response)
            return [chunk async for chunk in got] if hasattr(got, "__aiter__") else [await got]

    return lambda url: asyncio.run(send(url))


def by_requests(read):
    def send(url):
        with requests.post(url, json=ASK, stream=True) as response:
            return read(response)

    return send


def by_urllib3(read):
    return lambda url: read(urllib3.request("POST", url, json=ASK, preload_content=False))


READERS = {
    "requests": lambda url: [requests.post(url, json=ASK).content],
    "requests lines": by_requests(lambda response: list(response.iter_lines())),
    "requests text": by_requests(lambda response: list(response.iter_lines(decode_unicode=True))),
    "requests raw": by_requests(lambda response: [response.raw.read()]),
    "urllib3": lambda url: [urllib3.request("POST", url, json=ASK).data],
    "urllib3 later": by_urllib3(lambda response: [response.data]),
    "urllib3 lines": by_urllib3(list),
    "urllib3 in parts": by_urllib3(lambda response: list(iter(lambda: response.read(7), b""))),
    "urllib3 buffered": by_urllib3(lambda response: [io.BufferedReader(response).read(9999)]),
    "aiohttp": by_aiohttp(lambda response: response.read()),
    "aiohttp lines": by_aiohttp(lambda response: response.content),
    "aiohttp in parts": by_aiohttp(lambda response: response.content.iter_chunked(7)),
    "aiohttp raw": by_aiohttp(lambda response: response.content.iter_any(), auto_decompress=False),
}
for each in (httpx, httpx2):
    READERS |= {
        each.__name__: lambda url, each=each: [each.post(url, json=ASK, verify=False).content],
        f"{each.__name__} lines": by_httpx(each, lambda response: list(response.iter_lines())),
        f"{each.__name__} raw": by_httpx(each, lambda response: list(response.iter_raw())),
        f"{each.__name__} awaited": by_async_httpx(each, "aiter_text"),
        f"{each.__name__} awaited raw": by_async_httpx(each, "aiter_raw"),
    }
STREAM = events(*CHUNKS)
GZIP = {"Content-Encoding": "gzip"}
REPLIES = {
    "whole": (COMPLETION,),
    "whole gzip": (gzip.compress(json.dumps(COMPLETION).encode()), GZIP),
    "chunks": ((STREAM[:30], STREAM[30:]), EVENTS),
    "gzip chunks": ((gzip.compress(STREAM)[:30], gzip.compress(STREAM)[30:]), EVENTS | GZIP),
}


@pytest.mark.parametrize("reply", REPLIES)
@pytest.mark.parametrize("reader", READERS)
def test_a_reply_counts_once_and_reaches_the_agent_unchanged(canned, caplog, reader, reply):
    def play():
        parts = READERS[reader](canned.then(*REPLIES[reply]) + PATH)
        return parts[0][:0].join(parts)

    with heeler.capture() as captured:
        received = play()
    assert (received, canned.received[0]) == (play(), canned.received[1])
    trace = captured.trace
    assert (trace.input, trace.output, trace.total_tokens) == ("Hi", "Hello", 110)
    assert (trace.status, len(trace.spans), set(trace.gaps)) == ("ok", 2, {"cost"})
    assert not caplog.records


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_a_mock_transport(library):
    transport = library.MockTransport(lambda request: library.Response(200, json=COMPLETION))
    with library.Client(transport=transport) as client, heeler.capture() as captured:
        client.post(f"https://api.openai.com{PATH}", json=ASK)
    assert (captured.trace.output, model_calls(captured.trace)[0].provider) == ("Hello", "openai")


@pytest.mark.parametrize("stream", [False, True])
def test_a_mock_adapter(stream):
    class Mock(requests.adapters.HTTPAdapter):
        def send(self, request, **options):
            response = requests.Response()
            response.status_code = 200
            response.raw = io.BytesIO(json.dumps(COMPLETION).encode())
            return response

    session = requests.Session()
    session.mount("mock://", Mock())
    with heeler.capture() as captured:
        assert session.post(f"mock://model{PATH}", json=ASK, stream=stream).json() == COMPLETION
    assert (captured.trace.output, "steps" in captured.trace.gaps) == ("Hello", False)


@pytest.mark.parametrize("rewrites", [False, True])
def test_a_request_through_two_libraries_counts_once(canned, rewrites):
    def forward(request):
        content = json.dumps(ASK | {"user": "ann"}) if rewrites else request.content
        return httpx.Response(200, content=requests.post(url, data=content).content)

    url = canned.then(COMPLETION) + PATH
    with (
        httpx.Client(transport=httpx.MockTransport(forward)) as client,
        heeler.capture() as captured,
    ):
        client.post(url, json=ASK)
    assert (len(model_calls(captured.trace)), captured.trace.total_tokens) == (1, 110)


@pytest.mark.parametrize("path", [PATH, "/v1/message:send"])
def test_an_agent_that_is_served_in_this_process_is_seen_through(canned, path):
    def app(environ, start_response):
        requests.post(canned.then(COMPLETION) + PATH, json=ASK)
        start_response("200 OK", [])
        return [json.dumps(COMPLETION | {"id": "the app's own"}).encode()]

    with httpx.Client(transport=httpx.WSGITransport(app)) as client, heeler.capture() as captured:
        client.post(f"http://app{path}", json=ASK)
    trace = captured.trace
    assert (len(model_calls(trace)), trace.total_tokens, "steps" in trace.gaps) == (1, 110, False)


def test_urllib3s_retries_are_one_model_call(server):
    retries = urllib3.Retry(3, allowed_methods=None, status_forcelist=[503])
    session = requests.Session()
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retries))
    url = server.script(Reply("Hello", error=503, failures=2)) + "/chat/completions"
    with heeler.capture() as captured:
        session.post(url, json=ASK)
    assert [call.attributes for call in model_calls(captured.trace)] == [{"http_retries": 2}]


def test_a_retry_by_the_agent_is_counted(server):
    url = server.script(Reply("Hello", error=503, failures=1)) + "/chat/completions"
    with heeler.capture() as captured:
        while not requests.post(url, json=ASK).ok:
            pass
    assert (captured.trace.status, captured.trace.num_retries) == ("ok", 1)


@pytest.mark.parametrize("reader", ["requests", "urllib3", "aiohttp"])
def test_a_redirect_is_one_model_call(canned, reader):
    url = canned.then(b"", {"Location": f"/new{PATH}"}, 307)
    canned.then(COMPLETION)
    with heeler.capture() as captured:
        READERS[reader](url + PATH)
    assert [call.status for call in model_calls(captured.trace)] == ["ok"]


def test_a_failure_keeps_nothing_of_the_url():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://ann:s3cret@127.0.0.1:{deaf.getsockname()[1]}{PATH}?key=s3cret"
        with heeler.capture() as captured, pytest.raises(requests.ConnectionError, match="s3cret"):
            requests.post(url, json=ASK)
    assert captured.trace.error.startswith("ConnectionError")
    assert b"s3cret" not in to_line(captured.trace)


@pytest.mark.parametrize(
    ("error", "is_gap"), [(httpx.ReadTimeout, True), (httpx.ConnectError, False)]
)
def test_hosted_tools_may_have_run_if_the_request_arrived(error, is_gap):
    def fail(request):
        raise error("no reply")

    client = httpx.Client(transport=httpx.MockTransport(fail))
    with heeler.capture() as captured, pytest.raises(error):
        client.post("http://model/v1/responses", json=ASK | {"tools": [{"type": "mcp"}]})
    assert (captured.trace.status, "steps" in captured.trace.gaps) == ("error", is_gap)


def test_a_body_that_is_a_generator_still_reaches_the_server():
    def answer(request):
        assert json.loads(request.read()) == ASK
        return httpx.Response(200, json=COMPLETION)

    with (
        httpx.Client(transport=httpx.MockTransport(answer)) as client,
        heeler.capture() as captured,
    ):
        client.post(f"http://model{PATH}", content=iter([json.dumps(ASK).encode()]))
    assert (captured.trace.output, "input" in captured.trace.gaps) == ("Hello", True)


def test_an_instrumentors_wrapper_still_gets_its_instance(canned, monkeypatch):
    def instrument(send, instance, args, kwargs):
        seen.append(type(instance))
        return send(*args, **kwargs)

    seen = []
    monkeypatch.setattr(httpx.Client, "send", wrapt.FunctionWrapper(httpx.Client.send, instrument))
    with heeler.capture() as captured:
        READERS["httpx"](canned.then(COMPLETION) + PATH)
    assert (seen, len(model_calls(captured.trace))) == ([httpx.Client], 1)


@pytest.mark.parametrize("stream", [False, True])
def test_ollama(canned, stream):
    call = {"function": {"name": "book", "arguments": {"seat": 2}}}
    done = {"model": "m", "done": True, "prompt_eval_count": 100, "eval_count": 10}
    for message in ({"tool_calls": [call]}, {"content": "Seat 2."}):
        reply = done | {"message": {"role": "assistant", "content": ""} | message}
        canned.then(json.dumps(reply).encode() + b"\n", {"Content-Type": "application/x-ndjson"})
    said = list(ASK["messages"])
    client = ollama.Client(canned.url)
    with heeler.capture() as captured:
        for _ in range(2):
            reply = client.chat("m", said, stream=stream)
            said.append((list(reply)[-1] if stream else reply).message)
            said.append({"role": "tool", "tool_name": "book", "content": "Booked"})
    trace = captured.trace
    assert [(c.name, c.arguments, c.output) for c in trace.tool_calls] == [
        ("book", {"seat": 2}, "Booked")
    ]
    assert (trace.output, trace.total_tokens, "steps" in trace.gaps) == ("Seat 2.", 220, False)


@pytest.mark.parametrize(
    "send",
    [
        "import requests; requests.post(url, json=ask)",
        "import httpx2; httpx2.post(url, json=ask)",
        "import httpx2; httpx2.alias_httpx(); import httpx; httpx.post(url, json=ask)",
        "import aiohttp; asyncio.run(by_aiohttp(aiohttp))",
    ],
)
def test_a_library_first_imported_inside_the_capture(canned, send):
    program = f"""
import asyncio, sys, heeler
url, ask = {canned.then(COMPLETION) + PATH!r}, {ASK!r}
async def by_aiohttp(aiohttp):
    async with aiohttp.request("POST", url, json=ask) as response:
        await response.read()
with heeler.capture() as captured:
    assert sys.modules.keys().isdisjoint(["aiohttp", "httpx", "httpx2", "urllib3"])
    {send}
print(captured.trace.output, captured.trace.total_tokens)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Hello 110\n"


def test_a_library_first_imported_by_a_thread_outside_the_capture(canned):
    program = f"""
import queue, threading, heeler
def work():
    url = jobs.get()
    import httpx2
    httpx2.post(url, json={ASK!r})
jobs, worker = queue.Queue(), threading.Thread(target=work)
worker.start()
with heeler.capture() as captured, heeler.span("search", kind="tool"):
    jobs.put({canned.then(COMPLETION) + PATH!r})
    worker.join()
print(captured.trace.gaps["steps"])
"""
    assert "outside the capture" in subprocess.check_output(
        [sys.executable, "-c", program], text=True
    )


def test_a_mocked_status_meets_urllib3s_own_retries(canned):
    retries = urllib3.Retry(2, status_forcelist=[429], allowed_methods=None)
    url = canned.then(COMPLETION) + PATH
    with requests.Session() as session:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retries))
        with heeler.mock_model(status=429, times=2), heeler.capture() as captured:
            assert session.post(url, json=ASK).json() == COMPLETION
        with heeler.mock_model(status=429), pytest.raises(requests.exceptions.RetryError):
            session.post(url, json=ASK)
    assert model_calls(captured.trace)[0].attributes["http_retries"] == 2


@pytest.mark.parametrize("reply", ["whole gzip", "chunks"])
@pytest.mark.parametrize("reader", READERS)
def test_every_reader_gets_a_replay_as_it_got_the_recording(canned, tmp_path, reader, reply):
    url = canned.then(*REPLIES[reply]) + PATH
    read = []
    for mode in ("record", "replay"):
        with heeler.cassette(tmp_path / "tape.json", mode), heeler.capture() as captured:
            pieces = [p.encode() if isinstance(p, str) else p for p in READERS[reader](url)]
        read.append(b"".join(b"".join(pieces).split()))
        assert (captured.trace.output, captured.trace.total_tokens) == ("Hello", 110)
    assert (read[0], len(canned.received)) == (read[1], 1)
    assert model_calls(captured.trace)[0].attributes == {STAND_IN: "replayed"}


def by_mock_transport(url, seen):
    def handle(request):
        seen.append(request)
        return httpx.Response(200, json=requests.post(url, json={**ASK, "seed": 1}).json())

    hooks = {"response": [seen.append]}
    with httpx.Client(transport=httpx.MockTransport(handle), event_hooks=hooks) as client:
        return client.post(url, json=ASK).json()


def by_own_adapter(url, seen):
    class Adapter(requests.adapters.HTTPAdapter):
        def send(self, request, **options):
            seen.append(request)
            return super().send(request, **options)

    with requests.Session() as session:
        session.mount("http://", Adapter())
        hooks = {"response": lambda response, **_: seen.append(response)}
        return session.post(url, json=ASK, hooks=hooks).json()


@pytest.mark.parametrize("send", [by_mock_transport, by_own_adapter])
def test_a_transport_of_ones_own_is_one_model_and_hooks_still_run(canned, tmp_path, send):
    tape = tmp_path / "tape.json"
    url = canned.then(COMPLETION) + PATH
    with heeler.cassette(tape, "record"):
        send(url, [])
    assert len(json.loads(tape.read_text())["calls"]) == 1
    seen = []
    with heeler.cassette(tape):
        assert send(url, seen) == COMPLETION
    assert [each.status_code for each in seen] == [200]


def test_an_app_in_this_process_runs_in_a_replay_and_its_model_does_not(canned, tmp_path):
    url = canned.then(COMPLETION) + PATH
    served = []

    def app(environ, start_response):
        served.append(environ)
        start_response("200 OK", [("Content-Type", "application/json")])
        return [requests.post(url, json=ASK).content]

    for mode in ("record", "replay"):
        client = httpx.Client(transport=httpx.WSGITransport(app))
        with heeler.cassette(tmp_path / "tape.json", mode), client:
            assert client.post("http://app" + PATH, json=ASK).json() == COMPLETION
    assert (len(served), len(canned.received)) == (2, 1)


@pytest.mark.parametrize("reader", ["httpx", "requests", "urllib3", "aiohttp"])
def test_a_redirected_call_is_recorded_once(canned, tmp_path, reader):
    url = canned.then(b"", {"Location": f"/eu{PATH}"}, 307) + PATH
    canned.then(COMPLETION)
    send = READERS[reader]
    if reader == "httpx":
        send = lambda url: [httpx.post(url, json=ASK, follow_redirects=True, verify=False).content]  # noqa: E731
    for mode in ("record", "replay"):
        with heeler.cassette(tmp_path / "tape.json", mode):
            assert json.loads(send(url)[0]) == COMPLETION


def test_other_traffic_keeps_its_cookies_in_a_block(canned, tmp_path):
    url = canned.then({"ok": True}, {"Set-Cookie": "id=7"}) + "/contact"
    with heeler.cassette(tmp_path / "tape.json", "record"), requests.Session() as session:
        session.post(url, json={"message": "Hi"})
    assert session.cookies["id"] == "7"


def test_ollamas_stream_is_replayed(canned, tmp_path):
    pieces = [
        {"model": "m", "created_at": f"2026-01-01T00:00:0{n}Z", "done": not text}
        | {"message": {"role": "assistant", "content": text}}
        for n, text in enumerate(["He", "llo", ""])
    ]
    lines = tuple(json.dumps(piece).encode() + b"\n" for piece in pieces)
    client = ollama.Client(canned.then(lines, {"Content-Type": "application/x-ndjson"}))
    got = []
    for mode in ("record", "replay"):
        with heeler.cassette(tmp_path / "tape.json", mode):
            got.append(list(client.chat("m", ASK["messages"], stream=True)))
    assert (got[0], len(got[0])) == (got[1], 3)
    with heeler.mock_model(status=429), pytest.raises(ollama.ResponseError, match="Too Many"):
        client.chat("m", ASK["messages"])
