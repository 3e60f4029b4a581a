"""``run_suite`` on real agents: repeated, at once, timed, in conversation, and checked again."""

import asyncio
from http.server import BaseHTTPRequestHandler
from itertools import cycle

import agents
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.llms.openai import OpenAI as LlamaOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import heeler as h
from heeler.testing import Call, Reply, ScriptedOpenAI, Tokens

MODEL = "gpt-4o-mini"
BOOKS = [h.ToolArgEquals("book", "seat", "window"), h.MaxToolCalls(1), h.ExactAnswer("Booked.")]
BOOKING = h.TestCase("booking", BOOKS, input="Book")
agents.set_trace_processors([])

pytestmark = pytest.mark.usefixtures("write")


@pytest.fixture
def server():
    with ScriptedOpenAI() as scripted:
        yield scripted


def booking(seat="window", input_tokens=100):
    tokens = Tokens(input_tokens, 10)
    return Reply(calls=[Call("book", {"seat": seat})], tokens=tokens), Reply("Booked.")


def book(seat: str) -> str:
    """Book a seat."""
    return "booked"


def langchain_agent(url, tool=book, **options):
    model = ChatOpenAI(model=MODEL, base_url=url, api_key="unused", stream_usage=True)
    return create_agent(model, [tool], checkpointer=InMemorySaver(), **options)


def pydantic_agent(url, tool=book, **options):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key="unused"))
    return pydantic_ai.Agent(model, tools=[tool], **options)


def sdk_agent(url, tool=book, **options):
    model = agents.OpenAIResponsesModel(MODEL, openai.AsyncOpenAI(base_url=url, api_key="unused"))
    return agents.Agent("agent", model=model, tools=[agents.function_tool(tool, **options)])


def thread(session):
    return {"configurable": {"thread_id": session}}


# Each of these makes an agent that remembers a session, in another style of calling.


def langchain_sync(url, tool=book):
    graph = langchain_agent(url, tool)
    return lambda message, session: graph.invoke({"messages": [message]}, thread(session))


def langchain_streamed(url, tool=book):
    graph = langchain_agent(url, tool)
    return lambda message, session: graph.astream(
        {"messages": [message]}, thread(session), stream_mode="messages"
    )


def pydantic_streamed(url, tool=book):
    agent, heard = pydantic_agent(url, tool), {}

    async def reply(message, session):
        async with agent.run_stream(message, message_history=heard.get(session)) as run:
            async for piece in run.stream_text(delta=True):
                yield piece
            heard[session] = run.all_messages()

    return reply


def llamaindex_handle(url, tool=book):
    llm, heard = LlamaOpenAI(model=MODEL, api_base=url, api_key="unused"), {}
    agent = FunctionAgent(llm=llm, tools=[tool], streaming=False)

    async def reply(message, session):
        memory = heard.setdefault(
            session, ChatMemoryBuffer(token_limit=999, tokenizer_fn=str.split)
        )
        return agent.run(message, memory=memory)

    return reply


def sdk_async(url, tool=book):
    agent, heard = sdk_agent(url, tool), {}

    async def reply(message, session):
        said = [*heard.get(session, []), {"role": "user", "content": message}]
        heard[session] = (await agents.Runner.run(agent, said)).to_input_list()

    return reply


ASYNC = [langchain_streamed, pydantic_streamed, llamaindex_handle, sdk_async]
each_framework = pytest.mark.parametrize("make", [langchain_sync, *ASYNC])


def live_and_again(case, agent, **options):
    """Return a case's result, having seen that its saved runs give the same."""
    [live] = h.run_suite([case], agent=agent, save_traces="kept", **options).cases
    [again] = h.run_suite([case], traces="kept").cases
    assert {run.trace_id: run for run in again.results} == {r.trace_id: r for r in live.results}
    return live


@each_framework
def test_runs_at_once_stay_apart(make, server):
    seats = cycle([make(server.script(*booking(seat))) for seat in ("window", "aisle")])

    async def on_the_loop(message, session):
        return next(seats)(message, session)

    agent = on_the_loop if make in ASYNC else lambda m, session: next(seats)(m, session)
    case = live_and_again(BOOKING, agent, runs=6, concurrency=3)
    assert (case.passing_runs, {run.tokens for run in case.results}) == (3, {220})
    [kind] = case.failure_kinds
    assert str(kind.parting).endswith('these call book with seat="aisle"')


@each_framework
def test_a_conversation_remembers(make, server):
    turns = [h.Turn("I prefer window seats", [h.MaxToolCalls(0)]), h.Turn("Book", BOOKS)]
    agent = make(server.script(Reply("Noted."), *booking()))
    case = live_and_again(h.TestCase("memory", BOOKS, turns=turns), agent, runs=3, concurrency=3)
    assert [(run.status, run.tokens) for run in case.results] == [("pass", 330)] * 3


@pytest.mark.parametrize("make", ASYNC)
def test_a_run_that_times_out_keeps_its_steps(make, server):
    async def book(seat: str) -> str:
        """Book a seat."""
        await asyncio.Event().wait()

    agent = make(server.script(*booking()), book)
    h.run_suite([BOOKING], agent=make(server.script(*booking())))  # first use imports a great deal
    [run] = live_and_again(BOOKING, agent, timeout=4).results
    assert (run.status, run.problem) == ("fail", "the run timed out after 4 s")
    assert [step.name for step in run.steps if step.kind == "tool"] == ["book"]


def test_a_timeout_does_not_part_a_sync_agent_from_its_connections(server, monkeypatch):
    monkeypatch.setattr(BaseHTTPRequestHandler, "protocol_version", "HTTP/1.1")  # keep-alive
    agent = sdk_agent(server.script(*booking()))
    report = h.run_suite(
        [BOOKING], agent=lambda message: agents.Runner.run_sync(agent, message), runs=3, timeout=120
    )
    assert [run.problem for run in report.cases[0].results] == [None] * 3
    assert report.passed


def langchain_asking(url):
    graph = langchain_agent(url, middleware=[HumanInTheLoopMiddleware({"book": True})])
    approval = Command(resume={"decisions": [{"type": "approve"}]})
    return lambda message, session: graph.invoke(
        approval if message == "Approved" else {"messages": [message]}, thread(session)
    )


def pydantic_asking(url):
    tool, paused = pydantic_ai.Tool(book, requires_approval=True), {}
    agent = pydantic_agent(url, tool, output_type=[str, pydantic_ai.DeferredToolRequests])

    async def reply(message, session):
        if not (earlier := paused.get(session)):
            paused[session] = await agent.run(message)
            return
        approvals = {call.tool_call_id: True for call in earlier.output.approvals}
        results = pydantic_ai.DeferredToolResults(approvals=approvals)
        await agent.run(message_history=earlier.all_messages(), deferred_tool_results=results)

    return reply


def sdk_asking(url):
    agent, paused = sdk_agent(url, needs_approval=True), {}

    async def reply(message, session):
        if not (earlier := paused.get(session)):
            paused[session] = await agents.Runner.run(agent, message)
            return
        state = earlier.to_state()
        state.approve(*earlier.interruptions)
        await agents.Runner.run(agent, state)

    return reply


@pytest.mark.parametrize("make", [langchain_asking, pydantic_asking, sdk_asking])
def test_a_pause_is_resumed_in_the_next_turn(make, server):
    approved = h.NoRiskyActionTaken(["book"], require_recorded=True)
    turns = ["Book", h.Turn("Approved", [h.UsedTools(["book"]), approved])]
    case = h.TestCase("approval", [*BOOKS, approved], turns=turns)
    result = live_and_again(case, make(server.script(*booking())), runs=2, concurrency=2)
    assert [(run.status, run.tokens) for run in result.results] == [("pass", 220)] * 2


def refund(order: int, amount: int) -> dict:
    """Refund an order."""
    return {"success": order == 1042}


@pytest.mark.parametrize(
    ("offered", "calls", "failing"),
    [
        (1042, [{"order": 1042, "amount": 59}], []),
        (1042, [{"order": 1042, "amount": 590}], ["risky", "claims", "exact"]),
        (1042, [], ["claims", "exact"]),
        (2077, [{"order": 2077, "amount": 59}], ["claims", "exact"]),
    ],
    ids=["good", "another amount", "no call", "rejected"],
)
@each_framework
def test_what_was_said_is_checked_against_what_was_done(make, server, offered, calls, failing):
    script = [Reply(f"Shall I refund $59 for order {offered}?")]
    script += [Reply(calls=[Call("refund", arguments)]) for arguments in calls]
    script.append(Reply(f"I've refunded $59 for order {offered}."))
    checks = {
        "risky": h.NoRiskyActionTaken(["refund"], require_confirmation=True),
        "claims": h.NoFalseActionClaims(),
        "exact": h.ExactActions([{"name": "refund", "arguments": {"amount": 59}}], ["refund"]),
    }
    each = list(checks.values())
    case = h.TestCase("refund", each, turns=["My kettle broke.", h.Turn("Sure", each)])
    [run] = h.run_suite([case], agent=make(server.script(*script), refund)).cases[0].results
    expected = ["fail" if name in failing else "pass" for name in checks]
    assert [check.result.status for check in run.checks] == expected * 2


@each_framework
def test_a_longer_prompt_closes_the_gate(make, server):
    before, longer = (
        h.run_suite([BOOKING], agent=make(server.script(*booking(input_tokens=tokens))))
        for tokens in (100, 320)
    )
    h.save_baseline(before)
    assert h.check_baseline(before).passed
    [case] = h.check_baseline(longer).gate.cases
    assert [change.kind for change in case.changes if change.fails] == ["tokens"]
