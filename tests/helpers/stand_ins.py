"""A model and a small agent that use the stand-in as a hook would, with no client library."""

import json

import heeler
from heeler.plugin import ModelReply, ModelRequest, current_stand_in


class Model:
    """Replies from a script: text, or a tool's name and arguments. ``sent`` has what reached it."""

    def __init__(self, *script, tools=(), **described):
        self.script = script
        self.tools = tools
        self.described = described
        self.sent = []

    def request(self, body):
        return ModelRequest(
            address="/chat",
            body=json.loads(json.dumps(body)),
            tools_offered=self.tools,
            tools_asked_in=lambda reply: [reply.content["tool"]] if "tool" in reply.content else [],
            cut_off=lambda reply: ModelReply(200, {"text": reply.content["text"][:3]}),
            **self.described,
        )

    def send(self, body):
        step = self.script[min(len(self.sent), len(self.script) - 1)]
        self.sent.append(body)
        step = step(body) if callable(step) else step
        if isinstance(step, ModelReply):
            return step
        if isinstance(step, str):
            return ModelReply(200, {"text": step})
        return ModelReply(200, {"tool": step[0], "arguments": step[1]})

    def ask(self, *messages, **settings):
        body = {"messages": [{"content": message} for message in messages], **settings}
        reply = current_stand_in().call_model(self.request(body), lambda: self.send(body))
        return reply.content if reply.status == 200 else reply.status


def run_loop(model, tools, *prompt):
    """Run tools from a mapping until the model answers."""
    messages = list(prompt)
    while "tool" in (reply := model.ask(*messages)):
        messages += [reply, str(tools[reply["tool"]](**reply["arguments"]))]
    return reply["text"]


def marked(name, result, ran, kind="tool"):
    """Return a marked tool that notes each real call, and returns or raises ``result``."""

    def tool(**arguments):
        ran.append(name)
        value = result(**arguments) if callable(result) else result
        if isinstance(value, Exception):
            raise value
        return value

    return heeler.span(name, kind=kind)(tool)
