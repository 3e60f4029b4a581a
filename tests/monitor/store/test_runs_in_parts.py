"""However a run's spans are split and ordered, the store ends with the trace of one import."""

import random
from copy import deepcopy
from itertools import pairwise

import pytest

import heeler
from heeler._assembly.assemble import assemble
from heeler.plugin import Run, Span
from heeler_monitor._store.receiving import receive
from stored_runs import entries, one_request_per_span, recorded, together

RUNS = [
    "logfire/standard_chat_streamed_v1_4.0.0",
    "logfire/standard_chat_streamed_v2_6.2.0",
    "logfire/standard_responses_streamed_v1_6.2.0",
    "logfire/standard_anthropic_streamed_v1_6.2.0",
    "logfire/standard_anthropic_streamed_v2_6.2.0",
    "logfire/unrecorded_anthropic_streamed_v1_4.0.0",
    "logfire/standard_agents_chat_streamed_6.2.0",
    "langchain_standard",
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
