"""The Agents SDK uploads its traces whenever it finds a key, which a dummy must not count as."""

from agents.tracing.processors import BackendSpanExporter

import heeler
from helpers.canned_server import CannedServer


class Item:
    tracing_api_key = None

    def export(self):
        return {"object": "trace", "id": "trace_1"}


def test_a_dummy_key_uploads_nothing_and_a_real_one_still_does(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with heeler.cassette(tmp_path / "tape.json", "record"):
        pass
    with CannedServer() as server:
        exporter = BackendSpanExporter(endpoint=server.then({}) + "/v1/traces/ingest")
        monkeypatch.delenv("OPENAI_API_KEY")
        with heeler.cassette(tmp_path / "tape.json"):
            exporter.export([Item()])
        assert not server.received
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        with heeler.cassette(tmp_path / "tape.json"):
            exporter.export([Item()])
        assert len(server.received) == 1
