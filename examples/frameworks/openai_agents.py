"""An OpenAI Agents SDK agent that hands off. The model is scripted, so it needs no key."""

import asyncio

from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_trace_processors
from openai import AsyncOpenAI

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI

set_trace_processors([])  # by default the SDK uploads its own traces to OpenAI


@function_tool
def get_weather(city: str) -> str:
    """Return the weather in a city."""
    return f"19 degrees in {city}"


async def ask(url: str, question: str) -> None:
    async with AsyncOpenAI(base_url=url, api_key="unused") as client:
        model = OpenAIResponsesModel("gpt-4o-mini", client)
        forecaster = Agent(name="forecaster", model=model, tools=[get_weather])
        await Runner.run(Agent(name="triage", model=model, handoffs=[forecaster]), question)


with ScriptedOpenAI() as server:
    url = server.script(
        Reply(calls=[Call("transfer_to_forecaster")]),
        Reply(calls=[Call("get_weather", {"city": "Porto"})]),
        Reply("It is 19 degrees in Porto."),
    )
    with heeler.capture() as captured:
        asyncio.run(ask(url, "How warm is Porto?"))

order = heeler.ToolCallOrder(["transfer_to_forecaster", "get_weather"])
heeler.assert_evaluates(captured.trace, [order])
print(captured.trace.output)
