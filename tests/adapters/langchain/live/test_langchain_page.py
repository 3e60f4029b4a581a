"""The code in docs/frameworks/langchain.md."""

import pytest
from langchain.agents import create_agent

from heeler.testing import Call, Reply
from helpers.doc_blocks import block, run_python

from .driving import book, calls

SEARCH = Reply(calls=[Call("search", {"city": "Porto"})])
BOOK = Reply(calls=[Call("book", {"flight": "FR8342"})])


def search(city: str) -> str:
    """Find a flight."""
    return "FR8342"


@pytest.fixture
def agent(model):
    return lambda *replies: create_agent(model(*replies, Reply("Booked.")), [search, book])


def test_the_capture_passes_only_the_right_order(agent):
    code = block("docs/frameworks/langchain.md", "heeler.capture()")
    trace = run_python(code, agent=agent(SEARCH, BOOK))["captured"].trace
    assert (trace.input, trace.output) == ("Book me a flight to Porto.", "Booked.")
    assert calls(trace) == [("search", "ok"), ("book", "ok")]
    with pytest.raises(AssertionError, match="fail tool_call_order"):
        run_python(code, agent=agent(BOOK, SEARCH))


def test_the_handler_has_a_trace_for_each_run(agent):
    code = block("docs/frameworks/langchain.md", "HeelerCallbackHandler")
    handler = run_python(code, agent=agent(BOOK))["handler"]
    assert [(trace.input, calls(trace)) for trace in handler.traces] == [
        (f"Book me a flight to {city}.", [("book", "ok")]) for city in ("Porto", "Rome")
    ]
    assert handler.trace == handler.traces[-1]
