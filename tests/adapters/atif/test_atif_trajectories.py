"""Trajectories that Harbor wrote, and small ones for what its agents did not write."""

import json

import pytest

import heeler
from helpers.saved_sessions import ANSWER, QUESTION, avoids, runs, statuses

TERMINUS_CALLS = [("bash_command", "ok")] * 3 + [("mark_task_complete", "ok")] * 2


def trajectory(*steps, **fields):
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    about = {"schema_version": "ATIF-v1.7", "agent": {"name": "clerk", "version": "1"}}
    return about | {"steps": numbered} | fields


def read(*steps, **fields):
    [trace] = heeler.convert(trajectory(*steps, **fields))
    return trace


def calling(name, message="", result=None, **more):
    call = {"tool_call_id": name, "function_name": name, "arguments": {"order": 7}}
    results = [{"source_call_id": name, "content": "done"} | (result or {})]
    step = {"source": "agent", "message": message, "tool_calls": [call]}
    return step | {"observation": {"results": results}} | more


ASKS = {"source": "user", "message": "Refund order 7."}
SAYS = {"source": "agent", "message": "Refunded."}


def test_terminus_gives_one_screen_for_all_of_a_steps_commands():
    [trace] = runs("atif/terminus")
    assert (trace.status, trace.output, trace.name) == ("ok", "Analysis: Done.", "terminus-2")
    assert statuses(trace.tool_calls) == TERMINUS_CALLS
    assert [call.output for call in trace.tool_calls[:3]] == ["$"] * 3
    assert (trace.input_tokens, trace.output_tokens, trace.total_cost_usd) == (400, 40, 0.004)
    assert avoids(trace, "refund") == "pass"


def test_commands_in_the_text_are_a_gap_and_no_answer():
    [trace] = runs("atif/raw")
    assert (avoids(trace, "bash_command"), trace.output) == ("inconclusive", None)


def test_a_folder_with_continuations_and_sub_agents_is_one_run():
    [trace] = runs("atif/continued")
    assert (trace.status, statuses(trace.tool_calls)) == ("ok", TERMINUS_CALLS)
    assert (trace.input_tokens, trace.total_cost_usd) == (700, 0.007)
    assert "Write hello.txt." in trace.input
    assert "steps" not in trace.gaps


@pytest.mark.parametrize("parts", [[""], [".cont-1"], ["", ".cont-1"]])
def test_a_file_that_was_not_given_is_a_gap(parts):
    [trace] = runs(*(f"atif/continued/trajectory{part}.json.gz" for part in parts))
    assert "whole folder" in trace.gaps["steps"]


def test_harbors_flag_for_a_failed_tool_is_read():
    [trace] = runs("atif/claude.json.gz")
    assert (trace.input, trace.output, trace.input_tokens) == (QUESTION, ANSWER, 1015)
    assert [call.status for call in trace.tool_calls] == ["ok", "error", "error"]


def test_a_side_chain_adds_its_calls_and_usage_but_not_its_words():
    [trace] = runs("atif/claude_sub_agent.json.gz")
    assert statuses(trace.tool_calls) == [("Agent", "ok"), ("mcp__trips__search_flights", "ok")]
    assert [message.content for message in trace.messages if message.role == "user"] == [QUESTION]
    assert (trace.output, trace.total_tokens, "steps" in trace.gaps) == (ANSWER, 440, False)


def test_totals_are_counted_once():
    [trace] = runs("atif/codex.json.gz")
    assert (trace.input, trace.input_tokens, trace.output_tokens) == ("Write hello.txt.", 600, 60)


def test_totals_stand_in_for_steps_without_metrics():
    totals = {"total_prompt_tokens": 90, "total_completion_tokens": 9, "total_cost_usd": 0.5}
    trace = read(ASKS, calling("refund"), SAYS, final_metrics=totals)
    assert (trace.total_tokens, trace.total_cost_usd) == (99, 0.5)
    assert read(ASKS, calling("refund"), SAYS).total_tokens is None


@pytest.mark.parametrize("version", [f"ATIF-v1.{minor}" for minor in range(9)] + [None])
def test_every_version_is_read(version):
    trace = read(ASKS, calling("refund"), SAYS, schema_version=version)
    assert (trace.output, statuses(trace.tool_calls)) == ("Refunded.", [("refund", "ok")])


def test_tool_definitions_are_the_tools_offered():
    tools = [{"type": "function", "function": {"name": "refund"}}]
    assert read(ASKS, SAYS, agent={"tool_definitions": tools}).tools_offered == ["refund"]
    assert read(ASKS, SAYS).tools_offered is None


def test_content_may_be_parts():
    picture = {"type": "image", "source": {"media_type": "image/png", "path": "a.png"}}
    trace = read({"source": "user", "message": [{"type": "text", "text": "Look."}, picture]}, SAYS)
    assert trace.input == "Look.\n(an image)"


def test_an_embedded_sub_agent_is_read_once():
    refers = {"subagent_trajectory_ref": [{"trajectory_id": "inner"}]}
    inner = trajectory(ASKS, calling("refund"), SAYS | {"message": "Inner."}, trajectory_id="inner")
    steps = (ASKS, calling("hand_off", result=refers), calling("poll", result=refers), SAYS)
    trace = read(*steps, subagent_trajectories=[inner])
    assert [call.name for call in trace.tool_calls] == ["hand_off", "refund", "poll"]
    assert (trace.output, "steps" in trace.gaps) == ("Refunded.", False)
    assert avoids(read(*steps), "refund") == "inconclusive"


def test_copied_context_is_history():
    copied = [step | {"is_copied_context": True} for step in (ASKS, calling("look_up"))]
    trace = read(*copied, ASKS, calling("refund"), SAYS)
    assert (statuses(trace.history), len(trace.tool_calls)) == ([("look_up", "ok")], 1)
    assert "steps" not in trace.gaps


def test_a_step_with_no_model_call_still_has_its_calls():
    trace = read(ASKS, calling("refund", llm_call_count=0), SAYS)
    assert statuses(trace.tool_calls) == [("refund", "ok")]
    assert sum(span.kind == "llm" for span in trace.spans) == 1


def test_only_a_tool_that_finishes_makes_its_steps_words_the_answer():
    finished = read(ASKS, calling("finish", "All done.", observation=None))
    assert (finished.status, finished.output) == ("ok", "All done.")
    cut_off = read(ASKS, calling("refund", "I will refund it."))
    assert (cut_off.status, cut_off.output) == ("incomplete", None)


@pytest.mark.parametrize(
    "odd", [{"actions": ["refund"]}, {"tool_calls": "refund"}, {"source": "x"}]
)
def test_an_unknown_step_may_be_a_call(odd):
    assert avoids(read(ASKS, SAYS | odd, SAYS), "refund") == "inconclusive"


def test_files_that_refer_to_each_other_end(tmp_path):
    for name, other in (("a", "b"), ("b", "a")):
        saved = trajectory(ASKS, SAYS, continued_trajectory_ref=f"{other}.json")
        (tmp_path / f"{name}.json").write_text(json.dumps(saved))
    traces = list(heeler.load(tmp_path))
    assert traces
    assert all("steps" in trace.gaps for trace in traces)


def test_a_trajectory_without_steps_is_refused():
    with pytest.raises(heeler.HeelerError, match="`steps` is not a list of steps"):
        heeler.convert(trajectory())


def test_a_step_that_was_taken_out_is_a_gap():
    saved = trajectory(ASKS, calling("refund"), SAYS)
    del saved["steps"][1]
    assert avoids(heeler.convert(saved)[0], "refund") == "inconclusive"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("spawn_agent", {"message": "Refund it."}), ("exec", {"input": "await tools.refund({})"})],
)
def test_the_calls_that_harbor_leaves_out_of_a_codex_run_are_a_gap(name, arguments):
    step = calling(name)
    step["tool_calls"][0]["arguments"] = arguments
    assert avoids(read(ASKS, step, SAYS, agent={"name": "codex"}), "refund") == "inconclusive"
