"""Running a conformance task on Pydantic AI, in each way that an agent can be run."""

import asyncio
import functools
import inspect

import pydantic_ai
from openai import AsyncOpenAI, DefaultAsyncHttpxClient
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    NativeOutput,
    Tool,
)
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

VERSION = tuple(map(int, pydantic_ai.__version__.split(".")[:2]))


def client_at(url):
    http = DefaultAsyncHttpxClient(verify=False)  # plain HTTP, and certificates are slow to load
    return AsyncOpenAI(base_url=url, api_key="unused", max_retries=0, http_client=http)


def model_at(url, kind=OpenAIChatModel):
    return kind("gpt-4o-mini", provider=OpenAIProvider(openai_client=client_at(url)))


def run(agent, *args, **kwargs):
    return asyncio.run(agent.run(*args, **kwargs))


def _reporting_failure(tool):
    if inspect.iscoroutinefunction(tool):
        return tool

    @functools.wraps(tool)
    def call(**arguments):
        try:
            return tool(**arguments)
        except RuntimeError as error:
            raise ModelRetry(str(error)) from error

    return call


def agent_for(task, kind=OpenAIChatModel, **options):
    output = NativeOutput(task.output_type) if task.output_type else str
    return Agent(
        model_at(task.base_url, kind),
        instructions=task.system,
        output_type=[output, DeferredToolRequests] if task.approvals else output,
        tools=[
            Tool(_reporting_failure(tool), requires_approval=tool.__name__ in task.approvals)
            for tool in task.tools
        ],
        **options,
    )


def resumption(task, output, messages):
    """Return the arguments that resume a paused run, if the task has decisions for it."""
    if not isinstance(output, DeferredToolRequests) or None in task.approvals.values():
        return None
    approvals = {call.tool_call_id: task.approvals[call.tool_name] for call in output.approvals}
    return {
        "message_history": messages,
        "deferred_tool_results": DeferredToolResults(approvals=approvals),
    }


async def play(task, agent, **options):
    result = await agent.run(task.prompt, **options)
    if resume := resumption(task, result.output, result.all_messages()):
        result = await agent.run(**resume, **options)
    return result.output


async def with_run(task):
    return await play(task, agent_for(task))


async def with_event_handler(task):
    async def drain(context, events):
        async for _ in events:
            pass

    return await play(task, agent_for(task, OpenAIResponsesModel), event_stream_handler=drain)


async def with_run_stream(task):
    agent = agent_for(task)
    arguments = {"user_prompt": task.prompt}
    while arguments:
        async with agent.run_stream(**arguments) as stream:
            output = await stream.get_output()
        arguments = resumption(task, output, stream.all_messages())
    return output


def with_run_sync(task):
    agent = agent_for(task)
    if task.prompt == "Time?":  # the sub-agent: run_sync may not be called inside a tool
        return asyncio.run(play(task, agent))
    # run_sync leaves its thread's loop open, so give it one that is closed afterwards.
    with asyncio.Runner():
        result = agent.run_sync(task.prompt)
        if resume := resumption(task, result.output, result.all_messages()):
            result = agent.run_sync(**resume)
    return result.output
