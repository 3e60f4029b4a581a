"""One run gives one trace, whichever provider said it and whoever recorded it."""

import json
from itertools import cycle

import pytest

import heeler
from heeler_payloads import as_reply
from helpers.every_payload import ANSWER, ASK, PAYLOADS, STEPS, TOOLS

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


def moment(second):
    return f"2026-01-01T00:00:{second:02}Z"


def nanoseconds(second):
    return (1_767_225_600 + second) * 10**9


def request_log(exchanges):
    return [{"request": request, "response": reply} for request, reply in exchanges]


def langsmith(exchanges):
    root = {"id": "root", "run_type": "chain", "start_time": moment(0), "end_time": moment(9)}
    calls = [
        {
            "id": f"call-{n}",
            "parent_run_id": "root",
            "run_type": "llm",
            "inputs": request,
            "outputs": reply if isinstance(reply, dict) else {"output": reply},
            "start_time": moment(2 * n + 1),
            "end_time": moment(2 * n + 2),
        }
        for n, (request, reply) in enumerate(exchanges)
    ]
    return [{"name": "desk", "trace_id": "root", **run} for run in (root, *calls)]


def langfuse(exchanges):
    generations = [
        {
            "id": f"call-{n}",
            "traceId": "t1",
            "type": "GENERATION",
            "name": "chat",
            "input": request,
            "output": reply,
            "startTime": moment(2 * n + 1),
            "endTime": moment(2 * n + 2),
        }
        for n, (request, reply) in enumerate(exchanges)
    ]
    return [{"id": "t1", "name": "desk", "timestamp": moment(0), "observations": generations}]


def over_otlp(attributes_of):
    def span(number, start, end, attributes):
        return {
            "traceId": TRACE_ID,
            "spanId": f"{number:016x}",
            "parentSpanId": "" if number == 1 else f"{1:016x}",
            "name": "desk",
            "startTimeUnixNano": str(nanoseconds(start)),
            "endTimeUnixNano": str(nanoseconds(end)),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        }

    def envelope(exchanges):
        calls = [
            span(n + 2, 2 * n + 1, 2 * n + 2, attributes_of(request, reply))
            for n, (request, reply) in enumerate(exchanges)
        ]
        return [{"resourceSpans": [{"scopeSpans": [{"spans": [span(1, 0, 9, {}), *calls]}]}]}]

    return envelope


def otlp_with(kind, request_key, reply_key):
    return over_otlp(
        lambda request, reply: (
            kind | {request_key: json.dumps(request), reply_key: json.dumps(reply)}
        )
    )


def genai_attributes(request, reply):
    """The conventions keep messages, tools and usage apart. Many writers copy in raw messages."""
    stated = as_reply(reply)
    said = next(request[key] for key in ("messages", "input", "contents") if key in request)
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(said),
        "gen_ai.output.messages": json.dumps(stated.entries),
        "gen_ai.tool.definitions": json.dumps(request.get("toolConfig", request)["tools"]),
        "gen_ai.usage.input_tokens": "100",
        "gen_ai.usage.cache_read.input_tokens": "40",
        "gen_ai.usage.output_tokens": "10",
    }


ENVELOPES = {
    "request_log": request_log,
    "langsmith": langsmith,
    "langfuse": langfuse,
    "genai": over_otlp(genai_attributes),
    "openinference": otlp_with({"openinference.span.kind": "LLM"}, "input.value", "output.value"),
    "langsmith_over_otlp": otlp_with(
        {"langsmith.span.kind": "llm"}, "gen_ai.prompt", "gen_ai.completion"
    ),
    "langfuse_over_otlp": otlp_with(
        {"langfuse.observation.type": "generation"},
        "langfuse.observation.input",
        "langfuse.observation.output",
    ),
    "mlflow_over_otlp": otlp_with(
        {"mlflow.spanType": '"CHAT_MODEL"'}, "mlflow.spanInputs", "mlflow.spanOutputs"
    ),
}
each_payload = pytest.mark.parametrize("payload", PAYLOADS.values(), ids=PAYLOADS)
each_envelope = pytest.mark.parametrize("envelope", ENVELOPES.values(), ids=ENVELOPES)


@pytest.fixture
def read(tmp_path):
    def read(records):
        path = tmp_path / "export.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        [trace] = heeler.load(path)
        return trace

    return read


def assert_is_the_run(trace):
    assert (trace.input, trace.output, trace.status) == (ASK, ANSWER, "ok")
    assert [(c.name, c.arguments, c.output, c.status, c.iteration) for c in trace.tool_calls] == [
        (step.name, step.arguments, step.result, "error" if step.failed else "ok", iteration)
        for iteration, step in enumerate(STEPS)
    ]
    assert [message.role for message in trace.messages] == [
        "user",
        *["assistant", "tool"] * len(STEPS),
        "assistant",
    ]
    assert trace.gaps.get("steps") is None


@each_payload
@each_envelope
def test_requests_with_their_replies(read, payload, envelope):
    trace = read(envelope(payload.exchanges()))
    assert_is_the_run(trace)
    assert trace.tools_offered == TOOLS
    if payload.has_usage:
        assert (trace.input_tokens, trace.output_tokens) == (300, 30)
        assert [span.usage.cache_read_tokens for span in trace.spans if span.usage] == [40] * 3


@each_payload
@pytest.mark.parametrize(
    "save",
    [lambda said: [said], lambda said: [{"messages": said}], list],
    ids=["list", "key", "lines"],
)
def test_a_transcript(read, payload, save):
    assert_is_the_run(read(save(payload.conversation())))


@each_payload
@each_envelope
def test_a_prompt_in_which_each_result_is_in_another_form(read, payload, envelope):
    said = payload.conversation()
    others = cycle(other for other in PAYLOADS.values() if other is not payload)
    said[0] = next(others).user(ASK)
    said[2], said[4] = (next(others).result(step) for step in STEPS)
    assert_is_the_run(read(envelope(payload.exchanges(said))))


@each_payload
@each_envelope
def test_an_unknown_item_that_could_be_a_call_is_a_gap(read, payload, envelope):
    unknown = {"type": "teleport", "destination": "Porto"}
    said = payload.conversation()
    if payload is PAYLOADS["openai_responses"]:
        said[-1] = unknown
    else:
        said[-1] = said[-1] | {"parts" if "parts" in said[-1] else "content": [unknown]}
    assert "teleport" in read(envelope(payload.exchanges(said))).gaps["steps"]


@each_payload
@pytest.mark.parametrize(
    "failure",
    [
        '{"content": [], "isError": true}',
        "meta=None content=[] structuredContent=None isError=True",
    ],
)
def test_mcps_failure_counts_inside_a_result_that_is_flagged_as_a_success(read, payload, failure):
    said = payload.conversation()
    said[2] = payload.result(STEPS[0]._replace(result=failure))
    assert read([said]).tool_calls[0].status == "error"


def test_thoughts_that_only_the_total_shows_are_output(read):
    [(request, reply), *_] = PAYLOADS["openai_chat"].exchanges()
    reply["usage"] = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 420}
    assert read(request_log([(request, reply)])).output_tokens == 320


@each_envelope
def test_an_unknown_item_that_only_a_prompt_shows_is_a_gap(read, envelope):
    payload = PAYLOADS["openai_chat"]
    said = payload.conversation()
    said[1] = {"role": "assistant", "content": [{"type": "teleport_call", "arguments": {}}]}
    last_exchange = payload.exchanges(said)[-1:]
    assert "steps" in read(envelope(last_exchange)).gaps
