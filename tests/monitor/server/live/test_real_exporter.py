"""OpenTelemetry's own exporter, set up by its own variables, and a real Pydantic AI agent."""

import os
import subprocess
import sys

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service

from helpers.serving import serving

TOKEN = "a-long-enough-test-token"
AGENT = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from heeler.testing import Call, Reply, ScriptedOpenAI, Tokens

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_export_batch_size=2))
trace.set_tracer_provider(provider)
Agent.instrument_all()


def search_flights(destination: str) -> str:
    return f"FR8342 flies to {destination} for 89 EUR"


with ScriptedOpenAI() as scripted:
    search = Reply(calls=[Call("search_flights", {"destination": "OPO"})], tokens=Tokens(120, 20))
    url = scripted.script(search, Reply("Take FR8342, for 89 EUR.", tokens=Tokens(160, 10)))
    model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(base_url=url, api_key="unused"))
    Agent(model, name="travel", tools=[search_flights]).run_sync("Find me a flight to Porto.")
"""


@pytest.mark.parametrize(("compression", "token"), [("none", ""), ("gzip", TOKEN)])
def test_a_pydantic_ai_run_arrives_and_shows(db, compression, token, monkeypatch):
    monkeypatch.setenv("HEELER_TOKEN", token)
    with serving(db) as server:
        settings = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
            "OTEL_EXPORTER_OTLP_COMPRESSION": compression,
            "OTEL_EXPORTER_OTLP_HEADERS": token and f"Authorization=Bearer%20{token}",
        }
        subprocess.run([sys.executable, "-c", AGENT], env=os.environ | settings, check=True)
        signed = {"Authorization": f"Bearer {token or server.token}"}
        (run,) = server.ask("/api/traces", **signed).json()["traces"]
        page = server.ask(f"/runs/{run['id']}", **signed).body.decode()
    assert (run["agent"], run["status"], run["tokens"], run["tool_calls"]) == (
        "travel",
        "ok",
        310,
        1,
    )
    for shown in (
        "flight to Porto",
        "search_flights",
        "flies to OPO",
        "Take FR8342",
        "gpt-4o-mini",
    ):
        assert shown in page


def test_protobufs_own_classes_read_the_answers(db):
    request = service.ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for span_id in (b"8 bytes.", b"short"):
        spans.add(trace_id=b"sixteen bytes...", span_id=span_id, start_time_unix_nano=10**18)
    with serving(db) as server:
        kind = {"Content_Type": "application/x-protobuf"}
        partial = server.ask("/v1/traces", body := request.SerializeToString(), **kind)
        cut = server.ask("/v1/traces", body[:-2], **kind)
    said = service.ExportTraceServiceResponse.FromString(partial.body).partial_success
    assert (said.rejected_spans, "spanId" in said.error_message) == (1, True)
    assert (cut.status, "cut off" in Status.FromString(cut.body).message) == (400, True)
