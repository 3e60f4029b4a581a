import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import heeler
from heeler_monitor._store import indexing
from heeler_monitor._store.receiving import receive
from heeler_otel._envelopes.entries import Lost
from helpers.stored_runs import entries, one_request_per_span, recorded, together


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["langchain_sub_agent", "llamaindex_crash", "openai_no_root"])
def test_late_repeated_and_reordered_batches_change_nothing(store, database, sql, name, seed):
    request = recorded(name)
    rng = random.Random(seed)
    spans = one_request_per_span(request) * 2
    rng.shuffle(spans)
    while spans:
        size = rng.randint(1, 9)
        receive(database, entries(together(spans[:size])))
        del spans[:size]
        if rng.random() < 0.3:
            indexing.index(database)
    expected = {trace.id: trace for trace in heeler.convert(request)}
    assert {trace.id: trace for trace in store.list_traces()} == expected
    figures = {(t.id, t.status, t.total_tokens, t.total_latency_ms) for t in expected.values()}
    assert set(sql("SELECT trace_id, status, tokens, duration_ms FROM actions")) == figures
    assert len(sql("SELECT * FROM tool_calls")) == sum(len(t.tool_calls) for t in expected.values())


def test_a_repeat_gives_nothing_to_do(database):
    request = recorded("openai_standard")
    receive(database, entries(request))
    assert indexing.index(database) == 1
    receive(database, entries(request))
    assert indexing.index(database) == 0


def test_figures_of_spans_that_are_out_of_date_are_not_kept(store, database, sql, monkeypatch):
    request = recorded("openai_standard")
    derive = indexing.figures_of
    receive(database, entries(one_request_per_span(request)[0]))

    def while_more_arrive(*arguments):
        receive(database, entries(request))
        return derive(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(indexing, "figures_of", while_more_arrive)
        indexing.index(database)
    assert sql("SELECT * FROM actions") == []
    indexing.index(database)
    assert sql("SELECT tokens FROM actions") == [(heeler.convert(request)[0].total_tokens,)]


def test_a_run_that_lost_a_span_cannot_pass_for_harmless(store, database):
    spans = entries(recorded("openai_standard"))
    receive(database, [Lost("its id is too short", (spans[0].trace_id,))])
    assert store.list_traces() == []
    receive(database, spans)
    store.save(heeler.convert(recorded("openai_standard")))
    [trace] = store.list_traces()
    assert "its id is too short" in trace.gaps["steps"]
    assert heeler.AvoidedTools(["delete"]).score(trace).status == "inconclusive"


@pytest.mark.parametrize("imported_first", [True, False])
def test_a_run_may_be_both_received_and_imported(store, database, imported_first):
    request = recorded("langchain_standard")
    [whole] = heeler.convert(request)
    spans = one_request_per_span(request)
    steps = [lambda: store.save(whole), lambda: receive(database, entries(together(spans[:5])))]
    for step in steps if imported_first else steps[::-1]:
        step()
    [stored] = store.list_traces()
    assert (stored.tool_calls, stored.total_tokens) == (whole.tool_calls, whole.total_tokens)
    assert stored.gaps == whole.gaps


def test_threads_may_write_one_run_while_others_index_it(store, database):
    request = recorded("langchain_standard")

    def send(span):
        receive(database, entries(span))
        indexing.index(database)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(send, one_request_per_span(request)))
    assert store.list_traces(status="ok") == heeler.convert(request)


@pytest.mark.parametrize("resent", [0, 2])
def test_an_imported_run_that_then_loses_a_span_says_so_until_it_is_replaced(
    store, database, resent
):
    request = recorded("openai_standard")
    [whole] = heeler.convert(request)
    store.save(whole)
    receive(database, [*entries(request)[:resent], Lost("it has no id", (whole.id,))])
    store.save(whole)
    assert "it has no id" in store.get_trace(whole.id).gaps["steps"]
    store.save(whole, replace=True)
    assert store.get_trace(whole.id) == whole
