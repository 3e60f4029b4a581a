"""A hand-written tool loop on the OpenAI SDK. The model is scripted, so it needs no key."""

import json

from openai import OpenAI

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": CITY}}]


def get_weather(city: str) -> str:
    return f"19 degrees in {city}"


def agent(client: OpenAI, question: str) -> str:
    messages = [{"role": "user", "content": question}]
    while True:
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            result = get_weather(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


with ScriptedOpenAI() as server:
    url = server.script(
        Reply(calls=[Call("get_weather", {"city": "Porto"})]), Reply("It is 19 degrees in Porto.")
    )
    with OpenAI(base_url=url, api_key="unused") as client, heeler.capture() as captured:
        agent(client, "How warm is Porto?")

heeler.assert_evaluates(captured.trace, [heeler.UsedTools(["get_weather"])])
print(captured.trace.output)
