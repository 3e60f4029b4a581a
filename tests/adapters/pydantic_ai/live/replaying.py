"""What the tests of cassettes share: a tool that notes when it really runs, and a cassette."""

import json

import pytest
from pydantic_ai.messages import ToolReturnPart

import heeler
from adapters.pydantic_ai.live.drivers import VERSION, model_at
from heeler.testing import Call, Reply

REFUND = Reply(calls=[Call("refund", {"order": 7})])
DONE = Reply("Done.")
needs_version_2 = pytest.mark.skipif(VERSION < (2, 0), reason="added after 1.0")

ran = []


def refund(order: int) -> str:
    ran.append("refund")
    return f"Refunded {order}."


def results_in(result):
    parts = (part for message in result.all_messages() for part in message.parts)
    return [part.content for part in parts if isinstance(part, ToolReturnPart)]


class Tape:
    def __init__(self, server, path):
        self.server = server
        self.path = path

    def model(self, *replies):
        return model_at(self.server.script(*replies))

    def record(self):
        return heeler.cassette(self.path, "record")

    def replay(self, **options):
        return heeler.cassette(self.path, **options)

    def record_and_replay(self, app):
        """Return what the app gives in a replay, in which no tool may run and no request go out."""
        ran.clear()
        with self.record(), heeler.capture() as recorded:
            app()
        assert ran
        ran.clear()
        requests = len(self.server.requests)
        with self.replay(), heeler.capture() as replayed:
            result = app()
        assert (ran, len(self.server.requests)) == ([], requests)
        self.trace = replayed.trace
        assert _calls_in(replayed.trace) == _calls_in(recorded.trace)
        return result

    def tool_entries(self):
        return [call for call in json.loads(self.path.read_text())["calls"] if "tool" in call]


def _calls_in(trace):
    return [(call.name, call.arguments, call.status, call.output) for call in trace.tool_calls]
