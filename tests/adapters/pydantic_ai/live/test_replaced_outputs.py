"""In a replay, an output function runs only if it can have no effect."""

import asyncio

import pydantic_ai
import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry, NativeOutput, RunContext, TextOutput, ToolOutput

import heeler
from adapters.pydantic_ai.live.drivers import run
from adapters.pydantic_ai.live.replaying import DONE, REFUND, needs_version_2, ran, refund
from heeler.testing import Call, Reply


class Receipt(BaseModel):
    order: int


def issue(receipt: Receipt) -> Receipt:
    ran.append("issue")
    if receipt.order != 7:
        raise ModelRetry("No such order.")
    return receipt


def answer(name, order=7):
    return Reply(calls=[Call(name, {"order": order})])


@pytest.mark.parametrize(
    ("output_type", "replies", "name"),
    [
        (issue, [answer("final_result", 8), answer("final_result")], "issue"),
        ([issue, refund], [answer("final_result_Receipt")], "issue"),
        (ToolOutput(issue, name="send"), [answer("send")], "send"),
        (NativeOutput(issue), [Reply('{"order": 7}')], "issue"),
    ],
    ids=["only way", "one of several", "named", "native"],
)
def test_a_function_that_acts_is_replaced(tape, output_type, replies, name):
    agent = Agent(tape.model(*replies), output_type=output_type)
    assert tape.record_and_replay(lambda: run(agent, "Go.")).output == Receipt(order=7)
    with heeler.mock(name, returns={"order": 9}):
        assert (run(agent, "Go.").output, ran) == (Receipt(order=9), [])


def test_a_streamed_answer_replays(tape):
    agent = Agent(tape.model(answer("final_result")), output_type=issue)

    async def stream():
        async with agent.run_stream("Go.") as result:
            return [output async for output in result.stream_output(debounce_by=None)]

    assert tape.record_and_replay(lambda: asyncio.run(stream()))[-1] == Receipt(order=7)


def test_a_function_that_only_formats_and_the_validators_really_run(tape):
    def shout(text: str) -> str:
        return text.upper()

    def whisper(text: str) -> str:
        return text.lower()

    model = tape.model(REFUND, DONE)
    loud = Agent(model, tools=[refund], output_type=TextOutput(shout))
    assert tape.record_and_replay(lambda: run(loud, "Go.")).output == "DONE."
    quiet = Agent(model, tools=[refund], output_type=TextOutput(whisper))
    quiet.output_validator(lambda text: f"({text})")
    with tape.replay():
        assert run(quiet, "Go.").output == "(done.)"


def test_an_output_tool_may_have_new_arguments_from_a_live_model(tape):
    agent = Agent(tape.model(REFUND, answer("final_result")), tools=[refund], output_type=Receipt)
    tape.record_and_replay(lambda: run(agent, "Go."))
    with heeler.cassette(tape.path, "live-model"):
        result = run(agent, "Go.", model=tape.model(REFUND, answer("final_result", 8)))
    assert result.output == Receipt(order=8)


def test_a_handoff_to_another_agent_runs(tape):
    clerk = Agent(tape.model(REFUND, DONE), tools=[refund])

    async def hand_off(ctx: RunContext, order: int) -> str:
        result = await clerk.run(f"Refund {order}.", usage=ctx.usage)
        return result.output

    agent = Agent(tape.model(answer("final_result")), output_type=hand_off)
    assert tape.record_and_replay(lambda: run(agent, "Go.")).output == "Done."
    assert tape.tool_entries()[0]["delegates"]


@needs_version_2
def test_an_answer_that_a_tool_submits_is_submitted_again(tape):
    async def refund(ctx: RunContext, order: int) -> str:
        ran.append("refund")
        await ctx.submit_output("final_result", {"order": order})
        return "Refunded."

    agent = Agent(tape.model(REFUND), tools=[refund], output_type=Receipt)
    assert tape.record_and_replay(lambda: run(agent, "Go.")).output == Receipt(order=7)


@needs_version_2
def test_the_action_of_a_choice_is_replaced(tape):
    choices = pydantic_ai.Choices(
        {
            "pay": pydantic_ai.Choice("Pay it back.", value=lambda: refund(7)),
            "refuse": pydantic_ai.Choice("Say no.", value="No."),
        }
    )
    model = tape.model(Reply(calls=[Call("final_result", {"response": "pay"})]))
    agent = Agent(model, output_type=choices)
    assert tape.record_and_replay(lambda: run(agent, "Go.")).output == "Refunded 7."
    assert tape.tool_entries()[0]["tool"] == "pay"
