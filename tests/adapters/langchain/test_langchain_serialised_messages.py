"""Messages in forms that no scripted OpenAI model produces. These are written by hand."""

import pytest

import heeler
from helpers.langsmith_exports import outcomes


def ai(content="", **fields):
    return {"type": "ai", "content": content, **fields}


def asks(*ids, name="search"):
    return ai(tool_calls=[{"name": name, "args": {"q": 1}, "id": call_id} for call_id in ids])


def answers(call_id, content="ok", **fields):
    return {"type": "tool", "content": content, "tool_call_id": call_id, **fields}


def read(*messages):
    [trace] = heeler.convert([{"type": "human", "content": "Help."}, *messages])
    return trace


def test_the_constructors_of_js_have_no_type():
    def made(name, **fields):
        return {"lc": 1, "type": "constructor", "id": ["langchain_core", name], "kwargs": fields}

    usage = {"tokenUsage": {"promptTokens": 9, "completionTokens": 2}}
    [trace] = heeler.convert(
        [
            made("HumanMessage", content="Hi"),
            made("AIMessageChunk", content="Yes", response_metadata=usage),
        ]
    )
    assert (trace.input, trace.output, trace.total_tokens) == ("Hi", "Yes", 11)


def test_parallel_results_in_reverse():
    trace = read(asks("a", "b"), answers("b", "B"), answers("a", "A"), ai("Done"))
    assert [(call.id, call.output) for call in trace.tool_calls] == [("a", "A"), ("b", "B")]


def test_call_ids_that_restart_each_round():
    trace = read(asks("0"), answers("0", "A"), asks("0"), answers("0", "B"), ai("Done"))
    assert [call.output for call in trace.tool_calls] == ["A", "B"]


def test_replies_that_share_an_id_are_all_kept():
    replies = [asks("a") | {"id": "same"}, asks("b", name="pay") | {"id": "same"}]
    [trace] = heeler.convert([{"model": {"messages": [reply]}} for reply in replies])
    assert [call.name for call in trace.tool_calls] == ["search", "pay"]


def test_malformed_arguments_keep_their_call():
    [call] = read(ai(invalid_tool_calls=[{"name": "pay", "args": "{oops", "id": "a"}])).tool_calls
    assert (call.name, call.arguments, call.raw_arguments) == ("pay", None, "{oops")


@pytest.mark.parametrize(
    "reply",
    [
        ai(additional_kwargs={"function_call": {"name": "pay", "arguments": '{"n": 1}'}}),
        ai(
            additional_kwargs={
                "tool_calls": [{"function": {"name": "pay", "arguments": '{"n": 1}'}}]
            }
        ),
        ai([{"type": "tool_use", "id": "a", "name": "pay", "input": {"n": 1}}]),
        ai([{"functionCall": {"name": "pay", "args": {"n": 1}}}]),
        ai(
            [{"type": "tool_use", "id": "a", "name": "pay", "input": {}, "partial_json": "{"}],
            tool_calls=[{"name": "pay", "args": {"n": 1}, "id": "a"}],
        ),
    ],
)
def test_a_call_is_found_once_wherever_it_is_written(reply):
    assert [(call.name, call.arguments) for call in read(reply).tool_calls] == [("pay", {"n": 1})]


@pytest.mark.parametrize("name", [None, "search"])
def test_the_default_status_does_not_hide_a_failure(name):
    trace = read(asks("a"), answers("a", "Error: no such user", status="success", name=name))
    assert outcomes(trace) == [("search", "error")]
    assert "tool_errors" in trace.gaps


@pytest.mark.parametrize(
    ("blocks", "outcome"),
    [
        ([{"type": "web_search_call", "id": "w", "status": "completed"}], ("web_search", "ok")),
        ([{"type": "mcp_call", "id": "m", "name": "pay", "error": "no"}], ("pay", "error")),
        ([{"type": "mcp_approval_request", "id": "m", "name": "pay"}], ("pay", "pending")),
        (
            [
                {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
                {
                    "type": "web_search_tool_result",
                    "tool_use_id": "s",
                    "content": {"error_code": "x"},
                },
            ],
            ("web_search", "error"),
        ),
        (
            [
                {"type": "executable_code", "executable_code": "1/0"},
                {"type": "code_execution_result", "code_execution_result": "no", "outcome": 2},
            ],
            ("code_execution", "error"),
        ),
    ],
)
def test_tools_that_the_provider_ran(blocks, outcome):
    trace = read(ai([*blocks, {"type": "text", "text": "Done"}]))
    assert outcomes(trace) == [outcome]
    assert "steps" not in trace.gaps


def test_thinking_is_no_answer_and_citations_are_kept():
    cited = {"type": "text", "text": "8 kg.", "citations": [{"url": "u", "cited_text": "8"}]}
    trace = read(
        ai([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "It is "}, cited])
    )
    assert (trace.output, trace.messages[-1].thinking) == ("It is 8 kg.", "Hm.")
    assert [(c.source, c.quote) for c in trace.citations] == [("u", "8")]


@pytest.mark.parametrize(
    ("item", "why"),
    [
        (ai([{"type": "teleport_call"}]), "'teleport_call'"),
        (ai(tool_calls=[{"args": {}, "id": "a"}]), "no name"),
        ({"type": "action", "tool": "pay"}, "'action'"),
        ("content='' additional_kwargs={} tool_calls=[]", "dumpd"),
        (
            {"type": "human", "content": "Here is a summary of the conversation to date: ..."},
            "summary",
        ),
    ],
)
def test_what_may_hide_a_step_is_a_gap(item, why):
    assert why in read(item, ai("Done")).gaps["steps"]


def test_a_base64_image_becomes_a_placeholder():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 999}}
    [call] = read(asks("a"), answers("a", [{"type": "text", "text": "See "}, image])).tool_calls
    assert call.output == "See \n(an image)"


def test_anthropics_own_usage_leaves_out_the_cache():
    usage = {"input_tokens": 500, "cache_read_input_tokens": 100, "output_tokens": 5}
    assert read(ai("Hi", response_metadata={"usage": usage})).input_tokens == 600


def test_geminis_own_usage_leaves_out_thoughts():
    counts = {"prompt": 100, "candidates": 20, "thoughts": 300, "total": 420}
    usage = {f"{kind}_token_count": count for kind, count in counts.items()}
    assert read(ai("Hi", response_metadata={"usage_metadata": usage})).output_tokens == 320


def test_missing_usage_is_unknown():
    counted = asks("a") | {"usage_metadata": {"input_tokens": 5, "output_tokens": 1}}
    trace = read(counted, answers("a"), ai("Done"))
    assert (trace.total_tokens, "stream_usage" in trace.gaps["usage"]) == (None, True)


def test_a_model_that_gave_up_is_a_failed_run():
    trace = read(ai("Model call failed after 3 attempts with RateLimitError"))
    assert (trace.status, trace.output) == ("error", None)
