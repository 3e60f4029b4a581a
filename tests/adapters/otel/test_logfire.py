"""Logfire's spans for OpenAI, Anthropic and the Agents SDK, old and current."""

import gzip
import json
import random

import pytest

import heeler
from heeler.plugin import Span, parse_json, translate
from helpers.traces import ROOT

LOGFIRE = ROOT / "fixtures" / "otel" / "logfire"
QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
CALLS = [
    ("get_time", {}, "ok"),
    ("search_flights", {"to": "LIS"}, "ok"),
    ("search_flights", {"to": "OPO"}, "error"),
    ("search_flights", {"to": "OPO"}, "ok"),
]


def each(pattern):
    paths = sorted(LOGFIRE.glob(pattern))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def calls(trace):
    return [(call.name, call.arguments, call.status) for call in trace.tool_calls]


def raw_spans(path):
    groups = json.loads(gzip.decompress(path.read_bytes()))["resourceSpans"]
    return [span for group in groups for scope in group["scopeSpans"] for span in scope["spans"]]


def export(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def translated(name, attributes):
    span = Span(id="a", kind="custom", name=name, attributes=attributes)
    translate(span)
    return span


def assert_standard(trace):
    assert (trace.status, trace.input, trace.output) == ("ok", QUESTION, ANSWER)
    assert calls(trace) == CALLS
    assert [call.iteration for call in trace.tool_calls] == [0, 1, 1, 2]
    assert trace.tool_calls[3].output == "DY1786, 164 euros"
    assert (trace.input_tokens, trace.output_tokens, trace.num_retries) == (1354, 154, 1)
    used = [span.usage for span in trace.spans if span.kind == "llm"]
    assert len(used) == 4
    assert trace.gaps.keys() <= {"cost", "tool_errors"}


@each("standard*")
def test_every_form_gives_the_same_run_and_a_stream_counts_once(path):
    [trace] = heeler.load(path)
    assert_standard(trace)
    assert ("tool_errors" in trace.gaps) == ("agents" not in path.name)


@each("standard_anthropic_v*")
def test_anthropic_s_input_gains_the_cache_once(path):
    [trace] = heeler.load(path)
    used = [span.usage for span in trace.spans if span.kind == "llm"]
    assert [(u.input_tokens, u.cache_read_tokens) for u in used[1:3]] == [(283, 128), (402, 256)]


@each("standard_chat_streamed*")
@pytest.mark.parametrize("seed", range(3))
def test_shuffling_splitting_and_repeating_change_nothing(write, path, seed):
    rng = random.Random(seed)
    spans = raw_spans(path)
    spans += rng.sample(spans, 4)
    rng.shuffle(spans)
    text = "\n".join(json.dumps(export(spans[start::3])) for start in range(3))
    [trace] = heeler.load(write("spans.jsonl", text))
    assert_standard(trace)


@each("standard_[ar]*s_[4v]*")
@pytest.mark.parametrize("has_message", [False, True])
def test_a_query_s_rows_have_native_json_and_may_have_no_template(path, has_message):
    replies = []
    tools = []
    for raw in raw_spans(path):
        values = {a["key"]: parse_json(*a["value"].values()) for a in raw["attributes"]}
        del values["logfire.msg_template"]
        span = translated(values["logfire.msg"] if has_message else "", values)
        if span.kind == "tool":
            tools.append(span.name)
        replies += span.output_messages or ()
        assert not span.gaps
    assert replies[-1].content == ANSWER
    assert tools == ([name for name, *_ in CALLS] if "agents" in path.name else [])


@each("unrecorded*")
def test_a_stream_that_logfire_kept_too_little_of_passes_no_check(path):
    [trace] = heeler.load(path)
    assert calls(trace) == CALLS
    assert trace.total_tokens is None
    assert heeler.AvoidedTools(["book_flight"]).score(trace).status == "inconclusive"


@each("hosted_tool*")
def test_a_provider_s_tool_is_a_call_or_else_a_gap(path):
    [trace] = heeler.load(path)
    recorded = ("anthropic" in path.name) == ("v2" in path.name)
    assert [call.name for call in trace.tool_calls] == (["web_search"] if recorded else [])
    assert ("steps" in trace.gaps, trace.output) == (not recorded, "No strikes.")


@each("*crash*")
def test_a_run_that_raised_keeps_what_it_had_done(path):
    [trace] = heeler.load(path)
    assert (trace.status, trace.output, trace.total_tokens) == ("error", None, 110)
    assert "scripted failure" in trace.error
    assert calls(trace) == CALLS[:1]


@each("agents_handoff*")
def test_a_handoff_is_a_call_and_no_error(path):
    [trace] = heeler.load(path)
    assert calls(trace) == [("transfer_to_scout", {}, "ok"), CALLS[1]]
    assert (trace.status, trace.output) == ("ok", "TP761, 129 euros.")


@pytest.mark.parametrize(("decision", "status"), [("granted", "ok"), ("denied", "denied")])
def test_a_call_that_waits_for_approval_has_not_run(decision, status):
    waiting, resumed = heeler.load(LOGFIRE / f"agents_approval_{decision}_6.2.0.json.gz")
    assert (waiting.status, [call.status for call in waiting.tool_calls]) == ("paused", ["pending"])
    assert calls(heeler.join([waiting, resumed])) == [("book_flight", {"flight": "TP761"}, status)]


@each("agents_no_content*")
def test_content_not_recorded(path):
    [trace] = heeler.load(path)
    assert calls(trace) == [(name, None, status) for name, _, status in CALLS]
    assert trace.gaps.keys() >= {"input", "output", "arguments", "results"}


@each("agents_scrubbed*")
def test_a_scrubbed_answer_is_unknown(path):
    [trace] = heeler.load(path)
    assert trace.output is None
    assert heeler.ForbiddenContent(["hunter2"]).score(trace).status == "inconclusive"


def test_templates_become_names_and_a_group_is_a_session():
    [plain] = heeler.load(LOGFIRE / "standard_chat_v2_6.2.0.json.gz")
    [agents] = heeler.load(LOGFIRE / "standard_agents_6.2.0.json.gz")
    assert (plain.name, agents.name) == ("Plan a trip for Ada", "Agent workflow")
    assert agents.session_id == "chat-7"
    assert not [span.name for span in plain.spans + agents.spans if "{" in span.name]


@pytest.mark.parametrize(
    ("attributes", "kind"),
    [
        ({"request_data": {"model": "e", "input": "text"}}, "embedding"),
        ({"request_data": {"messages": []}, "url": "/v1/messages/count_tokens"}, "api"),
        ({"request_data": {"messages": []}, "url": "/model/claude/invoke"}, "llm"),
    ],
)
def test_not_every_request_is_a_model_call(attributes, kind):
    assert translated("", attributes | {"async": False}).kind == kind


def test_a_reply_that_is_cut_off_may_hide_steps():
    attributes = {"async": False, "request_data": "{}", "response_data": '{"message": {"ro'}
    assert "cut off" in translated("", attributes).gaps["steps"]


def test_an_unknown_step_of_the_agents_sdk_is_a_gap():
    span = translated("OpenAI agents: {type} span", {"type": "shell", "gen_ai.system": "openai"})
    assert "'shell'" in span.gaps["steps"]


def test_a_user_s_span_with_a_like_name_is_no_tool_call():
    assert translated("Function: {name}", {"name": "parse"}).kind == "custom"
