import asyncio
import json

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ReActAgent, ToolCallResult
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import ChatMemoryBuffer, Memory
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from llama_index.llms.openai import OpenAIResponses
from llamaindex_drivers import OLD, book, calls, gated, get_time, model, of_kind, put_away, run
from pydantic import BaseModel
from workflows.errors import WorkflowRuntimeError

import heeler
from heeler.testing import Call, Reply, Tokens

BOOK = Call("book", {"flight": "FR1"})


class Choice(BaseModel):
    flight: str


def captured_run(agent, adapters=None, **request):
    with heeler.capture(adapters=adapters) as captured:
        run(agent, **{"user_msg": "Go."} | request)
    return captured.trace


def test_a_stream_without_usage_says_how_to_get_it(server, adapters):
    llm = model(server.script(Reply(calls=[Call("get_time")]), Reply("Done.")), usage=False)
    trace = captured_run(FunctionAgent(tools=[get_time], llm=llm), adapters)
    assert (trace.output, trace.total_tokens) == ("Done.", None)
    assert "include" in trace.gaps["usage"]
    assert [span.finish_reason for span in of_kind(trace, "llm")] == ["tool_calls", "stop"]


@pytest.mark.parametrize("streaming", [True, False])
def test_responses_gives_usage_and_the_providers_own_calls(server, adapters, streaming):
    action = {"type": "search", "query": "strikes"}
    search = {"type": "web_search_call", "id": "ws_1", "action": action}
    url = server.script(
        Reply(calls=[Call("get_time")], tokens=Tokens(200, 20, cached=128, reasoning=8)),
        Reply("None today.", items=[search]),
    )
    llm = model(url, kind=OpenAIResponses)
    with heeler.capture(adapters=adapters) as captured:
        answer = run(FunctionAgent(tools=[get_time], llm=llm, streaming=streaming), user_msg="Go.")
    trace = captured.trace
    assert [(c.name, c.status, c.iteration) for c in trace.tool_calls] == [
        ("get_time", "ok", 0),
        ("web_search", "ok", 1),
    ]
    assert trace.tool_calls[1].arguments["query"] == "strikes"
    assert (trace.input_tokens, trace.output_tokens) == (300, 30)
    first, last = of_kind(trace, "llm")
    assert last.output_messages[-1].content == "None today."
    assert trace.output == str(answer) == ("" if OLD else "None today.")
    assert (first.usage.cache_read_tokens, first.usage.reasoning_tokens) == (128, 8)
    assert first.response_id == "resp_1"


def test_react_observations_are_tool_results_and_not_the_users_words(server, adapters):
    url = server.script(
        Reply("Thought: I need the time.\nAction: get_time\nAction Input: {}"),
        Reply('Thought: Now book.\nAction: book\nAction Input: {"flight": "FR1"}'),
        Reply('Thought: And mail.\nAction: mail\nAction Input: {"to": "me"}'),
        Reply("Thought: I can answer.\nAnswer: Booked."),
    )
    trace = captured_run(ReActAgent(tools=[get_time, book], llm=model(url)), adapters)
    assert calls(trace) == [
        ("get_time", {}, "ok"),
        ("book", {"flight": "FR1"}, "ok"),
        ("mail", {"to": "me"}, "error"),
    ]
    assert [call.iteration for call in trace.tool_calls] == [0, 1, 2]
    roles = [message.role for message in trace.messages]
    assert roles == ["system", "user", *["assistant", "tool"] * 3, "assistant"]
    assert (trace.input, trace.output, trace.input_tokens) == ("Go.", "Booked.", 400)
    assert trace.gaps.keys() == {"cost"}


def test_a_handoff_is_one_run_with_a_span_for_each_agent(server, adapters):
    handoff = Call("handoff", {"to_agent": "booker", "reason": "a booking"})
    url = server.script(Reply(calls=[handoff]), Reply(calls=[BOOK]), Reply("Booked."))
    agents = [
        FunctionAgent(name=name, description=name, system_prompt=name, tools=tools, llm=model(url))
        for name, tools in [("triage", []), ("booker", [book])]
    ]
    trace = captured_run(AgentWorkflow(agents=agents, root_agent="triage"), adapters)
    assert calls(trace) == [("handoff", handoff.arguments, "ok"), ("book", BOOK.arguments, "ok")]
    names = [span.name for span in of_kind(trace, "agent")]
    assert names == ["AgentWorkflow", "triage", "booker", "booker"]
    assert (trace.status, trace.output, trace.input_tokens) == ("ok", "Booked.", 300)
    assert trace.gaps.keys() == {"cost"}


def test_a_direct_return_is_the_answer(server):
    tool = FunctionTool.from_defaults(book, return_direct=True)
    trace = captured_run(FunctionAgent(tools=[tool], llm=model(server.script(Reply(calls=[BOOK])))))
    assert (trace.status, trace.output) == ("ok", "Booked FR1")


def test_output_cls_is_the_answer_and_its_extra_model_call_counts(server, adapters):
    llm = model(server.script(Reply('{"flight": "FR1"}')))
    if not hasattr(llm, "_should_use_structure_outputs"):
        pytest.skip("this client has structured output only by tool")
    trace = captured_run(FunctionAgent(llm=llm, output_cls=Choice), adapters)
    assert (trace.input, json.loads(trace.output)) == ("Go.", {"flight": "FR1"})
    assert (len(of_kind(trace, "llm")), trace.input_tokens) == (len(server.requests), 200)


def test_history_is_not_counted_and_memory_names_the_session(server):
    url = server.script(Reply(calls=[BOOK]), Reply("Booked."), Reply("You are welcome."))
    memory = Memory.from_defaults(session_id="trip-7")

    async def two_turns():
        agent = FunctionAgent(tools=[book], llm=model(url))
        await agent.run(user_msg="Book it.", memory=memory)
        with heeler.capture() as captured:
            await agent.run(user_msg=ChatMessage(content="Thanks."), memory=memory)
        return captured.trace

    trace = asyncio.run(two_turns())
    assert (trace.session_id, trace.input, trace.tool_calls) == ("trip-7", "Thanks.", [])
    assert [call.name for call in trace.history] == ["book"]


def test_an_agent_that_raises_has_failed_even_if_its_caller_carries_on(server):
    llm = model(server.script(*[Reply(calls=[Call("get_time")])] * 2))
    with heeler.capture() as captured, pytest.raises(WorkflowRuntimeError):
        run(FunctionAgent(tools=[get_time], llm=llm), user_msg="Go.", max_iterations=2)
    assert captured.trace.status == "error"
    assert "Max iterations" in captured.trace.error
    assert [call.status for call in captured.trace.tool_calls] == ["ok", "requested"]


def test_cancel_run_is_a_failure_and_not_a_pause(server):
    async def main():
        reached = asyncio.Event()

        async def book(flight: str) -> str:
            """Book a flight."""
            reached.set()
            await asyncio.Event().wait()

        agent = FunctionAgent(tools=[book], llm=model(server.script(Reply(calls=[BOOK]))))
        with heeler.capture() as captured:
            handler = agent.run(user_msg="Go.")
            await reached.wait()
            await put_away(handler)
        return captured.trace

    trace = asyncio.run(main())
    assert (trace.status, [call.status for call in trace.tool_calls]) == ("error", ["error"])


async def until_asked(handler):
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            return handler
    raise AssertionError("the agent never asked")


@pytest.mark.parametrize(("reply", "status"), [("yes", "ok"), ("no", "denied")])
def test_a_pause_and_its_resumption_join_into_one_call(server, adapters, reply, status):
    async def main():
        url = server.script(Reply(calls=[BOOK]), Reply("Done."))
        agent = FunctionAgent(tools=[gated(book)], llm=model(url))
        memory = ChatMemoryBuffer.from_defaults()
        with heeler.capture(adapters=adapters) as first:
            state = await put_away(await until_asked(agent.run(user_msg="Go.", memory=memory)))
        with heeler.capture(adapters=adapters) as second:
            handler = agent.run(ctx=Context.from_dict(agent, state))
            await handler.ctx.store.set("memory", memory)  # a saved context leaves it out
            handler.ctx.send_event(HumanResponseEvent(response=reply))
            await handler
        return first.trace, second.trace

    first, second = asyncio.run(main())
    assert (first.status, calls(first)) == ("paused", [("book", BOOK.arguments, "pending")])
    joined = heeler.join([first, second])
    assert calls(joined) == [("book", BOOK.arguments, status)]
    assert joined.tool_calls[0].approved is (reply == "yes")
    assert (joined.status, joined.input, joined.output) == ("ok", "Go.", "Done.")
    assert (joined.input_tokens, joined.gaps.keys()) == (200, {"cost"})


def test_a_capture_may_end_while_the_run_waits(server):
    async def main():
        agent = FunctionAgent(tools=[gated(book)], llm=model(server.script(Reply(calls=[BOOK]))))
        with heeler.capture() as captured:
            handler = await until_asked(agent.run(user_msg="Go."))
        await put_away(handler)
        return captured.trace

    trace = asyncio.run(main())
    if OLD:  # the wait shows only once the run is cancelled
        assert (trace.status, "steps" in trace.gaps) == ("incomplete", True)
    else:
        assert (trace.status, "steps" in trace.gaps) == ("paused", False)
        assert trace.tool_calls[0].status == "pending"


def test_runs_started_together_are_siblings(server):
    async def main():
        agent = FunctionAgent(llm=model(server.script(Reply("Hello."))))
        with heeler.capture() as captured:
            await asyncio.gather(agent.run(user_msg="One"), agent.run(user_msg="Two"))
        return captured.trace

    trace = asyncio.run(main())
    assert [(s.input, s.parent_id) for s in of_kind(trace, "agent")] == [
        ("One", trace.id),
        ("Two", trace.id),
    ]


def test_a_call_that_waits_keeps_the_run_paused_while_its_neighbour_ends(server):
    async def main():
        url = server.script(Reply(calls=[BOOK, Call("get_time")]))
        agent = FunctionAgent(tools=[gated(book), get_time], llm=model(url))
        with heeler.capture() as captured:
            handler = agent.run(user_msg="Go.")
            awaited = {InputRequiredEvent, ToolCallResult}
            async for event in handler.stream_events():
                if not (awaited := awaited - {type(event)}):
                    break
            await put_away(handler)
        return captured.trace

    trace = asyncio.run(main())
    assert (trace.status, [c.status for c in trace.tool_calls]) == ("paused", ["pending", "ok"])
    assert "steps" not in trace.gaps


def test_resuming_a_live_run_in_a_later_capture_is_reported(server):
    async def main():
        url = server.script(Reply(calls=[BOOK]), Reply("Done."))
        with heeler.capture():
            agent = FunctionAgent(tools=[gated(book)], llm=model(url))
            handler = await until_asked(agent.run(user_msg="Go."))
        with heeler.capture() as second:
            handler.ctx.send_event(HumanResponseEvent(response="yes"))
            assert str(await handler) == "Done."
        return second.trace

    assert "steps" in asyncio.run(main()).gaps
