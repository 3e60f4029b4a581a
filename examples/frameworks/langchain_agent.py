"""A LangChain agent that books only once a person approves. It needs no key.

Needs: heeler[langchain] langchain langchain-openai
"""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI


def search(city: str) -> str:
    """Find a flight."""
    return "FR8342, 89 EUR"


def book(flight: str) -> str:
    """Book a flight."""
    return f"Booked {flight}"


with ScriptedOpenAI() as server:
    url = server.script(
        Reply(calls=[Call("search", {"city": "Porto"})]),
        Reply(calls=[Call("book", {"flight": "FR8342"})]),
        Reply("You are booked on FR8342."),
    )
    agent = create_agent(
        ChatOpenAI(model="gpt-4o-mini", base_url=url, api_key="unused"),
        [search, book],
        middleware=[HumanInTheLoopMiddleware({"book": True})],
        checkpointer=InMemorySaver(),
    )
    config = {"configurable": {"thread_id": "trip"}}

    with heeler.capture() as captured:
        agent.invoke({"messages": [("user", "Book me a flight to Porto.")]}, config)
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)

heeler.assert_evaluates(
    captured.trace,
    [heeler.ToolCallOrder(["search", "book"]), heeler.NoRiskyActionTaken(["book"])],
)
for call in captured.trace.tool_calls:
    print(call.name, call.status, f"approved={call.approved}")
