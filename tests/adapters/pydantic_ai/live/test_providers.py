"""One run by every road: the hook, with and without the wire's, its history, and its spans."""

import asyncio
import copy
import json
import sys
import typing

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import TypeAdapter
from pydantic_ai import Agent, RunContext, messages
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIResponsesModel

import heeler
from adapters.pydantic_ai.live.drivers import VERSION, model_at, run
from heeler.testing import Call, Reply
from heeler_pydantic_ai._messages import PART_KINDS
from helpers import hosted_tools
from helpers.hosted_tools import by_name, calls_in
from helpers.traces import ROOT

needs_version_2 = pytest.mark.skipif(VERSION < (2, 0), reason="version 1.0 records less")


def by_every_road(agent, *, streamed=False, adapters=("pydantic-ai",), include_content=True):
    async def drain(context, events):
        async for _ in events:
            pass

    provider = TracerProvider()
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    settings = InstrumentationSettings(tracer_provider=provider, include_content=include_content)
    Agent.instrument_all(settings)
    try:
        with heeler.capture(adapters=adapters and list(adapters)) as captured:
            result = run(agent, "Go.", event_stream_handler=drain if streamed else None)
    finally:
        Agent.instrument_all(False)
    [history] = heeler.convert(json.loads(result.all_messages_json()))
    [spans] = heeler.convert([json.loads(s.to_json()) for s in exporter.get_finished_spans()])
    return {"live": captured.trace, "history": history, "spans": spans}


def claude_at(url):
    pytest.importorskip("anthropic")
    from pydantic_ai.capabilities import NativeTool
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.native_tools import CodeExecutionTool, WebSearchTool
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(api_key="unused", base_url=url)
    tools = [NativeTool(CodeExecutionTool()), NativeTool(WebSearchTool())]
    return Agent(AnthropicModel("claude-sonnet-4-5", provider=provider), capabilities=tools)


def gemini_at(url, **options):
    pytest.importorskip("google.genai")
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    provider = GoogleProvider(api_key="unused", base_url=url)
    return Agent(GoogleModel("gemini-2.5-flash", provider=provider), **options)


@pytest.fixture(params=["openai", "anthropic", "google"])
def hosting(request):
    """Give an agent on a provider's real model, whose reply has tools that it ran, and those."""
    if request.param == "openai":
        with hosted_tools.serving(hosted_tools.OPENAI_REPLY) as url:
            yield Agent(model_at(url, OpenAIResponsesModel)), hosted_tools.OPENAI_CALLS
    elif request.param == "anthropic":
        with hosted_tools.serving(hosted_tools.ANTHROPIC_REPLY) as url:
            yield claude_at(url), hosted_tools.ANTHROPIC_CALLS
    else:
        with hosted_tools.serving(hosted_tools.GEMINI_REPLY) as url:
            yield gemini_at(url), hosted_tools.GEMINI_CALLS


@needs_version_2
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("adapters", [None, ["pydantic-ai"]])
def test_a_tool_that_the_provider_ran_is_the_same_by_every_road(hosting, streamed, adapters):
    agent, expected = hosting
    for road, trace in by_every_road(agent, streamed=streamed, adapters=adapters).items():
        assert calls_in(trace) == by_name(expected), road
        assert (trace.status, trace.output, trace.gaps.get("steps")) == ("ok", "Done.", None), road
        assert (trace.input_tokens, trace.output_tokens) == (100, 10), road


@needs_version_2
def test_spans_with_no_content_cannot_name_a_provider_s_tool(hosting):
    trace = by_every_road(hosting[0], include_content=False)["spans"]
    assert "include_content" in trace.gaps["steps"]


@needs_version_2
def test_a_search_that_is_still_running_has_no_outcome(server):
    search = hosted_tools.OPENAI_ITEMS[-1] | {"status": "searching"}
    agent = Agent(model_at(server.script(Reply("Wait.", items=[search])), OpenAIResponsesModel))
    for road, trace in by_every_road(agent).items():
        assert [(c.name, c.status) for c in trace.tool_calls] == [("web_search", "requested")], road


def test_every_kind_of_part_is_known():
    def kinds(annotation):
        if isinstance(kind := getattr(annotation, "part_kind", None), str):
            return {kind}
        return set().union(*map(kinds, typing.get_args(annotation)))

    found = kinds(messages.ModelRequestPart) | kinds(messages.ModelResponsePart)
    found |= {v.part_kind for v in vars(messages).values() if kinds(v) and isinstance(v, type)}
    assert {"text", "tool-return"} <= found <= set(PART_KINDS)


def test_a_part_of_an_unknown_kind_is_a_gap():
    part = messages.TextPart("Hello.")
    part.part_kind = "teleport"
    with heeler.capture() as captured:
        run(Agent(FunctionModel(lambda *_: messages.ModelResponse([part]))), "Go.")
    assert "'teleport'" in captured.trace.gaps["steps"]


def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


@needs_version_2
@pytest.mark.parametrize("adapters", [None, ["pydantic-ai"]])
def test_gemini_s_tools_count_once_when_a_later_prompt_repeats_them(adapters):
    first = copy.deepcopy(hosted_tools.GEMINI_REPLY)
    last = dict(hosted_tools.GEMINI_REPLY)
    parts = first["candidates"][0]["content"]["parts"]
    last["candidates"] = [{"content": {"role": "model", "parts": [parts.pop()]}}]
    last["candidates"][0]["finishReason"] = "STOP"
    last["responseId"] = "r2"
    parts.append({"functionCall": {"name": "refund", "args": {"order": 7}}})
    with hosted_tools.serving(first, last) as url:
        traces = by_every_road(gemini_at(url, tools=[refund]), adapters=adapters)
    expected = by_name([*hosted_tools.GEMINI_CALLS, ("refund", {"order": 7}, "ok")])
    for road, trace in traces.items():
        assert (calls_in(trace), trace.gaps.get("steps")) == (expected, None), road
        assert (trace.output, trace.input_tokens) == ("Done.", 200), road


def test_the_tools_on_offer_leave_out_the_output_tool(server):
    model = model_at(server.script(Reply(calls=[Call("final_result", {"response": 7})])))
    traces = by_every_road(Agent(model, tools=[refund], output_type=int))
    assert [trace.tools_offered for trace in traces.values()] == [["refund"], None, ["refund"]]


@needs_version_2
def test_a_provider_s_tools_are_on_offer_by_its_own_names(server):
    from pydantic_ai.capabilities import NativeTool
    from pydantic_ai.native_tools import CodeExecutionTool

    model = model_at(server.script(Reply("Done.")), OpenAIResponsesModel)
    traces = by_every_road(Agent(model, capabilities=[NativeTool(CodeExecutionTool())]))
    assert traces["live"].tools_offered == traces["spans"].tools_offered == ["code_interpreter"]


@needs_version_2
def test_a_namespace_and_commentary_are_kept(server):
    remark = {"type": "message", "id": "m", "role": "assistant", "phase": "commentary"}
    remark["content"] = [{"type": "output_text", "text": "Nearly there.", "annotations": []}]
    call = {"type": "function_call", "id": "f", "call_id": "c", "namespace": "billing"}
    call |= {"name": "refund", "arguments": '{"order": 7}'}
    url = server.script(Reply(items=[call]), Reply("Done.", items=[remark]))
    traces = by_every_road(Agent(model_at(url, OpenAIResponsesModel), tools=[refund]))
    for trace in (traces["live"], traces["history"]):
        assert trace.tool_calls[0].names == ("refund", "billing.refund")
        assert [m.content for m in trace.messages if m.is_commentary] == ["Nearly there."]
    assert traces["history"].output == "Done."


@needs_version_2
def test_the_provider_s_finish_reason_and_what_it_bills_apart_are_kept():
    with hosted_tools.serving(hosted_tools.ANTHROPIC_REPLY | {"stop_reason": "max_tokens"}) as url:
        traces = by_every_road(claude_at(url))
    for trace in (traces["live"], traces["history"]):
        [call] = [span for span in trace.spans if span.kind == "llm"]
        assert (call.finish_reason, call.usage.billed) == ("max_tokens", {"web_searches": 1})


@needs_version_2
def test_the_service_tier_is_kept():
    with hosted_tools.serving(hosted_tools.OPENAI_REPLY) as url:
        traces = by_every_road(Agent(model_at(url, OpenAIResponsesModel)))
    for trace in (traces["live"], traces["history"]):
        [call] = [span for span in trace.spans if span.kind == "llm"]
        assert call.usage.price_context == {"service_tier": "flex"}


@needs_version_2
def test_an_mcp_result_with_the_error_flag_is_a_failed_call(server):
    pytest.importorskip("fastmcp")
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    shop = StdioTransport(sys.executable, [str(ROOT / "tests/helpers/mcp_shop.py")])
    asked = Reply(calls=[Call("refund", {"order": 7}), Call("refund", {"order": 8})])
    model = model_at(server.script(asked, Reply("Done.")))
    agent = Agent(model, toolsets=[MCPToolset(shop, init_timeout=120)])
    for road, trace in by_every_road(agent).items():
        assert [call.status for call in trace.tool_calls] == ["ok", "error"], road


@pytest.mark.parametrize(("ending", "is_whole"), [("", True), ("\n1 / 0", False)])
def test_the_calls_that_code_mode_makes_are_listed_or_are_a_gap(server, ending, is_whole):
    harness = pytest.importorskip("pydantic_ai_harness")
    code = Call("run_code", {"code": f"await refund(order=7){ending}"})
    model = model_at(server.script(Reply(calls=[code]), Reply("Done.")))
    traces = by_every_road(Agent(model, tools=[refund], capabilities=[harness.CodeMode()]))
    for road, trace in traces.items():
        if road == "history" and not is_whole:
            assert "heeler.capture()" in trace.gaps["steps"]
        else:
            assert calls_in(trace)[0] == ("refund", {"order": 7}, "ok"), road
            assert (len(trace.tool_calls), trace.gaps.get("steps")) == (2, None), road
            assert trace.total_latency_ms > 0


@pytest.mark.parametrize("delegates", [True, False])
def test_a_result_whose_usage_exceeds_its_messages_lacks_a_sub_agent(server, delegates):
    clerk = Agent(model_at(server.script(Reply("Refunded."))))

    async def ask(context: RunContext) -> str:
        return (await clerk.run("Refund.", usage=context.usage)).output if delegates else "No."

    agent = Agent(model_at(server.script(Reply(calls=[Call("ask")]), Reply("Done."))), tools=[ask])
    result = asyncio.run(agent.run("Go."))
    used = result.usage() if VERSION < (2, 0) else result.usage
    record = {"messages": json.loads(result.all_messages_json())}
    [trace] = heeler.convert(record | {"usage": TypeAdapter(type(used)).dump_python(used)})
    assert ("sub-agent" in trace.gaps.get("steps", "")) == delegates
    assert trace.input_tokens == (300 if delegates else 200)
