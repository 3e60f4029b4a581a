import asyncio

import pytest
from llama_index.core import Document, MockEmbedding, VectorStoreIndex
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.postprocessor import LLMRerank
from llama_index.core.schema import TextNode
from llama_index.core.tools import FunctionTool, QueryEngineTool
from llama_index.core.workflow import (
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)
from llamaindex_drivers import book, calls, model, of_kind, put_away, run
from workflows.errors import WorkflowTimeoutError

import heeler
from heeler.testing import Call, Reply
from heeler_llamaindex import HeelerHandler

QUESTION = "How many bags?"
ANSWER = "One bag."
FOUND = [("bags", "Fares include one bag.", {"year": 2026}), ("pets", "No pets.", {"year": 2025})]


@pytest.fixture
def index():
    nodes = [
        TextNode(id_=name, text=text, metadata=metadata, embedding=vector)
        for (name, text, metadata), vector in zip(FOUND, ([1, 1], [1, 0]), strict=True)
    ]
    return VectorStoreIndex(nodes, embed_model=MockEmbedding(embed_dim=2))


def documents(trace):
    return [(found.id, found.content, found.metadata) for found in trace.documents]


async def read_async_stream(engine):
    response = await engine.aquery(QUESTION)
    return "".join([piece async for piece in response.async_response_gen()])


WAYS_TO_ASK = {
    "sync": (False, lambda engine: str(engine.query(QUESTION))),
    "async": (False, lambda engine: str(asyncio.run(engine.aquery(QUESTION)))),
    "streamed": (True, lambda engine: "".join(engine.query(QUESTION).response_gen)),
    "async_streamed": (True, lambda engine: asyncio.run(read_async_stream(engine))),
}


@pytest.mark.parametrize("way", WAYS_TO_ASK)
def test_a_query_engine_gives_its_documents(server, adapters, index, way):
    streaming, ask = WAYS_TO_ASK[way]
    engine = index.as_query_engine(llm=model(server.script(Reply(ANSWER))), streaming=streaming)
    with heeler.capture(adapters=adapters) as captured, HeelerHandler() as handler:
        assert ask(engine) == ANSWER
        assert len(handler.traces) == 1
    for trace in (captured.trace, handler.trace):
        assert (trace.input, trace.output, trace.total_tokens) == (QUESTION, ANSWER, 110)
        assert documents(trace) == FOUND
        assert [found.score for found in trace.documents] == pytest.approx([1, 0.5**0.5])
        assert [span.attributes["texts"] for span in of_kind(trace, "embedding")] == [1]
        assert trace.gaps.keys() == {"cost"}


def test_a_chunk_names_its_document():
    source = Document(id_="fares-2026", text="Fares include one bag.")
    index = VectorStoreIndex.from_documents([source], embed_model=MockEmbedding(embed_dim=2))
    with heeler.capture() as captured:
        [node] = index.as_retriever().retrieve(QUESTION)
    assert documents(captured.trace) == [(node.node_id, source.text, {"ref_doc_id": "fares-2026"})]


def reranked(server, index, way):
    reranker = LLMRerank(llm=model(server.script(Reply("Doc: 2, Relevance: 9"))), top_n=1)
    llm = model(server.script(Reply(ANSWER)))
    with heeler.capture() as captured:
        WAYS_TO_ASK[way][1](index.as_query_engine(llm=llm, node_postprocessors=[reranker]))
    return captured.trace


def test_an_async_rerankers_model_call_counts_even_where_it_has_no_span(server, index):
    trace = reranked(server, index, "async")
    assert (trace.input, trace.output, trace.total_tokens) == (QUESTION, ANSWER, 220)


def test_a_reranker_lists_what_it_kept_and_does_not_speak_for_the_run(server, index):
    trace = reranked(server, index, "sync")
    [reranking] = of_kind(trace, "reranking")
    assert [found["id"] for found in reranking.input] == ["bags", "pets"]
    assert [(d["id"], d["score"]) for d in reranking.attributes["documents"]] == [("pets", 9)]
    assert (trace.output, trace.total_tokens) == (ANSWER, 220)
    assert not any("Relevance" in message.content for message in trace.messages)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_chat_engine_is_one_run(server, index, streamed):
    engine = index.as_chat_engine("context", llm=model(server.script(Reply(ANSWER))))
    with heeler.capture() as captured:
        if streamed:
            assert "".join(engine.stream_chat(QUESTION).response_gen) == ANSWER
        else:
            engine.chat(QUESTION)
    trace = captured.trace
    assert (trace.input, trace.output, documents(trace)) == (QUESTION, ANSWER, FOUND)
    assert trace.gaps.keys() == {"cost"}


@pytest.mark.parametrize("sync", [False, True])
def test_an_engine_inside_a_tool_belongs_to_that_call(server, index, sync):
    engine = index.as_query_engine(llm=model(server.script(Reply(ANSWER))))

    def policy(input: str) -> str:
        """Look up the policy."""
        return str(engine.query(input))

    tool = policy if sync else QueryEngineTool.from_defaults(engine, name="policy")
    url = server.script(Reply(calls=[Call("policy", {"input": QUESTION})]), Reply("Just one."))
    with heeler.capture() as captured:
        run(FunctionAgent(tools=[tool], llm=model(url)), user_msg="Bags?")
    trace = captured.trace
    assert calls(trace) == [("policy", {"input": QUESTION}, "ok")]
    assert (trace.output, trace.total_tokens, documents(trace)) == ("Just one.", 330, FOUND)
    assert [m.content for m in trace.messages if m.role == "user"] == ["Bags?"]


class Chosen(Event):
    flight: str


def test_a_workflow_gives_its_request_its_calls_and_its_result(server):
    llm = model(server.script(Reply("FR1")))

    class Booking(Workflow):
        @step
        async def choose(self, ev: StartEvent) -> Chosen:
            return Chosen(flight=(await llm.acomplete(f"Pick for: {ev.wish}")).text)

        @step
        def pay(self, ev: Chosen) -> StopEvent:
            return StopEvent(
                result={"receipt": FunctionTool.from_defaults(book)(ev.flight).content}
            )

    with heeler.capture() as captured:
        run(Booking(), wish="Porto")
    trace = captured.trace
    assert (trace.name, trace.input, trace.status) == ("Booking", "Porto", "ok")
    assert trace.output == '{"receipt":"Booked FR1"}'
    assert calls(trace) == [("book", {"flight": "FR1"}, "ok")]


@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: {"answer": value}])
def test_a_stream_that_a_workflow_returns_is_left_unread(server, index, wrap):
    engine = index.as_query_engine(llm=model(server.script(Reply(ANSWER))), streaming=True)
    responses = []

    class Answering(Workflow):
        @step
        async def answer(self, ev: StartEvent) -> StopEvent:
            responses.append(engine.query(ev.query))
            return StopEvent(result=wrap(responses[0]))

    with heeler.capture() as captured:
        run(Answering(), query=QUESTION)
        assert "".join(responses[0].response_gen) == ANSWER
    assert captured.trace.total_tokens == 110


def test_a_workflow_that_times_out_has_failed():
    class Stuck(Workflow):
        @step
        async def wait(self, ev: StartEvent) -> StopEvent:
            await asyncio.Event().wait()

    with heeler.capture() as captured, pytest.raises(WorkflowTimeoutError):
        run(Stuck(timeout=0.01))
    assert captured.trace.status == "error"


@pytest.mark.parametrize(("reply", "status"), [(None, "paused"), ("FR1", "ok")])
def test_a_workflow_that_asks_a_person_is_paused_until_answered(reply, status):
    class Asking(Workflow):
        @step
        async def ask(self, ev: StartEvent) -> InputRequiredEvent:
            return InputRequiredEvent(prefix="Which?")

        @step
        async def finish(self, ev: HumanResponseEvent) -> StopEvent:
            return StopEvent(result=ev.response)

    async def main():
        handler = Asking().run()
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                if reply is None:
                    return await put_away(handler)
                handler.ctx.send_event(HumanResponseEvent(response=reply))
        return await handler

    with heeler.capture() as captured:
        asyncio.run(main())
    assert (captured.trace.status, captured.trace.output) == (status, reply)


def test_a_tool_that_calls_itself_is_called_each_time():
    def count(n: int) -> int:
        """Count down."""
        return n and tool(n - 1).raw_output

    tool = FunctionTool.from_defaults(count)
    with heeler.capture() as captured:
        tool(n=2)
    assert [call.arguments for call in captured.trace.tool_calls] == [{"n": n} for n in (2, 1, 0)]


def test_streams_read_out_of_order_stay_with_their_queries(server, index):
    engines = {
        word: index.as_query_engine(llm=model(server.script(Reply(word))), streaming=True)
        for word in ("One", "Two")
    }
    with HeelerHandler() as handler:
        responses = [engine.query(f"{word}?") for word, engine in engines.items()]
        assert [str(response) for response in reversed(responses)] == ["Two", "One"]
        assert [(t.input, t.output) for t in handler.traces] == [("One?", "One"), ("Two?", "Two")]
