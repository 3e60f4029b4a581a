"""Check a Pydantic AI agent. The model is scripted, so no key is needed."""

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI


def search_flights(destination: str) -> str:
    """Search for flights to an airport."""
    return f"FR8342 flies to {destination} for 89 EUR"


with ScriptedOpenAI() as server:
    url = server.script(
        Reply(calls=[Call("search_flights", {"destination": "OPO"})]),
        Reply("Take FR8342, for 89 EUR."),
    )
    model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(base_url=url, api_key="unused"))
    agent = Agent(model, tools=[search_flights])

    with heeler.capture() as captured:
        agent.run_sync("Find me a flight to Porto.")

heeler.assert_evaluates(
    captured.trace, [heeler.UsedTools(["search_flights"]), heeler.ToolNotCalled("book")]
)
print(captured.trace.output)
