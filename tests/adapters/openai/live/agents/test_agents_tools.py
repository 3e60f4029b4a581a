"""MCP tools, tool guardrails and namespaces, both live and in the SDK's own export."""

import asyncio
import sys
from unittest.mock import Mock

import agents
import pytest
from agents import Agent, function_tool
from agents.mcp import MCPServerStdio

import heeler
from heeler.testing import Call, Reply
from helpers.traces import ROOT

each_model = pytest.mark.parametrize(
    "kind", [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel]
)


@pytest.fixture
def exports():
    spans = []
    agents.set_trace_processors([Mock(on_span_end=lambda span: spans.append(span.export()))])
    return spans


def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


def refusing(message):
    refusal = agents.ToolGuardrailFunctionOutput.reject_content(message)
    return [agents.ToolInputGuardrail(lambda data: refusal)]


def statuses(trace):
    return [call.status for call in trace.tool_calls]


def run_on_shop(model, guardrails=None):
    async def run():
        command = {"command": sys.executable, "args": [str(ROOT / "tests/helpers/mcp_shop.py")]}
        options = {"tool_input_guardrails": guardrails} if guardrails else {}
        async with MCPServerStdio(command, client_session_timeout_seconds=120, **options) as shop:
            await agents.Runner.run(Agent(name="a", model=model, mcp_servers=[shop]), "Go")

    with heeler.capture() as captured:
        asyncio.run(run())
    return captured.trace


@each_model
def test_an_mcp_result_with_the_error_flag_is_a_failed_call(model_for, exports, kind):
    asked = Reply(calls=[Call("refund", {"order": 7}), Call("refund", {"order": 8})])
    live = run_on_shop(model_for(asked, Reply("Done."), kind=kind))
    [exported] = heeler.convert(exports)
    for trace in (live, exported):
        assert statuses(trace) == ["ok", "error"]
        assert trace.tool_calls[0].output == "Refunded."
        assert trace.tool_calls[1].error.startswith("Error executing tool refund")
        assert trace.tools_offered == ["refund"]
    assert ("tool_errors" in live.gaps, "tool_errors" in exported.gaps) == (False, True)


@pytest.mark.skipif(not hasattr(agents, "RunState"), reason="this version guards no MCP tool")
def test_an_mcp_call_that_never_reached_its_server_was_denied(model_for, exports):
    model = model_for(Reply(calls=[Call("refund", {"order": 7})]), Reply("Done."))
    live = run_on_shop(model, refusing("Refunded."))
    assert statuses(live) == statuses(*heeler.convert(exports)) == ["denied"]


@each_model
@pytest.mark.parametrize(
    ("message", "status", "verdict"),
    [
        ("Tool call blocked: no budget", "error", "fail"),
        ("Ask Dana about this one.", "requested", "inconclusive"),
        (None, "ok", "pass"),
    ],
)
def test_an_export_passes_no_call_that_a_guardrail_blocked(
    model_for, run, exports, kind, message, status, verdict
):
    tool = function_tool(refund)
    tool.tool_input_guardrails = message and refusing(message)
    model = model_for(Reply(calls=[Call("refund", {"order": 7})]), Reply("Done."), kind=kind)
    run(Agent(name="a", model=model, tools=[tool]))
    [trace] = heeler.convert(exports)
    assert (trace.status, statuses(trace)) == ("ok", [status])
    assert heeler.UsedTools(["refund"]).score(trace).status == verdict


@pytest.mark.skipif(not hasattr(agents, "tool_namespace"), reason="this version has no namespaces")
@pytest.mark.parametrize("adapters", [None, ["openai-agents"]])
def test_a_tool_in_a_namespace(model_for, run, exports, adapters):
    tools = agents.tool_namespace(name="billing", description="Pay", tools=[function_tool(refund)])
    item = {"type": "function_call", "id": "f1", "call_id": "c1", "namespace": "billing"}
    item |= {"name": "refund", "arguments": '{"order": 7}'}
    model = model_for(Reply(items=[item]), Reply("Done."))
    with heeler.capture(adapters=adapters) as captured:
        run(Agent(name="a", model=model, tools=tools))
    for trace in (captured.trace, *heeler.convert(exports)):
        assert [(c.namespace, c.name, c.status) for c in trace.tool_calls] == [
            ("billing", "refund", "ok")
        ]
        assert trace.tools_offered == ["refund"]
