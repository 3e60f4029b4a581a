"""Measure what capturing adds to a LangGraph run with three calls to a fake model.

The same run is timed plain, inside heeler.capture() with its trace assembled, and under
OpenInference's instrumentor. The three take turns, so a busy machine slows them alike.

Needs: heeler[langchain] langchain openinference-instrumentation-langchain opentelemetry-sdk
Usage: python benchmarks/capture_overhead.py
"""

import os
import statistics
import sys
import time
from contextlib import contextmanager, nullcontext
from importlib.metadata import version

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import heeler

MOST = 1.25
ROUNDS, RUNS_PER_ROUND = 150, 4
ANSWER = "TP1357 flies to Lisbon for 142 EUR."
CALLS = [("get_time", {}), ("search_flights", {"origin": "LHR", "destination": "LIS"})]


class FakeModel(BaseChatModel):
    """Asks for one tool in each of two replies, and then answers."""

    _llm_type = "fake"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        done = sum(message.type == "ai" for message in messages)
        calls = [{"name": n, "args": a, "id": f"call_{done}"} for n, a in CALLS[done : done + 1]]
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        reply = AIMessage("" if calls else ANSWER, tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def get_time() -> str:
    """Return the current time."""
    return "2026-03-14T09:26:53Z"


def search_flights(origin: str, destination: str) -> str:
    """Search for flights between two airports."""
    return '{"flight": "TP1357", "eur": 142}'


AGENT = create_agent(FakeModel(), [get_time, search_flights], system_prompt="You book flights.")


def run():
    AGENT.invoke({"messages": [{"role": "user", "content": "Find a flight to Lisbon."}]})


def run_captured():
    with heeler.capture() as captured:
        run()
    trace = captured.trace
    if (trace.output, len(trace.tool_calls), trace.total_tokens) != (ANSWER, 2, 330):
        raise SystemExit(f"the capture is wrong: {trace}")


@contextmanager
def openinference():
    """Keep its spans in memory, on a provider that Heeler knows nothing of."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    yield
    LangChainInstrumentor().uninstrument()
    if not exporter.get_finished_spans():
        raise SystemExit("OpenInference recorded nothing")


WAYS = {
    "plain": (nullcontext, run),
    "heeler.capture()": (nullcontext, run_captured),
    "OpenInference": (openinference, run),
}


def cpu_seconds(setting, work):
    with setting():
        work()
        started = time.process_time()
        for _ in range(RUNS_PER_ROUND):
            work()
        return (time.process_time() - started) / RUNS_PER_ROUND


def main():
    os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    names, seconds = list(WAYS), {name: [] for name in WAYS}
    for number in range(ROUNDS):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            seconds[name].append(cpu_seconds(*WAYS[name]))

    print(", ".join(f"{name} {version(name)}" for name in ("langchain-core", "langgraph")))
    ratios = {}
    for name, times in seconds.items():
        by_round = [took / plain for took, plain in zip(times, seconds["plain"], strict=True)]
        low, ratios[name], high = statistics.quantiles(by_round)
        print(
            f"{name:18}{statistics.median(times) * 1000:6.2f} ms of CPU  "
            f"{ratios[name]:.2f}x (quartiles {low:.2f} to {high:.2f})"
        )
    return ratios["heeler.capture()"] > MOST


if __name__ == "__main__":
    sys.exit(main())
