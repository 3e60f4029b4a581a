"""Runs for the store's tests: whole, and as the OTLP spans of real frameworks."""

import gzip
import json
from datetime import UTC, datetime, timedelta

from heeler import AgentTrace
from heeler_otel._envelopes import otlp
from helpers.traces import ROOT

OTLP = ROOT / "fixtures" / "otel"


def ago(**period):
    return datetime.now(UTC) - timedelta(**period)


def run(id, name="support", *calls, ask="Help me.", answer="Done.", minutes_ago=1, **fields):
    started_at = ago(minutes=minutes_ago)
    return AgentTrace(ask, answer, list(calls), id=id, name=name, started_at=started_at, **fields)


def recorded(name):
    return json.loads(gzip.decompress((OTLP / f"{name}.json.gz").read_bytes()))


def one_request_per_span(request):
    return [
        {"resourceSpans": [{**group, "scopeSpans": [{"spans": [span]}]}]}
        for group in request["resourceSpans"]
        for scope in group["scopeSpans"]
        for span in scope["spans"]
    ]


def together(requests):
    return {"resourceSpans": [group for one in requests for group in one["resourceSpans"]]}


def entries(request):
    return list(otlp.read_request(request))
