"""The recorded logs of one run, in each provider's form, and what they must all give."""

import json

from heeler._reading.detection import detect
from heeler._reading.sources import File, Sample
from helpers.traces import ROOT

FIXTURES = ROOT / "fixtures"
QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
TOOLS = ["get_time", "search_flights"]
CALLS = [
    ("get_time", {}, "ok", 0),
    ("search_flights", {"to": "LIS"}, "ok", 1),
    ("search_flights", {"to": "OPO"}, "error", 1),
    ("search_flights", {"to": "OPO"}, "ok", 2),
]
WHOLE_RUN = ("ok", QUESTION, ANSWER, CALLS, None)


def records(name):
    return [json.loads(line) for line in (FIXTURES / name).read_text().splitlines()]


def lines(values):
    return "".join(f"{json.dumps(value)}\n" for value in values)


def facts(trace):
    calls = [(c.name, c.arguments, c.status, c.iteration) for c in trace.tool_calls]
    return trace.status, trace.input, trace.output, calls, trace.gaps.get("steps")


def model_calls(trace):
    return [span for span in trace.spans if span.kind == "llm"]


def format_of(path):
    return detect(Sample(File(path)))
