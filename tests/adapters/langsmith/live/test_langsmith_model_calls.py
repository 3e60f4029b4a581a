"""wrap_openai, and functions marked as model calls."""

import asyncio
import json

import openai
import pydantic
import pytest
from langsmith import trace, traceable

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI, Task, Tokens
from helpers.langsmith_agents import async_client_for, client_for, run

MESSAGES = [{"role": "user", "content": "Hi"}]
ASK = {"model": "gpt-4o-mini", "messages": MESSAGES}


@pytest.fixture(params=[["langsmith"], None], ids=["alone", "every hook"])
def capture(request):
    return lambda: heeler.capture(adapters=request.param)


@pytest.fixture
def server():
    with ScriptedOpenAI() as scripted:
        yield scripted


def model_calls(captured):
    return [span for span in captured.trace.spans if span.kind == "llm"]


def test_a_failed_call_that_is_tried_again(capture, server):
    async def ask_twice():
        async with async_client_for(server.script(Reply("Hello", error=500, failures=1))) as client:
            with pytest.raises(openai.InternalServerError):
                await client.chat.completions.create(**ASK, stream=True)
            return [
                chunk async for chunk in await client.chat.completions.create(**ASK, stream=True)
            ]

    with capture() as captured:
        asyncio.run(ask_twice())
    assert [call.status for call in model_calls(captured)] == ["error", "ok"]
    assert (captured.trace.num_retries, captured.trace.output) == (1, "Hello")


def test_a_stream_without_usage_leaves_it_unknown(capture, server):
    with capture() as captured, client_for(server.script(Reply("Hello"))) as client:
        list(client.chat.completions.create(**ASK, stream=True))
    assert (captured.trace.output, captured.trace.input_tokens) == ("Hello", None)
    assert "usage" in captured.trace.gaps
    assert "stream_options" not in server.requests[0]


def test_async_streams_that_are_open_together_are_separate_calls(capture, server):
    options = {"stream": True, "stream_options": {"include_usage": True}}

    async def ask_both():
        async with async_client_for(server.script(Reply("Hello"))) as client:
            streams = [await client.chat.completions.create(**ASK, **options) for _ in range(2)]
            return [[chunk async for chunk in stream] for stream in streams]

    with capture() as captured:
        asyncio.run(ask_both())
    assert (len(model_calls(captured)), captured.trace.input_tokens) == (2, 200)


def test_an_abandoned_stream_leaves_the_run_incomplete(capture, server):
    with capture() as captured, client_for(server.script(Reply("Hello"))) as client:
        stream = client.chat.completions.create(**ASK, stream=True)
        with stream:
            next(stream)
    assert captured.trace.status == "incomplete"


def test_a_stream_read_as_a_context_manager_is_recorded_or_a_gap(capture, server):
    """Older versions of LangSmith hand out the bare stream, and see none of it."""
    with (
        capture() as captured,
        client_for(server.script(Reply(calls=[Call("delete")]))) as client,
        client.chat.completions.create(**ASK, stream=True) as stream,
    ):
        list(stream)
    names = [call.name for call in captured.trace.tool_calls]
    assert (names, "steps" in captured.trace.gaps) in [(["delete"], False), ([], True)]


def test_parse(capture, server):
    class Choice(pydantic.BaseModel):
        flight: str

    with capture() as captured, client_for(server.script(Reply('{"flight":"F1"}'))) as client:
        reply = client.responses.parse(
            model="gpt-4o-mini",
            input="Hi",
            text_format=Choice,
            previous_response_id=openai.NOT_GIVEN,
        )
    assert reply.output_parsed == Choice(flight="F1")
    assert json.loads(captured.trace.output) == {"flight": "F1"}
    [call] = model_calls(captured)
    assert (call.provider, call.response_id, call.continues) == ("openai", reply.id, False)


def test_provider_side_tools(capture, server):
    found = [{"file_id": "f1", "text": "One bag.", "score": 0.9}]
    search = {"type": "file_search_call", "id": "fs_1", "queries": ["bags"], "results": found}
    with capture() as captured, client_for(server.script(Reply("One.", items=[search]))) as client:
        client.responses.create(model="gpt-4o-mini", input="Bags?")
    assert [(c.name, c.status) for c in captured.trace.tool_calls] == [("file_search", "ok")]
    assert [(d.id, d.content) for d in captured.trace.documents] == [("f1", "One bag.")]


def test_an_approval_across_two_captures(capture, server):
    url = server.script(Reply(calls=[Call("book", {"flight": "F1"}, id="c1")]), Reply("Booked."))
    task = Task(base_url=url, prompt="Hi", tools=[], approvals={"book": None})
    with capture() as first:
        run(task)
    asked = {"id": "c1", "function": {"name": "book", "arguments": '{"flight": "F1"}'}}
    with capture() as second, client_for(url) as client:
        heeler.record_approval("book", call_id="c1")
        result = traceable(run_type="tool", name="book")(lambda flight: "done")("F1")
        history = [
            {"role": "system", "content": task.system},
            *MESSAGES,
            {"role": "assistant", "tool_calls": [asked]},
            {"role": "tool", "tool_call_id": "c1", "content": result},
        ]
        client.chat.completions.create(model="gpt-4o-mini", messages=history)
    joined = heeler.join([first.trace, second.trace])
    assert (first.trace.status, joined.status, joined.output) == ("paused", "ok", "Booked.")
    assert [(c.name, c.status, c.approved) for c in joined.tool_calls] == [("book", "ok", True)]


@pytest.mark.parametrize("pick", [lambda r: r, lambda r: r.choices[0].message, lambda r: object()])
def test_a_marked_function_around_a_wrapped_client_is_one_call(pick, capture, server):
    @traceable(run_type="llm")
    def ask(messages):
        with client_for(server.script(Reply("Hello", tokens=Tokens(7, 3)))) as client:
            return pick(client.chat.completions.create(model="gpt-4o-mini", messages=messages))

    with capture() as captured:
        ask(MESSAGES)
    assert (len(model_calls(captured)), captured.trace.total_tokens) == (1, 10)
    assert (captured.trace.output, captured.trace.gaps.get("steps")) == ("Hello", None)


USAGE = {
    "input_tokens": 27,
    "output_tokens": 13,
    "input_token_details": {"flex_cache_read": 10, "flex": 17},
    "total_cost": 0.25,
}
HELLO = {"role": "assistant", "content": "Hello"}


@pytest.mark.parametrize(
    "reply",
    ["Hello", HELLO, {"message": HELLO}, {"choices": [{"message": HELLO}]}, ["assistant", "Hello"]],
)
def test_a_custom_model(reply):
    @traceable(
        run_type="llm",
        metadata={"ls_provider": "local", "ls_model_name": "tiny"},
        process_outputs=lambda _: {"redacted": True, "usage_metadata": USAGE},
    )
    def ask(messages):
        return reply

    with heeler.capture() as captured:
        ask(MESSAGES)
    [call] = model_calls(captured)
    found = captured.trace
    assert (call.provider, call.model, call.usage.cache_read_tokens) == ("local", "tiny", 10)
    assert (found.input, found.output) == ("Hi", "Hello")
    assert (found.total_tokens, found.total_cost_usd) == (40, 0.25)


def test_a_model_call_as_a_generator_and_as_a_block(server):
    @traceable(run_type="llm")
    def ask(messages):
        with openai.OpenAI(base_url=server.script(Reply("Hello")), api_key="-") as client:
            yield from client.chat.completions.create(**ASK, stream=True)

    with heeler.capture(adapters=["langsmith"]) as captured:
        list(ask(MESSAGES))
        with trace("model", "llm", inputs={"prompt": "Bye"}) as block:
            block.end(outputs={"output": "Goodbye"}, metadata={"usage_metadata": USAGE})
    assert [m.content for m in captured.trace.messages] == ["Hi", "Hello", "Bye", "Goodbye"]
    assert model_calls(captured)[1].usage.input_tokens == 27


@pytest.mark.parametrize(
    "reply",
    [
        None,
        object(),
        {"action": "delete"},
        HELLO | {"content": [{"type": "invocation", "name": "x"}]},
    ],
)
def test_a_reply_that_is_not_understood_cannot_pass_for_one_without_calls(reply):
    with heeler.capture() as captured:
        traceable(run_type="tool", name="read")(lambda: "text")()
        traceable(run_type="llm")(lambda messages: reply)(MESSAGES)
    assert heeler.ToolNotCalled("delete").score(captured.trace).status == "inconclusive"


def test_a_stream_cancelled_before_it_opens_is_a_gap():
    """LangSmith never ends such a run."""

    @traceable(run_type="llm", reduce_fn="".join)
    async def ask(messages):
        raise asyncio.CancelledError

    with heeler.capture() as captured, pytest.raises(asyncio.CancelledError):
        asyncio.run(ask(MESSAGES))
    assert "ask was still running" in captured.trace.gaps["steps"]
