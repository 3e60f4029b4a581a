"""Gemini's logs. fixtures/recorder/gemini_logs_runs.py made the files."""

import random

import pytest

import heeler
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

EXCHANGES = records("gemini/exchanges.jsonl")
ASKED = EXCHANGES[0]["request"]
ANSWERED = EXCHANGES[-1]["response"]


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("exchanges.jsonl", 1508),
        ("history.json", None),
        ("streamed_history.json", None),
        ("automatic_response.json", None),
        ("automatic_chunks.jsonl", None),
    ],
)
def test_every_form_gives_the_same_run(name, tokens):
    [trace] = h.load(path := FIXTURES / "gemini" / name)
    assert (facts(trace), trace.total_tokens) == (WHOLE_RUN, tokens)
    assert (len(model_calls(trace)), trace.tool_calls[1].output) == (4, "TP761, 129 euros")
    assert format_of(path) == "gemini"


def test_a_request_gives_its_instructions_and_tools():
    [trace] = h.convert(EXCHANGES)
    assert [m.content for m in trace.messages if m.role == "system"] == [
        "You plan trips. Use the tools, and be brief."
    ]
    assert (trace.tools_offered, trace.output_tokens) == (TOOLS, 154)


@pytest.mark.parametrize("seed", range(5))
def test_calls_with_no_ids_chain_in_any_order(seed):
    mixed = random.Random(seed).sample(EXCHANGES, 4)
    assert h.convert(mixed) == h.convert(EXCHANGES)


def test_each_streamed_reply_of_a_chat_is_one_model_call():
    traces = list(h.load(FIXTURES / "gemini/chat_chunks.jsonl"))
    assert sorted((t.total_tokens, len(t.tool_calls)) for t in traces) == [
        (223, 1),
        (344, 2),
        (435, 1),
        (506, 0),
    ]
    assert [trace.output for trace in traces if trace.output] == [ANSWER]


def test_two_streams_whose_tools_the_sdk_ran_stay_apart(write):
    path = write("log.jsonl", lines(records("gemini/automatic_chunks.jsonl") * 2))
    assert list(map(facts, h.load(path))) == [WHOLE_RUN] * 2


def test_a_stream_that_is_cut_off_may_have_called_tools():
    [trace] = h.convert(records("gemini/chat_chunks.jsonl")[1:2])
    assert (trace.status, "steps" in trace.gaps) == ("incomplete", True)


@pytest.mark.parametrize("asked", [{"prompt": QUESTION}, {"request": ASKED}, {}])
def test_a_response_whose_tools_the_sdk_ran_may_be_in_a_record(asked):
    [response] = records("gemini/automatic_response.json")
    [trace] = h.convert(asked | {"response": response})
    assert facts(trace) == WHOLE_RUN


@pytest.mark.parametrize(
    "contents",
    [
        QUESTION,
        [QUESTION],
        [{"text": QUESTION}],
        [{"parts": [{"text": QUESTION}]}],
        {"role": "user", "parts": [{"text": QUESTION}]},
    ],
)
def test_contents_may_be_as_the_sdk_takes_them(contents):
    [trace] = h.convert({"model": "gemini-2.5-flash", "contents": contents, "response": ANSWERED})
    assert facts(trace) == ("ok", QUESTION, ANSWER, [], None)


def test_requests_and_responses_may_have_lines_of_their_own(write):
    path = write("log.jsonl", lines(half for line in EXCHANGES for half in line.values()))
    assert [(facts(t), t.total_tokens) for t in h.load(path)] == [(WHOLE_RUN, 1508)]


def test_the_files_of_a_batch_are_joined(write, tmp_path):
    write("batch/in.jsonl", lines({"key": key, "request": ASKED} for key in "ab"))
    failed = {"key": "b", "error": {"code": 3, "message": "too long"}}
    write("batch/out.jsonl", lines([{"key": "a", "response": ANSWERED}, failed]))
    a, b = h.load(tmp_path / "batch")
    assert [(t.id, t.input, t.output, t.error) for t in (a, b)] == [
        ("a", QUESTION, ANSWER, None),
        ("b", QUESTION, None, "too long"),
    ]
    assert model_calls(a)[0].usage.price_context == {"processing": "batch"}


def test_vertexs_batch_output_has_each_request():
    row = {"processed_time": "2026-10-01T09:30:00Z", "request": ASKED}
    done, failed = h.convert(
        [
            row | {"status": "", "response": ANSWERED},
            row | {"status": "Bad Request", "response": {}},
        ]
    )
    assert (done.output, failed.status, failed.error) == (ANSWER, "error", "Bad Request")
    assert model_calls(done)[0].usage.price_context == {"processing": "batch"}


def test_a_batch_job_may_hold_its_results():
    found = [(t.id, t.output, t.error) for t in h.load(FIXTURES / "gemini/batch_job.json")]
    assert found == [("fares", ANSWER, None), ("bags", None, "the prompt is too long")]


def test_a_reply_that_the_sdk_did_not_answer_is_not_part_of_the_next(write):
    [automatic] = records("gemini/automatic_response.json")
    path = write("log.jsonl", lines([EXCHANGES[0]["response"], automatic]))
    assert sorted(len(trace.tool_calls) for trace in h.load(path)) == [1, 4]


def test_a_stream_may_be_cut_off_after_the_sdk_has_run_tools():
    [trace] = h.convert(records("gemini/automatic_chunks.jsonl")[:-1])
    assert (trace.status, len(trace.tool_calls), "steps" in trace.gaps) == ("incomplete", 4, True)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_several_candidates_leave_the_answer_and_the_calls_in_doubt(is_streamed):
    parts = [{"text": "Hello."}, {"functionCall": {"name": "delete_user", "args": {}}}]
    candidates = [
        {"index": index, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        for index, part in enumerate(parts)
    ]
    pieces = [{"candidates": [candidate]} for candidate in candidates]
    request = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
    response = pieces if is_streamed else {"candidates": candidates}
    [trace] = heeler.convert({"request": request, "response": response})
    assert trace.output == "Hello."
    assert all("several choices" in trace.gaps[gap] for gap in ("output", "steps"))
