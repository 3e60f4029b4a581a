"""States, snapshots and streams, as the real LangGraph saved them."""

import json

import pytest

import heeler
from helpers.langsmith_exports import ANSWER, check_standard, outcomes, records, traces

[STATE] = records("langchain/state.json")


def only(name):
    [trace] = traces(f"langchain/{name}")
    return trace


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


@pytest.mark.parametrize(
    "name",
    [
        "state.json", "dumpd.json.gz", "messages_to_dict.json.gz", "snapshot.json.gz",
        "checkpoint.json.gz", "history.json.gz", "stream_values.jsonl.gz", "blocks_v0.json.gz",
        "blocks_responses_v1.json.gz", "blocks_v1.json.gz",
    ],
)  # fmt: skip
def test_every_way_of_saving_gives_one_trace(name):
    check_standard(only(name))


@pytest.mark.parametrize("mode", ["updates", "messages"])
def test_a_stream_has_all_but_the_question(mode):
    check_standard(only(f"stream_{mode}.jsonl.gz"), question=None)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda mode, data: [mode, data],
        lambda mode, data: [["scout:1"], mode, data],
        lambda mode, data: {"type": mode, "ns": [], "data": data},
        lambda mode, data: {"event": mode, "data": data},
    ],
)
def test_a_stream_in_two_modes_counts_each_message_once(wrap, write):
    updates = [wrap("updates", data) for data in records("langchain/stream_updates.jsonl.gz")]
    written = [m for u in records("langchain/stream_updates.jsonl.gz") for m in _messages(u)]
    again = [wrap("messages", [message, {"langgraph_node": "model"}]) for message in written]
    [trace] = heeler.load(write("log", lines(*updates, wrap("custom", {"done": 1}), *again)))
    check_standard(trace, question=None)


def _messages(update):
    return next(iter(update.values()))["messages"]


def test_history_that_a_later_state_repeats_is_not_counted_again():
    first, second = traces("langchain/two_turns.jsonl.gz")
    assert (outcomes(first), first.total_tokens) == ([("search_flights", "ok")], 220)
    assert (outcomes(second), second.total_tokens) == ([("get_time", "ok")], 220)
    assert second.input == "And what time is it now?"
    assert [call.name for call in second.history] == ["search_flights"]


@pytest.mark.parametrize("name", ["paused.json.gz", "paused_snapshot.json.gz"])
def test_an_interrupt_is_no_failure(name):
    trace = only(name)
    assert (trace.status, trace.output) == ("paused", None)
    assert outcomes(trace) == [("book_flight", "pending")]


def test_a_rejected_call_is_denied():
    trace = only("denied.json.gz")
    assert (trace.status, outcomes(trace)) == ("ok", [("book_flight", "denied")])


def test_a_snapshot_shows_the_task_that_crashed():
    trace = only("crashed_snapshot.json.gz")
    assert (trace.status, trace.session_id) == ("error", "trip-1")
    assert "scripted failure" in trace.error


@pytest.mark.parametrize(
    ("said", "status"),
    [("idle", "ok"), ("error", "error"), ("interrupted", "paused"), ("busy", "incomplete")],
)
def test_a_thread_of_the_server(said, status):
    [trace] = heeler.convert({"thread_id": "t", "status": said, "values": STATE, "interrupts": {}})
    assert (trace.status, trace.session_id, len(trace.tool_calls)) == (status, "t", 4)


@pytest.mark.parametrize("part", [lambda state: state, lambda state: state["messages"]])
def test_structured_output_is_the_answer_and_no_tool_call(part):
    [trace] = heeler.convert(part(*records("langchain/structured.json.gz")))
    assert json.loads(trace.output) == {"flight": "TP761", "euros": 129}
    assert outcomes(trace) == [("search_flights", "ok")]


def test_the_structured_output_of_an_earlier_turn_is_not_the_answer():
    [state] = records("langchain/structured.json.gz")
    state["messages"] += [{"type": "human", "content": "Thanks"}, {"type": "ai", "content": "Bye"}]
    [trace] = heeler.convert(state)
    assert (trace.output, outcomes(trace)) == ("Bye", [("search_flights", "ok")])


def test_a_tools_artifact_gives_documents():
    assert only("documents.json.gz").retrieved_context[0] == "A cabin bag may weigh up to 8 kg."


def test_the_parallel_calls_of_an_agent_executor_are_of_one_reply():
    trace = only("agent_executor.json.gz")
    assert [(c.name, c.iteration, c.output) for c in trace.tool_calls] == [
        ("get_time", 0, "09:30"),
        ("search_flights", 1, "TP761, 129 euros"),
        ("get_time", 1, "09:30"),
    ]
    assert (trace.output, trace.total_tokens) == (ANSWER, None)


def test_an_agent_executor_in_js_that_ran_out_of_steps():
    step = {"action": {"tool": "add", "toolInput": {"a": 1}, "log": ""}, "observation": "2"}
    result = {"input": "1+1?", "output": "Agent stopped due to max iterations."}
    [trace] = heeler.convert(result | {"intermediateSteps": [step]})
    assert (trace.status, trace.output, trace.tool_calls[0].arguments) == (
        "incomplete",
        None,
        {"a": 1},
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda: {"result": STATE},
        lambda: {"history": json.dumps(STATE["messages"])},
        lambda: {"input": STATE["messages"][:1], "output": STATE},
        lambda: {"prompt": STATE["messages"][:-1], "response": STATE["messages"][-1]},
        lambda: {"state": STATE, "expected": [{"type": "ai", "content": "Other"}]},
    ],
)
def test_a_users_own_log(wrap):
    [trace] = heeler.convert(wrap() | {"case": "trip", "session_id": "s"})
    check_standard(trace)
    assert (trace.metadata["case"], trace.session_id) == ("trip", "s")


def test_equal_runs_are_not_merged():
    assert len(heeler.convert({"results": [STATE, STATE], "model": "m"})) == 2


def test_rows_of_a_chat_history_go_by_session(write):
    rows = [{"session_id": s, "message": m} for m in STATE["messages"] for s in "ab"]
    found = list(heeler.load(write("rows", lines(*rows))))
    assert [trace.session_id for trace in found] == ["a", "b"]
    for trace in found:
        check_standard(trace)


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        ({"user": 1, "note": "x"}, "no LangChain messages"),
        ({"input": "x", "intermediate_steps": [["tool='a'", "b"]]}, "dumpd"),
        ({"messages": [{"type": "ai", "content": "", "tool_calls": [3]}]}, "not an object"),
        ({key: [{"type": "human", "content": key}] for key in "ab"}, "several conversations"),
    ],
)
def test_a_bad_record_costs_only_itself(bad, why, write):
    found = []
    with pytest.raises(heeler.HeelerError, match=f"log:2.*{why}"):
        found.extend(heeler.load(write("log", lines(STATE, bad, STATE))))
    assert len(found) == 2
    check_standard(found[0])


def test_a_stream_with_a_damaged_line_may_lack_steps(write):
    text = lines(*records("langchain/stream_updates.jsonl.gz")).splitlines()
    text[2] = text[2][:80]
    [trace] = heeler.load(write("log", "\n".join(text)), skip_bad=True)
    assert "steps" in trace.gaps
