"""Retrievers and query engines under cassettes and mocks."""

import asyncio

import openai
import pytest
import sqlalchemy
from llama_index.core import Document, MockEmbedding, PromptTemplate, SQLDatabase, VectorStoreIndex
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.response.schema import Response
from llama_index.core.embeddings import BaseEmbedding, MultiModalEmbedding
from llama_index.core.indices import MultiModalVectorStoreIndex
from llama_index.core.objects import ObjectIndex
from llama_index.core.postprocessor import SimilarityPostprocessor
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.query_engine import BaseQueryEngine, CustomQueryEngine, NLSQLTableQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.tools import FunctionTool, QueryEngineTool, RetrieverTool
from llama_index.core.vector_stores import ExactMatchFilter, MetadataFilters
from llamaindex_drivers import model, run

import heeler
from heeler.testing import Call, Reply
from helpers.canned_server import CannedServer

QUESTION = "How many bags?"
POLICY = "Fares include one bag."
SEARCH = Reply(calls=[Call("search", {"input": QUESTION})])
ANSWER = Reply("One bag.")
DONE = Reply("Done.")


@pytest.fixture
def new_index(tape):
    """Every index has new ids for its nodes."""

    class Embedding(MockEmbedding):
        def _get_query_embedding(self, query):
            tape.ran.append("search")
            return super()._get_query_embedding(query)

        async def _aget_query_embedding(self, query):
            return self._get_query_embedding(query)

    def build():
        documents = [Document(text=POLICY, metadata={"airline": "FR"})]
        return VectorStoreIndex.from_documents(documents, embed_model=Embedding(embed_dim=2))

    return build


def agent_with(tape, tool, *replies):
    llm = model(tape.server.script(*(replies or [SEARCH]), DONE))
    return str(run(FunctionAgent(tools=[tool], llm=llm), user_msg=QUESTION))


@pytest.mark.parametrize("is_async", [False, True])
def test_nodes_keep_their_type_and_their_ids(tape, new_index, is_async):
    def app():
        retriever = new_index().as_retriever()
        if is_async:
            return asyncio.run(retriever.aretrieve(QUESTION))
        return retriever.retrieve(QUESTION)

    [found] = tape.round_trip(app, ran=["search"])
    assert (type(found), type(found.node), found.text) == (NodeWithScore, TextNode, POLICY)
    assert tape.trace.documents[0].metadata["ref_doc_id"] == found.node.ref_doc_id


def test_a_multimodal_retrievers_other_searches_are_replayed_and_kept_apart(tape, new_index):
    class Images(MockEmbedding, MultiModalEmbedding):
        _get_image_embedding = _aget_image_embedding = MockEmbedding._get_text_embedding

    embedding = new_index()._embed_model
    nodes = [TextNode(text=POLICY)]
    images = Images(embed_dim=2)
    index = MultiModalVectorStoreIndex(nodes, embed_model=embedding, image_embed_model=images)
    retriever = index.as_retriever()

    [found] = tape.record(lambda: retriever.text_retrieve(QUESTION))
    assert tape.ran == ["search"]
    replayed = tape.play(lambda: asyncio.run(retriever.atext_retrieve(QUESTION)), tape.cassette())
    assert (replayed, tape.ran) == ([found], [])
    tape.refuses(lambda: retriever.text_to_image_retrieve(QUESTION), "text_to_image_retrieve")


def test_another_query_filter_or_number_of_results_is_a_miss(tape, new_index):
    def app(query=QUESTION, airline="FR", top=2):
        filters = MetadataFilters(filters=[ExactMatchFilter(key="airline", value=airline)])
        return new_index().as_retriever(filters=filters, similarity_top_k=top).retrieve(query)

    tape.record(app)
    tape.refuses(lambda: app(query="How many pets?"), "pets")
    tape.refuses(lambda: app(airline="TP"), "TP")
    tape.refuses(lambda: app(top=5), "similarity_top_k")


def test_a_users_retriever_is_replayed_whichever_method_it_defines(tape):
    def search():
        tape.ran.append("search")
        return [NodeWithScore(node=TextNode(text=POLICY), score=0.5)]

    class Usual(BaseRetriever):
        def _retrieve(self, query_bundle):
            return search()

    class Overriding(Usual):
        def retrieve(self, query):
            return search()

    def app():
        return [*asyncio.run(Usual().aretrieve(QUESTION)), *Overriding().retrieve(QUESTION)]

    tape.round_trip(app, ran=["search", "search"])
    assert [found.content for found in tape.trace.documents] == [POLICY, POLICY]


def test_a_mock_gives_texts_or_described_documents(tape, new_index):
    described = {"content": "No pets.", "id": "pets", "metadata": {"year": 2026}, "score": 0.9}
    engine = new_index().as_query_engine(
        llm=model(tape.server.script(ANSWER)),
        node_postprocessors=[SimilarityPostprocessor(similarity_cutoff=0.5)],
    )
    mock = heeler.mock("retriever", returns=["No bags.", described])
    text, other = tape.play(lambda: engine.query(QUESTION), mock).source_nodes
    assert (text.text, tape.ran) == ("No bags.", [])
    assert (other.node_id, other.metadata, other.score) == ("pets", {"year": 2026}, 0.9)
    assert tape.play(lambda: engine.query(QUESTION), heeler.mock("retriever", returns=[]))
    assert tape.trace.documents == []
    tape.play(lambda: None, heeler.mock("retriever", returns=[]))  # an unused one is no typo


def as_a_function(engine):
    async def search(input: str) -> str:
        """Search the policies."""
        return str(await engine.aquery(input))

    return search


def from_the_index(index, **options):
    async def search(input: str) -> str:
        """Search the policies."""
        engine = index.as_query_engine(**options)
        response = await engine.aquery(input)
        return response.response

    return search


WAYS_TO_OFFER = {
    "tool": lambda index, **options: QueryEngineTool.from_defaults(
        index.as_query_engine(**options), name="search"
    ),
    "function": lambda index, **options: as_a_function(index.as_query_engine(**options)),
    "built_inside": from_the_index,
}


@pytest.mark.parametrize("way", WAYS_TO_OFFER)
def test_a_query_engines_own_prompt_is_tested(tape, new_index, way):
    def app(rule="Be brief."):
        template = PromptTemplate(f"{rule} {{context_str}} {{query_str}}")
        llm = model(tape.server.script(ANSWER))
        return agent_with(tape, WAYS_TO_OFFER[way](new_index(), llm=llm, text_qa_template=template))

    tape.round_trip(app, ran=["search"])
    assert [found.content for found in tape.trace.documents] == [POLICY]
    tape.refuses(lambda: app("Be rude."), "inside search.*rude")


def test_match_gives_a_streaming_engines_recorded_answer_to_any_question(tape, new_index):
    def app(search=SEARCH):
        engine = new_index().as_query_engine(llm=model(tape.server.script(ANSWER)), streaming=True)
        tool = QueryEngineTool.from_defaults(engine, name="search")
        return tool(search.calls[0].arguments["input"]).raw_output

    tape.record(app, match={"search": []})
    other = Reply(calls=[Call("search", {"input": "Bags?"})])
    response = tape.play(lambda: app(other), tape.cassette("live-model", match={"search": []}))
    assert (str(response), response.source_nodes[0].text) == ("One bag.", POLICY)
    assert (tape.ran, tape.requests, len(tape.trace.documents)) == ([], 0, 1)


def test_a_retriever_tool_is_replayed_and_mocked(tape, new_index):
    def app():
        return agent_with(
            tape, RetrieverTool.from_defaults(new_index().as_retriever(), name="search")
        )

    tape.round_trip(app, ran=["search"])
    for name, returns in [("retriever", ["No bags."]), ("search", "No bags.")]:
        tape.play(app, heeler.mock(name, returns=returns))
        assert (tape.ran, tape.trace.tool_calls[0].output.strip()) == ([], "No bags.")


def test_tools_that_are_retrieved_are_replayed(tape):
    def search(input: str) -> str:
        """Search the policies."""
        tape.ran.append("search")
        return POLICY

    def app():
        tools = [FunctionTool.from_defaults(search)]
        index = ObjectIndex.from_objects(tools, embed_model=MockEmbedding(embed_dim=2))
        llm = model(tape.server.script(SEARCH, DONE))
        agent = FunctionAgent(tool_retriever=index.as_retriever(), llm=llm)
        return str(run(agent, user_msg=QUESTION))

    tape.round_trip(app, ran=["search"])


@pytest.mark.parametrize("is_built_inside", [True, False])
def test_embeddings_over_http_need_no_server(tape, is_built_inside):
    class Embedding(BaseEmbedding):
        def _get_text_embedding(self, text):
            return client.embeddings.create(model="small", input=text).data[0].embedding

        def _get_query_embedding(self, query):
            return self._get_text_embedding(query)

        async def _aget_query_embedding(self, query):
            return self._get_text_embedding(query)

    def build():
        return VectorStoreIndex.from_documents([Document(text=POLICY)], embed_model=Embedding())

    def app():
        engine = (outside or build()).as_query_engine(llm=model(tape.server.script(ANSWER)))
        return str(engine.query(QUESTION))

    with (
        CannedServer() as embeddings,
        openai.OpenAI(base_url=embeddings.url, api_key="x") as client,
    ):
        for vector in ([0.25, 0.5], [0.125, 0.5]):
            embeddings.then({"object": "list", "data": [{"index": 0, "embedding": vector}]})
        outside = None if is_built_inside else build()
        tape.round_trip(app, ran=[])
    assert len(embeddings.received) == 2
    assert "0.125" not in tape.path.read_text()  # no replay needs the query's own


# Engines that do more than retrieve


@pytest.mark.parametrize("is_a_tool", [True, False])
def test_sql_does_not_run_and_a_changed_prompt_is_a_miss(tape, tmp_path, is_a_tool):
    connection = sqlalchemy.create_engine(f"sqlite:///{tmp_path / 'shop.db'}")
    with connection.begin() as setup:
        setup.exec_driver_sql("CREATE TABLE bags (count INTEGER)")
        setup.exec_driver_sql("INSERT INTO bags VALUES (1)")
    query = "SELECT count FROM bags"

    @sqlalchemy.event.listens_for(connection, "before_cursor_execute")
    def note(_, cursor, statement, *others):
        if statement == query:
            tape.ran.append("sql")

    def app(rule="Be brief."):
        engine = NLSQLTableQueryEngine(
            SQLDatabase(connection),
            llm=model(tape.server.script(Reply(query))),
            embed_model=MockEmbedding(embed_dim=2),
            text_to_sql_prompt=PromptTemplate(f"{rule} {{dialect}} {{schema}} {{query_str}}"),
            synthesize_response=False,
        )
        asked = QueryEngineTool.from_defaults(engine)(QUESTION).raw_output if is_a_tool else None
        return (asked or engine.query(QUESTION)).metadata["result"]

    assert tape.round_trip(app, ran=["sql"]) == [(1,)]
    tape.refuses(lambda: app("Be rude."), "rude")
    connection.dispose()


def test_a_users_own_engine_runs_as_the_app_but_not_as_a_tool(tape):
    class Engine(CustomQueryEngine):
        def custom_query(self, query):
            tape.ran.append("engine")
            return "One bag."

    tool = QueryEngineTool.from_defaults(Engine(), name="search")
    tape.round_trip(lambda: agent_with(tape, tool), ran=["engine"])
    tape.play(lambda: Engine().query(QUESTION), tape.cassette())
    assert tape.ran == ["engine"]


def from_an_integration(method):
    """Integrations such as the pandas engine are too large to install for this."""
    method.__module__ = "llama_index.example"
    return method


def test_an_integrations_engine_does_not_run(tape):
    class PandasEngine(BaseQueryEngine):
        @from_an_integration
        def _query(self, query):
            code = model(tape.server.script(Reply("1 + 1"))).complete(query.query_str).text
            tape.ran.append("eval")
            return Response(str(eval(code)))

        _aquery = None

        def _get_prompt_modules(self):
            return {}

    assert tape.round_trip(lambda: PandasEngine(None).query(QUESTION), ["eval"]) == Response("2")


def test_an_integrations_reranker_does_not_run(tape, new_index):
    class HostedRerank(BaseNodePostprocessor):
        top_n: int

        @from_an_integration
        def _postprocess_nodes(self, nodes, query_bundle=None):
            tape.ran.append("rerank")
            return [NodeWithScore(node=nodes[0].node, score=0.25)]

    def app(top=1):
        engine = new_index().as_query_engine(
            llm=model(tape.server.script(ANSWER)), node_postprocessors=[HostedRerank(top_n=top)]
        )
        return asyncio.run(engine.aquery(QUESTION)).source_nodes[0].score

    assert tape.round_trip(app, ran=["rerank", "search"]) == 0.25
    tape.refuses(lambda: app(top=2), "top_n")


def test_a_sync_tools_retrieval_is_in_the_replayed_trace(tape, new_index):
    def search(input: str) -> str:
        """Search the policies."""
        return new_index().as_retriever().retrieve(input)[0].text

    tape.round_trip(lambda: agent_with(tape, search), ran=["search"])
    assert [found.content for found in tape.trace.documents] == [POLICY]
    with pytest.raises(heeler.HeelerError, match="was made inside search"):
        tape.play(
            lambda: agent_with(tape, search), tape.cassette(), heeler.mock("retriever", returns=[])
        )
    tape.play(lambda: agent_with(tape, search), tape.cassette(live_tools=["search", "retriever"]))
    assert tape.ran == ["search"]


async def read_chat(engine):
    response = await engine.astream_chat(QUESTION)
    return "".join([piece async for piece in response.async_response_gen()])


# The engine reads its stream on a thread, where the miss is raised as any error would be.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("is_async", [False, True])
def test_a_chat_engines_stream_is_replayed_and_a_miss_does_not_hang_it(tape, new_index, is_async):
    def app(prompt="Be brief."):
        llm = model(tape.server.script(ANSWER))
        engine = new_index().as_chat_engine("context", llm=llm, system_prompt=prompt)
        if is_async:
            return asyncio.run(read_chat(engine))
        return "".join(engine.stream_chat(QUESTION).response_gen)

    assert tape.round_trip(app, ran=["search"]) == "One bag."
    tape.refuses(lambda: app("Be rude."), "rude")
