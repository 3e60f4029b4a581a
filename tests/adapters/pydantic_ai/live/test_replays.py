"""Cassettes and mocks: the conformance checks, and the ways in which a run can go."""

import asyncio
import os
import subprocess
import sys
from dataclasses import dataclass, field
from datetime import date

import pydantic_ai
import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    Tool,
)
from pydantic_ai.messages import BinaryContent, ToolReturn, ToolReturnPart
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

import heeler
from adapters.pydantic_ai.live import drivers
from adapters.pydantic_ai.live.drivers import model_at, run
from adapters.pydantic_ai.live.replaying import (
    DONE,
    REFUND,
    needs_version_2,
    ran,
    refund,
    results_in,
)
from heeler.testing import SCENARIOS, Call, Reply, check_misses, check_mocks, check_replay


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=repr)
def test_every_scenario_replays(scenario):
    check_replay(drivers.with_run, scenario)


@pytest.mark.parametrize(
    "driver", [drivers.with_run_sync, drivers.with_run_stream, drivers.with_event_handler]
)
def test_other_ways_to_run_replay(driver):
    check_replay(driver, SCENARIOS["standard"])


def test_misses():
    check_misses(drivers.with_run)


class ReportingFailures(pydantic_ai.toolsets.WrapperToolset):
    async def call_tool(self, *args):
        try:
            return await super().call_tool(*args)
        except TimeoutError as error:
            raise ModelRetry(str(error)) from error


def test_mocks():
    async def drive(task):
        toolset = ReportingFailures(pydantic_ai.toolsets.FunctionToolset(task.tools))
        return await drivers.play(task, Agent(model_at(task.base_url), toolsets=[toolset]))

    check_mocks(drive)


class Order(BaseModel):
    number: int
    placed: date


def test_results_keep_their_types(tape):
    def look_up(order: int) -> Order:
        ran.append("look_up")
        return Order(number=order, placed=date(2020, 1, 2))

    def photograph() -> ToolReturn:
        ran.append("photograph")
        picture = BinaryContent(b"\x89PNG", media_type="image/png")
        return ToolReturn("Taken", content=["The box:", picture], metadata={"size": (1, 2)})

    asked = Reply(calls=[Call("look_up", {"order": 7}), Call("photograph")])
    agent = Agent(tape.model(asked, DONE), tools=[look_up, photograph])
    result = tape.record_and_replay(lambda: run(agent, "Go."))
    order, photo = [p for p in result.all_messages()[2].parts if isinstance(p, ToolReturnPart)]
    assert order.content == Order(number=7, placed=date(2020, 1, 2))
    assert (photo.content, photo.metadata) == ("Taken", {"size": (1, 2)})


def test_a_validation_error_inside_a_tool_keeps_its_type(tape):
    def refund(order: int) -> Order:
        ran.append("refund")
        return Order(number="seven")

    agent = Agent(tape.model(REFUND, DONE), tools=[refund])
    assert tape.record_and_replay(lambda: run(agent, "Go.")).output == "Done."
    assert "valid integer" in tape.trace.tool_calls[0].error


def test_a_mock_matches_the_fields_of_a_tools_one_model(tape):
    def file(order: Order) -> Order:
        ran.append("file")

    asked = Reply(calls=[Call("file", {"number": 7, "placed": "2020-01-02"})])
    agent = Agent(tape.model(asked, DONE), tools=[file])
    with heeler.mock("file", when={"number": 7}, returns={"number": 8, "placed": "2021-01-02"}):
        result = run(agent, "Go.")
    assert (results_in(result), ran) == ([Order(number=8, placed=date(2021, 1, 2))], [])


def test_validation_and_the_limit_on_retries_really_run(tape):
    def refund(order: int) -> str:
        ran.append("refund")
        raise ModelRetry("Try again.")

    invalid = Reply(calls=[Call("refund", {"order": "seven"})])
    model = tape.model(invalid, REFUND, DONE)
    patient = Agent(model, tools=[Tool(refund, max_retries=2)])
    assert tape.record_and_replay(lambda: run(patient, "Go.")).output == "Done."
    assert [entry["raises"]["message"] for entry in tape.tool_entries()] == ["Try again."]
    with pytest.raises(pydantic_ai.UnexpectedModelBehavior, match="max retries"), tape.replay():
        run(Agent(model, tools=[Tool(refund, max_retries=1)]), "Go.")


@needs_version_2
def test_a_mocks_delay_meets_the_tools_timeout(tape):
    agent = Agent(tape.model(REFUND, DONE), tools=[Tool(refund, timeout=0.01)])
    with heeler.mock("refund", delay=60), heeler.capture() as captured:
        run(agent, "Go.")
    assert ("Timed out" in captured.trace.tool_calls[0].error, ran) == (True, [])


def test_turns_replay_through_iter_with_a_saved_history(tape):
    agent = Agent(tape.model(REFUND, DONE, REFUND, Reply("Done again.")), tools=[refund])

    async def talk():
        history = None
        for words in ("Refund.", "Again."):
            async with agent.iter(words, message_history=history) as turn:
                async for _ in turn:
                    pass
            saved = turn.result.all_messages_json()
            history = pydantic_ai.messages.ModelMessagesTypeAdapter.validate_json(saved)
        return turn.result.output

    assert tape.record_and_replay(lambda: asyncio.run(talk())) == "Done again."


def test_cassettes_in_tasks_that_share_an_agent_stay_apart(tape, tmp_path):
    def whose(ctx: RunContext[str]) -> str:
        ran.append("whose")
        return ctx.deps

    agent = Agent(tape.model(Reply(calls=[Call("whose")]), DONE), tools=[whose])

    async def one(name, mode):
        async with heeler.cassette(tmp_path / f"{name}.json", mode):
            return results_in(await agent.run("Go.", deps=name if mode == "record" else None))

    async def all_at_once(mode):
        return await asyncio.gather(*(one(name, mode) for name in "abc"))

    assert asyncio.run(all_at_once("record")) == asyncio.run(all_at_once("replay"))
    assert asyncio.run(all_at_once("replay")) == [["a"], ["b"], ["c"]]
    assert len(ran) == 3


def test_a_capture_of_another_adapter_lets_no_tool_run(tape):
    agent = Agent(tape.model(REFUND, DONE), tools=[refund])
    tape.record_and_replay(lambda: run(agent, "Go."))
    with tape.replay(), heeler.capture(adapters=["otel"]):
        run(agent, "Go.")
    with heeler.capture(adapters=["otel"]), tape.replay():
        run(agent, "Go.")
    assert ran == []


PROGRAM = """
import sys, time, heeler
from pydantic_ai import Agent

agent = Agent("openai-chat:gpt-4o-mini", defer_model_check=True)

@agent.instructions
def today():
    return time.strftime("It is %Y-%m-%d %H:%M:%S.")

@agent.tool_plain
def refund(order: int) -> str:
    print("refunding")
    return "Refunded."

with heeler.cassette(*sys.argv[1:]):
    print(agent.run_sync("Go.").output)
"""


def test_a_new_process_replays_with_no_key_and_no_server(tape, server):
    def play(mode, **variables):
        others = {k: v for k, v in os.environ.items() if not k.startswith("OPENAI")}
        program = PROGRAM if drivers.VERSION >= (2, 0) else PROGRAM.replace("-chat", "")
        command = [sys.executable, "-c", program, tape.path, mode]
        return subprocess.check_output(command, env=others | variables, text=True).split()

    url = server.script(REFUND, DONE)
    assert play("record", OPENAI_BASE_URL=url, OPENAI_API_KEY="unused") == ["refunding", "Done."]
    assert play("replay", OPENAI_BASE_URL=f"{url}/gone") == ["Done."]
    assert len(server.requests) == 2


# Pauses


def refund_if_approved(ctx: RunContext, order: int) -> str:
    if not ctx.tool_call_approved:
        raise ApprovalRequired
    return refund(order)


def decide(agent, decision):
    paused = run(agent, "Go.")
    approvals = {call.tool_call_id: decision for call in paused.output.approvals}
    decisions = DeferredToolResults(approvals=approvals)
    return run(agent, message_history=paused.all_messages(), deferred_tool_results=decisions)


def pausing_agent(tape, **options):
    return Agent(tape.model(REFUND, DONE), output_type=[str, DeferredToolRequests], **options)


@pytest.mark.parametrize(
    "tool",
    [Tool(refund, requires_approval=True), Tool(refund_if_approved, name="refund")],
    ids=["declared", "raised"],
)
@pytest.mark.parametrize("decision", [True, False])
def test_an_approval_replays_and_the_other_decision_is_a_miss(tape, tool, decision):
    agent = pausing_agent(tape, tools=[tool])
    with tape.record():
        recorded = results_in(decide(agent, decision))
    assert ran == ["refund"] * decision
    ran.clear()
    with tape.replay():
        assert results_in(decide(agent, decision)) == recorded
    with pytest.raises(heeler.HeelerError, match="not in the cassette"), tape.replay():
        decide(agent, not decision)
    assert ran == []


def test_a_live_model_that_asks_again_needs_approval_again(tape):
    agent = pausing_agent(tape, tools=[Tool(refund_if_approved, name="refund")])
    with tape.record():
        decide(agent, True)
    with heeler.cassette(tape.path, "live-model"):
        decide(agent, True)
        assert isinstance(run(agent, "Go.").output, DeferredToolRequests)


def test_a_call_that_the_tool_defers_is_deferred_again(tape):
    def refund(order: int) -> str:
        ran.append("refund")
        raise CallDeferred

    agent = pausing_agent(tape, tools=[refund])
    [call] = tape.record_and_replay(lambda: run(agent, "Go.")).output.calls
    assert call.tool_name == "refund"


def test_an_external_tool_is_stopped_until_it_is_marked(tape):
    definition = pydantic_ai.tools.ToolDefinition(name="refund")
    agent = pausing_agent(tape, toolsets=[pydantic_ai.toolsets.ExternalToolset([definition])])

    def app(function):
        paused = run(agent, "Go.")
        calls = {c.tool_call_id: function(**c.args_as_dict()) for c in paused.output.calls}
        results = DeferredToolResults(calls=calls)
        return run(agent, message_history=paused.all_messages(), deferred_tool_results=results)

    with tape.record():
        app(refund)
    with pytest.raises(heeler.HeelerError, match=r"put @heeler\.span"), tape.replay():
        app(refund)
    assert ran == ["refund"]
    marked = heeler.span("refund", kind="tool")(refund)
    assert tape.record_and_replay(lambda: app(marked)).output == "Done."


def test_a_live_model_is_not_offered_a_tool_that_the_provider_runs(tape, server):
    search = pydantic_ai.WebSearchTool()
    if drivers.VERSION < (2, 0):
        options = {"builtin_tools": [search]}
    else:
        options = {"capabilities": [pydantic_ai.capabilities.NativeTool(search)]}
    model = model_at(server.script(REFUND, DONE), OpenAIResponsesModel)
    agent = Agent(model, tools=[refund], **options)
    tape.record_and_replay(lambda: run(agent, "Go."))
    live = heeler.cassette(tape.path, "live-model")
    with pytest.raises(heeler.HeelerError, match="provider would really run web_search"), live:
        run(agent, "Go.")
    assert len(server.requests) == 2


# The run's own state


@dataclass
class Basket:
    items: list[str] = field(default_factory=list)


def test_what_parallel_tools_do_to_deps_is_replayed(tape):
    def add(ctx: RunContext[Basket], item: str) -> str:
        ran.append("add")
        ctx.deps.items.append(item)
        return "Added."

    asked = Reply(calls=[Call("add", {"item": "kettle"}), Call("add", {"item": "mug"})])
    agent = Agent(tape.model(asked, DONE), tools=[add])
    agent.instructions(lambda ctx: f"The basket has {ctx.deps.items}.")

    def shop():
        run(agent, "Go.", deps=(basket := Basket()))
        return basket

    assert sorted(tape.record_and_replay(shop).items) == ["kettle", "mug"]


@needs_version_2
def test_a_tools_messages_and_events_are_sent_again(tape):
    @dataclass(kw_only=True)
    class Progress(pydantic_ai.CustomEvent, name="refund_progress"):
        share: float

    async def refund(ctx: RunContext, order: int) -> str:
        ran.append("refund")
        await ctx.emit(Progress(share=0.5))
        ctx.enqueue("Also say sorry.")
        return "Refunded."

    agent = Agent(tape.model(REFUND, DONE), tools=[refund])

    def watch():
        async def keep(ctx, events):
            shares.extend([event.share async for event in events if isinstance(event, Progress)])

        shares = []
        return shares, run(agent, "Go.", event_stream_handler=keep).all_messages_json()

    shares, messages = tape.record_and_replay(watch)
    assert (shares, b"Also say sorry." in messages) == ([0.5], True)


@needs_version_2
def test_a_call_that_cannot_be_repeated_stops_the_replay(tape, caplog):
    def refund(ctx: RunContext, order: int) -> str:
        ctx.dequeue(ctx.enqueue("Never mind."))
        return "Refunded."

    agent = Agent(tape.model(REFUND, DONE), tools=[refund])
    with tape.record():
        run(agent, "Go.")
    assert "ctx.dequeue()" in caplog.text
    with pytest.raises(heeler.HeelerError, match=r"ctx\.dequeue"), tape.replay():
        run(agent, "Go.")


# Sub-agents


@pytest.fixture
def delegating(tape, server):
    """Give ways to wrap a sub-agent, an agent for each, and the sub-agent's instructions."""
    url = server.script(REFUND, Reply("Refunded it."))
    provider = OpenAIProvider(openai_client=drivers.client_at(url))
    rules = ["Be kind."]
    clerk = Agent(model_at(url), tools=[refund], instructions=lambda: rules[0])

    async def shared(ctx: RunContext, question: str) -> str:
        result = await clerk.run(question, usage=ctx.usage, deps=ctx.deps)
        return result.output

    async def built_inside(ctx: RunContext, question: str) -> str:
        model = OpenAIChatModel("gpt-4o-mini", provider=provider)
        agent = Agent(model, tools=[refund], instructions=rules[0])
        return (await agent.run(f"{question}!", usage=ctx.usage)).output

    async def with_an_effect(question: str) -> str:
        ran.append("with_an_effect")
        return (await clerk.run(question)).output

    model = tape.model(Reply(calls=[Call("ask", {"question": "Refund 7."})]), DONE)
    ways = (shared, built_inside, with_an_effect)
    return {way.__name__: Agent(model, tools=[Tool(way, name="ask")]) for way in ways}, rules


@pytest.mark.parametrize("way", ["shared", "built_inside"])
def test_a_sub_agent_is_replayed_call_by_call(tape, delegating, way):
    agents, rules = delegating
    result = tape.record_and_replay(lambda: run(agents[way], "Go."))
    usage = result.usage() if drivers.VERSION < (2, 0) else result.usage
    assert usage.requests == 4
    rules[0] = "Be rude."
    with pytest.raises(heeler.HeelerError, match="Be rude"), tape.replay():
        run(agents[way], "Go.")


def test_a_wrapper_with_an_effect_does_not_run_but_its_steps_are_in_the_trace(tape, delegating):
    agents, _ = delegating
    tape.record_and_replay(lambda: run(agents["with_an_effect"], "Go."))
    assert {call.name for call in tape.trace.tool_calls} == {"ask", "refund"}
