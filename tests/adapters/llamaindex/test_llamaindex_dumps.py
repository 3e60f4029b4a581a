"""What LlamaIndex's objects write as JSON, read without the framework."""

import json
from pathlib import Path

import pytest

import heeler

DUMPS = Path(__file__).parents[3] / "fixtures/llamaindex/dumps"
QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
LIS = ("search_flights", {"to": "LIS"})
OPO = ("search_flights", {"to": "OPO"})
CALLS = [("get_time", {}), LIS, OPO, OPO]
OUTCOMES = ["ok", "ok", "error", "ok"]


def records(name):
    return [json.loads(line) for line in (DUMPS / name).read_text().splitlines()]


def calls(trace):
    return [(call.name, call.arguments) for call in trace.tool_calls]


def outcomes(trace):
    return [call.status for call in trace.tool_calls]


@pytest.mark.parametrize(
    "name", ["standard_events.jsonl", "standard_events_serialized.jsonl", "old_memory.json"]
)
def test_calls_that_are_listed_again_count_once(name):
    [trace] = heeler.load(DUMPS / name)
    assert (trace.status, trace.input, trace.output) == ("ok", QUESTION, ANSWER)
    assert (calls(trace), outcomes(trace)) == (CALLS, OUTCOMES)
    assert [call.iteration for call in trace.tool_calls] == [0, 1, 1, 2]
    assert (trace.total_tokens, "steps" in trace.gaps) == (None, False)


@pytest.mark.parametrize("name", ["standard_messages.json", "standard_result.json"])
def test_a_dump_with_no_error_flag_does_not_vouch_for_its_calls(name):
    [trace] = heeler.load(DUMPS / name)
    assert (calls(trace), trace.output, "tool_errors" in trace.gaps) == (CALLS, ANSWER, True)


def test_an_old_agents_false_error_flag_is_not_believed():
    [trace] = heeler.load(DUMPS / "old_agent_response.json")
    assert (calls(trace), outcomes(trace), trace.output) == (CALLS, OUTCOMES, ANSWER)


def test_each_key_of_a_chat_store_is_a_conversation():
    standard, two_turns = heeler.load(DUMPS / "old_chat_store.json")
    assert (standard.session_id, calls(standard)) == ("standard", CALLS)
    assert (two_turns.session_id, two_turns.output) == ("two_turns", "It is 09:30.")


def test_a_chat_store_may_hold_blocks():
    [messages] = records("standard_messages.json")
    store = {"store": {"a": messages, "b": []}, "class_name": "SimpleChatStore"}
    assert [(trace.session_id, calls(trace)) for trace in heeler.convert(store)] == [("a", CALLS)]


@pytest.mark.parametrize("name", ["react_events.jsonl", "react_messages.json"])
def test_react_text_gives_calls_and_its_results_are_not_the_users_words(name):
    [trace] = heeler.load(DUMPS / name)
    assert (calls(trace), trace.output) == ([OPO, LIS], ANSWER)
    assert trace.tool_calls[1].output == "TP761, 129 euros"
    assert [message.content for message in trace.messages if message.role == "user"] == [QUESTION]


def test_a_streamed_handoff_is_one_run():
    [trace] = heeler.load(DUMPS / "handoff_events_streamed.jsonl")
    assert [call.name for call in trace.tool_calls] == ["handoff", "search_flights"]
    assert (trace.name, trace.output, trace.metadata) == ("scout", "TP761, 129 euros.", {})


def test_a_pause_is_no_failure_and_its_call_runs_once():
    [paused] = heeler.load(DUMPS / "paused_events.jsonl")
    [resumed] = heeler.load(DUMPS / "resumed_events.jsonl")
    assert (paused.status, outcomes(paused)) == ("paused", ["pending"])
    assert (resumed.status, outcomes(resumed)) == ("ok", ["ok"])


def test_a_log_is_cut_into_runs_even_after_a_crash():
    events = records("standard_events.jsonl")
    traces = heeler.convert([*events[:5], *events, *events])
    assert [(trace.status, calls(trace)) for trace in traces] == [
        ("incomplete", CALLS[:1]),
        ("ok", CALLS),
        ("ok", CALLS),
    ]
    assert len({trace.id for trace in traces}) == 3


def test_concurrent_runs_are_told_apart_by_their_ids():
    events = records("standard_events.jsonl")
    traces = heeler.convert([event | {"run_id": key} for event in events for key in ("r1", "r2")])
    assert [(trace.id, calls(trace)) for trace in traces] == [("r1", CALLS), ("r2", CALLS)]


def test_a_record_may_keep_only_the_tool_results():
    results = [event for event in records("standard_events.jsonl") if "tool_output" in event]
    [trace] = heeler.convert({"question": QUESTION, "tools": results, "response": ANSWER})
    assert (trace.input, outcomes(trace), trace.output) == (QUESTION, OUTCOMES, ANSWER)


def test_tool_results_give_a_history_its_error_flags():
    [messages] = records("standard_messages.json")
    results = [event for event in records("standard_events.jsonl") if "tool_output" in event]
    [trace] = heeler.convert({"history": messages, "results": results})
    assert (calls(trace), outcomes(trace), trace.output) == (CALLS, OUTCOMES, ANSWER)


def test_a_tool_that_returns_directly_gives_the_answer():
    *events, result = records("standard_events.jsonl")[:4]
    [trace] = heeler.convert([*events, result | {"return_direct": True}])
    assert (trace.status, trace.output) == ("ok", "09:30")


def test_usage_is_read_where_an_output_has_the_providers_reply():
    raw = {"model": "gpt-4o-mini", "usage": {"prompt_tokens": 100, "completion_tokens": 7}}
    events = records("standard_events.jsonl")
    [trace] = heeler.convert([e | {"raw": raw} if "response" in e else e for e in events])
    assert (trace.input_tokens, trace.output_tokens) == (400, 28)
    [last_call_only] = heeler.convert(records("standard_result.json")[0] | {"raw": raw})
    assert last_call_only.total_tokens is None


@pytest.mark.parametrize("name", ["query_response.json", "chat_engine_response.json"])
def test_source_nodes_are_the_documents(name):
    [trace] = heeler.load(DUMPS / name)
    assert (trace.output, trace.tool_calls) == ("Your cabin bag may weigh up to 8 kg.", [])
    assert [(doc.id, doc.score) for doc in trace.documents] == [("bags", 0.5), ("pets", 0.5)]
    assert trace.retrieved_context[0] == "A cabin bag may weigh up to 8 kg."
    assert "steps" not in trace.gaps


def test_messages_may_stand_one_to_a_line(write):
    [messages] = records("standard_messages.json")
    [trace] = heeler.load(write("chat.jsonl", "\n".join(map(json.dumps, messages))))
    assert (calls(trace), trace.output) == (CALLS, ANSWER)


def test_an_image_becomes_a_placeholder_and_an_unknown_block_is_flagged():
    image = {"role": "user", "blocks": [{"block_type": "image", "image": "QUJD" * 1000}]}
    [trace] = heeler.convert([image, {"role": "assistant", "blocks": [{"block_type": "act"}]}])
    assert (trace.input, "'act'" in trace.gaps["steps"]) == ("(an image)", True)


def test_a_bad_record_costs_only_itself(write):
    good = (DUMPS / "standard_messages.json").read_text()
    traces = heeler.load(write("runs.jsonl", f'{good}{{"what": [1]}}\n{good}'))
    assert [calls(next(traces)), calls(next(traces))] == [CALLS, CALLS]
    with pytest.raises(heeler.HeelerError, match=":2: it has no LlamaIndex message"):
        next(traces)
