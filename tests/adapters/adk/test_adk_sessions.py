"""Sessions that Google ADK's own runner recorded."""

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
    text_of,
    value_of,
)


def session(name):
    return value_of(f"adk/{name}.json.gz")


def only(name):
    [trace] = runs(f"adk/{name}.json.gz")
    return trace


def resumed_apart(name):
    """Read a session as earlier releases wrote it: the user's answer begins a new invocation."""
    saved = session(name)
    answer = max(n for n, event in enumerate(saved["events"]) if event["author"] == "user")
    for event in saved["events"][answer:]:
        event["invocationId"] = "resumed"
    return heeler.convert(saved)


@pytest.mark.parametrize("name", ["standard.json", "standard.snake_case.json", "run_sse.txt"])
def test_every_way_of_saving_gives_the_same_run(name):
    [trace] = runs(f"adk/{name}.gz")
    assert (trace.status, trace.output) == ("ok", ANSWER)
    assert statuses(trace.tool_calls) == STANDARD_CALLS
    assert [call.iteration for call in trace.tool_calls] == [0, 1, 1, 2]
    assert trace.tool_calls[1].output == "TP761, 129 euros"
    assert (trace.input_tokens, trace.output_tokens) == (1354, 154)
    # The API server does not send the user's message back.
    assert (trace.input, trace.session_id) == (
        (None, None) if "sse" in name else (QUESTION, "trip-1")
    )
    assert avoids(trace, "book_flight") == "pass"


@pytest.mark.parametrize(
    "shape",
    [
        lambda saved: [saved],
        lambda saved: {"session": json.dumps(saved)},
        lambda saved: {"sessionId": "trip-1", "events": saved["events"], "id": "trip-1"},
        lambda saved: [{"session_id": "trip-1", "event_data": e} for e in saved["events"]],
        lambda saved: {"eval_set_id": "s", "eval_case_results": [{"session_details": saved}]},
    ],
)
def test_a_session_is_found_in_what_holds_it(shape):
    [trace] = heeler.convert(shape(session("standard")))
    assert (trace.session_id, trace.input, trace.output) == ("trip-1", QUESTION, ANSWER)
    assert statuses(trace.tool_calls) == STANDARD_CALLS


def test_each_invocation_is_a_run_with_the_earlier_ones_as_history():
    first, second = runs("adk/two_turns.json.gz")
    assert (second.input, second.output) == ("And what time is it now?", "It is 09:30.")
    assert (statuses(second.tool_calls), second.total_tokens) == ([("get_time", "ok")], 220)
    assert statuses(second.history) == statuses(first.tool_calls) == [("search_flights", "ok")]
    joined = heeler.join([second, first])
    assert (joined.input, len(joined.tool_calls), joined.total_tokens) == (QUESTION, 2, 440)


def test_a_session_that_was_saved_twice_counts_once():
    later = session("two_turns")
    traces = heeler.convert([later | {"events": later["events"][:2]}, later])
    assert [trace.output for trace in traces] == [ANSWER, "It is 09:30."]


def test_a_change_of_state_is_no_run():
    saved = session("standard")
    saved["events"].append({"author": "user", "invocationId": "p", "actions": {"stateDelta": {}}})
    assert len(heeler.convert(saved)) == 1


def test_a_stream_that_stops_in_a_reply_may_have_called_more():
    lines = text_of("adk/run_sse.txt.gz").split("\n\n")[:-2]
    [trace] = heeler.convert([json.loads(line.removeprefix("data: ")) for line in lines])
    assert (trace.status, avoids(trace, "book_flight")) == ("incomplete", "inconclusive")


def test_a_reply_that_was_written_in_two_events_is_billed_once():
    saved = session("standard")
    event = saved["events"][3]
    words, *calls = event["content"]["parts"]
    saved["events"][3:4] = [
        event | {"id": "words", "content": {"parts": [words]}},
        event | {"content": {"parts": calls}},
    ]
    [trace] = heeler.convert(saved)
    assert (trace.input_tokens, statuses(trace.tool_calls)) == (1354, STANDARD_CALLS)


@pytest.mark.parametrize(("name", "error"), [("crash", "scripted failure"), ("blocked", "SAFETY")])
def test_an_error_fails_the_run(name, error):
    trace = only(name)
    assert (trace.status, trace.output) == ("error", None)
    assert error in trace.error


def test_the_api_servers_own_error_fails_the_run():
    [trace] = heeler.convert([*session("standard")["events"][:3], {"error": "quota"}])
    assert (trace.status, trace.error) == ("error", "quota")


def test_a_question_with_no_reply_is_incomplete():
    [trace] = heeler.convert(session("standard")["events"][:1])
    assert (trace.status, trace.input, trace.output) == ("incomplete", QUESTION, None)


@pytest.mark.parametrize(
    ("name", "run", "call", "approved"),
    [
        ("pending", "paused", "pending", None),
        ("granted", "ok", "ok", True),
        ("denied", "ok", "denied", False),
    ],
)
def test_a_confirmation_is_no_call_but_decides_one(name, run, call, approved):
    trace = only(f"approval_{name}")
    assert (trace.status, statuses(trace.tool_calls)) == (run, [("book_flight", call)])
    assert trace.tool_calls[0].approved is approved


def test_a_call_that_is_approved_in_a_later_invocation_runs_there():
    paused, resumed = resumed_apart("approval_granted")
    assert (paused.status, statuses(paused.tool_calls)) == ("paused", [("book_flight", "pending")])
    for trace in (resumed, heeler.join([paused, resumed])):
        assert (trace.status, statuses(trace.tool_calls)) == ("ok", [("book_flight", "ok")])
        assert trace.tool_calls[0].approved is True


def test_a_call_that_is_refused_in_a_later_invocation_never_runs():
    paused, resumed = resumed_apart("approval_denied")
    assert resumed.tool_calls == []
    assert statuses(heeler.join([paused, resumed]).tool_calls) == [("book_flight", "denied")]


def test_a_tool_that_asks_for_itself_is_not_approved_by_a_refusal():
    assert only("own_confirmation").tool_calls[0].approved is False
    waiting, _ = resumed_apart("own_confirmation")
    assert statuses(waiting.tool_calls) == [("cancel_flight", "pending")]


def test_a_long_running_call_ends_only_with_the_clients_result():
    [call] = only("long_running").tool_calls
    assert (call.status, json.loads(call.output)) == ("ok", {"status": "allowed"})
    started, _ = resumed_apart("long_running")
    assert statuses(started.tool_calls) == [("ask_manager", "requested")]
    [waiting] = heeler.convert(session("long_running")["events"][:2])
    assert (waiting.status, statuses(waiting.tool_calls)) == (
        "paused",
        [("ask_manager", "pending")],
    )


@pytest.mark.parametrize(
    ("name", "tools", "answer", "tokens"),
    [
        ("transfer", ["transfer_to_agent", "search_flights"], "TP761, 129 euros.", 330),
        ("single_turn", ["scout", "search_flights"], ANSWER, 440),
        ("task", ["scout", "search_flights"], ANSWER, 440),
        ("parallel", ["search_flights", "search_flights"], ANSWER, 550),
        ("workflow", ["search_flights"], "TP761, 129 euros. Good trip!", 220),
        ("structured", ["search_flights"], '{"flight": "TP761", "euros": 129}', 220),
        ("code", ["code_execution"], "It saves 35 euros.", None),
        ("grounding", ["google_search"], "Your cabin bag may weigh up to 8 kg.", None),
    ],
)
def test_all_that_the_agents_did_is_in_the_run(name, tools, answer, tokens):
    trace = only(name)
    assert statuses(trace.tool_calls) == [(tool, "ok") for tool in tools]
    assert (trace.status, trace.output, trace.total_tokens) == ("ok", answer, tokens)
    assert "steps" not in trace.gaps


def test_an_agent_tools_steps_are_known_to_be_missing():
    assert avoids(only("agent_tool"), "search_flights") == "inconclusive"


def test_a_remote_agents_steps_are_known_to_be_missing():
    saved = session("transfer")
    saved["events"][-1]["customMetadata"] = {"a2a:task_id": "1"}
    [trace] = heeler.convert(saved)
    assert "another server" in trace.gaps["steps"]


def test_a_tool_that_ends_the_turn_gives_the_answer():
    events = session("two_turns")["events"][:3]
    events[-1]["actions"]["skipSummarization"] = True
    [trace] = heeler.convert(events)
    assert (trace.status, trace.output) == ("ok", "TP761, 129 euros")


def test_a_part_that_is_not_known_may_be_a_call():
    saved = session("standard")
    saved["events"][1]["content"]["parts"].append({"browserAction": {"click": "buy"}})
    [trace] = heeler.convert(saved)
    assert avoids(trace, "buy") == "inconclusive"


def test_an_eval_set_is_no_record_of_what_happened():
    with pytest.raises(heeler.HeelerError, match="eval set, which says what should happen"):
        runs("adk/trips.evalset.json.gz")


def test_a_damaged_event_leaves_a_gap(tmp_path):
    lines = [json.dumps(event) for event in session("standard")["events"]]
    lines[3] = lines[3][:60]
    (path := tmp_path / "events.jsonl").write_text("\n".join(lines))
    traces = heeler.load(path)
    assert "steps" in next(traces).gaps
    with pytest.raises(heeler.HeelerError, match=r"events\.jsonl:4: not valid JSON"):
        next(traces)


def test_a_session_with_only_its_latest_events_is_a_gap():
    saved = session("two_turns")
    cut, whole = heeler.convert(saved | {"events": saved["events"][3:]})
    assert (avoids(cut, "search_flights"), avoids(whole, "book_flight")) == ("inconclusive", "pass")
