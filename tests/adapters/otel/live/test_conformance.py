import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
from openinference.instrumentation import TraceConfig
from openinference.instrumentation.openai import OpenAIInstrumentor

import heeler
from adapters.otel.live.drivers import GenAI, OpenInference, async_driver, sync_driver
from heeler.testing import (
    SCENARIOS,
    Call,
    Reply,
    ScriptedOpenAI,
    Task,
    check_cancellation,
    check_concurrency,
    check_harmless,
    check_misses,
    check_mocks,
    check_replay,
    check_scenario,
)
from heeler_toolkit._conformance import checks
from helpers import recording
from helpers.traces import ROOT

# Neither vocabulary can say that a call awaits approval. See test_processor.py for that.
every_scenario = pytest.mark.parametrize(
    "scenario", [s for s in SCENARIOS.values() if not s.approvals], ids=repr
)


@pytest.fixture
def _otel_alone(monkeypatch):
    """Capture with only the OpenTelemetry hook, or the OpenAI hook would hide what it missed."""
    monkeypatch.setattr(checks, "capture", partial(heeler.capture, adapters=["otel"]))


@pytest.fixture
def instrument(provider):
    yield partial(OpenAIInstrumentor().instrument, tracer_provider=provider)
    OpenAIInstrumentor().uninstrument()


@pytest.fixture(params=[GenAI, OpenInference])
def style(request, provider):
    if request.param is OpenInference:
        request.getfixturevalue("instrument")()
    return request.param()


@every_scenario
@pytest.mark.usefixtures("_otel_alone")
@pytest.mark.parametrize("driver", [sync_driver, async_driver, partial(sync_driver, stream=True)])
def test_scenario(style, driver, scenario):
    trace = check_scenario(driver(style), scenario)
    if driver is sync_driver and isinstance(style, GenAI):
        recording.keep(trace, "otel", scenario)


@pytest.mark.parametrize("name", ["standard", "model_error", "sub_agent"])
@pytest.mark.parametrize("driver", [sync_driver, async_driver, partial(sync_driver, stream=True)])
def test_a_call_that_the_openai_hook_sees_too_counts_once(style, driver, name):
    check_scenario(driver(style), SCENARIOS[name])


@pytest.mark.usefixtures("_otel_alone")
@pytest.mark.parametrize("driver", [sync_driver, async_driver])
def test_concurrent_captures_stay_apart(style, driver):
    check_concurrency(driver(style))


@pytest.mark.usefixtures("_otel_alone")
def test_capturing_is_harmless(style):
    check_harmless(sync_driver(style))


@pytest.mark.usefixtures("_otel_alone")
def test_cancellation(style):
    check_cancellation(async_driver(style))


def with_marked_tools(driver):
    def drive(task):
        tools = [heeler.span(tool.__name__, kind="tool")(tool) for tool in task.tools]
        return driver(replace(task, tools=tools))

    return drive


@every_scenario
def test_replay(style, scenario):
    if scenario.name == "unknown_tool":
        pytest.skip("this loop starts a tool's span for a name that it does not have")
    if scenario.name == "manual_span":
        pytest.skip("the mark's own span comes between the tool's and the one inside it")
    check_replay(with_marked_tools(sync_driver(style)), scenario)


@pytest.mark.parametrize("check", [check_misses, check_mocks])
def test_misses_and_mocks(style, check):
    check(with_marked_tools(sync_driver(style)))


def capture_openinference(*replies, stream=False):
    with ScriptedOpenAI() as server, heeler.capture(adapters=["otel"]) as captured:
        task = Task(base_url=server.script(*replies), prompt="Hi.", tools=[])
        sync_driver(OpenInference(), stream=stream)(task)
    return captured.trace


def test_hidden_content_is_a_gap(instrument):
    instrument(config=TraceConfig(hide_inputs=True, hide_outputs=True))
    trace = capture_openinference(Reply("Hello."))
    assert (trace.input, trace.output, trace.input_tokens) == (None, None, 100)
    assert {"input", "output"} <= trace.gaps.keys()


def test_a_stream_without_usage_has_unknown_tokens(instrument):
    instrument()
    trace = capture_openinference(Reply("Hello.", tokens=None), stream=True)
    assert (trace.output, trace.total_tokens, "usage" in trace.gaps) == ("Hello.", None, True)


def test_a_long_conversation_overflows_the_default_attribute_limit(instrument):
    instrument()
    trace = capture_openinference(Reply(calls=[Call("get_time")] * 25), Reply("Noon."))
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in trace.gaps["steps"]


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_runs():
    assert "FR8342" in python(ROOT / "examples" / "frameworks" / "otel_agent.py")


def test_the_sdk_may_first_be_imported_inside_the_capture():
    program = """
import heeler
from opentelemetry import trace
tracer = trace.get_tracer("early")
with heeler.capture() as captured:
    from opentelemetry.sdk.trace import TracerProvider
    trace.set_tracer_provider(TracerProvider())
    tracer.start_span("book", attributes={"gen_ai.tool.name": "book"}).end()
print([call.name for call in captured.trace.tool_calls], "steps" in captured.trace.gaps)
"""
    assert python("-c", program) == "['book'] False\n"
