"""Tool loops written as a LangSmith user would write them, to drive the conformance checks."""

import asyncio
import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import openai
from langsmith import traceable
from langsmith.wrappers import wrap_openai
from pydantic import TypeAdapter

import heeler
from heeler.plugin import PENDING

_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # else each client loads every certificate
_USAGE = {"stream": True, "stream_options": {"include_usage": True}}


def client_for(url):
    http = openai.DefaultHttpxClient(verify=_TLS)
    return wrap_openai(openai.OpenAI(base_url=url, api_key="-", max_retries=0, http_client=http))


def async_client_for(url):
    http = openai.DefaultAsyncHttpxClient(verify=_TLS)
    client = openai.AsyncOpenAI(base_url=url, api_key="-", max_retries=0, http_client=http)
    return wrap_openai(client)


class Chat:
    """The conversation on Chat Completions."""

    def __init__(self, task, stream):
        system, user = {"role": "system"}, {"role": "user"}
        self.history = [system | {"content": task.system}, user | {"content": task.prompt}]
        self.request = {"model": task.model, "messages": self.history, **(_USAGE if stream else {})}
        if task.output_type:
            schema = {"name": "answer", "schema": TypeAdapter(task.output_type).json_schema()}
            self.request["response_format"] = {"type": "json_schema", "json_schema": schema}

    def ask(self, client):
        return client.chat.completions.create(**self.request)

    def hear(self, reply):
        """Return the text, and the id, name and arguments of each call."""
        if isinstance(reply, list):
            parts = [choice.delta for chunk in reply for choice in chunk.choices]
        else:
            parts = [reply.choices[0].message]
        text, calls = "".join(part.content or "" for part in parts), []
        for piece in (piece for part in parts for piece in part.tool_calls or ()):
            if piece.id:
                calls.append([piece.id, piece.function.name, ""])
            calls[-1][2] += piece.function.arguments
        asked = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in calls
        ]
        self.history.append({"role": "assistant", "content": text or None, "tool_calls": asked})
        return text, calls

    def tell(self, call_id, result):
        self.history.append({"role": "tool", "tool_call_id": call_id, "content": result})


class Responses:
    """The conversation on the Responses API."""

    def __init__(self, task, stream):
        self.history = [{"role": "user", "content": task.prompt}]
        self.request = {"model": task.model, "instructions": task.system, "stream": stream}

    def ask(self, client):
        return client.responses.create(input=self.history, **self.request)

    def hear(self, reply):
        response = reply[-1].response if isinstance(reply, list) else reply
        self.history += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        return response.output_text, [(call.call_id, call.name, call.arguments) for call in calls]

    def tell(self, call_id, result):
        self.history.append({"type": "function_call_output", "call_id": call_id, "output": result})


def _must_wait(task, calls):
    """LangSmith knows nothing of approvals, so the agent tells Heeler itself."""
    waiting = [call for call in calls if task.approvals.get(call[1], True) is None]
    for call_id, name, _ in waiting:
        with heeler.span("review") as review:
            review.add_event(PENDING, {"name": name, "id": call_id})
    return bool(waiting)


def _tools_of(task):
    return {tool.__name__: traceable(run_type="tool")(tool) for tool in task.tools}


def _call_tool(task, tools, call):
    call_id, name, arguments = call
    if name in task.approvals:
        heeler.record_approval(name, task.approvals[name], call_id=call_id)
        if not task.approvals[name]:
            return "The user refused."
    if name not in tools:
        return f"Error: there is no tool named {name}"
    try:
        return tools[name](**json.loads(arguments))
    except (RuntimeError, TimeoutError) as error:
        return f"Sorry: {error}"


def run(task, api=Chat, stream=False):
    tools = _tools_of(task)

    @traceable
    def agent(question):
        talk = api(task, stream)
        with client_for(task.base_url) as client, ThreadPoolExecutor(2) as pool:
            while True:
                reply = talk.ask(client)
                text, calls = talk.hear(list(reply) if stream else reply)
                if not calls or _must_wait(task, calls):
                    return text or None
                results = pool.map(partial(_call_tool, task, tools), calls)
                for call, result in zip(calls, results, strict=True):
                    talk.tell(call[0], result)

    return agent(task.prompt)


async def run_async(task, api=Chat, stream=False):
    tools = _tools_of(task)

    async def call_tool(call):
        result = _call_tool(task, tools, call)
        return await result if asyncio.iscoroutine(result) else result

    @traceable
    async def agent(question):
        talk = api(task, stream)
        async with async_client_for(task.base_url) as client:
            while True:
                reply = await talk.ask(client)
                text, calls = talk.hear([chunk async for chunk in reply] if stream else reply)
                if not calls or _must_wait(task, calls):
                    return text or None
                results = await asyncio.gather(*map(call_tool, calls))
                for call, result in zip(calls, results, strict=True):
                    talk.tell(call[0], result)

    return await agent(task.prompt)


DRIVERS = {
    "sync": run,
    "async": run_async,
    "streamed": partial(run, stream=True),
    "async streamed": partial(run_async, stream=True),
    "responses": partial(run, api=Responses),
    "responses async streamed": partial(run_async, api=Responses, stream=True),
}
