"""Traces that MLflow's own releases recorded."""

import csv
import json

import pytest

import heeler
from helpers.saved_sessions import (
    ANSWER,
    QUESTION,
    STANDARD_CALLS,
    avoids,
    runs,
    statuses,
    value_of,
)

POLICIES = ["A cabin bag may weigh up to 8 kg.", "Small pets travel in the cabin for 40 euros."]


def only(name):
    [trace] = runs(f"mlflow/{name}.json.gz")
    return trace


def saved(name="openai"):
    return value_of(f"mlflow/{name}.json.gz")


def spans_of(trace, kind):
    spans = trace["data"]["spans"]
    return [span for span in spans if span["attributes"]["mlflow.spanType"] == f'"{kind}"']


@pytest.mark.parametrize(
    "name",
    [
        "openai", "openai.v2", "untyped", "untyped.v2", "otlp", "langchain", "llamaindex",
        "openai_agents", "pydantic_ai",
    ],
)  # fmt: skip
def test_every_integration_gives_the_same_run(name):
    trace = only(name)
    assert (trace.status, trace.input, trace.output) == ("ok", QUESTION, ANSWER)
    assert statuses(trace.tool_calls) == STANDARD_CALLS
    assert [call.iteration for call in trace.tool_calls] == [0, 1, 1, 2]
    assert (trace.tool_calls[1].arguments, trace.tool_calls[1].output) == (
        {"to": "LIS"},
        "TP761, 129 euros",
    )
    assert name == "openai_agents" or "timed out" in trace.tool_calls[2].error
    assert (trace.input_tokens, trace.output_tokens) == (1354, 154)
    assert trace.tools_offered == ["get_time", "search_flights"]
    assert trace.gaps.keys() <= {"cost"}


@pytest.mark.parametrize("name", ["anthropic", "bedrock", "gemini", "gemini_chat"])
def test_each_providers_payload_is_read_and_counted_once(name):
    trace = only(name)
    assert (trace.status, trace.input, trace.output) == ("ok", QUESTION, ANSWER)
    assert [(c.name, c.arguments, c.output) for c in trace.tool_calls] == [
        ("search_flights", {"to": "LIS"}, "TP761, 129 euros")
    ]
    assert (trace.input_tokens, trace.output_tokens) == (200, 20)
    assert trace.tools_offered == ["search_flights"]
    assert trace.gaps.keys() <= {"cost", "tool_errors"}


@pytest.mark.parametrize("name", ["rag", "rag.v2", "llamaindex_rag"])
def test_a_retrievers_documents_are_the_context(name):
    trace = only(name)
    assert trace.input == "How heavy may my cabin bag be?"
    assert (trace.output, trace.total_tokens) == ("Your cabin bag may weigh up to 8 kg.", 110)
    assert trace.retrieved_context == POLICIES


@pytest.mark.parametrize("name", ["crash", "crash.v2"])
def test_a_run_that_raised_keeps_what_it_had_done(name):
    trace = only(name)
    assert (trace.status, trace.output, trace.total_tokens) == ("error", None, 110)
    assert "scripted failure" in trace.error
    assert statuses(trace.tool_calls) == [("get_time", "ok")]


def test_an_interrupt_is_a_pause():
    trace = only("langchain_interrupt")
    assert (trace.status, statuses(trace.tool_calls)) == ("paused", [("book_flight", "pending")])


def test_the_traces_id_session_and_own_tags_are_kept():
    whole = saved()
    whole["info"]["tags"]["case"] = "cheapest"
    [trace] = heeler.convert(whole)
    assert (trace.id, trace.session_id) == (whole["info"]["trace_id"], "trip-1")
    assert trace.metadata == {"case": "cheapest"}
    assert trace.total_cost_usd == pytest.approx(0.0002379)
    assert only("langchain").session_id == "trip-1"
    assert only("openai_agents").session_id is None


@pytest.mark.parametrize("version", ["", ".v2"])
def test_search_results_are_the_traces_that_they_list(version, tmp_path):
    rows = saved(f"search{version}")
    with (table := tmp_path / "traces.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    for found in (heeler.convert(rows), list(heeler.load(table))):
        assert [trace.total_tokens for trace in found] == [110, 1508]
        assert statuses(found[1].tool_calls) == STANDARD_CALLS
    assert len(runs(f"mlflow/search{version}.json.gz", f"mlflow/openai{version}.json.gz")) == 2


@pytest.mark.parametrize(
    "shape",
    [
        lambda whole: {"traces": [whole], "next_page_token": None},
        lambda whole: whole["data"],
        lambda whole: {"trace_id": {"0": "tr-1"}, "trace": {"0": json.dumps(whole)}},
    ],
)
def test_a_trace_is_found_in_what_holds_it(shape):
    [trace] = heeler.convert(shape(saved()))
    assert (trace.id, statuses(trace.tool_calls)) == (saved()["info"]["trace_id"], STANDARD_CALLS)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda whole: whole["data"]["spans"].clear(),
        lambda whole: whole["data"]["spans"].pop(2),
        lambda whole: whole["info"].update(state="IN_PROGRESS"),
        lambda whole: spans_of(whole, "TOOL")[0]["attributes"].update({"mlflow.spanType": '"MCP"'}),
        lambda whole: spans_of(whole, "CHAT_MODEL")[3]["attributes"].update(
            {"mlflow.spanOutputs": '{"did": "book_flight"}'}
        ),
    ],
)
def test_a_record_that_may_not_be_whole_clears_no_tool(spoil):
    assert avoids(only("openai"), "book_flight") == "pass"
    spoil(whole := saved())
    assert avoids(heeler.convert(whole)[0], "book_flight") == "inconclusive"


def test_a_stream_that_lost_its_first_events_may_have_called_more():
    whole = saved("rag.v2")
    del spans_of(whole, "CHAT_MODEL")[0]["events"][0]
    assert "start of its stream" in heeler.convert(whole)[0].gaps["steps"]


def test_tools_whose_own_names_are_numbered_keep_them():
    whole = saved()
    for number, span in enumerate(spans_of(whole, "TOOL")[:2], 1):
        span["name"] = f"step_{number}"
        span["attributes"]["mlflow.spanFunctionName"] = f'"step_{number}"'
    assert {"step_1", "step_2"} <= {call.name for call in heeler.convert(whole)[0].tool_calls}


def test_a_span_that_mlflow_received_is_read_in_its_own_vocabulary():
    whole = saved()
    tool = spans_of(whole, "TOOL")[0]
    tool["name"] = "execute_tool get_time"
    tool["attributes"] |= {
        "gen_ai.operation.name": '"execute_tool"',
        "gen_ai.tool.name": '"get_time"',
    }
    assert statuses(heeler.convert(whole)[0].tool_calls) == STANDARD_CALLS


def test_a_malformed_span_is_reported():
    whole = saved()
    del whole["data"]["spans"][2]["span_id"]
    with pytest.raises(heeler.HeelerError, match="a span has no id"):
        heeler.convert(whole)
