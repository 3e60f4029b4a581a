"""A real Pydantic AI agent whose tool hangs, by the real exporter, through `serve` and `watch`."""

import json
import os
import subprocess
import sys
from datetime import timedelta

import pytest

from heeler_monitor._watchdog import reading
from helpers.serving import serving

AGENT = """
import asyncio, os, sys, time

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.models.test import TestModel

sdk.time_ns = lambda: time.time_ns() - int(sys.argv[1]) * 60 * 10**9
provider = sdk.TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))


async def main():
    called, tasks = asyncio.Event(), []

    async def search_flights(destination: str) -> str:
        called.set()
        await asyncio.sleep(3600 if hangs else 0.1)
        return "FR8342"

    agent = Agent(TestModel(), name="travel", tools=[search_flights])
    for number in range(90):
        hangs = number % 5 > 0
        called.clear()
        tasks.append(asyncio.create_task(agent.run(f"Find me flight {number}.")))
        await (called.wait() if hangs else tasks[-1])
    provider.force_flush()
    os._exit(0)


asyncio.run(main())
"""


@pytest.mark.parametrize(("minutes_ago", "status"), [(30, 1), (1, 0)])
def test_hung_runs_open_an_alert_and_runs_in_progress_do_not(
    db, cli, monkeypatch, minutes_ago, status
):
    with serving(db) as server:
        settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "OTEL_SERVICE_NAME": "shop"}
        command = [sys.executable, "-c", AGENT, str(minutes_ago)]
        subprocess.run(command, env=os.environ | settings, check=True)
    monkeypatch.setattr(reading, "QUIET", timedelta(microseconds=1000))
    done = cli("watch")
    assert done.exit_code == status, done.output
    assert ("error_rate in travel\n  72 of 90 recent runs" in done.stdout) == bool(status)
    summary = json.loads(cli("stats", "--json").stdout)
    assert (summary["agent"], summary["runs"], summary["incomplete"]) == ("travel", 90, 72)
    assert (summary["runs_with_latency"], summary["median_ms"] >= 100) == (18, True)
