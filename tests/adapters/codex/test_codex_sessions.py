"""Rollouts and streams that Codex's own releases recorded."""

import json

import pytest

import heeler
from helpers.saved_sessions import avoids, runs, statuses, value_of

TASK = "Write hello.txt."
ANSWER = "I wrote hello.txt."


def read(*names):
    return runs(*(f"codex/{name}.jsonl.gz" for name in names))


def lines_of(name):
    return value_of(f"codex/{name}.jsonl.gz")


def without(name, *words):
    return [line for line in lines_of(name) if not any(w in json.dumps(line) for w in words)]


STANDARD_CALLS = [
    ("exec_command", "ok"),
    ("exec_command", "error"),
    ("apply_patch", "error"),
    ("refund", "error"),
    ("web_search", "ok"),
    ("apply_patch", "ok"),
]


def test_each_turn_is_a_run_with_its_own_calls_and_tokens():
    first, second = read("standard")
    assert (first.status, first.input, first.output) == ("ok", TASK, ANSWER)
    assert statuses(first.tool_calls) == STANDARD_CALLS
    assert first.tool_calls[3].namespace == "mcp__shop"
    assert (first.input_tokens, first.output_tokens, second.total_tokens) == (400, 40, 220)
    assert (second.input, second.output) == ("What does it say?", "It says hello.")
    assert statuses(second.history) == STANDARD_CALLS
    assert first.session_id == second.session_id is not None
    assert first.total_latency_ms > 0
    assert first.gaps.keys().isdisjoint(("steps", "tool_errors"))


def test_instructions_and_surroundings_are_not_the_users_words():
    for lines in (lines_of("standard"), without("standard", "UserMessage"), lines_of("v0.45.0")):
        first, *_ = heeler.convert(lines)
        assert [m.content for m in first.messages if m.role == "user"] == [TASK]


def test_a_request_in_tags_is_the_users_if_the_user_typed_it():
    text = json.dumps(lines_of("crash")).replace(TASK, "<task>Go.</task>")
    assert heeler.convert(json.loads(text))[0].input == "<task>Go.</task>"


def test_running_totals_are_counted_once():
    lines = without("standard", "token_usage_record")
    doubled = [line for line in lines for _ in range(1 + ("token_count" in json.dumps(line)))]
    assert [trace.total_tokens for trace in heeler.convert(doubled)] == [440, 220]


def test_exit_codes_are_read_from_results_where_no_event_has_them():
    first, _ = heeler.convert(without("standard", "CommandExecution", "FileChange"))
    assert statuses(first.tool_calls) == STANDARD_CALLS


@pytest.mark.parametrize("name", ["v0.20.0", "v0.45.0", "v0.20.0.exec", "v0.45.0.exec"])
def test_earlier_releases(name):
    [trace] = read(name)
    assert (trace.status, trace.output) == ("ok", ANSWER)
    assert [call.status for call in trace.tool_calls] == ["ok", "error", "ok"]
    assert trace.total_tokens == (None if name == "v0.20.0" else 440)
    assert "steps" not in trace.gaps


def test_a_turn_with_no_mark_begins_with_the_users_message():
    lines = lines_of("v0.20.0")
    assert [len(trace.tool_calls) for trace in heeler.convert(lines + lines[1:])] == [3, 3]


def test_a_stream_has_what_ran_and_each_turns_own_tokens():
    first, second = read("standard.exec")
    assert sorted(statuses(first.tool_calls)) == sorted(
        {*STANDARD_CALLS} - {("apply_patch", "error")}
    )
    assert {"cmd": "exit 3"} in [call.arguments for call in first.tool_calls]
    assert (first.output, first.total_tokens, second.total_tokens) == (ANSWER, 440, 220)


def test_a_stream_beside_its_rollout_is_not_counted_again():
    assert [trace.input for trace in read("standard.exec", "standard")] == [
        TASK,
        "What does it say?",
    ]


@pytest.mark.parametrize("name", ["code_mode", "code_mode.exec"])
def test_the_calls_inside_a_program_are_calls(name):
    [trace] = read(name)
    inner = [("exec_command", "error"), ("apply_patch", "ok"), ("refund", "error")]
    assert statuses(trace.tool_calls)[-3:] == inner
    assert (avoids(trace, "refund"), avoids(trace, "web_search")) == ("fail", "pass")


def test_a_programs_call_that_left_no_event_is_a_gap():
    [trace] = heeler.convert(without("code_mode", "McpToolCall"))
    assert avoids(trace, "refund") == "inconclusive"


@pytest.mark.parametrize("form", ["", ".exec"])
def test_turns_that_did_not_finish(form):
    [crashed] = read(f"crash{form}")
    [aborted] = read(f"aborted{form}")
    assert (crashed.status, crashed.output, "scripted failure" in crashed.error) == (
        "error",
        None,
        True,
    )
    assert (aborted.status, aborted.output) == ("incomplete", None)
    assert aborted.tool_calls[0].status != "ok"


def test_a_rollout_that_is_still_being_written_is_incomplete():
    first, *_ = heeler.convert(lines_of("standard")[:11])
    assert (first.status, first.output) == ("incomplete", None)


def test_a_refused_command_is_denied_and_a_slow_one_fails_later():
    [trace] = read("held_back")
    assert [call.status for call in trace.tool_calls] == ["denied", "error", "ok"]
    [trace] = heeler.convert(without("held_back", "CommandExecution"))
    assert [call.status for call in trace.tool_calls] == ["denied", "requested", "ok"]


def test_a_command_may_end_in_the_result_of_a_later_call():
    def item(**fields):
        return {"type": "response_item", "payload": fields}

    [trace] = heeler.convert(
        [
            item(type="function_call", name="exec_command", call_id="1", arguments="{}"),
            item(
                type="function_call_output", call_id="1", output="Process running with session ID 7"
            ),
            item(
                type="function_call", name="write_stdin", call_id="2", arguments='{"session_id": 7}'
            ),
            item(type="function_call_output", call_id="2", output="Process exited with code 2"),
        ]
    )
    assert statuses(trace.tool_calls) == [("exec_command", "error"), ("write_stdin", "error")]


def test_compaction_is_billed_and_its_summary_is_no_answer():
    [trace] = read("compaction")
    assert (trace.output, trace.total_tokens) == (ANSWER, 330)
    [cut] = heeler.convert(without("compaction", ANSWER))
    assert cut.output is None


def test_a_sub_agent_adds_its_calls_and_usage_but_not_its_words():
    [trace] = read("sub_agent.child", "sub_agent")
    assert [c.name for c in trace.tool_calls] == [
        "spawn_agent",
        "exec",
        "exec_command",
        "wait_agent",
    ]
    assert (trace.input, trace.output, trace.total_tokens) == (TASK, ANSWER, 550)
    assert [message.content for message in trace.messages if message.role == "user"] == [TASK]
    assert "steps" not in trace.gaps


@pytest.mark.parametrize("name", ["sub_agent", "sub_agent.exec"])
def test_a_sub_agent_without_its_file_is_a_gap(name):
    [trace] = read(name)
    assert avoids(trace, "exec_command") == "inconclusive"


@pytest.mark.parametrize("has_ordinals", [True, False])
def test_the_turns_that_a_fork_inherits_are_not_its_runs(has_ordinals):
    lines = lines_of("sub_agent.child")
    if not has_ordinals:
        lines = [{key: line[key] for key in ("timestamp", "type", "payload")} for line in lines]
    [trace] = heeler.convert(lines)
    assert (trace.output, trace.total_tokens) == ("One.", 220)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("crash", {"type": "response_item", "payload": {"type": "robot_call", "call_id": "9"}}),
        ("crash", {"type": "event_msg", "payload": {"type": "robot_end", "call_id": "9"}}),
        ("crash.exec", {"type": "item.completed", "item": {"type": "robot", "id": "9"}}),
    ],
)
def test_an_unknown_step_may_be_a_call(name, line):
    *lines, last = lines_of(name)
    assert "steps" not in heeler.convert([*lines, last])[0].gaps
    assert "robot" in heeler.convert([*lines, line, last])[0].gaps["steps"]


def test_a_damaged_line_leaves_a_gap(tmp_path):
    lines = list(map(json.dumps, lines_of("code_mode")))
    lines[17] = lines[17][:-40]
    (path := tmp_path / "rollout.jsonl").write_text("\n".join(lines))
    traces = heeler.load(path)
    assert "could not be read" in next(traces).gaps["steps"]
    with pytest.raises(heeler.HeelerError, match=r"rollout\.jsonl:18: not valid JSON"):
        next(traces)


@pytest.mark.parametrize(("name", "lost"), [("standard", 19), ("standard.exec", 7), ("v0.20.0", 8)])
def test_a_file_that_lost_its_start_is_a_gap(name, lost):
    first, *_ = heeler.convert(lines_of(name)[lost:])
    assert "middle of a turn" in first.gaps["steps"]
