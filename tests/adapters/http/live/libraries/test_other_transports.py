"""Models and agents that are reached by gRPC or a WebSocket."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import aiohttp
import grpc
import pytest
from websockets.asyncio.client import connect as connect_async
from websockets.sync.client import connect
from websockets.sync.server import serve

import heeler
from helpers.tool_loops import model_calls

GEMINI = "/google.ai.generativelanguage.v1beta.GenerativeService/"
LIVE = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent?key=s3cret"


@pytest.fixture(scope="module")
def rpc_server():
    class Echo(grpc.GenericRpcHandler):
        def service(self, details):
            return grpc.unary_stream_rpc_method_handler(lambda request, context: iter([request]))

    server = grpc.server(ThreadPoolExecutor(2), [Echo()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(0).wait()


@pytest.fixture(scope="module")
def socket_server():
    def echo(connection):
        for message in connection:
            connection.send(message)

    with serve(echo, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def unary(target, method):
    with grpc.insecure_channel(target) as channel:
        return channel.unary_unary(method)(b"Hi")


def streamed(target, method):
    with grpc.insecure_channel(target) as channel:
        return b"".join(channel.unary_stream(method)(b"Hi"))


def awaited(target, method):
    async def call():
        async with grpc.aio.insecure_channel(target) as channel:
            return await channel.unary_unary(method)(b"Hi")

    return asyncio.run(call())


@pytest.mark.parametrize("call", [unary, streamed, awaited])
@pytest.mark.parametrize(
    ("method", "words"),
    [
        (GEMINI + "GenerateContent", "over gRPC"),
        ("/google.cloud.aiplatform.v1.PredictionService/StreamGenerateContent", "over gRPC"),
        ("/xai_api.Chat/GetCompletionChunk", "over gRPC"),
        ("/lf.a2a.v1.A2AService/SendMessage", "out of sight"),
        (GEMINI + "EmbedContent", None),
        (GEMINI + "CountTokens", None),
        ("/opentelemetry.proto.collector.trace.v1.TraceService/Export", None),
    ],
)
def test_grpc(rpc_server, call, method, words):
    with heeler.capture() as captured, heeler.span("search", kind="tool"):
        assert call(rpc_server, method) == b"Hi"
    gap = captured.trace.gaps.get("steps")
    assert words in gap if words else gap is None


def by_websockets(url):
    with connect(url) as socket:
        socket.send("Hi")
        socket.send("again")
        return socket.recv()


def by_async_websockets(url):
    async def talk():
        async with connect_async(url) as socket:
            await socket.send("Hi")
            return await socket.recv()

    return asyncio.run(talk())


def by_aiohttp(url):
    async def talk():
        async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
            await socket.send_str("Hi")
            return await socket.receive_str()

    return asyncio.run(talk())


@pytest.mark.parametrize("talk", [by_websockets, by_async_websockets, by_aiohttp])
@pytest.mark.parametrize(
    ("path", "is_gap"), [(LIVE, True), ("/v1/realtime?model=m", True), ("/chat/room", False)]
)
def test_a_websocket(socket_server, talk, path, is_gap):
    with heeler.capture() as captured, heeler.span("search", kind="tool"):
        assert talk(socket_server + path) == "Hi"
    trace = captured.trace
    assert ("WebSocket" in trace.gaps.get("steps", ""), len(model_calls(trace))) == (is_gap, is_gap)


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_call_that_another_hook_has_recorded_is_no_gap(rpc_server, is_recorded):
    record = heeler.span("gemini", kind="llm") if is_recorded else nullcontext()
    with heeler.capture() as captured, record as step:
        unary(rpc_server, GEMINI + "GenerateContent")
        if step:
            step.set_output("Hello")
    trace = captured.trace
    assert (len(model_calls(trace)), "steps" in trace.gaps) == (1, not is_recorded)


@pytest.fixture
def empty_cassette(tmp_path):
    with heeler.cassette(tmp_path / "tape.json", "record"):
        pass
    return tmp_path / "tape.json"


@pytest.mark.parametrize("call", [unary, streamed, awaited])
@pytest.mark.parametrize("method", ["GenerateContent", "EmbedContent"])
def test_a_replay_stops_grpc_to_a_model_only(rpc_server, empty_cassette, call, method):
    answers = []
    with pytest.raises(heeler.HeelerError, match="over gRPC"), heeler.cassette(empty_cassette):
        answers.append(call(rpc_server, GEMINI + method))
    with heeler.cassette(empty_cassette):
        answers.append(call(rpc_server, "/shop.Orders/Get"))
    assert answers == [b"Hi"]


@pytest.mark.parametrize("talk", [by_websockets, by_async_websockets, by_aiohttp])
def test_a_replay_stops_a_models_socket_only(socket_server, empty_cassette, talk):
    answers = []
    with pytest.raises(heeler.HeelerError, match="WebSocket"), heeler.cassette(empty_cassette):
        answers.append(talk(socket_server + LIVE))
    with heeler.cassette(empty_cassette):
        answers.append(talk(socket_server + "/chat/room"))
    assert answers == ["Hi"]
