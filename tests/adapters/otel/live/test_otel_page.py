"""The code in docs/frameworks/otel.md."""

from functools import partial

import pytest
from opentelemetry.sdk.trace import TracerProvider

from doc_blocks import block, run_python

SEARCH = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "search_flights",
    "gen_ai.tool.call.arguments": '{"destination": "OPO"}',
}


def agent(provider, question):
    provider.get_tracer("travel").start_span("execute_tool", attributes=SEARCH).end()


def calls_seen(provider):
    code = block("docs/frameworks/otel.md", "heeler.capture()")
    trace = run_python(code, agent=partial(agent, provider))["captured"].trace
    return [(call.name, call.arguments) for call in trace.tool_calls]


def test_the_capture_sees_the_global_provider(provider):
    assert calls_seen(provider) == [("search_flights", {"destination": "OPO"})]


def test_another_provider_is_seen_once_it_has_the_processor_however_often():
    provider = TracerProvider(shutdown_on_exit=False)
    with pytest.raises(AssertionError, match="inconclusive used_tools"):
        calls_seen(provider)
    for _ in range(2):
        run_python(block("docs/frameworks/otel.md", "HeelerSpanProcessor"), provider=provider)
        assert calls_seen(provider) == [("search_flights", {"destination": "OPO"})]
