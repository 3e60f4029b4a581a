"""However a run's spans are split and ordered, the store ends with the trace of one import."""

import random
from copy import deepcopy
from itertools import pairwise

import pytest

import heeler
from heeler._assembly.assemble import assemble
from heeler.plugin import Run, Span
from heeler_monitor._store.receiving import receive
from helpers.stored_runs import entries, one_request_per_span, recorded, together

RUNS = [
    "logfire/standard_chat_streamed_v1_4.0.0",
    "logfire/standard_chat_streamed_v2_6.2.0",
    "logfire/standard_responses_streamed_v1_6.2.0",
    "logfire/standard_anthropic_streamed_v1_6.2.0",
    "logfire/standard_anthropic_streamed_v2_6.2.0",
    "logfire/unrecorded_anthropic_streamed_v1_4.0.0",
    "logfire/standard_agents_chat_streamed_6.2.0",
    "langchain_standard",
    "langchain_no_content",
    "llamaindex_no_content",
]


def span_of(request):
    return request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]


def assert_any_parts_add_up(store, database, requests, seeds):
    """Each part is imported or posted, and some spans come twice."""
    for seed in seeds:
        rng = random.Random(seed)
        spans = deepcopy(requests)
        for request in spans:
            span_of(request)["traceId"] = f"{seed + 1:032x}"
        [whole] = heeler.convert(together(spans))
        spans += rng.sample(spans, seed % 3)
        rng.shuffle(spans)
        cuts = sorted(rng.sample(range(1, len(spans)), rng.randint(1, 4)))
        for start, end in pairwise([0, *cuts, len(spans)]):
            part = together(spans[start:end])
            if seed % 2 and rng.random() < 0.5:
                receive(database, entries(part))
            else:
                store.save(heeler.convert(part))
        assert store.get_trace(whole.id) == whole, seed


@pytest.mark.parametrize("name", RUNS)
def test_shuffled_parts_give_the_trace_of_one_import(store, database, name):
    assert_any_parts_add_up(store, database, one_request_per_span(recorded(name)), range(6))


@pytest.mark.parametrize("name", ["langchain_sub_agent", "llamaindex_sub_agent"])
def test_the_parts_of_a_distributed_trace_have_one_root(store, database, name):
    requests = one_request_per_span(recorded(name))
    parents = {span_of(request).get("parentSpanId") for request in requests}
    for span in map(span_of, requests):
        if span["spanId"] in parents:
            span["flags"] = 0x300  # its parent is in another process
    assert_any_parts_add_up(store, database, requests, range(6))


@pytest.mark.parametrize("order", [1, -1])
def test_a_hidden_call_that_did_not_run_is_a_gap_though_neither_part_shows_it(store, order):
    requests = one_request_per_span(recorded("langchain_no_content"))
    [whole] = heeler.convert(together(requests))
    kinds = {span.id: span.kind for span in whole.spans}
    parts = [
        together([request for request in requests if kinds[span_of(request)["spanId"]] in wanted])
        for wanted in (["llm"], ["agent", "custom"])
    ]
    store.save([trace for part in parts[::order] for trace in heeler.convert(part)])
    assert "its name is hidden" in store.get_trace(whole.id).gaps["steps"]


def test_streams_with_equal_requests_each_keep_their_own_reply(store, database):
    requests = one_request_per_span(recorded("logfire/standard_chat_streamed_v2_6.2.0"))
    prompts = [
        attribute
        for request in requests
        for attribute in span_of(request)["attributes"]
        if attribute["key"] == "gen_ai.input.messages"
    ]
    assert len(prompts) == 8
    for prompt in prompts:
        prompt["value"] = prompts[0]["value"]
    assert_any_parts_add_up(store, database, requests, range(12))


@pytest.mark.parametrize("order", [1, -1])
def test_the_end_of_a_span_does_not_erase_the_input_that_its_start_had(store, order):
    start = Span(id="a", kind="agent", name="support", input="Help me.", status="incomplete")
    end = Span(id="a", kind="agent", name="support", output="Done.")
    store.save([assemble(Run(id="run", spans=[span])) for span in [start, end][::order]])
    trace = store.get_trace("run")
    assert (trace.input, trace.output, trace.status) == ("Help me.", "Done.", "ok")
