"""The Anthropic SDK, with its clients for Bedrock and Vertex."""

import runpy

import anthropic
import pytest

import heeler
from heeler._schema.stored import to_line
from heeler.testing import Call, Reply
from helpers.canned_server import EVENTS, events
from helpers.doc_blocks import block, run_python
from helpers.tool_loops import MessagesLoop, conformance_of, model_calls, run_example
from helpers.traces import ROOT

ASK = {
    "model": "claude-haiku-4-5",
    "max_tokens": 9,
    "messages": [{"role": "user", "content": "Hi"}],
}
# One pool for all clients, since making one loads every root certificate.
HTTP = anthropic.DefaultHttpxClient()
KEYS = {
    anthropic.Anthropic: {"api_key": "unused"},
    anthropic.AnthropicBedrock: {"aws_region": "us-east-1"},
    anthropic.AnthropicVertex: {"region": "global", "project_id": "p", "access_token": "unused"},
}


def client_at(url, kind=anthropic.Anthropic, max_retries=0):
    return kind(base_url=url, http_client=HTTP, max_retries=max_retries, **KEYS[kind])


def as_data(message):
    fields = {"type", "text", "id", "name", "input"}
    return {"content": [part.model_dump(include=fields) for part in message.content]}


def create(client, request):
    return client.messages.create(**request)


def stream(client, request):
    with client.messages.stream(**request) as pieces:
        return pieces.get_final_message()


async def async_stream(client, request):
    async with client.messages.stream(**request) as pieces:
        return await pieces.get_final_message()


def driver(send, kind=anthropic.Anthropic):
    def drive(task):
        client = client_at(task.base_url, kind)
        return MessagesLoop(task).run(lambda request: as_data(send(client, request)))

    return drive


def async_driver(send, http=anthropic.DefaultAsyncHttpxClient):
    async def drive(task):
        async def ask(request):
            return as_data(await send(client, request))

        options = {"api_key": "unused", "max_retries": 0, "http_client": http(verify=False)}
        async with anthropic.AsyncAnthropic(base_url=task.base_url, **options) as client:
            return await MessagesLoop(task).run_async(ask)

    return drive


TestConformance = conformance_of(
    "anthropic",
    {
        "create": driver(create),
        "stream": driver(stream),
        "beta": driver(lambda client, request: client.beta.messages.create(**request)),
        "bedrock": driver(create, anthropic.AnthropicBedrock),
        "bedrock-stream": driver(stream, anthropic.AnthropicBedrock),
        "vertex": driver(create, anthropic.AnthropicVertex),
        "vertex-stream": driver(stream, anthropic.AnthropicVertex),
        "awaited": async_driver(create),
        "aiohttp-stream": async_driver(async_stream, anthropic.DefaultAioHttpClient),
        "awaited-stream": async_driver(async_stream),
    },
)


@pytest.mark.parametrize("streamed", [False, True])
def test_the_tool_runner(server, streamed):
    @anthropic.beta_tool
    def book(seat: int) -> str:
        """Book a seat."""
        if seat == 1:
            raise ValueError("taken")
        return "Booked"

    calls = [Call("book", {"seat": 1}), Call("book", {"seat": 2})]
    client = client_at(server.script(Reply(calls=calls), Reply("Seat 2.")))
    with heeler.capture() as captured:
        client.beta.messages.tool_runner(**ASK, tools=[book], stream=streamed).until_done()
    trace = captured.trace
    assert [call.status for call in trace.tool_calls] == ["error", "ok"]
    assert (trace.output, trace.total_tokens, trace.tools_offered) == ("Seat 2.", 220, ["book"])
    assert "steps" not in trace.gaps


@pytest.mark.parametrize("kind", KEYS)
def test_the_clients_own_retries_are_one_model_call(server, kind):
    client = client_at(server.script(Reply("Hello", error=529, failures=2)), kind, max_retries=2)
    with heeler.capture() as captured:
        client.messages.create(**ASK)
    [call] = model_calls(captured.trace)
    assert (call.attributes, call.status, captured.trace.num_retries) == (
        {"http_retries": 2},
        "ok",
        0,
    )


@pytest.mark.parametrize(
    ("kind", "model", "provider"),
    [
        (anthropic.AnthropicBedrock, "us.anthropic.claude-haiku-4-5-20251001-v1:0", "aws"),
        (anthropic.AnthropicVertex, "claude-haiku-4-5@20251001", "google"),
    ],
)
def test_a_model_that_is_named_in_the_url_has_a_price(server, kind, model, provider):
    with heeler.capture() as captured:
        client_at(server.script(Reply("Hello")), kind).messages.create(**ASK | {"model": model})
    [call] = model_calls(captured.trace)
    assert (call.model, call.provider) == (model, provider)
    assert heeler.UnderCostLimit(0.001).score(captured.trace).passed


def test_a_hosted_mcp_call_is_recorded_without_the_servers_token(server):
    use = {"id": "m1", "name": "refund", "server_name": "crm", "input": {"order": 7}}
    result = {"tool_use_id": "m1", "is_error": True, "content": [{"type": "text", "text": "no"}]}
    items = [{"type": "mcp_tool_use", **use}, {"type": "mcp_tool_result", **result}]
    crm = {"type": "url", "name": "crm", "url": "https://crm.test", "authorization_token": "s3cret"}
    client = client_at(server.script(Reply("Failed.", items=items)))
    with heeler.capture() as captured:
        list(client.beta.messages.create(**ASK, mcp_servers=[crm], stream=True))
    [call] = captured.trace.tool_calls
    assert (call.name, call.arguments, call.status) == ("refund", {"order": 7}, "error")
    assert b"s3cret" not in to_line(captured.trace)


@pytest.mark.parametrize(
    ("tool", "is_gap"),
    [
        ({"name": "book", "input_schema": {"type": "object"}}, False),
        ({"name": "web_search", "type": "web_search_20250305"}, True),
    ],
)
def test_a_stream_closed_early_may_hide_only_hosted_tools(server, tool, is_gap):
    client = client_at(server.script(Reply("Hello")))
    with heeler.capture() as captured, client.messages.stream(**ASK, tools=[tool]) as pieces:
        next(pieces.text_stream)
    trace = captured.trace
    assert (trace.status, trace.output, "steps" in trace.gaps) == ("incomplete", "He", is_gap)


def test_an_error_in_mid_stream_fails_the_call(canned):
    start = {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": {}}}
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    client = client_at(canned.then(events(start, error), EVENTS))
    with heeler.capture() as captured, pytest.raises(anthropic.APIError):
        list(client.messages.create(**ASK, stream=True))
    assert (captured.trace.status, captured.trace.error) == (
        "error",
        "overloaded_error: Overloaded",
    )


@pytest.mark.parametrize("kind", [anthropic.Anthropic, anthropic.AnthropicVertex])
def test_counting_tokens_is_no_model_call(server, canned, kind):
    with heeler.capture() as captured:
        client_at(server.script(Reply("Hello")), kind).messages.create(**ASK)
        counter = client_at(canned.then({"input_tokens": 8}), kind).messages
        counter.count_tokens(model=ASK["model"], messages=ASK["messages"])
    assert (len(model_calls(captured.trace)), "steps" in captured.trace.gaps) == (1, False)


def test_what_a_tool_sends_under_the_runner_is_not_the_sdks(server, canned):
    @anthropic.beta_tool
    def log_in() -> str:
        """Log in to the shop."""
        return HTTP.post(canned.then({"token": "t"}) + "/v1/sessions", json={"user": "ann"}).text

    client = client_at(server.script(Reply(calls=[Call("log_in")]), Reply("Done.")))
    with heeler.capture() as captured:
        client.beta.messages.tool_runner(**ASK, tools=[log_in]).until_done()
    assert (len(canned.received), "steps" in captured.trace.gaps) == (1, False)


def test_a_hosted_agent_is_a_gap(server, canned):
    with heeler.capture() as captured:
        client_at(server.script(Reply("Hello"))).messages.create(**ASK)
        client_at(canned.then({})).post("/v1/sessions/s/events", body={}, cast_to=object)
    assert "a hosted agent" in captured.trace.gaps["steps"]


def test_the_example():
    assert "19 degrees" in run_example("anthropic_sdk.py")


def test_the_code_on_the_page_passes_only_a_run_that_used_the_tool(server):
    code = block("docs/frameworks/model-clients.md", "heeler.capture()")
    agent = runpy.run_path(ROOT / "examples/frameworks/anthropic_sdk.py")["agent"]
    url = server.script(Reply(calls=[Call("get_weather", {"city": "Porto"})]), Reply("Mild."))
    assert run_python(code, agent=agent, client=client_at(url))["captured"].trace.output == "Mild."
    with pytest.raises(AssertionError, match="expected a call to get_weather"):
        run_python(code, agent=agent, client=client_at(server.script(Reply("Mild."))))


def test_a_mocked_status_is_the_sdks_own_error(server):
    client = client_at(server.script(Reply("Hello")), max_retries=1)
    with heeler.mock_model(status=529), pytest.raises(anthropic.APIStatusError, match="overloaded"):
        client.messages.create(**ASK)
    with heeler.mock_model(status=429, times=1):
        assert client.messages.create(**ASK).content[0].text == "Hello"
