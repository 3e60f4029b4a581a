"""A marked tool that is a plain SDK loop has its prompt tested, unless it does anything more."""

import asyncio
import json

import openai
import pytest

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI

SCHEMAS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
ran = []


@heeler.span("refund", kind="tool")
def refund(order):
    ran.append("refund")
    return {"refunded": order}


TOOLS = {"refund": refund}


def run_agent(client, system, question, tools=TOOLS, most_steps=5):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    for _ in range(most_steps):
        response = client.chat.completions.create(model="gpt-4o", messages=messages, tools=SCHEMAS)
        reply = response.choices[0].message
        messages.append(reply)
        if not reply.tool_calls:
            return reply.content
        for call in reply.tool_calls:
            try:
                result = tools[call.function.name](**json.loads(call.function.arguments))
            except Exception as error:
                result = f"{type(error).__name__}: {error}"
            messages += [{"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}]
    raise RuntimeError("too many steps")


def wrappers(url, prompt):
    client = openai.OpenAI(base_url=url, api_key="key")

    def shared_loop(question):
        return run_agent(client, prompt, question)

    async def streamed(question):
        text = ""
        async with openai.AsyncOpenAI(base_url=url, api_key="key") as own:
            messages = [{"role": "user", "content": f"{prompt} {question}"}]
            stream = await own.chat.completions.create(model="m", messages=messages, stream=True)
            async for chunk in stream:
                text += chunk.choices[0].delta.content or "" if chunk.choices else ""
        return text

    def with_an_effect(question):
        ran.append("email")
        return run_agent(client, prompt, question)

    def with_an_upload(question):
        if not question:
            client.files.create(file=b"", purpose="batch")
        return run_agent(client, prompt, question)

    return {each.__name__: each for each in (shared_loop, streamed, with_an_effect, with_an_upload)}


@pytest.mark.parametrize(
    ("way", "is_tested"),
    [
        ("shared_loop", True),
        ("streamed", True),
        ("with_an_effect", False),
        ("with_an_upload", False),
    ],
)
def test_a_loop_inside_a_tool(tmp_path, caplog, way, is_tested):
    steps = [] if way == "streamed" else [Reply(calls=[Call("refund", {"order": 7})])]

    def ask(mode, prompt="Be kind."):
        ran.clear()
        with heeler.cassette(tmp_path / "a.json", mode):
            answer = heeler.span("ask", kind="tool")(wrappers(url, prompt)[way])("Refund 7?")
            return asyncio.run(answer) if way == "streamed" else answer

    with ScriptedOpenAI() as server:
        url = server.script(*steps, Reply("Settled."))
        ask("record")
        assert ("not test that prompt" in caplog.text) != is_tested
        for mode in ("replay", "live-model"):
            assert (ask(mode), ran) == ("Settled.", [])
        if is_tested:
            with pytest.raises(heeler.HeelerError, match=r"(?s)inside ask.*Be rude"):
                ask("replay", "Be rude.")
