"""A tool loop on the OpenAI client, traced by hand in the GenAI conventions or by OpenInference."""

import inspect
import json
from contextlib import contextmanager, nullcontext, suppress

from openai import AsyncOpenAI, DefaultAsyncHttpxClient, DefaultHttpxClient, OpenAI
from opentelemetry import trace


def span(name, attributes):
    return trace.get_tracer("travel").start_as_current_span(name, attributes=attributes)


def _in_parts(message):
    if message["role"] == "tool":
        result = {"id": message["tool_call_id"], "response": message["content"]}
        return {"role": "tool", "parts": [{"type": "tool_call_response", **result}]}
    parts = [{"type": "text", "content": message["content"]}] if message.get("content") else []
    for call in message.get("tool_calls") or ():
        parts.append({"type": "tool_call", "id": call["id"], **call["function"]})
    return {"role": message["role"], "parts": parts}


class GenAI:
    """Every span is written by hand."""

    def agent(self):
        return span("invoke_agent travel", {"gen_ai.operation.name": "invoke_agent"})

    def model_call(self, request):
        prompt = json.dumps([_in_parts(message) for message in request["messages"]])
        attributes = {"gen_ai.request.model": request["model"], "gen_ai.input.messages": prompt}
        return span("chat", {"gen_ai.operation.name": "chat", **attributes})

    def replied(self, step, reply):
        used = reply.usage
        message = reply.choices[0].message.model_dump()
        reasoning = used.completion_tokens_details.reasoning_tokens
        step.set_attributes(
            {
                "gen_ai.output.messages": json.dumps([_in_parts(message)]),
                "gen_ai.response.id": reply.id,
                "gen_ai.usage.input_tokens": used.prompt_tokens,
                "gen_ai.usage.output_tokens": used.completion_tokens,
                "gen_ai.usage.cache_read.input_tokens": used.prompt_tokens_details.cached_tokens,
                "gen_ai.usage.reasoning.output_tokens": reasoning,
            }
        )

    result_key = "gen_ai.tool.call.result"

    def tool(self, call_id, name, arguments):
        about = {"name": name, "call.id": call_id, "call.arguments": arguments}
        return span(f"execute_tool {name}", {f"gen_ai.tool.{k}": v for k, v in about.items()})


class OpenInference:
    """The instrumentor writes the model calls' spans."""

    def agent(self):
        return span("travel", {"openinference.span.kind": "AGENT"})

    def model_call(self, request):
        return nullcontext()

    def replied(self, step, reply):
        pass

    result_key = "output.value"

    def tool(self, call_id, name, arguments):
        about = {"tool.name": name, "tool.id": call_id, "input.value": arguments}
        return span(name, {"openinference.span.kind": "TOOL", **about})


def _request(task):
    messages = [{"role": "system", "content": task.system}]
    return {"model": task.model, "messages": [*messages, {"role": "user", "content": task.prompt}]}


def _options(task):
    return {"base_url": task.base_url, "api_key": "unused", "max_retries": 0}


def _calls(request, reply):
    message = reply.choices[0].message
    calls = [
        {"id": c.id, "type": "function", "function": c.function.model_dump(include=_FUNCTION)}
        for c in message.tool_calls or ()
    ]
    request["messages"].append({"role": "assistant", "content": None, "tool_calls": calls})
    return calls


_FUNCTION = {"name", "arguments"}


@contextmanager
def _calling(style, task, request, call):
    """Open a tool's span. Yield a function that calls the tool, and the message for its result."""
    name = call["function"]["name"]
    arguments = call["function"]["arguments"]
    result = {"role": "tool", "tool_call_id": call["id"], "content": "It did not work."}
    request["messages"].append(result)
    tools = {tool.__name__: tool for tool in task.tools}
    with suppress(Exception), style.tool(call["id"], name, arguments) as step:
        yield (lambda: tools[name](**json.loads(arguments))), result
        step.set_attribute(style.result_key, result["content"])


def sync_driver(style, *, stream=False):
    def ask(client, request):
        if not stream:
            return client.chat.completions.create(**request)
        usage = {"include_usage": True}
        with client.chat.completions.stream(**request, stream_options=usage) as events:
            return events.get_final_completion()

    def drive(task):
        request = _request(task)
        http = DefaultHttpxClient(verify=False)  # plain HTTP, and certificates are slow to load
        with OpenAI(**_options(task), http_client=http) as client, style.agent():
            while True:
                with style.model_call(request) as step:
                    style.replied(step, reply := ask(client, request))
                if not (calls := _calls(request, reply)):
                    return reply.choices[0].message.content
                for call in calls:
                    with _calling(style, task, request, call) as (make, result):
                        result["content"] = make()

    return drive


def async_driver(style):
    async def loop(client, task):
        request = _request(task)
        while True:
            with style.model_call(request) as step:
                style.replied(step, reply := await client.chat.completions.create(**request))
            if not (calls := _calls(request, reply)):
                return reply.choices[0].message.content
            for call in calls:
                with _calling(style, task, request, call) as (make, result):
                    made = make()
                    result["content"] = await made if inspect.isawaitable(made) else made

    async def drive(task):
        http = DefaultAsyncHttpxClient(verify=False)
        async with AsyncOpenAI(**_options(task), http_client=http) as client:
            with style.agent():
                return await loop(client, task)

    return drive
