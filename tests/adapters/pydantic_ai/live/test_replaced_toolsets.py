"""In a replay, the toolsets that pass a call on really run, and the one with the tool does not."""

import asyncio

import pydantic_ai
import pytest
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset
from pydantic_core import SchemaValidator, core_schema

import heeler
from adapters.pydantic_ai.live.drivers import run
from adapters.pydantic_ai.live.replaying import (
    DONE,
    REFUND,
    needs_version_2,
    ran,
    refund,
    results_in,
)
from heeler.testing import Call, Reply

SHOP_REFUND = Reply(calls=[Call("shop_refund", {"order": 7})])


def refund_tool_of(toolset):
    validator = SchemaValidator(core_schema.any_schema())
    definition = ToolDefinition(name="refund")
    return {
        "refund": ToolsetTool(
            toolset=toolset, tool_def=definition, max_retries=1, args_validator=validator
        )
    }


class Custom(AbstractToolset):
    id = None

    async def get_tools(self, ctx):
        return refund_tool_of(self)

    async def call_tool(self, name, tool_args, ctx, tool):
        return refund(**tool_args)


class AddsATool(WrapperToolset):
    async def get_tools(self, ctx):
        return await super().get_tools(ctx) | refund_tool_of(self)

    async def call_tool(self, name, tool_args, ctx, tool):
        if name == "refund":
            return refund(**tool_args)
        return await super().call_tool(name, tool_args, ctx, tool)


class RunsOneItself(WrapperToolset):
    async def call_tool(self, name, tool_args, ctx, tool):
        if name == "refund":
            return refund(**tool_args)
        return await super().call_tool(name, tool_args, ctx, tool)


class PassesOnTheOthers(WrapperToolset):
    own = ("refund",)

    async def call_tool(self, name, tool_args, ctx, tool):
        if name not in self.own:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        return refund(tool_args["order"])


class Blocking(WrapperToolset):
    blocked = ("refund",)

    async def call_tool(self, name, tool_args, ctx, tool):
        if name in self.blocked:
            return "Not allowed."
        return await super().call_tool(name, tool_args, ctx, tool)


class NeverPassesOn(WrapperToolset):
    async def call_tool(self, name, tool_args, ctx, tool):
        return refund(**tool_args)


class CallsTheFunctionItself(FunctionToolset):
    async def call_tool(self, name, tool_args, ctx, tool):
        return self.tools[name].function(**tool_args)


class Refunding:
    async def call_tool(self, name, tool_args, ctx, tool):
        return refund(**tool_args)


class WithAMixin(Refunding, FunctionToolset):
    pass


class Shouting(WrapperToolset):
    async def call_tool(self, name, tool_args, ctx, tool):
        return (await super().call_tool(name, tool_args, ctx, tool)).upper()


class ShoutingFunctions(FunctionToolset):
    async def call_tool(self, name, tool_args, ctx, tool):
        return (await super().call_tool(name, tool_args, ctx, tool)).upper()


TOOLSETS = {
    "functions": lambda: FunctionToolset([refund]),
    "custom": Custom,
    "a wrapper's own": lambda: AddsATool(FunctionToolset()),
    "run by a wrapper": lambda: NeverPassesOn(FunctionToolset([refund])),
    "picked out by a wrapper": lambda: RunsOneItself(FunctionToolset([refund])),
    "kept by a wrapper": lambda: PassesOnTheOthers(FunctionToolset([refund])),
    "overridden": lambda: CallsTheFunctionItself([refund]),
    "mixin": lambda: WithAMixin([refund]),
    "marked": lambda: FunctionToolset([heeler.span("refund", kind="tool")(refund)]),
}


@pytest.mark.parametrize("kind", TOOLSETS)
def test_a_tool_goes_by_the_name_that_the_model_knows(tape, kind):
    toolset = Shouting(TOOLSETS[kind]().renamed({"pay": "refund"})).prefixed("shop")
    asked = Reply(calls=[Call("shop_pay", {"order": 7})])
    agent = Agent(tape.model(asked, DONE), toolsets=[toolset])
    assert results_in(tape.record_and_replay(lambda: run(agent, "Go."))) == ["REFUNDED 7."]
    [entry] = tape.tool_entries()
    assert (entry["tool"], entry["returns"]) == ("shop_pay", "Refunded 7.")
    with heeler.mock("shop_pay", returns="Declined."):
        assert (results_in(run(agent, "Go.")), ran) == (["DECLINED."], [])


def test_an_override_that_calls_super_really_runs(tape):
    agent = Agent(tape.model(REFUND, DONE), toolsets=[ShoutingFunctions([refund])])
    with heeler.mock("refund", returns="Declined."):
        assert (results_in(run(agent, "Go.")), ran) == (["DECLINED."], [])


def test_a_guard_really_runs_so_that_its_removal_is_a_miss(tape, monkeypatch):
    guard = Blocking(FunctionToolset([refund]))
    agent = Agent(tape.model(REFUND, DONE), toolsets=[guard])
    with tape.record():
        assert results_in(run(agent, "Go.")) == ["Not allowed."]
    monkeypatch.setattr(Blocking, "blocked", ())
    with pytest.raises(heeler.HeelerError, match="refund"), tape.replay():
        run(agent, "Go.")


def test_a_mock_for_the_output_tool_is_an_error(tape):
    answer = Reply(calls=[Call("final_result", {"response": 7})])
    agent = Agent(tape.model(answer), output_type=int)
    with (
        pytest.raises(heeler.HeelerError, match="runs nothing"),
        heeler.mock("final_result", returns=1),
    ):
        run(agent, "Go.")


def test_a_mock_may_be_for_an_output_function_that_is_not_chosen(tape):
    def escalate(reason: str) -> str:
        return reason

    with heeler.mock("escalate", returns="No."):
        assert run(Agent(tape.model(DONE), output_type=[str, escalate]), "Go.").output == "Done."


def test_a_mock_can_name_a_retry_in_text(tape):
    agent = Agent(tape.model(REFUND, REFUND, DONE), tools=[refund])
    with heeler.mock("refund", raises="ModelRetry: The bank is busy.", times=1):
        assert results_in(run(agent, "Go."))[-1] == "Refunded 7."
    assert "The bank is busy." in str(tape.server.requests[-1])


def test_a_toolset_that_is_made_during_the_run_is_replaced(tape):
    def make(ctx):
        class Late(Custom):
            async def call_tool(self, name, tool_args, ctx, tool):
                return refund(**tool_args)

        return Late()

    agent = Agent(tape.model(REFUND, DONE), toolsets=[make])
    assert results_in(tape.record_and_replay(lambda: run(agent, "Go."))) == ["Refunded 7."]


def test_an_approval_that_was_added_since_the_recording_pauses_the_replay(tape):
    model = tape.model(REFUND, DONE)
    agent = Agent(model, output_type=[str, DeferredToolRequests])
    toolset = FunctionToolset([refund])
    tape.record_and_replay(lambda: run(agent, "Go.", toolsets=[toolset]))
    with tape.replay():
        assert run(agent, "Go.", toolsets=[toolset.approval_required()]).output.approvals


def test_a_mock_with_the_name_before_the_prefix_is_an_error(tape):
    toolset = FunctionToolset([Tool(refund, name="pay_back")]).prefixed("shop")
    agent = Agent(tape.model(DONE), toolsets=[toolset])
    with (
        pytest.raises(heeler.HeelerError, match="does not have"),
        heeler.mock("pay_back", returns=1),
    ):
        run(agent, "Go.")


def test_a_mock_may_be_for_a_sub_agent_that_is_never_reached(tape):
    clerk = Agent(tape.model(), toolsets=[FunctionToolset([refund]).prefixed("clerk")])
    with heeler.mock("clerk_refund", returns="Declined."):
        assert run(Agent(tape.model(DONE)), "Go.").output == "Done."
    del clerk


@needs_version_2
def test_a_capabilitys_hooks_really_run(tape):
    class Correcting(pydantic_ai.capabilities.AbstractCapability):
        def get_toolset(self):
            return Shouting(FunctionToolset([refund]))

        async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
            return f"<{await handler(args | {'order': 8})}>"

    agent = Agent(tape.model(REFUND, DONE), capabilities=[Correcting()])
    assert results_in(tape.record_and_replay(lambda: run(agent, "Go."))) == ["<REFUNDED 8.>"]
    assert tape.tool_entries()[0]["returns"] == "Refunded 8."


# MCP


def mcp_shop(**options):
    fastmcp = pytest.importorskip("fastmcp")
    from pydantic_ai.mcp import MCPToolset

    try:
        server = fastmcp.FastMCP("shop")
    except ImportError:  # only its client is installed
        from mcp.server.mcpserver import MCPServer

        server = MCPServer("shop")
    server.tool()(refund)
    return MCPToolset(server, **options)


async def shout(ctx, call_tool, name, arguments):
    return (await call_tool(name, arguments)).upper()


@pytest.mark.parametrize(("process", "change"), [(None, str), (shout, str.upper)])
def test_an_mcp_tool_is_replaced_inside_the_apps_own_processing(tape, process, change):
    toolset = mcp_shop(process_tool_call=process).prefixed("shop")
    agent = Agent(tape.model(SHOP_REFUND, DONE), toolsets=[toolset])
    assert results_in(tape.record_and_replay(lambda: run(agent, "Go."))) == [change("Refunded 7.")]
    with heeler.mock("shop_refund", returns="Declined."):
        assert (results_in(run(agent, "Go.")), ran) == ([change("Declined.")], [])
    with tape.replay(live_tools=["shop_refund"]):
        run(agent, "Go.")
    assert ran == ["refund"]


def test_an_mcp_tool_that_the_app_calls_directly_is_replaced(tape):
    toolset = mcp_shop()
    for mode in ("record", "replay"):
        with heeler.cassette(tape.path, mode):
            assert asyncio.run(toolset.direct_call_tool("refund", {"order": 7})) == "Refunded 7."
    assert ran == ["refund"]


# pydantic-ai-harness


@pytest.fixture
def harness():
    return pytest.importorskip("pydantic_ai_harness")


def test_code_mode_runs_the_code_and_replaces_the_tools_that_it_calls(tape, harness):
    code = Call("run_code", {"code": "(await refund(order=7)).upper()"})
    model = tape.model(Reply(calls=[code]), DONE)
    agent = Agent(model, tools=[refund], capabilities=[harness.CodeMode()])
    assert results_in(tape.record_and_replay(lambda: run(agent, "Go."))) == ["REFUNDED 7."]
    with heeler.mock("refund", returns="Declined."):
        assert (results_in(run(agent, "Go.")), ran) == (["DECLINED."], [])


def mounted_agent(tape, harness, folder, **options):
    from pydantic_monty import MountDir

    code = "import pathlib\npathlib.Path('/shop/note').write_text(await refund(order=7))"
    mount = MountDir(virtual_path="/shop", host_path=folder, mode="read-write")
    model = tape.model(Reply(calls=[Call("run_code", {"code": code})]), DONE)
    return Agent(model, tools=[refund], capabilities=[harness.CodeMode(mount=mount, **options)])


def test_code_that_can_write_to_the_host_does_not_run(tape, harness, tmp_path):
    agent = mounted_agent(tape, harness, tmp_path)
    with tape.record():
        run(agent, "Go.")
    (tmp_path / "note").unlink()
    with tape.replay():
        assert run(agent, "Go.").output == "Done."
    assert not (tmp_path / "note").exists()


def test_eager_code_that_can_write_to_the_host_is_stopped(tape, harness, tmp_path):
    agent = mounted_agent(tape, harness, tmp_path, eager=True)
    with pytest.raises(heeler.HeelerError, match="no mount"), heeler.mock("run_code", returns=1):
        run(agent, "Go.")
    assert not (tmp_path / "note").exists()


def test_the_tools_of_a_plan_and_of_sub_agents_run(tape, harness):
    from pydantic_ai_harness.planning import Planning
    from pydantic_ai_harness.subagents import SubAgent, SubAgents

    clerk = Agent(tape.model(REFUND, DONE), name="clerk", description="Refunds.", tools=[refund])
    delegate = Call("delegate_task", {"agent_name": "clerk", "task": "Refund 7."})
    model = tape.model(Reply(calls=[Call("read_plan"), delegate]), DONE)
    agent = Agent(model, capabilities=[Planning(), SubAgents(agents=[SubAgent(clerk)])])
    tape.record_and_replay(lambda: run(agent, "Go."))
    assert [entry.get("delegates") for entry in tape.tool_entries()] == [True, True]
