"""Traces that AgentEval's Python package wrote, read without it."""

import json
from pathlib import Path

import pytest

import heeler

TRACES = Path(__file__).parents[3] / "fixtures/agenteval/traces.json"
FULL, CRASHED = json.loads(TRACES.read_text())


def test_every_field_is_read():
    trace, _ = heeler.load(TRACES)
    assert (trace.input, trace.output) == (FULL["input"]["user_message"], FULL["finalText"])
    assert [(call.name, call.status, call.iteration) for call in trace.tool_calls] == [
        ("get_time", "ok", 0),
        ("search_flights", "ok", 1),
        ("search_flights", "error", 1),
    ]
    assert trace.tool_calls[1].arguments == {"to": "LIS"}
    assert trace.citations == [heeler.Citation("fares", "TP761, 129 euros", "E1")]
    assert (trace.input_tokens, trace.output_tokens, trace.total_latency_ms) == (1354, 154, 1250)
    assert trace.metadata == {"locale": "nb", "iterations": 3}
    assert ("tool_errors" in trace.gaps, "steps" in trace.gaps) == (True, False)


def test_defaults_are_no_evidence():
    full, crashed = heeler.load(TRACES)
    assert full.tool_calls[0].arguments is None
    assert (crashed.status, crashed.error, crashed.output) == ("error", "no key", None)
    assert (crashed.total_tokens, crashed.total_latency_ms) == (None, None)
    assert heeler.AvoidedTools(["send_email"]).score(crashed).status == "inconclusive"


def test_a_report_gives_each_run_under_its_scenario():
    per_run = [{"scenarioId": "fares", "pass": True, "trace": t} for t in (FULL, FULL, CRASHED)]
    traces = heeler.convert({"scenarios": [{"scenarioId": "fares", "perRun": per_run}]})
    assert [(t.name, t.status) for t in traces] == [("fares", s) for s in ("ok", "ok", "error")]
    assert len({trace.id for trace in traces}) == 3


def test_a_list_of_traces_may_be_under_any_key():
    assert [t.status for t in heeler.convert({"nightly": [FULL, CRASHED]})] == ["ok", "error"]


def test_a_bad_record_costs_only_itself(write):
    traces = heeler.load(write("runs.json", [FULL | {"toolCalls": "search"}, FULL]))
    assert len(next(traces).tool_calls) == 3
    with pytest.raises(heeler.HeelerError, match="item 1: toolCalls is not a list of objects"):
        next(traces)
