"""What a replayed tool does to its graph: pauses, handoffs, and writes to the store."""

import asyncio
import threading
from dataclasses import dataclass, field
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import InjectedState, ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import RemoveMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store, get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt

import heeler
from heeler.testing import Call, Reply

from .driving import ASK, OLDEST, calls, decide, thread
from .replaying import DONE, asks, results


def converse(agent, *answers, by_id=False):
    """Answer the first of each pause's questions. Return all that were asked, and the results."""
    config = thread()
    state = agent.invoke(ASK, config)
    asked = []
    for answer in answers:
        waiting = min(state["__interrupt__"], key=lambda each: str(each.value))
        asked.append(waiting.value)
        state = agent.invoke(Command(resume={waiting.id: answer} if by_id else answer), config)
    assert "__interrupt__" not in state
    return asked, results(state)


def is_a_miss():
    return pytest.raises(heeler.HeelerError, match=r"(?s)not in the cassette.*resume")


@pytest.fixture
def refund(tape):
    @tool
    def refund(order: int) -> str:
        """Refund an order."""
        tape.ran.append("refund")
        if interrupt(f"Refund {order}?") != "yes" or interrupt(f"Surely {order}?") != "yes":
            return f"Kept {order}"
        return f"Refunded {order}"

    return refund


@pytest.mark.parametrize("by_id", [False, True])
def test_an_interrupt_pauses_and_another_answer_is_a_miss(tape, model, refund, by_id):
    chat = model(asks("refund", order=7), DONE)
    agent = create_agent(chat, [refund], checkpointer=InMemorySaver())

    def run():
        with heeler.capture() as captured:
            outcome = converse(agent, "yes", "yes", by_id=by_id)
        return outcome, calls(captured.trace)

    outcome, _ = tape.in_every_mode(run)
    assert outcome == (["Refund 7?", "Surely 7?"], ["Refunded 7"])
    for mode in ("replay", "live-model"):
        for answers in (["no"], ["yes", "no"]):
            with is_a_miss(), tape(mode):
                converse(agent, *answers, by_id=by_id)
            assert not tape.ran


def test_an_async_tool_pauses(tape, model):
    @tool
    async def refund() -> str:
        """Refund."""
        tape.ran.append("refund")
        return interrupt({"amount": 5})

    agent = create_agent(model(asks("refund"), DONE), [refund], checkpointer=InMemorySaver())

    async def run():
        config = thread()
        [asked] = (await agent.ainvoke(ASK, config))["__interrupt__"]
        return asked.value, results(await agent.ainvoke(Command(resume="yes"), config))

    assert tape.in_every_mode(lambda: asyncio.run(run())) == ({"amount": 5}, ["yes"])


def test_a_tool_beside_the_one_that_pauses_and_a_later_interrupt(tape, model, refund):
    @tool
    def look_up() -> str:
        """Look up."""
        return "Found"

    class StartTogether(BaseCallbackHandler):
        """A pause cancels any call that has not started, so each run could make other calls."""

        both = threading.Barrier(2, timeout=60)

        def on_tool_start(self, *args, **kwargs):
            self.both.wait()

    refund.callbacks = look_up.callbacks = [StartTogether()]
    chat = model(Reply(calls=[Call("refund", {"order": 7}), Call("look_up")]), DONE)
    tools = ToolNode([refund, look_up])

    def act(state):
        update = tools.invoke(state)
        interrupt("Go on?")
        return update

    graph = StateGraph(MessagesState)
    bound = chat.bind_tools([refund, look_up])
    graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node("tools", act)
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    agent = graph.compile(checkpointer=InMemorySaver())
    assert tape.in_every_mode(lambda: converse(agent, "no", "on")) == (
        ["Refund 7?", "Go on?"],
        ["Kept 7", "Found"],
    )


def test_a_review_by_middleware_really_runs(tape, model):
    @tool
    def pay(amount: int) -> str:
        """Pay."""
        tape.ran.append("pay")
        return f"Paid {amount}"

    agent = create_agent(
        model(asks("pay", amount=5), DONE),
        [pay],
        middleware=[HumanInTheLoopMiddleware({"pay": True})],
        checkpointer=InMemorySaver(),
    )

    def run(decision):
        return converse(agent, decide(decision).resume)[1]

    assert tape.in_every_mode(lambda: run("approve")) == ["Paid 5"]
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 50}}}
    for decision in ("reject", edit):
        with pytest.raises(heeler.HeelerError, match="not in the cassette"), tape():
            run(decision)
    with tape("live-model"):
        assert "Paid" not in run("reject")[0]


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("has_effect", [False, True])
def test_a_sub_agent_that_pauses(tape, model, refund, has_effect, by_id):
    billing = create_agent(model(asks("refund", order=7), Reply("Settled.")), [refund])

    def only_asks(question: str) -> str:
        return billing.invoke({"messages": [("user", question)]})["messages"][-2].content

    def also_logs(question: str) -> str:
        tape.ran.append("log")
        return only_asks(question)

    ask = tool("ask", description="Ask.")(also_logs if has_effect else only_asks)
    chat = model(asks("ask", question="Refund?"), DONE)
    agent = create_agent(chat, [ask], checkpointer=InMemorySaver())
    outcome = tape.in_every_mode(lambda: converse(agent, "yes", "yes", by_id=by_id))
    assert outcome == (["Refund 7?", "Surely 7?"], ["Refunded 7"])
    for mode in ("replay", "live-model"):
        for answers in (["no"], ["yes", "no"]):
            with is_a_miss(), tape(mode):
                converse(agent, *answers, by_id=by_id)


@pytest.mark.parametrize("has_sub_agent", [False, True])
def test_answers_to_parallel_pauses_cannot_be_swapped(tape, model, has_sub_agent):
    def confirm(state):
        return {"messages": [("ai", interrupt(state["messages"][0].content))]}

    inner = StateGraph(MessagesState).add_node(confirm).add_edge(START, "confirm").compile()

    @tool
    def refund(order: str) -> str:
        """Refund."""
        tape.ran.append("refund")
        if has_sub_agent:
            return inner.invoke({"messages": [("user", order)]})["messages"][-1].content
        return interrupt(order)

    both = Reply(calls=[Call("refund", {"order": "A"}), Call("refund", {"order": "B"})])
    agent = create_agent(model(both, DONE), [refund], checkpointer=InMemorySaver())

    def run(**answers):
        config = thread()
        waiting = agent.invoke(ASK, config)["__interrupt__"]
        resume = {each.id: answers[each.value] for each in waiting}
        return results(agent.invoke(Command(resume=resume), config))

    assert tape.in_every_mode(lambda: run(A="yes", B="no")) == ["yes", "no"]
    with is_a_miss(), tape("live-model"):
        run(A="no", B="yes")


@pytest.mark.parametrize("sends", [False, True])
def test_a_handoff_passes_on_this_runs_conversation(tape, model, sends):
    @tool
    def transfer(
        state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]
    ) -> Command:
        """Transfer to billing."""
        tape.ran.append("transfer")
        update = {"messages": [*state["messages"], ToolMessage("Sent", tool_call_id=call_id)]}
        if sends:
            return Command(goto=[Send("billing", update)], graph=Command.PARENT)
        return Command(goto="billing", update=update, graph=Command.PARENT)

    def run(question, call_id):
        chat = model(Reply(calls=[Call("transfer", id=call_id)]), DONE)
        graph = StateGraph(MessagesState)
        graph.add_node("desk", create_agent(chat, [transfer]), destinations=("billing",))
        graph.add_node("billing", create_agent(chat))
        graph.add_edge(START, "desk")
        messages = graph.compile().invoke({"messages": [("user", question)]})["messages"]
        return [message.content for message in messages], messages[2].tool_call_id

    assert tape.in_every_mode(lambda: run("Hi", "one")) == (["Hi", "", "Sent", "Done."], "one")
    with tape("live-model"):
        assert run("Hello", "two") == (["Hello", "", "Sent", "Done."], "two")


def test_message_ids_are_this_runs(tape, model):
    @tool
    def forget(runtime: ToolRuntime) -> Command:
        """Forget the first message."""
        first = RemoveMessage(runtime.state["messages"][0].id)
        answer = ToolMessage("Forgotten", tool_call_id=runtime.tool_call_id, id="answer")
        return Command(update={"messages": [first, answer]})

    agent = create_agent(model(asks("forget"), DONE), [forget])

    def run():
        messages = agent.invoke({"messages": ["Secret", "Forget it."]})["messages"]
        return [message.content for message in messages]

    assert tape.in_every_mode(run, []) == ["Forget it.", "", "Forgotten", "Done."]
    assert '"answer"' not in tape.path.read_text()


@dataclass
class Cart:
    count: int = 0
    items: list = field(default_factory=list)


def test_the_store_the_context_and_the_stream_get_what_they_got(tape, model):
    @tool
    def add(item: str, runtime: ToolRuntime[Cart, dict]) -> str:
        """Add an item."""
        tape.ran.append("add")
        runtime.context.count += 1
        runtime.context.items.append(item)
        runtime.store.put(("cart",), item, {"n": 1})
        get_store().delete(("cart",), "old")
        runtime.stream_writer(f"Adding {item}")
        get_stream_writer()(f"Added {item}")
        return "Added"

    chat = model(Reply(calls=[Call("add", {"item": "a"}), Call("add", {"item": "b"})]), DONE)

    def run():
        cart = Cart()
        store = InMemoryStore()
        store.put(("cart",), "old", {})
        agent = create_agent(chat, [add], store=store, context_schema=Cart)
        chunks = sorted(agent.stream(ASK, context=cart, stream_mode="custom"))
        return cart.count, sorted(cart.items), {each.key for each in store.search(())}, chunks

    chunks = ["Added a", "Added b", "Adding a", "Adding b"]
    assert tape.in_every_mode(run) == (2, ["a", "b"], {"a", "b"}, chunks)


def test_a_database_is_not_written_to_and_recording_says_so(tape, model, caplog):
    class Database(BaseStore):
        def batch(self, ops):
            tape.ran.append("write")
            return [None]

        async def abatch(self, ops):
            return self.batch(ops)

    @tool
    def remember() -> str:
        """Remember."""
        get_store().put(("users",), "ana", {})
        return "Saved"

    agent = create_agent(model(asks("remember"), DONE), [remember], store=Database())
    tape.in_every_mode(lambda: results(agent.invoke(ASK)), ["write"])
    assert "remember changed graph.store, and a replay will not" in caplog.text


@pytest.mark.skipif(OLDEST, reason="these ids came later")
def test_langchains_own_fresh_ids_are_no_miss(tape, model):
    from langchain_core.utils.uuid import uuid7

    chat = model(DONE)

    def answer(state, config):
        ids = {**config["configurable"], **config["metadata"]}
        prompt = f"{ids['thread_id']} {ids['checkpoint_map']} {config['callbacks'].parent_run_id}"
        return {"messages": [chat.invoke(f"{prompt} {state['messages']}")]}

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    agent = graph.compile(checkpointer=InMemorySaver())
    for mode in ("record", "replay"):
        with tape(mode):
            state = agent.invoke(ASK, {"configurable": {"thread_id": str(uuid7())}})
        assert state["messages"][-1].content == "Done."
