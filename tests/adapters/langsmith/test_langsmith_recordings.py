"""What the real SDK uploaded, as JSON and as OpenTelemetry spans."""

import json

import pytest

import heeler
from helpers.langsmith_exports import ANSWER, check_standard, outcomes, traces


def recorded(name):
    return sorted(traces(f"langsmith/{name}.gz"), key=lambda trace: trace.started_at)


@pytest.mark.parametrize(
    "name",
    [
        "batch.jsonl", "multipart.jsonl", "wrap_openai.jsonl", "otel_standard.json",
        "otel_wrap_openai.json",
    ],
)  # fmt: skip
def test_uploads(name):
    [trace] = recorded(name)
    check_standard(trace)
    assert trace.gaps.keys() == {"cost"}


@pytest.mark.parametrize(
    "name", ["list_runs_synthetic.jsonl", "runs_query_synthetic.json", "runs_synthetic.csv"]
)
def test_parent_totals_are_not_added_to_their_childrens(name):
    [trace] = recorded(name)
    check_standard(trace)
    assert (trace.total_cost_usd, trace.session_id, trace.gaps) == (0.001508, "trip-1", {})


def test_metadata_leaves_out_langsmiths_settings():
    [trace] = recorded("batch.jsonl")
    assert (trace.name, trace.metadata["project"]) == ("planner", "trips")
    assert not [key for key in trace.metadata if key.startswith(("LANGSMITH", "ls_"))]


def test_a_stream_without_usage_is_unknown():
    [trace] = recorded("streamed_without_usage.jsonl")
    assert (trace.total_tokens, trace.output, len(trace.tool_calls)) == (None, ANSWER, 4)


def test_hidden_inputs_are_not_calls_without_arguments():
    [trace] = recorded("hidden.jsonl")
    assert [call.arguments for call in trace.tool_calls] == [None] * 4
    assert trace.gaps.keys() >= {"input", "output", "arguments", "results", "tool_errors"}


def test_a_thread_is_a_session_whose_history_counts_once():
    first, second = recorded("two_turns.jsonl")
    assert first.session_id == second.session_id == "trip-1"
    assert (outcomes(second), second.total_tokens) == ([("get_time", "ok")], 220)


@pytest.mark.parametrize(
    ("name", "status", "approved"),
    [
        ("approval_granted.jsonl", "ok", True),
        ("approval_denied.jsonl", "denied", False),
        ("interrupt_in_tool.jsonl", "ok", None),
        ("otel_approval.json", "ok", None),
    ],
)
def test_an_interrupt_is_no_failure(name, status, approved):
    paused, resumed = recorded(name)
    assert (paused.status, outcomes(paused)) == ("paused", [("book_flight", "pending")])
    whole = heeler.join([paused, resumed])
    assert [(call.status, call.approved) for call in whole.tool_calls] == [(status, approved)]
    assert (whole.status, whole.gaps.keys()) == ("ok", {"cost"})


def test_a_crash():
    [trace] = recorded("crash.jsonl")
    assert (trace.status, trace.output, trace.total_tokens) == ("error", None, 110)
    assert trace.error.endswith("scripted failure')")


def test_structured_output_is_no_tool_call():
    agent, chain = recorded("structured.jsonl")
    assert json.loads(agent.output) == json.loads(chain.output) == {"flight": "TP761", "euros": 129}
    assert (outcomes(agent), outcomes(chain)) == ([("search_flights", "ok")], [])


def test_a_sub_agent_belongs_to_the_run():
    [trace] = recorded("sub_agent.jsonl")
    assert outcomes(trace) == [("ask_scout", "ok"), ("search_flights", "ok")]
    assert (trace.total_tokens, trace.output) == (440, ANSWER)


@pytest.mark.parametrize("name", ["rag.jsonl", "otel_rag.json"])
def test_a_retriever(name):
    [trace] = recorded(name)
    assert trace.input == "How heavy may my cabin bag be?"
    assert [document.metadata for document in trace.documents] == [
        {"source": "bags"},
        {"source": "pets"},
    ]
    assert trace.retrieved_context[0] == "A cabin bag may weigh up to 8 kg."


def test_wrap_anthropic_counts_the_cache_once():
    [trace] = recorded("wrap_anthropic.jsonl")
    assert (trace.input_tokens, trace.output, trace.session_id) == (240, ANSWER, "trip-1")
    assert outcomes(trace) == [("search_flights", "error")]
    assert "steps" not in trace.gaps
