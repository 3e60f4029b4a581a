"""The code in docs/frameworks/openai.md."""

import runpy

import pytest

from heeler.testing import Call, Reply
from helpers.doc_blocks import block, run_python
from helpers.traces import ROOT


def test_the_capture_passes_only_a_run_that_used_the_tool(client_for):
    code = block("docs/frameworks/openai.md", "heeler.capture()")
    agent = runpy.run_path(ROOT / "examples/frameworks/openai_sdk.py")["agent"]

    def captured(*replies):
        return run_python(code, agent=agent, client=client_for(*replies))["captured"].trace

    trace = captured(Reply(calls=[Call("get_weather", {"city": "Porto"})]), Reply("Mild."))
    assert (trace.input, trace.output) == ("How warm is Porto?", "Mild.")
    assert [call.output for call in trace.tool_calls] == ["19 degrees in Porto"]
    with pytest.raises(AssertionError, match="expected a call to get_weather"):
        captured(Reply("Mild."))
