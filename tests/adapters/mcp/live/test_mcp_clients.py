"""Cassettes and mocks for a hand-written loop over MCP tools, in either version of the SDK."""

import ast
import asyncio
import json
from contextlib import asynccontextmanager, nullcontext
from functools import partial

import mcp
import pytest
from mcp import types

import heeler
from heeler import testing
from heeler.plugin import STAND_IN
from heeler.testing import SCENARIOS, Call, Reply, ScriptedOpenAI, Task
from helpers.doc_blocks import block
from helpers.mcp_shop import MCPServer

IS_VERSION_1 = not hasattr(mcp, "Client")
httpx = __import__("httpx" if IS_VERSION_1 else "httpx2")
ran = []


@pytest.fixture(autouse=True)
def _nothing_has_run():
    ran.clear()


@pytest.fixture
def tape(tmp_path):
    return partial(heeler.cassette, tmp_path / "cassette.json")


def refund(order: int) -> dict[str, int]:
    ran.append(order)
    return {"eur": 59}


def count_orders() -> int:
    ran.append("counted")
    return 3


def server_with(*tools):
    server = MCPServer("shop")
    for tool in tools:
        server.add_tool(tool)
    return server


@asynccontextmanager
async def connected(*tools):
    if IS_VERSION_1:
        from mcp.shared.memory import create_connected_server_and_client_session as connect

        async with connect(server_with(*tools)._mcp_server) as session:
            yield session
    else:
        async with mcp.Client(server_with(*tools)) as client:
            yield client.session


async def loop(task, names, call_tool):
    messages = [
        {"role": "system", "content": task.system},
        {"role": "user", "content": task.prompt},
    ]
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    request = {"model": task.model, "messages": messages, "tools": tools}
    async with httpx.AsyncClient(verify=False) as http:
        while True:
            response = await http.post(f"{task.base_url}/chat/completions", json=request)
            messages.append(reply := response.raise_for_status().json()["choices"][0]["message"])
            if not reply.get("tool_calls"):
                return reply["content"]
            for call in reply["tool_calls"]:
                name, arguments = call["function"].values()
                try:
                    text = (await call_tool(name, json.loads(arguments))).content[0].text
                except TimeoutError as error:
                    text = f"Error: {error}"
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})


async def names_in(session):
    return [tool.name for tool in (await session.list_tools()).tools]


async def drive(task):
    async with connected(*task.tools) as session:
        return await loop(task, await names_in(session), session.call_tool)


@pytest.fixture
def refund_task():
    with ScriptedOpenAI() as server:
        url = server.script(Reply(calls=[Call("refund", {"order": 7})]), Reply("Done."))
        yield Task(base_url=url, prompt="Refund 7", tools=[refund])


# A server's own steps are not the client's, and it words its errors itself.
@pytest.mark.parametrize("name", ["answer", "model_error", "unknown_tool"])
def test_replay(name):
    testing.check_replay(drive, SCENARIOS[name])


@pytest.mark.parametrize("check", [testing.check_misses, testing.check_mocks])
def test_misses_and_mocks(check):
    check(drive)


def test_a_plain_capture_gets_no_span_and_a_replay_the_same_calls(refund_task, tape):
    traces = []
    for around in (nullcontext(), tape("record"), tape()):
        with around, heeler.capture() as captured:
            asyncio.run(drive(refund_task))
        traces.append(captured.trace)
    plain, recorded, replayed = (
        [(call.name, call.arguments, call.status, call.output) for call in trace.tool_calls]
        for trace in traces
    )
    marks = [[s.attributes.get(STAND_IN) for s in t.spans if s.kind == "mcp"] for t in traces]
    assert plain == recorded == replayed
    assert (marks, ran) == ([[], [None], ["replayed"]], [7, 7])


def test_tools_that_were_listed_before_the_block(refund_task, tape):
    async def main():
        async with connected(refund) as session:
            names = await names_in(session)
            for mode in ("record", "replay", "live-model"):
                with tape(mode):
                    assert await loop(refund_task, names, session.call_tool) == "Done."
        return session

    closed = asyncio.run(main())
    assert ran == [7]
    with pytest.raises(heeler.HeelerError, match="refund was stopped"), tape():
        asyncio.run(loop(refund_task, ["refund"], closed.call_tool))


def test_a_task_that_is_older_than_the_block_calls_for_it(refund_task):
    async def main():
        asked = asyncio.Queue()

        async def work():
            call = await asked.get()
            return await session.call_tool(*call)

        async def hand_over(*call):
            asked.put_nowait(call)
            return await worker

        async with connected(refund) as session:
            names = await names_in(session)
            worker = asyncio.create_task(work())
            await asyncio.sleep(0)
            with heeler.mock("refund", returns="Declined"):
                await loop(refund_task, names, hand_over)
            assert worker.result().content[0].text == "Declined"
            await session.call_tool("refund", {"order": 8})

    asyncio.run(main())
    assert ran == [8]


def test_a_result_keeps_its_type_and_its_error_flag(tape):
    async def results():
        async with connected(refund) as session:
            return [await session.call_tool("refund", {"order": order}) for order in (7, "many")]

    with tape("record"):
        recorded = asyncio.run(results())
    with tape(), heeler.capture() as captured:
        assert asyncio.run(results()) == recorded
    assert ([call.status for call in captured.trace.tool_calls], ran) == (["ok", "error"], [7])


def test_the_pages_example():
    async def run():
        code = block("docs/frameworks/mcp-clients.md", "heeler.mock")
        async with connected(refund) as session:
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            await eval(compile(code, "page", "exec", flags), {"session": session})

    asyncio.run(run())
    assert not ran


def test_a_mock_may_give_a_whole_result():
    async def result():
        async with connected(refund) as session:
            return await session.call_tool("refund", {"order": 7})

    failure = {"content": [{"type": "text", "text": "Declined"}], "isError": True}
    with heeler.mock("refund", returns=failure):
        assert asyncio.run(result()) == types.CallToolResult.model_validate(failure)


def test_a_call_that_goes_around_call_tool_is_stopped():
    async def send():
        request = types.CallToolRequest.model_validate(
            {"method": "tools/call", "params": {"name": "refund", "arguments": {"order": 7}}}
        )
        async with connected(refund) as session:
            wrapped = types.ClientRequest(request) if IS_VERSION_1 else request
            await session.send_request(wrapped, types.CallToolResult)

    with pytest.raises(heeler.HeelerError, match="call_tool"), heeler.mock("refund", returns=""):
        asyncio.run(send())
    assert not ran


@pytest.mark.skipif(IS_VERSION_1, reason="this version has only sessions")
def test_the_sdks_own_client(tape):
    async def refunded():
        async with mcp.Client(server_with(refund)) as client:
            return (await client.call_tool("refund", {"order": 7})).structured_content

    for mode in ("record", "replay"):
        with tape(mode):
            assert asyncio.run(refunded()) == {"eur": 59}
    assert ran == [7]


def test_fastmcps_client(tape):
    fastmcp = pytest.importorskip("fastmcp")
    server = fastmcp.FastMCP("shop", tools=[count_orders])

    async def counted():
        async with fastmcp.Client(server) as client:
            await client.list_tools()
            return (await client.call_tool("count_orders")).data

    for mode in ("record", "replay"):
        with tape(mode):
            assert asyncio.run(counted()) == 3
    with heeler.mock("count_orders", returns=0):
        assert asyncio.run(counted()) == 0
    assert ran == ["counted"]
