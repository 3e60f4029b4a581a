"""Short ways to write spans by hand, and to assemble them."""

from datetime import UTC, datetime, timedelta

from heeler._assembly.assemble import assemble
from heeler.plugin import Event, Message, Run, Span, ToolRequest, Usage

USER = Message("user", "Find a flight.")


def span(id, kind="custom", parent="root", name=None, **fields):
    return Span(id=id, kind=kind, name=name or id, parent_id=parent, **fields)


def root(**fields):
    return span("root", "agent", None, **fields)


def llm(id, reply=None, prompt=(USER,), tokens=None, **fields):
    replies = None if reply is None else reply if isinstance(reply, list) else [reply]
    fields.setdefault("usage", tokens and used(*tokens))
    return span(id, "llm", input_messages=list(prompt) or None, output_messages=replies, **fields)


def tool(id, name, arguments=None, **fields):
    return span(id, "tool", name=name, input=arguments, **fields)


def used(input, output, **fields):
    return Usage(input_tokens=input, output_tokens=output, **fields)


def says(text):
    return Message("assistant", text)


def asks(*requests, text=None):
    return Message("assistant", text, [ToolRequest(*request) for request in requests])


def result(call_id, text="done"):
    return Message("tool", text, tool_call_id=call_id)


def note(what, call_id, name):
    return Event(f"heeler.{what}", {"id": call_id, "name": name})


def between(start, end):
    noon = datetime(2026, 1, 1, 12, tzinfo=UTC)
    return {
        "started_at": noon + timedelta(seconds=start),
        "ended_at": noon + timedelta(seconds=end),
    }


def trace_of(*spans, **fields):
    return assemble(Run(id="run", spans=list(spans), **fields))


def chat(*messages, more=()):
    """Assemble a conversation in which each reply is a model call that is shown all before it."""
    spans = [
        llm(f"m{index}", message, messages[:index])
        for index, message in enumerate(messages)
        if message.role == "assistant"
    ]
    return trace_of(root(), *spans, *more)


def outcomes(trace):
    return [(call.name, call.status) for call in trace.tool_calls]
