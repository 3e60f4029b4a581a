"""What LlamaIndex's own messages leave out: a provider's tools, MCP's flag, and calls by code."""

import asyncio
import json
import sys
import typing

import pytest
from llama_index.core.agent.workflow import CodeActAgent, FunctionAgent, ReActAgent
from llama_index.core.base.llms.types import ContentBlock
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.tools import FunctionTool
from llama_index.llms.openai import OpenAIResponses
from llamaindex_drivers import model

import heeler
from heeler.testing import Call, Reply
from heeler_llamaindex._message_parts import BLOCK_TYPES
from helpers import hosted_tools
from helpers.hosted_tools import by_name, calls_in
from helpers.traces import ROOT


def dumped(value):
    """Dump as users do. A model's own JSON dump fails on the objects in a raw reply."""
    return json.loads(json.dumps(value.model_dump(), default=str))


def by_every_road(agent, adapters=("llamaindex",)):
    memory = ChatMemoryBuffer.from_defaults(token_limit=9999, tokenizer_fn=str.split)

    async def run():
        handler = agent.run(user_msg="Go.", memory=memory)
        seen = [e async for e in handler.stream_events() if type(e).__name__ != "StopEvent"]
        return list(map(dumped, seen)), dumped(await handler)

    with heeler.capture(adapters=adapters and list(adapters)) as captured:
        events, result = asyncio.run(run())
    records = {"events": events, "result": result, "history": list(map(dumped, memory.get_all()))}
    return {"live": captured.trace} | {k: heeler.convert(v)[0] for k, v in records.items()}


@pytest.fixture(params=["openai", "anthropic", "google"])
def hosting(request):
    """Give a provider's real LLM class, whose one reply has tools that it ran, and those calls."""
    if request.param == "openai":
        with hosted_tools.serving(hosted_tools.OPENAI_REPLY) as url:
            yield model(url, kind=OpenAIResponses), hosted_tools.OPENAI_CALLS
    elif request.param == "anthropic":
        kind = pytest.importorskip("llama_index.llms.anthropic").Anthropic
        reply = hosted_tools.ANTHROPIC_REPLY  # the class cannot parse a hosted MCP call
        with hosted_tools.serving(reply | {"content": reply["content"][2:]}) as url:
            llm = kind("claude-sonnet-4-5", api_key="unused", base_url=url)
            yield llm, hosted_tools.ANTHROPIC_CALLS[1:]
    else:
        kind = pytest.importorskip("llama_index.llms.google_genai").GoogleGenAI
        with hosted_tools.serving(hosted_tools.GEMINI_REPLY) as url:
            options = {"max_tokens": 99, "context_window": 9999, "http_options": {"base_url": url}}
            yield kind("gemini-2.5-flash", api_key="unused", **options), hosted_tools.GEMINI_CALLS


@pytest.mark.parametrize("streaming", [False, True])
def test_a_tool_that_the_provider_ran_is_listed_or_is_a_gap(hosting, streaming, adapters):
    llm, expected = hosting
    agent = FunctionAgent(llm=llm, tools=[refund], streaming=streaming)
    trace = by_every_road(agent, adapters)["live"]
    if streaming and adapters and type(llm).__name__ == "Anthropic":
        assert "streaming=False" in trace.gaps["steps"]
    else:
        assert (calls_in(trace), trace.gaps.get("steps")) == (by_name(expected), None)
    assert (trace.status, trace.input_tokens, trace.output_tokens) == ("ok", 100, 10)


def test_a_dumped_chat_response_has_its_raw_reply(hosting):
    llm, expected = hosting
    [trace] = heeler.convert(dumped(llm.chat([ChatMessage("Go.")])))
    assert (calls_in(trace), trace.output) == (by_name(expected), "Done.")


def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


def test_the_service_tier_and_the_tools_on_offer():
    with hosted_tools.serving(hosted_tools.OPENAI_REPLY) as url:
        llm = model(url, kind=OpenAIResponses)
        llm.built_in_tools = [{"type": "web_search_preview"}]
        trace = by_every_road(FunctionAgent(llm=llm, tools=[refund]))["live"]
    [call] = [span for span in trace.spans if span.kind == "llm"]
    assert call.usage.price_context == {"service_tier": "flex"}
    assert trace.tools_offered == ["delete_repo", "refund", "web_search"]


def test_every_type_of_block_is_known():
    blocks = typing.get_args(typing.get_args(ContentBlock)[0])
    assert {"text"} < {b.model_fields["block_type"].default for b in blocks} <= set(BLOCK_TYPES)


def test_an_mcp_result_with_the_error_flag_is_a_failed_call(server):
    mcp = pytest.importorskip("llama_index.tools.mcp")
    shop = [str(ROOT / "tests/helpers/mcp_shop.py")]
    tools = mcp.McpToolSpec(mcp.BasicMCPClient(sys.executable, shop, timeout=120)).to_tool_list()
    replies = [Reply(calls=[Call("refund", {"order": order})]) for order in (7, 8)]
    agent = FunctionAgent(llm=model(server.script(*replies, Reply("Done."))), tools=tools)
    traces = by_every_road(agent)
    for road in ("live", "events", "history"):
        assert [call.status for call in traces[road].tool_calls] == ["ok", "error"], road
    assert "tool_errors" in traces["result"].gaps  # which has no tool's output


def test_a_react_agent_s_actions_are_calls_by_every_road(server):
    action = 'Thought: Refund it.\nAction: refund\nAction Input: {"order": 7}'
    url = server.script(Reply(action), Reply("Thought: Good.\nAnswer: Done."))
    traces = by_every_road(ReActAgent(llm=model(url), tools=[refund]))
    for road, trace in traces.items():
        assert (calls_in(trace), trace.output) == ([("refund", {"order": 7}, "ok")], "Done."), road
    assert traces["live"].tools_offered == ["refund"]


def code_agent(server, code, function):
    def execute(code: str) -> str:
        """Run Python."""
        return str(eval(code, {"refund": function}))

    url = server.script(Reply(f"<execute>{code}</execute>"), Reply("Done."))
    return CodeActAgent(code_execute_fn=execute, llm=model(url), tools=[refund])


def test_code_that_calls_a_plain_function_is_a_gap_by_every_road(server, adapters):
    for road, trace in by_every_road(code_agent(server, "refund(7)", refund), adapters).items():
        assert calls_in(trace) == [("execute", {"code": "refund(7)"}, "ok")], road
        assert "FunctionTool" in trace.gaps["steps"], road
        if road != "result":
            assert trace.input == "Go.", road
        if road != "result" and adapters:
            assert [m.content for m in trace.messages if m.role == "user"] == ["Go."], road


@pytest.mark.parametrize(("code", "names"), [("refund(7)", ["refund"]), ("1 + 1", [])])
def test_code_whose_calls_are_all_seen_is_whole(server, code, names):
    trace = by_every_road(code_agent(server, code, FunctionTool.from_defaults(refund)))["live"]
    assert [call.name for call in trace.tool_calls] == ["execute", *names]
    assert "steps" not in trace.gaps


def test_a_dump_of_a_sub_agent_s_output_is_a_gap(server):
    clerk = FunctionAgent(llm=model(server.script(Reply("Refunded."))))

    async def ask():
        """Ask the clerk."""
        return await clerk.run(user_msg="Refund.")

    url = server.script(Reply(calls=[Call("ask")]), Reply("Done."))
    traces = by_every_road(FunctionAgent(llm=model(url), tools=[ask]))
    assert "sub-agent" in traces["events"].gaps["steps"]
    assert "steps" not in traces["live"].gaps
