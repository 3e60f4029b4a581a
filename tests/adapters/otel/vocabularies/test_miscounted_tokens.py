"""Instrumentations that count tokens against the conventions, and those that keep to them."""

import json

import pytest

import heeler
from adapters.otel.test_otlp_protobuf import number, sized
from helpers.traces import ROOT

FOLDER = ROOT / "fixtures" / "otel" / "vocabularies"
BOTOCORE = "opentelemetry.instrumentation.botocore.bedrock-runtime"
CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.system": "aws.bedrock",
    "gen_ai.usage.input_tokens": "1000",
    "gen_ai.usage.output_tokens": "10",
    "gen_ai.usage.cache_read.input_tokens": "900",
}
TRACE = "ab" * 16
SPAN = "cd" * 8
START = 1_700_000_000 * 10**9


def otlp(scope, trace_ids=(TRACE,)):
    span = {"spanId": SPAN, "name": "chat", "startTimeUnixNano": START, "endTimeUnixNano": START}
    span["attributes"] = [{"key": k, "value": {"stringValue": v}} for k, v in CHAT.items()]
    spans = [span | {"traceId": trace_id} for trace_id in trace_ids]
    group = {"resource": {}, "scopeSpans": [{"scope": {"name": scope}, "spans": spans}]}
    return json.dumps({"resourceSpans": [group]}).encode()


def batch(scope):
    return otlp(scope, (TRACE, "ef" * 16))


def protobuf(scope):
    ids = sized(1, bytes.fromhex(TRACE)), sized(2, bytes.fromhex(SPAN))
    times = [number(field << 3 | 1) + START.to_bytes(8, "little") for field in (7, 8)]
    pairs = [
        sized(9, sized(1, k.encode()), sized(2, sized(1, v.encode()))) for k, v in CHAT.items()
    ]
    span = sized(2, *ids, sized(5, b"chat"), *times, *pairs)
    return sized(1, sized(2, sized(1, sized(1, scope.encode())), span))


def jaeger(scope):
    tags = [{"key": key, "value": v} for key, v in (CHAT | {"otel.scope.name": scope}).items()]
    span = {"traceID": TRACE, "spanID": SPAN, "operationName": "chat", "tags": tags}
    span |= {"startTime": START // 1000, "duration": 1}
    return json.dumps({"data": [{"traceID": TRACE, "spans": [span]}]}).encode()


def table(scope):
    row = {"TraceId": TRACE, "SpanId": SPAN, "SpanName": "chat", "ScopeName": scope}
    return json.dumps([row | {"start_ns": START, "end_ns": START, "SpanAttributes": CHAT}]).encode()


@pytest.mark.parametrize("writer", ["genai", "openllmetry", "openinference"])
def test_each_recording_of_bedrock_has_the_cache_in_its_input(writer):
    [trace] = heeler.load(FOLDER / f"hosted_{writer}_bedrock.json.gz")
    usage = next(span.usage for span in trace.spans if span.kind == "llm")
    assert (usage.input_tokens, usage.cache_read_tokens, usage.total_tokens) == (100, 40, 110)


@pytest.mark.parametrize("envelope", [otlp, batch, protobuf, jaeger, table])
@pytest.mark.parametrize(("scope", "total"), [(BOTOCORE, 1910), ("litellm", 1010)])
def test_the_scope_says_whether_the_cache_was_left_out(tmp_path, envelope, scope, total):
    (path := tmp_path / "spans").write_bytes(envelope(scope))
    assert {trace.total_tokens for trace in heeler.load(path)} == {total}


@pytest.mark.parametrize(
    ("model", "output"),
    [
        ("anthropic/claude-sonnet-4-5", 61),
        ("o4-mini", 61),
        ("claude-sonnet-4-5", 85),
        ("gemini-2.5-pro", 85),
        ("projects/p/locations/eu/endpoints/1", 85),
    ],
)
def test_adk_counts_reasoning_twice_only_over_a_chat_api(model, output):
    attributes = {
        "gcp.vertex.agent.event_id": "1",
        "gen_ai.operation.name": "generate_content",
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": 283,
        "gen_ai.usage.output_tokens": 85,
        "gen_ai.usage.reasoning.output_tokens": 24,
    }
    row = {"trace_id": TRACE, "span_id": SPAN, "name": "generate", "attributes": attributes}
    [trace] = heeler.convert([row | {"start_ns": START, "end_ns": START}])
    assert trace.output_tokens == output
