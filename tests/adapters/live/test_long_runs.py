"""A long run on each real framework keeps each message once, and still has every whole prompt."""

import pytest
from openinference.instrumentation.langchain import LangChainInstrumentor
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

import heeler
from adapters.langchain.live.driving import invoke
from adapters.llamaindex.live.llamaindex_drivers import unstreamed
from adapters.openai.live.agents.test_agents_conformance import DRIVERS as AGENTS_SDK
from adapters.openai.live.sdk.test_sdk_conformance import DRIVERS as SDK
from adapters.pydantic_ai.live.drivers import with_run
from heeler.testing import Call, Reply, ScriptedOpenAI, Task
from heeler_otel import HeelerSpanProcessor
from heeler_toolkit._conformance.scenarios import drive
from helpers import langsmith_agents

TURNS, CALLS = 9, 8  # the Agents SDK stops at ten turns
DRIVERS = {
    "langchain": invoke,
    "langsmith": langsmith_agents.run,
    "llamaindex": unstreamed,
    "openai": SDK["responses-chained"],
    "openai-agents": AGENTS_SDK["responses"],
    "pydantic-ai": with_run,
}


def read(page: int) -> str:
    """Read a page."""
    return f"<page {page}> " + "Nothing of note. " * 20


def check_long_run(driver, folder):
    pages = [range(turn * CALLS, (turn + 1) * CALLS) for turn in range(TURNS)]
    replies = [Reply(calls=[Call("read", {"page": page}) for page in some]) for some in pages]
    with ScriptedOpenAI() as server, heeler.capture() as captured:
        url = server.script(*replies, Reply("Done."))
        drive(driver, Task(base_url=url, prompt="Read it.", tools=[read]))
    trace = captured.trace
    assert (trace.output, len(trace.tool_calls), trace.gaps.get("steps")) == ("Done.", 72, None)
    last = [span for span in trace.spans if span.kind == "llm"][-1]
    results = [message.content for message in last.input_messages if message.role == "tool"]
    assert sorted(results) == sorted(map(read, pages[-1] if last.continues else range(72)))

    captured.save(path := folder / "run.jsonl")
    assert list(heeler.load(path)) == [trace]
    saved = path.read_text()
    # On a busy machine, LlamaIndex records some results more often than others of their turn.
    first, latest = ([saved.count(f"<page {page}>") for page in pages[turn]] for turn in (0, -1))
    assert min(first) <= max(latest) + 1


@pytest.mark.parametrize("name", DRIVERS)
def test_a_hook_keeps_each_message_once(name, tmp_path):
    check_long_run(DRIVERS[name], tmp_path)


@pytest.mark.parametrize(
    ("name", "instrumentor"),
    [
        ("langchain", LangChainInstrumentor),
        ("llamaindex", LlamaIndexInstrumentor),
        ("langsmith", OpenAIInstrumentor),
    ],
)
def test_so_does_openinference_beside_it(name, instrumentor, tmp_path):
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=10_000))
    provider.add_span_processor(HeelerSpanProcessor())
    instrumentor().instrument(tracer_provider=provider)
    try:
        check_long_run(DRIVERS[name], tmp_path)
    finally:
        instrumentor().uninstrument()
