"""Capture a tool loop that is marked with LangSmith's @traceable. It needs no key."""

import json

from langsmith import traceable
from langsmith.wrappers import wrap_openai
from openai import OpenAI

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI


@traceable(run_type="tool")
def get_weather(city: str) -> str:
    return f"Sunny in {city}"


@traceable
def agent(client: OpenAI, question: str) -> str:
    messages = [{"role": "user", "content": question}]
    while True:
        completion = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            result = get_weather(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


with ScriptedOpenAI() as model:
    url = model.script(Reply(calls=[Call("get_weather", {"city": "Porto"})]), Reply("It is sunny."))
    with (
        wrap_openai(OpenAI(base_url=url, api_key="unused")) as client,
        heeler.capture() as captured,
    ):
        agent(client, "What is the weather in Porto?")

heeler.assert_evaluates(captured.trace, [heeler.UsedTools(["get_weather"])])
print([call.name for call in captured.trace.tool_calls], captured.trace.output)
