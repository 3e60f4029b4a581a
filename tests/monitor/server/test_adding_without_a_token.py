"""A sender with no token can add runs and spans, and can neither change nor read stored ones."""

import pytest
from fastapi.testclient import TestClient

import heeler
from heeler._schema.stored import to_line
from heeler_monitor._server.app import create_app
from helpers.stored_runs import one_request_per_span, recorded, run

TRACE = "ab" * 16
LINES = {"Content-Type": "application/jsonl"}


@pytest.fixture
def stranger(database):
    return TestClient(create_app(database), "http://localhost:8787")


def spans(*numbers, text="what happened", ended="1800000001000000000"):
    shared = {
        "traceId": TRACE,
        "name": "step",
        "startTimeUnixNano": "1800000000000000000",
        "endTimeUnixNano": ended,
        "attributes": [{"key": "input.value", "value": {"stringValue": text}}],
    }
    listed = [shared | {"spanId": f"{number:016x}"} for number in numbers]
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": listed}]}]}


def test_batches_may_come_in_any_order_and_twice(stranger, store):
    for one in 2 * one_request_per_span(request := recorded("langchain_standard"))[::-1]:
        assert stranger.post("/v1/traces", json=one).json() == {}
    (stored,) = store.list_traces()
    assert stored == heeler.convert(request)[0]


def test_a_whole_run_may_be_sent_again(stranger):
    body = to_line(run("one"))
    answers = [stranger.post("/api/traces", content=body, headers=LINES).json() for _ in "12"]
    assert [(one["ids"], one["problems"]) for one in answers] == [(["one"], [])] * 2


def test_spans_do_not_hide_a_run_that_was_stored_whole(stranger, store):
    store.save(kept := run(TRACE))
    said = stranger.post("/v1/traces", json=spans(1, 2)).json()["partialSuccess"]
    assert (said["rejectedSpans"], "token" in said["errorMessage"]) == ("2", True)
    assert store.get_trace(TRACE) == kept


def test_an_ended_span_is_not_replaced_but_an_open_one_is(stranger, store):
    stranger.post("/v1/traces", json=spans(1, ended="0"))
    stranger.post("/v1/traces", json=spans(1))
    ended = store.get_trace(TRACE)
    assert (ended.status, "came again" in str(ended.gaps)) == ("ok", False)
    stranger.post("/v1/traces", json=spans(1, text="something else, and at greater length"))
    after = store.get_trace(TRACE)
    assert (after.spans, "came again" in after.gaps["steps"]) == (ended.spans, True)


def test_a_run_is_neither_changed_nor_guessed_in_parts(stranger, client, store):
    client.post("/api/traces", json=spans(1, 2))
    before = store.get_trace(TRACE)
    right, wrong, more = (
        stranger.post("/api/traces", json=body)
        for body in (spans(1), spans(1, text="a wrong guess"), spans(1, 2, 3))
    )
    assert (right.status_code, right.text) == (409, wrong.text)
    assert (more.status_code, store.get_trace(TRACE)) == (409, before)
    assert client.post("/api/traces", json=spans(1, 2, 3)).json()["updated"] == 1
