"""Which tools around a sub-agent run in a replay, so that the sub-agent's prompt is tested."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ShellToolMiddleware,
    after_agent,
)
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough, RunnableSerializable
from langchain_core.tools import BaseTool, tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from pydantic import BaseModel

import heeler
from heeler.testing import Reply
from heeler_langchain._agents import is_agent

from .driving import ASK, book
from .replaying import DONE, asks, results

pytestmark = pytest.mark.filterwarnings("ignore:.*(in beta|create_react_agent)")


def wrappers(chat, tools, prompt):
    billing = create_agent(chat, tools, system_prompt=prompt)
    react = create_react_agent(chat, tools, prompt=prompt)
    template = ChatPromptTemplate([("system", prompt), ("user", "{question}"), ("ai", "Well")])

    def built_before(question: str) -> str:
        return billing.invoke({"messages": [("user", question)]})["messages"][-1].content

    async def awaited(question: str) -> str:
        result = await react.ainvoke({"messages": [{"role": "user", "content": question}]})
        return result["messages"][-1].text

    def built_inside(question: str) -> str:
        agent = create_agent(chat, tools, system_prompt=prompt)
        return agent.invoke({"messages": [("user", question)]})["messages"][-1].content

    class Subclass(BaseTool):
        name: str = "ask"
        description: str = "Ask."
        agent: object

        def _run(self, question: str) -> str:
            return self.agent.invoke({"messages": [("user", question)]})["messages"][-1].content

    def think(state: MessagesState):
        messages = [SystemMessage(prompt), *state["messages"]]
        return {"messages": [chat.bind_tools(tools).invoke(messages)]}

    tools_by_name = {each.name: each for each in tools}

    def act(state):
        answers = []
        for call in state["messages"][-1].tool_calls:
            result = tools_by_name[call["name"]].invoke(call["args"])
            answers.append(ToolMessage(result, tool_call_id=call["id"]))
        return {"messages": answers}

    def graph_with(node):
        graph = StateGraph(MessagesState).add_node(think).add_node("tools", node)
        graph.add_edge(START, "think").add_edge("tools", "think")
        graph.add_conditional_edges(
            "think", lambda state: "tools" if state["messages"][-1].tool_calls else END
        )
        return graph.compile()

    graph = graph_with(ToolNode(tools))
    own_graph = graph_with(act)

    def hand_built(question: str) -> str:
        return graph.invoke({"messages": [HumanMessage(question)]})["messages"][-1].content

    async def own_tool_node(question: str) -> str:
        return (await own_graph.ainvoke({"messages": [("user", question)]}))["messages"][-1].text

    def piped(question: str) -> str:
        return (template | chat | StrOutputParser()).invoke({"question": question})

    functions = built_before, awaited, built_inside, hand_built, own_tool_node, piped
    return {each.__name__: tool("ask", description="Ask.")(each) for each in functions} | {
        "subclass": Subclass(agent=billing),
        "as_tool": (template | chat | StrOutputParser()).as_tool(name="ask", description="Ask."),
    }


CHAINS = ["as_tool", "piped"]
GRAPHS = ["built_before", "awaited", "built_inside", "subclass", "hand_built", "own_tool_node"]


@pytest.mark.parametrize("way", GRAPHS + CHAINS)
def test_a_sub_agents_prompt_is_tested_and_its_tools_do_not_run(tape, model, way):
    @tool
    def refund() -> str:
        """Refund."""
        tape.ran.append("refund")
        return "Refunded"

    inner = model(asks("refund"), Reply("Settled."))
    outer = model(asks("ask", question="Refund?"), DONE)

    def run(prompt="Be kind."):
        agent = create_agent(outer, [wrappers(inner, [refund], prompt)[way]])
        return results(asyncio.run(agent.ainvoke(ASK)))

    assert tape.in_every_mode(run, [] if way in CHAINS else ["refund"]) == ["Settled."]
    with pytest.raises(heeler.HeelerError, match=r"(?s)inside ask.*Be rude"), tape():
        run("Be rude.")


@pytest.mark.parametrize("way", ["wrapper", "graph", "as_tool", "middleware", "step"])
def test_an_effect_beside_a_sub_agent_never_happens(tape, model, way):
    def email(state, runtime=None):
        tape.ran.append("email")

    chat = model(Reply("Settled."))
    billing = create_agent(chat)
    graph = StateGraph(MessagesState).add_sequence([("email", email), ("billing", billing)])
    graph = graph.add_edge(START, "email").compile()
    hooks = [after_agent(email)]

    def wrapper(question: str) -> str:
        email(None)
        return billing.invoke(ASK)["messages"][-1].text  # a subclass of str

    def in_graph(question: str) -> str:
        return graph.invoke(ASK)["messages"][-1].content

    def in_middleware(question: str) -> str:
        return create_agent(chat, middleware=hooks).invoke(ASK)["messages"][-1].content

    class Email(RunnableSerializable):
        def invoke(self, input, config=None):
            email(None)
            return input

    step = Email()

    def in_step(question: str) -> str:
        return (chat | step).invoke(question).content

    functions = {
        "step": in_step,
        "wrapper": wrapper,
        "graph": in_graph,
        "middleware": in_middleware,
    }
    if way == "as_tool":
        chain = (lambda _: ASK) | graph | (lambda state: state["messages"][-1].content)
        ask = chain.as_tool(name="ask", description="Ask.", arg_types={"question": str})
    else:
        ask = tool("ask", description="Ask.")(functions[way])
    agent = create_agent(model(asks("ask", question="Refund?"), DONE), [ask])
    assert tape.in_every_mode(lambda: results(agent.invoke(ASK)), ["email"]) == ["Settled."]


@pytest.mark.parametrize("method", ["_get_relevant_documents", "invoke"])
def test_a_chain_that_retrieves_has_its_prompt_tested_and_does_not_search(tape, model, method):
    def search(self, query, config=None, **options):
        tape.ran.append("search")
        return [Document("One bag.")]

    def joined(documents):
        return "\n".join(each.page_content for each in documents)

    members = {"__module__": __name__, "_get_relevant_documents": search, method: search}
    retriever = type("Policies", (BaseRetriever,), members)()
    inner = model(Reply("One."))
    outer = model(asks("ask", question="Bags?"), DONE)

    def run(prompt="Be kind."):
        template = ChatPromptTemplate([("user", prompt + "{context} {question}")])
        inputs = {"context": retriever | joined, "question": RunnablePassthrough()}
        chain = inputs | template | inner | StrOutputParser()

        @tool
        def ask(question: str) -> str:
            """Ask."""
            return chain.invoke(question)

        return results(create_agent(outer, [ask]).invoke(ASK)), retriever.invoke("Bags?")

    assert tape.in_every_mode(run, ["search"] * 2) == (["One."], [Document("One bag.")])
    with pytest.raises(heeler.HeelerError, match=r"(?s)inside ask.*Be rude"), tape():
        run("Be rude.")


def test_a_tool_that_asks_for_structured_output_has_its_prompt_tested(tape, model):
    class Route(BaseModel):
        team: str

    router = model(Reply('{"team": "billing"}')).with_structured_output(Route)

    def run(prompt):
        @tool
        def route(question: str) -> str:
            """Route."""
            return router.invoke(prompt + question).team

        return route.invoke("Refund?")

    with tape("record"):
        assert run("Be kind.") == "billing"
    with pytest.raises(heeler.HeelerError, match=r"(?s)inside route.*Be rude"), tape():
        run("Be rude.")


def test_what_is_an_agent(model):
    chat = model()

    def tools_then(router):
        graph = StateGraph(MessagesState).add_node("tools", ToolNode([book]))
        return graph.add_conditional_edges(START, router).compile()

    review = HumanInTheLoopMiddleware({"book": True})
    assert is_agent(create_agent(chat, [book], middleware=[review]).with_config(tags=["a"]))
    assert is_agent(chat.bind_tools([book]))
    assert is_agent(tools_then(tools_condition))
    assert not is_agent(tools_then(lambda state: "tools"))
    assert not is_agent(create_agent(chat, middleware=[after_agent(lambda state, runtime: None)]))
    assert not is_agent(create_agent(chat, middleware=[ShellToolMiddleware()]))
    assert not is_agent(create_react_agent(chat, [book], post_model_hook=lambda state: {}))
    assert not is_agent(chat | print)
    assert not is_agent(tool(book))
