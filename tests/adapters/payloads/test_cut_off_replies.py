"""Each provider's way of saying that a reply was cut off reaches the verdict, in every envelope."""

import gzip
import re

import pytest

import heeler as h
from adapters.payloads.test_every_payload_in_every_envelope import ENVELOPES
from helpers.every_payload import ANSWER, ASK, PAYLOADS
from helpers.traces import ROOT

CASE = h.TestCase("a", [h.AnswerNotEmpty()])


def ended(name, reply, reason):
    """Return the named provider's reply with this finish reason."""
    match name:
        case "openai_chat":
            return reply | {"choices": [reply["choices"][0] | {"finish_reason": reason}]}
        case "openai_responses":
            return reply | {"status": "incomplete", "incomplete_details": {"reason": reason}}
        case "gemini":
            return reply | {"candidates": [reply["candidates"][0] | {"finishReason": reason}]}
        case "genai":
            return [reply[0] | {"finish_reason": reason}]
        case "langchain":
            return reply | {"response_metadata": {"finish_reason": reason}}
    key = {"anthropic": "stop_reason", "bedrock": "stopReason", "vercel": "finishReason"}[name]
    return reply | {key: reason}


REASONS = {
    "openai_chat": ["length", "content_filter"],
    "openai_responses": ["max_output_tokens", "content_filter"],
    "anthropic": ["max_tokens", "model_context_window_exceeded", "refusal"],
    "gemini": ["MAX_TOKENS", "SAFETY", "RECITATION"],
    "bedrock": ["max_tokens", "guardrail_intervened", "content_filtered"],
    "vercel": ["length", "content-filter"],
    "genai": ["length", "content_filter"],
    "langchain": ["length", "SAFETY"],
}


def problem_of(traces):
    [run] = h.run_suite([CASE], traces=traces).cases[0].results
    assert run.passed == (run.problem is None)
    return run.problem


# The GenAI envelope is written without the provider's reply, and so without its finish reason.
@pytest.mark.parametrize("envelope", sorted(ENVELOPES.keys() - {"genai"}))
@pytest.mark.parametrize("name", PAYLOADS)
def test_only_the_last_reply_cuts_a_run_off(name, envelope):
    for reason in REASONS[name]:
        for index in (0, 2):
            exchanges = PAYLOADS[name].exchanges()
            request, reply = exchanges[index]
            exchanges[index] = request, ended(name, reply, reason)
            problem = problem_of(h.convert(ENVELOPES[envelope](exchanges)))
            if index == 0:
                assert problem is None
            else:
                assert reason in problem


@pytest.mark.parametrize("name", sorted(PAYLOADS.keys() - {"genai", "vercel"}))
def test_a_single_response(name):
    reply = PAYLOADS[name].exchanges()[-1][1]
    assert problem_of(h.convert(reply)) is None
    assert "cut off" in problem_of(h.convert(ended(name, reply, REASONS[name][0])))


SAID = {"role": "assistant", "content": ANSWER}
ITEM = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Y"}]}


@pytest.mark.parametrize(
    ("whole", "cut"),
    [
        (SAID | {"finish_reason": "stop"}, SAID | {"finish_reason": "length"}),
        (SAID | {"stop_reason": "end_turn"}, SAID | {"stop_reason": "max_tokens"}),
        (SAID, SAID | {"response_metadata": {"finish_reason": "length"}}),
        (ITEM | {"status": "completed"}, ITEM | {"status": "incomplete"}),
    ],
)
def test_a_log_of_messages(whole, cut):
    asks = {"role": "user", "content": ASK}
    go_on = {"role": "user", "content": "Continue."}
    assert problem_of(h.convert({"messages": [asks, whole]})) is None
    assert problem_of(h.convert({"messages": [asks, cut, go_on, whole]})) is None
    assert "cut off" in problem_of(h.convert({"messages": [asks, cut]}))


@pytest.mark.parametrize("name", PAYLOADS)
def test_a_log_that_just_ends_on_a_result_is_judged_by_its_checks(name):
    [trace] = h.convert({"messages": PAYLOADS[name].conversation()[:3]})
    assert trace.status == "incomplete"
    assert h.run_suite([h.TestCase("a", [h.UsedTools(["look_up"])])], traces=trace).passed


@pytest.mark.parametrize(
    "name",
    [
        "anthropic/agent/standard_stream.jsonl",
        "langfuse/spans_langchain_standard.json",
        "langfuse/spans_langchain_rag.json",
        "mlflow/langchain.json",
        "otel/vocabularies/openllmetry_0_40_langgraph.json",
    ],
)
def test_sources_that_keep_the_finish_reason_beside_the_model_call(name, tmp_path):
    text = gzip.decompress((ROOT / "fixtures" / f"{name}.gz").read_bytes()).decode()
    path = tmp_path / name.rpartition("/")[2]
    path.write_text(text, "utf-8")
    assert [trace.status for trace in h.load(path)] == ["ok"]
    path.write_text(re.sub(r'(?<=")(stop|end_turn)(?=\\*"(?!:))', "max_tokens", text), "utf-8")
    assert "max_tokens" in problem_of(path)


def test_a_pydantic_ai_history_may_end_on_a_result_but_not_on_a_prompt():
    def request(**part):
        return {"kind": "request", "parts": [part]}

    call = {"tool_name": "look_up", "tool_call_id": "1"}
    asks = request(part_kind="user-prompt", content=ASK)
    calls = {"kind": "response", "parts": [{"part_kind": "tool-call", "args": {}, **call}]}
    returns = request(part_kind="tool-return", content="59", **call)
    case = h.TestCase("a", [h.MaxToolCalls(1)])
    for history, passes in (([asks, calls, returns], True), ([asks], False)):
        [trace] = h.convert(history)
        assert (trace.status, h.run_suite([case], traces=trace).passed) == ("incomplete", passes)
