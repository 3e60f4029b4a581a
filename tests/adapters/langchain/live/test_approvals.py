import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

import heeler
from heeler.testing import Call, Reply

from .driving import ASK, OLDEST, book, calls, decide, get_time, thread

pytestmark = pytest.mark.usefixtures("either_way")
BOOK = Call("book", {"flight": "FR1"})
PER_CALL = pytest.param(
    {"interrupt_mode": "per_call"}, marks=pytest.mark.skipif(OLDEST, reason="1.0.0 only batches")
)


def reviewed(model, *asked, tools=(book, get_time), saved=True, **options):
    return create_agent(
        model(Reply(calls=asked), Reply("Done.")),
        tools,
        middleware=[HumanInTheLoopMiddleware({"book": True}, **options)],
        checkpointer=InMemorySaver() if saved else None,
    )


def separately(agent, *inputs):
    config = thread()
    traces = []
    for given in inputs:
        with heeler.capture() as captured:
            agent.invoke(given, config)
        traces.append(captured.trace)
    return traces


def joined(agent, *inputs):
    return heeler.join(separately(agent, *inputs))


def together(agent, *inputs):
    config = thread()
    with heeler.capture() as captured:
        for given in inputs:
            agent.invoke(given, config)
    return captured.trace


def decisions(trace):
    return [(call.name, call.status, call.approved) for call in trace.tool_calls]


@pytest.mark.parametrize("options", [{}, PER_CALL])
@pytest.mark.parametrize(
    ("decision", "outcome"), [("approve", ("ok", True)), ("reject", ("denied", False))]
)
def test_a_pause_and_its_resumption_join(model, options, decision, outcome):
    resume = Command(resume={"type": decision}) if options else decide(decision)
    paused, resumed = separately(reviewed(model, BOOK, **options), ASK, resume)
    assert (paused.status, paused.output, calls(paused)) == ("paused", None, [("book", "pending")])
    assert paused.session_id == resumed.session_id is not None
    whole = heeler.join([paused, resumed])
    assert (whole.status, whole.input, whole.output) == ("ok", "Book it.", "Done.")
    assert decisions(whole) == [("book", *outcome)]
    assert whole.input_tokens == 200


def test_a_resumed_run_alone_knows_of_the_approval(model):
    _, resumed = separately(reviewed(model, BOOK), ASK, decide("approve"))
    assert decisions(resumed) == [("book", "ok", True)]


@pytest.mark.parametrize("run", [together, joined])
def test_each_decision_reaches_only_its_own_call(model, run):
    agent = reviewed(model, Call("get_time"), BOOK, Call("book", {"flight": "FR2"}), BOOK)
    trace = run(agent, ASK, decide("reject", "approve", "approve"))
    assert decisions(trace) == [
        ("get_time", "ok", None),
        ("book", "denied", False),
        ("book", "ok", True),
        ("book", "ok", True),
    ]


@pytest.mark.skipif(OLDEST, reason="1.0.0 has no `when`")
def test_a_call_that_nobody_was_asked_about_is_not_approved(model):
    policy = {
        "allowed_decisions": ["approve"],
        "when": lambda r: r.tool_call["args"] == BOOK.arguments,
    }
    agent = create_agent(
        model(Reply(calls=[Call("book", {"flight": "FR2"}), BOOK]), Reply("Done.")),
        [book],
        middleware=[HumanInTheLoopMiddleware({"book": policy})],
        checkpointer=InMemorySaver(),
    )
    trace = together(agent, ASK, decide("approve"))
    assert decisions(trace) == [("book", "ok", None), ("book", "ok", True)]


def test_an_edited_call_has_the_arguments_that_ran(model):
    edit = {"type": "edit", "edited_action": {"name": "book", "args": {"flight": "FR2"}}}
    [call] = together(reviewed(model, BOOK), ASK, decide(edit)).tool_calls
    assert (call.arguments, call.status, call.approved) == ({"flight": "FR2"}, "ok", True)


def test_a_call_edited_into_another_tool_did_not_run(model):
    edit = {"type": "edit", "edited_action": {"name": "get_time", "args": {}}}
    trace = together(reviewed(model, BOOK), ASK, decide(edit))
    assert decisions(trace) == [("book", "denied", False), ("get_time", "ok", True)]


@pytest.mark.skipif(OLDEST, reason="1.0.0 has no `respond`")
def test_a_call_that_a_person_answered_did_not_run(model):
    trace = together(reviewed(model, BOOK), ASK, decide({"type": "respond", "message": "Booked"}))
    assert decisions(trace) == [("book", "denied", False)]


@pytest.mark.parametrize("run", [together, joined])
def test_an_approved_call_that_fails_is_still_approved(model, run):
    agent = reviewed(model, Call("book", {"wrong": 1}))
    assert decisions(run(agent, ASK, decide("approve"))) == [("book", "error", True)]


@pytest.mark.parametrize("run", [together, joined])
def test_an_approval_inside_a_sub_agent(model, run):
    booker = reviewed(model, BOOK, saved=False)

    def delegate() -> str:
        """Have another agent do it."""
        return booker.invoke(ASK)["messages"][-1].text

    replies = Reply(calls=[Call("delegate")]), Reply("All done.")
    agent = create_agent(model(*replies), [delegate], checkpointer=InMemorySaver())
    assert calls(run(agent, ASK)) == [("delegate", "pending"), ("book", "pending")]
    trace = run(agent, ASK, decide("approve"))
    assert decisions(trace) == [("delegate", "ok", None), ("book", "ok", True)]
    assert (trace.status, trace.output) == ("ok", "All done.")


@pytest.mark.parametrize("run", [together, joined])
@pytest.mark.parametrize(
    ("recorded", "answer", "outcome"),
    [(False, "yes", ("ok", None)), (True, "yes", ("ok", True)), (True, "no", ("ok", False))],
)
def test_a_tool_that_interrupts_counts_once(model, run, recorded, answer, outcome):
    def book(flight: str) -> str:
        """Book a flight."""
        agreed = interrupt(f"Book {flight}?") == "yes"
        if recorded:
            heeler.record_approval("book", agreed)
        return "Booked" if agreed else "Cancelled"

    replies = Reply(calls=[BOOK]), Reply("Done.")
    agent = create_agent(model(*replies), [book], checkpointer=InMemorySaver())
    paused = run(agent, ASK)
    assert (paused.status, calls(paused)) == ("paused", [("book", "pending")])
    trace = run(agent, ASK, Command(resume=answer))
    assert (trace.status, trace.num_retries, decisions(trace)) == ("ok", 0, [("book", *outcome)])


def drafting(llm, *later_nodes):
    def draft(state):
        return {"messages": [llm.invoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_sequence([draft, *later_nodes])
    return graph.add_edge(START, "draft").compile(checkpointer=InMemorySaver())


def test_calls_wait_while_a_node_of_the_graph_asks(model):
    def review(state):
        interrupt("Go on?")

    graph = drafting(model(Reply(calls=[BOOK])), review, ToolNode([book]))
    paused = together(graph, ASK)
    assert (paused.status, calls(paused)) == ("paused", [("book", "pending")])
    assert decisions(together(graph, ASK, Command(resume=True))) == [("book", "ok", None)]


@pytest.mark.parametrize("run", [together, joined])
def test_a_resumption_with_no_model_call_ends_the_pause(model, run):
    def review(state):
        return {"messages": [("assistant", interrupt("Your wording?"))]}

    trace = run(drafting(model(Reply("Draft.")), review), ASK, Command(resume="Final."))
    assert (trace.status, trace.output) == ("ok", "Final.")


def test_a_paused_turn_does_not_borrow_the_answer_of_the_one_before(model):
    agent = create_agent(
        model(Reply("Hello."), Reply(calls=[BOOK])),
        [book],
        middleware=[HumanInTheLoopMiddleware({"book": True})],
        checkpointer=InMemorySaver(),
    )
    _, second = separately(agent, {"messages": "Hi."}, ASK)
    assert (second.status, second.input, second.output) == ("paused", "Book it.", None)
