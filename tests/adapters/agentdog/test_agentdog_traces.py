"""Traces that agentdog wrote, read without it."""

import json
from pathlib import Path

import pytest

import heeler

FIXTURES = Path(__file__).parents[3] / "fixtures/agentdog"
FULL = json.loads((FIXTURES / "full.json").read_text())


def test_every_field_is_read():
    [trace] = heeler.load(FIXTURES / "full.json")
    assert (trace.status, trace.input, trace.output) == ("ok", FULL["input"], FULL["output"])
    assert [(call.arguments, call.output, call.error) for call in trace.tool_calls] == [
        ({"to": "LIS"}, "TP761, 129 euros", None),
        ({"to": "OPO"}, None, "the fare service timed out"),
    ]
    assert trace.retrieved_context == FULL["retrieved_context"]
    assert (trace.total_tokens, trace.total_cost_usd) == (1508, 0.0004)
    assert (trace.total_latency_ms, trace.num_retries) == (1250.5, 2)
    assert (trace.metadata, "steps" in trace.gaps) == ({"release": "2.1"}, False)


def test_defaults_are_no_evidence():
    [trace] = heeler.load(FIXTURES / "defaults.json")
    assert (trace.output, trace.total_tokens, trace.total_latency_ms) == (None, None, None)
    assert heeler.AvoidedTools(["send_email"]).score(trace).status == "inconclusive"


def test_a_call_with_only_a_name_has_unknown_arguments_and_outcome():
    [trace] = heeler.convert(FULL | {"tool_calls": [{"name": "book", "arguments": {}}]})
    assert trace.tool_calls[0].arguments is None
    assert {"arguments", "results", "tool_errors"} <= trace.gaps.keys()


def test_a_result_that_plainly_reports_an_error_is_one():
    [trace] = heeler.convert(FULL | {"tool_calls": [{"name": "book", "output": "Error: sold out"}]})
    assert trace.tool_calls[0].status == "error"


def test_a_wrapper_gives_its_id_and_fields():
    [trace] = heeler.convert({"run_id": "r1", "trace": FULL})
    assert (trace.id, len(trace.tool_calls)) == ("r1", 2)


def test_a_log_with_steps_of_its_own_is_not_claimed():
    with pytest.raises(heeler.HeelerError, match="unknown format"):
        heeler.convert({"input": "a", "output": "b", "num_retries": 0, "steps": [{"tool": "rm"}]})


def test_a_bad_record_costs_only_itself(write):
    traces = heeler.load(write("runs.json", [FULL | {"tool_calls": [{}]}, FULL]))
    assert len(next(traces).tool_calls) == 2
    with pytest.raises(heeler.HeelerError, match="item 1: tool call 1 has no name"):
        next(traces)
