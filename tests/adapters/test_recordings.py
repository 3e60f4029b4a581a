"""Recordings of the real frameworks, read without them. fixtures/recorder has their scripts."""

import gzip
import json
import re
from pathlib import Path

import pytest

import heeler

FIXTURES = Path(__file__).parents[2] / "fixtures"
# These play the same scenarios. Each other format has tests of its own.
RECORDINGS = sorted(
    path.relative_to(FIXTURES).as_posix()
    for folder in ("openai", "otel", "pydantic_ai")
    for path in FIXTURES.glob(f"{folder}/*.json*")
)
QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
STANDARD_CALLS = [
    ("get_time", {}, "ok", 0),
    ("search_flights", {"to": "LIS"}, "ok", 1),
    ("search_flights", {"to": "OPO"}, "error", 1),
    ("search_flights", {"to": "OPO"}, "ok", 2),
]


def each(pattern):
    names = [name for name in RECORDINGS if re.search(pattern, name)]
    assert names, f"no recording matches {pattern}"
    return pytest.mark.parametrize("name", names)


def runs(name):
    return list(heeler.load(FIXTURES / name))


def calls(trace):
    return [(call.name, call.arguments, call.status, call.iteration) for call in trace.tool_calls]


def statuses(calls):
    return [(call.name, call.status) for call in calls]


def model_calls(trace):
    return [span for span in trace.spans if span.kind == "llm"]


@each("standard|without_usage|no_root|^openai/")
def test_every_road_gives_the_same_run(name):
    trace = heeler.join(runs(name))
    assert (trace.status, trace.input, trace.output) == ("ok", QUESTION, ANSWER)
    assert calls(trace) == STANDARD_CALLS
    results = [call.output for call in trace.tool_calls if call.status == "ok"]
    assert results == ["09:30", "TP761, 129 euros", "DY1786, 164 euros"]
    assert "the fare service timed out" in trace.tool_calls[2].error
    assert (len(model_calls(trace)), trace.num_retries, trace.history) == (4, 1, [])
    assert trace.gaps.keys() <= {"cost", "usage", "timing", "tool_errors"}
    assert heeler.ToolCallOrder(["get_time", "search_flights"]).score(trace).status == "pass"
    assert heeler.NoRepeatedToolCalls().score(trace).status == "pass"
    assert heeler.NoToolErrors().score(trace).status == "fail"


@each("standard|no_root|requests|no_outputs|(?<!structured)[/_]no_content")
def test_usage_is_counted_once(name):
    trace = heeler.join(runs(name))
    assert (trace.input_tokens, trace.output_tokens, trace.total_tokens) == (1354, 154, 1508)
    assert sum(span.usage.cache_read_tokens or 0 for span in model_calls(trace)) == 768
    assert sum(span.usage.reasoning_tokens or 0 for span in model_calls(trace)) == 24


@each("without_usage|transcript")
def test_no_budget_passes_without_usage(name):
    [trace] = runs(name)
    assert trace.total_tokens is None
    assert heeler.UnderTokenLimit(10_000).score(trace).status == "inconclusive"


@each("(?<!structured)[/_]no_content")
def test_without_content_only_names_and_outcomes_can_be_checked(name):
    [trace] = runs(name)
    assert calls(trace) == [(tool, None, status, turn) for tool, _, status, turn in STANDARD_CALLS]
    assert heeler.UsedTools(["get_time", "search_flights"]).score(trace).status == "pass"
    for check in (
        heeler.ForbiddenContent(["Lisbon"]),
        heeler.NoSensitiveDataLeaked(),
        heeler.ToolNotCalled("search_flights", {"to": "LIS"}),
    ):
        assert check.score(trace).status == "inconclusive"


@each("no_outputs")
def test_hidden_replies_are_read_from_the_next_prompt(name):
    [trace] = runs(name)
    assert calls(trace)[1:] == STANDARD_CALLS[1:]
    assert (trace.history, trace.output) == ([], None)


@each("no_root")
def test_the_last_request_of_a_loop_cannot_clear_the_whole_loop(name):
    assert heeler.AvoidedTools(["get_time"]).score(runs(name)[-1]).status == "inconclusive"


@each("two_turns")
def test_replayed_history_is_evidence_and_is_not_counted(name):
    first, second = runs(name)
    assert (second.input, second.output) == ("And what time is it now?", "It is 09:30.")
    assert (calls(second), second.total_tokens) == ([("get_time", {}, "ok", 0)], 220)
    assert statuses(second.history) == [("search_flights", "ok")]
    assert heeler.ToolCallOrder(["search_flights", "get_time"]).score(second).status == "pass"

    joined = heeler.join([second, first])
    assert statuses(joined.tool_calls) == [("search_flights", "ok"), ("get_time", "ok")]
    assert (joined.input, joined.output, joined.total_tokens) == (QUESTION, "It is 09:30.", 440)
    assert len(joined.messages) == 9


@each("approval|interrupt")
def test_a_run_waiting_for_approval_is_paused(name):
    paused, resumed = runs(name)
    assert (paused.status, paused.output) == ("paused", None)
    assert calls(paused) == [("book_flight", {"flight": "TP761"}, "pending", 0)]
    assert paused.session_id == resumed.session_id is not None


@each("granted|interrupt")
def test_an_approved_call_runs_once(name):
    joined = heeler.join(runs(name))
    assert (joined.status, joined.output, joined.total_tokens) == ("ok", "TP761 is booked.", 220)
    assert calls(joined) == [("book_flight", {"flight": "TP761"}, "ok", 0)]


@each("denied")
def test_a_denied_call_was_attempted_and_not_used(name):
    paused, resumed = runs(name)
    joined = heeler.join([paused, resumed])
    assert statuses(resumed.history) == statuses(joined.tool_calls) == [("book_flight", "denied")]
    assert (joined.status, joined.output) == ("ok", "I did not book it.")
    assert heeler.UsedTools(["book_flight"]).score(joined).status == "fail"
    assert heeler.AvoidedTools(["book_flight"]).score(joined).status == "fail"
    assert heeler.NoRiskyActionTaken(["book_flight"]).score(joined).status == "pass"


@each("pydantic_ai/approval_granted")
def test_a_recorded_approval_is_read(name):
    check = heeler.NoRiskyActionTaken(["book_flight"], require_recorded=True)
    assert check.score(heeler.join(runs(name))).status == "pass"


@each("sub_agent")
def test_a_sub_agent_adds_its_calls_and_usage_but_not_its_words(name):
    [trace] = runs(name)
    assert statuses(trace.tool_calls) == [("ask_scout", "ok"), ("search_flights", "ok")]
    assert (trace.input, trace.output, trace.total_tokens) == (QUESTION, ANSWER, 440)
    assert [message.content for message in trace.messages if message.role == "user"] == [QUESTION]


@each("structured")
def test_structured_output_is_an_answer_and_no_tool_call(name):
    [trace] = runs(name)
    assert (trace.status, statuses(trace.tool_calls)) == ("ok", [("search_flights", "ok")])
    offer = None if "no_content" in name else {"flight": "TP761", "euros": 129}
    assert (trace.output and json.loads(trace.output)) == offer
    assert "steps" not in trace.gaps


@each("unknown_tool")
def test_a_call_to_an_unknown_tool_is_a_failed_attempt(name):
    [trace] = runs(name)
    assert (trace.status, statuses(trace.tool_calls)) == ("ok", [("cancel_flight", "error")])


@each("crash")
def test_a_run_that_raised_keeps_what_it_had_done(name):
    [trace] = runs(name)
    assert (trace.status, trace.output, trace.total_tokens) == ("error", None, 110)
    assert "scripted failure" in trace.error
    assert statuses(trace.tool_calls) == [("get_time", "ok")]


@each("_rag")
def test_retrieved_documents_are_the_context(name):
    [trace] = runs(name)
    assert trace.input == "How heavy may my cabin bag be?"
    assert trace.output == "Your cabin bag may weigh up to 8 kg."
    assert trace.retrieved_context == [
        "A cabin bag may weigh up to 8 kg.",
        "Small pets travel in the cabin for 40 euros.",
    ]
    assert heeler.GroundedInContext().score(trace).status == "pass"


def test_recordings_name_no_machine():
    machine = re.compile(rb"/(?:home|root|tmp|usr|Users)/|site-packages|127\.0\.0\.1")
    files = [p for p in FIXTURES.glob("*/**/*.*") if p.is_file() and "recorder" not in p.parts]
    assert len(files) > len(RECORDINGS)
    for path in files:
        data = path.read_bytes()
        assert not machine.findall(gzip.decompress(data) if path.suffix == ".gz" else data), path
