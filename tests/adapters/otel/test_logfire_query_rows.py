"""The SDK's recorded spans, rewritten here as rows of Logfire's hosted ``records`` table."""

import pytest

import heeler
from heeler.plugin import parse_json
from helpers.otel_envelopes import ANSWER, STANDARD_CALLS, assert_same, calls, documents, rows

TIMES = ("start_timestamp", "end_timestamp")


def record(row):
    attributes = {key: parse_json(value) for key, value in row["attributes"].items()}
    if "openinference.span.kind" in attributes:  # only what has a JSON schema is stored decoded
        attributes = row["attributes"]
    raised = next((event["attributes"] for event in row["events"]), {})
    return {
        **{key: row[key] for key in ("trace_id", "span_id", "parent_span_id")},
        "kind": "span",
        "span_name": row["name"],
        "message": attributes.pop("logfire.msg", row["name"]),
        "start_timestamp": row["start_time"],
        "end_timestamp": row["end_time"],
        "level": 17 if row["status"] == "ERROR" else 9,
        "otel_status_code": row["status"],
        "otel_status_message": row["status_message"],
        "is_exception": bool(raised),
        "exception_type": raised.get("exception.type"),
        "exception_message": raised.get("exception.message"),
        "attributes": attributes,
    }


RECORDS = [record(row) for row in rows()]
STANDARD = [row for row in RECORDS if row["trace_id"] == RECORDS[0]["trace_id"]]
COLUMNS = [{"name": name, "datatype": "Utf8", "nullable": True} for name in RECORDS[0]]


def select(*columns, table=STANDARD):
    return heeler.convert({"rows": [{name: row[name] for name in columns} for row in table * 2]})


def assert_standard(trace):
    assert (trace.output, trace.input_tokens, trace.status) == (ANSWER, 1354, "ok")
    assert sorted(calls(trace), key=str) == sorted(STANDARD_CALLS, key=str)
    assert "steps" not in trace.gaps


@pytest.mark.parametrize(
    "answer",
    [
        RECORDS,
        {"columns": COLUMNS, "rows": RECORDS},
        {"schema": {"fields": COLUMNS}, "data": RECORDS},
        {"columns": [c | {"values": [row[c["name"]] for row in RECORDS]} for c in COLUMNS]},
        {"columns": list(RECORDS[0]), "data": [list(row.values()) for row in RECORDS]},
        {name: [row[name] for row in RECORDS] for name in RECORDS[0]},
    ],
    ids=["list", "rows", "second api", "columns", "arrays", "arrow"],
)
def test_each_layout_gives_the_same_traces(answer):
    assert_same(heeler.convert(answer))


def test_columns_of_different_lengths_are_reported():
    columns = [{"name": name, "values": [row[name] for row in RECORDS]} for name in RECORDS[0]]
    columns[-1]["values"].pop()
    with pytest.raises(heeler.HeelerError, match="columns differ in length"):
        heeler.convert({"columns": columns})


@pytest.mark.parametrize(
    "columns",
    [
        ("trace_id", "span_id", "parent_span_id", "start_timestamp", "level"),
        ("trace_id", "span_id", *TIMES, "is_exception"),
        ("trace_id", *TIMES, "exception_type"),
        ("span_id", "parent_span_id", *TIMES, "level"),
        (*TIMES, "otel_status_code"),
    ],
    ids=" ".join,
)
def test_some_columns_and_duplicate_rows_count_each_step_once(columns):
    [trace] = select(*columns, "attributes")
    assert_standard(trace)


def test_rows_without_ids_go_to_the_agent_that_was_running():
    traces = select(*TIMES, "level", "attributes", table=RECORDS)
    assert [(len(trace.tool_calls), trace.status) for trace in traces] == [
        (4, "ok"),
        (1, "error"),
        (4, "ok"),
    ]


def test_rows_without_ids_of_agents_that_ran_at_once_are_a_gap():
    twin = STANDARD[-1] | {"attributes": STANDARD[-1]["attributes"] | {"tenant": "b"}}
    traces = select(*TIMES, "attributes", table=[*STANDARD, twin])
    assert {trace.gaps.get("steps", "").endswith("export trace_id too") for trace in traces} == {
        True
    }


def test_an_agent_row_with_no_id_name_or_time_is_a_run():
    [trace] = select("attributes", table=STANDARD[-1:])
    assert (trace.output, trace.input_tokens, trace.total_latency_ms) == (ANSWER, 1354, None)
    assert len(trace.tool_calls) == 4


def test_a_step_that_cannot_be_placed_is_not_a_whole_run():
    [trace] = select("attributes", table=STANDARD[:1])
    assert heeler.AvoidedTools(["book_flight"]).score(trace).status == "inconclusive"


def test_without_a_status_column_tool_errors_are_unknown():
    [trace] = select("trace_id", "span_id", "parent_span_id", *TIMES, "attributes")
    assert "no column for a span's status" in trace.gaps["tool_errors"]


def test_sub_agents_without_parents_are_a_gap_and_count_no_token_twice():
    twin = STANDARD[-1] | {"span_id": "ab" * 8}
    [trace] = select("trace_id", "span_id", *TIMES, "attributes", table=[*STANDARD, twin])
    assert (trace.input_tokens, "parent_span_id" in trace.gaps["steps"]) == (1354, True)


def test_rows_of_events_and_log_records_belong_to_their_parent():
    logs = [
        {
            "trace_id": log["trace_id"],
            "span_id": f"{index + 1:016x}",
            "parent_span_id": log["span_id"],
            "kind": "log",
            "span_name": log["event_name"],
            "start_timestamp": log["timestamp"] or log["observed_timestamp"],
            "attributes": log["attributes"],
            "log_body": log["body"],
        }
        for index, log in enumerate(documents("logs/logs.txt.gz"))
        if log["event_name"]
    ]
    pause = {"kind": "span_event", "span_name": "exception", "attributes": {"exception.type": "E"}}
    [trace] = heeler.convert([*logs, logs[0] | pause, *documents("logs/reference.json.gz")])
    assert_standard(trace)
    assert [event.name for span in trace.spans for event in span.events] == ["exception"]
