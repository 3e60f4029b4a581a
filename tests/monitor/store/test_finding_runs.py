from datetime import timedelta, timezone

import pytest

from heeler import HeelerError, ToolCall
from heeler._schema.digests import hash_of
from helpers.stored_runs import ago, run
from helpers.traces import failed


@pytest.fixture
def filled(store):
    store.save(
        [
            run("old", minutes_ago=3000, ask="100% of Straße"),
            run("broken", "support", failed("pay"), error="Boom", minutes_ago=30),
            run("bill-1", "billing", metadata={"heeler.action": "invoice"}, minutes_ago=20),
            run("bill-12", "billing", answer="Sent to Kraków.", minutes_ago=10),
        ]
    )
    return store


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "bill-12 bill-1 broken old"),
        ({"limit": 1}, "bill-12"),
        ({"name": "support"}, "broken old"),
        ({"name": "support", "status": "ok"}, "old"),
        ({"name": "nobody"}, ""),
        ({"action": "invoice"}, "bill-1"),
        ({"finding": "tool_failure"}, "broken"),
        ({"finding": "tool_failure", "name": "billing"}, ""),
        ({"search": "KRAKÓW sent"}, "bill-12"),
        ({"search": "strasse"}, "old"),
        ({"search": "%"}, "old"),
        ({"search": "pay boom"}, "broken"),
    ],
)
def test_filters(filled, filters, expected):
    assert [trace.id for trace in filled.list_traces(**filters)] == expected.split()


def test_since_is_included_and_until_is_not_in_any_zone(filled):
    start, end = (filled.get_trace(id_).started_at for id_ in ("broken", "bill-12"))
    start = start.astimezone(timezone(timedelta(hours=9)))
    assert [t.id for t in filled.list_traces(since=start, until=end)] == ["bill-1", "broken"]


@pytest.mark.parametrize(
    ("filters", "said"),
    [
        ({"status": "eror"}, "did you mean 'error'"),
        ({"finding": "tool_failur"}, "did you mean 'tool_failure'"),
        ({"nam": "support"}, "did you mean 'name'"),
        ({"since": "yesterday"}, "must be datetimes"),
        ({"limit": -1}, "0 or more"),
    ],
)
def test_a_mistaken_filter_is_not_an_empty_list(filled, filters, said):
    with pytest.raises(HeelerError, match=said):
        filled.list_traces(**filters)


def test_the_result_is_used_as_a_list_is(filled):
    traces = filled.list_traces()
    assert (len(traces), traces[-1].id) == (4, "old")
    assert [trace.id for trace in traces[1:3]] == ["bill-1", "broken"]


def test_the_start_of_an_id_will_do(filled):
    assert filled.get_trace("bro").id == "broken"
    assert filled.get_trace("bill-1").id == "bill-1"
    with pytest.raises(HeelerError, match="several stored ids start with 'bill': bill-1, bill-12"):
        filled.get_trace("bill")
    for absent in ("", "%", "BRO", "b_oken", "\0"):
        with pytest.raises(HeelerError, match="no trace in the store"):
            filled.get_trace(absent)


def test_the_views_serve_plain_sql(store, sql):
    lookup = ToolCall("lookup", {"b": 1, "a": 2}, "found")
    store.save(run("1", "mail", lookup, ask="Hi", answer="", total_latency_ms=12.5))
    store.save(run("2", None, ask=None, answer=None, minutes_ago=0))
    columns = "agent, action, input_hash, output_length, duration_ms, status"
    assert sql(f"SELECT {columns} FROM actions ORDER BY time") == [
        ("mail", "run", "3639efcd08abb273", 0, 12.5, "ok"),
        ("unnamed", "run", None, None, None, "ok"),
    ]
    assert sql("SELECT tool, input_hash, output_length FROM tool_calls") == [
        ("lookup", hash_of({"a": 2, "b": 1}), 5)
    ]


def test_pruning_leaves_nothing_of_an_old_run(filled, sql):
    filled.list_traces(finding="tool_failure")
    assert filled.prune(ago(minutes=0) - ago(minutes=25)) == 2
    assert [trace.id for trace in filled.list_traces()] == ["bill-12", "bill-1"]
    for table in ("traces", "words", "calls", "findings"):
        assert sql(f"SELECT * FROM {table} WHERE trace_id IN ('old', 'broken')") == []
    with pytest.raises(HeelerError, match="timedelta of 0 or more"):
        filled.prune(timedelta(days=-1))
