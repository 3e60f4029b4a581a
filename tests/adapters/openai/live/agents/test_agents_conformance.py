"""The same scenarios through each API and each way of running, with tracing on and off."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import agents
import openai
import pydantic
import pytest

from heeler.testing import (
    SCENARIOS,
    check_cancellation,
    check_concurrency,
    check_harmless,
    check_misses,
    check_mocks,
    check_replay,
    check_scenario,
)
from helpers import recording

MODELS = {"chat": agents.OpenAIChatCompletionsModel, "responses": agents.OpenAIResponsesModel}
HAS_APPROVALS = hasattr(agents, "RunState")
ANSWERS_UNKNOWN_TOOLS = hasattr(agents.RunConfig, "tool_not_found_behavior")


class Choice(pydantic.BaseModel):
    """The SDK would wrap a dataclass in an object of its own."""

    flight: str
    eur: int


def client_for(task):
    http = openai.DefaultAsyncHttpxClient(verify=False)  # loading root certificates is slow
    return openai.AsyncOpenAI(
        base_url=task.base_url, api_key="unused", max_retries=0, http_client=http
    )


def agent_for(task, api, client):
    def tool(function):
        gated = {"needs_approval": True} if function.__name__ in task.approvals else {}
        return agents.function_tool(function, **gated)

    return agents.Agent(
        name="travel",
        instructions=task.system,
        model=MODELS[api](task.model, client),
        model_settings=agents.ModelSettings(include_usage=True),
        tools=list(map(tool, task.tools)),
        output_type=task.output_type and Choice,
    )


def config(**settings):
    if ANSWERS_UNKNOWN_TOOLS:
        settings["tool_not_found_behavior"] = "return_error_to_model"
    return agents.RunConfig(**settings)


def decided(result, task):
    """Return the state to resume with, if there is one."""
    waiting = getattr(result, "interruptions", ())
    if not waiting or task.approvals[waiting[0].name] is None:
        return None
    state = result.to_state()
    (state.approve if task.approvals[waiting[0].name] else state.reject)(waiting[0])
    return state


async def streamed(agent, given, **options):
    result = agents.Runner.run_streamed(agent, given, **options)
    async for _ in result.stream_events():
        pass
    return result


def async_driver(api, run, **settings):
    async def drive(task):
        async with client_for(task) as client:
            agent = agent_for(task, api, client)
            given = task.prompt
            while given:
                result = await run(agent, given, run_config=config(**settings))
                given = decided(result, task)
        return result.final_output

    return drive


def run_sync(task):
    """It gets a thread of its own, since a sub-agent starts inside a running loop."""

    def on_thread():
        with asyncio.Runner() as runner:
            runner.get_loop()
            client = client_for(task)
            agent = agent_for(task, "chat", client)
            given = task.prompt
            try:
                while given:
                    result = agents.Runner.run_sync(agent, given, run_config=config())
                    given = decided(result, task)
            finally:
                runner.run(client.close())
        return result.final_output

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(on_thread).result()


DRIVERS = {
    "responses": async_driver("responses", agents.Runner.run),
    "chat-streamed": async_driver("chat", streamed),
    "responses-streamed": async_driver("responses", streamed),
    "tracing-disabled": async_driver("chat", agents.Runner.run, tracing_disabled=True),
    "no-sensitive-data": async_driver("responses", streamed, trace_include_sensitive_data=False),
    "sync": run_sync,
}


def skip_if_unsupported(scenario):
    if scenario.approvals and not HAS_APPROVALS:
        pytest.skip("this version has no approvals")
    if scenario.name == "unknown_tool" and not ANSWERS_UNKNOWN_TOOLS:
        pytest.skip("this version always raises on an unknown tool")


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=repr)
@pytest.mark.parametrize("driver", DRIVERS)
def test_scenario(driver, scenario):
    skip_if_unsupported(scenario)
    trace = check_scenario(DRIVERS[driver], scenario)
    assert "tool_errors" not in trace.gaps
    if driver == "responses":
        recording.keep(trace, "openai-agents", scenario)


@pytest.mark.parametrize("driver", ["chat-streamed", "sync"])
def test_concurrent_captures_stay_apart(driver):
    check_concurrency(DRIVERS[driver])


@pytest.mark.parametrize("driver", ["responses", "chat-streamed"])
def test_capturing_is_harmless(driver):
    check_harmless(DRIVERS[driver])


@pytest.mark.parametrize("driver", ["responses", "chat-streamed"])
def test_cancellation(driver):
    if "streamed" in driver and agents.__version__.startswith("0.4."):
        pytest.skip("this version's stream swallows a cancellation")
    check_cancellation(DRIVERS[driver])


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=repr)
@pytest.mark.parametrize("driver", ["responses", "chat-streamed"])
def test_replay(driver, scenario):
    skip_if_unsupported(scenario)
    check_replay(DRIVERS[driver], scenario)


@pytest.mark.parametrize("driver", ["responses-streamed", "tracing-disabled", "sync"])
def test_replay_in_the_other_ways(driver):
    check_replay(DRIVERS[driver], SCENARIOS["standard"])


@pytest.mark.parametrize("check", [check_misses, check_mocks])
@pytest.mark.parametrize("driver", ["responses", "chat-streamed"])
def test_misses_and_mocks(driver, check):
    check(DRIVERS[driver])
