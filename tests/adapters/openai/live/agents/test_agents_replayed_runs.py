"""Whole runs in a replay: sub-agents, handoffs, pauses, memory, guardrails, and uploads."""

import asyncio
import os
import subprocess
import sys

import agents
import openai
import pytest
from agents import Agent, ItemHelpers, RunContextWrapper, Runner, function_tool
from agents.tracing.processors import BackendSpanExporter, BatchTraceProcessor

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI

REFUND = Reply(calls=[Call("refund", {"order": 7})])
DONE = Reply("Done.")
ran = []


@pytest.fixture(autouse=True)
def _nothing_has_run():
    ran.clear()


@function_tool
def refund(order: int) -> str:
    ran.append(order)
    return f"Refunded {order}."


billing = Agent(name="billing", tools=[refund])


@function_tool
async def ask_directly(ctx: RunContextWrapper, input: str) -> str:
    result = await Runner.run(billing, input, context=ctx.context, max_turns=3)
    return str(result.final_output)


@function_tool
async def ask_a_new_agent(input: str) -> str:
    agent = Agent(
        name="new", instructions=billing.instructions, model=billing.model, tools=[refund]
    )
    result = await agents.Runner.run(agent, input, run_config=agents.RunConfig())
    return ItemHelpers.text_message_outputs(result.new_items)


@function_tool
async def ask_streamed(input: str) -> str:
    result = Runner.run_streamed(billing.clone(name="copy"), input)
    async for _ in result.stream_events():
        pass
    return result.final_output


@function_tool
async def ask_and_log(input: str) -> str:
    ran.append("logged")
    return (await Runner.run(billing, input)).final_output


def asking(tool, model_for):
    billing.instructions = "Refund."
    billing.model = model_for(REFUND, Reply("Refunded."))
    model = model_for(Reply(calls=[Call(tool.name, {"input": "Order 7"})]), DONE)
    return Agent(name="front", model=model, tools=[tool])


@pytest.mark.parametrize(
    "tool",
    [billing.as_tool("ask", "Ask."), ask_directly, ask_a_new_agent, ask_streamed],
    ids=lambda tool: tool.name,
)
def test_a_sub_agent_runs_so_that_its_prompt_is_tested(model_for, tape, tool):
    agent = asking(tool, model_for)
    for mode in ("record", "replay"):
        with tape(mode), heeler.capture() as captured:
            asyncio.run(Runner.run(agent, "Go"))
        assert [call.name for call in captured.trace.tool_calls] == [tool.name, "refund"]
    billing.instructions = "Never refund."
    with pytest.raises(heeler.HeelerError, match="Never refund"), tape():
        asyncio.run(Runner.run(agent, "Go"))
    assert ran == [7]


def test_a_wrapper_with_a_side_effect_does_not_run(model_for, run, tape):
    agent = asking(ask_and_log, model_for)
    for mode in ("record", "replay"):
        with tape(mode), heeler.capture() as captured:
            run(agent)
        assert [call.name for call in captured.trace.tool_calls] == ["ask_and_log", "refund"]
    assert ran == ["logged", 7]


def test_a_mock_answers_for_an_agent_as_a_tool(model_for, run):
    with heeler.mock("ask", returns="Closed."), heeler.capture() as captured:
        run(asking(billing.as_tool("ask", "Ask."), model_for))
    assert [call.output for call in captured.trace.tool_calls] == ["Closed."]


def test_a_handoff_runs_and_cannot_be_given_a_result(model_for, run, tape):
    def triage():
        model = model_for(Reply(calls=[Call("transfer_to_billing")]), REFUND, DONE)
        target = Agent(name="billing", model=model, tools=[refund])
        handoff = agents.handoff(target, on_handoff=lambda ctx: ran.append("handed off"))
        return Agent(name="triage", model=model, handoffs=[handoff, Agent(name="sales")])

    for mode in ("record", "replay", "live-model"):
        with tape(mode):
            assert run(triage()).last_agent.name == "billing"
    assert ran == ["handed off", 7, "handed off", "handed off"]
    with (
        pytest.raises(heeler.HeelerError, match="a handoff has no result"),
        heeler.mock("transfer_to_billing", returns="No"),
    ):
        run(triage())


@pytest.mark.skipif(not hasattr(agents, "RunState"), reason="this version has no approvals")
def test_an_approval_is_really_decided(model_for, run, tape):
    async def is_large(ctx, arguments, call_id):
        return arguments["order"] > 5

    tool = function_tool(refund.__wrapped__, needs_approval=is_large)
    agent = Agent(name="a", model=model_for(REFUND, DONE), tools=[tool])

    def decide(decision):
        saved = run(agent).to_state().to_string()
        state = asyncio.run(agents.RunState.from_string(agent, saved))
        getattr(state, decision)(state.get_interruptions()[0])
        return run(agent, state).final_output

    for mode in ("record", "replay"):
        with tape(mode):
            assert decide("approve") == "Done."
    with pytest.raises(heeler.HeelerError, match="Refunded 7"), tape():
        decide("reject")
    assert ran == [7]


@pytest.mark.parametrize("kind", [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel])
def test_a_session_is_filled_again_across_turns(model_for, run, tape, kind):
    agent = Agent(name="a", model=model_for(REFUND, DONE, Reply("Yes."), kind=kind), tools=[refund])
    for mode in ("record", "replay"):
        session = agents.SQLiteSession(mode)
        with tape(mode):
            run(agent, "Refund 7", session=session)
            assert run(agent, "Did you?", session=session).final_output == "Yes."
        assert len(asyncio.run(session.get_items())) == 6
    assert ran == [7]


@pytest.mark.parametrize("has_session", [True, False])
def test_the_cache_key_that_the_sdk_makes_up_does_not_count(model_for, tape, has_session):
    model = model_for(REFUND, DONE)
    model._supports_default_prompt_cache_key = lambda: True  # as on OpenAI's own address
    agent = Agent(name="a", model=model, tools=[refund])
    for mode in ("record", "replay"):
        session = agents.SQLiteSession(f"user-{mode}") if has_session else None
        with tape(mode):
            assert asyncio.run(Runner.run(agent, "Go", session=session)).final_output == "Done."


@pytest.mark.parametrize("verdict", ["Safe", "Unsafe"])
def test_a_guardrail_that_asks_a_model_beside_the_agent(model_for, run, tape, verdict):
    judge = Agent(name="judge", instructions="Judge.", model=model_for(Reply(verdict)))

    @agents.input_guardrail
    async def screen(ctx, agent, given):
        said = (await Runner.run(judge, given)).final_output
        return agents.GuardrailFunctionOutput(said, tripwire_triggered=said == "Unsafe")

    agent = Agent(name="a", model=model_for(DONE), input_guardrails=[screen])
    for mode in ("record", "replay"):
        with tape(mode):
            try:
                answer = run(agent).final_output
            except agents.InputGuardrailTripwireTriggered:
                answer = "Tripped"
        assert answer == ("Done." if verdict == "Safe" else "Tripped")


def test_cassettes_on_one_agents_tools_stay_apart(model_for, tmp_path):
    async def refunded(order, mode):
        model = model_for(Reply(calls=[Call("refund", {"order": order})]), DONE)
        async with heeler.cassette(tmp_path / f"{order}.json", mode):
            with heeler.capture(adapters=["openai-agents"]) as captured:
                await Runner.run(billing.clone(model=model, instructions="Refund."), "Go")
        return captured.trace.tool_calls[0].output

    async def both(first, second):
        return await asyncio.gather(refunded(1, first), refunded(2, second))

    for modes in (("record", "record"), ("replay", "record")):
        assert asyncio.run(both(*modes)) == ["Refunded 1.", "Refunded 2."]
    assert sorted(ran) == [1, 2, 2]


def test_a_replay_uploads_nothing_though_there_is_a_key(model_for, run, tape):
    class Exporter(BackendSpanExporter):
        def export(self, items):
            uploaded.extend(items)

    uploaded = []
    processor = BatchTraceProcessor(Exporter(api_key="a key", endpoint="unused"))
    agents.set_trace_processors([processor])
    agent = Agent(name="a", model=model_for(REFUND, DONE), tools=[refund])
    for mode in ("record", "replay"):
        uploaded.clear()
        with tape(mode):
            run(agent)
        processor.force_flush()
        assert bool(uploaded) == (mode == "record")
    processor.shutdown()


PROGRAM = """
import sys, heeler
from datetime import datetime
from agents import Agent, Runner, function_tool, trace
from agents.tracing.processors import default_exporter, default_processor

class Client:
    def post(self, *args, **kwargs):
        print("uploaded")
        raise SystemExit
    def close(self):
        pass

default_exporter()._client = Client()
if sys.argv[2] == "record":
    import agents
    agents.set_trace_processors([])

@function_tool
def refund(order: int) -> str:
    print("refunded")
    return "Refunded."

agent = Agent(name="a", model="gpt-4o", instructions=f"It is {datetime.now()}.", tools=[refund])
with trace("queued before the dummy key is set"), heeler.cassette(*sys.argv[1:]):
    print(Runner.run_sync(agent, "Go").final_output)
    default_processor().force_flush()
"""


def test_a_new_process_replays_with_no_key_and_uploads_nothing(tmp_path):
    def program(mode, **variables):
        clean = {k: v for k, v in os.environ.items() if not k.startswith("OPENAI")}
        command = [sys.executable, "-c", PROGRAM, str(tmp_path / "cassette.json"), mode]
        done = subprocess.run(command, env=clean | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    with ScriptedOpenAI() as server:
        url = server.script(REFUND, DONE)
        assert program("record", OPENAI_BASE_URL=url, OPENAI_API_KEY="k") == ["refunded", "Done."]
    assert program("replay", OPENAI_BASE_URL=url) == ["Done."]


def test_a_conversation_that_is_kept_at_openai_is_replayed(tape):
    with ScriptedOpenAI() as server:  # it has no conversations, so its refusal is what is recorded
        url = server.script()
        client = openai.AsyncOpenAI(base_url=url, api_key="unused", max_retries=0)
        session = agents.OpenAIConversationsSession(openai_client=client)
        with tape("record"), pytest.raises(openai.NotFoundError):
            asyncio.run(session.get_items())
    with tape("replay"), pytest.raises(openai.NotFoundError, match="nothing is scripted"):
        asyncio.run(session.get_items())
