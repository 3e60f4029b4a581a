"""The recorded envelopes, and ways to compare and rewrite what they hold."""

import gzip
import json
from pathlib import Path

import pytest

import heeler

ENVELOPES = Path(__file__).parents[2] / "fixtures" / "otel" / "envelopes"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
STANDARD_CALLS = [
    ("get_time", {}, "ok"),
    ("search_flights", {"to": "LIS"}, "ok"),
    ("search_flights", {"to": "OPO"}, "error"),
    ("search_flights", {"to": "OPO"}, "ok"),
]


def content(name):
    return gzip.decompress((ENVELOPES / name).read_bytes())


def documents(name):
    """Return the JSON documents of a file that has them back to back."""
    text, found = content(name).decode(), []
    while text := text.lstrip():
        value, end = json.JSONDecoder().raw_decode(text)
        found.append(value)
        text = text[end:]
    return found


def calls(trace):
    return [(call.name, call.arguments, call.status) for call in trace.tool_calls]


def facts(traces):
    """Return, by trace id, all that every envelope records alike."""
    return {
        trace.id: (
            (trace.name, trace.session_id, trace.status, trace.error, trace.input, trace.output),
            [(c.name, c.arguments, c.output, c.error, c.iteration) for c in trace.tool_calls],
            (trace.input_tokens, trace.output_tokens, trace.total_cost_usd),
            (trace.retrieved_context, trace.messages, sorted(trace.gaps)),
            {(span.id, span.parent_id, span.kind, span.status) for span in trace.spans},
            pytest.approx(trace.total_latency_ms, abs=0.01),
        )
        for trace in traces
    }


def assert_same(traces, folder="sdk"):
    expected = facts(heeler.load(ENVELOPES / folder / "reference.json.gz"))
    found = facts(traces)
    assert found.keys() == expected.keys()
    for trace_id, (*same, latency) in found.items():
        assert [*same, latency.expected] == list(expected[trace_id])


def load_damaged(*paths):
    """Return the traces that could be read, by id, and the error that followed them."""
    traces = {}
    with pytest.raises(heeler.HeelerError) as raised:
        traces.update((trace.id, trace) for trace in heeler.load(*paths))
    return traces, str(raised.value)


def rows():
    """Return the spans of the SDK's three runs as a plain flat list."""
    return [
        {
            "trace_id": span["context"]["trace_id"][2:],
            "span_id": span["context"]["span_id"][2:],
            "parent_span_id": span["parent_id"] and span["parent_id"][2:],
            "name": span["name"],
            "start_time": span["start_time"],
            "end_time": span["end_time"],
            "status": span["status"]["status_code"],
            "status_message": span["status"].get("description"),
            "attributes": span["attributes"],
            "events": span["events"],
        }
        for span in documents("sdk/console.txt.gz")
    ]
