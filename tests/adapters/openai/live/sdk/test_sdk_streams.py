"""Streams that are read in part, late, or not at all."""

import asyncio

import openai
import pytest

import heeler
from heeler.testing import Call, Reply

ASK = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}], "stream": True}


def test_a_stream_is_the_sdks_own_and_is_not_read_ahead(client_for):
    with heeler.capture() as captured:
        stream = client_for(Reply("Hello")).chat.completions.create(**ASK)
        assert type(stream) is openai.Stream
        assert not stream.response.is_stream_consumed
        assert [chunk.choices[0].delta.content for chunk in stream] == [None, "He", "llo", None]
    trace = captured.trace
    assert (trace.status, trace.output, trace.input_tokens) == ("ok", "Hello", None)
    assert "usage" in trace.gaps
    assert "steps" not in trace.gaps


def test_a_stream_closed_early_keeps_what_was_read(client_for):
    client = client_for(Reply("Hello"))
    with heeler.capture() as captured, client.chat.completions.create(**ASK) as stream:
        next(stream), next(stream)
    assert stream.response.is_closed
    assert (captured.trace.status, captured.trace.output) == ("incomplete", "He")
    assert "steps" not in captured.trace.gaps


def test_an_async_stream_closed_early(server):
    async def read_the_start():
        async with openai.AsyncOpenAI(base_url=url, api_key="unused") as client:
            stream = await client.responses.create(model="m", input="Hi", stream=True)
            async for event in stream:
                if event.type == "response.output_text.delta":
                    break
            await stream.close()
            assert stream.response.is_closed

    url = server.script(Reply("Hello"))
    with heeler.capture() as captured:
        asyncio.run(read_the_start())
    assert (captured.trace.status, captured.trace.output) == ("incomplete", "He")


def test_closing_early_may_hide_hosted_tools(client_for):
    create = client_for(Reply("Hello")).responses.create
    tools = [{"type": "web_search"}]
    with heeler.capture() as captured:
        create(model="m", input="Hi", tools=tools, stream=True).close()
    assert "hosted tools" in captured.trace.gaps["steps"]


def test_a_reader_may_stop_at_the_finish_reason(client_for):
    with heeler.capture() as captured:
        stream = client_for(Reply(calls=[Call("book", {"seat": 1})])).chat.completions.create(**ASK)
        while not next(stream).choices[0].finish_reason:
            pass
    stream.close()
    assert [call.arguments for call in captured.trace.tool_calls] == [{"seat": 1}]
    assert "steps" not in captured.trace.gaps


def test_a_stream_read_after_the_capture_is_whole_and_is_a_gap(client_for):
    with heeler.capture() as captured:
        stream = client_for(Reply("Hello")).chat.completions.create(**ASK)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "Hello"
    assert (captured.trace.status, captured.trace.output) == ("incomplete", None)
    assert "finish streams" in captured.trace.gaps["steps"]


@pytest.mark.parametrize("size", [None, 7])
def test_a_stream_read_as_bytes(client_for, size):
    create = client_for(Reply("Olá, São Paulo")).chat.completions.with_streaming_response.create
    with heeler.capture() as captured, create(**ASK) as response:
        chunks = list(response.iter_bytes(size))
    assert len(b"".join(chunks)) == int(response.headers["content-length"])
    assert size is None or {len(chunk) for chunk in chunks[:-1]} == {size}
    assert (captured.trace.status, captured.trace.output) == ("ok", "Olá, São Paulo")


def test_a_connection_lost_in_mid_stream_fails_the_call(client_for):
    def cut(response):
        class Cut(type(response.stream).__mro__[1]):
            def __iter__(self):
                yield b"\n\n".join(b"".join(whole).split(b"\n\n")[:2]) + b"\n\n"
                raise ConnectionResetError("cut")

        whole = response.stream
        response.stream = Cut()

    with openai.DefaultHttpxClient(event_hooks={"response": [cut]}) as http:
        client = client_for(Reply("Hello"), http_client=http)
        with heeler.capture() as captured, pytest.raises(ConnectionResetError):
            list(client.chat.completions.create(**ASK))
    assert (captured.trace.status, captured.trace.output) == ("error", "He")
