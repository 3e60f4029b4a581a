"""Instrumented model clients: the provider's own tools, and the spans of Anthropic's SDK."""

import pytest

import heeler
from helpers.traces import ROOT

FOLDER = ROOT / "fixtures" / "otel" / "vocabularies"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
SEARCH = ("web_search", "ok")
SEAT = ("hold_seat", "error")
BOOK = ("book_flight", "ok")
REALLY_CALLED = {
    "openai": [SEARCH, SEAT, ("shell", "ok"), BOOK],
    "anthropic": [SEARCH, SEAT, BOOK],
    "gemini": [("google_search", "ok"), ("code_execution", "error"), BOOK],
    "bedrock": [("nova_grounding", "ok"), BOOK],
    "litellm": [BOOK],
}
HOSTED = sorted(p.name.split(".")[0].removeprefix("hosted_") for p in FOLDER.glob("hosted_*"))
LEAVING_CALLS_OUT = ("genai_openai", "genai_gemini", "openllmetry_openai", "openllmetry_anthropic")


def load(name):
    [trace] = heeler.load(FOLDER / f"{name}.json.gz")
    return trace


def outcomes(trace):
    return [(call.name, call.status) for call in trace.tool_calls]


def first_usage(trace):
    return next(span.usage for span in trace.spans if span.kind == "llm")


@pytest.mark.parametrize("name", HOSTED)
def test_every_call_is_in_the_trace_or_else_the_trace_has_a_gap(name):
    trace = load(f"hosted_{name}")
    called = REALLY_CALLED[name.split("_")[1]]
    assert ("steps" in trace.gaps) == name.startswith(LEAVING_CALLS_OUT)
    if name.startswith(LEAVING_CALLS_OUT):
        assert BOOK in outcomes(trace)
        assert set(outcomes(trace)) <= set(called)
    elif name.startswith("native"):  # it has no flag for a hosted MCP tool's failure
        assert [call.name for call in trace.tool_calls] == [tool for tool, _ in called]
        assert heeler.NoToolErrors().score(trace).status == "inconclusive"
    else:
        assert outcomes(trace) == called


@pytest.mark.parametrize("writer", ["openinference", "genai"])
@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_a_hosted_mcp_call_has_its_own_arguments_server_and_error(writer, client):
    call = load(f"hosted_{writer}_{client}").tool_calls[1]
    assert (call.arguments, call.namespace) == ({"seat": "12A"}, "seats")
    assert "no such seat" in call.error


@pytest.mark.parametrize(
    ("name", "offered"),
    [
        ("hosted_genai_openai", ["book_flight", "shell", "web_search"]),
        ("hosted_genai_anthropic", ["book_flight", "web_search"]),
        ("hosted_openinference_gemini", ["book_flight", "code_execution", "google_search"]),
        ("hosted_openinference_bedrock", ["book_flight", "nova_grounding"]),
        ("hosted_native_anthropic", None),
        ("vercel_5_standard", ["book_flight", "get_time", "search_flights"]),
        ("vercel_7_standard", ["book_flight", "get_time", "search_flights"]),
        *(
            (name, ["get_time", "search_flights"])
            for name in (
                "adk_legacy_standard",
                "openllmetry_0_40_standard",
                "openllmetry_0_62_standard",
                "../langchain_no_content",
                "../logfire/standard_chat_v1_6.2.0",
                "../logfire/standard_agents_6.2.0",
            )
        ),
    ],
)
def test_the_tools_offered(name, offered):
    assert load(name).tools_offered == offered


@pytest.mark.parametrize(
    ("name", "billed", "tier"),
    [
        ("openinference_anthropic", {"web_searches": 1, "cache_write_1h_tokens": 30}, "priority"),
        ("native_anthropic", {"web_searches": 1, "cache_write_1h_tokens": 30}, "priority"),
        ("openinference_openai", {"web_searches": 1}, "priority"),
        ("genai_openai", {"web_searches": 1}, "priority"),
        ("openinference_litellm", {"input_audio_tokens": 20}, None),
    ],
)
def test_what_is_billed_apart(name, billed, tier):
    usage = first_usage(load(f"hosted_{name}"))
    assert (usage.input_tokens, usage.cache_read_tokens, usage.billed) == (100, 40, billed)
    assert usage.price_context == (tier and {"service_tier": tier})


def test_what_a_hosted_search_found_is_a_document():
    [page] = load("hosted_openinference_anthropic").documents
    assert page.id == "https://air.example/strikes"


class TestAnthropicsSdk:
    def test_the_tool_runner(self):
        trace = load("anthropic_sdk_runner")
        assert outcomes(trace) == [("search_flights", "error"), ("search_flights", "ok")]
        assert "timed out" in trace.tool_calls[0].error
        assert trace.tool_calls[1].output == "TP761, 129 euros"
        assert (trace.output, trace.gaps.keys()) == (ANSWER, {"cost"})

    @pytest.mark.parametrize(("name", "verdict"), [("runner", "pass"), ("unknown", "inconclusive")])
    def test_without_content_a_stop_for_tools_needs_a_tools_span(self, name, verdict):
        trace = load(f"anthropic_sdk_{name}_unseen")
        assert heeler.AvoidedTools(["cancel_flight"]).score(trace).status == verdict

    def test_a_prompt_is_truncated_before_the_reply_is(self):
        trace = load("anthropic_sdk_prompt_truncated")
        assert (trace.output, trace.gaps.keys()) == (ANSWER, {"cost", "input"})

    def test_a_truncated_reply_passes_no_check(self):
        trace = load("anthropic_sdk_all_truncated")
        assert trace.output is None
        for gap in ("output", "results", "steps"):
            assert "MAX_CONTENT_BYTES" in trace.gaps[gap]

    def test_compaction_is_counted_and_counting_tokens_is_no_model_call(self):
        trace = load("anthropic_sdk_compaction")
        assert (trace.input_tokens, trace.output_tokens, trace.output) == (5100, 310, ANSWER)
        assert trace.gaps.keys() == {"cost"}

    def test_a_stream_that_was_closed_early(self):
        trace = load("anthropic_sdk_closed_early")
        assert (trace.status, "steps" in trace.gaps) == ("incomplete", True)


@pytest.mark.parametrize("writer", ["logfire", "openinference"])
def test_a_call_that_a_guardrail_may_have_blocked_is_not_ok(writer):
    trace = load(f"guardrail_{writer}")
    assert outcomes(trace) == [("book_flight", "requested"), BOOK]
    assert "guardrail" in trace.gaps["tool_errors"]
