"""What the real SDKs sent: ingestion batches from SDK 2, and spans from the current one."""

import gzip
import json

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import heeler
from helpers.traces import ROOT

FIXTURES = ROOT / "fixtures/langfuse"
QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"


def load(name):
    return sorted(heeler.load(FIXTURES / name), key=lambda trace: trace.started_at)


def events():
    lines = gzip.decompress((FIXTURES / "ingestion_standard.jsonl.gz").read_bytes()).splitlines()
    return [event for line in lines for event in json.loads(line)["batch"]]


@pytest.mark.parametrize(
    "name",
    [
        "ingestion_standard.jsonl.gz",
        "spans_openai_standard.json.gz",
        "spans_langchain_standard.json.gz",
        "spans_langchain_responses.json.gz",
    ],
)
def test_one_run_gives_one_trace_by_any_road(name):
    [trace] = load(name)
    assert (trace.input, trace.status) == (QUESTION, "ok")
    assert trace.output == "The cheapest is TP761 to Lisbon, at 129 euros."
    assert [(c.name, c.arguments, c.iteration, c.error or c.output) for c in trace.tool_calls] == [
        ("get_time", {}, 0, "09:30"),
        ("search_flights", {"to": "LIS"}, 1, "TP761, 129 euros"),
        ("search_flights", {"to": "OPO"}, 1, "the fare service timed out"),
        ("search_flights", {"to": "OPO"}, 2, "DY1786, 164 euros"),
    ]
    assert [call.status for call in trace.tool_calls] == ["ok", "ok", "error", "ok"]
    assert (trace.input_tokens, trace.output_tokens, trace.num_retries) == (1354, 154, 1)
    assert sum(s.usage.cache_read_tokens for s in trace.spans if s.kind == "llm") == 768
    assert [m.role for m in trace.messages].count("tool") == 4
    assert trace.gaps.keys() == {"cost"}


@pytest.mark.parametrize(
    "name",
    ["ingestion_crash.jsonl.gz", "spans_openai_crash.json.gz", "spans_langchain_crash.json.gz"],
)
def test_a_crash(name):
    [trace] = load(name)
    assert (trace.status, trace.error) == ("error", "Error code: 400 - scripted failure")
    assert (trace.output, [call.name for call in trace.tool_calls]) == (None, ["get_time"])


def test_an_interrupt_is_no_failure():
    [trace] = load("spans_langchain_paused.json.gz")
    assert (trace.status, trace.tool_calls[0].status) == ("paused", "pending")


@pytest.mark.parametrize(("decision", "status"), [("granted", "ok"), ("denied", "denied")])
def test_a_review_and_its_resumption(decision, status):
    paused, resumed = load(f"spans_langchain_{decision}.json.gz")
    assert (paused.status, paused.tool_calls[0].status) == ("paused", "pending")
    assert paused.session_id == resumed.session_id == "trip-1"
    [call] = heeler.join([paused, resumed]).tool_calls
    assert (call.name, call.status) == ("book_flight", status)


def test_retrieved_documents():
    [trace] = load("spans_langchain_rag.json.gz")
    assert trace.retrieved_context[0] == "A cabin bag may weigh up to 8 kg."
    assert [document.metadata["source"] for document in trace.documents] == ["bags", "pets"]


def test_propagated_attributes():
    [trace] = load("spans_openai_standard.json.gz")
    assert (trace.session_id, trace.metadata["tenant"]) == ("trip-1", "acme")


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.randoms(use_true_random=False))
def test_shuffling_splitting_and_repeating_events_changes_nothing(write, random):
    sent = events()
    for event in sent:
        if event["type"].endswith("-update") and random.random() < 0.5:
            del event["body"]["traceId"]
    sent += random.sample(sent, 5)
    random.shuffle(sent)
    cut = random.randrange(1, len(sent))
    batch = write("a.json", {"batch": sent[:cut]})
    lines = write("b.jsonl", "\n".join(map(json.dumps, sent[cut:])))
    assert list(heeler.load(batch, lines)) == load("ingestion_standard.jsonl.gz")


def test_a_lost_creation_is_a_gap():
    [trace] = heeler.convert([event for event in events() if event["type"] != "span-create"])
    assert "creation is missing" in trace.gaps["steps"]


def test_a_lost_update_is_not_a_success():
    [trace] = heeler.convert([event for event in events() if event["type"] != "span-update"])
    assert heeler.NoToolErrors().score(trace).status != "pass"
