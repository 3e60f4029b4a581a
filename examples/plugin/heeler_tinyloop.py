"""A Heeler hook for tinyloop. It records steps, and lets cassettes and mocks replace tools."""

from contextlib import contextmanager
from functools import partial
from uuid import uuid4

from heeler.plugin import (
    Message,
    Span,
    ToolRequest,
    ToolUse,
    Usage,
    current_recorder,
    current_stand_in,
    patch,
    snapshot,
)


class TinyLoopHook:
    """Agents built with tinyloop."""

    module = "tinyloop"

    def install(self):
        import tinyloop

        if record_step not in tinyloop.middleware:
            tinyloop.middleware.append(record_step)
        patch(tinyloop, "run", covering_tools)
        patch(tinyloop, "call_tool", asking_first)


# Heeler replays a model at the HTTP layer, so replays need only these two wrappers.


def covering_tools(run):
    """Promise that the agent's tools will ask the stand-in, or Heeler would stop them."""

    def run_covered(base_url, model, system, prompt, tools):
        if stand_in := current_stand_in():
            stand_in.cover(tool.__name__ for tool in tools)
        return run(base_url, model, system, prompt, tools)

    return run_covered


def asking_first(call_tool):
    """Let the stand-in answer for a tool. This runs inside the tool's span."""

    def call_or_replay(tool, arguments):
        if stand_in := current_stand_in():
            use = ToolUse(tool.__name__, arguments, function=tool)
            return stand_in.run_tool(use, partial(call_tool, tool, arguments))
        return call_tool(tool, arguments)

    return call_or_replay


@contextmanager
def record_step(step):
    recorder = current_recorder("tinyloop")
    if recorder is None:
        yield
        return
    # tinyloop names no parent, and a sub-agent's steps must go inside the tool that runs it.
    parent = recorder.enclosing()
    # A replay finds the span to mark by its kind and name, so those are set from the start.
    kind = "llm" if step["type"] == "model" else "tool"
    name = step.get("name", "model")
    span = Span(id=uuid4().hex, kind=kind, name=name, parent_id=parent and parent.id)
    recorder.start(span)
    failure = None
    try:
        yield
    except BaseException as error:
        failure = error
        raise
    finally:
        with recorder.guard():
            (read_model_call if kind == "llm" else read_tool_call)(span, snapshot(step))
        recorder.end(span, failure)


def read_tool_call(span, step):
    span.call_id = step["id"]
    span.input = step["arguments"]
    span.output = step.get("result")


def read_model_call(span, step):
    span.model = step["model"]
    span.input_messages = [read_message(message) for message in step["messages"]]
    if response := step.get("result"):
        usage = response["usage"]
        span.output_messages = [read_message(response["choices"][0]["message"])]
        span.usage = Usage(
            input_tokens=usage["prompt_tokens"],
            output_tokens=usage["completion_tokens"],
            cache_read_tokens=usage["prompt_tokens_details"]["cached_tokens"],
            reasoning_tokens=usage["completion_tokens_details"]["reasoning_tokens"],
        )


def read_message(message):
    calls = [ToolRequest(**c["function"], id=c["id"]) for c in message.get("tool_calls", ())]
    return Message(
        message["role"], message["content"], calls, tool_call_id=message.get("tool_call_id")
    )
