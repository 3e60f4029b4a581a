"""From the dispatcher's signals to spans.

What a call is depends on the object that it is made on. `_ROLES` has the kinds of call, and
`_EVENTS` the events that add to a span. Any other call is a plain span.

A streaming response may call its model only when it is read, after its own span has closed. The
dispatcher gives that call no parent, so the call stack is searched for the response's generator.
"""

import sys
import threading
from collections.abc import Callable
from traceback import walk_stack
from types import AsyncGeneratorType, FrameType, GeneratorType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse
from llama_index.core.chat_engine.types import BaseChatEngine
from llama_index.core.postprocessor.types import BaseNodePostprocessor

from heeler.plugin import Recorder, Span
from heeler_llamaindex import _engines, _models, _tools, _workflows
from heeler_llamaindex._dispatcher import Entered, Exited, Fired, Signal
from heeler_llamaindex._span_data import ROLE
from heeler_payloads import control_flow_status

_lazy_streams: WeakValueDictionary[str, Any] = WeakValueDictionary()
"""The generator of each streaming response, by the id of the span that returned it."""
_lazy_streams_lock = threading.Lock()


class _Role(NamedTuple):
    """One kind of call: how to recognise it, and how to fill in its span."""

    applies: Callable[[Entered], bool]
    begin: Callable[[Recorder, Span, Entered], None]
    finish: Callable[[Recorder, Span, Any], None]
    """Reads what the call returned, and ends the span unless that is a stream."""


def _is_method_of(owner: type, *methods: str) -> Callable[[Entered], bool]:
    return lambda call: isinstance(call.instance, owner) and call.method in methods


_ROLES = {
    "workflow": _Role(_workflows.is_run, _workflows.begin_run, _workflows.finish_run),
    "step": _Role(_workflows.is_step, _workflows.begin_step, _workflows.finish_step),
    "model": _Role(_models.is_call, _models.begin, _models.finish),
    "tool": _Role(_tools.is_call, _tools.begin, _tools.finish),
    "tool_specs": _Role(_models.is_tool_offer, _models.begin_tool_offer, _models.finish_tool_offer),
    "query_engine": _Role(
        _is_method_of(BaseQueryEngine, "query", "aquery"),
        _engines.begin_engine,
        _engines.finish_engine,
    ),
    "chat_engine": _Role(
        _is_method_of(BaseChatEngine, "chat", "achat", "stream_chat", "astream_chat"),
        _engines.begin_engine,
        _engines.finish_engine,
    ),
    "retriever": _Role(
        _is_method_of(BaseRetriever, "retrieve", "aretrieve"),
        _engines.begin_retrieval,
        _engines.finish_with_documents,
    ),
    "postprocessor": _Role(
        _is_method_of(BaseNodePostprocessor, "_postprocess_nodes", "_apostprocess_nodes"),
        _engines.begin_reranking,
        _engines.finish_with_documents,
    ),
}

# By class name, since not every version has every event.
_EVENTS: dict[str, Callable[[Recorder, Span, Any], None]] = {
    "LLMChatStartEvent": _models.read_start_event,
    "LLMCompletionStartEvent": _models.read_start_event,
    "LLMChatInProgressEvent": _models.read_chunk,
    "LLMCompletionInProgressEvent": _models.read_chunk,
    "LLMChatEndEvent": _models.read_reply,
    "LLMCompletionEndEvent": _models.read_reply,
    "ExceptionEvent": _models.read_exception,
    "EmbeddingStartEvent": _engines.begin_embedding,
    "SparseEmbeddingStartEvent": _engines.begin_embedding,
    "EmbeddingEndEvent": _engines.count_embedded,
    "SparseEmbeddingEndEvent": _engines.count_embedded,
    "ReRankStartEvent": _engines.name_reranker,
    "SpanCancelledEvent": _workflows.cancel,
}


def translate(recorder: Recorder, signal: Signal) -> None:
    if isinstance(signal, Entered):
        _enter(recorder, signal)
    elif span := recorder.find(signal.id):
        if isinstance(signal, Fired):
            if read := _EVENTS.get(type(signal.event).__name__):
                read(recorder, span, signal.event)
        else:
            _exit(recorder, span, signal)


def begins_agent_step(signal: Signal) -> bool:
    """Say whether a signal starts a step of an agent. Splitting or embedding documents does not."""
    return isinstance(signal, Entered) and any(role.applies(signal) for role in _ROLES.values())


def _enter(recorder: Recorder, call: Entered) -> None:
    parent = _workflows.true_parent(recorder, call)
    span = Span(id=call.id, kind="custom", name=call.name, parent_id=parent.id if parent else None)
    name = next((name for name, role in _ROLES.items() if role.applies(call)), None)
    try:
        if name:
            span.attributes[ROLE] = name
            _ROLES[name].begin(recorder, span, call)
    finally:
        # A workflow's caller carries on outside it, and a tool's work belongs to its call.
        inner_layer = name == "tool" and span.kind != "tool"
        recorder.start(span, enter=name != "workflow" and not inner_layer)


def _exit(recorder: Recorder, span: Span, outcome: Exited) -> None:
    role = _ROLES.get(span.attributes.get(ROLE, ""))
    error = outcome.error
    if span.attributes.get(ROLE) != "workflow":
        _remember_lazy_stream(span.id, outcome.result)
    if error is None and role:
        role.finish(recorder, span, outcome.result)
    elif error is None or control_flow_status(error) == "ok":
        recorder.end(span)
    elif _workflows.is_pause(error):
        _workflows.pause(recorder, span)
    else:
        _workflows.fail(recorder, span, error)


def with_stream_as_parent(signal: Signal) -> Signal:
    """Put a call that a response's generator makes under the outermost span that returned it."""
    if not isinstance(signal, Entered) or signal.parent_id or not _lazy_streams:
        return signal
    with _lazy_streams_lock:
        owners = {_frame_of(generator): span_id for span_id, generator in _lazy_streams.items()}
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    return signal._replace(parent_id=next(filter(None, map(owners.get, frames)), None))


def has_unread_stream(span_id: str) -> bool:
    return _frame_of(_lazy_streams.get(span_id)) is not None


def _remember_lazy_stream(span_id: str, result: Any) -> None:
    is_streaming = isinstance(result, StreamingResponse | AsyncStreamingResponse)
    if is_streaming and _frame_of(result.response_gen):
        with _lazy_streams_lock:
            _lazy_streams[span_id] = result.response_gen


def _frame_of(generator: Any) -> FrameType | None:
    """Return a generator's frame, or None once it is exhausted or closed."""
    if isinstance(generator, GeneratorType):
        return generator.gi_frame
    return generator.ag_frame if isinstance(generator, AsyncGeneratorType) else None
