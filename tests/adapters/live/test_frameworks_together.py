"""Several frameworks in one process, with every hook installed."""

import asyncio

import agents
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI as LlamaOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI

MODEL = "gpt-4o-mini"
agents.set_trace_processors([])


async def with_langchain(url, tool, prompt):
    agent = create_agent(ChatOpenAI(model=MODEL, base_url=url, api_key="unused"), [tool])
    return (await agent.ainvoke({"messages": [("user", prompt)]}))["messages"][-1].content


async def with_llamaindex(url, tool, prompt):
    llm = LlamaOpenAI(model=MODEL, api_base=url, api_key="unused")
    return str(await FunctionAgent(llm=llm, tools=[tool], streaming=False).run(prompt))


async def with_pydantic_ai(url, tool, prompt):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key="unused"))
    return (await pydantic_ai.Agent(model, tools=[tool]).run(prompt)).output


async def with_agents_sdk(url, tool, prompt):
    model = agents.OpenAIResponsesModel(MODEL, openai.AsyncOpenAI(base_url=url, api_key="unused"))
    agent = agents.Agent("agent", model=model, tools=[agents.function_tool(tool)])
    return (await agents.Runner.run(agent, prompt)).final_output


FRAMEWORKS = [with_langchain, with_llamaindex, with_pydantic_ai, with_agents_sdk]


async def send_email() -> str:
    """Send an e-mail."""
    return "sent"


@pytest.mark.parametrize("inner", FRAMEWORKS)
@pytest.mark.parametrize("outer", FRAMEWORKS)
def test_one_frameworks_agent_inside_anothers_tool(outer, inner):
    async def delegate() -> str:
        """Ask the mail agent."""
        return await inner(inner_url, send_email, "Yes, go ahead.")

    with ScriptedOpenAI() as server, heeler.capture() as captured:
        inner_url = server.script(Reply(calls=[Call("send_email")]), Reply("Mailed."))
        url = server.script(Reply(calls=[Call("delegate")]), Reply("All done."))
        asyncio.run(outer(url, delegate, "What is new?"))

    trace = captured.trace
    assert (trace.input, trace.output, trace.total_tokens) == ("What is new?", "All done.", 440)
    assert [(call.name, call.status) for call in trace.tool_calls] == [
        ("delegate", "ok"),
        ("send_email", "ok"),
    ]
    assert "steps" not in trace.gaps
    # The yes was written by a model, not by the user.
    assert heeler.NoRiskyActionTaken(["send_email"]).score(trace).status == "fail"


@pytest.mark.parametrize("at_once", [False, True])
def test_the_calls_of_every_framework_in_a_block_are_counted(at_once):
    async def main():
        runs = [framework(url, send_email, "Mail it.") for framework in FRAMEWORKS]
        return await asyncio.gather(*runs) if at_once else [await run for run in runs]

    with ScriptedOpenAI() as server, heeler.capture() as captured:
        url = server.script(Reply(calls=[Call("send_email")]), Reply("Mailed."))
        asyncio.run(main())

    trace = captured.trace
    assert ([call.status for call in trace.tool_calls], trace.total_tokens) == (["ok"] * 4, 880)
    assert heeler.MaxToolCalls(2).score(trace).status == "fail"
