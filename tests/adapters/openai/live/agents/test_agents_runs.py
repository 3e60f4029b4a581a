"""Handoffs, sub-agents, guardrails and approvals."""

import asyncio
from contextlib import closing, suppress

import agents
import pytest
from agents import Agent, function_tool
from agents.extensions.handoff_filters import remove_all_tools

import heeler
from heeler.testing import Call, Reply

needs_approvals = pytest.mark.skipif(
    not hasattr(agents, "RunState"), reason="this version has no approvals"
)


def book() -> str:
    """Book the flight."""
    return "Booked"


def calls(trace):
    return [(call.name, call.status, call.approved) for call in trace.tool_calls]


@pytest.mark.parametrize("input_filter", [None, remove_all_tools])
def test_a_handoff_is_a_tool_call(model_for, run, input_filter):
    billing = Agent(name="billing", model=model_for(Reply("Refunded."), Reply("Refunded.")))
    handoff = agents.handoff(billing, tool_name_override="escalate", input_filter=input_filter)
    triage = Agent(name="triage", model=model_for(Reply(calls=[Call("escalate")])))
    with heeler.capture() as captured:
        run(triage.clone(handoffs=[handoff]))
    trace = captured.trace
    assert calls(trace) == [("escalate", "ok", None)]
    assert (trace.status, trace.input, trace.output) == ("ok", "Go", "Refunded.")
    assert (trace.input_tokens, set(trace.gaps)) == (200, {"cost"})


def test_of_two_handoffs_only_the_first_happens(model_for, run):
    model = model_for(Reply(calls=[Call("transfer_to_a"), Call("transfer_to_b")]), Reply("Done."))
    targets = [Agent(name=name, model=model) for name in "ab"]
    with heeler.capture() as captured:
        run(Agent(name="triage", model=model, handoffs=targets))
    assert calls(captured.trace) == [
        ("transfer_to_a", "ok", None),
        ("transfer_to_b", "error", None),
    ]
    assert captured.trace.status == "ok"


def test_an_agent_as_a_tool(model_for, run):
    inner = Agent(name="clerk", model=model_for(Reply(calls=[Call("book")]), Reply("Inner.")))
    tool = inner.clone(tools=[function_tool(book)]).as_tool("ask", "Ask the clerk.")
    model = model_for(Reply(calls=[Call("ask", {"input": "Book"})]), Reply("Outer."))
    with heeler.capture() as captured:
        run(Agent(name="boss", model=model, tools=[tool]))
    trace = captured.trace
    assert calls(trace) == [("ask", "ok", None), ("book", "ok", None)]
    assert (trace.name, trace.output, trace.input_tokens) == ("boss", "Outer.", 400)


def test_a_tool_that_ends_the_run_with_no_result(model_for, run):
    tool = function_tool(lambda: None, name_override="hang_up")
    model = model_for(Reply(calls=[Call("hang_up")]))
    with heeler.capture() as captured:
        run(Agent(name="a", model=model, tools=[tool], tool_use_behavior="stop_on_first_tool"))
    assert (calls(captured.trace), captured.trace.status) == ([("hang_up", "ok", None)], "ok")


@pytest.mark.parametrize("handled", [True, False])
def test_a_tools_own_error_is_kept(model_for, run, handled):
    options = {} if handled else {"failure_error_function": None}
    tool = function_tool(lambda: 1 / 0, name_override="divide", **options)
    agent = Agent(name="a", model=model_for(Reply(calls=[Call("divide")]), Reply("Sorry.")))
    with suppress(agents.UserError), heeler.capture() as captured:
        run(agent.clone(tools=[tool]))
    assert captured.trace.tool_calls[0].error == "ZeroDivisionError: division by zero"
    assert captured.trace.status == ("ok" if handled else "error")


def test_a_run_that_raises_fails_even_if_its_caller_goes_on(model_for, run):
    with heeler.capture() as captured, pytest.raises(agents.ModelBehaviorError):
        run(Agent(name="a", model=model_for(Reply(calls=[Call("send_email")]))))
    assert calls(captured.trace) == [("send_email", "requested", None)]
    assert captured.trace.status == "error"


def test_a_guardrails_agent_is_not_the_conversation(model_for, run):
    judge = Agent(name="judge", model=model_for(Reply("Fine.")))

    @agents.output_guardrail
    async def review(context, agent, output):
        await agents.Runner.run(judge, "Is it fine?")
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)

    with heeler.capture() as captured:
        run(Agent(name="a", model=model_for(Reply("Hello")), output_guardrails=[review]))
    trace = captured.trace
    assert [message.content for message in trace.messages] == ["Go", "Hello"]
    assert (trace.output, trace.input_tokens) == ("Hello", 200)


def test_a_tripped_guardrail_fails_the_run(model_for, run):
    trip = agents.input_guardrail(lambda *_: agents.GuardrailFunctionOutput(None, True))
    with heeler.capture() as captured, pytest.raises(agents.InputGuardrailTripwireTriggered):
        run(Agent(name="a", model=model_for(Reply("Hello")), input_guardrails=[trip]))
    [guardrail] = [span for span in captured.trace.spans if span.kind == "guardrail"]
    assert (captured.trace.status, guardrail.attributes) == ("error", {"triggered": True})


def test_a_call_that_a_guardrail_refuses_is_denied(model_for, run):
    tool = function_tool(book)
    refusal = agents.ToolGuardrailFunctionOutput.reject_content("No.")
    tool.tool_input_guardrails = [agents.ToolInputGuardrail(lambda data: refusal)]
    with heeler.capture() as captured:
        run(
            Agent(name="a", model=model_for(Reply(calls=[Call("book")]), Reply("No")), tools=[tool])
        )
    assert calls(captured.trace) == [("book", "denied", False)]


def pause_and_resume(run, agent, approve):
    with heeler.capture() as whole:
        with heeler.capture() as first:
            result = run(agent)
        state = result.to_state()
        (state.approve if approve else state.reject)(result.interruptions[0])
        state = asyncio.run(agents.RunState.from_string(agent, state.to_string()))
        with heeler.capture() as second:
            run(agent, state)
    assert first.trace.status == "paused"
    joined = heeler.join([first.trace, second.trace])
    assert (calls(joined), joined.status, joined.output) == (calls(whole.trace), "ok", "Done.")
    assert "steps" not in joined.gaps
    return calls(first.trace), calls(second.trace), calls(joined)


DECISIONS = pytest.mark.parametrize(("approve", "status"), [(True, "ok"), (False, "denied")])


@needs_approvals
@DECISIONS
def test_an_approval_across_two_captures(model_for, run, approve, status):
    model = model_for(Reply(calls=[Call("book")]), Reply("Done."))
    agent = Agent(name="a", model=model, tools=[function_tool(book, needs_approval=True)])
    assert pause_and_resume(run, agent, approve) == (
        [("book", "pending", None)],
        [("book", "ok", True)] * approve,
        [("book", status, approve)],
    )


@needs_approvals
@DECISIONS
def test_an_approval_inside_a_sub_agent(model_for, run, approve, status):
    inner = Agent(name="clerk", model=model_for(Reply(calls=[Call("book")]), Reply("Inner.")))
    inner.tools.append(function_tool(book, needs_approval=True))
    model = model_for(Reply(calls=[Call("ask", {"input": "Book"})]), Reply("Done."))
    agent = Agent(name="boss", model=model, tools=[inner.as_tool("ask", "Ask the clerk.")])
    first, _, joined = pause_and_resume(run, agent, approve)
    assert first == [("ask", "pending", None), ("book", "pending", None)]
    assert joined == [("ask", "ok", None), ("book", status, approve)]


@needs_approvals
@DECISIONS
def test_an_approval_of_a_built_in_tool(model_for, run, approve, status):
    item = {"type": "shell_call", "id": "sh", "call_id": "c1", "action": {"commands": ["ls"]}}
    tool = agents.ShellTool(executor=lambda request: "a.txt", needs_approval=True)
    agent = Agent(name="a", model=model_for(Reply(items=[item]), Reply("Done.")), tools=[tool])
    first, _, joined = pause_and_resume(run, agent, approve)
    assert (first, joined) == ([("shell", "pending", None)], [("shell", status, approve)])


def test_a_hosted_tool_counts_once(model_for, run):
    found = [{"file_id": "f1", "text": "One bag."}]
    item = {"type": "file_search_call", "id": "fs", "queries": ["bags"], "results": found}
    model = model_for(Reply("One bag.", items=[item]))
    with heeler.capture() as captured:
        run(Agent(name="a", model=model, tools=[agents.FileSearchTool(["store"])]))
    assert calls(captured.trace) == [("file_search", "ok", None)]
    assert [document.id for document in captured.trace.documents] == ["f1"]


def test_a_sessions_history_is_not_counted_again(model_for, run):
    model = model_for(Reply(calls=[Call("book")]), Reply("Done."), Reply("Welcome."))
    agent = Agent(name="a", model=model, tools=[function_tool(book)])
    with closing(agents.SQLiteSession("chat-1")) as session:
        run(agent, session=session)
        with heeler.capture() as captured:
            run(agent, "Thanks", session=session)
    trace = captured.trace
    assert (trace.session_id, trace.input, trace.tool_calls) == ("chat-1", "Thanks", [])
    assert [call.name for call in trace.history] == ["book"]


def test_the_reader_of_a_stream_is_outside_the_run(model_for):
    async def read():
        result = agents.Runner.run_streamed(Agent(name="a", model=model_for(Reply("Hello"))), "Go")
        with heeler.span("render"):
            async for _ in result.stream_events():
                pass

    with heeler.capture() as captured:
        asyncio.run(read())
    trace = captured.trace
    assert [span.name for span in trace.spans if span.parent_id == trace.id] == ["a", "render"]


def test_a_stream_that_is_cancelled_is_not_ok(model_for):
    async def cancel():
        result = agents.Runner.run_streamed(Agent(name="a", model=model_for(Reply("Hello"))), "Go")
        result.cancel()

    with heeler.capture() as captured:
        asyncio.run(cancel())
    assert (captured.trace.status, captured.trace.output) == ("incomplete", None)
