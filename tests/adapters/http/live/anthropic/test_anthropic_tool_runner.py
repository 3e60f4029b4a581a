"""Cassettes and mocks stand in for the tools of the Anthropic SDK's tool runner."""

import asyncio
from functools import partial

import anthropic
import pytest

import heeler
from heeler.testing import Call, Reply
from helpers.tool_runners import awaited, book, booking, ran, record_and_replay, replays_of

# One pool for all clients, since making one loads every root certificate.
HTTP = anthropic.DefaultHttpxClient()
is_recent = pytest.mark.skipif(anthropic.__version__ < "2", reason="added after 0.68")


def runner(client, tools, prompt="Go.", system="Book.", **options):
    return client.beta.messages.tool_runner(
        model="gpt-4o-mini",  # the name that the conformance checks expect
        max_tokens=99,
        system=system,
        messages=[{"role": "user", "content": prompt}],
        tools=tools,
        **options,
    )


def client_at(url):
    return anthropic.Anthropic(base_url=url, api_key="unused", http_client=HTTP, max_retries=0)


def run(url, functions, *words, **options):
    tools = list(map(anthropic.beta_tool, functions))
    return runner(client_at(url), tools, *words, **options).until_done().content[0].text


def run_async(url, functions, *words, **options):
    async def play():
        http = anthropic.DefaultAsyncHttpxClient(verify=False)
        async with anthropic.AsyncAnthropic(base_url=url, api_key="unused", http_client=http) as c:
            tools = [anthropic.beta_async_tool(awaited(function)) for function in functions]
            await runner(c, tools, *words, **options).until_done()

    asyncio.run(play())


WAYS = {
    "sync": run,
    "stream": partial(run, stream=True),
    "async": run_async,
    "async-stream": partial(run_async, stream=True),
}
if anthropic.__version__ >= "2":
    WAYS["eager"] = partial(run, stream=True, run_tools_eagerly=True)
TestReplays = replays_of(WAYS)


def test_a_mocks_data_is_sent_as_text(server):
    def look_up(seat: int):
        return "Free"

    url = server.script(Reply(calls=[Call("look_up", {"seat": 2})]), Reply("Done."))
    with heeler.mock("look_up", returns={"free": False}):
        run(url, [look_up])
    assert server.requests[1]["messages"][-1]["content"][0]["content"] == '{"free":false}'


@is_recent
def test_the_memory_tool_is_replaced(server, tmp_path):
    from anthropic.lib.tools._beta_builtin_memory_tool import BetaLocalFilesystemMemoryTool

    class Memory(BetaLocalFilesystemMemoryTool):
        def create(self, command):
            ran.append(command.path)
            return super().create(command)

    note = {"command": "create", "path": "/memories/seat", "file_text": "2"}
    client = client_at(server.script(Reply(calls=[Call("memory", note)]), Reply("Done.")))
    tools = [Memory(str(tmp_path))]
    trace = record_and_replay(
        server, tmp_path / "cassette.json", lambda: runner(client, tools).until_done()
    )
    assert [call.status for call in trace.tool_calls] == ["ok"]


@is_recent
def test_an_mcp_tools_results_and_errors_replay(server, tmp_path):
    mcp = pytest.importorskip("mcp")
    from anthropic.lib.tools.mcp import async_mcp_tool
    from mcp.server.mcpserver import MCPServer

    shop = MCPServer("shop")
    shop.tool()(book)
    options = {"base_url": server.script(*booking(1, 2)), "api_key": "unused"}

    async def play():
        async with mcp.Client(shop) as connection, anthropic.AsyncAnthropic(**options) as client:
            [tool] = (await connection.list_tools()).tools
            await runner(client, [async_mcp_tool(tool, connection.session)]).until_done()

    trace = record_and_replay(server, tmp_path / "cassette.json", lambda: asyncio.run(play()))
    assert [call.status for call in trace.tool_calls] == ["error", "ok"]


@is_recent
def test_a_computer_is_stopped(server, tmp_path):
    from anthropic.lib.tools._toolsets._computer import BetaAbstractComputerToolset20260801
    from anthropic.types.beta import BetaToolUseBlock

    class Computer(BetaAbstractComputerToolset20260801):
        def wait(self, context, input):
            ran.append("wait")

    use = BetaToolUseBlock(
        type="tool_use", id="1", name="wait", input={"duration": 1}, toolset_name="computer"
    )
    path = tmp_path / "cassette.json"
    ran.clear()
    with heeler.cassette(path, "record"):
        run(server.script(Reply("Done.")), [book])
        Computer().tool_result(use)
    with pytest.raises(heeler.HeelerError, match="computer was stopped"), heeler.cassette(path):
        Computer().tool_result(use)
    assert ran == ["wait"]
