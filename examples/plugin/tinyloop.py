"""A toy agent framework. It knows nothing of Heeler, but it has middleware, as most do."""

import json
from contextlib import ExitStack
from urllib.request import Request, urlopen

middleware = []
"""Context managers around each step. Each is given the step's record, which fills in as it runs."""


def run(base_url, model, system, prompt, tools):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    offered = [{"type": "function", "function": {"name": tool.__name__}} for tool in tools]
    while True:
        request = {"model": model, "messages": messages, "tools": offered}
        response = _step({"type": "model", **request}, _chat, base_url)
        messages = [*messages, reply := response["choices"][0]["message"]]
        if not reply.get("tool_calls"):
            return reply["content"]
        for call in reply["tool_calls"]:
            try:
                result = _step({"type": "tool", "id": call["id"], **call["function"]}, _use, tools)
            except Exception as error:
                result = f"That did not work: {error}"
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def _step(step, action, argument):
    with ExitStack() as stack:
        for around in middleware:
            stack.enter_context(around(step))
        step["result"] = action(step, argument)
        return step["result"]


def _chat(step, base_url):
    body = json.dumps({key: step[key] for key in ("model", "messages", "tools")}).encode()
    with urlopen(Request(f"{base_url}/chat/completions", body)) as response:
        return json.load(response)


def _use(step, tools):
    tool = {tool.__name__: tool for tool in tools}[step["name"]]
    return call_tool(tool, json.loads(step["arguments"]))


def call_tool(tool, arguments):
    return tool(**arguments)
