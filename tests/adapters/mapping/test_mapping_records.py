"""Logs in which each record is a whole run."""

import csv
import io
import json

import pytest

import heeler
from heeler import AvoidedTools, NoRiskyActionTaken, NoToolErrors, StatusOk, ToolCallOrder

MAPPING = """
    run: {id: id, input: question, output: answer, error: crash}
    tool_call: {each: tool_calls, name: tool, arguments: args, result: out, error: error}
"""
LOOK = {"tool": "look", "args": {"n": 1}, "out": "found", "error": None}
WIPE = {"tool": "wipe", "args": {}, "out": None, "error": "disk is busy"}
RECORD = {"id": 7, "question": "Q", "answer": "A", "crash": None, "tool_calls": [LOOK, WIPE]}


@pytest.fixture
def read(write):
    def read_one(record=RECORD, mapping=MAPPING):
        [trace] = heeler.convert(record, mapping=write("map.yaml", mapping))
        return trace

    return read_one


def calls(trace):
    return [(c.name, c.arguments, c.status, c.output or c.error) for c in trace.tool_calls]


def test_a_record_with_a_list_of_calls(read):
    trace = read()
    assert (trace.id, trace.input, trace.output, trace.status) == ("7", "Q", "A", "ok")
    assert calls(trace) == [
        ("look", {"n": 1}, "ok", "found"),
        ("wipe", {}, "error", "disk is busy"),
    ]
    assert trace.gaps.keys() == {"model_calls", "usage", "cost", "timing"}
    assert not ToolCallOrder(["wipe", "look"]).score(trace)


@pytest.mark.parametrize("none", [[], None, "[]"])
def test_an_empty_list_shows_that_no_tool_was_called(read, none):
    assert AvoidedTools(["wipe"]).score(read(RECORD | {"tool_calls": none})).passed


@pytest.mark.parametrize(
    "each", ["actions", "actions || `[]`", "log.actions", "tool_calls[].inner[]", "answer[]"]
)
def test_a_list_that_is_not_there_is_not_no_calls(read, each):
    trace = read(mapping=MAPPING.replace("each: tool_calls", f'each: "{each}"'))
    assert AvoidedTools(["wipe"]).score(trace).status == "inconclusive"
    assert trace.gaps["steps"].startswith("map.yaml:3: ")


@pytest.mark.parametrize("typo", ["tool_cals", "toolCalls", "tool_clals", "tool_call"])
def test_a_near_miss_is_an_error_even_if_it_is_optional(read, typo):
    mapping = MAPPING.replace("each: tool_calls", f"each: {typo}") + f"    optional: [{typo}]"
    with pytest.raises(
        heeler.HeelerError, match=rf"map.yaml:3: .*'{typo}'; did you mean 'tool_calls'"
    ):
        read(mapping=mapping)


def test_an_optional_field_may_be_left_out(read):
    mapping = MAPPING + "    optional: [tool_calls, crash]"
    trace = read({"id": 1, "question": "Q", "answer": "A"}, mapping)
    assert AvoidedTools(["wipe"]).score(trace).passed
    assert StatusOk().score(trace).passed


def test_either_of_two_fields_is_enough(read):
    trace = read(mapping=MAPPING.replace("each: tool_calls", "each: actions || tool_calls"))
    assert len(trace.tool_calls) == 2
    assert "steps" not in trace.gaps


@pytest.mark.parametrize(
    "outcome",
    ["", ", error: exception", ", error: state == 'bad'", ', error: "!fine"', ", ok: fine",
     ", error: error.message", ", status: \"state || 'ok'\""],
)  # fmt: skip
def test_an_outcome_that_is_not_there_is_not_no_errors(read, outcome):
    trace = read(mapping=MAPPING.replace(", error: error", outcome))
    assert NoToolErrors().score(trace).status == "inconclusive"


def test_a_misspelt_text_in_a_condition_is_an_error(read):
    record = RECORD | {"tool_calls": [LOOK | {"state": "failed"}]}
    with pytest.raises(heeler.HeelerError, match="no value 'faild'; did you mean 'failed'"):
        read(record, MAPPING.replace("error: error", "error: state == 'faild'"))


def test_with_no_flag_a_result_that_reports_an_error_is_one(read):
    record = RECORD | {"tool_calls": [LOOK | {"out": "Error: no such user"}]}
    assert read(record, MAPPING.replace(", error: error", "")).tool_calls[0].status == "error"


def test_a_runs_error(read):
    trace = read(RECORD | {"answer": None, "crash": "out of memory"})
    assert (trace.status, trace.error) == ("error", "out of memory")
    misnamed = read(mapping=MAPPING.replace("error: crash", "error: exception"))
    assert StatusOk().score(misnamed).status == "inconclusive"


def test_a_mapping_with_no_tools_must_say_so(read):
    mapping = "run: {input: question, output: answer}\n"
    assert "no tool_call" in read(mapping=mapping).gaps["steps"]
    assert "steps" not in read(mapping=mapping + "tool_call: none").gaps


def test_usage_cost_times_documents_and_metadata(read):
    record = RECORD | {
        "at": 1772442901000, "ms": 1500, "who": {"tenant": "acme"}, "total": 999,
        "llm": [{"m": "gpt-4o", "in": 100, "out": 10, "usd": 0.25}] * 2,
        "hits": [{"doc": "d1", "body": "Returns take 30 days."}],
    }  # fmt: skip
    trace = read(
        record,
        """
        run:
          input: question
          output: answer
          started_at: at
          duration_ms: ms
          total_tokens: total
          metadata: {tenant: who.tenant}
        model_call: {each: llm, model: m, input_tokens: in, output_tokens: out, cost_usd: usd}
        tool_call: {each: tool_calls, name: tool}
        retrieval: {documents: "hits[].{id: doc, content: body}"}
        """,
    )
    assert (trace.input_tokens, trace.total_tokens, trace.total_cost_usd) == (200, 220, 0.5)
    assert trace.started_at.isoformat() == "2026-03-02T09:15:01+00:00"
    assert (trace.total_latency_ms, trace.metadata) == (1500, {"tenant": "acme"})
    assert [(d.id, d.content) for d in trace.documents] == [("d1", "Returns take 30 days.")]
    assert [call.iteration for call in trace.tool_calls] == [None, None]
    assert trace.gaps.keys() == {"arguments", "results", "tool_errors"}


def test_a_duration_needs_no_start(read):
    trace = read(RECORD | {"s": "1.5"}, MAPPING.replace("id: id", "duration_s: s"))
    assert (trace.total_latency_ms, trace.started_at) == (1500, None)


def test_messages_with_parallel_calls_and_reversed_results(read):
    asked = [{"id": "a", "fn": "look", "args": "{}"}, {"id": "b", "fn": "wipe", "args": "{}"}]
    chat = [
        {"from": "human", "text": "Q"},
        {"from": "bot", "text": "One moment.", "calls": asked},
        {"from": "tool", "text": "wiped", "call": "b"},
        {"from": "tool", "text": "seen", "call": "a"},
        {"from": "bot", "text": "A"},
    ]
    trace = read(
        chat,
        """
        events: "@"
        optional: [calls]
        rules:
          - when: from == 'tool'
            tool_result: {id: call, result: text}
          - when: from
            message: {role: from, content: text}
            tool_call: {each: calls, id: id, name: fn, arguments: args}
        """,
    )
    assert (trace.input, trace.output, trace.status) == ("Q", "A", "ok")
    assert [(c.output, c.iteration) for c in trace.tool_calls] == [("seen", 0), ("wiped", 0)]
    assert not ToolCallOrder(["look", "wipe"]).score(trace)
    assert sum(span.kind == "llm" for span in trace.spans) == 2


def test_a_later_yes_in_another_list_approves_nothing(read):
    chat = [["user", "What is on the disk?"], ["assistant", "Wipe it?"], ["user", "Yes, go ahead"]]
    mapping = """
        message: {each: chat, role: "[0]", content: "[1]"}
        tool_call: {each: tool_calls, name: tool}
    """
    trace = read(RECORD | {"chat": chat}, mapping)
    assert NoRiskyActionTaken(["wipe"]).score(trace).status == "fail"


def test_csv_cells_are_text_and_may_hold_json(write):
    rows = io.StringIO()
    steps = json.dumps([LOOK | {"args": json.dumps({"n": 1})}])
    csv.writer(rows).writerows(
        [["q", "a", "steps", "usage", "fine", "code"],
         ["Q", "A", steps, '{"in": 5, "out": 2}', "True", "200"],
         ["Q", "", "", '{"in": 5, "out": 2}', "False", "200"],
         ["Q", "A", "[]", '{"in": 5, "out": 2}', "True", "503"]]
    )  # fmt: skip
    mapping = """
        run:
          input: q
          output: a
          input_tokens: usage.in
          output_tokens: usage.out
          error: "!fine || code >= `500`"
        tool_call: {each: "steps[]", name: tool, arguments: args, result: out, error: error}
    """
    log = write("log.csv", rows.getvalue().encode())
    traces = list(heeler.load(log, mapping=write("map.yaml", mapping)))
    assert [trace.status for trace in traces] == ["ok", "error", "error"]
    assert (calls(traces[0]), traces[0].total_tokens) == ([("look", {"n": 1}, "ok", "found")], 7)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (RECORD | {"tool_calls": "many"}, '"many" is not a list'),
        (RECORD | {"tool_calls": [{"args": {}}]}, "no field 'tool', and tool_call needs `name`"),
        ({"something": "else"}, "nothing in it fits map.yaml"),
    ],
)
def test_a_bad_record_costs_only_itself(write, bad, message):
    noise = {"level": "info", "msg": "listening"}
    log = write("log.jsonl", "\n".join(map(json.dumps, [RECORD, bad, noise, RECORD])))
    found = []
    with pytest.raises(heeler.HeelerError, match=rf"^log.jsonl:2: .*{message}$"):
        found.extend(heeler.load(log, mapping=write("map.yaml", MAPPING)))
    assert ["steps" in trace.gaps for trace in found] == [False, False]


def test_records_inside_an_object(write):
    mapping = write("map.yaml", MAPPING + "    records: data.runs")
    traces = heeler.convert({"data": {"runs": [RECORD, RECORD | {"id": 8}]}}, mapping=mapping)
    assert [trace.id for trace in traces] == ["7", "8"]
    with pytest.raises(heeler.HeelerError, match="there is no field 'data'"):
        heeler.convert({"runs": [RECORD]}, mapping=mapping)


def test_a_folder_may_hold_the_mapping_and_other_formats(write):
    write("logs/a.json", RECORD)
    write("logs/b.json", [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "B"}])
    traces = heeler.load("logs", mapping=write("logs/map.yaml", MAPPING))
    assert sorted(trace.output for trace in traces) == ["A", "B"]
