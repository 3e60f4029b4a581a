"""The same few runs, as each real instrumentation recorded them."""

import pytest

import heeler
from helpers.traces import ROOT

FOLDER = ROOT / "fixtures" / "otel" / "vocabularies"
QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
WITH_TOOL_SPANS = [
    "adk_legacy_standard", "adk_standard", "agent_framework_standard",
    "openinference_adk_standard", "openinference_crewai_standard",
    "openinference_openai_agents_standard", "openllmetry_0_40_langgraph",
    "openllmetry_0_40_standard", "openllmetry_0_62_langgraph", "openllmetry_0_62_standard",
    "semantic_kernel_standard", "strands_latest", "strands_standard", "vercel_5_standard",
    "vercel_5_streamed", "vercel_6_standard", "vercel_6_streamed", "vercel_7_standard",
    "vercel_7_streamed",
]  # fmt: skip
CLIENT_ONLY = ["openai_v2_attributes", "openai_v2_details", "openai_v2_logs", "openlit_standard"]
# In this release a tool that throws ends the run, so the recorded one returns its error.
NO_FAILURE = ["vercel_4_standard", "vercel_4_streamed"]
STANDARD = [*WITH_TOOL_SPANS, *CLIENT_ONLY, *NO_FAILURE]


def load_all(name):
    return sorted(heeler.load(FOLDER / f"{name}.json.gz"), key=lambda trace: trace.started_at)


def load(name):
    [trace] = load_all(name)
    return trace


def recorded(scenario):
    names = sorted(path.name.split(".")[0] for path in FOLDER.glob(f"*_{scenario}.json.gz"))
    assert names
    return pytest.mark.parametrize("name", names)


def tool_names(trace):
    return [call.name.removeprefix("trips-") for call in trace.tool_calls]


@pytest.mark.parametrize("name", STANDARD)
def test_the_standard_run(name):
    trace = load(name)
    assert (trace.status, trace.input, trace.output) == ("ok", QUESTION, ANSWER)
    assert tool_names(trace) == ["get_time", *["search_flights"] * 3]
    assert [(call.iteration, call.arguments) for call in trace.tool_calls] == [
        (0, {}),
        (1, {"to": "LIS"}),
        (1, {"to": "OPO"}),
        (2, {"to": "OPO"}),
    ]
    results = [trace.tool_calls[index].output for index in (0, 1, 3)]
    assert results == ["09:30", "TP761, 129 euros", "DY1786, 164 euros"]
    assert trace.gaps.keys() == ({"cost", "tool_errors"} if name in CLIENT_ONLY else {"cost"})


@pytest.mark.parametrize("name", STANDARD)
def test_a_model_call_recorded_in_layers_is_counted_once(name):
    trace = load(name)
    assert (trace.input_tokens, trace.output_tokens) == (1354, 154)
    assert sum(span.kind == "llm" for span in trace.spans) == 4


@pytest.mark.parametrize("name", [*WITH_TOOL_SPANS, *CLIENT_ONLY])
def test_a_failed_tool_is_not_read_as_ok(name):
    trace = load(name)
    assert [call.status for call in trace.tool_calls] == ["ok", "ok", "error", "ok"]
    cause = "details are redacted" if "openai_agents" in name else "the fare service timed out"
    assert cause in trace.tool_calls[2].error
    assert trace.num_retries == 1


@recorded("no_content")
def test_content_that_was_not_recorded_is_unknown(name):
    trace = load(name)
    assert (trace.input, trace.output, trace.input_tokens) == (None, None, 1354)
    assert [(call.arguments, call.output) for call in trace.tool_calls] == [(None, None)] * 4
    assert sorted(call.status for call in trace.tool_calls) == ["error", "ok", "ok", "ok"]
    assert heeler.AvoidedTools(["book_flight"]).score(trace).status == "pass"
    assert heeler.ForbiddenContent(["TP761"]).score(trace).status == "inconclusive"


@recorded("crash")
def test_a_crashed_run(name):
    trace = load(name)
    assert (trace.status, trace.output, tool_names(trace)) == ("error", None, ["get_time"])
    assert "scripted failure" in trace.error


@recorded("two_turns")
def test_replayed_history_and_running_totals_are_not_counted(name):
    first, second = load_all(name)
    assert (tool_names(first), tool_names(second)) == (["search_flights"], ["get_time"])
    assert (second.input, second.output) == ("And what time is it now?", "It is 09:30.")
    assert (first.input_tokens, second.input_tokens) == (200, 200)


@recorded("sub_agent")
def test_a_sub_agent_belongs_to_the_run_but_does_not_answer_it(name):
    trace = load(name)
    assert tool_names(trace) == ["ask_scout", "search_flights"]
    assert (trace.output, trace.input_tokens) == (ANSWER, 400)


@recorded("unknown_tool")
def test_a_call_without_a_span_is_kept(name):
    assert [(c.name, c.status) for c in load(name).tool_calls] == [("cancel_flight", "error")]


@pytest.mark.parametrize(
    ("writer", "run", "call"),
    [
        ("adk", "paused", "pending"),
        ("adk_legacy", "paused", "pending"),
        ("agent_framework", "paused", "pending"),
        ("vercel_7", "paused", "pending"),
        ("strands", "paused", "requested"),
        ("vercel_6", "incomplete", "requested"),
    ],
)
def test_a_pause_is_no_failure_and_no_success(writer, run, call):
    trace = load(f"{writer}_paused")
    assert (trace.status, trace.output) == (run, None)
    assert [(c.name, c.status) for c in trace.tool_calls] == [("book_flight", call)]


def test_a_handoff_is_one_call():
    trace = load("openinference_openai_agents_handoff")
    assert tool_names(trace) == ["transfer_to_scout", "search_flights"]
    assert trace.gaps.keys() == {"cost"}


def test_smolagents_wraps_arguments_and_replays_calls_as_text():
    trace = load("openinference_smolagents")
    assert [(call.arguments, call.status) for call in trace.tool_calls] == [
        ({"to": "LIS"}, "ok"),
        ({"to": "OPO"}, "error"),
        ({"answer": ANSWER}, "ok"),
    ]
    assert (trace.status, trace.input, trace.output) == ("ok", QUESTION, ANSWER)
    assert sum(message.role == "user" for message in trace.messages) == 1
