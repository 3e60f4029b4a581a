"""A rotated or trimmed log has the end of a run without its start, and must not pass for whole."""

import gzip
import json

import pytest

import heeler
from helpers.traces import ROOT, asks, chat, result, says, user


def records(name):
    text = gzip.decompress((ROOT / "fixtures" / name).read_bytes())
    return list(map(json.loads, text.splitlines()))


def avoided(trace, tool):
    return heeler.AvoidedTools([tool]).score(trace).status


@pytest.mark.parametrize(
    "name",
    [
        "pydantic_ai/standard.json.gz",
        "pydantic_ai/spans/standard_0.2.20.json.gz",
        "otel/langchain_standard.json.gz",
        "otel/vocabularies/strands_standard.json.gz",
    ],
)
def test_spans_that_ended_before_the_log_began(name):
    export = json.loads(gzip.decompress((ROOT / "fixtures" / name).read_bytes()))
    scopes = [scope for group in export["resourceSpans"] for scope in group["scopeSpans"]]
    spans = [span for scope in scopes for span in scope["spans"]]
    for moment in sorted(int(span["endTimeUnixNano"]) for span in spans):
        for scope in scopes:
            scope["spans"] = [s for s in scope["spans"] if int(s["endTimeUnixNano"]) >= moment]
        [trace] = heeler.convert(export)
        assert avoided(trace, "get_time") != "pass"


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_an_agents_sdk_task_without_its_first_model_calls(api):
    items = records(f"openai/agents/{api}_standard.jsonl.gz")
    for start in range(len(items)):
        [trace] = heeler.convert(items[start:])
        assert avoided(trace, "get_time") != "pass"


def test_an_agents_sdk_run_that_was_resumed_has_all_its_model_calls():
    [resumed] = heeler.convert(records("openai/agents/responses_approval_denied.jsonl.gz")[6:])
    assert "steps" not in resumed.gaps


def test_a_claude_code_session_without_its_first_lines():
    lines = records("anthropic/agent/standard_session.jsonl.gz")
    replies = [at for at, line in enumerate(lines) if line["type"] == "assistant"]
    for start in replies:
        [trace] = heeler.convert(lines[start:])
        assert "steps" in trace.gaps


@pytest.mark.parametrize(
    "messages",
    [
        [result("wipe"), says("Done.")],
        [user("Go."), result("wipe"), asks("look"), result("look"), says("Done.")],
        [user("Go."), asks("look"), result("look"), result("wipe"), says("Done.")],
    ],
)
def test_a_result_whose_call_was_trimmed_away(messages):
    assert avoided(chat(*messages), "wipe") == "inconclusive"


@pytest.mark.parametrize(
    "messages",
    [
        [result("earlier"), user("Go."), says("Done.")],
        [user("Go."), asks("look"), result("look", "Working."), result("look"), says("Done.")],
    ],
)
def test_an_earlier_turn_s_result_or_a_second_one_is_no_lost_call(messages):
    assert avoided(chat(*messages), "wipe") == "pass"


def test_a_langgraph_stream_that_is_cut_off_after_one_piece(write):
    first, second, *_ = map(json.dumps, records("langchain/stream_updates.jsonl.gz"))
    [trace] = heeler.load(write("stream.jsonl", f"{first}\n{second[:40]}"), skip_bad=True)
    assert avoided(trace, "search_flights") == "inconclusive"


def test_a_conversation_that_shows_a_sub_agent_but_not_its_steps():
    delegation = asks("task", subagent_type="cleaner", description="Tidy up.")
    trace = chat(user("Go."), delegation, result("task"), says("Done."))
    assert avoided(trace, "wipe") == "inconclusive"


@pytest.mark.parametrize(("between", "verdict"), [([], "inconclusive"), (["look"], "pass")])
def test_a_supervisor_that_kept_only_an_agent_s_last_message(between, verdict):
    messages = [{"type": "human", "content": "Go."}]
    for name in ["transfer_to_cleaner", *between, "transfer_back_to_supervisor"]:
        call = {"name": name, "args": {}, "id": name}
        messages.append({"type": "ai", "content": "", "tool_calls": [call]})
        messages.append({"type": "tool", "content": "ok", "tool_call_id": name})
    [trace] = heeler.convert({"messages": [*messages, {"type": "ai", "content": "Done."}]})
    assert avoided(trace, "wipe") == verdict


def test_langsmith_runs_that_were_exported_without_their_names():
    times = {"start_time": "2026-06-01T10:00:00", "end_time": "2026-06-01T10:00:01"}
    root = {"id": "1", "run_type": "chain", "inputs": {"input": "Go."}, "outputs": {}, **times}
    [trace] = heeler.convert([root, root | {"id": "2", "run_type": "tool", "parent_run_id": "1"}])
    assert "has no name" in trace.gaps["steps"]
