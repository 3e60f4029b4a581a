import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from llama_index.core import Document, MockEmbedding, VectorStoreIndex
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.llms import MockLLM
from llamaindex_drivers import OLD, blocking, calls, model, run, streamed

import heeler
from heeler.testing import SCENARIOS, Call, Reply, check_trace
from heeler_llamaindex import HeelerHandler
from heeler_toolkit._conformance.scenarios import task_for


@pytest.mark.parametrize("name", ["standard", "sub_agent", "structured", "approval_pending"])
def test_the_handler_gives_the_trace_that_a_capture_does(server, name):
    with HeelerHandler() as handler:
        asyncio.run(streamed(task_for(SCENARIOS[name], streamed, server)))
        [trace] = handler.traces
    check_trace(trace, SCENARIOS[name])


@pytest.mark.parametrize("threads", [False, True])
def test_concurrent_runs_stay_apart(server, threads):
    tasks = [task_for(SCENARIOS["standard"], streamed, server) for _ in range(4)]
    for number, task in enumerate(tasks):
        task.prompt = f"Run {number}"

    async def together():
        await asyncio.gather(*map(streamed, tasks))

    with HeelerHandler() as handler, ThreadPoolExecutor() as pool:
        list(pool.map(blocking, tasks)) if threads else asyncio.run(together())
    for task, trace in zip(tasks, sorted(handler.traces, key=lambda t: t.input), strict=True):
        check_trace(trace, SCENARIOS["standard"], prompt=task.prompt)


def test_runs_started_from_one_task_stay_apart(server):
    async def main():
        agent = FunctionAgent(llm=model(server.script(Reply("Hello."))))
        await asyncio.gather(agent.run(user_msg="One"), agent.run(user_msg="Two"))
        await agent.run(user_msg="Three")

    with HeelerHandler() as handler:
        asyncio.run(main())
    assert [(t.input, t.total_tokens) for t in handler.traces] == [
        (prompt, 110) for prompt in ("One", "Two", "Three")
    ]


def test_detaching_leaves_the_dispatcher_as_it_was():
    root = get_dispatcher()
    before = list(map(id, [*root.span_handlers, *root.event_handlers]))
    handler = HeelerHandler(root).attach().attach()
    MockLLM().complete("Heard")
    handler.detach()
    MockLLM().complete("Not heard")
    assert [trace.input for trace in handler.traces] == ["Heard"]
    assert list(map(id, [*root.span_handlers, *root.event_handlers])) == before


def test_an_earlier_run_never_stands_in_for_an_unfinished_one():
    with HeelerHandler() as handler:
        MockLLM().complete("First")
        stream = MockLLM().stream_complete("Second")
        with pytest.raises(heeler.HeelerError, match="has not ended"):
            _ = handler.trace
    assert (handler.trace.input, handler.trace.status) == ("Second", "incomplete")
    assert "steps" in handler.trace.gaps
    assert list(stream)


def test_building_an_index_is_no_run():
    with HeelerHandler() as handler:
        VectorStoreIndex.from_documents([Document(text="A")], embed_model=MockEmbedding(2))
    with pytest.raises(heeler.HeelerError, match="no run"):
        _ = handler.trace


def test_what_a_sync_tool_does_is_recorded_or_reported(server):
    def ask() -> str:
        """Ask another model."""
        return model(server.script(Reply("Noon."))).complete("Time?").text

    url = server.script(Reply(calls=[Call("ask")]), Reply("Done."))
    with HeelerHandler() as handler:
        run(FunctionAgent(tools=[ask], llm=model(url)), user_msg="Go.")
    trace = handler.traces[0]
    assert calls(trace) == [("ask", {}, "ok")]
    if OLD:
        assert "sync tool" in trace.gaps["steps"]
    else:
        assert (len(handler.traces), trace.total_tokens, trace.gaps.keys()) == (1, 330, {"cost"})


def test_a_wrong_dispatcher_is_named():
    with pytest.raises(heeler.HeelerError, match="Dispatcher, not str"):
        HeelerHandler("root")
