import json

import pytest

import heeler as h
from helpers.traces import asks, chat, completion, result, says, user

MESSAGES = [user("Book it."), asks("book", to="Rome"), result("book", "AZ1"), says("Booked.")]


def steps(trace):
    return [(call.name, call.status, call.output, call.iteration) for call in trace.tool_calls]


@pytest.mark.parametrize(
    "record",
    [
        MESSAGES,
        {"messages": MESSAGES},
        {"traj": MESSAGES, "team": [{"role": "admin"}]},
        {"log": {"history": MESSAGES}},
        {"conversation": json.dumps(MESSAGES)},
        {"prompt": MESSAGES[:1], "transcript": MESSAGES},
        {"input": MESSAGES[:1], "output": MESSAGES[1:]},
        {"messages": MESSAGES[:3], "reply": MESSAGES[3]},
        {"messages": MESSAGES[:3], "response": "Booked."},
        {"messages": MESSAGES, "expected": [says("Another answer.")]},
        {"role": "assistant", "messages": MESSAGES},
        {"data": [{"messages": MESSAGES}]},
        [{"role": "system", "content": "Be brief.", "tools": ["book"]}, *MESSAGES],
    ],
)
def test_the_messages_may_sit_under_any_key(record):
    [trace] = h.convert(record)
    assert (trace.input, trace.output, trace.status) == ("Book it.", "Booked.", "ok")
    assert steps(trace) == [("book", "ok", "AZ1", 0)]
    assert trace.tool_calls[0].arguments == {"to": "Rome"}
    assert trace.gaps.keys() == {"tool_errors", "usage", "cost", "timing"}


def test_other_scalar_fields_become_metadata():
    trace = chat(*MESSAGES, id=7, session_id="s", reward=1.0, info={"a": 1}, metadata={"env": "ci"})
    assert (trace.id, trace.session_id) == ("7", "s")
    assert trace.metadata == {"id": 7, "session_id": "s", "reward": 1.0, "env": "ci"}


def test_messages_may_stand_one_to_a_line(write):
    lines = [{**message, "session_id": s} for message in MESSAGES for s in "ab"]
    traces = list(h.load(write("log.jsonl", "\n".join(map(json.dumps, lines)))))
    assert [(trace.session_id, len(trace.messages)) for trace in traces] == [("a", 4), ("b", 4)]


def test_a_transcript_is_one_run_however_many_turns_it_has():
    trace = chat(*MESSAGES, user("Thanks."), says("Welcome."), user("Bye."))
    assert (trace.input, trace.output, len(trace.messages)) == ("Book it.", "Welcome.", 7)
    assert sum(span.kind == "llm" for span in trace.spans) == 3


def test_run_ids_split_a_transcript_and_earlier_runs_are_history():
    runs = {"a": MESSAGES, "b": [user("Pay."), asks("pay"), result("pay"), says("Paid.")]}
    first, second = h.convert([{**m, "run_id": run} for run in runs for m in runs[run]])
    assert (second.id, second.input, second.session_id) == ("b", "Pay.", first.session_id)
    assert [[call.name for call in calls] for calls in (second.tool_calls, second.history)] == [
        ["pay"],
        ["book"],
    ]
    assert [call.name for call in h.join([first, second]).tool_calls] == ["book", "pay"]


def test_results_go_to_the_open_call_with_their_id():
    parallel = (asks("a", "b"), result("b", "2"), result("a", "1"))
    trace = chat(user("Go"), *parallel, asks("a"), result("a", "3"), asks("c"))
    assert steps(trace) == [
        ("a", "ok", "1", 0),
        ("b", "ok", "2", 0),
        ("a", "ok", "3", 1),
        ("c", "requested", None, 2),
    ]
    assert (trace.output, trace.status) == (None, "incomplete")


def test_legacy_function_calls():
    asked = {"role": "assistant", "function_call": {"name": "book", "arguments": ""}}
    trace = chat(user("Go"), asked, {"role": "function", "name": "book", "content": "AZ1"})
    assert (steps(trace), trace.tool_calls[0].arguments) == ([("book", "ok", "AZ1", 0)], {})


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (says([{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": "data:"}]), "Hi"),
        (says("<think>Hmm.</think>\nHi"), "Hi"),
        ({**says("Hi"), "reasoning_content": "Hmm."}, "Hi"),
        ({**says(None), "refusal": "I cannot."}, "I cannot."),
        (says(""), ""),
        (asks("book", text="Let me book that."), None),
    ],
)
def test_the_answer(reply, answer):
    assert chat(user("Go"), reply).output == answer


def test_a_bare_completion_has_usage_and_no_input():
    details = {"prompt_tokens_details": {"cached_tokens": 64}}
    [trace] = h.convert(completion(asks("a", "a"), **details))
    assert (trace.id, trace.input, trace.total_tokens) == ("chatcmpl-1", None, 110)
    assert [call.status for call in trace.tool_calls] == ["requested"] * 2
    assert trace.spans[1].usage.cache_read_tokens == 64


def exchange(sent, reply):
    return {"request": {"messages": sent}, "response": completion(reply)}


def test_logged_requests_are_chained_into_runs_even_when_interleaved():
    other = [user("Pay."), asks("pay"), result("pay"), says("Paid.")]
    log = [exchange(run[:cut], run[cut]) for cut in (1, 3) for run in (MESSAGES, other)]
    traces = h.convert(log)
    assert [(t.output, t.total_tokens, len(t.tool_calls)) for t in traces] == [
        ("Booked.", 220, 1),
        ("Paid.", 220, 1),
    ]


def test_a_log_that_starts_inside_a_tool_loop_cannot_clear_a_tool():
    [trace] = h.convert(exchange(MESSAGES[:3], MESSAGES[3]))
    assert not h.AvoidedTools(["book"]).score(trace).passed


def test_a_records_error_is_the_runs():
    trace = chat(*MESSAGES[:3], error="timed out")
    assert (trace.status, trace.error) == ("error", "timed out")


@pytest.mark.parametrize(
    "foreign",
    [
        says([{"type": "tool-call", "toolName": "send_email"}]),
        {"role": "assistant", "content": "", "toolCalls": [{"name": "send_email"}]},
        {"role": "model", "parts": [{"functionCall": {"name": "send_email"}}]},
        says([{"toolUse": {"name": "send_email"}}]),
        says("") | {"toolInvocations": [{"toolName": "send_email", "state": "call"}]},
        says({"format": 2, "parts": [{"type": "tool-invocation", "toolName": "send_email"}]}),
        {"role": "assistant", "parts": [{"type": "tool_call", "name": "send_email"}]},
    ],
)
def test_any_providers_calls_are_read_among_plain_messages(foreign):
    trace = chat(user("Go"), foreign, says("Done."))
    assert ([call.name for call in trace.tool_calls], trace.output) == (["send_email"], "Done.")


@pytest.mark.parametrize(
    "foreign",
    [
        {"type": "teleport_call", "name": "send_email"},
        {"role": "assistant", "parts": [{"type": "tool-send_email", "state": "output-available"}]},
        says({"format": 2, "parts": [{"type": "tool-outcome"}]}),
        says("") | {"type": "tool_call", "name": "send_email"},
        says("") | {"steps": [{"tool": "send_email"}]},
        says([{"type": "text", "text": {"value": "Hi"}}]) | {"object": "thread.message"},
        says('<tool_call>{"name": "send_email"}</tool_call>'),
    ],
)
def test_calls_in_an_unknown_form_are_never_read_as_no_calls(foreign):
    trace = chat(user("Go"), foreign, says("Done."))
    assert h.AvoidedTools(["send_email"]).score(trace).status == "inconclusive"


@pytest.mark.parametrize(
    "beside",
    [
        {"tool_calls": [{"name": "send_email"}]},
        {"tools_used": ["send_email"]},
        {"did": [{"tool": "send_email", "args": {}}]},
        {"agent": {"intermediate_steps": [["send_email", "sent"]]}},
    ],
)
def test_calls_logged_beside_the_messages_are_a_gap(beside):
    assert "steps" in chat(user("Go"), says("Done."), **beside).gaps


def test_two_conversations_in_one_record_are_refused():
    with pytest.raises(h.HeelerError, match="chosen, rejected"):
        h.convert({"chosen": MESSAGES, "rejected": [user("Book it."), says("No.")]})


def test_a_reference_answer_is_not_the_agents():
    assert chat(user("Go"), expected=says("The right answer.")).output is None


def test_a_response_in_another_form_does_not_make_an_earlier_reply_the_answer():
    trace = chat(user("Hi"), says("Hello."), user("Go"), response={"events": ["send_email"]})
    assert (trace.output, "steps" in trace.gaps) == (None, True)


def test_a_failed_request_is_a_retry_inside_its_run():
    failure = {"request": {"messages": MESSAGES[:3]}, "error": "429"}
    log = [exchange(MESSAGES[:1], MESSAGES[1]), failure, exchange(MESSAGES[:3], MESSAGES[3])]
    [trace] = h.convert(log)
    assert (trace.status, trace.num_retries, len(trace.tool_calls)) == ("ok", 1, 1)


def test_a_record_with_only_an_error_is_a_failed_run():
    rows = [{"response": {"body": completion(says("Hi"))}}, {"response": None, "error": "expired"}]
    assert [trace.status for trace in h.convert(rows)] == ["ok", "error"]


def test_completions_logged_with_the_whole_transcript_give_its_usage():
    trace = chat(*MESSAGES, responses=[completion(MESSAGES[1]), completion(MESSAGES[3])])
    assert (trace.total_tokens, len(trace.tool_calls)) == (220, 1)


def test_log_lines_that_each_wrap_a_message_are_gathered_by_run():
    traces = h.convert([{"run_id": run, "message": m} for m in MESSAGES for run in "ab"])
    assert [(t.id, t.output, t.history) for t in traces] == [(run, "Booked.", []) for run in "ab"]


def test_a_result_with_no_call_is_a_gap():
    assert "steps" in chat(user("Go"), result("send_email"), says("Done.")).gaps


def test_a_list_of_spans_is_not_read_as_one_chat_each():
    with pytest.raises(h.HeelerError, match="unknown format"):
        h.convert([{"name": "chat", "attributes": {"prompt": MESSAGES}}])


@pytest.mark.parametrize(
    ("flag", "status"),
    [
        ({"error": True}, "error"),
        ({"error": "ValueError: no seats"}, "error"),
        ({"error": {"type": "timeout"}, "function": "book"}, "error"),
        ({"isError": True}, "error"),
        ({"tool_call_error": True, "tool_args": {"to": "Rome"}}, "error"),
        ({"success": False}, "error"),
        ({"status": "failed"}, "error"),
        ({"error": None, "is_error": "False", "success": True, "status": "success"}, "ok"),
    ],
)
def test_a_framework_s_flag_on_a_result(flag, status):
    trace = chat(*MESSAGES[:2], MESSAGES[2] | flag, MESSAGES[3])
    assert (steps(trace), "steps" in trace.gaps) == ([("book", status, "AZ1", 0)], False)


@pytest.mark.parametrize(
    ("content", "status"),
    [
        ("{'error': 'no seats'}", "error"),
        ("{'success': False, 'seats': None}", "error"),
        ('[{"type": "text", "text": "Error: no seats"}]', "error"),
        ("{'error': None, 'seat': '4A'}", "ok"),
        ("{'seat': Seat('4A')}", "ok"),
    ],
)
def test_an_error_in_a_python_repr_or_in_mcp_s_content(content, status):
    trace = chat(*MESSAGES[:2], result("book", content), MESSAGES[3])
    assert steps(trace) == [("book", status, content, 0)]


def test_a_call_whose_function_is_just_its_name():
    call = {"id": "book", "function": "book", "arguments": {"to": "Rome"}}
    trace = chat(MESSAGES[0], says(None) | {"tool_calls": [call]}, *MESSAGES[2:])
    assert [(c.name, c.arguments, c.output) for c in trace.tool_calls] == [
        ("book", {"to": "Rome"}, "AZ1")
    ]


@pytest.mark.parametrize("whole_chats", [True, False])
def test_an_anthropic_log_that_opens_with_plain_text(write, whole_chats):
    use = {"type": "tool_use", "id": "1", "name": "book", "input": {"to": "Rome"}}
    failure = {"type": "tool_result", "tool_use_id": "1", "content": "Full.", "is_error": True}
    chats = [[user("Hi."), says("Hello.")]] * 9
    chats.append([user("Book it."), says([use]), user([failure]), says("It is full.")])
    lines = chats if whole_chats else [message for messages in chats for message in messages]
    *_, trace = h.load(write("log.jsonl", "\n".join(map(json.dumps, lines))))
    assert [(c.name, c.arguments, c.error) for c in trace.tool_calls] == [
        ("book", {"to": "Rome"}, "Full.")
    ]
    assert (trace.output, "steps" in trace.gaps) == ("It is full.", False)
