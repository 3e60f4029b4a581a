"""Recording a model's requests, in every subclass of ``Model``, even one that is defined later.

A model that wraps others, such as a fallback, is recorded too. Assembly merges the layers.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from pydantic_ai import __version__
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.instrumented import InstrumentedModel
from pydantic_ai.models.wrapper import WrapperModel

from heeler.plugin import (
    OUTPUT_TOOL,
    Event,
    Message,
    Method,
    Recorder,
    Span,
    current_recorder,
    snapshot,
)
from heeler_pydantic_ai._live_steps import (
    ADAPTER,
    for_every_subclass,
    patch_own,
    reporting_gap,
    step,
)
from heeler_pydantic_ai._messages import CUT_SHORT, read_prompt, read_response, tools_offered

_DROPS_PROVIDER_TOOLS = __version__.startswith("1.0.")
_PROVIDER_TOOLS = (
    "Pydantic AI 1.0 can leave a provider's own tool calls out of its responses; upgrade it"
)
_COMPACTION = (
    "the provider compacted the conversation, which the pydantic-ai hook does not record as a "
    "model call; switch compaction off to count every token"
)


def install() -> None:
    for_every_subclass(Model, _patch_model)


def _patch_model(model: type[Any]) -> None:
    if model not in (Model, WrapperModel, InstrumentedModel):  # these never answer by themselves
        patch_own(model, "request", _recording_request)
        patch_own(model, "request_stream", _recording_stream)
        patch_own(model, "compact_messages", reporting_gap("usage", _COMPACTION))


def _recording_request(request: Method) -> Method:
    async def recorded(self: Any, *args: Any, **kwargs: Any) -> Any:
        recorder = current_recorder(ADAPTER)
        if recorder is None:
            return await request(self, *args, **kwargs)
        with step(recorder, "llm", "chat") as span:
            output_tools: set[str] = set()
            with recorder.guard():
                output_tools = _read_request(span, self, *args, **kwargs)
            response = await request(self, *args, **kwargs)
            with recorder.guard():
                _read_response(recorder, span, response, output_tools)
            return response

    return recorded


def _recording_stream(request_stream: Method) -> Method:
    def recorded(self: Any, *args: Any, **kwargs: Any) -> Any:
        manager = request_stream(self, *args, **kwargs)
        recorder = current_recorder(ADAPTER)
        return manager if recorder is None else _stream(recorder, manager, (self, *args), kwargs)

    return recorded


@asynccontextmanager
async def _stream(
    recorder: Recorder, manager: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> AsyncIterator[Any]:
    """Record a streamed request.

    The user's code runs while the stream is open, and is no part of the model call. So only the
    opening of the stream is entered, for the client's own spans to go inside.
    """
    with step(recorder, "llm", "chat", enter=False) as span:
        output_tools: set[str] = set()
        with recorder.guard():
            output_tools = _read_request(span, *args, **kwargs)
        stream = None
        try:
            async with AsyncExitStack() as stack:
                with step(recorder, "api", "open stream", parent=span):
                    stream = await stack.enter_async_context(manager)
                yield stream
        finally:
            if stream is not None:
                with recorder.guard():
                    _read_response(recorder, span, stream.get(), output_tools)
        if span.status == "ok" and span.attributes.get("state") in CUT_SHORT:
            span.status = "incomplete"


def _read_request(
    span: Span,
    model: Any,
    messages: Any,
    model_settings: Any = None,
    model_request_parameters: Any = None,
    *_: Any,
    **__: Any,
) -> set[str]:
    """Read the arguments of ``request``. Return the tools that only carry structured output."""
    span.model = snapshot(model.model_name)
    span.provider = snapshot(model.system)
    span.name = f"chat {span.model}"
    prompt = read_prompt(messages, model_request_parameters)
    span.input_messages = prompt.messages
    span.gaps |= prompt.gaps
    span.tools_offered = tools_offered(model_request_parameters, span.provider)
    if _DROPS_PROVIDER_TOOLS and getattr(model_request_parameters, "builtin_tools", None):
        span.gaps["steps"] = _PROVIDER_TOOLS
    output_tools = {tool.name for tool in getattr(model_request_parameters, "output_tools", ())}
    _note_output_calls(span, span.input_messages, output_tools)
    return output_tools


def _read_response(
    recorder: Recorder, span: Span, response: ModelResponse, output_tools: set[str]
) -> None:
    for found in read_response(span, response):
        recorder.end(recorder.start(found, enter=False))
    _note_output_calls(span, span.output_messages or [], output_tools)


def _note_output_calls(span: Span, messages: list[Message], output_tools: set[str]) -> None:
    calls = (call for message in messages for call in message.tool_calls)
    span.events += [
        Event(OUTPUT_TOOL, {"id": call.id, "name": call.name})
        for call in calls
        if call.name in output_tools
    ]
