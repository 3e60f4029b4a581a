import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import MagicMock

import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langsmith import traceable, tracing_context
from openai import BadRequestError

import heeler
from heeler.testing import SCENARIOS, Call, Reply, ScriptedOpenAI, check_scenario, check_trace
from heeler_langchain import HeelerCallbackHandler

from .driving import book, invoke

# heeler.span() writes to captures alone.
SEEN_BY_CALLBACKS = [scenario for name, scenario in SCENARIOS.items() if name != "manual_span"]


@pytest.mark.parametrize("scenario", SEEN_BY_CALLBACKS, ids=repr)
def test_a_handler_inside_a_capture_counts_nothing_twice(scenario):
    handler = HeelerCallbackHandler()
    started = []

    def driver(task):
        started.append(task)
        return invoke(task, [handler] if len(started) == 1 else None)

    check_scenario(driver, scenario)
    trace = heeler.join(handler.traces)
    assert len(handler.traces) == 1 + sum(d is not None for d in scenario.approvals.values())
    if len(handler.traces) == 1:
        check_trace(trace, scenario)
    expected = [(call.name, call.status, call.approved) for call in scenario.calls]
    assert [(call.name, call.status, call.approved) for call in trace.tool_calls] == expected


@pytest.mark.parametrize("on_threads", [True, False])
def test_concurrent_runs_that_share_a_handler_stay_apart(model, on_threads):
    handler = HeelerCallbackHandler()
    config = {"callbacks": [handler]}
    names = [f"FR{number}" for number in range(8)]
    agents = {
        name: create_agent(
            model(Reply(calls=[Call("book", {"flight": name})]), Reply(name)), [book]
        )
        for name in names
    }

    async def as_tasks():
        await asyncio.gather(*(agents[n].ainvoke({"messages": n}, config) for n in names))

    if on_threads:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda name: agents[name].invoke({"messages": name}, config), names))
    else:
        asyncio.run(as_tasks())
    found = [(t.input, t.output, [c.output for c in t.tool_calls]) for t in handler.traces]
    assert sorted(found) == [(name, name, [f"Booked {name}"]) for name in names]
    assert {trace.total_tokens for trace in handler.traces} == {220}


def test_trace_is_the_latest_run_even_if_it_failed(model):
    handler = HeelerCallbackHandler()
    for reply in (Reply("Hello."), Reply(error=400)):
        with suppress(BadRequestError):
            model(reply).invoke("Hi.", {"callbacks": [handler]})
    assert [trace.status for trace in handler.traces] == ["ok", "error"]
    assert handler.trace is handler.traces[-1]


def test_there_is_no_trace_before_a_run_has_ended():
    handler = HeelerCallbackHandler()
    with pytest.raises(heeler.HeelerError, match="saw no run"):
        _ = handler.trace
    with pytest.raises(heeler.HeelerError, match="has not ended"):
        RunnableLambda(lambda _: handler.trace).invoke("Hi.", {"callbacks": [handler]})


def test_a_traceable_function_in_between_does_not_split_the_run(model, monkeypatch):
    @traceable
    def consult():
        return model(Reply("Noon.")).invoke("Time?").text

    def ask() -> str:
        """Ask another model."""
        return consult()

    handler = HeelerCallbackHandler()
    agent = create_agent(model(Reply(calls=[Call("ask")]), Reply("Done.")), [ask])
    with ScriptedOpenAI() as nowhere, tracing_context(enabled=True, client=MagicMock()):
        monkeypatch.setenv("LANGSMITH_ENDPOINT", nowhere.script())
        with heeler.capture() as captured:
            agent.invoke({"messages": "Ask."}, {"callbacks": [handler]})
    for trace in (*handler.traces, captured.trace):
        assert (trace.output, trace.total_tokens, len(trace.tool_calls)) == ("Done.", 330, 1)
