"""The code in docs/frameworks/llamaindex.md."""

import asyncio

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llamaindex_drivers import calls, converse, model

import heeler
from heeler.testing import Call, Reply
from helpers.doc_blocks import block, run_python

SEARCH = Reply(calls=[Call("search_policy", {"topic": "bags"})])


def search_policy(topic: str) -> str:
    """Search the policies."""
    return "Every fare includes one bag."


@pytest.fixture
def agent(server):
    return lambda *replies, tool=search_policy: FunctionAgent(
        tools=[tool], llm=model(server.script(*replies, Reply("Done.")))
    )


def test_the_capture_passes_only_a_run_that_used_the_tool(agent):
    code = block("docs/frameworks/llamaindex.md", "heeler.capture()")
    trace = run_python(code, agent=agent(SEARCH))["captured"].trace
    assert (trace.input, trace.output) == ("How many bags can I take?", "Done.")
    assert calls(trace) == [("search_policy", {"topic": "bags"}, "ok")]
    with pytest.raises(AssertionError, match="expected a call to search_policy"):
        run_python(code, agent=agent())


@pytest.mark.parametrize(
    ("decision", "run_status", "call_status"),
    [(True, "ok", "ok"), (False, "ok", "denied"), (None, "paused", "pending")],
)
def test_the_tool_that_asks_records_the_decision(agent, decision, run_status, call_status):
    book = run_python(block("docs/frameworks/llamaindex.md", "wait_for_event"))["book"]
    booker = agent(Reply(calls=[Call("book", {"flight": "FR8342"})]), tool=book)

    async def ask():
        await converse(booker.run(user_msg="Book it."), {"book": decision})

    with heeler.capture() as captured:
        asyncio.run(ask())
    [call] = captured.trace.tool_calls
    assert captured.trace.status == run_status
    assert (call.status, call.approved) == (call_status, decision)


def test_the_handler_has_a_trace_for_each_run(agent):
    code = block("docs/frameworks/llamaindex.md", "HeelerHandler")
    handler = run_python(code, agent=agent(SEARCH))["handler"]
    assert [(trace.input, len(trace.tool_calls)) for trace in handler.traces] == [
        ("One", 1),
        ("Two", 1),
    ]
    assert handler.trace == handler.traces[-1]


def test_the_second_run_is_replayed(agent, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python(block("docs/frameworks/llamaindex.md", "heeler.cassette"), agent=agent(SEARCH))
    assert len(server.requests) == 2
    assert "Every fare includes one bag." in (tmp_path / "bags.json").read_text()
