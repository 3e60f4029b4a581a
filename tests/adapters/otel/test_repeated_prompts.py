"""A prompt that continues the one before it gives the messages that it would give alone."""

import json
from functools import partial

import pytest

import heeler
from heeler_otel._envelopes.otlp import read_request
from heeler_otel._joining import join


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def call(call_id):
    part = {"type": "tool_call", "id": call_id, "name": "pay", "arguments": {"euros": 9}}
    return {"role": "assistant", "parts": [part]}


def result(call_id):
    part = {"type": "tool_call_response", "id": call_id, "response": "paid"}
    return {"role": "tool", "parts": [part]}


ASKED = text("user", "Pay.")
CONVERSATIONS = {
    "plain": [ASKED, call("a"), result("a"), call("b"), result("b")],
    "masked": [text("user", "[REDACTED]"), call("a"), result("a")],
    "unknown part": [ASKED, {"role": "user", "parts": [{"type": "robot_call"}]}, ASKED, ASKED],
    "reply in several items": [
        {"role": "user", "content": "Pay."},
        {"type": "message", "role": "assistant", "content": "Paying."},
        {"type": "function_call", "call_id": "a", "name": "pay", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "paid"},
    ],
    "approval": [
        ASKED,
        call("a"),
        {
            "role": "tool",
            "parts": [{"type": "tool_approval_request", "approvalId": "q", "toolCallId": "a"}],
        },
        {
            "role": "tool",
            "parts": [{"type": "tool_approval_response", "approvalId": "q", "approved": True}],
        },
    ],
}
WRITERS = {"spaced": json.dumps, "compact": partial(json.dumps, separators=",:"), "repr": repr}


def model_call(number, prompt, provider="openai"):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.input.messages": prompt,
    }
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    return {"traceId": "a" * 32, "spanId": f"{number:016x}", "attributes": pairs}


def export(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def translated(*spans):
    [run] = join("a" * 32, read_request(export(list(spans))))
    return run.spans


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("entries", CONVERSATIONS.values(), ids=CONVERSATIONS)
def test_each_span_reads_as_it_does_alone(entries, write):
    spans = [model_call(n, write(entries[:n])) for n in range(1, len(entries) + 1)]
    spans.append(model_call(9, write(entries)[:-1]))
    spans.append(model_call(10, ""))
    together = translated(*spans)
    assert together[1].input_messages
    assert together == [translated(span)[0] for span in spans]
    assert not together[-1].gaps


def test_the_messages_in_common_are_read_once():
    entries = CONVERSATIONS["plain"]
    first, second = translated(*(model_call(n, json.dumps(entries[:n])) for n in (3, 5)))
    assert second.input_messages[2] is first.input_messages[2]


def test_a_correction_to_one_prompt_leaves_the_other_alone():
    entries = [ASKED, call("pay_0"), result("pay_0"), ASKED]
    first, second = translated(
        model_call(1, json.dumps(entries[:3])), model_call(2, json.dumps(entries), "gemini")
    )
    assert [span.input_messages[2].tool_call_id for span in (first, second)] == ["pay_0", None]


def test_traces_share_nothing():
    entries = CONVERSATIONS["plain"]
    [earlier] = heeler.convert(export([model_call(1, json.dumps(entries[:3]))]))
    earlier.spans[0].input_messages[0].content = "Changed."
    [later] = heeler.convert(export([model_call(1, json.dumps(entries))]))
    assert later.spans[0].input_messages[0].content == "Pay."
