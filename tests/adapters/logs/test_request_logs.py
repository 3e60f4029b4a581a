"""Chats that are spread over many records: streams, logs of requests, and batches."""

import json
import random
from itertools import chain, zip_longest

import pytest

import heeler as h
from helpers.traces import ROOT, asks, completion, result, says, user

FIXTURES = ROOT / "fixtures/openai"
BOOKING = [user("Book it."), asks("book", to="Rome"), result("book", "AZ1"), says("Booked.")]


def log(name):
    return [json.loads(line) for line in (FIXTURES / name).read_text().splitlines()]


def lines(records, prefix=""):
    return "".join(f"{prefix}{json.dumps(record)}\n" for record in records)


def sent(chunks):
    return lines(chunks, "data: ").replace("\n", "\n\n") + "data: [DONE]\n\n"


def facts(trace):
    calls = [(c.name, c.arguments, c.status, c.iteration) for c in trace.tool_calls]
    return trace.status, trace.output, trace.total_tokens, calls, "steps" in trace.gaps


def exchange(messages, reply):
    return {"request": {"messages": messages}, "response": completion(reply)}


STREAMED = log("exports/chat_streams.jsonl")
STREAMS = [record["chunks"] for record in STREAMED]
LAYOUTS = {
    "lines": lambda streams: lines(chain(*streams)),
    "array": lambda streams: json.dumps(list(chain(*streams)), indent=1),
    "arrays": lines,
    "sse": lambda streams: "".join(map(sent, streams)),
    "interleaved": lambda streams: lines(filter(None, chain(*zip_longest(*streams)))),
    "wrapped": lambda streams: lines({"at": 1, "chunk": chunk} for chunk in chain(*streams)),
    "one id": lambda streams: lines(chunk | {"id": "x"} for chunk in chain(*streams)),
    "no id": lambda streams: lines(chunk | {"id": ""} for chunk in chain(*streams)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_usage_in_last_chunk_and_parallel_calls(layout, write):
    traces = sorted(h.load(write("log", LAYOUTS[layout](STREAMS))), key=lambda t: t.total_tokens)
    assert [trace.total_tokens for trace in traces] == [223, 344, 435, 506]
    assert [call.arguments for call in traces[1].tool_calls] == [{"to": "LIS"}, {"to": "OPO"}]
    assert traces[3].output == "The cheapest is TP761 to Lisbon, at 129 euros."
    assert not any("steps" in trace.gaps for trace in traces)


def test_stream_without_usage():
    [trace] = h.convert(STREAMS[3][:-1])
    assert (trace.status, h.UnderTokenLimit(999).score(trace).status) == ("ok", "inconclusive")


def test_events_of_several_responses(write):
    path = write("log", (FIXTURES / "exports/responses_events.txt").read_text() * 2)
    asked = ("incomplete", None, 223, [("get_time", {}, "requested", 0)], False)
    assert list(map(facts, h.load(path))) == [asked, asked]


def test_a_stream_that_is_cut_off_may_have_called_tools():
    [trace] = h.convert(STREAMS[1][:3])
    assert (trace.status, "steps" in trace.gaps) == ("incomplete", True)


def test_an_error_in_mid_stream():
    [trace] = h.convert([*STREAMS[3][:2], {"error": {"message": "overloaded"}}])
    assert (trace.status, trace.error) == ("error", "overloaded")


def test_a_lost_chunk_is_a_gap(write):
    text = lines(STREAMS[1][:3]) + '{"id": "chatc\n' + lines(STREAMS[1][5:])
    [trace] = h.load(write("log", text), skip_bad=True)
    assert "log:4" in trace.gaps["steps"]


def test_the_older_completions_api():
    def text(words, reason):
        return {"id": "c", "object": "text_completion", "choices": [{"text": words} | reason]}

    [streamed] = h.convert([text("Ro", {}), text("me", {"finish_reason": "stop"})])
    [logged] = h.convert({"prompt": "Where?", "response": text("Rome", {"finish_reason": "stop"})})
    assert (streamed.output, logged.input, logged.output) == ("Rome", "Where?", "Rome")


@pytest.mark.parametrize(
    "records",
    [
        [{"request": r["request"], "response": sent(r["chunks"])} for r in STREAMED],
        [line for r in STREAMED for line in (r["request"], *r["chunks"])],
        [half for r in log("requests.jsonl") for half in r.values()],
        [
            {"request_id": n, "body": r[half]}
            for half in ("request", "response")
            for n, r in enumerate(log("requests.jsonl"))
        ],
        [{"task": 1, "calls": log("requests.jsonl")}],
    ],
    ids=["sse text", "request then chunks", "alternate lines", "request ids", "nested"],
)
def test_requests_meet_their_replies(records, write):
    [whole] = h.load(FIXTURES / "requests.jsonl")
    assert list(map(facts, h.load(write("log", lines(records))))) == [facts(whole)]


def test_a_reply_is_not_given_to_one_of_two_open_requests():
    requests = [{"model": "m", "messages": [user(text)]} for text in "ab"]
    traces = h.convert([*requests, completion(says("A")), completion(says("B"))])
    assert [(t.input, t.output) for t in traces] == [
        ("a", None),
        ("b", None),
        (None, "A"),
        (None, "B"),
    ]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "name", ["requests", "exports/responses_chained", "exports/responses_replayed"]
)
def test_the_order_and_the_files_of_exchanges_change_nothing(name, seed, write, tmp_path):
    records = log(f"{name}.jsonl")
    [whole] = h.convert(records)
    random.Random(seed).shuffle(records)
    for number, record in enumerate(records):
        write(f"log/{number}.json", json.dumps(record))
    [trace] = h.load(tmp_path / "log")
    assert facts(trace) == facts(whole)
    assert [(m.role, m.content) for m in trace.messages] == [
        (m.role, m.content) for m in whole.messages
    ]


def test_a_transcript_is_not_the_request_of_the_next_line():
    transcript, _ = h.convert([{"messages": [*BOOKING, user("Bye.")]}, completion(says("Hi"))])
    assert [call.name for call in transcript.tool_calls] == ["book"]


def test_a_history_that_is_trimmed_still_chains():
    earlier = [user("Hi"), says("Hello.")]
    records = [exchange([*earlier, BOOKING[0]], BOOKING[1]), exchange(BOOKING[:3], BOOKING[3])]
    [trace] = h.convert(records)
    assert facts(trace) == ("ok", "Booked.", 220, [("book", {"to": "Rome"}, "ok", 0)], False)


def test_restarted_call_ids_and_a_long_loop_keep_each_message_once():
    messages = [user("Poll.")]
    records = []
    for _ in range(30):
        records.append(exchange(list(messages), asks("poll")))
        messages += [asks("poll"), result("poll", "pending")]
    [trace] = h.convert([*records, exchange(messages, says("Not yet."))])
    assert [call.status for call in trace.tool_calls] == ["ok"] * 30
    assert sum(len(span.input_messages or ()) for span in trace.spans) == 31


def test_turns_share_a_session_and_other_conversations_do_not():
    records = [
        exchange([user("Hi")], says("Hello.")),
        exchange([user("Yo")], says("Hello.")),
        exchange([user("Hi"), says("Hello."), user("Bye")], says("Bye.")),
    ]
    first, other, second = (trace.session_id for trace in h.convert(records))
    assert first == second != other


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        ('{"messages": [{"role": "us', "not valid JSON"),
        ('{"colour": "red"}', "no chat messages"),
        (json.dumps({"messages": [user("Go"), {**says(None), "tool_calls": [{}]}]}), "has no name"),
    ],
)
def test_a_bad_record_costs_only_itself(bad, why, write):
    transcript = json.dumps({"messages": BOOKING})
    path = write("log.jsonl", "\n".join([transcript, bad, transcript]))
    with pytest.raises(h.HeelerError, match=f"log.jsonl:2: .*{why}"):
        list(h.load(path))
    found = [(t.output, "steps" in t.gaps) for t in h.load(path, skip_bad=True)]
    assert found == [("Booked.", False)] * 2


def test_transcripts_are_given_before_the_file_has_been_read(write):
    path = write("log.jsonl", lines([{"messages": BOOKING, "padding": "x" * 8000}] * 200))
    traces = h.load(path)
    next(traces)
    with path.open("a") as file:
        file.write(lines([{"messages": [user("Late."), says("Yes.")]}]))
    assert list(traces)[-1].input == "Late."


def batch_request(key, text):
    body = {"model": "m", "input": text} if key == "r" else {"messages": [user(text)]}
    return {"custom_id": key, "method": "POST", "url": "/v1/any", "body": body}


def batch_reply(key, body, status=200):
    return {"id": "batch_req", "custom_id": key, "response": {"status_code": status, "body": body}}


def test_the_files_of_a_batch_are_joined(write, tmp_path):
    write("batch/in.jsonl", lines(batch_request(key, f"ask {key}") for key in "crfx"))
    response = {"object": "response", "output": [says("R")]}
    write(
        "batch/done.jsonl",
        lines([batch_reply("r", response), batch_reply("c", completion(says("C")))]),
    )
    expired = {"custom_id": "x", "response": None, "error": {"message": "expired"}}
    write("batch/errors.jsonl", lines([batch_reply("f", {}, 500), expired]))
    assert {t.id: (t.input, t.output, t.error) for t in h.load(tmp_path / "batch")} == {
        "c": ("ask c", "C", None),
        "r": ("ask r", "R", None),
        "f": ("ask f", None, "HTTP status 500"),
        "x": ("ask x", None, "expired"),
    }


def test_a_custom_id_that_two_batches_use_joins_nothing(write, tmp_path):
    for name in "ab":
        write(f"batch/{name}.jsonl", lines([batch_request("1", name)]))
    write("batch/out.jsonl", lines([batch_reply("1", completion(says("B")))]))
    found = [(trace.input, trace.output) for trace in h.load(tmp_path / "batch")]
    assert found == [("a", None), ("b", None), (None, "B")]


def test_a_preference_example_is_its_preferred_answer():
    outputs = {"preferred_output": [says("Rome.")], "non_preferred_output": [asks("guess")]}
    [trace] = h.convert({"input": {"messages": [user("Where?")]}, **outputs})
    assert (trace.input, trace.output, trace.tool_calls) == ("Where?", "Rome.", [])
    assert "guess" in trace.metadata["non_preferred_output"]
