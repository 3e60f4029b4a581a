"""A Heeler hook for tinyloop."""

from contextlib import contextmanager
from uuid import uuid4

from heeler.plugin import Message, Span, ToolRequest, Usage, current_recorder, snapshot


class TinyLoopHook:
    """Agents built with tinyloop."""

    module = "tinyloop"

    def install(self):
        import tinyloop

        if record_step not in tinyloop.middleware:
            tinyloop.middleware.append(record_step)


@contextmanager
def record_step(step):
    recorder = current_recorder("tinyloop")
    if recorder is None:
        yield
        return
    # tinyloop names no parent, and a sub-agent's steps must go inside the tool that runs it.
    parent = recorder.enclosing()
    span = Span(id=uuid4().hex, kind="custom", name=step["type"], parent_id=parent and parent.id)
    recorder.start(span)
    failure = None
    try:
        yield
    except BaseException as error:
        failure = error
        raise
    finally:
        with recorder.guard():
            (read_model_call if step["type"] == "model" else read_tool_call)(span, snapshot(step))
        recorder.end(span, failure)


def read_tool_call(span, step):
    span.kind, span.name, span.call_id = "tool", step["name"], step["id"]
    span.input, span.output = step["arguments"], step.get("result")


def read_model_call(span, step):
    span.kind, span.model = "llm", step["model"]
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
