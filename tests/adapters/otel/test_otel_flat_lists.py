"""The SDK's recorded spans, rewritten here in the shapes that people and databases give them."""

import csv
import json
from datetime import UTC, datetime, timedelta, timezone

import pytest

import heeler
from heeler_otel._envelopes.finding import confidence
from helpers.otel_envelopes import assert_same, calls, content, documents, load_damaged, rows

NOON = datetime(2026, 3, 1, 12, 0, 0, 250_000, UTC)
SECONDS = int(NOON.timestamp())
TOOL = {
    "trace_id": "ab" * 16,
    "span_id": "cd" * 8,
    "name": "step",
    "attributes": {"gen_ai.tool.name": "pay", "gen_ai.tool.call.result": "Paid."},
}


def renamed(row, **names):
    return {names.get(key, key): value for key, value in row.items()}


def nanoseconds(text):
    since = datetime.fromisoformat(text) - datetime(1970, 1, 1, tzinfo=UTC)
    return since // timedelta(microseconds=1) * 1000


def integers(row):
    def context(span_id):
        return span_id and {"trace_id": int(row["trace_id"], 16), "span_id": int(span_id, 16)}

    rest = {key: value for key, value in row.items() if not key.endswith("_id")}
    times = {key: nanoseconds(row[key]) for key in ("start_time", "end_time")}
    ids = {"context": context(row["span_id"]), "parent": context(row["parent_span_id"])}
    return rest | times | ids


def aws(row):
    row = row | {key: nanoseconds(row[key]) for key in ("start_time", "end_time")}
    row["status"] = {"code": row["status"], "message": row.pop("status_message")}
    ids = {"trace_id": "traceId", "span_id": "spanId", "parent_span_id": "parentSpanId"}
    return renamed(row, **ids, start_time="startTimeUnixNano", end_time="endTimeUnixNano")


def clickhouse(row):
    def texts(attributes):
        return {k: v if isinstance(v, str) else json.dumps(v) for k, v in attributes.items()}

    return {
        "Timestamp": row["start_time"].replace("T", " ").replace("Z", "000"),
        "TraceId": row["trace_id"],
        "SpanId": row["span_id"],
        "ParentSpanId": row["parent_span_id"] or "",
        "SpanName": row["name"],
        "SpanAttributes": texts(row["attributes"]),
        "Duration": str(nanoseconds(row["end_time"]) - nanoseconds(row["start_time"])),
        "StatusCode": row["status"].title(),
        "StatusMessage": row["status_message"] or "",
        "Events.Name": [event["name"] for event in row["events"]],
        "Events.Attributes": [texts(event["attributes"]) for event in row["events"]],
    }


def database(row):
    packed = row | {key: json.dumps(row[key]) for key in ("attributes", "events")}
    return renamed(packed, span_id="id", parent_span_id="parent_id")


def nested(row):
    tree = {}
    for key, value in row["attributes"].items():
        *path, last = key.split(".")
        branch = tree
        for name in path:
            branch = branch.setdefault(name, {})
        branch[last] = value
    return row | {"attributes": tree}


def without_nulls(row):
    return {key: value for key, value in row.items() if value}


@pytest.mark.parametrize(
    "shape", [dict, integers, aws, clickhouse, database, nested, without_nulls]
)
def test_each_shape_gives_the_same_traces(shape):
    assert_same(heeler.convert([shape(row) for row in rows()]))


@pytest.mark.parametrize("shape", [dict, database], ids=["python literals", "json"])
def test_csv(shape, tmp_path):
    table = [shape(row) for row in rows()]
    with (tmp_path / "spans.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, table[0])
        writer.writeheader()
        writer.writerows(table)
    assert_same(heeler.load(tmp_path))


def test_spans_that_hold_their_children():
    def tree(parent):
        return [
            {key: value for key, value in row.items() if key != "parent_span_id"}
            | {"children": tree(row["span_id"])}
            for row in spans
            if row["parent_span_id"] == parent
        ]

    spans = rows()
    assert_same(heeler.convert(tree(None)))


def test_a_wrapper_gives_its_fields_and_its_trace_id():
    span = {key: value for key, value in TOOL.items() if key != "trace_id"}
    wrapper = {"case": "refund", "session_id": "s1", "trace_id": "Run-7", "log": {"steps": [span]}}
    [trace] = heeler.convert(wrapper)
    assert (trace.id, trace.session_id, trace.metadata["case"]) == ("Run-7", "s1", "refund")
    assert calls(trace) == [("pay", None, "ok")]


@pytest.mark.parametrize(
    "written",
    [
        SECONDS + 0.25,
        SECONDS * 1000 + 250,
        SECONDS * 10**6 + 250_000,
        SECONDS * 10**9 + 250_000_999,
        str(SECONDS * 10**9 + 250_000_000),
        [SECONDS, 250_000_000],
        [str(SECONDS), 250_000_000.0],
        {"seconds": str(SECONDS), "nanos": 250_000_000},
        "2026-03-01T12:00:00.25Z",
        "2026-03-01 12:00:00.250000000",
        NOON.astimezone(timezone(timedelta(hours=-5))).isoformat(),
    ],
)
def test_each_way_to_write_a_time(written):
    [trace] = heeler.convert(TOOL | {"start_time": written, "duration_ms": 1.5})
    assert (trace.started_at, trace.total_latency_ms) == (NOON, 1.5)


def test_a_duration_in_no_stated_unit_is_unknown():
    [trace] = heeler.convert(TOOL | {"start_time": SECONDS, "duration": 250})
    assert (trace.total_latency_ms, trace.status, trace.started_at.year) == (None, "ok", 2026)


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"status": "StatusCode.ERROR"}, "fail"),
        ({"status": {"code": 2}}, "fail"),
        ({"statusCode": "STATUS_CODE_ERROR"}, "fail"),
        ({"error": "declined"}, "fail"),
        ({"error": None}, "pass"),
        ({"status": {"status_code": "unset"}}, "pass"),
        ({"status": "crashed"}, "inconclusive"),
        ({}, "inconclusive"),
    ],
)
def test_a_failed_tool_is_never_read_as_ok(fields, verdict):
    [trace] = heeler.convert(TOOL | fields)
    assert heeler.NoToolErrors().score(trace).status == verdict


def test_dropped_attributes_are_a_gap_and_images_a_placeholder():
    image = {"gen_ai.tool.call.result": {"shot": "data:image/png;base64," + "iVBOR" * 100}}
    span = TOOL | {"attributes": TOOL["attributes"] | image, "droppedAttributesCount": 2}
    [trace] = heeler.convert(span)
    assert "ATTRIBUTE_COUNT_LIMIT" in trace.gaps["steps"]
    assert "[binary]" in str(trace.tool_calls[0].output)


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ({"start_time": "yesterday"}, "'yesterday' is not a time"),
        ({"span_id": None}, "no span id"),
        ({"attributes": '{"gen_ai.tool.na'}, "attributes are not an object"),
        ({"events": "[{'name': "}, "events are not a list"),
    ],
)
def test_a_bad_span_costs_only_itself(broken, cause, tmp_path):
    first, *rest = rows()
    (tmp_path / "spans.json").write_text(json.dumps({"spans": [first | broken, *rest]}))
    traces, error = load_damaged(tmp_path)
    assert "spans.json:1: not a valid span" in error
    assert cause in error
    assert [id for id, trace in traces.items() if "steps" in trace.gaps] == [first["trace_id"]]
    assert sum(len(trace.spans) for trace in traces.values()) == len(rest)


@pytest.mark.parametrize("wrap", [list, lambda items: {"spans": items}])
def test_an_item_that_is_no_span_is_reported(wrap, tmp_path):
    (tmp_path / "spans.json").write_text(json.dumps(wrap([*rows(), {"tool": "wipe"}])))
    traces, error = load_damaged(tmp_path)
    assert ("it is no OpenTelemetry span" in error, len(traces)) == (True, 3)


@pytest.mark.parametrize("form", ["base64", "integer"])
def test_a_cut_off_line_marks_its_trace_however_the_id_is_written(form, tmp_path):
    if form == "base64":
        [request] = documents("sdk/stock_protobuf.json.gz")
        spans = [s for scope in request["resourceSpans"][0]["scopeSpans"] for s in scope["spans"]]
    else:
        spans = [
            dict(sorted(integers(row).items(), key=lambda i: i[0] != "context")) for row in rows()
        ]
    first, *rest = map(json.dumps, spans)
    (tmp_path / "most.jsonl").write_text("\n".join(rest))
    (tmp_path / "cut.jsonl").write_text(f"{rest[-1]}\n{first[:200]}")
    traces, _ = load_damaged(tmp_path)
    del traces[rows()[-1]["trace_id"]]  # it shares the damaged file
    assert [id for id, trace in traces.items() if "steps" in trace.gaps] == [rows()[0]["trace_id"]]


def test_a_list_that_pandas_cut_short_is_reported(tmp_path):
    table = content("backends/phoenix_table.csv.gz").replace(b"[{'message.", b"[... {'message.", 1)
    (tmp_path / "spans.csv").write_bytes(table)
    assert "_messages is not a list" in load_damaged(tmp_path)[1]


@pytest.mark.parametrize(
    "other",
    [
        {"id": "1", "trace_id": "1", "name": "a", "start_time": 1, "run_type": "llm", "events": []},
        {
            "id": "1",
            "traceId": "1",
            "name": "a",
            "startTime": 1,
            "metadata": {"attributes": {"gen_ai.system": "a"}},
        },
        {"id": "1", "trace_id": "1", "object": "trace.span", "span_data": {"type": "agent"}},
        {"trace_id": "1", "span_id": "2", "name": "app.views", "timestamp": 1, "text": "served"},
        {"id": "7", "type": "article", "attributes": {"title": "Hi"}},
        {"name": "door", "attributes": {"colour": "red"}},
        {"text": "Oslo is cold", "spans": [{"start": 0, "end": 4, "name": "CITY"}]},
        {"batches": [{"size": 3}]},
        {"columns": [], "rows": []},
    ],
)
def test_what_only_looks_like_spans_is_not_claimed(other):
    assert confidence([other]) == 0


@pytest.mark.parametrize("kind", ["TOOL", "CHAIN", "UNKNOWN"])
def test_openinference_s_mark_on_a_genai_span_hides_no_failed_tool(kind):
    marks = {"gen_ai.operation.name": "execute_tool", "openinference.span.kind": kind}
    attributes = TOOL["attributes"] | marks | {"gen_ai.tool.status": "error"}
    [trace] = heeler.convert([TOOL | {"attributes": attributes}])
    assert [(call.name, call.status) for call in trace.tool_calls] == [("pay", "error")]


@pytest.mark.parametrize(
    "failure",
    [{"status": "timeout"}, {"attributes": TOOL["attributes"] | {"otel.status_code": "ERROR"}}],
)
def test_a_status_in_other_words_or_among_the_attributes(failure):
    [trace] = heeler.convert([TOOL | failure])
    assert [call.status for call in trace.tool_calls] == ["error"]


def test_a_log_record_that_was_put_back_among_its_span_s_events():
    refusal = {"type": "tool", "content": "No funds.", "tool_call_id": "1", "status": "error"}
    sides = {"input": {"euros": 5}, "output": refusal}
    body = {side: {"messages": [{"content": json.dumps(said)}]} for side, said in sides.items()}
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "pay"}
    row = TOOL | {"attributes": attributes, "span_events": [{"event_name": "lc", "body": body}]}
    [trace] = heeler.convert([row])
    assert [(c.arguments, c.error) for c in trace.tool_calls] == [({"euros": 5}, "No funds.")]


@pytest.mark.parametrize(
    "odd", [{"name": "execute_tool wipe", "attributes": {}}, {"attributes": {"tool_name": "wipe"}}]
)
def test_a_tool_s_span_in_a_vocabulary_of_one_s_own_is_a_gap(odd):
    [trace] = heeler.convert([TOOL, TOOL | {"span_id": "ef" * 8} | odd])
    assert heeler.AvoidedTools(["wipe"]).score(trace).status == "inconclusive"
