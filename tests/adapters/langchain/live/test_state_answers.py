"""The answer of a graph with a state of its own is what this run wrote."""

from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph

import heeler


def graph_of(state, *nodes, **options):
    builder = StateGraph(state).add_sequence([(f"n{i}", node) for i, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(**options)


def answer_of(graph, given, **options):
    with heeler.capture() as captured:
        graph.invoke(given, **options)
    return captured.trace.output


def test_an_earlier_runs_answer_in_a_checkpoint_is_not_this_runs():
    class State(TypedDict):
        question: str
        answer: str
        response: str

    def reply(state):
        return {"answer": "first"} if state["question"] == "one" else {"response": "second"}

    graph = graph_of(State, reply, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    answers = [answer_of(graph, {"question": asked}, config=config) for asked in ("one", "two")]
    assert answers == ["first", "second"]


def test_whichever_of_a_message_and_an_answer_is_written_last_is_the_answer():
    class State(MessagesState):
        answer: str

    steps = [lambda state: {"messages": [("ai", "said")]}, lambda state: {"answer": "written"}]
    given = {"messages": [("user", "Hi")]}
    assert answer_of(graph_of(State, *steps), given) == "written"
    assert answer_of(graph_of(State, *steps[::-1]), given) == "said"


def test_an_entrypoints_result_is_its_answer():
    @entrypoint()
    def write(topic):
        return {"essay": topic}

    assert answer_of(write, "Dogs") == '{"essay":"Dogs"}'
