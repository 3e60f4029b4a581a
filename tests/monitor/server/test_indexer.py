"""What the server derives in the background, with no watchdog running."""

from copy import deepcopy
from datetime import timedelta

from heeler._stores import ACTION_KEY
from heeler_monitor._server import workers
from heeler_monitor._server.workers import WriteQueue
from heeler_monitor._store.receiving import receive
from heeler_monitor._store.tables import Pending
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
    working = workers.Indexer(database, WriteQueue(database))
    places = "SELECT agent, action FROM runs WHERE status = 'incomplete'"

    working._work()
    assert len(sql(places)) == 1
    assert sql(places) != [("planner", "plan")]

    working._filed_at -= workers._BETWEEN_FILINGS + timedelta(seconds=1)
    working._work()
    assert sql(places) == [("planner", "plan")]


def test_a_run_that_is_still_growing_is_analysed_once_it_is_quiet(database, sql, monkeypatch):
    spans = one_request_per_span(recorded("langchain_standard"))
    spans.sort(key=lambda request: int(span_of(request)["endTimeUnixNano"]))
    receive(database, entries(together(spans[:2])))
    working = workers.Indexer(database, WriteQueue(database))
    working._work()
    assert sql("SELECT status, pending FROM runs") == [("incomplete", Pending.FINDINGS)]

    monkeypatch.setattr(workers, "_QUIET", timedelta(0))
    working._work()
    assert sql("SELECT pending FROM runs") == [(Pending.NOTHING,)]
