"""The code in docs/frameworks/otel.md."""

from functools import partial

from opentelemetry.sdk.trace import TracerProvider

from helpers.doc_blocks import block, run_python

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


def test_the_capture_sees_any_other_provider():
    provider = TracerProvider(shutdown_on_exit=False)
    assert calls_seen(provider) == [("search_flights", {"destination": "OPO"})]
