"""LiteLLM, which sends each provider its own protocol, and async requests through two libraries."""

import asyncio
import os
from io import StringIO

import litellm
import pytest
from dotenv import load_dotenv
from openai import OpenAIError

import heeler
from heeler.testing import Call, Reply
from helpers.canned_server import ASK
from helpers.tool_loops import ChatLoop, conformance_of, model_calls, run_example

litellm.telemetry = False
# The scenarios name one model, and LiteLLM refuses tools for a model that it thinks has none.
ROUTES = {
    "anthropic": "anthropic/gpt-4o-mini",
    "openai": "openai/gpt-4o-mini",
    "gemini": "gemini/gpt-4o-mini",
    "bedrock": "bedrock/converse/gpt-4o-mini",
}
# Older versions send a model with this name to OpenAI, whichever provider is named.
litellm.open_ai_chat_completion_models.discard("gpt-4o-mini")
litellm.register_model(
    {ROUTES["gemini"]: {"litellm_provider": "gemini", "supports_system_messages": True}}
)


def options(route, url):
    key = {} if route == "bedrock" else {"api_key": "unused"}
    return {"model": ROUTES[route], "api_base": url, **key}


def streaming(route):
    return {"stream": True} | (
        {"stream_options": {"include_usage": True}} if route == "openai" else {}
    )


def as_data(reply):
    message = reply.choices[0].message.model_dump(include={"role", "content", "tool_calls"})
    return {"choices": [{"message": message}]}


def driver(route, streamed=False):
    def drive(task):
        def ask(request):
            request |= options(route, task.base_url) | {"allowed_openai_params": ["tools"]}
            if not streamed:
                return as_data(litellm.completion(**request))
            chunks = list(litellm.completion(**request, **streaming(route)))
            return as_data(litellm.stream_chunk_builder(chunks))

        return ChatLoop(task).run(ask)

    return drive


def async_driver(route, streamed=False):
    async def drive(task):
        async def ask(request):
            request |= options(route, task.base_url) | {"allowed_openai_params": ["tools"]}
            if not streamed:
                return as_data(await litellm.acompletion(**request))
            chunks = await litellm.acompletion(**request, **streaming(route))
            return as_data(litellm.stream_chunk_builder([chunk async for chunk in chunks]))

        return await ChatLoop(task).run_async(ask)

    return drive


TestConformance = conformance_of(
    "litellm",
    {route: driver(route) for route in ROUTES}
    | {f"{route}-stream": driver(route, streamed=True) for route in ROUTES}
    | {f"{route}-awaited-stream": async_driver(route, streamed=True) for route in ROUTES}
    | {"anthropic-awaited": async_driver("anthropic")},
)


@pytest.mark.parametrize("route", ["anthropic", "openai"])
def test_litellms_own_retries_are_one_model_call(server, route):
    url = server.script(Reply("Hello", error=500, failures=1))
    with heeler.capture() as captured:
        litellm.completion(**ASK | options(route, url), num_retries=2)
    [call] = model_calls(captured.trace)
    assert (call.attributes, call.status) == ({"http_retries": 1}, "ok")


def test_a_fallback_is_a_second_model_call(server):
    failing = server.script(Reply(error=400))
    working = server.script(Reply("Hello"))
    router = litellm.Router(
        [
            {"model_name": "first", "litellm_params": options("anthropic", failing)},
            {"model_name": "second", "litellm_params": options("openai", working)},
        ],
        fallbacks=[{"first": ["second"]}],
        num_retries=0,
    )
    with heeler.capture() as captured:
        router.completion(**ASK | {"model": "first"})
    assert [call.status for call in model_calls(captured.trace)] == ["error", "ok"]
    assert (captured.trace.output, "steps" in captured.trace.gaps) == ("Hello", False)


def test_the_messages_api_is_recorded_or_is_a_gap(server):
    """Newer versions send it from compiled code."""
    url = server.script(Reply("Hello"))
    request = ASK | {"model": "anthropic/claude-haiku-4-5", "api_base": url, "api_key": "unused"}
    with heeler.capture() as captured, heeler.span("search", kind="tool"):
        asyncio.run(litellm.anthropic.messages.acreate(**request, max_tokens=9))
    [call] = model_calls(captured.trace)
    assert bool(call.output_messages) != ("compiled client" in captured.trace.gaps.get("steps", ""))


def test_a_replay_sends_nothing_to_the_messages_api(server, tmp_path):
    """Compiled code is stopped before it starts. In an older version, the request is a miss."""
    url = server.script(Reply("Hello"))
    request = ASK | {"model": "anthropic/claude-haiku-4-5", "api_base": url, "api_key": "unused"}
    sent = len(server.requests)
    with heeler.cassette(tmp_path / "tape.json", "record"):
        pass
    with (
        pytest.raises(heeler.HeelerError, match=r"compiled client was stopped|not in the cassette"),
        heeler.cassette(tmp_path / "tape.json"),
    ):
        asyncio.run(litellm.anthropic.messages.acreate(**request, max_tokens=9))
    assert len(server.requests) == sent


def test_load_dotenv_replaces_a_dummy_key_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"GROQ_API_KEY": "set", "XAI_API_KEY": "set"})
    with heeler.cassette(tmp_path / "tape.json", "record"):
        pass
    del os.environ["XAI_API_KEY"]
    with heeler.cassette(tmp_path / "tape.json"):
        assert os.environ["XAI_API_KEY"] == "heeler-replay"
        load_dotenv(stream=StringIO("GROQ_API_KEY=loaded\nXAI_API_KEY=loaded"))
    assert (os.environ["GROQ_API_KEY"], os.environ["XAI_API_KEY"]) == ("set", "loaded")


REFUND = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]


def complete(is_awaited, **request):
    """Return the reply as the agent has it, whether or not it is streamed."""

    async def awaited():
        reply = await litellm.acompletion(**request)
        return [chunk async for chunk in reply] if request.get("stream") else reply

    reply = asyncio.run(awaited()) if is_awaited else litellm.completion(**request)
    return litellm.stream_chunk_builder(list(reply)) if request.get("stream") else reply


@pytest.mark.parametrize("is_awaited", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_a_mocked_reply_is_a_model_call(is_awaited, stream):
    request = ASK | {"model": ROUTES["openai"], "tools": TOOLS}
    with heeler.capture() as captured:
        asked = complete(is_awaited, **request, mock_tool_calls=[REFUND]).choices[0].message
        result = {"role": "tool", "tool_call_id": "c1", "content": "done"}
        request["messages"] = [*ASK["messages"], asked, result]
        reply = complete(is_awaited, **request, mock_response="Refunded", stream=stream)
    trace = captured.trace
    assert [(call.name, call.status) for call in trace.tool_calls] == [("refund", "ok")]
    assert trace.output == reply.choices[0].message.content == "Refunded"
    assert (trace.tools_offered, "steps" in trace.gaps) == (["refund"], False)


@pytest.mark.parametrize("is_awaited", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_a_cached_reply_is_a_model_call_without_usage(server, monkeypatch, is_awaited, stream):
    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    litellm.cache.get_cache_key = lambda *_, **__: "the same for a stream"
    url = server.script(Reply(calls=[Call("refund", {"order": 7})]))
    request = ASK | options("openai", url) | {"tools": TOOLS}
    with heeler.capture() as sent:
        litellm.completion(**request)
    requests = len(server.requests)
    with heeler.capture() as cached:
        complete(is_awaited, **request, stream=stream)
    assert len(server.requests) == requests
    for trace in (sent.trace, cached.trace):
        assert [(call.name, call.arguments) for call in trace.tool_calls] == [
            ("refund", {"order": 7})
        ]
        assert (trace.input, trace.tools_offered) == (ASK["messages"][0]["content"], ["refund"])
        assert (len(model_calls(trace)), "steps" in trace.gaps) == (1, False)
    assert "usage" not in sent.trace.gaps
    assert (cached.trace.total_tokens, "cache" in cached.trace.gaps["usage"]) == (None, True)


def test_a_reply_and_its_cached_copy_are_two_model_calls(server, monkeypatch):
    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    request = ASK | options("openai", server.script(Reply("Hello")))
    with heeler.capture() as captured:
        assert litellm.completion(**request).id == litellm.completion(**request).id
    assert len(model_calls(captured.trace)) == 2


@pytest.mark.parametrize("is_awaited", [False, True])
@pytest.mark.parametrize(
    ("error", "stream"),
    [
        ("litellm.RateLimitError", False),
        ("litellm.RateLimitError", True),
        ("Exception: mock_streaming_error", True),
    ],
)
def test_a_mocked_error_is_a_failed_model_call(is_awaited, error, stream):
    request = ASK | {"model": ROUTES["openai"], "mock_response": error, "stream": stream}
    with heeler.capture() as captured, pytest.raises(OpenAIError):
        complete(is_awaited, **request)
    assert [call.status for call in model_calls(captured.trace)] == ["error"]
    assert (captured.trace.status, captured.trace.output) == ("error", None)


def test_a_mocked_response_is_a_model_call():
    with heeler.capture() as captured:
        litellm.responses(model=ROUTES["openai"], input="Hi", mock_response="Hello")
    assert (captured.trace.output, "steps" in captured.trace.gaps) == ("Hello", False)


class OwnProvider(litellm.CustomLLM):
    """Asks for a refund, by itself or by passing the request on to a server."""

    def __init__(self, url):
        self.url = url

    def completion(self, messages, **_):
        if self.url:
            return litellm.completion(messages=messages, **options("openai", self.url))
        return litellm.ModelResponse(choices=[{"message": {"tool_calls": [REFUND]}}])

    def streaming(self, **request):
        [call] = self.completion(**request).choices[0].message.tool_calls
        use = call.model_dump() | {"index": 0}
        chunk = {"text": "", "index": 0, "usage": None}
        yield chunk | {"tool_use": use, "is_finished": False, "finish_reason": ""}
        yield chunk | {"tool_use": None, "is_finished": True, "finish_reason": "tool_calls"}

    async def acompletion(self, **request):
        return self.completion(**request)

    async def astreaming(self, **request):
        for chunk in self.streaming(**request):
            yield chunk


@pytest.mark.parametrize("is_awaited", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("sends", [False, True])
def test_a_custom_providers_reply_is_one_model_call(server, monkeypatch, is_awaited, stream, sends):
    provider = OwnProvider(server.script(Reply(calls=[Call("refund", {})])) if sends else None)
    providers = [{"provider": "own", "custom_handler": provider}]
    monkeypatch.setattr(litellm, "custom_provider_map", providers)
    with heeler.capture() as captured:
        complete(is_awaited, **ASK | {"model": "own/model"}, stream=stream)
    trace = captured.trace
    assert [call.name for call in trace.tool_calls] == ["refund"]
    assert (len(model_calls(trace)), "steps" in trace.gaps) == (1, False)
    assert trace.total_tokens == (110 if sends else None)


def test_the_example():
    assert "19 degrees" in run_example("litellm_agent.py")


@pytest.mark.parametrize("route", ROUTES)
def test_a_mocked_status_is_litellms_own_error(server, route):
    with heeler.mock_model(status=429), pytest.raises(litellm.RateLimitError):
        litellm.completion(**ASK | options(route, server.script(Reply("Hello"))))


def test_a_mock_response_cannot_set_off_an_unmarked_tool_in_a_replay(tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    ask = ASK | {"model": ROUTES["openai"], "mock_response": "Done", "mock_tool_calls": [call]}
    replies = []
    with heeler.cassette(tmp_path / "tape.json", "record"):
        pass
    with pytest.raises(heeler.HeelerError, match="refund"), heeler.cassette(tmp_path / "tape.json"):
        replies.append(litellm.completion(**ask))
    assert not replies
