"""The code in docs/frameworks/pydantic-ai.md."""

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from heeler.testing import Call, Reply
from helpers.doc_blocks import block, run_python


def search_flights(destination: str) -> str:
    return f"FR8342 flies to {destination}"


def test_the_capture_passes_only_a_run_that_used_the_tool(server):
    def captured(*replies):
        provider = OpenAIProvider(base_url=server.script(*replies), api_key="unused")
        agent = Agent(OpenAIChatModel("gpt-4o-mini", provider=provider), tools=[search_flights])
        code = block("docs/frameworks/pydantic-ai.md", "heeler.capture()")
        return run_python(code, agent=agent)["captured"].trace

    search = Reply(calls=[Call("search_flights", {"destination": "OPO"})])
    trace = captured(search, Reply("Take FR8342."))
    assert (trace.input, trace.output) == ("Find me a flight to Porto.", "Take FR8342.")
    assert [call.output for call in trace.tool_calls] == ["FR8342 flies to OPO"]
    with pytest.raises(AssertionError, match="expected a call to search_flights"):
        captured(Reply("Take FR8342."))
