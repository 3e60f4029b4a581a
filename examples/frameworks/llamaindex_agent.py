"""Test a LlamaIndex agent that looks things up. The model is scripted, so no key is needed.

pip install ".[llamaindex]" llama-index-llms-openai
"""

import asyncio

from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.schema import TextNode
from llama_index.core.tools import RetrieverTool
from llama_index.llms.openai import OpenAI

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI


async def main(url):
    policy = TextNode(id_="fares-2026", text="Every fare includes one bag.")
    index = VectorStoreIndex([policy], embed_model=MockEmbedding(embed_dim=8))
    agent = FunctionAgent(
        tools=[RetrieverTool.from_defaults(index.as_retriever(), name="search_policy")],
        llm=OpenAI(
            model="gpt-4o-mini",
            api_base=url,
            api_key="unused",
            additional_kwargs={"stream_options": {"include_usage": True}},
        ),
    )

    with heeler.capture() as captured:
        await agent.run(user_msg="How many bags can I take?")

    trace = captured.trace
    heeler.assert_evaluates(trace, [heeler.UsedTools(["search_policy"])])
    print(trace.output, [document.id for document in trace.documents], trace.total_tokens)


if __name__ == "__main__":
    with ScriptedOpenAI() as server:
        search = Call("search_policy", {"input": "baggage"})
        asyncio.run(main(server.script(Reply(calls=[search]), Reply("You can take one bag."))))
