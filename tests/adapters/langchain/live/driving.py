"""Real LangChain agents on a scripted server."""

import uuid
from importlib.metadata import version

import openai
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

OLDEST = version("langchain") == "1.0.0"
ASK = {"messages": [("user", "Book it.")]}


def chat(url, model="gpt-4o-mini", **options):
    # LangChain shares one async client between event loops. Plain HTTP needs no certificates,
    # which are slow to load.
    return ChatOpenAI(
        base_url=url,
        api_key="unused",
        model=model,
        max_retries=0,
        http_client=openai.DefaultHttpxClient(verify=False),
        http_async_client=openai.DefaultAsyncHttpxClient(verify=False),
        **options,
    )


def thread(**more):
    return {"configurable": {"thread_id": uuid.uuid4().hex}, **more}


def decide(*decisions):
    decisions = [{"type": d} if isinstance(d, str) else d for d in decisions]
    return Command(resume={"decisions": decisions})


def calls(trace):
    return [(call.name, call.status) for call in trace.tool_calls]


def book(flight: str) -> str:
    """Book a flight."""
    return f"Booked {flight}"


def get_time() -> str:
    """Return the current time."""
    return "noon"


class ReportErrors(AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        try:
            return handler(request)
        except GraphBubbleUp:
            raise
        except Exception as error:
            return ToolMessage(str(error), tool_call_id=request.tool_call["id"], status="error")

    async def awrap_tool_call(self, request, handler):
        try:
            return await handler(request)
        except GraphBubbleUp:
            raise
        except Exception as error:
            return ToolMessage(str(error), tool_call_id=request.tool_call["id"], status="error")


def prepare(task, **options):
    """Return a task's agent, the inputs to give it one after another, and its config."""
    review = HumanInTheLoopMiddleware(dict.fromkeys(task.approvals, True))
    agent = create_agent(
        chat(task.base_url, task.model, **options),
        task.tools,
        system_prompt=task.system,
        middleware=[ReportErrors(), review] if task.approvals else [ReportErrors()],
        response_format=task.output_type and ProviderStrategy(task.output_type),
        checkpointer=InMemorySaver() if task.approvals else None,
    )
    decided = [decision for decision in task.approvals.values() if decision is not None]
    resumptions = [decide("approve" if decision else "reject") for decision in decided]
    inputs = [{"messages": [{"role": "user", "content": task.prompt}]}, *resumptions]
    return agent, inputs, thread() if task.approvals else {}


def invoke(task, callbacks=None, **options):
    agent, inputs, config = prepare(task, **options)
    config |= {"callbacks": callbacks} if callbacks else {}
    return [agent.invoke(given, config) for given in inputs][-1]["messages"][-1].text


async def ainvoke(task, callbacks=None):
    agent, inputs, config = prepare(task)
    config |= {"callbacks": callbacks} if callbacks else {}
    return [await agent.ainvoke(given, config) for given in inputs][-1]["messages"][-1].text


def stream(task):
    agent, inputs, config = prepare(task, stream_usage=True)
    return [
        chunk.text
        for given in inputs
        for chunk, _ in agent.stream(given, config, stream_mode="messages")
        if chunk.type != "tool"
    ]


async def astream_responses(task):
    agent, inputs, config = prepare(task, use_responses_api=True)
    text = ""
    for given in inputs:
        async for event in agent.astream_events(given, config):
            if event["event"] == "on_chat_model_end":
                text = event["data"]["output"].text
    return text
