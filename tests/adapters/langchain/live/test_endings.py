"""Graphs that stop at a breakpoint, or end on a tool."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send

import heeler
from heeler.testing import Call, Reply
from heeler_langchain import HeelerCallbackHandler

from .driving import ASK, book, get_time

THREAD = {"configurable": {"thread_id": "1"}}
BOOK = Call("book", {"flight": "FR1"})


def captured(graph, given=ASK):
    with heeler.capture() as capture:
        graph.invoke(given, THREAD)
    return capture.trace


def awaited(graph):
    with heeler.capture() as capture:
        asyncio.run(graph.ainvoke(ASK, THREAD))
    return capture.trace


def handled(graph):
    handler = HeelerCallbackHandler()
    graph.invoke(ASK, THREAD | {"callbacks": [handler]})
    return handler.trace


def writer(llm):
    graph = StateGraph(MessagesState)
    graph.add_node("write", lambda state: {"messages": [llm.invoke(state["messages"])]})
    return graph.add_edge(START, "write")


def sender(llm, **options):
    graph = writer(llm).add_node("send", lambda state: {}).add_edge("write", "send")
    return graph.compile(**options)


@pytest.mark.parametrize("record", [captured, awaited, handled])
@pytest.mark.parametrize(
    ("stops", "status"),
    [
        ({"interrupt_before": ["send"]}, "paused"),
        ({"interrupt_after": ["write"]}, "paused"),
        ({"interrupt_after": ["send"]}, "ok"),
    ],
)
def test_a_breakpoint_pauses_a_graph_that_has_more_to_do(model, record, stops, status):
    trace = record(sender(model(Reply("Draft.")), checkpointer=InMemorySaver(), **stops))
    assert (trace.status, trace.output, trace.gaps.get("steps")) == (status, "Draft.", None)


def test_a_breakpoint_before_work_that_is_sent_out(model):
    graph = writer(model(Reply("Draft."))).add_node("send", lambda state: {})
    graph.add_conditional_edges("write", lambda state: [Send("send", state)])
    compiled = graph.compile(checkpointer=InMemorySaver(), interrupt_after=["write"])
    assert captured(compiled).status == "paused"


def test_a_breakpoint_in_a_subgraph(model):
    inner = sender(model(Reply("Draft.")), interrupt_before=["send"])
    outer = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
    assert captured(outer.compile(checkpointer=InMemorySaver())).status == "paused"


def test_a_call_waits_at_a_breakpoint_and_counts_once_when_it_is_resumed(model):
    llm = model(Reply(calls=[BOOK]), Reply("Done."))
    agent = create_agent(llm, [book], checkpointer=InMemorySaver(), interrupt_before=["tools"])
    paused = captured(agent)
    assert (paused.status, [call.status for call in paused.tool_calls]) == ("paused", ["pending"])
    whole = heeler.join([paused, captured(agent, None)])
    assert (whole.status, [call.status for call in whole.tool_calls]) == ("ok", ["ok"])


@pytest.mark.parametrize("record", [captured, awaited, handled])
def test_the_result_of_a_return_direct_tool_is_the_answer(model, record):
    llm = model(Reply(calls=[BOOK]), Reply(calls=[Call("get_time")]))
    trace = record(create_agent(llm, [book, tool(get_time, return_direct=True)]))
    assert (trace.status, trace.output, trace.gaps.keys()) == ("ok", "noon", {"cost"})
    assert [call.name for call in trace.tool_calls] == ["book", "get_time"]
    assert "".join(message.role[0] for message in trace.messages) == "uatata"


def test_a_return_direct_tool_that_fails_gives_no_answer(model):
    agent = create_agent(
        model(Reply(calls=[Call("book")]), Reply(calls=[Call("book")])),
        [tool(book, return_direct=True)],
    )
    trace = captured(agent)
    assert (trace.status, trace.output) == ("incomplete", None)


def test_a_graph_that_stops_after_any_other_tool_is_incomplete(model):
    tools = ToolNode([book, tool(get_time, return_direct=True)])
    graph = writer(model(Reply(calls=[BOOK]))).add_node("tools", tools).add_edge("write", "tools")
    trace = captured(graph.compile())
    assert (trace.status, trace.output) == ("incomplete", None)
