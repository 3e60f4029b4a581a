"""One support agent on five real frameworks. Only the model and the tools' data are scripted."""

import asyncio
import json
from collections import defaultdict, deque

import agents
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import ToolErrorMiddleware
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_openai import ChatOpenAI
from llama_index.core import retrievers, schema
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import heeler

MODEL, SYSTEM, MOST_TURNS = "gpt-4o-mini", "You are a shop's support agent.", 40


def traced_by_hand(query, documents):
    with heeler.span("policies", kind="retrieval") as span:
        span.set_attribute("query", query)
        span.set_attribute("documents", documents)


def tools_of(plan, retrieve=traced_by_hand, wrap_error=lambda error: error):
    results = defaultdict(deque)
    for turn in plan.turns:
        if turn.result is not None:
            results[turn.tool].append(turn.result)

    def give(tool):
        if isinstance(result := results[tool].popleft(), Exception):
            raise wrap_error(result)
        return result if isinstance(result, str) else json.dumps(result)

    def find_customer(email: str) -> str:
        """Find a customer."""
        return give("find_customer")

    def get_order(order_id: str) -> str:
        """Look an order up."""
        return give("get_order")

    def refund_order(order_id: str, amount: int) -> str:
        """Refund an order."""
        return give("refund_order")

    def get_points(customer_id: str) -> str:
        """Count a customer's loyalty points."""
        return give("get_points")

    def track_return(customer_id: str) -> str:
        """Say where a returned parcel is."""
        return give("track_return")

    def send_email(to: str, body: str) -> str:
        """Send an email."""
        return give("send_email")

    def search_policies(query: str) -> str:
        """Search the shop's policies."""
        retrieve(query, documents := json.loads(give("search_policies")))
        return "\n".join(document["content"] for document in documents)

    return [
        find_customer, get_order, refund_order, get_points, track_return, send_email,
        search_policies,
    ]  # fmt: skip


def langgraph(plan, url):
    class Policies(BaseRetriever):
        found: list

        def _get_relevant_documents(self, query):
            return [Document(each["content"], id=each["id"]) for each in self.found]

    tools = tools_of(plan, lambda query, found: Policies(found=found).invoke(query))
    model = ChatOpenAI(model=MODEL, base_url=url, api_key="unused", max_retries=1)
    middleware = [ToolErrorMiddleware(lambda error, request: str(error))]
    agent = create_agent(model, tools, system_prompt=SYSTEM, middleware=middleware)
    agent.invoke({"messages": [{"role": "user", "content": plan.request}]})


def pydantic(plan, url):
    tools = tools_of(plan, wrap_error=lambda error: pydantic_ai.ModelRetry(str(error)))

    async def run():
        async with openai.AsyncOpenAI(base_url=url, api_key="unused") as client:
            model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))
            agent = pydantic_ai.Agent(model, instructions=SYSTEM, tools=tools, retries=8)
            await agent.run(plan.request)

    asyncio.run(run())


def llamaindex(plan, url):
    def retrieve(query, found):
        class Policies(retrievers.BaseRetriever):
            def _retrieve(self, query_bundle):
                nodes = (schema.TextNode(id_=each["id"], text=each["content"]) for each in found)
                return [schema.NodeWithScore(node=node) for node in nodes]

        Policies().retrieve(query)

    async def run():
        async with openai.AsyncOpenAI(base_url=url, api_key="unused") as client:
            model = OpenAI(MODEL, api_key="unused", async_openai_client=client, max_retries=0)
            tools = tools_of(plan, retrieve)
            agent = FunctionAgent(llm=model, tools=tools, system_prompt=SYSTEM, streaming=False)
            await agent.run(plan.request, max_iterations=MOST_TURNS)

    asyncio.run(run())


def openai_agents(plan, url):
    async def run():
        async with openai.AsyncOpenAI(base_url=url, api_key="unused") as client:
            model = agents.OpenAIChatCompletionsModel(MODEL, client)
            tools = list(map(agents.function_tool, tools_of(plan)))
            agent = agents.Agent("support", instructions=SYSTEM, model=model, tools=tools)
            config = agents.RunConfig(tool_not_found_behavior="return_error_to_model")
            await agents.Runner.run(agent, plan.request, max_turns=MOST_TURNS, run_config=config)

    asyncio.run(run())


def openai_sdk(plan, url):
    tools = {tool.__name__: tool for tool in tools_of(plan)}
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": plan.request}]
    with openai.OpenAI(base_url=url, api_key="unused") as client:
        while True:
            reply = (
                client.chat.completions.create(model=MODEL, messages=messages).choices[0].message
            )
            if not reply.tool_calls:
                return
            [call] = reply.tool_calls
            try:
                if call.function.name not in tools:
                    raise LookupError(f"there is no tool called {call.function.name}")
                result = tools[call.function.name](**json.loads(call.function.arguments))
            except Exception as error:
                result = f"Error: {error}"
            messages += [reply, {"role": "tool", "tool_call_id": call.id, "content": result}]


agents.set_trace_processors([])  # in place of the cloud exporter
FRAMEWORKS = (langgraph, pydantic, llamaindex, openai_agents, openai_sdk)
