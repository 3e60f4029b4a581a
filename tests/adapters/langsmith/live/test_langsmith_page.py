"""The code in docs/frameworks/langsmith.md."""

import runpy
from functools import partial

import langsmith
import pytest
from langsmith import traceable, tracing_context

from heeler.testing import Call, Reply, ScriptedOpenAI
from helpers.doc_blocks import block, run_python
from helpers.langsmith_agents import client_for
from helpers.traces import ROOT


def test_the_capture_passes_only_a_run_that_used_the_tool(stand_in):
    code = block("docs/frameworks/langsmith.md", "heeler.capture()")
    agent = runpy.run_path(ROOT / "examples/frameworks/langsmith_agent.py")["agent"]

    def captured(*replies):
        with ScriptedOpenAI() as server, client_for(server.script(*replies)) as client:
            return run_python(code, agent=partial(agent, client))["captured"].trace

    trace = captured(Reply(calls=[Call("get_weather", {"city": "Porto"})]), Reply("Sunny."))
    assert (trace.input, trace.output) == ("What is the weather in Porto?", "Sunny.")
    assert [call.output for call in trace.tool_calls] == ["Sunny in Porto"]
    with pytest.raises(AssertionError, match="expected a call to get_weather"):
        captured(Reply("Sunny."))
    assert stand_in.requests == []


@traceable(run_type="tool")
def look_up_order(number):
    return "Delivered."


@traceable
def support(question):
    return look_up_order(7) if "7" in question else "Done."


def test_the_traces_that_match_are_fetched_and_scored(stand_in, monkeypatch, capsys):
    monkeypatch.setenv("LANGSMITH_API_KEY", "unused")
    client = langsmith.Client()
    with tracing_context(enabled=True, client=client, project_name="support-bot"):
        for name, question in [("refund", "Order 7"), ("greet", "Hi"), ("refund", "Any order")]:
            support(question, langsmith_extra={"name": name})
    client.flush()
    ids = {run["inputs"].get("question"): run["id"] for run in stand_in.runs.values()}

    run_python(block("docs/frameworks/langsmith.md", "load_traces"))
    assert capsys.readouterr().out == f"{ids['Any order']} inconclusive\n{ids['Order 7']} pass\n"
