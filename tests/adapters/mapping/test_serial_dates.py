"""Times as a spreadsheet writes them, and other small numbers that are seconds."""

from datetime import UTC, datetime

import pytest

import heeler

WHOLE_RUNS = "{run: {output: answer, started_at: start, ended_at: end}, tool_call: none}"
EVENTS = """
    group_by: run
    time: at
    rules:
      - {when: question, run: {input: question}}
      - {when: tool, tool_call: {name: tool}}
      - {when: answer, run: {output: answer}}
"""
NOON = 46023.5  # on 1 January 2026
SECOND = 1 / 86400


def test_a_serial_date_is_read_as_days(write):
    rows = write("runs.csv", f"answer,start,end\nDone,{NOON},{NOON + 840 * SECOND}\n")
    [trace] = heeler.load(rows, mapping=write("map.yaml", WHOLE_RUNS))
    assert trace.started_at == datetime(2026, 1, 1, 12, tzinfo=UTC)
    assert trace.total_latency_ms == 840_000
    assert heeler.UnderLatencyLimit(1000).score(trace).status == "fail"


def test_two_equal_calls_in_one_second_of_a_spreadsheet_both_count(write):
    lines = [(0, "question"), (7, "tool"), (7, "tool"), (9, "answer")]
    events = [{"run": 1, "at": NOON + at * SECOND, key: "x"} for at, key in lines]
    [trace] = heeler.convert(events, mapping=write("map.yaml", EVENTS))
    assert (len(trace.tool_calls), trace.total_latency_ms) == (2, 9000)


@pytest.mark.parametrize(("start", "end"), [(0, 0.5), (0, NOON), (NOON, NOON + 2.5)])
def test_offsets_and_a_machine_s_uptime_are_seconds(write, start, end):
    record = {"answer": "Done", "start": start, "end": end}
    [trace] = heeler.convert(record, mapping=write("map.yaml", WHOLE_RUNS))
    assert trace.total_latency_ms == (end - start) * 1000
