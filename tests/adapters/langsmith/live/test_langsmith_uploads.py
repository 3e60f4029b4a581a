"""Capturing sends nothing, and leaves alone what the user sends."""

import asyncio
import contextlib

import langsmith
import pytest
from langsmith import trace, traceable
from langsmith.utils import tracing_is_enabled

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI
from helpers.langsmith_agents import client_for
from helpers.langsmith_stand_in import flush, made_a_client, switch_tracing_on


def every_kind_of_run():
    """Return what the code saw of LangSmith, and how often its own callbacks ran."""
    seen = []

    def hide(values):
        seen.append("processed")
        return {"hidden": True}

    @traceable(run_type="tool", process_inputs=hide, process_outputs=hide, tags=["private"])
    def look_up(account, run_tree=None):
        seen.append((tracing_is_enabled(), run_tree is None, not langsmith.get_current_run_tree()))
        return "42 EUR"

    @traceable(run_type="tool")
    async def fail():
        raise ValueError("down")

    @traceable
    def words():
        yield from ["a", "b"]

    @traceable(metadata={"team": "billing"})
    def agent(question):
        with ScriptedOpenAI() as model:
            url = model.script(Reply(calls=[Call("look_up", {"account": "A1"})]))
            with client_for(url) as client:
                messages = [{"role": "user", "content": question}]
                client.chat.completions.create(model="gpt-4o-mini", messages=messages)
        with trace("block", inputs={"n": 1}) as block:
            block.end(outputs={"balance": look_up("A1")})
        with contextlib.suppress(ValueError):
            asyncio.run(fail())
        return "".join(words())

    agent("Balance?", langsmith_extra={"on_end": lambda run: seen.append("ended")})
    return seen


@pytest.mark.parametrize("key", [None, "unused"])
def test_with_tracing_off_no_request_is_made(key, stand_in, monkeypatch):
    if key:
        monkeypatch.setenv("LANGSMITH_API_KEY", key)
    uncaptured = every_kind_of_run()
    with heeler.capture() as captured:
        assert every_kind_of_run() == uncaptured
    assert [call.name for call in captured.trace.tool_calls] == ["look_up", "fail"]
    assert (False, True, True) in uncaptured
    assert not made_a_client()
    assert stand_in.requests == []


def test_the_users_upload_is_the_same_with_a_capture(stand_in, monkeypatch):
    switch_tracing_on(monkeypatch)
    uncaptured = every_kind_of_run()
    flush()
    expected = stand_in.take_runs()
    with heeler.capture() as captured:
        assert every_kind_of_run() == uncaptured
    flush()
    assert stand_in.take_runs() == expected
    names = ["agent", "ChatOpenAI", "block", "look_up", "fail", "words"]
    assert [run["name"] for run in expected] == names
    assert all(run["ended"] for run in expected)
    assert (expected[3]["inputs"], expected[3]["outputs"]) == ({"hidden": True},) * 2
    call = captured.trace.tool_calls[0]
    assert (call.arguments, call.output) == ({"account": "A1"}, "42 EUR")


def test_the_users_own_client_still_gets_its_runs(stand_in):
    client = langsmith.Client(api_url=stand_in.url, api_key="unused")
    with langsmith.tracing_context(enabled=True, client=client), heeler.capture() as captured:
        every_kind_of_run()
    client.flush()
    assert len(stand_in.take_runs()) == 6
    assert len(captured.trace.tool_calls) == 2
    assert not made_a_client()


def test_a_branch_kept_from_langsmith_is_recorded_but_not_uploaded(stand_in, monkeypatch):
    switch_tracing_on(monkeypatch)
    with heeler.capture() as captured, langsmith.tracing_context(enabled=False):
        every_kind_of_run()
    assert len(captured.trace.tool_calls) == 2
    assert (stand_in.requests, made_a_client()) == ([], False)
