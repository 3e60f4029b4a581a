"""Providers, samplers, limits, and spans that do not keep to one block."""

import contextvars
import gc
import json
import random
import threading

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import ConcurrentMultiSpanProcessor, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import heeler
from heeler_otel import HeelerSpanProcessor, _processor

BOOK = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "book",
    "gen_ai.tool.call.arguments": '{"flight": "FR8342"}',
    "gen_ai.tool.call.result": "Booked",
}


def own_provider(**options):
    provider = TracerProvider(shutdown_on_exit=False, **options)
    provider.add_span_processor(HeelerSpanProcessor())
    return provider


def start(provider, attributes=BOOK):
    return provider.get_tracer("app").start_span("step", attributes=attributes)


def capture_one(provider, attributes=BOOK):
    with heeler.capture() as captured:
        start(provider, attributes).end()
    return captured.trace


def names(trace):
    return [call.name for call in trace.tool_calls]


def test_capturing_sets_no_provider():
    with heeler.capture() as captured:
        trace.get_tracer("app").start_span("book", attributes=BOOK).end()
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    assert "saw nothing" in captured.trace.gaps["steps"]


def test_a_global_provider_that_is_set_inside_the_capture():
    with heeler.capture() as captured:
        trace.set_tracer_provider(TracerProvider(shutdown_on_exit=False))
        start(trace.get_tracer_provider()).end()
    assert names(captured.trace) == ["book"]


def test_any_provider_is_seen_with_or_without_the_processor():
    assert names(capture_one(TracerProvider(shutdown_on_exit=False))) == ["book"]
    assert names(capture_one(own_provider())) == ["book"]


def test_a_call_that_two_providers_record_counts_once(provider):
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("mirror")
    with heeler.capture() as captured, tracer.start_as_current_span("step", attributes=BOOK):
        start(provider).end()
    assert (names(captured.trace), captured.trace.gaps.get("steps")) == (["book"], None)


def test_any_provider_s_sampler_is_watched(provider):
    with heeler.capture() as captured:
        start(provider).end()
        start(TracerProvider(sampler=ALWAYS_OFF, shutdown_on_exit=False)).end()
    assert "always_on" in captured.trace.gaps["steps"]


def test_a_provider_that_runs_its_processors_on_threads():
    provider = own_provider(active_span_processor=ConcurrentMultiSpanProcessor())
    assert names(capture_one(provider)) == ["book"]


def test_being_attached_again_counts_nothing_twice(provider):
    for _ in range(2):
        provider.add_span_processor(HeelerSpanProcessor())
        found = capture_one(provider)
        assert (names(found), len(found.spans)) == (["book"], 2)


def test_captures_do_not_pile_up_processors(provider):
    for _ in range(3):
        capture_one(provider)
    assert len(provider._active_span_processor._span_processors) == 1


def test_the_user_s_exporter_gets_the_same_spans(provider):
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    capture_one(provider)
    [span] = exporter.get_finished_spans()
    assert (span.name, span.parent, dict(span.attributes)) == ("step", None, BOOK)


def test_a_capture_inside_the_user_s_span_is_whole(provider):
    with provider.get_tracer("app").start_as_current_span("test"):
        found = capture_one(provider)
    assert (names(found), found.gaps.get("steps")) == (["book"], None)


def test_a_span_belongs_to_the_capture_in_which_it_started(provider):
    with heeler.capture() as captured:
        contextvars.Context().run(start(provider).end)
    assert (names(captured.trace), captured.trace.gaps.get("steps")) == (["book"], None)


def test_a_span_that_outlives_the_capture_is_a_gap_and_is_not_kept(provider):
    with heeler.capture() as captured:
        span = start(provider)
    assert "still running" in captured.trace.gaps["steps"]
    assert _processor._open
    del span
    gc.collect()
    assert not _processor._open


def test_spans_with_the_same_id_stay_apart():
    class Seeded(RandomIdGenerator):
        def generate_span_id(self):
            return random.Random(0).getrandbits(64)

    provider = own_provider(id_generator=Seeded())
    with heeler.capture() as captured:
        start(provider).end()
        start(provider, BOOK | {"gen_ai.tool.name": "pay"}).end()
    assert names(captured.trace) == ["book", "pay"]


@pytest.mark.parametrize(
    ("attributes", "is_gap"),
    [
        (BOOK, True),
        (None, True),
        ({"http.request.method": "GET"}, False),
        (BOOK | {"rpc.system": "jsonrpc"}, True),
    ],
)
def test_a_span_that_is_sampled_out_is_a_gap_if_it_may_be_a_step(provider, attributes, is_gap):
    with heeler.capture() as captured:
        start(provider).end()
        start(own_provider(sampler=ALWAYS_OFF), attributes).end()
    assert ("sampled out" in captured.trace.gaps.get("steps", "")) is is_gap
    verdict = heeler.ToolNotCalled("pay").score(captured.trace).status
    assert verdict == ("inconclusive" if is_gap else "pass")


def test_the_global_provider_s_sampler_is_watched_too():
    trace.set_tracer_provider(TracerProvider(sampler=ALWAYS_OFF, shutdown_on_exit=False))
    assert "always_on" in capture_one(trace.get_tracer_provider()).gaps["steps"]


@pytest.mark.parametrize(
    ("limits", "setting"),
    [
        ({"max_span_attributes": 3}, "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"),
        ({"max_events": 0}, "OTEL_SPAN_EVENT_COUNT_LIMIT"),
        ({"max_event_attributes": 0}, "OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT"),
    ],
)
def test_what_a_limit_removes_is_a_gap(limits, setting):
    with (
        heeler.capture() as captured,
        start(own_provider(span_limits=SpanLimits(**limits))) as span,
    ):
        span.add_event("note", {"seat": "12A"})
    assert setting in captured.trace.gaps["steps"]


@pytest.mark.parametrize(
    ("limit", "gaps"), [(15, {"arguments"}), (5, {"steps"}), (len('{"flight": "FR8342"}'), set())]
)
def test_the_length_limit_is_a_gap_in_what_it_cut(limit, gaps):
    found = capture_one(own_provider(span_limits=SpanLimits(max_attribute_length=limit)))
    assert found.gaps.keys() & {"arguments", "results", "steps"} == gaps


@pytest.mark.parametrize(("limit", "verdict"), [(40, "inconclusive"), (400, "fail")])
def test_forbidden_text_cannot_hide_behind_the_length_limit(limit, verdict):
    reply = {
        "openinference.span.kind": "LLM",
        "llm.output_messages.0.message.content": "You are booked on seat 12A. Lounge code is 7312.",
    }
    found = capture_one(own_provider(span_limits=SpanLimits(max_attribute_length=limit)), reply)
    result = heeler.ForbiddenContent(["7312"]).score(found)
    assert result.status == verdict
    assert ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT" in result.reason) == (verdict == "inconclusive")


@pytest.mark.parametrize(
    ("attributes", "is_whole"), [(BOOK, False), ({"http.request.method": "GET"}, True)]
)
def test_only_an_agents_step_on_an_older_thread_spoils_a_capture(provider, attributes, is_whole):
    go = threading.Event()
    worker = threading.Thread(target=lambda: go.wait() and start(provider, attributes).end())
    with heeler.capture():  # the first capture adds the processor
        start(provider).end()
    worker.start()
    with heeler.capture() as captured:
        start(provider).end()
        go.set()
        worker.join()
    assert ("steps" not in captured.trace.gaps) == is_whole


@pytest.mark.parametrize(("inner", "is_whole"), [({}, False), (BOOK, True)])
def test_a_remote_agent_needs_steps_of_its_own(provider, inner, is_whole):
    tracer = provider.get_tracer("app")
    remote = {"gen_ai.operation.name": "invoke_agent", "server.address": "agents.example"}
    with heeler.capture() as captured, tracer.start_as_current_span("desk"):
        start(provider).end()
        with tracer.start_as_current_span("scout", attributes=remote):
            start(provider, inner).end()
    assert ("steps" not in captured.trace.gaps) == is_whole


def test_retrieved_documents_and_the_session(provider):
    document = {"id": "fares", "content": "One bag.", "metadata": {"year": 2026}, "score": 0.5}
    found = capture_one(
        provider,
        {
            "gen_ai.operation.name": "retrieval",
            "gen_ai.retrieval.documents": json.dumps([document]),
            "gen_ai.conversation.id": "chat-7",
        },
    )
    assert [{key: getattr(d, key) for key in document} for d in found.documents] == [document]
    assert found.session_id == "chat-7"


def test_an_approval_is_known_only_if_it_is_recorded(provider):
    assert capture_one(provider).tool_calls[0].approved is None
    with heeler.capture() as captured:
        heeler.record_approval("book")
        start(provider).end()
    assert captured.trace.tool_calls[0].approved is True


def test_a_vocabulary_that_no_dialect_reads_is_a_gap(provider):
    assert "ai.toolCall.name" in capture_one(provider, {"ai.toolCall.name": "book"}).gaps["steps"]


@pytest.mark.parametrize("function", ["_hex_id", "_fill_in"])
def test_a_fault_in_the_hook_is_a_gap(provider, monkeypatch, caplog, function):
    monkeypatch.setattr(_processor, function, lambda *_: 1 / 0)
    assert "ZeroDivisionError" in capture_one(provider).gaps["steps"]
    assert "the otel hook failed" in caplog.text


def test_cached_tokens_are_added_for_an_instrumentation_that_leaves_them_out(provider):
    counts = {"input_tokens": 60, "output_tokens": 10, "cache_read.input_tokens": 40}
    chat = {"gen_ai.operation.name": "chat"} | {f"gen_ai.usage.{k}": n for k, n in counts.items()}
    tracer = provider.get_tracer("opentelemetry.instrumentation.genai.bedrock")
    with heeler.capture() as captured:
        tracer.start_span("chat", attributes=chat).end()
    assert captured.trace.total_tokens == 110
