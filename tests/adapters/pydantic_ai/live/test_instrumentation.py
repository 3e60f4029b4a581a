"""The hook beside the user's own OpenTelemetry and Logfire."""

import asyncio

import logfire
import pytest
from opentelemetry import trace as otel
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from pydantic_ai import Agent
from pydantic_ai.models.instrumented import InstrumentationSettings

import heeler
from adapters.pydantic_ai.live import drivers
from heeler.testing import SCENARIOS, Call, Reply, Task, check_scenario
from heeler_otel import HeelerSpanProcessor


@pytest.fixture
def exporter():
    yield InMemorySpanExporter()
    Agent.instrument_all(False)


def configure_logfire(exporter):
    logfire.configure(
        send_to_logfire=False,
        console=False,
        metrics=False,
        inspect_arguments=False,
        additional_span_processors=[SimpleSpanProcessor(exporter)],
    )


def own_settings(settings):
    if drivers.VERSION < (2, 0):
        return {"instrument": settings}
    from pydantic_ai.capabilities import Instrumentation

    return {"capabilities": [Instrumentation(settings=settings)]}


def get_time() -> str:
    with otel.get_tracer("app").start_as_current_span("clock"):
        return "your session is ok"


def timekeeper(server, **options):
    url = server.script(Reply(calls=[Call("get_time")]), Reply("Your session is ok."))
    return Agent(drivers.model_at(url), tools=[get_time], name="timekeeper", **options)


def exported(exporter):
    """Take each span's name, its parent's, and the names of its attributes."""
    spans = exporter.get_finished_spans()
    exporter.clear()
    names = {span.context.span_id: span.name for span in spans}
    return [
        (span.name, span.parent and names[span.parent.span_id], sorted(span.attributes))
        for span in spans
    ]


def with_and_without_capture(agent, exporter):
    def serve():
        with otel.get_tracer("app").start_as_current_span("request"):
            drivers.run(agent, "Time?")
        return exported(exporter)

    without = serve()
    with heeler.capture() as captured:
        assert serve() == without
    assert serve() == without
    trace = captured.trace
    assert [(call.name, call.output) for call in trace.tool_calls] == [
        ("get_time", "your session is ok")
    ]
    assert (trace.input, trace.output) == ("Time?", "Your session is ok.")
    assert (trace.input_tokens, trace.gaps.get("steps")) == (200, None)
    return without, trace


def test_an_agent_that_is_not_instrumented_exports_nothing(server, exporter):
    configure_logfire(exporter)
    spans, trace = with_and_without_capture(timekeeper(server), exporter)
    assert [span[:2] for span in spans] == [("clock", "request"), ("request", None)]
    names = {span.id: span.name for span in trace.spans}
    parents = {span.name: names.get(span.parent_id) for span in trace.spans}
    assert (parents["clock"], parents["timekeeper"]) == ("get_time", "request")


def test_logfire_gets_the_same_spans_and_its_scrubbing_hides_nothing(server, exporter):
    agent = timekeeper(server)
    configure_logfire(exporter)
    logfire.instrument_pydantic_ai()
    spans, _ = with_and_without_capture(agent, exporter)
    assert [name for name, *_ in spans].count("chat gpt-4o-mini") == 2


def test_an_agent_with_settings_of_its_own_and_no_content(server, exporter):
    configure_logfire(exporter)
    agent = timekeeper(server, **own_settings(InstrumentationSettings(include_content=False)))
    with_and_without_capture(agent, exporter)
    with heeler.capture():
        drivers.run(agent, "Time?")
    spans = exporter.get_finished_spans()
    assert len(spans) > 3
    assert "session is ok" not in str([dict(span.attributes) for span in spans])


def test_sampling_out_the_agent_s_spans_loses_nothing():
    provider = TracerProvider(sampler=ALWAYS_OFF)
    provider.add_span_processor(HeelerSpanProcessor())
    options = own_settings(InstrumentationSettings(tracer_provider=provider))

    async def driver(task):
        return await drivers.play(task, drivers.agent_for(task, **options))

    check_scenario(driver, SCENARIOS["standard"])


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=repr)
@pytest.mark.parametrize("driver", [drivers.with_run, drivers.with_event_handler])
def test_a_run_that_every_hook_sees_counts_once(exporter, driver, scenario):
    configure_logfire(exporter)
    logfire.instrument_pydantic_ai()
    check_scenario(driver, scenario)
    assert exporter.get_finished_spans()


@pytest.mark.parametrize("driver", [drivers.with_run, drivers.with_run_stream])
def test_logfire_s_spans_for_the_client_do_not_double_usage(exporter, driver):
    configure_logfire(exporter)
    logfire.instrument_pydantic_ai()
    with logfire.instrument_openai():
        check_scenario(driver, SCENARIOS["standard"])


def test_the_otel_hook_alone_follows_logfire_when_it_is_reconfigured(server, exporter):
    agent = timekeeper(server)
    with heeler.capture(adapters=["otel"]) as captured:
        for _ in range(2):
            configure_logfire(exporter)
            logfire.instrument_pydantic_ai()
            drivers.run(agent, "Time?")
    trace = captured.trace
    assert ([call.name for call in trace.tool_calls], trace.input_tokens) == (["get_time"] * 2, 400)


def test_logfire_s_two_records_of_a_stream_are_one_model_call(server, exporter):
    configure_logfire(exporter)
    with logfire.instrument_openai(), heeler.capture(adapters=["otel"]) as captured:
        task = Task(base_url=server.script(Reply("Hello.")), prompt="Hi.", tools=[])
        asyncio.run(drivers.with_run_stream(task))
    trace = captured.trace
    assert [span.kind for span in trace.spans].count("llm") == 1
    assert (trace.output, trace.input_tokens) == ("Hello.", 100)
