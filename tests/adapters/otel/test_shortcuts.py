"""Without the shortcuts that make reading quick, every fixture gives the same traces."""

import json
from contextlib import nullcontext

import pytest

import heeler
from heeler._reading import dialects
from heeler._registry import working_plugins
from heeler_otel import _joining, _messages
from heeler_otel._envelopes import otlp
from helpers.traces import ROOT

FIXTURES = sorted(
    path
    for folder in ("otel", "pydantic_ai", "langfuse", "langsmith")
    for path in (ROOT / "fixtures" / folder).rglob("*.json*")
    if "captured" not in path.parts
)


def outcome(path):
    try:
        return list(heeler.load(path))
    except heeler.HeelerError as error:
        return str(error)


def without_shortcuts(monkeypatch):
    monkeypatch.setattr(otlp, "Index", None)
    monkeypatch.setattr(_joining, "sharing_prompts", nullcontext)
    monkeypatch.setattr(_messages, "read_usual", lambda text, unusual: None)
    everyone = working_plugins("dialects").items()
    monkeypatch.setattr(dialects, "_worth_asking", lambda names: everyone)


def test_every_fixture_reads_the_same_the_slow_way(monkeypatch):
    quick = [outcome(path) for path in FIXTURES]
    without_shortcuts(monkeypatch)
    assert sum(isinstance(traces, list) for traces in quick) > 50
    for path, traces in zip(FIXTURES, quick, strict=True):
        assert outcome(path) == traces, path.name


@pytest.mark.parametrize(
    "value",
    [
        {"stringValue": ""},
        {"intValue": "0"},
        {"intValue": str(2**63 - 1)},
        {"intValue": "NaN"},
        {"boolValue": False},
        {"doubleValue": 1},
        {"doubleValue": "NaN"},
        {"bytesValue": "AA=="},
        {"arrayValue": {}},
        {"arrayValue": {"values": [{"intValue": 3}, {"stringValue": ""}, {}]}},
        {"kvlistValue": {"values": [{"key": "a", "value": {"boolValue": True}}]}},
        {"string_value": "x"},
        {},
    ],
    ids=json.dumps,
)
def test_a_batch_of_two_traces_reads_the_same_the_slow_way(write, monkeypatch, value):
    attributes = [{"key": "odd", "value": value}]
    common = {"name": "step", "startTimeUnixNano": "1700000000123456789", "attributes": attributes}
    spans = [{"traceId": t * 32, "spanId": s * 16, **common} for t, s in ("a1", "b2", "a3")]
    group = {"resource": {"attributes": attributes}, "scopeSpans": [{"spans": spans}]}
    quick = outcome(path := write("batch.json", {"resourceSpans": [group]}))
    without_shortcuts(monkeypatch)
    assert [len(trace.spans) for trace in quick] == [2, 1]
    assert repr(outcome(path)) == repr(quick)
