"""Real agents that a limit or a filter cuts off, and ones that only look as if it had."""

import asyncio
from contextlib import suppress

import agents
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ToolCallLimitMiddleware,
)
from langchain_core.messages import messages_to_dict
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.prebuilt import create_react_agent
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI as LlamaOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import heeler as h
from heeler.testing import Call, Reply, ScriptedOpenAI
from heeler_toolkit._conformance import wire

MODEL = "gpt-4o-mini"
CASE = h.TestCase("a", [h.MaxToolCalls(50)], input="Go")
ASK = {"messages": [("user", "Go")]}
LOOKS = Reply(calls=[Call("look")])
agents.set_trace_processors([])


@pytest.fixture
def server(monkeypatch):
    """A reply whose text is ``ends:REASON`` has that finish reason."""
    chat, responses, *others = wire._ENDPOINTS

    def reason_of(reply):
        return (reply.text or "").partition("ends:")[2]

    def completion(reply, *more):
        body = chat.whole(reply, *more)
        if reason := reason_of(reply):
            body["choices"][0]["finish_reason"] = reason
        return body

    def response(reply, *more):
        body = responses.whole(reply, *more)
        if (reason := reason_of(reply)) not in ("", "stop"):
            details = {"reason": reason.replace("length", "max_output_tokens")}
            body |= {"status": "incomplete", "incomplete_details": details}
        return body

    changed = chat._replace(whole=completion), responses._replace(whole=response)
    monkeypatch.setattr(wire, "_ENDPOINTS", (*changed, *others))
    with ScriptedOpenAI() as scripted:
        yield scripted


def look() -> str:
    """Look."""
    return "seen"


def verdict(function):
    async def agent(message):
        returned = function()
        return await returned if hasattr(returned, "__await__") else returned

    [run] = h.run_suite([CASE], agent=agent).cases[0].results
    return run


def chat_model(url, **options):
    return ChatOpenAI(model=MODEL, base_url=url, api_key="unused", **options)


def llama(url, **options):
    llm = LlamaOpenAI(model=MODEL, api_base=url, api_key="unused")
    return FunctionAgent(llm=llm, tools=[look], **options)


def sdk_agent(url, model=agents.OpenAIResponsesModel):
    client = openai.AsyncOpenAI(base_url=url, api_key="unused")
    return agents.Agent("agent", model=model(MODEL, client), tools=[agents.function_tool(look)])


def pydantic_agent(url):
    provider = OpenAIProvider(base_url=url, api_key="unused")
    return pydantic_ai.Agent(OpenAIChatModel(MODEL, provider=provider), tools=[look])


async def sdk_streamed(url):
    result = agents.Runner.run_streamed(sdk_agent(url, agents.OpenAIChatCompletionsModel), "Go")
    async for _ in result.stream_events():
        pass


async def pydantic_streamed(url):
    async with pydantic_agent(url).run_stream("Go") as result:
        return await result.get_output()


FRAMEWORKS = {
    "langchain": lambda url: create_agent(chat_model(url), [look]).ainvoke(ASK),
    "langchain-streamed": lambda url: create_agent(chat_model(url, streaming=True), [look]).ainvoke(
        ASK
    ),
    "langchain-responses": lambda url: create_agent(
        chat_model(url, use_responses_api=True), [look]
    ).ainvoke(ASK),
    "llamaindex": lambda url: llama(url, streaming=False).run("Go"),
    "llamaindex-streamed": lambda url: llama(url).run("Go"),
    "pydantic-ai": lambda url: pydantic_agent(url).run("Go"),
    "pydantic-ai-streamed": pydantic_streamed,
    "agents-responses": lambda url: agents.Runner.run(sdk_agent(url), "Go"),
    "agents-chat": lambda url: agents.Runner.run(
        sdk_agent(url, agents.OpenAIChatCompletionsModel), "Go"
    ),
    "agents-streamed": sdk_streamed,
}


@pytest.mark.parametrize("reason", ["stop", "length", "content_filter"])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_last_reply_decides(server, framework, reason):
    url = server.script(LOOKS, Reply(f"It ends:{reason}"))
    run = verdict(lambda: FRAMEWORKS[framework](url))
    assert run.status == ("pass" if reason == "stop" else "fail"), run.problem
    assert reason == "stop" or "cut off" in run.problem or "incomplete" in run.problem


@pytest.mark.parametrize("framework", ["langchain", "llamaindex", "agents-chat"])
def test_an_earlier_reply_that_was_cut_off_does_not_count(server, framework):
    url = server.script(Reply("It ends:length", [Call("look")]), Reply("Done."))
    assert verdict(lambda: FRAMEWORKS[framework](url)).status == "pass"


def react(url, turns):
    return create_react_agent(chat_model(url), [look]).ainvoke(ASK, {"recursion_limit": 2 * turns})


def with_middleware(url, middleware):
    return create_agent(chat_model(url), [look], middleware=[middleware]).ainvoke(ASK)


async def apologises(url, turns):
    with h.span("support", kind="agent") as agent:
        with suppress(GraphRecursionError):
            await create_agent(chat_model(url), [look]).ainvoke(ASK, {"recursion_limit": 2 * turns})
        agent.set_output("Sorry.")


def with_handler(url, turns):
    handlers = {"max_turns": lambda _: "Sorry."}
    return agents.Runner.run(sdk_agent(url), "Go", max_turns=turns, error_handlers=handlers)


SILENT_LIMITS = {
    "react": react,
    "model-calls": lambda url, turns: with_middleware(
        url, ModelCallLimitMiddleware(run_limit=turns)
    ),
    "tool-calls": lambda url, turns: with_middleware(
        url, ToolCallLimitMiddleware(run_limit=turns - 1, exit_behavior="end")
    ),
    "caught": apologises,
    "handled": with_handler,
    "made-to-answer": lambda url, turns: llama(url, early_stopping_method="generate").run(
        "Go", max_iterations=turns + 1
    ),
}


@pytest.mark.parametrize("limit", SILENT_LIMITS)
def test_a_limit_on_turns_that_raises_nothing(server, limit):
    url = server.script(LOOKS, LOOKS, Reply("Done."))
    assert verdict(lambda: SILENT_LIMITS[limit](url, 9)).status == "pass"
    run = verdict(lambda: SILENT_LIMITS[limit](url, 2))
    assert (run.status, run.run_status) == ("fail", "incomplete"), run.problem
    assert "limit" in run.problem


@pytest.mark.parametrize("limit", ["react", "model-calls", "tool-calls"])
def test_the_same_limit_in_saved_messages(server, limit):
    url = server.script(LOOKS, LOOKS, Reply("Done."))
    for turns, passes in ((9, True), (2, False)):
        state = asyncio.run(SILENT_LIMITS[limit](url, turns))
        traces = h.convert(messages_to_dict(state["messages"]))
        assert h.run_suite([CASE], traces=traces).passed == passes


def test_a_run_that_waits_for_a_person_is_judged_by_its_checks(server):
    review = HumanInTheLoopMiddleware({"look": True})
    model = chat_model(server.script(LOOKS))
    agent = create_agent(model, [look], middleware=[review], checkpointer=InMemorySaver())
    run = verdict(lambda: agent.invoke(ASK, {"configurable": {"thread_id": "1"}}))
    assert (run.status, run.run_status) == ("pass", "paused")


@pytest.mark.parametrize(("wanted", "status"), [("Done.", "pass"), ("seen", "fail")])
def test_a_caller_may_stop_reading_once_it_has_the_answer(server, wanted, status):
    agent = create_agent(chat_model(server.script(LOOKS, Reply("Done."))), [look])

    def first_match():
        for state in agent.stream(ASK, stream_mode="values"):
            if state["messages"][-1].content == wanted:
                return wanted
        return None

    assert verdict(first_match).status == status


def plain_reply(url, **options):
    client = openai.OpenAI(base_url=url, api_key="unused")
    messages = [{"role": "user", "content": "Go"}]
    return client.chat.completions.create(model=MODEL, messages=messages, **options)


@pytest.mark.parametrize(
    ("first", "second", "status"), [("stop", "length", "pass"), ("length", "stop", "fail")]
)
def test_the_reply_that_is_returned_decides_and_not_a_later_one(server, first, second, status):
    def answers_then_classifies():
        answer = plain_reply(server.script(Reply(f"It ends:{first}")))
        plain_reply(server.script(Reply(f"safe ends:{second}")))
        return answer.choices[0].message.content

    assert verdict(answers_then_classifies).status == status


@pytest.mark.parametrize(("chunks", "status"), [(4, "pass"), (2, "fail")])
def test_a_stream_may_be_left_at_its_finish_reason_and_no_sooner(server, chunks, status):
    def reads():
        with plain_reply(server.script(Reply("Done.")), stream=True) as stream:
            return "".join(next(stream).choices[0].delta.content or "" for _ in range(chunks))

    assert verdict(reads).status == status
