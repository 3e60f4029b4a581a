"""A framework's record of a model call and the client's are one call, whichever the provider."""

import asyncio

import agents
import claude_agent_sdk
import litellm
import pydantic_ai
import pytest
import smolagents
import strands
from agents.extensions.models.litellm_model import LitellmModel
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_google_genai import ChatGoogleGenerativeAI
from langgraph_sdk import get_sync_client
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.bedrock import BedrockProvider
from pydantic_ai.providers.google import GoogleProvider
from requests import post

import heeler
from heeler.testing import Call, Reply, Tokens
from helpers.canned_server import ASK, EVENTS
from helpers.tool_loops import model_calls

CLAUDE = "claude-haiku-4-5"
GEMINI = "gemini-2.5-flash"
NOVA = "us.amazon.nova-lite-v1:0"
QUESTION = "A seat, please."
ANSWER = "You have seat 2."
SCRIPT = [
    Reply("One moment.", [Call("book", {"seat": 1}), Call("book", {"seat": 2})]),
    Reply(calls=[Call("book", {"seat": 3})], tokens=Tokens(200, 10, cached=128)),
    Reply(ANSWER),
]
agents.set_trace_processors([])
litellm.telemetry = False


def book(seat: int) -> str:
    """Book a seat.

    Args:
        seat: Its number.
    """
    return f"Booked {seat}"


def langchain(model_at):
    def run(url, streamed):
        agent = create_agent(model_at(url), [book])
        given = {"messages": [("user", QUESTION)]}

        async def stream():
            return [chunk async for chunk in agent.astream(given, stream_mode="messages")]

        if streamed:
            asyncio.run(stream())
        else:
            agent.invoke(given)

    return run


def pydantic(model_at):
    async def run(url, streamed):
        async def watch(context, events):
            async for _ in events:
                pass

        agent = pydantic_ai.Agent(model_at(url), tools=[book])
        await agent.run(QUESTION, event_stream_handler=watch if streamed else None)

    return lambda url, streamed: asyncio.run(run(url, streamed))


def agents_over_litellm(url, streamed):
    async def run():
        model = LitellmModel(f"anthropic/{CLAUDE}", url, "unused")
        agent = agents.Agent("agent", model=model, tools=[agents.function_tool(book)])
        if not streamed:
            return await agents.Runner.run(agent, QUESTION)
        return [e async for e in agents.Runner.run_streamed(agent, QUESTION).stream_events()]

    asyncio.run(run())


def with_strands(url, streamed):
    model = strands.models.BedrockModel(model_id=NOVA, endpoint_url=url, streaming=streamed)
    strands.Agent(model, tools=[strands.tool(book)], callback_handler=None)(QUESTION)


AGENTS = {
    "langchain-anthropic": langchain(
        lambda url: ChatAnthropic(model=CLAUDE, base_url=url, api_key="unused")
    ),
    "langchain-gemini": langchain(
        lambda url: ChatGoogleGenerativeAI(model=GEMINI, base_url=url, api_key="unused")
    ),
    "langchain-bedrock": langchain(lambda url: ChatBedrockConverse(model=NOVA, base_url=url)),
    "pydantic-anthropic": pydantic(
        lambda url: AnthropicModel(CLAUDE, provider=AnthropicProvider(base_url=url, api_key="k"))
    ),
    "pydantic-gemini": pydantic(
        lambda url: GoogleModel(GEMINI, provider=GoogleProvider(base_url=url, api_key="k"))
    ),
    "pydantic-bedrock": pydantic(
        lambda url: BedrockConverseModel(NOVA, provider=BedrockProvider(base_url=url))
    ),
    "agents-litellm": agents_over_litellm,
    "strands": with_strands,
}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", AGENTS)
def test_each_call_counts_once(server, name, streamed):
    # The Agents SDK replays parallel calls to Claude as two replies, which the server counts.
    script = [SCRIPT[0], None, *SCRIPT[1:]] if name == "agents-litellm" else SCRIPT
    with heeler.capture() as captured:
        AGENTS[name](server.script(*script), streamed)
    trace = captured.trace
    assert (trace.input, trace.output, trace.status) == (QUESTION, ANSWER, "ok")
    assert sorted((c.iteration, c.arguments["seat"], c.output) for c in trace.tool_calls) == [
        (0, 1, "Booked 1"),
        (0, 2, "Booked 2"),
        (1, 3, "Booked 3"),
    ]
    said = [m.content for m in trace.messages if m.role in ("user", "assistant") and m.content]
    assert said == [QUESTION, "One moment.", ANSWER]
    assert (len(model_calls(trace)), trace.total_tokens, trace.tools_offered) == (3, 430, ["book"])
    assert set(trace.gaps) <= {"cost", "tool_errors"}
    assert heeler.UnderCostLimit(0.01).score(trace).passed


def test_smolagents_which_has_no_hook(server):
    replies = [Reply(calls=[Call("book", {"seat": 2})])]
    url = server.script(*replies, Reply(calls=[Call("final_answer", {"answer": ANSWER})]))
    model = smolagents.OpenAIModel("gpt-4o-mini", api_base=url, api_key="unused")
    with heeler.capture() as captured:
        smolagents.ToolCallingAgent([smolagents.tool(book)], model, verbosity_level=-1).run(
            QUESTION
        )
    assert (captured.trace.tool_calls[0].name, captured.trace.total_tokens) == ("book", 220)
    assert heeler.AvoidedTools(["book"]).score(captured.trace).status == "fail"


def test_a_protocol_that_only_the_framework_reads_is_no_gap(canned):
    class Cohere(BaseChatModel):
        _llm_type = "cohere"

        def _generate(self, messages, stop=None, run_manager=None):
            text = post(f"{url}/v2/chat", json=ASK).json()["message"]["content"][0]["text"]
            return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])

    url = canned.then({"finish_reason": "COMPLETE", "message": {"content": [{"text": "Hello"}]}})
    with heeler.capture() as captured:
        Cohere().invoke("Hi")
    trace = captured.trace
    assert (trace.output, len(model_calls(trace)), "steps" in trace.gaps) == ("Hello", 1, False)


def test_a_graph_on_a_langgraph_server_is_a_gap(canned):
    url = canned.then(b'event: values\ndata: {"messages": []}\n\n', EVENTS)
    with heeler.capture(adapters=["http"]) as captured:
        list(get_sync_client(url=url, api_key="unused").runs.stream(None, "agent", input={}))
    assert "out of sight" in captured.trace.gaps["steps"]


async def ask_claude_code(folder):
    options = claude_agent_sdk.ClaudeAgentOptions(cli_path=folder / "no such program")
    return [message async for message in claude_agent_sdk.query(prompt="Hi", options=options)]


def test_a_replay_stops_the_claude_agent_sdk_before_its_program_starts(tmp_path):
    with heeler.cassette(tmp_path / "tape.json", "record"):
        pass
    # Had the SDK looked for its program, it would have raised an error of its own.
    with (
        pytest.raises(heeler.HeelerError, match="Claude Agent SDK was stopped"),
        heeler.cassette(tmp_path / "tape.json"),
        pytest.raises(heeler.HeelerError),
    ):
        asyncio.run(ask_claude_code(tmp_path))


def test_the_claude_agent_sdk_is_a_gap(tmp_path):
    with heeler.capture() as captured, pytest.raises(claude_agent_sdk.ClaudeSDKError):
        asyncio.run(ask_claude_code(tmp_path))
    assert "Claude Agent SDK" in captured.trace.gaps["steps"]
