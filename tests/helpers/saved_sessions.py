"""Reading the fixtures of saved sessions, as they are or changed."""

import gzip
import json

import heeler
from helpers.traces import ROOT

FIXTURES = ROOT / "fixtures"
QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
STANDARD_CALLS = [
    ("get_time", "ok"),
    ("search_flights", "ok"),
    ("search_flights", "error"),
    ("search_flights", "ok"),
]


def runs(*names):
    return list(heeler.load(*(FIXTURES / name for name in names)))


def text_of(name):
    return gzip.decompress((FIXTURES / name).read_bytes()).decode()


def value_of(name):
    """A fixture's one JSON document, or the list of its lines."""
    if ".jsonl" in name:
        return list(map(json.loads, text_of(name).splitlines()))
    return json.loads(text_of(name))


def statuses(calls):
    return [(call.name, call.status) for call in calls]


def avoids(trace, tool):
    return heeler.AvoidedTools([tool]).score(trace).status
