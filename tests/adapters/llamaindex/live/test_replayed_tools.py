"""Every way in which LlamaIndex runs a tool goes through cassettes and mocks."""

import asyncio
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import pytest
from llama_index.core import PromptTemplate
from llama_index.core.agent.workflow import AgentWorkflow, CodeActAgent, FunctionAgent, ReActAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import Memory
from llama_index.core.program import FunctionCallingProgram
from llama_index.core.tools import AsyncBaseTool, BaseTool, FunctionTool, ToolMetadata, ToolOutput
from llama_index.core.tools.tool_spec.base import BaseToolSpec
from llama_index.core.workflow import StartEvent, StopEvent, Workflow, step
from llamaindex_drivers import model, run
from pydantic import BaseModel

import heeler
from heeler.testing import Call, Reply
from helpers.traces import ROOT

REFUND = Reply(calls=[Call("refund", {"order": 7})])
DONE = Reply("Done.")


@dataclass
class Receipt:
    order: int
    amount: Decimal


class Order(BaseModel):
    order: int


@pytest.fixture
def refund(tape):
    def refund(order: int) -> Receipt:
        """Refund an order."""
        tape.ran.append("refund")
        return Receipt(order, Decimal("59.00"))

    return refund


def asking(agent):
    return lambda: str(run(agent, user_msg="Refund order 7."))


def output(result):
    return ToolOutput(content=str(result), tool_name="refund", raw_input={}, raw_output=result)


def kinds_of_tool(refund):
    described = ToolMetadata("Refund an order.", "refund", Order)

    async def refund_async(order: int):
        return refund(order)

    class Spec(BaseToolSpec):
        spec_functions = ("refund",)

        def refund(self, order: int):
            """Refund an order."""
            return refund(order)

    class Methods:
        metadata = described

        def call(self, order):
            return output(refund(order))

        async def acall(self, order):
            return self.call(order)

    class Subclass(AsyncBaseTool):
        metadata = described

        def call(self, order):
            return output(refund(order))

        async def acall(self, order):
            return await asyncio.to_thread(self.call, order)

    class Mixed(Methods, AsyncBaseTool):
        pass

    class Overriding(FunctionTool):
        async def acall(self, order):
            return output(refund(order))

    return {
        "sync": FunctionTool.from_defaults(refund),
        "async": FunctionTool.from_defaults(async_fn=refund_async, name="refund"),
        "marked": FunctionTool.from_defaults(heeler.span("refund", kind="tool")(refund)),
        "spec": Spec().to_tool_list()[0],
        "subclass": Subclass(),
        "mixin": Mixed(),
        "overriding": Overriding.from_defaults(refund),
    }


@pytest.mark.parametrize("kind", kinds_of_tool(print))
def test_each_kind_of_tool_is_replayed_with_its_type_and_can_be_mocked(tape, refund, kind):
    tool = kinds_of_tool(refund)[kind]
    agent = FunctionAgent(tools=[tool], llm=model(tape.server.script(REFUND, DONE)))

    def app():
        [by_agent] = run(agent, user_msg="Refund order 7.").tool_calls
        return [by_agent.tool_output.raw_output, tool(8).raw_output]

    receipts = tape.round_trip(app, ran=["refund", "refund"])
    assert receipts == [Receipt(7, Decimal(59)), Receipt(8, Decimal(59))]
    assert tape.play(app, heeler.mock("refund", returns="Declined")) == ["Declined"] * 2
    assert tape.ran == []


def test_a_sync_only_tool_is_replayed_through_its_adapter(tape, refund):
    class Refund(BaseTool):
        metadata = ToolMetadata("Refund an order.", "refund")

        def __call__(self, input):
            return output(refund(int(input)))

    url = tape.server.script(Reply(calls=[Call("refund", {"input": "7"})]), DONE)
    tape.round_trip(asking(FunctionAgent(tools=[Refund()], llm=model(url))), ran=["refund"])


def test_the_functions_that_a_tool_hands_out_are_replayed_only_inside_a_block(tape, refund):
    tool = FunctionTool.from_defaults(refund)
    tape.round_trip(
        lambda: [tool.fn(1), tool.real_fn(order=2), asyncio.run(tool.async_fn(3))], ["refund"] * 3
    )
    with heeler.capture():
        assert tool.fn is tool.real_fn is refund


def test_a_callback_really_runs_and_a_changed_partial_parameter_is_a_miss(tape):
    def refund(order: int, shop: str, client: object) -> int:
        tape.ran.append("refund")
        return 59

    def app(shop="north", currency="$"):
        fixed = {"shop": shop, "client": object()}
        tool = FunctionTool.from_defaults(
            refund, partial_params=fixed, callback=lambda amount: f"{currency}{amount + 1}"
        )
        return tool.call(order=7).content

    assert tape.round_trip(app, ran=["refund"]) == "$60"
    assert json.loads(tape.path.read_text())["calls"][0]["arguments"] == {"order": 7}
    assert tape.play(lambda: app(currency="£"), tape.cassette()) == "£60"
    tape.refuses(lambda: app(shop="south"), "- north.*south")


def test_arguments_that_do_not_fit_fail_even_under_a_mock(tape, refund):
    url = tape.server.script(Reply(calls=[Call("refund", {"number": 7})]), DONE)
    agent = FunctionAgent(tools=[refund], llm=model(url))
    tape.play(asking(agent), heeler.mock("refund", returns="Refunded"))
    assert "unexpected keyword argument 'number'" in tape.trace.tool_calls[0].error


def test_a_mock_for_an_agent_that_was_never_reached_is_no_typo(tape, refund):
    unreached = FunctionAgent(tools=[refund], llm=model(tape.server.script(DONE)))
    tape.play(lambda: unreached.name, heeler.mock("refund", returns="Declined"))
    tape.refuses(lambda: None, "does not have", heeler.mock("cancel_order", returns="No"))


# Agents


def test_a_react_agent_is_replayed(tape, refund):
    action = Reply('Thought: Refund it.\nAction: refund\nAction Input: {"order": 7}')
    url = tape.server.script(action, Reply("Thought: Good.\nAnswer: Done."))
    app = asking(ReActAgent(tools=[refund], llm=model(url)))
    assert tape.round_trip(app, ran=["refund"]) == "Done."
    tape.refuses(app, "did you mean 'refund'", heeler.mock("refnd", returns="Declined"))


def test_a_code_agents_code_does_not_run(tape, refund):
    def execute(code: str) -> str:
        """Run Python."""
        tape.ran.append("execute")
        return str(eval(code, {"refund": refund}))

    url = tape.server.script(Reply("<execute>refund(7)</execute>"), DONE)
    app = asking(CodeActAgent(code_execute_fn=execute, tools=[refund], llm=model(url)))
    tape.round_trip(app, ran=["execute", "refund"])
    tape.refuses(app, "refund was stopped", heeler.mock("refund", returns="Declined"))
    tape.refuses(app, "refund was stopped", tape.cassette(live_tools=["execute"]))


def test_a_handoff_really_happens(tape, refund):
    handoff = Reply(calls=[Call("handoff", {"to_agent": "billing", "reason": "a refund"})])
    llm = model(tape.server.script(handoff, REFUND, DONE))

    def team(prompt="You bill."):
        triage = FunctionAgent(name="triage", description="Sorts.", llm=llm)
        billing = FunctionAgent(
            name="billing", description="Bills.", system_prompt=prompt, tools=[refund], llm=llm
        )
        workflow = AgentWorkflow(agents=[triage, billing], root_agent="triage")
        return run(workflow, user_msg="Refund order 7.").current_agent_name

    assert tape.round_trip(team, ran=["refund"]) == "billing"
    tape.refuses(lambda: team("You never bill."), "never bill")


def test_parallel_results_may_arrive_in_another_order_and_stay_in_memory(tape):
    async def refund(order: int) -> str:
        """Refund an order."""
        tape.ran.append("refund")
        await asyncio.sleep(0.05 * (3 - order))
        return f"Refunded {order}"

    calls = [Call("refund", {"order": order}) for order in (1, 2, 3)]
    url = tape.server.script(Reply(calls=calls), DONE, Reply("You are welcome."))
    agent = FunctionAgent(tools=[refund], llm=model(url))

    def two_turns():
        async def main():
            memory = Memory.from_defaults()
            await agent.run(user_msg="Refund them.", memory=memory)
            return str(await agent.run(user_msg="Thanks.", memory=memory))

        return asyncio.run(main())

    assert tape.round_trip(two_turns, ran=["refund"] * 3) == "You are welcome."


def wrappers(tape, refund, llm, prompt):
    specialist = FunctionAgent(tools=[refund], llm=llm, system_prompt=prompt)

    async def at_import(question: str) -> str:
        return str(await specialist.run(user_msg=question))

    async def built_inside(question: str) -> str:
        tool = FunctionTool.from_defaults(refund)
        agent = FunctionAgent(tools=[tool], llm=llm, system_prompt=prompt)
        response = await agent.run(question)
        return response.response.content

    async def from_functions(question: str) -> str:
        workflow = AgentWorkflow.from_tools_or_functions([refund], llm=llm, system_prompt=prompt)
        return str(await workflow.run(user_msg=question))

    async def with_an_effect(question: str) -> str:
        tape.ran.append("ask")
        return str(await specialist.run(user_msg=question))

    return {f.__name__: f for f in (at_import, built_inside, from_functions, with_an_effect)}


@pytest.mark.parametrize("way", ["at_import", "built_inside", "from_functions", "with_an_effect"])
def test_only_a_wrapper_that_just_runs_a_sub_agent_is_let_run(tape, refund, way):
    inner = model(tape.server.script(REFUND, Reply("Refunded.")))
    outer = model(tape.server.script(Reply(calls=[Call("ask", {"question": "7?"})]), DONE))

    def app(prompt="You bill."):
        tool = FunctionTool.from_defaults(wrappers(tape, refund, inner, prompt)[way], name="ask")
        return asking(FunctionAgent(tools=[tool], llm=outer))()

    if way == "with_an_effect":
        tape.round_trip(app, ran=["ask", "refund"])
    else:
        tape.round_trip(app, ran=["refund"])
        tape.refuses(lambda: app("You never bill."), "inside ask.*never bill")


def test_cassettes_on_different_tasks_stay_apart(tape, tmp_path):
    async def in_a_cassette(name, mode):
        def refund(order: int) -> str:
            """Refund an order."""
            tape.ran.append(name)
            return name

        agent = FunctionAgent(tools=[refund], llm=model(tape.server.script(REFUND, DONE)))
        async with heeler.cassette(tmp_path / f"{name}.json", mode):
            [call] = (await agent.run(user_msg="Refund order 7.")).tool_calls
        return call.tool_output.content

    async def both(mode):
        return await asyncio.gather(in_a_cassette("a", mode), in_a_cassette("b", mode))

    assert asyncio.run(both("record")) == asyncio.run(both("replay")) == ["a", "b"]
    assert sorted(tape.ran) == ["a", "b"]


# Without an agent


class Loop(Workflow):
    def __init__(self, llm, tool):
        super().__init__()
        self.llm = llm
        self.tools = {tool.metadata.name: tool}

    @step
    async def answer(self, event: StartEvent) -> StopEvent:
        reply = await self.llm.achat_with_tools(list(self.tools.values()), user_msg="Refund 7.")
        [call] = self.llm.get_tool_calls_from_response(reply)
        return StopEvent(self.tools[call.tool_name](**call.tool_kwargs).content)


def by_specification(llm, tool):
    reply = llm.chat([ChatMessage("Refund 7.")], tools=[tool.metadata.to_openai_tool()])
    [call] = llm.get_tool_calls_from_response(reply)
    return tool(**call.tool_kwargs).content


LOOPS = {
    "predict": lambda llm, tool: str(llm.predict_and_call([tool], "Refund 7.")),
    "apredict": lambda llm, tool: str(asyncio.run(llm.apredict_and_call([tool], "Refund 7."))),
    "workflow": lambda llm, tool: run(Loop(llm, tool)),
    "specification": by_specification,
}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_over_tool_objects_is_replayed_and_mocked(tape, refund, loop, caplog):
    def app():
        return LOOPS[loop](model(tape.server.script(REFUND)), FunctionTool.from_defaults(refund))

    assert "59.00" in tape.round_trip(app, ran=["refund"])
    assert tape.play(app, heeler.mock("refund", returns="Declined")) == "Declined"
    assert (tape.ran, caplog.text) == ([], "")


def test_a_loop_that_calls_the_plain_functions_is_stopped(tape, refund):
    def app():
        functions = {"refund": refund}
        llm = model(tape.server.script(REFUND))
        reply = llm.chat_with_tools([FunctionTool.from_defaults(refund)], user_msg="Refund 7.")
        [call] = llm.get_tool_calls_from_response(reply)
        functions[call.tool_name](**call.tool_kwargs)

    tape.record(app)
    tape.refuses(app, "through its tool object")
    tape.refuses(app, "through its tool object", heeler.mock("refund", returns="Declined"))


def test_a_loop_that_calls_its_only_function_directly_is_stopped(tape, refund):
    def app():
        llm = model(tape.server.script(REFUND))
        reply = llm.chat_with_tools([FunctionTool.from_defaults(refund)], user_msg="Refund 7.")
        for call in llm.get_tool_calls_from_response(reply):
            refund(**call.tool_kwargs)

    tape.refuses(app, "through its tool object", heeler.mock("refund", returns="Declined"))


def test_structured_output_by_a_tool_needs_no_recorded_result(tape):
    llm = model(tape.server.script(Reply(calls=[Call("Order", {"order": 7})])))
    program = FunctionCallingProgram.from_defaults(Order, prompt=PromptTemplate("Which?"), llm=llm)
    assert tape.round_trip(program, ran=[]) == Order(order=7)
    assert ["tool" in call for call in json.loads(tape.path.read_text())["calls"]] == [False]


def test_an_mcp_servers_tool_keeps_its_type(tape):
    mcp = pytest.importorskip("llama_index.tools.mcp")
    client = mcp.BasicMCPClient(
        sys.executable, [str(ROOT / "tests/helpers/mcp_shop.py")], timeout=120
    )
    tools = mcp.McpToolSpec(client).to_tool_list()
    url = tape.server.script(Reply(calls=[Call("refund", {"order": 8})]), DONE)
    agent = FunctionAgent(tools=tools, llm=model(url))

    def app():
        return run(agent, user_msg="Refund order 8.").tool_calls[0].tool_output.raw_output

    recorded = tape.record(app)
    client.call_tool = None  # so that the server cannot be reached
    assert tape.replay(app) == recorded
    assert tape.trace.tool_calls[0].status == "error"
    mocked = tape.play(app, heeler.mock("refund", returns="Refunded."))
    assert (type(mocked), mocked.content[0].text) == (type(recorded), "Refunded.")


BUILT_AT_IMPORT = """
import asyncio, sys
from datetime import datetime
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI

def refund(order: int) -> str:
    "Refund an order."
    sys.exit("the tool ran")

llm = OpenAI("gpt-4o-mini", api_base="URL", max_retries=0)
agent = FunctionAgent(tools=[refund], llm=llm, system_prompt=f"It is {datetime.now()}.")

async def main():
    import heeler
    with heeler.cassette(sys.argv[1]):
        print(await agent.run(user_msg="Refund order 7."))

asyncio.run(main())
"""


def test_a_new_process_replays_an_agent_that_was_built_at_import_with_no_key(tape):
    def refund(order: int) -> str:
        """Refund an order."""
        return "Refunded"

    llm = model(tape.server.script(REFUND, DONE), usage=False)
    prompt = f"It is {datetime.now()}."  # noqa: DTZ005
    tape.record(asking(FunctionAgent(tools=[refund], llm=llm, system_prompt=prompt)))
    environment = {k: v for k, v in os.environ.items() if not k.endswith("API_KEY")}
    code = BUILT_AT_IMPORT.replace("URL", tape.server.script())
    done = subprocess.run(
        [sys.executable, "-c", code, tape.path],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "Done.\n", done.stderr
