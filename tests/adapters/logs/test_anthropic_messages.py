"""Anthropic's Messages API, as fixtures/recorder/anthropic_runs.py logged it and as users do."""

import json
import random
from pathlib import Path

import pytest

import heeler

API = Path(__file__).parents[3] / "fixtures/anthropic/api"
QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
STANDARD = [
    ("get_time", {}, "ok", 0),
    ("search_flights", {"to": "LIS"}, "ok", 1),
    ("search_flights", {"to": "OPO"}, "error", 1),
    ("search_flights", {"to": "OPO"}, "ok", 2),
]
ASK = {"role": "user", "content": QUESTION}


def records(name):
    return [json.loads(line) for line in (API / name).read_text().splitlines()]


def calls(trace):
    return [(call.name, call.arguments, call.status, call.iteration) for call in trace.tool_calls]


def response(*content, stop="end_turn", **usage):
    usage = {"input_tokens": 10, "output_tokens": 5} | usage
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
    return {"role": "assistant", "content": blocks, "stop_reason": stop, "usage": usage}


def use(name, call_id="t1"):
    return {"type": "tool_use", "id": call_id, "name": name, "input": {}}


def result(content, call_id="t1"):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return {"role": "user", "content": [block]}


@pytest.fixture
def load(write):
    def load_lines(*files):
        for index, lines in enumerate(files):
            texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
            write(f"logs/{index}.jsonl", "\n".join(texts))
        return heeler.load(*(f"logs/{index}.jsonl" for index in range(len(files))))

    return load_lines


@pytest.mark.parametrize(
    "name", ["standard_exchanges.jsonl", "thread_exchanges.jsonl", "standard_messages.json"]
)
def test_a_tool_loop_is_one_run(name):
    [trace] = heeler.load(API / name)
    assert (trace.status, trace.input, trace.output) == ("ok", QUESTION, ANSWER)
    assert calls(trace) == STANDARD
    assert trace.tool_calls[1].output == "TP761, 129 euros"
    assert [m.thinking for m in trace.messages if m.thinking] == ["Both cities need a search."]
    assert "steps" not in trace.gaps


@pytest.mark.parametrize("name", ["standard_exchanges.jsonl", "thread_exchanges.jsonl"])
def test_cache_counts_left_out_of_the_input_are_added_once(name):
    [trace] = heeler.load(API / name)
    assert (trace.input_tokens, trace.output_tokens) == (1354, 154)
    usages = [span.usage for span in trace.spans if span.kind == "llm"]
    assert [(u.input_tokens, u.cache_read_tokens, u.cache_write_tokens) for u in usages[:2]] == [
        (211, 0, 128),
        (283, 128, 0),
    ]


def test_compaction_is_billed_though_the_totals_leave_it_out():
    steps = [
        {"type": "compaction", "input_tokens": 900, "output_tokens": 70},
        {"type": "message", "input_tokens": 10, "output_tokens": 5},
    ]
    [trace] = heeler.convert(response("Done.", iterations=steps))
    assert (trace.input_tokens, trace.output_tokens) == (910, 75)


@pytest.mark.parametrize("name", ["standard", "thread", "hosted", "crash"])
@pytest.mark.parametrize("seed", range(5))
def test_shuffling_splitting_and_repeating_changes_nothing(load, name, seed):
    lines = records(f"{name}_exchanges.jsonl")
    [expected] = load(lines)
    chance = random.Random(seed)
    mixed = [*lines, lines[0]]
    chance.shuffle(mixed)
    cut = chance.randrange(1, len(mixed))
    assert list(load(mixed[:cut], mixed[cut:])) == [expected]


def test_runs_of_one_question_that_were_logged_interleaved_stay_apart(load):
    first = records("standard_exchanges.jsonl")
    second = [json.dumps(line).replace("toolu_", "other_").replace("msg_", "m_") for line in first]
    traces = load([line for pair in zip(first, second, strict=True) for line in pair])
    assert [(calls(trace), trace.input_tokens) for trace in traces] == [(STANDARD, 1354)] * 2


def test_call_ids_that_restart_each_round_lose_no_call(load):
    asks = response(use("poll"), stop="tool_use")
    messages = [ASK]
    lines = []
    for reply in (asks, asks, response("Ready.")):
        lines.append({"messages": messages, "response": reply})
        messages = [*messages, reply, result(f"round {len(lines)}")]
    [trace] = load(lines)
    assert [call.output for call in trace.tool_calls] == ["round 1", "round 2"]
    assert trace.total_tokens == 45


def test_requests_and_responses_may_have_lines_of_their_own(load):
    exchanges = records("standard_exchanges.jsonl")
    [trace] = load([{"body": line[half]} for line in exchanges for half in ("request", "response")])
    assert (calls(trace), trace.input, trace.input_tokens) == (STANDARD, QUESTION, 1354)


def test_the_last_exchange_alone_has_every_call_and_unknown_usage():
    [trace] = heeler.convert(records("standard_exchanges.jsonl")[-1])
    assert (calls(trace), trace.output, trace.total_tokens) == (STANDARD, ANSWER, None)


def test_a_thread_without_its_start_lacks_steps(load):
    [trace] = load(records("thread_exchanges.jsonl")[2:])
    assert "middle of a thread" in trace.gaps["steps"]


def test_a_failed_request_ends_the_run_unless_it_is_retried(load):
    [crashed] = heeler.load(API / "crash_exchanges.jsonl")
    assert crashed.status == "error"
    assert crashed.error == "invalid_request_error: the prompt is too long"
    assert (calls(crashed), crashed.output) == (STANDARD[:1], None)
    lines = records("crash_exchanges.jsonl")
    [retried] = load([*lines, lines[-1] | {"response": response("It is 09:30.")}])
    assert (retried.status, retried.output, retried.num_retries) == ("ok", "It is 09:30.", 1)


@pytest.mark.parametrize("name", ["hosted_exchanges.jsonl", "hosted_messages.json"])
def test_hosted_tools_have_outcomes_documents_and_citations(name):
    [trace] = heeler.load(API / name)
    assert [(call.name, call.status) for call in trace.tool_calls] == [
        ("web_search", "ok"),
        ("web_search", "error"),
        ("web_fetch", "ok"),
        ("bash_code_execution", "error"),
        ("count_seats", "error"),
    ]
    page = "https://fares.example/tp761"
    quote = "TP761 costs 129 euros."
    assert [(doc.id, doc.content) for doc in trace.documents] == [(page, None), (page, quote)]
    assert trace.citations == [heeler.Citation(page, quote)]
    assert (trace.status, trace.output) == ("ok", ANSWER)
    assert "encrypted" not in trace.tool_calls[0].output
    assert trace.gaps.keys().isdisjoint({"steps", "tool_errors"})


@pytest.mark.parametrize("stop", ["max_tokens", "pause_turn", "model_context_window_exceeded"])
def test_a_reply_that_stopped_short_is_incomplete(stop):
    [trace] = heeler.convert(response("The cheapest", stop=stop))
    assert trace.status == "incomplete"


def test_a_prefill_is_the_start_of_the_answer():
    prompt = [ASK, {"role": "assistant", "content": '{"flight":'}]
    [trace] = heeler.convert({"messages": prompt, "response": response('"TP761"}')})
    assert (trace.output, trace.total_tokens) == ('{"flight":"TP761"}', 15)


def test_a_result_with_no_flag_is_judged_by_its_words():
    [trace] = heeler.convert([ASK, response(use("book")), result("Error: sold out")])
    assert (trace.tool_calls[0].status, "tool_errors" in trace.gaps) == ("error", True)


def test_a_base64_image_becomes_a_placeholder():
    image = {"type": "image", "source": {"type": "base64", "data": "QUJD" * 1000}}
    asked = {"role": "user", "content": [image, {"type": "text", "text": QUESTION}]}
    [trace] = heeler.convert([asked, response(use("look")), result([image])])
    assert (trace.input, trace.tool_calls[0].output) == (QUESTION, "(an image)")


def test_an_unknown_kind_of_block_is_flagged():
    [trace] = heeler.convert(response({"type": "teleport"}, "Done."))
    assert "'teleport'" in trace.gaps["steps"]


def test_stream_events_give_parallel_calls_and_the_last_usage():
    [trace] = heeler.load(API / "stream_events.jsonl")
    assert [call.arguments for call in trace.tool_calls] == [{"to": "LIS"}, {"to": "OPO"}]
    assert (trace.input_tokens, trace.output_tokens) == (283, 61)


def test_the_stream_helpers_own_events_add_nothing():
    [trace] = heeler.load(API / "stream_helper_events.jsonl")
    assert (trace.output, len(trace.citations), trace.output_tokens) == (ANSWER, 1, 10)


def test_a_stream_may_be_logged_as_the_server_sent_it():
    events = records("stream_events.jsonl")
    sent = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    [trace] = heeler.convert({"request": {"messages": [ASK]}, "response": sent})
    assert (trace.input, len(trace.tool_calls), trace.output_tokens) == (QUESTION, 2, 61)


def test_a_cut_off_stream_keeps_malformed_arguments_and_has_no_usage(load):
    [trace] = load(records("stream_events.jsonl")[:-4])
    assert (trace.tool_calls[1].arguments, trace.tool_calls[1].raw_arguments) == (None, '{"to":')
    assert (trace.status, trace.output_tokens, "steps" in trace.gaps) == ("incomplete", None, True)


def test_a_stream_that_fails_is_an_error(load):
    failure = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    [trace] = load([*records("stream_events.jsonl")[:3], failure])
    assert (trace.status, trace.error) == ("error", "overloaded_error: Overloaded")


def test_batch_results_find_their_requests():
    bags, booking = heeler.load(API / "batch_results.jsonl", API / "batch_requests.jsonl")
    assert (bags.id, bags.input) == ("bags", "How heavy may my cabin bag be?")
    assert (bags.output, bags.total_tokens) == ("A cabin bag may weigh up to 8 kg.", 110)
    assert (booking.id, booking.status) == ("booking", "error")
    [expired] = heeler.convert({"custom_id": "late", "result": {"type": "expired"}})
    assert (expired.id, expired.status) == ("late", "error")


def test_a_wrapper_gives_its_fields_as_metadata():
    [messages] = records("standard_messages.json")
    [trace] = heeler.convert({"run_id": "r1", "user": "u7", "log": {"history": messages}})
    assert (trace.id, trace.metadata["user"], calls(trace)) == ("r1", "u7", STANDARD)


def test_a_response_beside_the_finished_transcript_is_not_a_second_reply():
    transcript = [ASK, {"role": "assistant", "content": ANSWER}]
    [trace] = heeler.convert({"messages": transcript, "final": response(ANSWER)})
    assert ([m.role for m in trace.messages], trace.total_tokens) == (["user", "assistant"], 15)


def test_messages_one_to_a_line_are_gathered_by_session(load):
    [messages] = records("standard_messages.json")
    traces = load([{"session_id": key, "message": m} for m in messages for key in ("s1", "s2")])
    assert [(t.session_id, calls(t)) for t in traces] == [("s1", STANDARD), ("s2", STANDARD)]


def test_responses_with_no_prompts_are_separate_runs(load):
    assert [trace.output for trace in load([response("One."), response("Two.")])] == [
        "One.",
        "Two.",
    ]


def test_a_bad_record_costs_only_itself(load):
    [messages] = records("standard_messages.json")
    traces = load([messages, [ASK, response({"type": "tool_use"})], {"what": [1]}, messages])
    for trace in (next(traces), next(traces)):
        assert (calls(trace), "steps" in trace.gaps) == (STANDARD, False)
    with pytest.raises(
        heeler.HeelerError, match=r"(?s):2: a tool_use block has no name.*:3: it has"
    ):
        next(traces)


def test_a_cut_off_line_flags_the_conversation_that_it_was_of(load):
    [messages] = records("standard_messages.json")
    traces = load([*messages[:3], json.dumps(messages[3])[:40], *messages[5:]])
    assert "could not be read" in next(traces).gaps["steps"]


def test_openais_messages_with_anthropics_cache_marks_are_not_claimed():
    marked = {"type": "text", "text": QUESTION, "cache_control": {"type": "ephemeral"}}
    call = {"id": "c1", "type": "function", "function": {"name": "get_time", "arguments": "{}"}}
    asks = {"role": "assistant", "content": None, "tool_calls": [call]}
    [trace] = heeler.convert([{"role": "user", "content": [marked]}, asks])
    assert [call.name for call in trace.tool_calls] == ["get_time"]
