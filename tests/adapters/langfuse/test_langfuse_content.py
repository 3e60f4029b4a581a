"""The inputs, outputs and usage that frameworks and users put in observations."""

import json

import pytest

import heeler

LOOK = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"n": 1}'}}
ASKS = {"role": "assistant", "content": None, "tool_calls": [LOOK]}
USED = {"input": 100, "output": 10, "total": 110}


def trace_of(*steps, **about):
    """Convert a trace of these observations. Each lasts a second, and its position is its id."""
    rows = [
        {"id": str(n), "level": "DEFAULT", "startTime": 1.7e9 + n, "endTime": 1.7e9 + n + 1, **step}
        for n, step in enumerate(steps)
    ]
    [trace] = heeler.convert({"trace": {"id": "t", **about}, "observations": rows})
    return trace


def generation(output="Done.", given="Go.", **fields):
    usual = {"type": "GENERATION", "name": "chat", "model": "m", "usageDetails": USED}
    return usual | {"input": given, "output": output, **fields}


def span(name, given=None, output=None, **fields):
    return {"type": "SPAN", "name": name, "input": given, "output": output, **fields}


@pytest.mark.parametrize(
    "reply",
    [
        ASKS,
        json.dumps(json.dumps(ASKS)),
        {"choices": [{"message": ASKS}]},
        {"tool_calls": [LOOK]},
        [LOOK],
        {"role": "assistant", "content": "", "additional_kwargs": {"tool_calls": [LOOK]}},
        {"type": "ai", "content": "", "tool_calls": [{"name": "look", "args": {"n": 1}}]},
        {"generations": [[{"message": ASKS}]]},
        {"type": "function_call", "call_id": "c1", **LOOK["function"]},
        {"object": "response", "output": [{"type": "function_call", **LOOK["function"]}]},
        [{"type": "tool_use", "id": "c1", "name": "look", "input": {"n": 1}}],
        {"role": "assistant", "content": [{"type": "tool_use", "name": "look", "input": {"n": 1}}]},
        [{"toolCallId": "c1", "toolName": "look", "args": '{"n": 1}'}],
        {
            "role": "assistant",
            "content": [{"type": "tool-call", "toolName": "look", "input": {"n": 1}}],
        },
        [
            {
                "role": "assistant",
                "parts": [{"type": "tool_call", "name": "look", "arguments": {"n": 1}}],
            }
        ],
        {
            "candidates": [
                {
                    "content": {
                        "role": "model",
                        "parts": [{"functionCall": {"name": "look", "args": {"n": 1}}}],
                    }
                }
            ]
        },
    ],
)
def test_a_requested_call_in_any_providers_shape(reply):
    trace = trace_of(generation(reply))
    assert [(c.name, c.arguments, c.status) for c in trace.tool_calls] == [
        ("look", {"n": 1}, "requested")
    ]
    assert "steps" not in trace.gaps


@pytest.mark.parametrize(
    "result",
    [
        {"role": "tool", "tool_call_id": "c1", "content": "seen"},
        {"role": "look", "content": "seen", "additional_kwargs": {}},
        {"type": "function_call_output", "call_id": "c1", "output": "seen"},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "seen"}],
        },
        {
            "role": "tool",
            "content": [
                {
                    "type": "tool-result",
                    "toolCallId": "c1",
                    "output": {"type": "text", "value": "seen"},
                }
            ],
        },
        {"role": "user", "parts": [{"function_response": {"name": "look", "response": "seen"}}]},
    ],
)
def test_a_result_in_any_providers_shape(result):
    prompt = {"messages": [{"role": "user", "content": "Go."}, ASKS, result]}
    trace = trace_of(generation(ASKS), generation(given=prompt))
    assert [(call.status, call.output) for call in trace.tool_calls] == [("ok", "seen")]
    assert (trace.input, trace.output) == ("Go.", "Done.")


@pytest.mark.parametrize(
    "reply",
    [
        "ChatCompletionMessage(content=None, tool_calls=[Call(name='wipe')])",
        '{"role": "assistant", "tool_calls": [{"function": {"name": "wi',
        {"result": {"toolCalls": [{"name": "wipe"}]}},
        {"role": "assistant", "content": [{"type": "teleport", "name": "wipe"}]},
        {"role": "assistant", "tool_calls": [7]},
        "<truncated due to size exceeding limit>",
        None,
    ],
)
def test_a_reply_that_may_hide_a_call_is_a_gap(reply):
    assert "steps" in trace_of(generation(reply)).gaps


@pytest.mark.parametrize("reply", ["Set tool_calls: auto in the request.", {"city": "Oslo"}])
def test_prose_and_structured_output_are_answers(reply):
    trace = trace_of(generation(reply))
    assert trace.output == (reply if isinstance(reply, str) else '{"city":"Oslo"}')
    assert "steps" not in trace.gaps


@pytest.mark.parametrize("name", ["look", "tool: look", "tool-call-look", "running tool: look"])
def test_a_plain_span_is_a_tool_if_a_model_asked_for_it(name):
    failed = span(name, "{'n': 1}", level="ERROR", statusMessage="timeout")
    trace = trace_of(generation(ASKS), failed, span("format"), generation())
    assert [(c.name, c.arguments, c.error) for c in trace.tool_calls] == [
        ("look", {"n": 1}, "timeout")
    ]


def test_a_graphs_node_named_after_its_tool_is_not_a_second_call():
    node = span("look", {"messages": []})
    tool = span("look", {"n": 1}, "seen", type="TOOL", parentObservationId="1")
    assert len(trace_of(generation(ASKS), node, tool, generation()).tool_calls) == 1


def test_a_tool_message_shows_a_handled_error():
    message = {
        "type": "tool",
        "name": "wipe",
        "tool_call_id": "c9",
        "content": "busy",
        "status": "error",
    }
    [call] = trace_of(span("wipe", {}, message), generation()).tool_calls
    assert (call.id, call.status, call.error) == ("c9", "error", "busy")


@pytest.mark.parametrize(
    ("message", "status"), [("(Interrupt(value='Sure?'),)", "paused"), ("Command(goto='b')", "ok")]
)
def test_a_pause_or_a_handover_is_no_error(message, status):
    step = span("node", level="ERROR", statusMessage=message)
    assert trace_of(generation(), step).status == status


def test_an_error_logged_as_the_traces_output_is_no_answer():
    chain = span("chain", level="ERROR", statusMessage="boom")
    call = generation(None, parentObservationId="0", level="ERROR")
    trace = trace_of(chain, call, output="boom")
    assert (trace.status, trace.error, trace.output) == ("error", "boom", None)


@pytest.mark.parametrize(
    "fields",
    [
        {
            "usageDetails": {
                "input": 106,
                "input_cache_read": 1152,
                "output": 30,
                "output_reasoning": 20,
                "total": 1308,
            }
        },
        {
            "usageDetails": {
                "input": 1258,
                "input_cache_read": 1152,
                "output": 50,
                "output_reasoning": 20,
                "total": 1308,
            }
        },
        {
            "usageDetails": {
                "input": 1200,
                "input_cached_tokens": 50,
                "input_audio_tokens": 8,
                "output": 50,
                "total": 1308,
            }
        },
        {
            "usageDetails": {
                "input": 1200,
                "cache_read_input_tokens": 50,
                "cache_creation_input_tokens": 8,
                "output": 50,
            }
        },
        {
            "usageDetails": {
                "prompt_tokens": 1258,
                "completion_tokens": 50,
                "prompt_tokens_details": {"cached_tokens": 1152},
            }
        },
        {"usageDetails": '{"input": "1258", "output": "50"}'},
        {"usageDetails": {}, "usage": {"input": 1258, "output": 50, "unit": "TOKENS"}},
        {"usageDetails": {}, "promptTokens": 1258, "completionTokens": 50},
        {"usageDetails": {}, "inputUsage": 1258, "outputUsage": 50},
    ],
)
def test_cached_and_reasoning_tokens_are_counted_once(fields):
    trace = trace_of(generation(**fields))
    assert (trace.input_tokens, trace.output_tokens, trace.total_tokens) == (1258, 50, 1308)


@pytest.mark.parametrize(
    "fields",
    [
        {"inputUsage": 0, "outputUsage": 0, "totalUsage": 0},
        {"usage": {"input": 900, "output": 40, "unit": "CHARACTERS"}, "promptTokens": 900},
    ],
)
def test_unknown_usage_and_cost_are_not_zero(fields):
    trace = trace_of(generation(usageDetails={}, totalCost=0, **fields))
    assert (trace.total_tokens, trace.total_cost_usd) == (None, None)


def test_a_wrapper_typed_as_a_generation_repeats_no_usage():
    agent = span("agent", type="AGENT", parentObservationId="0", usageDetails=USED)
    trace = trace_of(generation(), agent, generation(parentObservationId="1"))
    assert (sum(s.kind == "llm" for s in trace.spans), trace.total_tokens) == (1, 110)


def test_opentelemetry_attributes_go_to_their_dialect_even_without_their_content():
    parts = [{"type": "tool_call", "id": "c1", "name": "final_result", "arguments": {"n": 1}}]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.usage.input_tokens": "7",
        "gen_ai.usage.output_tokens": "3",
        "model_request_parameters": {"output_tools": [{"name": "final_result"}]},
    }
    metadata = json.dumps({"attributes": json.dumps(attributes)})
    reply = [{"role": "assistant", "parts": parts}]
    trace = trace_of(generation(reply, metadata=metadata, totalCost=0.5))
    assert (trace.tool_calls, trace.output) == ([], '{"n":1}')
    assert (trace.total_tokens, trace.total_cost_usd) == (10, 0.5)


def test_an_earlier_sdks_retriever():
    found = [{"pageContent": "Bags: 8 kg.", "metadata": {"source": "faq"}}]
    [document] = trace_of(span("VectorStoreRetriever", "bags", found), generation()).documents
    assert (document.content, document.metadata) == ("Bags: 8 kg.", {"source": "faq"})


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ({"answer": "Reviewed."}, "Reviewed."),
        ({"city": "Oslo"}, '{"city":"Oslo"}'),
        ({"state": {"draft": "Done."}, "steps": 2}, "Done."),
        ("<generator object run at 0x7f>", "Done."),
    ],
)
def test_the_traces_output_is_the_answer_unless_it_only_wraps_one(output, answer):
    assert trace_of(generation(), output=output).output == answer


def test_an_inline_image_is_left_out():
    image = {"picture": "data:image/png;base64," + "A" * 999}
    [call] = trace_of(span("draw", {}, image, type="TOOL")).tool_calls
    assert call.output == '{"picture":"[binary]"}'


def test_a_long_run_in_a_deep_tree():
    steps = [span("step", parentObservationId=str(n - 1) if n else None) for n in range(2000)]
    assert trace_of(*steps, generation(parentObservationId="1999")).total_tokens == 110


def usage_of(trace):
    return next(span.usage for span in trace.spans if span.kind == "llm")


@pytest.mark.parametrize(
    ("fields", "billed", "tier"),
    [
        (
            {"usageDetails": {"input": 92, "input_audio": 8, "output": 10, "total": 110}},
            {"input_audio_tokens": 8},
            None,
        ),
        (
            {
                "usageDetails": {
                    "input": 60,
                    "input_ephemeral_1h_input_tokens": 40,
                    "output": 10,
                    "total": 110,
                }
            },
            {"cache_write_1h_tokens": 40},
            None,
        ),
        ({"usageDetails": USED | {"input_priority": 100, "output_priority": 10}}, None, "priority"),
        (
            {
                "usageDetails": {
                    "input": 0,
                    "input_flex": 100,
                    "output": 0,
                    "output_flex": 10,
                    "total": 110,
                }
            },
            None,
            "flex",
        ),
        ({"modelParameters": {"service_tier": "flex"}}, None, "flex"),
        (
            {
                "output": {
                    "content": [],
                    "stop_reason": "end_turn",
                    "usage": {"input_tokens": 100, "server_tool_use": {"web_search_requests": 2}},
                }
            },
            {"web_searches": 2},
            None,
        ),
    ],
)
def test_what_is_billed_apart(fields, billed, tier):
    usage = usage_of(trace_of(generation(**fields)))
    assert (usage.input_tokens, usage.output_tokens, usage.billed) == (100, 10, billed)
    assert usage.price_context == (tier and {"service_tier": tier})


DEFINED = {"type": "function", "function": {"name": "look", "parameters": {}}}
GO = {"role": "user", "content": "Go."}


@pytest.mark.parametrize(
    "fields",
    [
        {"given": {"messages": [GO], "tools": [DEFINED]}},
        {"given": {"args": [], "kwargs": {"messages": [GO], "tools": [DEFINED]}}},
        {"given": [GO, {"role": "tool", "content": DEFINED}]},
        {"given": [GO, {"role": "tool", "content": {"name": "look", "input_schema": {}}}]},
        {"modelParameters": {"tools": json.dumps([DEFINED])}},
        {"metadata": {"tools": [DEFINED]}},
    ],
)
def test_the_tools_on_offer(fields):
    trace = trace_of(generation(**fields))
    assert (trace.tools_offered, trace.input, trace.gaps.get("steps")) == (["look"], "Go.", None)


def test_each_message_of_a_prompt_is_read_by_its_own_shape():
    denied = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "execution-denied"}}
    opening = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "parts": [{"type": "text", "content": "Look."}]},
    ]
    trace = trace_of(
        generation(ASKS, opening),
        generation("No.", [*opening, ASKS, {"role": "tool", "content": [denied]}]),
    )
    assert (trace.input, [call.status for call in trace.tool_calls]) == ("Look.", ["denied"])


def test_the_langchain_handler_keeps_invalid_calls_and_commentary():
    invalid = {
        "role": "assistant",
        "content": "",
        "invalid_tool_calls": [{"name": "pay", "args": "{"}],
    }
    assert [call.name for call in trace_of(generation(invalid)).tool_calls] == ["pay"]
    said = {"commentary": "Let me see.", "final_answer": "Done."}
    blocks = [{"type": "text", "text": text, "phase": phase} for phase, text in said.items()]
    assert trace_of(generation({"role": "assistant", "content": blocks})).output == "Done."


@pytest.mark.parametrize("parent", ["1", None])
def test_a_guardrail_inside_a_tool_may_have_blocked_it(parent):
    trace = trace_of(
        generation(ASKS),
        span("look", {"n": 1}, "Ask a manager.", type="TOOL"),
        span("policy", output={"allowed": False}, type="GUARDRAIL", parentObservationId=parent),
    )
    assert ("tool_errors" in trace.gaps) == bool(parent)


def test_the_langchain_handler_does_not_show_geminis_searches():
    trace = trace_of(generation(given=[GO, {"role": "tool", "content": {"google_search": {}}}]))
    assert (trace.tools_offered, "google_search" in trace.gaps["steps"]) == (
        ["google_search"],
        True,
    )
