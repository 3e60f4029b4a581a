import random
from datetime import datetime

import pytest
from msgspec.structs import replace

import heeler
from heeler import AgentTrace, HeelerError, ToolCall
from heeler.plugin import Span, Usage
from heeler_monitor import open_store
from helpers.stored_runs import ago, one_request_per_span, recorded, run, together
from helpers.traces import ROOT, asks, call, chat, result, says, user

HOSTILE = "'); DROP TABLE runs; -- \0 %s :name %(x)s \u202e " + "é" * 5000


def essentials(trace):
    calls = [(c.name, c.arguments, c.status, c.output, c.iteration) for c in trace.tool_calls]
    figures = trace.total_tokens, trace.total_latency_ms
    return calls, figures, trace.input, trace.output, trace.status, trace.name, sorted(trace.gaps)


@pytest.mark.parametrize("adapter", ["langchain", "langsmith", "otel", "pydantic_ai"])
def test_a_trace_comes_back_exactly(store, adapter):
    files = sorted((ROOT / "fixtures" / adapter).glob("*.gz"))
    traces = {t.id: t for file in files for t in heeler.load(file)}
    store.save(traces.values())
    assert len(traces) > 3
    assert {trace.id: trace for trace in store.list_traces()} == traces


def test_a_trace_with_no_id_gets_the_same_one_each_time(store):
    trace = AgentTrace("Hi", "Hello", [call("search")])
    store.save([trace, trace])
    store.save(trace)
    [stored] = store.list_traces()
    assert trace.id is None
    assert replace(stored, id=None) == trace


def test_text_stays_text(store):
    failed = ToolCall(HOSTILE, {HOSTILE: 1}, error=HOSTILE)
    trace = run("a/b c%_'", HOSTILE, failed, ask=HOSTILE, answer=HOSTILE, error=HOSTILE)
    trace.total_tokens = 10**30
    trace.started_at = datetime(2026, 3, 14)  # noqa: DTZ001
    store.save(trace)
    assert store.get_trace("a/b c%_'") == trace
    assert store.list_traces(name=HOSTILE, search="drop table") == [trace]


@pytest.mark.parametrize("bad_id", ["x" * 501, "é" * 251, "a\0b"])
def test_an_id_that_cannot_be_a_key_costs_only_its_run(store, bad_id):
    with pytest.raises(HeelerError, match="too long, or is not plain text"):
        store.save([run(bad_id), run("fine")])
    assert [trace.id for trace in store.list_traces()] == ["fine"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ["langchain_standard", "llamaindex_sub_agent", "openai_standard"])
def test_two_exports_of_one_run_add_up(store, name, seed):
    spans = one_request_per_span(recorded(name))
    rng = random.Random(seed)
    [whole] = heeler.convert(together(spans))
    rng.shuffle(spans)
    cut = rng.randrange(1, len(spans))
    halves = [heeler.convert(together(half)) for half in (spans[:cut], spans[cut - seed % 2 :])]
    for half in (*halves, *halves):
        store.save(half)
    assert essentials(store.get_trace(whole.id)) == essentials(whole)


def test_a_streamed_call_that_an_export_cut_in_two_is_counted_once(store):
    spans = one_request_per_span(recorded("logfire/standard_anthropic_streamed_v2_6.2.0"))
    [whole] = heeler.convert(together(spans))
    for cut in range(1, len(spans)):
        store.save(heeler.convert(together(spans[:cut])), replace=True)
        store.save(heeler.convert(together(spans[cut:])))
        assert essentials(store.get_trace(whole.id)) == essentials(whole)


def test_a_log_that_has_grown_takes_the_place_of_its_start(store):
    start = [user("Book it"), asks("book"), result("book"), says("Booked.")]
    short = replace(chat(*start), id="log")
    long = replace(chat(*start, user("Thanks"), says("Bye.")), id="log")
    store.save([short, long, short])
    assert store.get_trace("log") == long


@pytest.mark.parametrize(
    "other",
    [
        [user("Book it"), asks("book"), result("book"), says("It failed.")],
        [user("Book it"), asks("pay"), result("pay"), says("Booked.")],
        [user("Cancel it"), asks("book"), result("book"), says("Booked."), user("?"), says("!")],
    ],
)
def test_a_different_run_with_the_same_id_is_refused(store, other):
    first = replace(chat(user("Book it"), asks("book"), result("book"), says("Booked.")), id="1")
    second = replace(chat(*other), id="1")
    with pytest.raises(HeelerError, match="a different run is stored with the id '1'"):
        store.save([first, second, run("2")])
    assert store.get_trace("1") == first
    assert store.get_trace("2")
    store.save(second, replace=True)
    assert store.get_trace("1") == second


def test_a_gap_that_the_source_stated_outlives_a_merge(store):
    spans = one_request_per_span(recorded("openai_standard"))
    [first], [second] = (heeler.convert(together(half)) for half in (spans[:2], spans[2:]))
    first.gaps["steps"] = "line 7 is cut off"
    store.save([first, second])
    assert store.get_trace(first.id).gaps["steps"] == "line 7 is cut off"


def test_only_traces_are_kept(store):
    with pytest.raises(HeelerError, match="keeps AgentTraces, not dict"):
        store.save([{"input": "Hi"}])


@pytest.mark.parametrize(
    "fields", [{"name": 3}, {"tool_calls": [ToolCall("a", id=3)]}, {"metadata": {"a": 10**5000}}]
)
def test_a_trace_that_would_not_read_back_is_refused_alone(store, fields):
    with pytest.raises(HeelerError, match="the run 'odd' cannot be stored"):
        store.save([AgentTrace("Hi", "Hello", id="odd", **fields), run("fine")])
    assert [trace.id for trace in store.list_traces()] == ["fine"]


@pytest.mark.parametrize(
    "time", ["0001-01-01T00:00+05:00", "9999-12-31T23:59-05:00", "0001-01-01T00:00Z"]
)
def test_a_time_at_the_edge_of_the_calendar_is_kept(db, monkeypatch, time):
    monkeypatch.setenv("PGTZ", "America/New_York")
    never = datetime.fromisoformat(time)
    trace = AgentTrace("Hi", "Hello", [ToolCall("a", ended_at=never)], id="1", started_at=never)
    with open_store(db) as store:
        store.save(trace)
        assert store.list_traces() == [trace]


def test_usage_that_has_no_price_costs_only_the_estimate(store, sql):
    usage = Usage(input_tokens=1, output_tokens=1, cache_read_tokens=50)
    span = Span(id="1", kind="llm", name="chat", model="gpt-4o", usage=usage)
    store.save(run("1", spans=[span]))
    assert sql("SELECT status, cost_usd FROM actions") == [("ok", None)]


def test_times_with_and_without_a_zone_are_not_of_one_run(store):
    root = Span(id="1", kind="agent", name="a", started_at=ago(minutes=1))
    naive = ago(minutes=1).replace(tzinfo=None)
    child = Span(id="2", parent_id="1", kind="tool", name="b", started_at=naive)
    with pytest.raises(HeelerError, match="a different run"):
        store.save([run("1", spans=[root]), run("1", spans=[child])])
