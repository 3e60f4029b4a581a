import asyncio
from functools import partial

import agents
import openai
import pytest

import heeler
from heeler.testing import ScriptedOpenAI


@pytest.fixture(autouse=True)
def _no_cloud_export():
    agents.set_trace_processors([])
    agents.set_tracing_disabled(False)


@pytest.fixture
def model_for():
    """Make a model that plays the given replies."""
    with ScriptedOpenAI() as server:

        def make(*replies, kind=agents.OpenAIResponsesModel):
            http = openai.DefaultAsyncHttpxClient(verify=False)
            url = server.script(*replies)
            client = openai.AsyncOpenAI(
                base_url=url, api_key="unused", max_retries=0, http_client=http
            )
            return kind("gpt-4o-mini", client)

        yield make


@pytest.fixture(params=["whole", "streamed"])
def run(request):
    """Run an agent to its end, in each of the two ways."""

    async def streamed(*args, **options):
        result = agents.Runner.run_streamed(*args, **options)
        async for _ in result.stream_events():
            pass
        return result

    start = agents.Runner.run if request.param == "whole" else streamed
    return lambda agent, given="Go", **options: asyncio.run(start(agent, given, **options))


@pytest.fixture
def tape(tmp_path):
    """Make a block of this test's cassette."""
    return partial(heeler.cassette, tmp_path / "cassette.json")
