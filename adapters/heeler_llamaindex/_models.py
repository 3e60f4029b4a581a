"""Filling in the spans of model calls.

A streamed call outlives its dispatcher span, and ends at an event. One model method may pass the
call on to another, and then only the inner one is a model call, unless the outer fired an event.

Two kinds of reply are rewritten. LlamaIndex makes up tools to get structured output, and a call to
such a tool is an answer. ReAct and CodeAct agents get results as user messages, which must not pass
for something that the user said.
"""

import re
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from llama_index.core.agent.workflow import AgentOutput
from llama_index.core.base.llms.base import BaseLLM
from llama_index.core.llms.structured_llm import StructuredLLM

from heeler.plugin import OUTPUT_TOOL, Event, Message, Recorder, Span, ToolRequest, as_text
from heeler_llamaindex import _text_agents
from heeler_llamaindex._dispatcher import Entered
from heeler_llamaindex._message_parts import get, requests_in, text_at, thinking_in, unknown_block
from heeler_llamaindex._replies import is_worth_keeping, read_raw
from heeler_llamaindex._span_data import CALLS, LAST_MODEL, is_stream, nearest, plain
from heeler_llamaindex._text_agents import OBSERVATION
from heeler_payloads import ROLES, Reading, tool_names
from heeler_payloads.values import listed, objects

_METHODS = {
    "chat", "achat", "stream_chat", "astream_chat",
    "complete", "acomplete", "stream_complete", "astream_complete",
}  # fmt: skip
_FIRES_EVENTS = "llamaindex.fires_events"
_CHUNKS = "llamaindex.chunks"
_OUTPUT_TOOLS = "llamaindex.output_tools"
# Where the classes for OpenAI, Anthropic and Gemini keep the tools that the provider runs.
_HOSTED_TOOLS = ("built_in_tools", "tools", "built_in_tool")
_REACT_ACTION = re.compile(r"Thought: .*\nAction: .*\nAction Input: ", re.DOTALL)
_NO_USAGE = (
    "a streamed model call reported no usage; give the LLM "
    'additional_kwargs={"stream_options": {"include_usage": True}}, or the agent streaming=False'
)
_SILENT_STREAM = (
    "{} returned a stream and fired no events, so its reply is unknown; decorate it with "
    "llm_chat_callback() or llm_completion_callback()"
)


class _Offer(NamedTuple):
    """The latest list of tool specifications, and the names of the output tools in it."""

    specifications_id: int
    output_tools: list[str]


# A model call sees only its tools' specifications, which are made just before in the same context.
_offered: ContextVar[_Offer | None] = ContextVar("heeler.output_tools", default=None)


def is_call(call: Entered) -> bool:
    model = call.instance
    wraps_another = isinstance(model, StructuredLLM)
    return isinstance(model, BaseLLM) and not wraps_another and call.method in _METHODS


def begin(recorder: Recorder, span: Span, call: Entered) -> None:
    span.kind = "llm"
    span.model = text_at(call.instance, "model") or text_at(call.instance, "model_name")
    messages = _argument(call, "messages") if call.method.endswith("chat") else None
    if isinstance(messages, Sequence):
        copies = list(map(_message, messages))
        span.input_messages = _with_text_steps_as_calls(recorder, span, copies)
    elif isinstance(prompt := _argument(call, "prompt"), str):
        span.input_messages = [Message("user", plain(prompt))]
    if hosted := next(filter(None, (get(call.instance, key) for key in _HOSTED_TOOLS)), None):
        span.tools_offered = tool_names(plain(listed(hosted) or [hosted]))
    outer = recorder.find(span.parent_id)
    if outer and outer.kind == "llm" and _FIRES_EVENTS not in outer.attributes:
        outer.kind = "custom"  # it only passes the call on
        outer.input_messages = None
    if step := nearest(recorder, span, "step"):
        step.attributes[LAST_MODEL] = span.id


def read_start_event(recorder: Recorder, span: Span, event: Any) -> None:
    if span.kind == "llm":
        span.attributes[_FIRES_EVENTS] = True
        span.model = span.model or text_at(event.model_dict, "model_name")
        output_tools = _output_tools_offered(span, event.additional_kwargs)
        if tools := event.additional_kwargs.get("tools"):
            names = [name for name in tool_names(plain(tools)) if name not in output_tools]
            span.tools_offered = [*(span.tools_offered or ()), *names]


def read_chunk(recorder: Recorder, span: Span, event: Any) -> None:
    """Keep a stream's chunks that have usage or calls. The final event has only the last one."""
    if span.kind == "llm" and is_worth_keeping(raw := get(event.response, "raw")):
        span.attributes.setdefault(_CHUNKS, []).append(plain(raw))


def read_reply(recorder: Recorder, span: Span, event: Any) -> None:
    if span.kind == "llm":
        _read_response(recorder, span, event.response)
        recorder.end(span)


def read_exception(recorder: Recorder, span: Span, event: Any) -> None:
    if span.kind != "llm" or span.ended_at:
        return
    span.attributes.pop(_CHUNKS, None)
    if isinstance(event.exception, GeneratorExit):  # the caller stopped reading
        span.status = "incomplete"
        recorder.end(span)
    else:
        recorder.end(span, event.exception)


def finish(recorder: Recorder, span: Span, result: Any) -> None:
    if span.kind == "llm" and span.ended_at is None:
        if not is_stream(result):
            _read_response(recorder, span, result)
        elif _FIRES_EVENTS in span.attributes:  # an event will end the span
            return
        else:
            span.gaps["steps"] = _SILENT_STREAM.format(span.name)
    recorder.end(span)


def _argument(call: Entered, name: str) -> Any:
    """Return an argument by name, or else the first, since decorators may hide the signature."""
    given = call.arguments | call.arguments.get("kwargs", {})
    return given.get(name, next(iter(given.get("args", ())), None))


def _message(source: Any) -> Message:
    requests = [ToolRequest(r.name, plain(r.arguments), r.id) for r in requests_in(source)]
    return Message(
        ROLES.get(source.role.value, "assistant"),
        plain(source.content) or (None if requests else ""),
        requests,
        thinking=thinking_in(source),
        tool_call_id=text_at(source, "additional_kwargs", "tool_call_id"),
    )


def _read_response(recorder: Recorder, span: Span, response: Any) -> None:
    if response is None:  # an empty stream
        return
    message = get(response, "message")
    raw = get(response, "raw")
    reply = _message(message) if message else Message("assistant", plain(get(response, "text")))
    reply.role = "assistant"
    span.output_messages = [reply]
    if block := unknown_block(message):
        reading = Reading()
        reading.unknown(block)
        reading.hand_over(span)
    chunks = objects(span.attributes.pop(_CHUNKS, None) or [plain(raw)])
    for step in read_raw(span, chunks, plain(get(response, "additional_kwargs"))):
        recorder.end(recorder.start(step, enter=False))
    span.output_messages += _structured_answers(span, reply)
    if span.usage is None and get(raw, "object") == "chat.completion.chunk":
        span.gaps["usage"] = _NO_USAGE


# The tools that LlamaIndex makes up for structured output


def is_output_tool(tool: Any) -> bool:
    function = getattr(tool, "__dict__", {}).get("_fn")  # as it is outside a cassette
    return text_at(function, "__module__") == "llama_index.core.program.function_program"


def is_tool_offer(call: Entered) -> bool:
    return call.method == "_prepare_chat_with_tools"


def begin_tool_offer(recorder: Recorder, span: Span, call: Entered) -> None:
    if tools := list(filter(is_output_tool, call.arguments.get("tools") or ())):
        span.attributes[_OUTPUT_TOOLS] = [plain(tool.metadata.name) for tool in tools]


def finish_tool_offer(recorder: Recorder, span: Span, request: Any) -> None:
    names = span.attributes.get(_OUTPUT_TOOLS)
    specifications = get(request, "tools")
    _offered.set(_Offer(id(specifications), names) if names and specifications else None)
    recorder.end(span)


def _output_tools_offered(model_call: Span, options: dict[str, Any]) -> list[str]:
    """Return the output tools among those that a model call is given."""
    if (offer := _offered.get()) and offer.specifications_id == id(options.get("tools")):
        model_call.attributes[_OUTPUT_TOOLS] = offer.output_tools
        return offer.output_tools
    return []


def _structured_answers(model_call: Span, reply: Message) -> list[Message]:
    """Mark the reply's calls to output tools, and return what they say."""
    output_tools = model_call.attributes.get(_OUTPUT_TOOLS, ())
    calls = [call for call in reply.tool_calls if call.name in output_tools]
    model_call.events += [Event(OUTPUT_TOOL, {"name": call.name, "id": call.id}) for call in calls]
    return [Message("assistant", as_text(call.arguments)) for call in calls]


# ReAct and CodeAct


def add_text_requests(recorder: Recorder, step: Span, output: AgentOutput) -> None:
    """Give a model's reply the calls that the agent read out of it."""
    model_call = recorder.find(step.attributes.get(LAST_MODEL))
    # If one model method called another, both spans have the reply, and they must agree.
    while model_call and model_call.kind == "llm" and model_call.output_messages:
        reply = model_call.output_messages[-1]
        if not reply.tool_calls:
            reply.tool_calls = [
                ToolRequest(plain(call.tool_name), plain(call.tool_kwargs), plain(call.tool_id))
                for call in output.tool_calls
            ]
        model_call = recorder.find(model_call.parent_id)


def _with_text_steps_as_calls(
    recorder: Recorder, model_call: Span, prompt: list[Message]
) -> list[Message]:
    """Turn the actions and observations that end a prompt into the run's latest tool calls."""
    end = len(prompt)
    if not _ends_with_step(prompt, end):
        return prompt
    run = nearest(recorder, model_call, "workflow")
    calls = list(run.attributes.get(CALLS, {}).values()) if run else []
    while _ends_with_step(prompt, end):
        action, observation = prompt[end - 2 : end]
        observation.role = "tool"
        observation.content = (observation.content or "").removeprefix(_result_prefix(action))
        if calls and (call := recorder.find(calls.pop())):
            action.tool_calls = [ToolRequest(call.name, call.input, call.call_id)]
            observation.tool_call_id = call.call_id
            observation.name = call.name
            observation.status = "error" if call.status == "error" else "ok"
        end -= 2
    return prompt


def _ends_with_step(prompt: list[Message], end: int) -> bool:
    """Say whether ``prompt[:end]`` ends with an action in text and its result."""
    if end < 2:
        return False
    action, observation = prompt[end - 2 : end]
    prefix = _result_prefix(action)
    return bool(prefix) and (observation.content or "").startswith(prefix)


def _result_prefix(action: Message) -> str:
    """Return the words with which the result of an action opens, or "" for any other message."""
    if action.role != "assistant":
        return ""
    if _REACT_ACTION.match(action.content or ""):
        return OBSERVATION
    return _text_agents.CODE_RESULT if _text_agents.code_request_in(action.content) else ""
