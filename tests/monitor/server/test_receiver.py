import gzip
import json
import threading
import time
import zlib
from http.client import HTTPException

import pytest

import heeler
from heeler_otel._envelopes.protobuf import encode_field, fields
from helpers.serving import serving
from helpers.stored_runs import OTLP, one_request_per_span, recorded

JSON = {"Content-Type": "application/json"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
TRACE = "ab" * 16


def span(number, trace_id=TRACE, **changes):
    times = {"startTimeUnixNano": "1800000000000000000", "endTimeUnixNano": "1800000001000000000"}
    return {"traceId": trace_id, "spanId": f"{number:016x}", "name": "step", **times, **changes}


def request(*spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": list(spans)}]}]}


def binary_span(number, name=b"step"):
    ids = encode_field(1, bytes.fromhex(TRACE)) + encode_field(2, number.to_bytes(8))
    return ids + encode_field(5, name) + b"\x39" + (18 * 10**17).to_bytes(8, "little")


def binary_request(*spans):
    return encode_field(1, encode_field(2, b"".join(encode_field(2, one) for one in spans)))


def decoded(message):
    found = fields(memoryview(message))
    return {n: value if isinstance(value, int) else bytes(value) for n, _, value, _ in found}


def test_spans_sent_one_by_one_twice_and_backwards_read_as_their_file_does(client):
    for one in 2 * one_request_per_span(recorded("langchain_standard"))[::-1]:
        answer = client.post("/v1/traces", json=one)
        assert (answer.status_code, answer.json()) == (200, {})
    (expected,) = heeler.load(OTLP / "langchain_standard.json.gz")
    assert heeler.convert(client.get(f"/api/traces/{expected.id}").json()) == [expected]


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("identity", bytes),
        ("gzip", gzip.compress),
        ("gzip", lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:])),
        ("deflate", zlib.compress),
    ],
)
def test_protobuf_is_answered_in_protobuf(client, store, encoding, compress):
    headers = PROTOBUF | {"Content-Encoding": encoding}
    body = compress(binary_request(binary_span(1)))
    answer = client.post("/v1/traces", content=body, headers=headers)
    assert (answer.status_code, answer.content) == (200, b"")
    assert answer.headers["content-type"] == "application/x-protobuf"
    assert len(store.get_trace(TRACE).spans) == 1


@pytest.mark.parametrize(("body", "headers", "said"), [(b"{}", JSON, b"{}"), (b"", PROTOBUF, b"")])
def test_a_request_with_no_spans_is_a_success(client, body, headers, said):
    answer = client.post("/v1/traces", content=body, headers=headers)
    assert (answer.status_code, answer.content) == (200, said)


def test_json_of_another_kind_gets_a_warning(client):
    said = client.post("/v1/traces", json={"spans": []}).json()["partialSuccess"]
    assert (said["rejectedSpans"], "resourceSpans" in said["errorMessage"]) == ("0", True)


def test_ids_are_stored_in_lower_case(client):
    client.post("/v1/traces", json=request(span(1, TRACE.upper(), futureField=1)))
    assert client.get(f"/api/traces/{TRACE}").json()["id"] == TRACE


@pytest.mark.parametrize(
    "fault", [{"spanId": "12"}, {"spanId": "0" * 16}, {"attributes": 3}, {"endTimeUnixNano": "x"}]
)
def test_a_bad_span_costs_only_itself_and_its_run_says_so(client, store, fault):
    answer = client.post("/v1/traces", json=request(span(1), span(2, **fault), span(3, "cd" * 16)))
    assert (answer.status_code, answer.json()["partialSuccess"]["rejectedSpans"]) == (200, "1")
    assert len((trace := store.get_trace(TRACE)).spans) == 1
    assert "was refused" in trace.gaps["steps"]
    assert "was refused" not in store.get_trace("cd" * 16).gaps["steps"]


@pytest.mark.parametrize("trace_id", ["", "0" * 32, "abc", "<script>" * 4, None])
def test_a_span_with_a_bad_trace_id_may_be_of_any_run_beside_it(client, store, trace_id):
    answer = client.post("/v1/traces", json=request(span(1), span(2, trace_id)))
    assert answer.json()["partialSuccess"]["rejectedSpans"] == "1"
    (beside,) = store.list_traces()
    assert (beside.id, "was refused" in beside.gaps["steps"]) == (TRACE, True)


def test_partial_success_in_protobuf(client, store):
    body = binary_request(binary_span(1), binary_span(2, b"\xff"))
    partial = decoded(decoded(client.post("/v1/traces", content=body, headers=PROTOBUF).content)[1])
    assert (partial[1], b"UTF-8" in partial[2]) == (1, True)
    assert len(store.get_trace(TRACE).spans) == 1


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (400, json.dumps(request(span(1))).encode()[:-9], JSON),
        (400, b"[]", JSON),
        (400, b'{"resourceSpans": 3}', JSON),
        (400, b"\xff\xfe", JSON),
        (400, b'{"a":' * 100_000, JSON),
        (400, b"{}", JSON | {"Content-Encoding": "gzip"}),
        (400, gzip.compress(b"{}")[:-4], JSON | {"Content-Encoding": "gzip"}),
        (413, b" " * 2**20 + b"{}", JSON),
        (413, gzip.compress(b" " * 2**20 + b"{}"), JSON | {"Content-Encoding": "gzip"}),
        (415, b"{}", {"Content-Type": "text/plain"}),
        (415, b"{}", JSON | {"Content-Encoding": "br"}),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_bad_request_is_refused_with_a_status(client_of, store, status, body, headers):
    answer = client_of(max_body_bytes=2**20).post("/v1/traces", content=body, headers=headers)
    assert (answer.status_code, bool(answer.json()["message"])) == (status, True)
    assert not store.list_traces()


def test_cut_protobuf_is_refused_whole(client, store):
    body = binary_request(binary_span(1), binary_span(2))[:-3]
    answer = client.post("/v1/traces", content=body, headers=PROTOBUF)
    assert (answer.status_code, b"cut off" in decoded(answer.content)[2]) == (400, True)
    assert not store.list_traces()


def test_a_locked_store_asks_the_sender_to_retry(client, database):
    with database.writing() as connection:
        if not database.is_sqlite:
            connection.exec_driver_sql("LOCK TABLE runs")
        answer = client.post("/v1/traces", json=request(span(1)))
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
    assert client.post("/v1/traces", json=request(span(1))).status_code == 200


def test_kill_9_during_ingest_loses_no_acknowledged_span(db, store, port):
    acknowledged = []
    enough = threading.Event()

    def send(sender):
        for number in range(1, 10_000):
            trace_id = f"{sender:016x}{number:016x}"
            try:
                answer = server.ask("/v1/traces", request(*(span(n, trace_id) for n in (1, 2, 3))))
            except (OSError, HTTPException):
                return
            if answer.status == 200:
                acknowledged.append(trace_id)
            if len(acknowledged) >= 100:
                enough.set()

    with serving(db, "--port", str(port)) as server:
        senders = [threading.Thread(target=send, args=(number,)) for number in range(4)]
        for sender in senders:
            sender.start()
        assert enough.wait(120)
        server.process.kill()
        for sender in senders:
            sender.join()
    stored = {trace.id: len(trace.spans) for trace in store.list_traces()}
    assert stored.keys() >= set(acknowledged)
    assert set(stored.values()) == {3}


def test_the_server_derives_figures_and_findings_unasked(db, sql):
    with serving(db) as server:
        server.ask("/v1/traces", recorded("langchain_unknown_tool"))
        for _ in range(600):
            if sql("SELECT * FROM findings"):
                break
            time.sleep(0.1)
        server.process.terminate()
        server.process.wait()
    assert ("unknown_tool",) in sql("SELECT rule_id FROM findings")
    assert sql("SELECT status FROM actions") == [("ok",)]
