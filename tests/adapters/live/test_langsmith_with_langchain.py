"""@traceable code around and inside LangChain."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.callbacks import CallbackManager
from langchain_core.tools import tool
from langchain_core.tracers import LangChainTracer
from langchain_core.tracers.langchain import wait_for_all_tracers
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from langsmith import trace, traceable

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI
from helpers.langsmith_stand_in import flush, made_a_client, pointed_at_stand_in, switch_tracing_on


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    with pointed_at_stand_in(monkeypatch) as server:
        yield server


@pytest.fixture
def model():
    with ScriptedOpenAI() as server:
        url = server.script(Reply(calls=[Call("policy", {"topic": "bags"})]), Reply("One bag."))
        yield ChatOpenAI(base_url=url, api_key="-", model="gpt-4o-mini", max_retries=0)


def tracer_is_on():
    return any(isinstance(h, LangChainTracer) for h in CallbackManager.configure().handlers)


def ask(model, *, in_async=False):
    """Return whether LangChain's tracer was on, outside and inside the agent."""
    tracers = []

    @traceable(run_type="retriever")
    def search(query):
        tracers.append(tracer_is_on())
        return [{"id": "d1", "page_content": "Fares include one bag."}]

    @tool
    @traceable(run_type="tool")
    def policy(topic: str, limit: int = 3) -> str:
        """Read the policy."""
        return search(topic)[0]["page_content"]

    @wrap_tool_call
    def audit(request, handler):
        return handler(request)

    @traceable
    def support(question):
        state = {"messages": [{"role": "user", "content": question}]}
        with trace("turn"):
            tracers.append(tracer_is_on())
            if in_async:
                return asyncio.run(create_agent(model, [policy]).ainvoke(state))
            return create_agent(model, [policy], middleware=[audit]).invoke(state)

    support("Bags?")
    return tracers


def check_one_tree(found):
    assert (found.input, found.output, found.input_tokens) == ("Bags?", "One bag.", 200)
    assert [(call.name, call.status) for call in found.tool_calls] == [("policy", "ok")]
    assert "steps" not in found.gaps
    spans = {span.id: span for span in found.spans}

    def around(span):
        return [*around(spans[span.parent_id]), span.name] if span.parent_id else []

    [search] = [around(span) for span in found.spans if span.kind == "retrieval"]
    assert (search[:2], search[-3:]) == (["support", "turn"], ["policy", "policy", "search"])
    assert [around(s)[:2] for s in found.spans if s.kind == "llm"] == [["support", "turn"]] * 2


@pytest.mark.parametrize("in_async", [False, True])
def test_one_tree_and_no_request(in_async, model, stand_in):
    with heeler.capture() as captured:
        assert ask(model, in_async=in_async) == [False, False]
    assert (stand_in.requests, made_a_client()) == ([], False)
    check_one_tree(captured.trace)


def test_the_users_upload_is_the_same_with_a_capture(model, stand_in, monkeypatch):
    def uploaded():
        wait_for_all_tracers()
        flush()
        runs = stand_in.take_runs()
        # Messages and checkpoints get new ids in each run.
        return [
            run | {"inputs": sorted(run["inputs"]), "outputs": sorted(run["outputs"])}
            for run in runs
        ]

    switch_tracing_on(monkeypatch)
    assert ask(model) == [True, True]
    expected = uploaded()
    with heeler.capture() as captured:
        assert ask(model) == [True, True]
    assert uploaded() == expected
    assert {"support", "ChatOpenAI", "policy", "search"} <= {run["name"] for run in expected}
    check_one_tree(captured.trace)


def test_langchains_own_runs_are_left_to_its_hook(model):
    with heeler.capture(adapters=["langsmith"]) as captured:
        ask(model)
    names = [span.name for span in captured.trace.spans[1:]]
    assert names == ["support", "turn", "policy", "search"]


def test_an_interrupt_through_a_marked_tool_is_a_pause(model):
    @tool
    @traceable(run_type="tool")
    def policy(topic: str) -> str:
        """Read the policy."""
        return interrupt("May I?")

    agent = create_agent(model, [policy], checkpointer=InMemorySaver())
    with heeler.capture() as captured:
        agent.invoke({"messages": [("user", "Bags?")]}, {"configurable": {"thread_id": "1"}})
    assert captured.trace.status == "paused"
    assert [call.status for call in captured.trace.tool_calls] == ["pending"]
