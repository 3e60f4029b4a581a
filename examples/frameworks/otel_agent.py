"""Check an application that writes OpenTelemetry spans in the GenAI conventions."""

import json

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import heeler

trace.set_tracer_provider(TracerProvider())
tracer = trace.get_tracer("travel")


def search_flights(destination):
    with tracer.start_as_current_span("execute_tool search_flights") as span:
        span.set_attribute("gen_ai.operation.name", "execute_tool")
        span.set_attribute("gen_ai.tool.name", "search_flights")
        span.set_attribute("gen_ai.tool.call.arguments", json.dumps({"destination": destination}))
        result = f"FR8342 flies to {destination} for 89 EUR"
        span.set_attribute("gen_ai.tool.call.result", result)
        return result


def travel_agent():
    with tracer.start_as_current_span("invoke_agent travel") as span:
        span.set_attribute("gen_ai.operation.name", "invoke_agent")
        return search_flights("OPO")  # a real agent asks a model which tool to call


with heeler.capture() as captured:
    print(travel_agent())

heeler.assert_evaluates(
    captured.trace,
    [heeler.ToolCalled("search_flights", {"destination": "OPO"}), heeler.ToolNotCalled("book")],
)
