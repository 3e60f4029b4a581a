"""Each kind of the SDK's tools, under a cassette or a mock. All are made before any block."""

import asyncio
import dataclasses
import json
import sys

import agents
import pydantic
import pytest
from agents import Agent, FunctionTool, RunContextWrapper, function_tool
from agents.mcp import MCPServer, MCPServerStdio
from agents.tool_context import ToolContext
from mcp.types import CallToolResult, Tool

import heeler
from heeler.plugin import STAND_IN
from heeler.testing import Call, Reply
from helpers.traces import ROOT

is_recent = pytest.mark.skipif(not hasattr(agents, "CustomTool"), reason="this version lacks it")
REFUND = Reply(calls=[Call("refund", {"order": 7})])
DONE = Reply("Done.")
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
ran = []


@pytest.fixture(autouse=True)
def _nothing_has_run():
    ran.clear()


class Receipt(pydantic.BaseModel):
    order: int
    eur: int


def apologise(ctx, error):
    return f"Sorry: {type(error).__name__} {error}"


@function_tool(failure_error_function=apologise)
def refund(order: int) -> Receipt:
    ran.append(order)
    if order != 7:
        raise LookupError("no such order")
    return Receipt(order=order, eur=59)


async def invoke_by_hand(ctx, arguments):
    ran.append(json.loads(arguments)["order"])
    return "Refunded."


class RefundTool(FunctionTool):
    def __init__(self):
        super().__init__("refund", "", SCHEMA, self.on_invoke_tool)

    async def on_invoke_tool(self, ctx, arguments):
        return await invoke_by_hand(ctx, arguments)


@function_tool(name_override="pay")
async def refund_later(order: int) -> str:
    ran.append(order)
    return "Refunded."


KINDS = {
    "decorated": refund,
    "renamed": dataclasses.replace(refund_later, name="refund"),
    "by hand": FunctionTool("refund", "", SCHEMA, invoke_by_hand),
    "subclassed": RefundTool(),
}


def outputs(result):
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_function_tool_is_replayed_with_its_type_or_mocked(model_for, run, tape, kind):
    agent = Agent(name="a", model=model_for(REFUND, DONE), tools=[KINDS[kind]])
    with tape("record"):
        recorded = outputs(run(agent))
    with tape():
        assert outputs(run(agent)) == recorded
    with heeler.mock("refund", when={"order": 7}, returns="Declined"):
        assert outputs(run(agent.clone(model=model_for(REFUND, DONE)))) == ["Declined"]
    assert ran == [7]


@pytest.mark.parametrize("kind", KINDS)
def test_a_tool_that_is_called_directly(kind):
    fields = {"tool_name": "refund", "tool_call_id": "c1", "tool_arguments": "{}"}
    with heeler.mock("refund", returns="Declined"):
        copied = dataclasses.replace(KINDS["by hand"])
        call = KINDS[kind].on_invoke_tool(ToolContext(None, **fields), '{"order": 7}')
        assert (asyncio.run(call), ran) == ("Declined", [])
    assert copied.on_invoke_tool is invoke_by_hand


def test_a_mocks_data_gets_the_functions_type(model_for, run):
    with heeler.mock("refund", returns={"order": 7, "eur": 0}):
        result = run(Agent(name="a", model=model_for(REFUND, DONE), tools=[refund]))
    assert outputs(result) == [Receipt(order=7, eur=0)]


def test_validation_and_the_failure_function_really_run(model_for, run, tape):
    asked = Reply(calls=[Call("refund", {"order": 8}), Call("refund", {"order": "many"})])
    agent = Agent(name="a", model=model_for(asked, DONE), tools=[refund])
    with tape("record"):
        run(agent)
    with tape():
        failed, invalid = outputs(run(agent))
    assert (failed, ran) == ("Sorry: LookupError no such order", [8])
    assert invalid.startswith("Sorry: ModelBehaviorError")
    with heeler.mock("refund", raises=TimeoutError("no reply")):
        result = run(agent.clone(model=model_for(REFUND, DONE)))
    assert outputs(result) == ["Sorry: TimeoutError no reply"]


def test_a_guardrail_sees_a_mocks_result(model_for, run):
    def check(data):
        return agents.ToolGuardrailFunctionOutput.reject_content(f"Hid {data.output}")

    tool = dataclasses.replace(refund, tool_output_guardrails=[agents.ToolOutputGuardrail(check)])
    with heeler.mock("refund", returns="a secret"):
        result = run(Agent(name="a", model=model_for(REFUND, DONE), tools=[tool]))
    assert outputs(result) == ["Hid a secret"]


@is_recent
def test_a_timeout_is_replayed_and_a_mocks_delay_causes_one(model_for, tape):
    @function_tool(timeout=0.05)
    async def refund(order: int) -> str:
        ran.append(order)
        await asyncio.sleep(60)

    agent = Agent(name="a", model=model_for(REFUND, DONE), tools=[refund])
    fresh = agent.clone(model=model_for(REFUND, DONE))
    delay = heeler.mock("refund", returns="Refunded.", delay=60)
    for block, each in ((tape("record"), agent), (tape(), agent), (delay, fresh)):
        with block:
            [output] = outputs(asyncio.run(agents.Runner.run(each, "Go")))
        assert "timed out" in output
    assert ran == [7]


@dataclasses.dataclass
class Cart:
    items: list[str] = dataclasses.field(default_factory=list)
    calls: int = 0


@function_tool
async def add(ctx: RunContextWrapper[Cart], item: str) -> str:
    ran.append(item)
    await asyncio.sleep(0.01 if item == "tea" else 0)
    ctx.context.items.append(item)
    ctx.context.calls += 1
    return "Added."


def test_changes_to_the_context_are_replayed(model_for, run, tape):
    asked = Reply(calls=[Call("add", {"item": "tea"}), Call("add", {"item": "jam"})])
    model = model_for(asked, Reply(calls=[Call("add", {"item": "egg"})]), DONE)
    agent = Agent(name="a", model=model, tools=[add], instructions=lambda c, _: str(c.context))
    for mode in ("record", "replay"):
        with tape(mode):
            run(agent, context=(cart := Cart()))
        assert cart == Cart(["jam", "tea", "egg"], 3)
    assert len(ran) == 3


@is_recent
def test_two_namespaces_do_not_share_results(model_for, run, tape):
    tools = agents.tool_namespace(name="eu", description="Pay", tools=[refund])
    tools += agents.tool_namespace(name="us", description="Pay", tools=[refund])

    def agent(namespace):
        item = {"type": "function_call", "id": "f1", "call_id": "c1", "namespace": namespace}
        item |= {"name": "refund", "arguments": '{"order": 7}'}
        return Agent(name="a", model=model_for(Reply(items=[item]), DONE), tools=tools)

    with tape("record"):
        run(agent("eu"))
    with tape("live-model"):
        run(agent("eu"))
    with pytest.raises(heeler.HeelerError, match="us"), tape("live-model"):
        run(agent("us"))
    assert ran == [7]


# Tools that are not functions


def execute(*_):
    ran.append("executed")
    return "3 files"


class Editor:
    create_file = update_file = delete_file = staticmethod(execute)


class Screen(agents.Computer):
    environment = "browser"
    dimensions = (800, 600)
    click = double_click = drag = keypress = move = execute
    screenshot = scroll = type = wait = execute


def agent_with(model_for, name):
    """Return an agent whose model calls one of the SDK's own tools."""
    tool, item = {
        "local_shell": lambda: (
            agents.LocalShellTool(execute),
            {"action": {"type": "exec", "command": ["ls"], "env": {}}},
        ),
        "shell": lambda: (agents.ShellTool(execute), {"action": {"commands": ["ls"]}}),
        "sql": lambda: (
            agents.CustomTool("sql", "", execute),
            {"type": "custom_tool_call", "name": "sql", "input": "drop table t"},
        ),
        "apply_patch": lambda: (
            agents.ApplyPatchTool(Editor()),
            {"operation": {"type": "delete_file", "path": "a.txt"}},
        ),
        "computer": lambda: (
            agents.ComputerTool(Screen()),
            {"action": {"type": "screenshot"}, "pending_safety_checks": []},
        ),
    }[name]()
    item = {"type": f"{name}_call", "id": "i1", "call_id": "c1", "status": "completed", **item}
    return Agent(name="a", model=model_for(Reply(items=[item]), DONE), tools=[tool])


@is_recent
@pytest.mark.parametrize("name", ["local_shell", "shell", "sql"])
def test_a_shell_or_a_custom_tool_is_replaced(model_for, run, tape, name):
    with tape("record"):
        run(agent_with(model_for, name))
    for mode in ("replay", "live-model"):
        with tape(mode):
            assert outputs(run(agent_with(model_for, name))) == ["3 files"]
    with heeler.mock(name, returns="Denied"):
        assert outputs(run(agent_with(model_for, name))) == ["Denied"]
    assert ran == ["executed"]


@pytest.mark.parametrize("name", [pytest.param("apply_patch", marks=is_recent), "computer"])
def test_an_editor_or_a_computer_is_stopped_unless_it_is_live(model_for, run, tape, name):
    with tape("record"):
        run(agent_with(model_for, name))
    ran.clear()
    for block in (tape(), tape("live-model"), heeler.mock(name, returns="Denied")):
        with pytest.raises(heeler.HeelerError, match=f"{name} was stopped.*function tool"), block:
            run(agent_with(model_for, name))
    assert not ran
    with tape(live_tools=[name]):
        run(agent_with(model_for, name))
    assert ran


def test_a_hosted_tool_is_refused_with_a_live_model(model_for, run, tape):
    agent = Agent(name="a", model=model_for(DONE), tools=[agents.WebSearchTool()])
    with tape("record"):
        run(agent)
    with tape():
        assert run(agent).final_output == "Done."
    with pytest.raises(heeler.HeelerError, match="web_search"), tape("live-model"):
        run(agent)


# MCP


class OwnServer(MCPServer):
    """A server with no session."""

    name = "shop"
    connect = cleanup = list_prompts = get_prompt = None

    async def list_tools(self, *_):
        return [Tool.model_validate({"name": "refund", "inputSchema": SCHEMA})]

    async def call_tool(self, tool_name, arguments, meta=None):
        ran.append(arguments["order"])
        return CallToolResult.model_validate({"content": [{"type": "text", "text": "Refunded."}]})


def test_a_server_of_the_users_own(model_for, run, tape):
    agent = Agent(name="a", model=model_for(REFUND, DONE), mcp_servers=[OwnServer()])
    for mode in ("record", "replay"):
        with tape(mode):
            assert "Refunded." in str(outputs(run(agent)))
    assert ran == [7]


def test_an_mcp_server_that_was_connected_before_the_block(model_for, tape, tmp_path):
    has_prefix = "include_server_in_tool_names" in agents.agent.MCPConfig.__annotations__
    name = "mcp_shop__refund" if has_prefix else "refund"
    log = tmp_path / "orders"

    async def calls_in(block, shop):
        asked = Reply(calls=[Call(name, {"order": 7}), Call(name, {"order": 8})])
        config = {"include_server_in_tool_names": True}
        agent = Agent(name="a", model=model_for(asked, DONE), mcp_servers=[shop], mcp_config=config)
        log.write_text("")
        with block, heeler.capture() as captured:
            await agents.Runner.run(agent, "Go")
        marks = {s.attributes.get(STAND_IN) for s in captured.trace.spans if s.kind == "mcp"}
        calls = [(call.name, call.status) for call in captured.trace.tool_calls]
        return calls, marks, sorted(log.read_text().split())

    async def main():
        script = [str(ROOT / "tests/helpers/mcp_shop.py"), str(log)]
        command = {"command": sys.executable, "args": script}
        async with MCPServerStdio(command, name="shop", client_session_timeout_seconds=120) as shop:
            calls = [(name, "ok"), (name, "error")]
            assert await calls_in(tape("record"), shop) == (calls, {None}, ["7", "8"])
            assert await calls_in(tape(), shop) == (calls, {"replayed"}, [])
            assert await calls_in(tape(live_tools=[name]), shop) == (calls, {None}, ["7", "8"])
            once = heeler.mock(name, when={"order": 8}, returns="Refunded.")
            assert await calls_in(once, shop) == ([(name, "ok")] * 2, {None, "mocked"}, ["7"])

    asyncio.run(main())
    recorded = json.loads((tmp_path / "cassette.json").read_text())["calls"]
    assert [(c["tool"], "calls" in c) for c in recorded if "tool" in c] == [(name, False)] * 2
