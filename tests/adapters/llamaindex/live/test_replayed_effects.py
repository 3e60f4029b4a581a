"""What a tool does through its context happens in a replay too."""

import asyncio

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import (
    Context,
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)
from llamaindex_drivers import converse, gated, model, put_away, run
from pydantic import BaseModel

import heeler
from heeler.testing import Call, Reply

BOOK = Reply(calls=[Call("book", {"flight": "FR1"})])
DONE = Reply("Done.")


class Progress(Event):
    text: str


class Cart(BaseModel):
    flights: list[str]


@pytest.fixture
def book(tape):
    def book(flight: str) -> str:
        """Book a flight."""
        tape.ran.append("book")
        return f"Booked {flight}"

    return book


async def by_editing(ctx, flight):
    async with ctx.store.edit_state() as edited:
        edited["state"]["booked"].append(flight)
        edited["state"]["count"] += 1


async def by_setting(ctx, flight):
    state = await ctx.store.get("state")
    changed = {"booked": [*state["booked"], flight], "count": state["count"] + 1}
    await ctx.store.set("state", changed)


async def in_place(ctx, flight):
    state = await ctx.store.get("state")
    state["booked"].append(flight)
    state["count"] += 1


@pytest.mark.parametrize("change", [by_editing, by_setting, in_place])
def test_parallel_tools_leave_the_same_state_and_memory_for_the_next_turn(tape, change, caplog):
    async def book(ctx: Context, flight: str) -> str:
        """Book a flight."""
        tape.ran.append("book")
        await asyncio.sleep(0.05 if flight == "FR1" else 0)
        await change(ctx, flight)
        await ctx.store.set("cart", Cart(flights=[flight]))
        return "Booked"

    both = Reply(calls=[Call("book", {"flight": flight}) for flight in ("FR1", "FR2")])
    agent = FunctionAgent(tools=[book], llm=model(tape.server.script(both, DONE)))
    reviewer = FunctionAgent(llm=model(tape.server.script(DONE, DONE, DONE)))

    async def two_turns():
        team = AgentWorkflow(agents=[agent], initial_state={"booked": [], "count": 0})
        context = Context(team)
        memory = ChatMemoryBuffer.from_defaults()
        await team.run(user_msg="Book both.", ctx=context, memory=memory)
        await reviewer.run(user_msg=str(await context.store.get("state")), memory=memory)
        return await context.store.get("state"), await context.store.get("cart")

    state = tape.round_trip(lambda: asyncio.run(two_turns()), ran=["book", "book"])
    assert state == ({"booked": ["FR2", "FR1"], "count": 2}, Cart(flights=["FR1"]))
    assert "heeler" not in caplog.text


def test_events_and_state_are_repeated_even_if_the_tool_then_fails(tape):
    async def book(ctx: Context, flight: str) -> str:
        """Book a flight."""
        tape.ran.append("book")
        ctx.write_event_to_stream(Progress(text=f"Booking {flight}"))
        await ctx.store.set("tries", 1)
        raise ConnectionError("No reply")

    agent = FunctionAgent(tools=[book], llm=model(tape.server.script(BOOK, DONE)))

    async def app():
        handler = agent.run(user_msg="Book it.")
        shown = [event.text async for event in handler.stream_events() if type(event) is Progress]
        await handler
        return shown, await handler.ctx.store.get("tries")

    assert tape.round_trip(lambda: asyncio.run(app()), ran=["book"]) == (["Booking FR1"], 1)


class Trip(BaseModel):
    flight: str = ""


def test_a_tool_that_a_step_defines_may_send_an_event_and_change_typed_state(tape):
    class Booking(Workflow):
        @step
        async def start(self, ctx: Context[Trip], event: StartEvent) -> Progress | None:
            async def choose(flight: str) -> None:
                tape.ran.append("choose")
                await ctx.store.set("flight", flight)

            def announce(text: str) -> None:
                tape.ran.append("announce")
                ctx.send_event(Progress(text=text))

            await FunctionTool.from_defaults(choose).acall("FR1")
            FunctionTool.from_defaults(announce)("Booked")

        @step
        async def end(self, ctx: Context[Trip], event: Progress) -> StopEvent:
            return StopEvent(f"{event.text} {await ctx.store.get('flight')}")

    result = tape.round_trip(lambda: run(Booking(timeout=20)), ran=["announce", "choose"])
    assert result == "Booked FR1"


def test_recording_says_that_a_change_cannot_be_replayed(tape, caplog):
    async def book(ctx: Context, flight: str) -> str:
        """Book a flight."""
        await ctx.store.set("connection", object())
        return "Booked"

    agent = FunctionAgent(tools=[book], llm=model(tape.server.script(BOOK, DONE)))
    tape.record(lambda: run(agent, user_msg="Book it."))
    assert "book changed store.connection, and a replay will not" in caplog.text


@pytest.mark.parametrize("recorded", [True, False])
def test_the_person_is_asked_again_and_another_answer_is_a_miss(tape, book, recorded):
    agent = FunctionAgent(tools=[gated(book)], llm=model(tape.server.script(BOOK, DONE)))

    def answering(decision):
        async def app():
            return await converse(agent.run(user_msg="Book it."), {"book": decision})

        return lambda: asyncio.run(app())

    tape.round_trip(answering(recorded), ran=["book"] * recorded)
    assert tape.trace.tool_calls[0].approved is recorded
    change = r"- yes.*\+ no" if recorded else r"- no.*\+ yes"
    for mode in ("replay", "live-model"):
        words = f"the answer that book waits for.*{change}"
        tape.refuses(answering(not recorded), words, tape.cassette(mode))


def test_a_paused_run_is_saved_and_resumed(tape, book):
    agent = FunctionAgent(tools=[gated(book)], llm=model(tape.server.script(BOOK, DONE)))

    async def app():
        memory = ChatMemoryBuffer.from_defaults()
        handler = agent.run(user_msg="Book it.", memory=memory)
        async for question in handler.stream_events():
            if isinstance(question, InputRequiredEvent):
                break
        handler = agent.run(ctx=Context.from_dict(agent, await put_away(handler)))
        await handler.ctx.store.set("memory", memory)  # a saved context leaves it out
        handler.ctx.send_event(HumanResponseEvent(response="yes"))
        again = [event async for event in handler.stream_events() if event == question]
        return question.prefix, again, str(await handler)

    assert tape.round_trip(lambda: asyncio.run(app()), ran=["book"]) == ("FR1", [], "Done.")


def test_a_wait_that_timed_out_does_so_again(tape):
    async def book(ctx: Context, flight: str) -> str:
        """Book a flight."""
        try:
            await ctx.wait_for_event(HumanResponseEvent, timeout=0.05)
        except TimeoutError:
            tape.ran.append("book")
        return "Nobody answered"

    agent = FunctionAgent(tools=[book], llm=model(tape.server.script(BOOK, DONE)))
    tape.round_trip(lambda: str(run(agent, user_msg="Book it.")), ran=["book"])
    assert tape.trace.tool_calls[0].output == "Nobody answered"


def test_a_mock_takes_the_place_of_the_question_too(tape, book):
    agent = FunctionAgent(tools=[gated(book)], llm=model(tape.server.script(BOOK, DONE)))
    tape.play(lambda: run(agent, user_msg="Book it."), heeler.mock("book", returns="Full"))
    assert (tape.ran, tape.trace.tool_calls[0].output) == ([], "Full")


def test_parallel_calls_each_get_their_own_answer(tape):
    @heeler.span("book", kind="tool")
    async def book(ctx: Context, flight: str) -> str:
        """Book a flight."""
        question = InputRequiredEvent(prefix=flight)
        reply = await ctx.wait_for_event(HumanResponseEvent, question, flight, {"flight": flight})
        tape.ran.append(flight)
        return f"{flight}: {reply.response}"

    both = Reply(calls=[Call("book", {"flight": flight}) for flight in ("FR1", "FR2")])
    agent = FunctionAgent(tools=[book], llm=model(tape.server.script(both, DONE)), timeout=20)

    async def app(approved):
        handler = agent.run(user_msg="Book both.")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                answer = "yes" if event.prefix == approved else "no"
                handler.ctx.send_event(HumanResponseEvent(response=answer, flight=event.prefix))
        return sorted(call.tool_output.content for call in (await handler).tool_calls)

    results = tape.round_trip(lambda: asyncio.run(app("FR1")), ran=["FR1", "FR2"])
    assert results == ["FR1: yes", "FR2: no"]
    tape.refuses(lambda: asyncio.run(app("FR2")), "the answer that book waits for")


def test_a_method_may_use_its_objects_context_and_any_key(tape):
    class Desk:
        def __init__(self, ctx):
            self.ctx = ctx

        async def note(self) -> None:
            tape.ran.append("note")
            await self.ctx.store.set("memory", ["Likes windows"])
            await self.ctx.store.set("sources", ["The profile"])

    class Noting(Workflow):
        @step
        async def start(self, ctx: Context, event: StartEvent) -> StopEvent:
            await FunctionTool.from_defaults(Desk(ctx).note).acall()
            return StopEvent(await ctx.store.get("memory") + await ctx.store.get("sources"))

    assert tape.round_trip(lambda: run(Noting()), ["note"]) == ["Likes windows", "The profile"]
