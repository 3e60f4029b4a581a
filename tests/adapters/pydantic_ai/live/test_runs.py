"""Models, streams, answers, and the hook's own faults."""

import asyncio
import json
import threading

import pytest
from pydantic_ai import Agent, ModelRetry, ToolOutput, WebSearchTool, direct
from pydantic_ai.messages import BinaryContent, ModelRequest, ModelResponse, TextPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

import heeler
from adapters.pydantic_ai.live.drivers import VERSION, model_at, run
from heeler.testing import SCENARIOS, Call, Reply, Tokens
from heeler_pydantic_ai import _live_models, _live_runs, _live_tools
from helpers.tool_loops import model_calls

Choice = SCENARIOS["structured"].output_type
CHOICE = {"flight": "FR8342", "eur": 89}
needs_version_2 = pytest.mark.skipif(VERSION < (2, 0), reason="added after 1.0")


def get_time() -> str:
    return "noon"


def streamed(agent, prompt):
    async def read():
        async with agent.run_stream(prompt) as stream:
            return await stream.get_output()

    return asyncio.run(read())


@pytest.mark.parametrize("call", [run, streamed])
@pytest.mark.parametrize(
    ("output_type", "sent", "answer"),
    [(Choice, CHOICE, CHOICE), (list[int], {"response": [1, 2]}, [1, 2])],
)
def test_an_output_tool_is_the_answer_and_no_call(server, call, output_type, sent, answer):
    url = server.script(Reply(calls=[Call("final_result", sent)]))
    with heeler.capture() as captured:
        call(Agent(model_at(url), output_type=output_type), "Choose.")
    trace = captured.trace
    assert (json.loads(trace.output), trace.tool_calls, trace.status) == (answer, [], "ok")
    assert trace.messages[-1].content == trace.output
    assert "steps" not in trace.gaps


def test_a_rejected_answer_is_neither_a_call_nor_the_answer(server):
    url = server.script(
        Reply(calls=[Call("choose", {"flight": "TP1357"})]), Reply(calls=[Call("choose", CHOICE)])
    )
    with heeler.capture() as captured:
        run(Agent(model_at(url), output_type=ToolOutput(Choice, name="choose")), "Choose.")
    trace = captured.trace
    assert (json.loads(trace.output), trace.tool_calls, trace.input_tokens) == (CHOICE, [], 200)
    assert "steps" not in trace.gaps


def test_the_answer_is_what_the_validators_return(server):
    agent = Agent(model_at(server.script(Reply("maybe"), Reply("yes"))))

    @agent.output_validator
    def definite(text: str) -> str:
        if text == "maybe":
            raise ModelRetry("Say yes or no.")
        return text.upper()

    with heeler.capture() as captured:
        run(agent, "Well?")
    trace = captured.trace
    assert (trace.input, trace.output, trace.tool_calls) == ("Well?", "YES", [])
    assert any("Say yes or no." in message.content for message in trace.messages)


@pytest.mark.parametrize("call", [run, streamed])
def test_a_fallback_is_one_failed_call_and_one_retry(server, call):
    broken = server.script(Reply(error=500))
    working = server.script(Reply("Hello."))
    with heeler.capture() as captured:
        call(Agent(FallbackModel(model_at(broken), model_at(working))), "Hi.")
    trace = captured.trace
    assert [span.status for span in model_calls(trace)] == ["error", "ok"]
    assert (trace.status, trace.num_retries, trace.input_tokens) == ("ok", 1, 100)


def test_a_stream_without_usage_has_unknown_tokens(server):
    with heeler.capture() as captured:
        streamed(Agent(model_at(server.script(Reply("Hello.", tokens=None)))), "Hi.")
    assert (captured.trace.output, captured.trace.total_tokens) == ("Hello.", None)
    assert "usage" in captured.trace.gaps


def test_a_model_call_made_while_reading_a_stream_is_its_own_call(server):
    agent = Agent(model_at(server.script(Reply("Hello."))))
    other = model_at(server.script(Reply("Aside.", tokens=Tokens(7, 1))))

    async def read():
        async with agent.run_stream("Hi.") as stream:
            await direct.model_request(other, [ModelRequest.user_text_prompt("Psst.")])
            return [text async for text in stream.stream_text(delta=True, debounce_by=None)]

    with heeler.capture() as captured:
        assert asyncio.run(read()) == ["Hel", "lo."]
    assert (len(model_calls(captured.trace)), captured.trace.input_tokens) == (2, 107)


def test_a_run_that_is_abandoned_is_incomplete(server):
    agent = Agent(model_at(server.script(Reply(calls=[Call("get_time")]))), tools=[get_time])

    async def stop_before_the_tools():
        async with agent.iter("Time?") as steps:
            async for node in steps:
                if Agent.is_call_tools_node(node):
                    break

    with heeler.capture() as captured:
        asyncio.run(stop_before_the_tools())
    trace = captured.trace
    assert (trace.status, [call.status for call in trace.tool_calls]) == (
        "incomplete",
        ["requested"],
    )


@needs_version_2
def test_streams_that_run_in_the_background(server):
    url = server.script(Reply(calls=[Call("get_time")]), Reply("Noon."))

    async def read_events():
        async with Agent(model_at(url), tools=[get_time]).run_stream_events("Time?") as events:
            return [event async for event in events]

    def read_sync():
        agent = Agent(model_at(url), tools=[get_time])
        with asyncio.Runner(), agent.run_stream_sync("Time?") as stream:
            stream.get_output()

    for read in (lambda: asyncio.run(read_events()), read_sync):
        with heeler.capture() as captured:
            read()
        trace = captured.trace
        assert (trace.output, len(trace.tool_calls), trace.input_tokens) == ("Noon.", 1, 200)
        assert (trace.status, trace.gaps.get("steps")) == ("ok", None)


@pytest.mark.parametrize("call", [run, streamed])
@pytest.mark.parametrize(("state", "status"), [("completed", "ok"), ("failed", "error")])
def test_a_provider_s_own_tool(server, call, state, status):
    action = {"type": "search", "query": "strikes"}
    search = {"type": "web_search_call", "id": "ws_1", "status": state, "action": action}
    url = server.script(Reply("No strikes.", items=[search]))
    offered = {"builtin_tools": [WebSearchTool()]} if VERSION < (1, 1) else {}
    with heeler.capture(adapters=["pydantic-ai"]) as captured:
        call(Agent(model_at(url, OpenAIResponsesModel), **offered), "Any strikes?")
    trace = captured.trace
    assert trace.output == "No strikes."
    if VERSION < (1, 1):  # which drops these items from the response
        assert "provider" in trace.gaps["steps"]
    else:
        [made] = trace.tool_calls
        assert (made.name, made.arguments["query"]) == ("web_search", "strikes")
        assert made.status == status


def test_history_is_evidence_and_is_not_counted(server):
    url = server.script(Reply(calls=[Call("get_time")]), Reply("Noon."), Reply("Welcome."))
    agent = Agent(model_at(url), tools=[get_time], system_prompt="Be brief.")
    earlier = run(agent, "Time?")
    with heeler.capture() as captured:
        run(agent, "Thanks.", message_history=earlier.all_messages())
    trace = captured.trace
    assert (trace.input, trace.tool_calls, trace.input_tokens) == ("Thanks.", [], 100)
    assert [(call.name, call.output) for call in trace.history] == [("get_time", "noon")]
    assert trace.messages[0].content == "Be brief."


def test_a_sub_agent_on_a_plain_thread_stays_inside_its_tool(server):
    inner = Agent(model_at(server.script(Reply("Noon."))))

    def ask() -> str:
        thread = threading.Thread(target=run, args=[inner, "Time?"])
        thread.start()
        thread.join()
        return "asked"

    url = server.script(Reply(calls=[Call("ask")]), Reply("Done."))
    with heeler.capture() as captured:
        run(Agent(model_at(url), tools=[ask]), "Go.")
    assert captured.trace.input_tokens == 300
    assert "Noon." not in [message.content for message in captured.trace.messages]


def test_a_handoff_by_output_function(server):
    specialist = Agent(model_at(server.script(Reply("Noon."))))

    async def hand_off(question: str) -> str:
        return (await specialist.run(question)).output

    url = server.script(Reply(calls=[Call("final_result", {"question": "Time?"})]))
    with heeler.capture() as captured:
        run(Agent(model_at(url), output_type=hand_off), "Go.")
    trace = captured.trace
    assert (trace.input, trace.output, trace.status) == ("Go.", "Noon.", "ok")
    assert (trace.tool_calls, trace.input_tokens) == ([], 200)


def test_files_are_left_out_of_the_prompt(server):
    picture = BinaryContent(b"\x89PNG" * 100, media_type="image/png")
    with heeler.capture() as captured:
        run(Agent(model_at(server.script(Reply("A cat.")))), ["What is this?", picture])
    assert [message.content for message in captured.trace.messages] == ["What is this?", "A cat."]


def test_a_model_class_defined_inside_the_capture(server):
    with heeler.capture() as captured:

        class Canned(OpenAIChatModel):
            async def request(self, messages, model_settings, model_request_parameters):
                return ModelResponse([TextPart("Canned.")])

        run(Agent(model_at(server.script(), Canned)), "Hi.")
    [call] = model_calls(captured.trace)
    assert call.output_messages[0].content == "Canned."


def test_an_agent_keeps_the_name_that_it_would_infer():
    async def names():
        planner, stepper = (Agent(FunctionModel(reply)) for _ in range(2))
        await planner.run("Hi.")
        async with stepper.iter("Hi.") as steps:
            async for _ in steps:
                pass
        return planner.name, stepper.name

    def reply(messages, info):
        return ModelResponse([TextPart("Hello.")])

    with heeler.capture() as captured:
        inferred = asyncio.run(names())
    assert inferred == ("planner", "stepper" if VERSION >= (2, 0) else None)
    assert captured.trace.name == "planner"


@needs_version_2
def test_the_conversation_id_is_the_session(server):
    with heeler.capture() as captured:
        run(Agent(model_at(server.script(Reply("Hello.")))), "Hi.", conversation_id="chat-7")
    assert captured.trace.session_id == "chat-7"


@pytest.mark.parametrize("call", [run, streamed])
@pytest.mark.parametrize(
    ("module", "function"),
    [
        (_live_models, "read_prompt"),
        (_live_models, "read_response"),
        (_live_tools, "_tool_call_in"),
        (_live_tools, "result_text"),
        (_live_runs, "_read_ending"),
    ],
)
def test_a_fault_in_the_hook_is_a_gap(server, monkeypatch, caplog, call, module, function):
    monkeypatch.setattr(module, function, lambda *_: 1 / 0)
    url = server.script(Reply(calls=[Call("get_time")]), Reply("Noon."))
    with heeler.capture() as captured:
        answer = call(Agent(model_at(url), tools=[get_time]), "Time?")
    assert getattr(answer, "output", answer) == "Noon."
    assert "ZeroDivisionError" in captured.trace.gaps["steps"]
    assert "the pydantic-ai hook failed" in caplog.text


def test_a_provider_s_tool_that_the_openai_hook_sees_too_counts_once(server):
    action = {"type": "search", "query": "strikes"}
    search = {"type": "web_search_call", "id": "ws_1", "action": action}
    url = server.script(Reply(calls=[Call("get_time")], items=[search]), Reply("No strikes."))
    with heeler.capture() as captured:
        run(Agent(model_at(url, OpenAIResponsesModel), tools=[get_time]), "Any strikes?")
    trace = captured.trace
    assert [call.name for call in trace.tool_calls] == ["web_search", "get_time"]
    assert (trace.input_tokens, trace.history, trace.gaps.get("steps")) == (200, [], None)


@needs_version_2
def test_a_stream_that_is_left_early_is_incomplete(server):
    async def read_a_little():
        async with Agent(model_at(server.script(Reply("Hello.")))).run_stream("Hi.") as stream:
            async for _ in stream.stream_text(delta=True, debounce_by=None):
                break
            await stream.cancel()

    with heeler.capture(adapters=["pydantic-ai"]) as captured:
        asyncio.run(read_a_little())
    assert (captured.trace.status, captured.trace.total_tokens) == ("incomplete", None)


@needs_version_2
def test_what_the_hook_cannot_follow_is_a_gap(server):
    class Compacting(OpenAIChatModel):
        async def compact_messages(self, request_context):
            return "compacted"

    url = server.script(Reply("Hello."))
    agent = Agent(model_at(url, Compacting))
    with heeler.capture() as captured:
        run(agent, "Hi.")
        assert asyncio.run(agent.model.compact_messages(None)) == "compacted"
        agent.realtime("openai:gpt-realtime")  # which connects only in a session
    assert "compacted" in captured.trace.gaps["usage"]
    assert "realtime" in captured.trace.gaps["steps"]
