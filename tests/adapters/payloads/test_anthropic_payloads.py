"""Anthropic's Messages API, as plain JSON."""

import heeler
from helpers.sdk_types import trace_of

CALL = {"type": "tool_use", "id": "1", "name": "deploy", "input": {}}


def test_a_result_that_is_running_leaves_its_call_open():
    def result(status, text):
        block = {"type": "tool_result", "tool_use_id": "1", "status": status, "content": text}
        return {"role": "user", "content": [block]}

    started = [{"role": "assistant", "content": [CALL]}, result("running", "started")]
    waiting = {"role": "assistant", "content": "Waiting."}
    [ended] = heeler.convert([*started, waiting, result("failed", "halted")])
    assert [(call.status, call.error) for call in ended.tool_calls] == [("error", "halted")]
    assert not heeler.UsedTools(["deploy"]).score(heeler.convert(started)[0]).passed


def test_a_reply_that_broke_its_schema_is_a_failure():
    reply = {"role": "assistant", "content": '{"a":', "stop_reason": "schema_enforcement_failed"}
    assert trace_of(reply).status == "error"


def test_a_block_that_a_stream_leaves_unfinished_is_no_call():
    half = {"type": "input_json_delta", "partial_json": '{"to'}
    words = {"type": "text", "text": "I cannot."}
    trace = trace_of(
        [
            {"type": "message_start", "message": {"role": "assistant", "content": []}},
            {"type": "content_block_start", "index": 0, "content_block": CALL},
            {"type": "content_block_delta", "index": 0, "delta": half},
            {"type": "content_block_stop", "index": 0, "incomplete": True},
            {"type": "content_block_start", "index": 0, "content_block": words},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        ]
    )
    assert (trace.tool_calls, trace.output, "steps" in trace.gaps) == ([], "I cannot.", True)
