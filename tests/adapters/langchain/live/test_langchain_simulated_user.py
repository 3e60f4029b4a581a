"""A simulated user's decisions, through the function that the manual shows."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

import heeler
from heeler.testing import Call, Reply
from helpers.doc_blocks import block, run_python
from helpers.scripted_judge import ScriptedModel

from .driving import book

BOOKINGS = Reply(calls=[Call("book", {"flight": "FR1"}), Call("book", {"flight": "FR2"})])


@pytest.mark.parametrize("in_a_sub_agent", [False, True])
def test_the_user_approves_one_call_and_refuses_the_other(model, in_a_sub_agent):
    def booker(**options):
        review = HumanInTheLoopMiddleware({"book": True})
        return create_agent(model(BOOKINGS, Reply("Done.")), [book], middleware=[review], **options)

    inner = booker()

    @tool
    def travel_desk(request: str) -> str:
        """Ask the travel desk."""
        return inner.invoke({"messages": [("user", request)]})["messages"][-1].content

    agent = booker(checkpointer=InMemorySaver())
    if in_a_sub_agent:
        asks = model(Reply(calls=[Call("travel_desk", {"request": "Both"})]), Reply("Done."))
        agent = create_agent(asks, [travel_desk], checkpointer=InMemorySaver())
    reply = run_python(block("docs/simulated-user.md", "def reply"), agent=agent)["reply"]
    user = ScriptedModel({"decision": "approve"}, {"decision": "refuse"}, {"done": True})
    outcomes = []

    @heeler.scorer
    def note_outcomes(trace):
        outcomes.extend((c.status, c.approved) for c in trace.tool_calls if c.name == "book")
        return True

    goal = {"goal": "Book only FR1", "model": user}
    case = heeler.TestCase("book", [note_outcomes], input="Book it.", user=goal)
    assert heeler.run_suite([case], agent=reply).passed
    shown = [json.loads(prompt.data).get("decide_on") for prompt in user.prompts]
    assert [each and each["arguments"]["flight"] for each in shown] == ["FR1", "FR2", None]
    assert outcomes == [("ok", True), ("denied", False)]
