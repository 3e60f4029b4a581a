"""What the server derives in the background, with no watchdog running."""

from copy import deepcopy
from datetime import timedelta

import pytest

from heeler._stores import ACTION_KEY
from heeler_monitor._server import workers
from heeler_monitor._server.workers import WriteQueue
from heeler_monitor._store import fetching, indexing
from heeler_monitor._store.receiving import receive
from heeler_monitor._store.tables import Pending
from heeler_otel.otlp import Lost
from helpers.stored_runs import entries, one_request_per_span, recorded, together


def span_of(request):
    return request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]


def test_a_hung_run_is_filed_with_its_finished_sibling_when_filing_is_next_due(database, sql):
    finished = one_request_per_span(recorded("langchain_standard"))
    finished.sort(key=lambda request: int(span_of(request)["endTimeUnixNano"]))
    span_of(finished[-1])["attributes"].append(
        {"key": ACTION_KEY, "value": {"stringValue": "plan"}}
    )
    hung = deepcopy(finished[:2])
    for request in hung:
        span_of(request)["traceId"] = "f" * 32
    receive(database, entries(together(finished + hung)))
    indexer = workers.Indexer(database, WriteQueue(database))
    places = "SELECT agent, action FROM runs WHERE status = 'incomplete'"

    indexer._work()
    assert len(sql(places)) == 1
    assert sql(places) != [("planner", "plan")]

    indexer._filed_at -= workers._BETWEEN_FILINGS + timedelta(seconds=1)
    indexer._work()
    assert sql(places) == [("planner", "plan")]


def test_a_run_that_is_still_growing_is_analysed_once_it_is_quiet(database, sql, monkeypatch):
    spans = one_request_per_span(recorded("langchain_standard"))
    spans.sort(key=lambda request: int(span_of(request)["endTimeUnixNano"]))
    receive(database, entries(together(spans[:2])))
    indexer = workers.Indexer(database, WriteQueue(database))
    indexer._work()
    assert sql("SELECT status, pending FROM runs") == [("incomplete", Pending.FINDINGS)]

    monkeypatch.setattr(workers, "_QUIET", timedelta(0))
    indexer._work()
    assert sql("SELECT pending FROM runs") == [(Pending.NOTHING,)]


@pytest.mark.parametrize(("large_backlog", "reads"), [(100, 1), (0, 2)])
def test_a_finished_run_is_assembled_once_unless_figures_must_come_first(
    database, sql, monkeypatch, large_backlog, reads
):
    assembled = []
    assemble = fetching.assemble
    monkeypatch.setattr(fetching, "assemble", lambda run: assembled.append(run) or assemble(run))
    monkeypatch.setattr(workers, "_LARGE_BACKLOG", large_backlog)
    receive(database, entries(recorded("langchain_unknown_tool")))
    workers.Indexer(database, WriteQueue(database))._work()
    assert len(assembled) == reads
    assert sql("SELECT status, pending FROM runs") == [("ok", Pending.NOTHING)]
    assert ("unknown_tool",) in sql("SELECT rule_id FROM findings")


def test_findings_of_a_run_that_changed_while_it_was_analysed_are_not_kept(
    database, sql, monkeypatch
):
    spans = entries(recorded("langchain_unknown_tool"))
    receive(database, spans)
    apply_rules = indexing.apply_rules

    def while_a_span_is_lost(graph):
        receive(database, [Lost("it has no id", (spans[0].trace_id,))])
        return apply_rules(graph)

    monkeypatch.setattr(indexing, "apply_rules", while_a_span_is_lost)
    indexing.index(database, with_findings=True)
    assert sql("SELECT pending FROM runs") == [(Pending.FIGURES,)]
    assert sql("SELECT * FROM findings") == []
