"""The recorded LangSmith and LangChain exports, and what the standard run must be read as."""

import gzip
import json

import heeler
from helpers.traces import ROOT

QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."


def traces(name):
    return list(heeler.load(ROOT / "fixtures" / name))


def records(name):
    path = ROOT / "fixtures" / name
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in data.splitlines()]


def outcomes(trace):
    return [(call.name, call.status) for call in trace.tool_calls]


def check_standard(trace, *, question=QUESTION):
    assert (trace.status, trace.input, trace.output) == ("ok", question, ANSWER)
    assert [(c.name, c.arguments, c.status, c.iteration) for c in trace.tool_calls] == [
        ("get_time", {}, "ok", 0),
        ("search_flights", {"to": "LIS"}, "ok", 1),
        ("search_flights", {"to": "OPO"}, "error", 1),
        ("search_flights", {"to": "OPO"}, "ok", 2),
    ]
    assert trace.tool_calls[3].output == "DY1786, 164 euros"
    assert "the fare service timed out" in trace.tool_calls[2].error
    assert "Traceback" not in trace.tool_calls[2].error
    assert (trace.input_tokens, trace.output_tokens) == (1354, 154)
    calls = [span for span in trace.spans if span.kind == "llm"]
    assert [call.usage.cache_read_tokens or 0 for call in calls] == [0, 128, 256, 384]
    assert not trace.gaps.keys() & {"steps", "arguments", "results", "tool_errors", "model_calls"}
