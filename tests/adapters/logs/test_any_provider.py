"""What holds for a log whichever provider wrote it."""

import json

import pytest

import heeler as h
from helpers.log_files import (
    ANSWER,
    FIXTURES,
    QUESTION,
    TOOLS,
    WHOLE_RUN,
    facts,
    format_of,
    lines,
    model_calls,
    records,
)
from helpers.traces import asks, completion, result, says, user

LOGS = {
    "openai": "openai/requests.jsonl",
    "anthropic": "anthropic/api/standard_exchanges.jsonl",
    "gemini": "gemini/exchanges.jsonl",
    "bedrock": "bedrock/exchanges.jsonl",
}
every_log = pytest.mark.parametrize("name", LOGS.values())


def prompt_in(exchange):
    return exchange["request"].get("messages") or exchange["request"]["contents"]


@pytest.mark.parametrize("provider", LOGS)
def test_each_converter_claims_its_own_logs_and_reads_them_all(provider):
    assert format_of(FIXTURES / LOGS[provider]) == provider
    for name in LOGS.values():
        [trace] = h.load(FIXTURES / name, format=provider)
        assert (facts(trace), trace.total_tokens, trace.tools_offered) == (WHOLE_RUN, 1508, TOOLS)


@every_log
def test_the_last_exchange_alone_has_every_call_and_unknown_usage(name):
    [trace] = h.convert(records(name)[-1])
    assert (facts(trace), trace.total_tokens) == (WHOLE_RUN, None)


@every_log
def test_a_whole_response_may_stand_among_the_messages(name, write):
    last = records(name)[-1]
    entries = [*prompt_in(last), last["response"]]
    for text in (json.dumps(entries), lines(entries)):
        [trace] = h.load(write("log", text))
        assert (facts(trace), model_calls(trace)[-1].usage.total_tokens) == (WHOLE_RUN, 506)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])  # Converse has no ids
def test_a_runs_id_does_not_change_as_its_log_grows(provider, write):
    log = records(LOGS[provider])
    [before] = h.load(write("log", lines(log)))
    after, _ = h.load(write("log", lines([*log, {"messages": [user("Hi"), says("Hello.")]}])))
    assert (after.id, after.session_id) == (before.id, before.session_id)


@pytest.mark.parametrize("name", ["model_messages.json", "ui_messages.json"])
def test_the_vercel_ai_sdks_messages(name):
    [trace] = h.load(FIXTURES / "vercel" / name)
    assert (facts(trace), len(model_calls(trace))) == (WHOLE_RUN, 4)
    assert trace.tool_calls[2].error == "the fare service timed out"
    assert "tool_errors" not in trace.gaps


def test_messages_in_the_genai_conventions():
    def said(role, **part):
        return {"role": role, "parts": [part]}

    prompt = [
        said("user", type="text", content=QUESTION),
        said("assistant", type="tool_call", id="1", name="get_time", arguments={}),
        said("tool", type="tool_call_response", id="1", response="09:30"),
    ]
    reply = said("assistant", type="text", content=ANSWER) | {"finish_reason": "length"}
    for record in ([*prompt, reply], {"input": prompt, "output": [reply]}):
        [trace] = h.convert(record)
        assert facts(trace) == ("incomplete", QUESTION, ANSWER, [("get_time", {}, "ok", 0)], None)


def test_a_fine_tuning_example_lists_its_tools():
    tools = [{"type": "function", "function": {"name": name}} for name in ("pay", "book")]
    for listed in (tools, json.dumps(tools)):
        [trace] = h.convert({"messages": [user("Hi"), says("Hello.")], "tools": listed})
        assert trace.tools_offered == ["book", "pay"]
    assert h.convert([user("Hi"), says("Hello.")])[0].tools_offered is None


def test_only_a_batchs_output_is_priced_as_a_batch():
    reply = completion(says("Hi"))
    batched = {"custom_id": "a", "response": {"status_code": 200, "body": reply}}
    own = {"custom_id": "b", "messages": [user("Hi")], "response": reply}
    tiers = [model_calls(trace)[0].usage.price_context for trace in h.convert([batched, own])]
    assert tiers == [{"processing": "batch"}, None]


def test_what_is_billed_apart_reaches_the_model_call():
    [heard] = h.convert(completion(says("Hi"), prompt_tokens_details={"audio_tokens": 80}))
    usage = {"input_tokens": 9, "output_tokens": 1, "server_tool_use": {"web_search_requests": 3}}
    [searched] = h.convert(says("Hi") | {"stop_reason": "end_turn", "usage": usage})
    assert [model_calls(trace)[0].usage.billed for trace in (heard, searched)] == [
        {"input_audio_tokens": 80},
        {"web_searches": 3},
    ]


def test_replies_logged_as_bare_messages_are_chained():
    messages = [user("Book it."), asks("book"), result("book"), says("Booked.")]
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    log = [{"messages": messages[:n], "reply": messages[n], "usage": usage} for n in (1, 3)]
    [trace] = h.convert(log)
    assert (trace.output, len(trace.tool_calls), trace.total_tokens) == ("Booked.", 1, 220)


@pytest.mark.parametrize("ending", [{"error": "timed out"}, {"reply": asks("pay")}])
def test_a_transcript_keeps_the_calls_of_its_earlier_turns(ending):
    messages = [user("Book it."), asks("book"), result("book"), says("Booked."), user("Pay.")]
    [trace] = h.convert({"messages": messages} | ending)
    assert trace.tool_calls[0].name == "book"


def test_a_handoffs_instructions_are_kept_once():
    messages = [user("Go"), asks("a"), result("a"), asks("b"), result("b"), says("Done.")]
    log = [
        {
            "messages": [{"role": "system", "content": text}, *messages[:n]],
            "got": completion(messages[n]),
        }
        for n, text in ((1, "Triage."), (3, "Book."), (5, "Book."))
    ]
    [trace] = h.convert(log)
    assert [m.content for m in trace.messages if m.role == "system"] == ["Triage.", "Book."]


def test_only_some_models_go_on_from_the_words_that_a_prompt_ends_with():
    [trace] = h.convert(
        {"messages": [user("Go"), says("First.")], "got": completion(says("Next."))}
    )
    assert trace.output == "Next."


def test_responses_that_name_one_run_are_that_run():
    replies = [completion(asks("pay")), completion(says("Paid."))]
    [trace] = h.convert([{"run_id": "r", "response": reply} for reply in replies])
    assert (trace.id, len(trace.tool_calls), trace.total_tokens) == ("r", 1, 220)


def test_the_blocks_of_one_reply_may_have_lines_of_their_own(write):
    whole = records(LOGS["anthropic"])[1]["response"]
    blocks = [whole | {"content": [block]} for block in whole["content"]]
    [trace] = h.load(write("log", lines([user("Go"), *blocks])))
    assert (len(trace.tool_calls), len(model_calls(trace)), trace.total_tokens) == (2, 1, 344)


def test_several_responses_in_one_record_are_all_read():
    replies = [completion(asks("look")), completion(asks("pay"))]
    [trace] = h.convert({"run_id": "r", "responses": replies})
    assert [call.name for call in trace.tool_calls] == ["look", "pay"]


def test_a_field_named_answer_may_be_the_right_one_and_not_the_agents():
    [trace] = h.convert({"messages": [user("Sum?"), asks("add"), result("add")], "answer": "42"})
    assert trace.output is None


def test_a_line_with_an_error_stays_in_its_session():
    said = [user("Pay."), asks("pay"), result("pay"), says("Paid.")]
    rows = [{"session_id": "s", "message": message} for message in said]
    rows[1]["error"] = "slow"
    [trace] = h.convert(rows)
    assert ([call.name for call in trace.tool_calls], trace.status) == (["pay"], "ok")


def test_not_every_model_id_is_bedrocks():
    [trace] = h.convert({"modelId": "gpt-4.1", "messages": [user("Hi"), says("Hello.")]})
    assert [(call.provider, call.model) for call in model_calls(trace)] == [(None, "gpt-4.1")]


@pytest.mark.parametrize(
    ("reason", "status"), [("stop", "ok"), ("MAX_TOKENS", "incomplete"), ("ERROR", "error")]
)
def test_a_reply_that_is_a_lone_choice_keeps_its_finish_reason(reason, status):
    request = {"model": "m", "messages": [user("Hi")]}
    choice = {"finish_reason": reason, "message": says("Hel")}
    [trace] = h.convert({"request": request, "response": choice})
    assert trace.status == status
