"""Short ways to write the traces and transcripts that tests need."""

import json
from itertools import count, cycle
from pathlib import Path

import heeler
from heeler import AgentTrace, ToolCall

ROOT = Path(__file__).parents[2]
_call_numbers = count(1)


def trace(*calls, ask="Help me.", answer="Done.", **fields):
    """A hand-written trace. A call may be given as just its tool's name."""
    calls = [call(item) if isinstance(item, str) else item for item in calls]
    return AgentTrace(ask, answer, calls, **fields)


def call(name, output="ok", *, status="ok", iteration=None, approved=None, **arguments):
    return ToolCall(name, arguments, output, status=status, iteration=iteration, approved=approved)


def failed(name, **arguments):
    return ToolCall(name, arguments, error="timeout")


def requested(name, **arguments):
    return ToolCall(name, arguments, status="requested")


def unrecorded(name):
    """A call that ran with content capture off."""
    return ToolCall(name, None)


LOST_STEPS = {"steps": "spans were dropped"}


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def asks(*names, text=None, **arguments):
    """An assistant message that calls the tools. Each call's id is its tool's name."""
    function = {"arguments": json.dumps(arguments)}
    calls = [{"id": n, "type": "function", "function": {"name": n, **function}} for n in names]
    return {"role": "assistant", "content": text, "tool_calls": calls}


def result(call_id, content="ok"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def completion(message, tokens=(100, 10), model="gpt-4o-mini", **usage):
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], **usage}
    return {"id": "chatcmpl-1", "model": model, "choices": [{"message": message}], "usage": usage}


def chat(*messages, **fields):
    """The trace of an OpenAI transcript."""
    [only] = heeler.convert({"messages": list(messages), **fields})
    return only


def uses(name, output="ok", /, **arguments):
    """The two messages of a call and its result."""
    request, call_id = asks(name, **arguments), f"call-{next(_call_numbers)}"
    request["tool_calls"][0]["id"] = call_id
    return [request, result(call_id, output if isinstance(output, str) else json.dumps(output))]


def dialogue(*parts, offered=()):
    """A transcript in which texts alternate between the user and the agent, around `uses`."""
    messages, speakers = [], cycle([user, says])
    for part in parts:
        messages += [next(speakers)(part)] if isinstance(part, str) else part
    tools = [{"type": "function", "function": {"name": name}} for name in offered]
    return chat(*messages, **({"tools": tools} if tools else {}))


def shown(verdict):
    """All the text of a result."""
    return "\n".join([verdict.reason, *(f"{e.where}: {e.text}" for e in verdict.evidence)])


def rome_booking():
    """A run for other tools' checks, with texts and numbers inside longer ones."""
    run = chat(
        user("Book Rome."),
        asks("search", to="Jerome Airport", seats=2, notes={"meal": ["vegan"]}, language="C"),
        result("search", "AZ1 costs $120"),
        says("Booked AZ1 with card 41112222, in 130 days."),
    )
    run.id = "abc123"
    return run
