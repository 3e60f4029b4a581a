"""The SDK's own tracing settings, and models that the OpenAI SDK's hook does not see."""

import asyncio
import subprocess
import sys

import agents
import pytest
from agents import Agent, RunConfig, function_tool
from openai.types.responses import ResponseOutputMessage, ResponseOutputText

import heeler
from heeler.testing import Call, Reply
from heeler_openai import _live_steps
from helpers.traces import ROOT

MODELS = [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel]


class Collector(agents.TracingProcessor):
    def __init__(self):
        self.seen = []

    def on_span_end(self, span):
        self.seen.append((span.span_data.type, getattr(span.span_data, "output", None) is None))

    on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = lambda *_: None


@pytest.fixture
def agent_on(model_for):
    def make(kind=agents.OpenAIResponsesModel, include_usage=True):
        return Agent(
            name="a",
            model=model_for(Reply(calls=[Call("get_time")]), Reply("Noon."), kind=kind),
            model_settings=agents.ModelSettings(include_usage=include_usage),
            tools=[function_tool(lambda: "12:00", name_override="get_time")],
        )

    return make


def summary(trace):
    calls = [(call.name, call.status, call.output) for call in trace.tool_calls]
    return trace.input, calls, trace.output, trace.input_tokens, set(trace.gaps)


WHOLE = ("Go", [("get_time", "ok", "12:00")], "Noon.", 200, {"cost"})


@pytest.mark.parametrize("sensitive", [True, False])
def test_the_users_processors_hear_the_same(agent_on, run, sensitive):
    outside = Collector()
    inside = Collector()
    config = RunConfig(trace_include_sensitive_data=sensitive)
    agents.set_trace_processors([outside])
    run(agent_on(), run_config=config)
    with heeler.capture() as captured:
        agents.set_trace_processors([inside])
        run(agent_on(), run_config=config)
    assert inside.seen == outside.seen != []
    assert summary(captured.trace) == WHOLE


def test_tracing_that_is_disabled_stays_so(agent_on, run):
    agents.set_trace_processors([collector := Collector()])
    agents.set_tracing_disabled(True)
    with heeler.capture() as captured:
        run(agent_on())
    assert (summary(captured.trace), collector.seen) == (WHOLE, [])


@pytest.mark.parametrize("kind", MODELS)
def test_without_the_sdk_hook(agent_on, run, kind):
    with heeler.capture(adapters=["openai-agents"]) as captured:
        run(agent_on(kind))
    assert summary(captured.trace) == WHOLE


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    "config", [RunConfig(tracing_disabled=True), RunConfig(trace_include_sensitive_data=False)]
)
def test_a_withheld_reply_that_no_hook_saw_is_a_gap(agent_on, run, kind, config):
    with heeler.capture(adapters=["openai-agents"]) as captured:
        run(agent_on(kind), run_config=config)
    assert "trace_include_sensitive_data" in captured.trace.gaps["steps"]
    assert summary(captured.trace)[:3] == WHOLE[:3]


@pytest.mark.parametrize("adapters", [None, ["openai-agents"]])
def test_missing_usage_is_not_zero(model_for, run, adapters):
    model = model_for(Reply("Hello", tokens=None), kind=agents.OpenAIChatCompletionsModel)
    with heeler.capture(adapters=adapters) as captured:
        run(Agent(name="a", model=model))
    assert captured.trace.total_tokens is None
    assert "usage" in captured.trace.gaps


def test_a_model_that_traces_nothing_is_a_gap():
    class Canned(agents.Model):
        stream_response = None

        async def get_response(self, *args, **kwargs):
            text = ResponseOutputText(type="output_text", text="Hello", annotations=[])
            fields = {"id": "m", "type": "message", "role": "assistant", "status": "completed"}
            said = ResponseOutputMessage(content=[text], **fields)
            return agents.ModelResponse([said], agents.Usage(), None)

    with heeler.capture() as captured:
        asyncio.run(agents.Runner.run(Agent(name="a", model=Canned()), "Go"))
    assert captured.trace.output == "Hello"
    assert "generation_span" in captured.trace.gaps["model_calls"]


def test_a_fault_in_the_hook_is_a_gap(agent_on, run, monkeypatch):
    monkeypatch.setattr(_live_steps, "snapshot", lambda value: 1 / 0)
    with heeler.capture() as captured:
        assert run(agent_on()).final_output == "Noon."
    assert "the openai-agents hook failed" in captured.trace.gaps["steps"]


def test_the_example_with_the_sdk_first_imported_inside_a_capture():
    program = """
import runpy, sys, heeler
with heeler.capture() as captured:
    runpy.run_path(sys.argv[1])
print(sum(span.kind == "tool" for span in captured.trace.spans), *captured.trace.gaps)
"""
    example = ROOT / "examples" / "frameworks" / "openai_agents.py"
    printed = subprocess.check_output([sys.executable, "-c", program, example], text=True)
    assert printed == "It is 19 degrees in Porto.\n2 cost\n"
