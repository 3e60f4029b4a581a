"""Loops and nodes that run tools themselves. Their tools are replaced, or the reply is withheld."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, tool
from pydantic import BaseModel

import heeler

from .replaying import DONE, asks

ran = []


@pytest.fixture(autouse=True)
def share_the_list(tape):
    tape.ran = ran


@tool
def refund(order: int) -> str:
    """Refund an order."""
    ran.append("refund")
    return "Refunded"


@tool
def void(order: int) -> str:
    """Void an order."""
    ran.append("void")
    return "Voided"


FUNCTIONS = {void.name: void.func}


def cancel(order: int) -> str:
    """Cancel an order."""
    ran.append("cancel")
    return "Cancelled"


def credit(order: int) -> str:
    """Credit an order."""
    ran.append("credit")
    return "Credited"


CREDIT = tool(credit)
PLAIN = {"credit": credit}


class OwnInvoke(BaseTool):
    name: str = "close"
    description: str = "Close an order."

    def invoke(self, input, config=None):
        ran.append("close")
        return "Closed"

    def _run(self, order: int):
        raise NotImplementedError


def loop(bound, call_tool):
    messages = [HumanMessage("Go.")]
    while (reply := bound.invoke(messages)).tool_calls:
        [call] = reply.tool_calls
        messages += [reply, ToolMessage(call_tool(call["args"]), tool_call_id=call["id"])]
    return messages[-1].content


@pytest.mark.parametrize(
    "call_tool", [refund.invoke, lambda args: refund.func(**args)], ids=["invoke", "func"]
)
def test_a_loop_over_bound_tools(tape, model, call_tool):
    bound = model(asks("refund", order=7), DONE).bind_tools([refund])
    assert tape.in_every_mode(lambda: loop(bound, call_tool), ["refund"]) == "Refunded"
    with heeler.mock("refund", returns="Declined"):
        assert loop(bound, call_tool) == "Declined"
    assert call_tool({"order": 7}) == "Refunded"


@pytest.mark.parametrize(
    ("name", "offered", "call_tool"),
    [
        ("cancel", cancel, lambda args: cancel(**args)),
        ("void", void, lambda args: FUNCTIONS["void"](**args)),
        ("credit", CREDIT, lambda args: PLAIN["credit"](**args)),
        ("close", OwnInvoke(), OwnInvoke().invoke),
    ],
)
def test_what_would_bypass_the_stand_in_is_stopped(tape, model, name, offered, call_tool):
    bound = model(asks(name, order=7), DONE).bind_tools([offered])
    another_agent = create_agent(model(), [cancel])
    with tape("record"):
        loop(bound, call_tool)
    for block in (tape(), tape("live-model"), heeler.mock(name, returns="No")):
        with pytest.raises(heeler.HeelerError, match=f"{name} was stopped"), block:
            loop(bound, call_tool)
    assert not ran
    del another_agent


def test_a_plain_function_is_not_taken_for_a_tool_of_its_name(tape, model):
    def refund(order: int) -> str:
        """Send the money back."""
        ran.append("refund")

    bound = model(asks("refund", order=7), DONE).bind_tools([refund])
    with pytest.raises(heeler.HeelerError, match="was stopped"), heeler.mock("refund", returns=""):
        loop(bound, lambda args: refund(**args))


def test_a_tool_whose_function_keeps_its_name(tape, model):
    bound = model(asks("credit", order=7), DONE).bind_tools([CREDIT])
    assert tape.in_every_mode(lambda: loop(bound, CREDIT.invoke)) == "Credited"
    with heeler.mock("credit", returns="Declined"):
        assert loop(bound, CREDIT.invoke) == "Declined"


def test_a_call_that_the_app_refuses_is_no_miss(tape, model):
    bound = model(asks("refund", order=7), DONE).bind_tools([refund])
    assert tape.in_every_mode(lambda: loop(bound, lambda args: "Refused"), []) == "Refused"


def test_tools_that_each_run_makes_anew(tape, model):
    def run(is_a_tool):
        def pay() -> str:
            """Pay."""
            ran.append("pay")
            return "Paid"

        made = tool(pay)
        bound = model(asks("pay"), DONE).bind_tools([made if is_a_tool else pay])
        return loop(bound, lambda args: made.func() if is_a_tool else pay())

    assert tape.in_every_mode(lambda: run(is_a_tool=True)) == "Paid"
    with pytest.raises(heeler.HeelerError, match="pay was stopped"), tape("live-model"):
        run(is_a_tool=False)
    assert not ran


def test_structured_output_through_a_tool_call(tape, model):
    class Verdict(BaseModel):
        fair: bool

    judge = model(asks("Verdict", fair=True)).with_structured_output(
        Verdict, method="function_calling"
    )
    assert tape.in_every_mode(lambda: judge.invoke("Fair?"), []) == Verdict(fair=True)
