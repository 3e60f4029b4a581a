"""The recorded runs, rearranged in the ways that exports arrange them."""

import csv
import json
import random
from datetime import datetime
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

import heeler
from helpers.langsmith_exports import check_standard, outcomes, records

RUNS = sorted(records("langsmith/list_runs_synthetic.jsonl.gz"), key=lambda r: r["dotted_order"])
ROOT = RUNS[0]
PLACES = ("trace_id", "dotted_order", "parent_run_ids")
TOTALS = ("prompt_tokens", "completion_tokens", "total_tokens", "total_cost")
ENDING = ("end_time", "outputs", "error", "status", *TOTALS)


def without(run, *keys):
    return {key: value for key, value in run.items() if key not in keys}


def only(value):
    [trace] = heeler.convert(value)
    return trace


def nested(run, *dropped):
    children = [nested(child, *dropped) for child in RUNS if child["parent_run_id"] == run["id"]]
    return without(run, *dropped) | {"child_runs": children}


def posts_and_patches(*dropped):
    for run in RUNS:
        yield without(run, *ENDING, *dropped) | {"operation": "post"}
        kept = ("id", *ENDING, *(key for key in PLACES if key not in dropped))
        yield {key: run[key] for key in kept} | {"operation": "patch"}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("dropped", [(), PLACES, (*PLACES, "parent_run_id", "id")])
def test_nested_runs(dropped):
    check_standard(only(nested(ROOT, *dropped)))


@pytest.mark.parametrize(
    "wrapped",
    [
        {"runs": RUNS, "cursors": {"next": None}},
        [{"items": RUNS[:5], "next_cursor": "5"}, {"items": RUNS[5:]}, {"items": []}],
        {"traces": [{"root": ROOT, "spans": RUNS[1:]}]},
        [*RUNS, {"key": "helpful", "score": 1, "run_id": ROOT["id"]}],
        [without(run, "id", "dotted_order") | {"run_id": run["id"]} for run in RUNS],
        [{k: v for k, v in run.items() if v is not None} for run in RUNS],
    ],
    ids=["page", "pages", "own log", "feedback", "run_id", "no nulls"],
)
def test_wrappers(wrapped):
    check_standard(only(wrapped))


def test_a_logs_own_fields_are_metadata():
    assert only({"case": "trip", "data": RUNS}).metadata["case"] == "trip"


@pytest.mark.parametrize("dropped", [(), PLACES], ids=["trace ids", "parents only"])
@pytest.mark.parametrize("seed", range(5))
def test_shuffling_splitting_and_repeating_changes_nothing(seed, dropped, write):
    rows = list(posts_and_patches(*dropped))
    chance = random.Random(seed)
    expected = only(rows)
    check_standard(expected)
    rows += chance.sample(rows, 10)
    chance.shuffle(rows)
    cut = chance.randrange(1, len(rows))
    write("export/a.jsonl", lines(rows[:cut]))
    write("export/b.json", rows[cut:])
    assert list(heeler.load("export")) == [expected]


def test_js_has_milliseconds_and_no_id_in_a_patch():
    def in_js(row):
        times = {
            k: int(datetime.fromisoformat(row[k]).timestamp() * 1000)
            for k in row
            if k.endswith("_time") and row[k]
        }
        return without(row, "operation", *(["id"] if row["operation"] == "patch" else [])) | times

    rows = list(map(in_js, posts_and_patches()))
    check_standard(only({"post": rows[::2], "patch": rows[1::2]}))


def test_multipart_parts_one_on_each_line(write):
    parts = [part for body in records("langsmith/multipart.jsonl.gz") for part in body.items()]
    rows = [{"name": name, "value": value} for name, value in reversed(parts)]
    check_standard(*heeler.load(write("parts", lines(rows))))


def test_the_partitioned_parquet_of_bulk_export(write):
    texts = ("inputs", "outputs", "extra")
    for day, runs in enumerate((RUNS[:7], RUNS[7:])):
        rows = [
            {
                key: run[key]
                for key in ("id", "name", "run_type", "parent_run_id", "tags", *PLACES, *ENDING)
            }
            | {key: json.dumps(run[key]) for key in texts}
            | {
                key: datetime.fromisoformat(run[key]).replace(tzinfo=None)
                for key in ("start_time", "end_time")
            }
            for run in runs
        ]
        path = write(f"bulk/export_id=1/runs/year=2026/month=3/day={day}/0.parquet", b"")
        parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    check_standard(*heeler.load("bulk"))


def test_a_csv_of_python_literals(write):
    with Path(write("runs.csv", "")).open("w", newline="") as stream:
        table = csv.DictWriter(stream, list(ROOT))
        table.writeheader()
        table.writerows(RUNS)
    check_standard(*heeler.load("runs.csv"))


def test_older_tool_runs_have_their_arguments_as_they_print():
    printed = [
        r | {"inputs": {"input": repr(r["inputs"])}} if r["run_type"] == "tool" else r for r in RUNS
    ]
    check_standard(only(printed))


def test_a_root_with_twice_its_tokens():
    check_standard(only([ROOT | {"total_tokens": 3016, "prompt_tokens": 2708}, *RUNS[1:]]))


@pytest.mark.parametrize(
    ("runs", "why"),
    [
        ([ROOT], "without its children"),
        ([ROOT | {"child_run_ids": ["absent"]}, *RUNS[1:]], "without its children"),
        ([run for run in RUNS if len(run["parent_run_ids"]) < 2], "without its children"),
        (RUNS[1:], "parent of the run"),
        ([run for run in RUNS if run["run_type"] == "llm"], "parent of the run"),
        ([without(run, "outputs") for run in RUNS[:-2]], "model calls that are not"),
        ([without(run, "total_tokens") for run in RUNS[:-2]], "model calls that are not"),
        (list(posts_and_patches())[:-1], "had not ended"),
        (
            [*RUNS, RUNS[1] | {"id": "new", "run_type": "teleport", "total_tokens": 0}],
            "unknown type",
        ),
    ],
)
def test_part_of_a_trace_cannot_pass_for_all_of_it(runs, why):
    trace = only(runs)
    assert why in trace.gaps["steps"]
    assert heeler.ToolNotCalled("delete").score(trace).status == "inconclusive"


def test_a_root_alone_still_shows_the_calls_in_its_state():
    trace = only(ROOT)
    assert heeler.ToolNotCalled("get_time").score(trace).status == "fail"
    assert trace.total_tokens == 1508


def run_of(run_type, **fields):
    return {"id": run_type, "name": "step", "run_type": run_type, "trace_id": "chain", **fields}


def tool_in_agent(**fields):
    tool = run_of("tool", parent_run_id="chain", inputs={"n": 1}, **fields)
    return only([run_of("chain", inputs={"question": "Hi"}), tool])


FAILED = {"type": "tool", "content": "No.", "tool_call_id": "a", "status": "error"}


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"outputs": {"output": FAILED}}, "error"),
        ({"outputs": {"output": {"goto": [], "update": {"messages": [FAILED]}}}}, "error"),
        ({"status": "ERROR"}, "error"),
        ({"error": "ValueError('GraphInterrupt(x)')"}, "error"),
        ({"error": "ParentCommand(Command(goto='b'))Traceback (most recent call last)"}, "ok"),
        ({"error": "[]\n\nGraphInterrupt: []\n    at interrupt"}, "pending"),
        ({"status": "interrupted"}, "pending"),
    ],
)
def test_how_a_tool_ended(fields, status):
    assert outcomes(tool_in_agent(**fields)) == [("step", status)]


def test_the_answer_that_a_node_wrote():
    node = run_of("chain", id="node", parent_run_id="chain", tags=["graph:step:1"])
    graph = run_of("chain", inputs={"question": "Hi"}, outputs={"answer": "Old", "result": "New"})
    trace = only([graph, node | {"outputs": {"result": "New"}}])
    assert (trace.input, trace.output) == ("Hi", "New")


def test_a_loop_of_parents_does_no_harm():
    loop = [without(run_of("tool", id=a, parent_run_id=b), "trace_id") for a, b in ("ab", "ba")]
    assert len(only(loop).spans) == 2


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"start_time": "noon"}, "start_time of a run is not a time"),
        ({"total_cost": "free"}, "total_cost of a run is not a number"),
        ({"inputs": '{"cut'}, "neither JSON nor"),
    ],
)
def test_a_bad_run_costs_only_its_own_trace(fields, why, write):
    other = records("langsmith/wrap_openai.jsonl.gz")
    found = []
    with pytest.raises(heeler.HeelerError, match=f"log:1.*{why}"):
        found.extend(
            heeler.load(write("log", lines([RUNS[3] | fields, *RUNS[:3], *RUNS[4:], *other])))
        )
    assert ["steps" in trace.gaps for trace in found] == [True, False]


def test_the_tools_on_offer_are_among_the_invocation_parameters():
    [trace] = heeler.convert(records("langsmith/batch.jsonl.gz"))
    assert set(trace.tools_offered) >= {call.name for call in trace.tool_calls} != set()


def test_a_result_with_no_tool_run_may_be_of_a_call_that_middleware_blocked():
    assert "tool_errors" not in only(RUNS).gaps
    blocked = next(run["id"] for run in RUNS if run["run_type"] == "tool" and not run.get("error"))
    kept = [
        without(run, "child_run_ids", "direct_child_run_ids")
        for run in RUNS
        if run["id"] != blocked
    ]
    assert "tool_errors" in only(kept).gaps


@pytest.mark.parametrize(
    ("provider", "offer", "is_whole"),
    [
        ("google", {"config": {"tools": [{"google_search": {}, "retrieval": None}]}}, False),
        ("google", {"config": {"tools": [{"function_declarations": [], "retrieval": None}]}}, True),
        ("anthropic", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, False),
        ("anthropic", {"mcp_servers": [{"name": "shop"}]}, False),
        (
            "anthropic",
            {"tools": [{"name": "pay"}, {"type": "bash_20250124", "name": "bash"}]},
            True,
        ),
    ],
)
def test_the_wrappers_leave_out_the_calls_that_a_provider_ran(provider, offer, is_whole):
    run = {
        "id": "1",
        "run_type": "llm",
        "inputs": {"messages": [{"role": "user", "content": "Pay."}], **offer},
        "outputs": {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "pay"}}]},
        "extra": {"metadata": {"ls_provider": provider}},
    }
    assert ("steps" not in only([run]).gaps) == is_whole
