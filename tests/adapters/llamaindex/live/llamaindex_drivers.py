"""LlamaIndex's real agents and OpenAI client, set up for a scripted server."""

import asyncio
import ssl
from contextlib import suppress
from importlib.metadata import version

from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from llama_index.llms.openai import OpenAI
from openai import DefaultAsyncHttpxClient, DefaultHttpxClient
from pydantic import TypeAdapter
from workflows.errors import WorkflowCancelledByUser

import heeler

OLD = version("llama-index-core").startswith("0.13")
# Otherwise each client loads every certificate, which takes longer than its run.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def model(url, *, usage=True, kind=OpenAI, **extra):
    if usage and kind is OpenAI:
        extra["stream_options"] = {"include_usage": True}
    return kind(
        model="gpt-4o-mini",
        api_base=url,
        api_key="unused",
        max_retries=0,
        additional_kwargs=extra,
        http_client=DefaultHttpxClient(verify=_TLS),
        async_http_client=DefaultAsyncHttpxClient(verify=_TLS),
    )


def gated(tool):
    """Wrap a tool that takes a flight, so that it waits for a person's yes."""

    async def ask_first(ctx: Context, flight: str) -> str:
        reply = await ctx.wait_for_event(
            HumanResponseEvent, waiter_id=flight, waiter_event=InputRequiredEvent(prefix=flight)
        )
        heeler.record_approval(tool.__name__, reply.response == "yes")
        if reply.response != "yes":
            raise PermissionError("The user declined.")
        return tool(flight)

    return FunctionTool.from_defaults(ask_first, name=tool.__name__, description=tool.__doc__)


def agent_for(task, **options):
    extra = {}
    if task.output_type:
        schema = {"name": "answer", "schema": TypeAdapter(task.output_type).json_schema()}
        extra["response_format"] = {"type": "json_schema", "json_schema": schema}
    tools = [gated(tool) if tool.__name__ in task.approvals else tool for tool in task.tools]
    llm = model(task.base_url, **extra)
    return FunctionAgent(tools=tools, llm=llm, system_prompt=task.system, **options)


async def put_away(handler):
    """Stop a run that waits, and return what it can be resumed from."""
    state = handler.ctx.to_dict()
    await handler.cancel_run()
    with suppress(WorkflowCancelledByUser):
        await handler
    return state


async def converse(handler, approvals):
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            [decision] = approvals.values()
            if decision is None:
                await put_away(handler)
                return None
            handler.ctx.send_event(HumanResponseEvent(response="yes" if decision else "no"))
    return str(await handler)


async def streamed(task):
    return await converse(agent_for(task).run(user_msg=task.prompt), task.approvals)


async def unstreamed(task):
    handler = agent_for(task, streaming=False).run(user_msg=task.prompt)
    return await converse(handler, task.approvals) if task.approvals else str(await handler)


async def in_a_team(task):
    team = AgentWorkflow(agents=[agent_for(task)])
    return await converse(team.run(user_msg=task.prompt), task.approvals)


def blocking(task):
    return asyncio.run(unstreamed(task))


def run(workflow, **request):
    async def main():
        return await workflow.run(**request)

    return asyncio.run(main())


def of_kind(trace, kind):
    return [span for span in trace.spans if span.kind == kind]


def calls(trace):
    return [(call.name, call.arguments, call.status) for call in trace.tool_calls]


def get_time() -> str:
    """Return the current time."""
    return "09:26"


def book(flight: str) -> str:
    """Book a flight."""
    return f"Booked {flight}"
