"""Model calls. A streamed one outlives its dispatcher span, and ends at an event."""

from collections.abc import Sequence
from typing import Any

from llama_index.core.base.llms.base import BaseLLM
from llama_index.core.llms.structured_llm import StructuredLLM

from heeler.plugin import Message, Recorder, Span
from heeler_llamaindex import _output_tools, _react
from heeler_llamaindex._messages import message, provider_calls
from heeler_llamaindex._paths import get, text_at
from heeler_llamaindex._replies import payload, read_metadata
from heeler_llamaindex._signals import Entered
from heeler_llamaindex._tree import LAST_MODEL, nearest
from heeler_llamaindex._values import is_stream, plain

_METHODS = {a + s + m for a in ("", "a") for s in ("", "stream_") for m in ("chat", "complete")}
_ANNOUNCED = "llamaindex.fires_events"
_NO_USAGE = (
    "a streamed model call reported no usage; give the LLM "
    'additional_kwargs={"stream_options": {"include_usage": True}}, or the agent streaming=False'
)
_SILENT_STREAM = (
    "{} returned a stream and fired no events, so its reply is unknown; decorate it with "
    "llm_chat_callback() or llm_completion_callback()"
)


def is_call(call: Entered) -> bool:
    model = call.instance
    wraps_another = isinstance(model, StructuredLLM)
    return isinstance(model, BaseLLM) and not wraps_another and call.method in _METHODS


def begin(recorder: Recorder, span: Span, call: Entered) -> None:
    span.kind = "llm"
    span.model = text_at(call.instance, "model") or text_at(call.instance, "model_name")
    if call.method.endswith("chat") and isinstance(prompt := _prompt(call, "messages"), Sequence):
        span.input_messages = _react.read_steps(recorder, span, list(map(message, prompt)))
    elif isinstance(prompt := _prompt(call, "prompt"), str):
        span.input_messages = [Message("user", plain(prompt))]
    outer = recorder.find(span.parent_id)
    if outer and outer.kind == "llm" and _ANNOUNCED not in outer.attributes:
        outer.kind, outer.input_messages = "custom", None  # it only passes the call on
    if step := nearest(recorder, span, "step"):
        step.attributes[LAST_MODEL] = span.id


def announce(recorder: Recorder, span: Span, event: Any) -> None:
    if span.kind == "llm":
        span.attributes[_ANNOUNCED] = True
        span.model = span.model or text_at(event.model_dict, "model_name")
        _output_tools.note_offer(span, event.additional_kwargs)


def read_chunk(recorder: Recorder, span: Span, event: Any) -> None:
    """The finish reason and the usage come in different chunks, and only the last is kept."""
    if span.kind == "llm":
        read_metadata(span, event.response)


def read_reply(recorder: Recorder, span: Span, event: Any) -> None:
    if span.kind == "llm":
        _read(span, event.response)
        recorder.end(span)


def break_stream(recorder: Recorder, span: Span, event: Any) -> None:
    if span.kind != "llm" or span.ended_at:
        return
    if isinstance(event.exception, GeneratorExit):  # the caller stopped reading
        span.status = "incomplete"
        recorder.end(span)
    else:
        recorder.end(span, event.exception)


def finish(recorder: Recorder, span: Span, result: Any) -> None:
    if span.kind == "llm" and span.ended_at is None:
        if not is_stream(result):
            _read(span, result)
        elif _ANNOUNCED in span.attributes:
            return
        else:
            span.gaps["steps"] = _SILENT_STREAM.format(span.name)
    recorder.end(span)


def _prompt(call: Entered, name: str) -> Any:
    """The framework's decorators may hide the signature."""
    given = call.arguments | call.arguments.get("kwargs", {})
    return given.get(name, next(iter(given.get("args", ())), None))


def _read(span: Span, response: Any) -> None:
    if response is None:  # an empty stream
        return
    read_metadata(span, response)
    said = get(response, "message")
    reply = message(said) if said else Message("assistant", plain(get(response, "text")))
    reply.role = "assistant"
    # Older clients end a Responses stream with an empty message.
    if not reply.content and (text := text_at(payload(response), "output_text")):
        reply.content = text
    answers = _output_tools.answers_in(span, reply)
    span.output_messages = [*provider_calls(response), reply, *answers]
    if span.usage is None and get(payload(response), "object") == "chat.completion.chunk":
        span.gaps["usage"] = _NO_USAGE
