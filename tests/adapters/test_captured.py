"""The recorded conformance runs, assembled again from their spans with no framework installed."""

from importlib import metadata

import pytest

import heeler
from heeler import testing
from heeler._assembly.assemble import assemble
from heeler.plugin import Run
from helpers.traces import ROOT

RECORDINGS = sorted((ROOT / "fixtures").glob("*/captured/*.json.gz"))
SUITE = [
    heeler.ToolCallOrder(["get_time", "search_flights"]),
    heeler.ToolCalled("search_flights", {"destination": "OPO"}),
    heeler.NoRepeatedToolCalls(),
    heeler.AvoidedTools(["book"]),
    heeler.MaxModelRequests(4),
    heeler.NoContextHallucination(),
    heeler.UnderTokenLimit(1354 + 154),
    heeler.UnderCostLimit(0.00024),
]


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_todays_assembler_gives_the_scenarios_trace(path):
    [recorded] = heeler.load(path)
    scenario = testing.SCENARIOS[path.name.split(".")[1]]
    testing.check_trace(assemble(Run(id=recorded.id, spans=recorded.spans)), scenario)


HOOKS = metadata.distribution("heeler").entry_points.select(group="heeler.hooks").names


@pytest.mark.parametrize("hook", sorted(HOOKS - {"mcp"}))  # that one records nothing in a capture
def test_one_suite_works_whichever_framework_ran_the_agent(hook):
    [path] = [path for path in RECORDINGS if path.name == f"{hook}.standard.json.gz"]
    [trace] = heeler.load(path)
    assert heeler.assert_evaluates(trace, SUITE).passed
    assert heeler.UnderTokenLimit(1354 + 153).score(trace).status == "fail"
