"""GenAI events that were exported as log records, apart from their spans."""

import json
import random

import pytest

import heeler
from helpers.otel_envelopes import ANSWER, ENVELOPES, STANDARD_CALLS, calls, documents, load_damaged

LOGS = ENVELOPES / "logs"
SPANS = LOGS / "reference.json.gz"
IDS = {"traceId": "ab" * 16, "spanId": "cd" * 8}
PLAIN_SPAN = IDS | {"name": "step", "startTimeUnixNano": 10**18, "endTimeUnixNano": 2 * 10**18}


@pytest.mark.parametrize("name", ["logs.json.gz", "logs.pb.gz", "logs.txt.gz"])
def test_the_content_of_a_run_is_in_its_log_records(name):
    [trace] = heeler.load(LOGS / name, SPANS)
    assert (trace.output, calls(trace), trace.input_tokens) == (ANSWER, STANDARD_CALLS, 1354)
    assert trace.input.startswith("What is the cheapest flight")
    assert "steps" not in trace.gaps


def test_log_records_sent_twice_and_metrics_change_nothing():
    assert list(heeler.load(LOGS)) == list(heeler.load(SPANS, LOGS / "logs.pb.gz"))


@pytest.mark.parametrize("seed", range(4))
def test_shuffling_log_records_changes_nothing(seed):
    records = documents("logs/logs.txt.gz") * 2 + documents("logs/reference.json.gz")
    random.Random(seed).shuffle(records)
    assert heeler.convert(records) == list(heeler.load(SPANS, LOGS / "logs.txt.gz"))


def test_log_records_without_their_spans_are_no_run_that_did_nothing():
    [trace] = heeler.load(LOGS / "logs.pb.gz")
    assert "arrived, but not the span" in trace.gaps["steps"]


def test_metrics_and_plain_logs_make_no_trace(tmp_path):
    plain = [log for log in documents("logs/logs.txt.gz") if isinstance(log["body"], str)]
    assert len(plain) == 1
    (tmp_path / "plain.json").write_text(json.dumps(plain))
    with pytest.raises(heeler.HeelerError, match="no run is recorded"):
        list(heeler.load(LOGS / "metrics.pb.gz", tmp_path / "plain.json"))


def test_a_log_line_of_the_aws_distribution_becomes_an_event():
    body = {"output": {"messages": [{"role": "assistant", "content": "Hi"}]}}
    attributes = {"event.name": "my.tracer", "session.id": "s"}
    line = IDS | {"timeUnixNano": 10**18, "attributes": attributes, "body": body}
    service = {"events": [{"message": json.dumps(record)} for record in (line, PLAIN_SPAN)]}
    [trace] = heeler.convert(service)
    [event] = trace.spans[0].events
    assert (event.name, event.attributes) == ("my.tracer", {"session.id": "s"} | body)
    assert event.time == trace.started_at


def test_an_event_outside_any_span_is_reported(tmp_path):
    stray = {"eventName": "gen_ai.user.message", "body": {"stringValue": "Hi"}}
    request = {"resourceLogs": [{"scopeLogs": [{"logRecords": [stray]}]}]}
    (tmp_path / "logs.json").write_text(json.dumps(request))
    traces, error = load_damaged(tmp_path, SPANS)
    assert "logs.json:1: not valid OTLP: the event gen_ai.user.message names no span" in error
    assert len(traces) == 1
