"""Pydantic AI's spans in every instrumentation version, and under its rarer settings."""

import gzip
import json

import pytest

import heeler
from heeler.plugin import Event, Span, translate
from helpers.traces import ROOT

SPANS = ROOT / "fixtures" / "pydantic_ai" / "spans"
QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."


def each(pattern):
    paths = sorted(SPANS.glob(pattern))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def statuses(calls):
    return [(call.name, call.status) for call in calls]


def run_spans_only(path):
    export = json.loads(gzip.decompress(path.read_bytes()))
    for group in export["resourceSpans"]:
        for scope in group["scopeSpans"]:
            scope["spans"] = [span for span in scope["spans"] if not span.get("parentSpanId")]
    return heeler.convert(export)


@each("standard*")
def test_every_version_gives_the_same_run_and_the_root_s_usage_is_not_added(path):
    [trace] = heeler.load(path)
    assert (trace.status, trace.input, trace.output) == ("ok", QUESTION, ANSWER)
    assert [(call.name, call.arguments, call.status) for call in trace.tool_calls] == [
        ("get_time", {}, "ok"),
        ("search_flights", {"to": "LIS"}, "ok"),
        ("search_flights", {"to": "OPO"}, "error"),
        ("search_flights", {"to": "OPO"}, "ok"),
    ]
    assert trace.tool_calls[3].output == "DY1786, 164 euros"
    assert "the fare service timed out" in trace.tool_calls[2].error
    assert (trace.input_tokens, trace.output_tokens, trace.num_retries) == (1354, 154, 1)
    assert "".join(message.role[0] for message in trace.messages) == "suatattata"
    assert trace.gaps.keys() <= {"cost"}


@each("structured*")
def test_structured_output_is_an_answer_and_no_tool_call(path):
    [trace] = heeler.load(path)
    assert json.loads(trace.output) == {"flight": "TP761", "euros": 129}
    assert (trace.status, statuses(trace.tool_calls)) == ("ok", [("search_flights", "ok")])
    assert "steps" not in trace.gaps


def test_an_output_function_is_no_tool_call():
    [trace] = heeler.load(SPANS / "output_function.json.gz")
    assert trace.output == "TP761 for 129 euros"
    assert statuses(trace.tool_calls) == [("search_flights", "ok")]


@each("two_turns*")
@pytest.mark.parametrize("read", [heeler.load, run_spans_only])
def test_replayed_history_is_never_counted(path, read):
    first, second = read(path)
    assert statuses(first.tool_calls) == statuses(second.history) == [("search_flights", "ok")]
    assert (second.input, second.output) == ("And what time is it now?", "It is 09:30.")
    assert (statuses(second.tool_calls), second.total_tokens) == ([("get_time", "ok")], 220)


@pytest.mark.parametrize("name", ["standard_0.2.20", "standard_v6"])
def test_a_lone_run_span_lists_every_call(name):
    [trace] = run_spans_only(SPANS / f"{name}.json.gz")
    assert (len(trace.tool_calls), trace.output) == (4, ANSWER)
    assert heeler.AvoidedTools(["book_flight"]).score(trace).status == "pass"
    assert not any("heeler" in key for key in trace.metadata)


@pytest.mark.parametrize("messages", ["[]", '[{"role": "user", "parts": [{"ty'])
def test_a_lone_run_span_without_its_messages_does_not(messages):
    attributes = {"pydantic_ai.all_messages": messages, "final_result": ANSWER}
    [trace] = heeler.convert(
        [{"trace_id": "a" * 32, "span_id": "b" * 16, "attributes": attributes}]
    )
    assert "steps" in trace.gaps


def test_a_resumed_run_s_span_says_which_messages_are_new():
    _, resumed = run_spans_only(SPANS.parent / "approval_denied.json.gz")
    assert (resumed.tool_calls, resumed.output) == ([], "I did not book it.")
    assert statuses(resumed.history) == [("book_flight", "denied")]


@each("unknown_tool*")
def test_a_failure_that_only_the_result_s_words_show(path):
    [trace] = heeler.load(path)
    assert statuses(trace.tool_calls) == [("cancel_flight", "error")]


@each("crash*")
def test_a_run_that_raised_keeps_what_it_had_done(path):
    [trace] = heeler.load(path)
    assert (trace.status, trace.output, trace.total_tokens) == ("error", None, 110)
    assert statuses(trace.tool_calls) == [("get_time", "ok")]


def test_content_not_recorded():
    [trace] = heeler.load(SPANS / "no_content_1.0.0.json.gz")
    assert [call.status for call in trace.tool_calls] == ["ok", "ok", "error", "ok"]
    assert trace.gaps.keys() == {"input", "output", "arguments", "results"}


EVENTS = [
    {"role": "user", "content": ["Which seat?", {"kind": "binary", "binary_content": "AAAA"}]},
    {
        "index": 0,
        "message": {
            "role": "assistant",
            "content": [{"kind": "thinking", "text": "Hmm."}, {"kind": "text", "text": "12A"}],
        },
    },
]


@pytest.mark.parametrize("logged", [False, True])
def test_events_as_native_json_or_as_log_records(logged):
    span = Span(id="a", kind="custom", name="")
    span.attributes = {"gen_ai.operation.name": "chat", "model_request_parameters": {}}
    if logged:
        span.events = list(map(Event, ["gen_ai.user.message", "gen_ai.choice"], EVENTS))
    else:
        span.attributes["events"] = EVENTS
    assert translate(span)
    [question] = span.input_messages
    [reply] = span.output_messages
    assert question.content.startswith("Which seat?")
    assert "AAAA" not in question.content
    assert (reply.content, reply.thinking, span.gaps) == ("12A", "Hmm.", {})


@pytest.mark.parametrize("key", ["events", "all_messages_events", "pydantic_ai.all_messages"])
def test_messages_that_are_cut_off_may_hide_steps(key):
    attributes = {"gen_ai.operation.name": "chat", "model_request_parameters": "{}"}
    span = Span(id="a", kind="custom", name="", attributes=attributes | {key: '[{"role": "us'})
    assert translate(span)
    assert "cut off" in span.gaps["steps"]


def test_a_langchain_span_that_logfire_gave_the_same_attribute_is_no_run():
    attributes = {"openinference.span.kind": "LLM", "all_messages_events": "[]"}
    span = Span(id="a", kind="custom", name="ChatOpenAI", attributes=attributes)
    assert translate(span)
    assert span.kind == "llm"
