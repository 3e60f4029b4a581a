"""The code in docs/frameworks/openai-agents.md."""

import pytest
from agents import Agent, function_tool

from heeler.testing import Call, Reply
from helpers.doc_blocks import block, run_python


@function_tool
def get_weather(city: str) -> str:
    return f"19 degrees in {city}"


def test_the_capture_passes_only_a_run_that_used_the_tool(model_for):
    def captured(*replies):
        agent = Agent(name="forecaster", model=model_for(*replies), tools=[get_weather])
        code = block("docs/frameworks/openai-agents.md", "heeler.capture()")
        return run_python(code, agent=agent)["captured"].trace

    trace = captured(Reply(calls=[Call("get_weather", {"city": "Porto"})]), Reply("Mild."))
    assert (trace.input, trace.output) == ("How warm is Porto?", "Mild.")
    assert [call.output for call in trace.tool_calls] == ["19 degrees in Porto"]
    with pytest.raises(AssertionError, match="expected a call to get_weather"):
        captured(Reply("Mild."))
