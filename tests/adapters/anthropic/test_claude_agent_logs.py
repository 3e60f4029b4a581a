"""Logs of Claude Code and the Claude Agent SDK, from fixtures/recorder/claude_agent_runs.py."""

import gzip
import json
import random
from pathlib import Path

import pytest

import heeler

LOGS = Path(__file__).parents[3] / "fixtures/anthropic/agent"
QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
SEARCH = "mcp__trips__search_flights"
BOOK = "mcp__trips__book_flight"
every_form = pytest.mark.parametrize("form", ["stream", "objects", "session"])


def runs(pattern):
    return list(heeler.load(*sorted(LOGS.glob(f"{pattern}.jsonl.gz"))))


def lines(name):
    return list(
        map(json.loads, gzip.decompress((LOGS / f"{name}.jsonl.gz").read_bytes()).splitlines())
    )


def outcomes(trace):
    return [(call.name, call.status) for call in trace.tool_calls]


@every_form
def test_a_reply_that_is_spread_over_lines_counts_once(form):
    [trace] = runs(f"standard_{form}")
    assert (trace.status, trace.output) == ("ok", ANSWER)
    assert (trace.input_tokens, trace.output_tokens) == (1015, 142)
    assert outcomes(trace) == [(SEARCH, "ok"), (SEARCH, "error"), (BOOK, "denied")]
    assert [call.iteration for call in trace.tool_calls] == [0, 0, 1]
    assert trace.total_latency_ms > 0
    assert trace.gaps.keys() == ({"cost"} if form == "session" else {"input"})


@every_form
def test_a_sub_agent_adds_its_calls_and_usage_but_not_its_words(form):
    [trace] = runs(f"sub_agent_{form}*")
    assert outcomes(trace) == [("Agent", "ok"), (SEARCH, "ok")]
    assert (trace.output, trace.total_tokens, "steps" in trace.gaps) == (ANSWER, 440, False)
    assert [message.role for message in trace.messages][-3:] == ["assistant", "tool", "assistant"]


def test_a_session_without_its_sub_agents_file_lacks_steps_and_usage():
    [trace] = runs("sub_agent_session")
    assert "pass the folder" in trace.gaps["steps"]
    assert trace.total_tokens is None


def test_an_old_session_has_sub_agents_lines_with_no_agent_id():
    log = [*lines("sub_agent_session"), *lines("sub_agent_session_scout")]
    for line in log:
        line.pop("agentId", None)
        line.pop("toolUseResult", None)
    [trace] = heeler.convert(log)
    assert (outcomes(trace), trace.output) == ([("Agent", "ok"), (SEARCH, "ok")], ANSWER)


@every_form
def test_an_api_error_is_no_answer(form):
    [trace] = runs(f"crash_{form}")
    assert (trace.status, trace.output) == ("error", None)
    assert ("a bad request" in trace.error, outcomes(trace)) == (True, [(SEARCH, "ok")])


@pytest.mark.parametrize("form", ["stream", "objects"])
def test_a_sessions_running_cost_is_not_counted_again(form):
    first, second = runs(f"two_turns_{form}")
    assert first.session_id == second.session_id is not None
    assert [(t.total_tokens, t.total_cost_usd) for t in (first, second)] == [
        (220, 0.0009),
        (110, 0.00045),
    ]


def test_a_stream_and_its_session_file_complete_each_other():
    first, second = runs("two_turns_s*")
    assert (first.input, outcomes(first), first.gaps) == (QUESTION, [(SEARCH, "ok")], {})
    assert (second.input, second.output) == ("And what time is it now?", "It is 09:30.")


def test_a_stream_with_no_result_is_incomplete_and_its_placeholders_are_no_usage():
    [trace] = heeler.convert(lines("standard_stream")[:-1])
    assert (trace.status, trace.output_tokens, "steps" in trace.gaps) == ("incomplete", None, True)


def test_a_result_alone_is_not_a_run_that_did_nothing():
    [trace] = heeler.convert(lines("standard_stream")[-1])
    assert (trace.output, trace.output_tokens, "steps" in trace.gaps) == (ANSWER, 142, True)


def test_a_missing_call_is_noticed_by_its_result():
    log = [line for line in lines("standard_stream") if f'"name": "{BOOK}"' not in json.dumps(line)]
    [trace] = heeler.convert(log)
    assert "lines that it does not have" in trace.gaps["steps"]


def test_what_claude_code_says_in_the_users_name_is_not_the_input():
    log = lines("standard_session")
    asked = next(line for line in log if line["type"] == "user")
    caveat = asked | {"uuid": "m", "isMeta": True, "message": {"role": "user", "content": "Yes."}}
    [trace] = heeler.convert([*log, caveat])
    assert [message.content for message in trace.messages if message.role == "user"] == [QUESTION]


def test_structured_output_is_the_answer_and_no_tool_call():
    *log, result = json.loads(json.dumps(lines("crash_stream")).replace(SEARCH, "StructuredOutput"))
    result |= {"is_error": False, "structured_output": {"to": "LIS"}}
    [trace] = heeler.convert([*log[:-1], result])
    assert (trace.status, trace.output, trace.tool_calls) == ("ok", '{"to":"LIS"}', [])


def test_a_deferred_call_pauses_the_run():
    init, asks, *_, result = lines("crash_stream")
    result |= {"is_error": False, "result": "", "deferred_tool_use": asks["message"]["content"][0]}
    [trace] = heeler.convert([init, asks, result])
    assert (trace.status, outcomes(trace)) == ("paused", [(SEARCH, "pending")])


def test_a_wrapper_may_hold_the_messages_of_a_query():
    [trace] = heeler.convert({"case": "c1", "log": lines("standard_objects")})
    assert (trace.metadata, len(trace.tool_calls), trace.output) == ({"case": "c1"}, 3, ANSWER)


def test_the_sdks_objects_may_leave_out_null_fields():
    log = [{k: v for k, v in line.items() if v is not None} for line in lines("standard_objects")]
    [trace] = heeler.convert(log)
    assert (len(trace.tool_calls), trace.output_tokens) == (3, 142)
    assert "session's file" in trace.gaps["input"]


def test_a_line_that_may_be_a_step_is_not_passed_over():
    log = lines("standard_session")
    [trace] = heeler.convert([*log, {"type": "tool_invocation", "sessionId": log[0]["sessionId"]}])
    assert "not a message" in trace.gaps["steps"]


@pytest.mark.parametrize("seed", range(5))
def test_shuffling_splitting_and_repeating_changes_nothing(write, seed):
    [expected] = runs("sub_agent_session*")
    log = [*lines("sub_agent_session"), *lines("sub_agent_session_scout")]
    chance = random.Random(seed)
    log += chance.sample(log, 20)
    chance.shuffle(log)
    paths = [write(f"{n}.jsonl", "\n".join(map(json.dumps, log[n::2]))) for n in range(2)]
    assert list(heeler.load(*paths, format="anthropic")) == [expected]


@pytest.mark.parametrize("form", ["stream", "objects"])
def test_the_opening_line_lists_the_tools(form):
    [trace] = runs(f"sub_agent_{form}")
    assert trace.tools_offered == ["Agent", "Task", BOOK, SEARCH]


def test_a_session_file_does_not_list_the_tools():
    assert runs("standard_session")[0].tools_offered is None


@pytest.mark.parametrize("form", ["stream", "objects", "session"])
@pytest.mark.parametrize("reported", [True, False])
def test_a_sub_agent_whose_lines_are_missing_cannot_clear_a_tool(form, reported):
    log = [line for line in lines(f"sub_agent_{form}") if not line.get("parent_tool_use_id")]
    if not reported:
        log = [line for line in log if not str(line.get("subtype")).startswith("task_")]
        log = [line | {"toolUseResult": None, "tool_use_result": None} for line in log]
    [trace] = heeler.convert(log)
    assert heeler.AvoidedTools([SEARCH]).score(trace).status == "inconclusive"


def test_a_sub_agent_in_the_background_may_not_have_finished():
    log = [*lines("sub_agent_session"), *lines("sub_agent_session_scout")]
    for line in log:
        if "toolUseResult" in line and "agentId" in line["toolUseResult"]:
            line["toolUseResult"] = {"status": "async_launched", "agentId": log[-1]["agentId"]}
    assert "steps" not in heeler.convert(log)[0].gaps
    cut = max(n for n, line in enumerate(log) if line["type"] == "assistant")
    assert "sub-agent" in heeler.convert(log[:cut])[0].gaps["steps"]


def test_a_sub_agent_that_was_refused_took_no_steps():
    init, asks, *_, result = lines("sub_agent_stream")
    [call] = asks["message"]["content"]
    block = {"type": "tool_result", "tool_use_id": call["id"], "is_error": True, "content": "No."}
    refused = {"type": "user", "message": {"role": "user", "content": [block]}}
    result |= {"permission_denials": [{"tool_use_id": call["id"]}]}
    [trace] = heeler.convert([init, asks, refused, result])
    assert (outcomes(trace), "steps" in trace.gaps) == ([("Agent", "denied")], False)
